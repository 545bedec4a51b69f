"""The `htcondor` command: the wheel's own `htcondor_cli`, run on top of the stand-ins."""

import sys
from importlib import import_module
from importlib.util import find_spec

from condorlet.bindings.shadowing import in_front


def main() -> int:
    if find_spec("htcondor_cli") is None:
        print(
            "The htcondor command is part of HTCondor's own wheel, which condorlet's Python lacks.\n"
            f"  Install it: {sys.executable} -m pip install 'htcondor>=25.14,<25.15'",
            file=sys.stderr,
        )
        return 1
    sys.argv[0] = "htcondor"
    with in_front():
        return int(import_module("htcondor_cli.cli").main())


if __name__ == "__main__":
    raise SystemExit(main())
