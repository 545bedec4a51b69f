"""condorlet whoami: which pool the commands go to, and who they are there."""

from condorlet.commands.options import pool_flags
from condorlet.commands.options.flags import Usage
from condorlet.commands.options.selection import POOL_FLAG, chosen_pool
from condorlet.runtime.security.tokens import level_names

USAGE = Usage("condorlet whoami", "[--dir <folder> | --pool <host>]", [pool_flags.DIR, POOL_FLAG])


def main(argv: list[str]) -> int:
    arguments = USAGE.parse_flags(argv)
    client = chosen_pool(arguments)
    if session := client.session:
        name, levels = session.caller.name, session.caller.levels
        print(f"{name} ({', '.join(level_names(levels))}) in {client.place}, with token {session.token_id}")
    else:
        print(f"The account that runs {client.place}")
    return 0
