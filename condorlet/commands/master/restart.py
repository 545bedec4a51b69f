"""condor_restart: stop a pool's daemons, or one of them, and start them again in new processes."""

from condorlet.client import master
from condorlet.client.folder import NoPool
from condorlet.commands.master import orders
from condorlet.runtime.rpc.control_channel import Switch

USAGE = orders.usage("condor_restart", orders.MANNERS)


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    (folder, word, daemons), manner = orders.target(arguments), orders.manner(arguments)
    if word not in ("", "master") and set(daemons) <= set(folder.endpoints().off):
        raise NoPool(
            f"Can't find address for local {word}\n  It is off. Start it with: condor_on -daemon {word}"
        )
    master.order(folder, Switch("restart", daemons, manner))
    print(f'Sent "Restart{orders.suffix(manner)}" command to local {word or "master"}')
    return 0
