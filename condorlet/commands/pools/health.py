"""condorlet health: whether the daemons in a folder answer and can start jobs. It is cheap to run often."""

import contextlib

from condorlet.client.folder.control_socket import call_supervisor
from condorlet.commands.options import pool_flags
from condorlet.commands.options.flags import Flag, Usage
from condorlet.errors import CondorletError
from condorlet.runtime.rpc import control_channel

USAGE = Usage(
    "condorlet health",
    "[--dir <folder>] [--connected]",
    [pool_flags.DIR, Flag("c|onnected", "", "A worker must also be in touch with its head")],
)

_TIMEOUT = 30.0


def main(argv: list[str]) -> int:
    arguments = USAGE.parse_flags(argv)
    folder = pool_flags.chosen_folder(arguments)
    folder.endpoints()
    try:
        trouble = call_supervisor(folder, control_channel.HEALTH, "", _TIMEOUT)
    except TimeoutError:
        raise CondorletError(f"The supervisor of the pool in {folder.path} does not answer.") from None
    # Restarting a worker would not bring its head back, and would cost it its jobs.
    if trouble and "connected" in arguments:
        raise CondorletError(trouble)
    print(f"Running, but out of touch. {trouble}" if trouble else "Healthy.")
    with contextlib.suppress(CondorletError, TimeoutError):
        if awaited := call_supervisor(folder, control_channel.RETIRING, "", _TIMEOUT):
            print(f"It is stopping, takes no new job, and waits for {awaited}.")
    return 0
