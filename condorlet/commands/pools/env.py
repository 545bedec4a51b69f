"""condorlet env: the shell lines that select a pool and put its condor_* commands on PATH."""

import os
import shlex

from condorlet.client import bindings_path
from condorlet.client.folder import PoolFolder
from condorlet.client.logins import LoginFolder, selected_login
from condorlet.commands.options import pool_flags
from condorlet.commands.options.flags import Flag, Usage

USAGE = Usage(
    "condorlet env",
    "[--dir <folder> | --login]",
    [pool_flags.DIR, Flag("l|ogin", "", "The shared pool that you have logged in to")],
)


def main(argv: list[str]) -> int:
    arguments = USAGE.parse_flags(argv)
    folder: LoginFolder | PoolFolder | None
    if (folder := selected_login(pool_flags.chosen_dir(arguments), required="login" in arguments)) is None:
        folder = pool_flags.chosen_folder(arguments)
        if not folder.manifest.exists():
            raise folder.not_running()
    print(f"export CONDOR_CONFIG={shlex.quote(str(folder.config))};")
    if os.get_exec_path()[:1] != [str(folder.bin)]:
        print(f'export PATH={shlex.quote(str(folder.bin))}"${{PATH:+:$PATH}}";')
    for line in bindings_path.shell_lines(os.environ):
        print(line)
    return 0
