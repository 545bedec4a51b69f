"""condor_on: start the daemons that condor_off has stopped."""

from condorlet.client import master
from condorlet.commands.master import orders
from condorlet.runtime.rpc.control_channel import Switch

USAGE = orders.usage("condor_on", [])


def main(argv: list[str]) -> int:
    folder, word, daemons = orders.target(USAGE.parse(argv))
    master.order(folder, Switch("on", daemons))
    command = (
        '"Spawn-All-Daemons" command' if word in ("", "master") else f'"Spawn-Daemon" command for "{word}"'
    )
    print(f"Sent {command} to local master")
    return 0
