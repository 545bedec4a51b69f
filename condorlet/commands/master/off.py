"""condor_off: stop some or all of a pool's daemons, or with -master the pool itself."""

from condorlet.client import master
from condorlet.commands.master import orders
from condorlet.runtime.rpc.control_channel import Switch

USAGE = orders.usage("condor_off", orders.MANNERS)


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    (folder, word, daemons), manner = orders.target(arguments), orders.manner(arguments)
    master.order(folder, Switch("exit" if word == "master" else "off", daemons, manner))
    command, whom = ("Kill-Daemon", f' for "{word}"') if word else ("Kill-All-Daemons", "")
    print(f'Sent "{command}{orders.suffix(manner)}" command{whom} to local master')
    return 0
