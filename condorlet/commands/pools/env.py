"""condorlet env: the shell lines that put the condor_* commands on PATH, and select any pool there is."""

import os
import shlex
import sys
from pathlib import Path

from condorlet.client import bindings_path
from condorlet.client.command_names import HTCONDOR_COMMANDS
from condorlet.client.environment import is_users_file
from condorlet.client.folder import PoolFolder
from condorlet.client.folder.launchers import write_common_launchers, write_launchers
from condorlet.client.logins import selected_login, was_used
from condorlet.commands.options import pool_flags
from condorlet.commands.options.flags import Arguments, Flag, Usage

USAGE = Usage(
    "condorlet env",
    "[--dir <folder> | --login]",
    [pool_flags.DIR, Flag("l|ogin", "", "The shared pool that you have logged in to")],
)


def main(argv: list[str]) -> int:
    config, commands = _selection(USAGE.parse_flags(argv))
    if config:
        print(f"export CONDOR_CONFIG={shlex.quote(str(config))};")
    if os.get_exec_path()[:1] != [str(commands)]:
        print(f'export PATH={shlex.quote(str(commands))}"${{PATH:+:$PATH}}";')
    for line in bindings_path.shell_lines(os.environ):
        print(line)
    return 0


def _selection(arguments: Arguments) -> tuple[Path | None, Path]:
    """The value for CONDOR_CONFIG, or None to leave it alone, and the folder of the commands."""
    chosen, named = pool_flags.chosen_dir(arguments), os.environ.get("CONDOR_CONFIG")
    wants_login = "login" in arguments
    if named and not (chosen or wants_login) and is_users_file(named) and not was_used(Path(named)):
        return None, write_common_launchers()
    if login := selected_login(chosen, required=wants_login):
        return login.config, _complete_commands(PoolFolder(login.path))
    folder = pool_flags.chosen_folder(arguments)
    if not folder.manifest.exists():
        if not chosen:
            return None, write_common_launchers()
        _make_empty_pool(folder)
    return folder.config, _complete_commands(folder)


def _complete_commands(folder: PoolFolder) -> Path:
    """The folder's commands, with those that are newer than the condorlet which wrote them."""
    if folder.bin.is_dir() and not HTCONDOR_COMMANDS.keys() <= set(os.listdir(folder.bin)):
        write_launchers(folder)
    return folder.bin


def _make_empty_pool(folder: PoolFolder) -> None:
    from condorlet.pool.folder.layout import lay_out_empty

    lay_out_empty(folder)
    print(f"{folder.path} is a new pool's folder. Start the pool with: condorlet up", file=sys.stderr)
