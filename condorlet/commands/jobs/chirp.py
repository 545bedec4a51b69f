"""condor_chirp: for a running job to read and set its own attributes, and write in its user log."""

from condorlet.client import chirp
from condorlet.commands.options.flags import Usage

USAGE = Usage("condor_chirp", f"{{{' | '.join(chirp.REQUESTS)}}} [<argument>...]", [])


def main(argv: list[str]) -> int:
    USAGE.parse(argv[:1])  # The rest is the job's text, even if it begins with a dash.
    return chirp.main(argv)
