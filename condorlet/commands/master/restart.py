"""condor_restart: stop a pool's daemons, or one of them, and start them again in new processes."""

from condorlet.client import master
from condorlet.client.folder import NoPool
from condorlet.commands.master import orders
from condorlet.runtime.rpc.control_channel import Switch

USAGE = orders.usage("condor_restart", orders.MANNERS)


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    (folder, word, daemons), manner = orders.target(arguments), orders.manner(arguments)
    # As in HTCondor, a master that restarts also starts the daemons that were off.
    if word not in ("", "master"):
        off = folder.endpoints().off
        if not (daemons := [name for name in daemons if name not in off]):
            raise NoPool(
                f"Can't find address for local {word}\n  It is off. Start it with: condor_on -daemon {word}"
            )
    master.order(folder, Switch("restart", daemons, manner))
    print(f'Sent "Restart{orders.suffix(manner)}" command to local {word or "master"}')
    return 0
