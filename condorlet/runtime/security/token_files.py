"""A person's tokens, in the files of HTCondor's tokens.d: one on each line, among any of HTCondor's own."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from condorlet.errors import CondorletError
from condorlet.runtime.files import replace_file
from condorlet.runtime.security.tokens import Token

if TYPE_CHECKING:
    from condorlet.lang.config import Config

MAX_FILE_BYTES = 1 << 20


class StoredToken(NamedTuple):
    token: Token
    file: Path


def token_folder(config: Config) -> Path:
    named = config.get("SEC_TOKEN_DIRECTORY") or "~/.condor/tokens.d"
    return Path(os.path.abspath(os.path.expanduser(named)))


def tokens_in_folder(folder: Path) -> list[StoredToken]:
    """The tokens in a folder, by file name. Hidden, backup and unreadable files are left out."""
    try:
        names = sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []
    found: list[StoredToken] = []
    for name in names:
        if not is_ignored(name):
            with contextlib.suppress(OSError):
                if (folder / name).is_file():
                    found += read(folder / name)
    return found


def is_ignored(name: str) -> bool:
    return name.startswith((".", "#")) or name.endswith("~")


def read(file: Path) -> list[StoredToken]:
    with file.open("rb") as opened:
        return [StoredToken(token, file) for token in tokens_in(opened.read(MAX_FILE_BYTES))]


def tokens_in(content: bytes) -> Iterator[Token]:
    for line in content.decode("utf-8-sig", errors="replace").splitlines():
        if not line.lstrip().startswith("#"):
            with contextlib.suppress(CondorletError):
                yield Token.parse(line)


def make_folder(folder: Path) -> None:
    try:
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise CondorletError(f"Cannot keep tokens in {folder}: {error.strerror}.") from None


def store(token: Token, file: Path) -> None:
    """Write a token that only its owner can read, in place of whatever the file held."""
    replace_file(file, f"{token.text}\n".encode(), durable=True)
