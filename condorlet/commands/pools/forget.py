"""condorlet forget: tell a shared pool that a node is gone for good, so that its jobs rerun at once."""

from functools import partial

from condorlet.client.client import Client
from condorlet.commands.options import pool_flags
from condorlet.commands.options.flags import Usage
from condorlet.commands.options.selection import POOL_FLAG, named_pool
from condorlet.errors import CondorletError
from condorlet.proto import services
from condorlet.proto.internal.membership_pb2 import ForgetRequest

USAGE = Usage("condorlet forget", "<node>... [--dir <folder> | --pool <head>]", [pool_flags.DIR, POOL_FLAG])


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    if not arguments.words:
        raise USAGE.error("name the nodes that are gone")
    client = Client(pool_flags.chosen_folder(arguments)) if "dir" in arguments else named_pool(arguments)
    if not client.is_shared:
        raise CondorletError(
            "No node has joined a local pool.\n  To lose one of its own: condorlet fault lose NODE"
        )
    membership = client.connect(services.BlockingMembership, "collector")
    for node in arguments.words:
        client.retry(partial(membership.forget, ForgetRequest(node=node)))
        print(f"{node} is forgotten: its token is revoked, and its jobs run elsewhere.")
    return 0
