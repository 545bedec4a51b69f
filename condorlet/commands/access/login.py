"""condorlet login: check a token with its pool's head, keep it, and make that pool the one to use."""

import getpass
import os
import shlex
import sys
from pathlib import Path

from condorlet.client.environment import default_login_folder, selected_config
from condorlet.client.folder import PoolFolder
from condorlet.client.folder.launchers import allow_residents
from condorlet.client.logins import Login, LoginFolder
from condorlet.client.remote import UnknownHead, Unreachable, reach
from condorlet.client.routes import USER_LEVELS
from condorlet.commands.options import pool_flags
from condorlet.commands.options.flags import Flag, Usage
from condorlet.commands.output.tables import moment
from condorlet.errors import CondorletError, InputError, Place
from condorlet.lang.config import load
from condorlet.runtime.security import login_socket, token_files
from condorlet.runtime.security.addresses import HeadAddress
from condorlet.runtime.security.tokens import Token, level_names

USAGE = Usage(
    "condorlet login",
    "[<file> | - | --local] [--pool <host>] [--dir <folder>]",
    [
        Flag("l|ocal", "", "On the head: log in by your Unix account, with no token"),
        Flag("p|ool", "<host[:port]>", "Where the head is, if not at the address in the token"),
        Flag("d|ir", "<folder>", "Keep this login there, beside your default one"),
    ],
)

_SIGNATURE_LENGTH = 86
"""The characters in an ES256 signature. A token that has lost only its end would still parse."""


def main(argv: list[str]) -> int:
    if any(word.startswith("eyJ") and len(word) > 100 for word in argv):
        raise CondorletError(
            "A token does not go on a command line, where other users and your shell's history can see it.\n"
            "  Run `condorlet login` by itself and paste it there. Consider having this one revoked."
        )
    arguments = USAGE.parse(argv)
    if len(arguments.words) > 1:
        raise USAGE.error("it takes one file")
    folder = LoginFolder.selected(os.environ, pool_flags.chosen_dir(arguments))
    folder.check_free()
    if "local" not in arguments:
        token = _read(arguments.words[0] if arguments.words else "-")
    elif arguments.words:
        raise USAGE.error("--local takes no file")
    else:
        pool = arguments.value("pool")
        token, account = login_socket.ask_for_token(HeadAddress.parse(pool).port if pool else None)
        print(f"The head on this machine is run by the account {account}.")
    head = _checked(token, arguments.value("pool"))

    earlier = folder.read()
    tokens = token_files.token_folder(load(folder.config if folder.config.exists() else None, os.environ))
    token_files.make_folder(tokens)
    token_files.store(token, file := tokens / f"condorlet-{token.id}")
    folder.write(Login(str(head), file))
    allow_residents(PoolFolder(folder.path))
    ends = f", until {moment(token.expires)}" if token.expires else ""
    print(f"Logged in to {head} as {token.name} ({', '.join(level_names(token.levels))}){ends}.")
    if earlier and earlier.token_file != file:
        _retire(earlier, token)
    _say_how_to_use(folder)
    return 0


def _read(source: str) -> Token:
    if source != "-":
        content = _content_of(source)
    elif not sys.stdin.isatty():
        source, content = "standard input", sys.stdin.buffer.read(token_files.MAX_FILE_BYTES)
    else:
        source, content = "what you typed", _asked()
    # Mail programs break long lines.
    found = list(token_files.tokens_in(b"".join(content.split())))
    found = found or list(dict.fromkeys(token_files.tokens_in(content)))
    if len(found) > 1:
        raise InputError(Place(source), f"it holds {len(found)} tokens.", "Give one.")
    if not found or len(found[0].text.rpartition(".")[2]) < _SIGNATURE_LENGTH:
        raise InputError(
            Place(source),
            "this is not a condorlet token, or not all of one.",
            "The pool's administrator makes one with condor_token_create. HTCondor's own tokens do not work.",
        )
    if not found[0].levels & USER_LEVELS:
        raise InputError(
            Place(source),
            "this is a key for a worker, and not a person's token.",
            "Give it to `condorlet join`, or ask for a token from `condor_token_create -identity NAME`.",
        )
    return found[0]


def _content_of(name: str) -> bytes:
    try:
        with open(name, "rb") as file:
            return file.read(token_files.MAX_FILE_BYTES)
    except OSError as error:
        raise InputError(
            Place(name),
            f"cannot read the token: {error.strerror}.",
            "Name the file that holds your token, or none to paste it. The token knows the head's address.",
        ) from None


def _asked() -> bytes:
    try:
        return getpass.getpass("Paste your token (it is not shown): ").encode(errors="replace")
    except (EOFError, UnicodeError):
        return b""


def _checked(token: Token, pool: str | None) -> HeadAddress:
    """Check the token with its head, and return the address at which the head accepted it."""
    head = own = HeadAddress.parse(token.head)
    if pool is not None:
        head = HeadAddress.parse(pool)
        head = head._replace(port=head.port or own.port)
    try:
        reach(head, [token], expected=head == own)
    except UnknownHead as error:
        raise CondorletError(
            f"{error}\n  The token was not sent. It was made by a pool at {own}; if that has been made "
            "anew since, ask for a new token."
        ) from None
    except Unreachable as error:
        hint = "\n  If this machine reaches it at another address, give that with --pool." * (pool is None)
        raise CondorletError(f"{error}{hint}") from None
    return head


def _retire(earlier: Login, new: Token) -> None:
    """Delete the earlier login's token if it is for the same pool. Another pool's is still of use."""
    try:
        held = token_files.read(earlier.token_file)
    except OSError:
        return
    if all(token.authority == new.authority for token, _ in held):
        earlier.token_file.unlink()
    else:
        print(f"Your token for {earlier.head} stays in {earlier.token_file}, for use with -pool.")


def _say_how_to_use(folder: LoginFolder) -> None:
    if Path(os.path.realpath(selected_config() or "/")) == Path(os.path.realpath(folder.config)):
        flags = ""
        own = PoolFolder.locate({})
        if own.is_running() and not own.belongs_to_a_worker() and "CONDOR_CONFIG" not in os.environ:
            print("Commands now go there, and not to your own pool. To use that one again in a shell:")
            print(f'  eval "$(condorlet env --dir {shlex.quote(str(own.path))})"')
    elif folder.path == default_login_folder():
        flags = " --login"
        print("In this shell, CONDOR_CONFIG still selects another pool.")
    else:
        flags = f" --dir {shlex.quote(str(folder.path))}"
    print(f'To put the condor_* commands for it on PATH:\n  eval "$(condorlet env{flags})"')
