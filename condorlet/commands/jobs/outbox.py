"""condorlet outbox: what waits on a shared pool's head for people's machines."""

from condorlet.commands.options import pool_flags
from condorlet.commands.options.flags import Flag, Usage
from condorlet.commands.options.selection import POOL_FLAG, chosen_pool
from condorlet.commands.output.tables import Layout, fitted, moment, print_lines
from condorlet.errors import CondorletError
from condorlet.proto import services
from condorlet.proto.common_pb2 import Empty
from condorlet.proto.internal.spool_pb2 import OutboxName, OutboxSummary
from condorlet.proto.text import to_field

USAGE = Usage(
    "condorlet outbox",
    "[--discard <owner>/<id>] [--dir <folder> | --pool <host>]",
    [
        Flag("discard", "<owner>/<id>", "Delete the user-log events that wait for a machine which is gone"),
        pool_flags.DIR,
        POOL_FLAG,
    ],
)

_LAYOUTS = [Layout(heading, "<") for heading in ("SHADOW", "LOG_ENTRIES", "JOBS", "MB", "OLDEST")]


def main(argv: list[str]) -> int:
    arguments = USAGE.parse_flags(argv)
    if wrong := [text for text in arguments.values("discard") if "/" not in text]:
        raise USAGE.error(f'"{wrong[0]}" is not <owner>/<id>, as `condorlet outbox` lists them')
    client = chosen_pool(arguments)
    shadows = client.connect(services.BlockingShadows, "schedd")
    if "discard" not in arguments:
        outboxes = client.retry(lambda: list(shadows.outboxes(Empty())))
        print_lines(line.rstrip() for line in fitted(_LAYOUTS, list(map(_row, outboxes))))
    for text in arguments.values("discard"):
        owner, _, id = to_field(text).rpartition("/")
        found = shadows.discard(OutboxName(owner=owner, shadow=id))
        if not (found.entries or found.jobs):
            raise CondorletError(f"Nothing waits for {text}.\n  `condorlet outbox` lists what does.")
        print(f"Deleted {found.entries} log entries that waited for {text}.")
        if found.jobs:
            print(
                f"The output of {found.jobs} job(s) is kept. Fetch it with condor_transfer_data -into, "
                "or delete it with condor_rm -forcex."
            )
    return 0


def _row(outbox: OutboxSummary) -> list[str]:
    name, size = f"{outbox.name.owner}/{outbox.name.shadow}", f"{outbox.bytes / (1 << 20):.1f}"
    return [name, str(outbox.entries), str(outbox.jobs), size, moment(int(outbox.oldest))]
