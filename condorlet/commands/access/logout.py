"""condorlet logout: delete a login's token from this machine."""

import os

from condorlet.client.folder import PoolFolder, residents
from condorlet.client.logins import LoginFolder
from condorlet.commands.options import pool_flags
from condorlet.commands.options.flags import Flag, Usage

USAGE = Usage(
    "condorlet logout",
    "[--dir <folder>]",
    [Flag("d|ir", "<folder>", "The login's folder; by default that of CONDOR_CONFIG, or else your own")],
)


def main(argv: list[str]) -> int:
    arguments = USAGE.parse_flags(argv)
    folder = LoginFolder.selected(os.environ, pool_flags.chosen_dir(arguments))
    if (login := folder.read()) is None:
        print("You are not logged in.")
        return 0
    login.token_file.unlink(missing_ok=True)
    folder.clear()
    residents.stop(PoolFolder(folder.path))
    print(f"Logged out of {login.head}. Any other copy of the token works until it expires or is revoked.")
    return 0
