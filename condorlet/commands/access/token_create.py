"""condor_token_create: have a shared pool make a token, for a person or for joining workers."""

import os
import re
from pathlib import Path

from condorlet.client.environment import pool_config
from condorlet.client.requests import require_utf8
from condorlet.commands.access.administration import access_of
from condorlet.commands.options.flags import Arguments, Flag, Usage, debug_flag
from condorlet.commands.options.selection import POOL_FLAG, named_pool
from condorlet.errors import CondorletError
from condorlet.lang.durations import parse_duration
from condorlet.proto.access_pb2 import TokenId, TokenRequest
from condorlet.runtime.security import token_files
from condorlet.runtime.security.tokens import Token

USAGE = Usage(
    "condor_token_create",
    "-identity <user>[@<domain>] [options]",
    [
        Flag("i|dentity", "<user>", "Whose token it is: the Owner of the jobs that are submitted with it"),
        Flag("a|uthz", "<level>", "READ, WRITE (the default), ADMINISTRATOR or JOIN; may be repeated"),
        Flag("l|ifetime", "<time>", "In seconds, or as in 12h or 90d; by default it never expires"),
        Flag("t|oken", "<name>", "Write it to this file in your tokens.d, and not to standard output"),
        Flag("f|ile", "<file>", "Write it to this file"),
        POOL_FLAG,
        debug_flag(),
    ],
    lacking="k|ey",
)

_LEVELS = ("READ", "WRITE", "ADMINISTRATOR", "JOIN")


def main(argv: list[str]) -> int:
    arguments = USAGE.parse_flags(argv)
    levels = _levels(arguments)
    identity = arguments.value("identity") or ("join" if levels == ["JOIN"] else None)
    if identity is None:
        raise USAGE.error("say whose token it is, with -identity")
    request = TokenRequest(name=require_utf8(identity), levels=levels, lifetime=_lifetime(arguments))
    file = _file(arguments)
    access = access_of(named_pool(arguments))
    # Not repeated if no answer comes: each call makes a token.
    token = Token.parse(access.create_token(request).token)
    if file is None:
        print(token.text)
        return 0
    try:
        if "token" in arguments:
            token_files.make_folder(file.parent)
        token_files.store(token, file)
    except CondorletError:
        access.revoke_token(TokenId(id=token.id))
        raise
    return 0


def _levels(arguments: Arguments) -> list[str]:
    if "authz" not in arguments:
        return ["WRITE"]
    words = re.findall(r"[^\s,]+", " ".join(arguments.values("authz")).upper()) or [""]
    for word in words:
        if word.startswith("ADVERTISE_") or word == "DAEMON":
            raise USAGE.error(f"condorlet does not have {word}: a worker joins with a key from -authz JOIN")
        if word not in _LEVELS:
            raise USAGE.error(f'-authz takes one of {", ".join(_LEVELS)}, not "{word}"')
    return list(dict.fromkeys(words))


def _lifetime(arguments: Arguments) -> float:
    """The token's lifetime in seconds, or 0 for no end, which HTCondor spells as a negative number."""
    if (text := arguments.value("lifetime")) is None or re.fullmatch(r"-0*[1-9][0-9]*", text):
        return 0
    seconds = float(text) if re.fullmatch(r"[0-9]+", text) else parse_duration(text)
    if not seconds:
        raise USAGE.error("a token with -lifetime 0 could never be used")
    return seconds


def _file(arguments: Arguments) -> Path | None:
    if "token" in arguments and "file" in arguments:
        raise USAGE.error("-token and -file do not go together")
    if (name := arguments.value("token")) is not None:
        if not name or "/" in name or token_files.is_ignored(name):
            raise USAGE.error(f'-token takes the plain name of a file, not "{name}"')
        file = token_files.token_folder(pool_config()) / name
    elif (name := arguments.value("file")) is not None:
        file = Path(name)
    else:
        return None
    if os.path.lexists(file):
        raise CondorletError(f"{file} exists, and may hold a token.\n  Delete it, or choose another name.")
    return file
