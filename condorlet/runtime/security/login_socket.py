"""Where a head lets its machine's accounts log in, and the caller's side of that.

The folder has a Unix socket, which tells the head the caller's uid, and a file with a challenge. The caller
sends the challenge as a line, and gets JSON with a "token" or an "error".
"""

import json
import os
import pwd
import socket
from pathlib import Path

from condorlet.errors import CondorletError
from condorlet.runtime.security.tokens import Token

PARENTS = (Path("/run/condorlet"), Path("/tmp"))
"""The head uses the first that it can write to. Confined jobs can read neither."""
PREFIX, SOCKET, CHALLENGE = "condorlet-login-", "socket", "challenge"
KNOB = "CONDORLET_LOGIN_GROUPS"
TIMEOUT = 30.0


def ask_for_token(port: int | None) -> tuple[Token, str]:
    """A token from the head on this machine, and the name of the account that runs that head."""
    listed = (sorted(parent.glob(f"{PREFIX}{port or '*'}/{SOCKET}")) for parent in PARENTS)
    if not (found := next(filter(None, listed), [])):
        raise CondorletError(
            "No head on this machine lets its accounts log in.\n"
            f"  Run this on the head, whose administrator must set {KNOB}. Or ask for a token."
        )
    if len(found) > 1:
        heads = (f"{each.parent.name.removeprefix(PREFIX)} (run by {_owner(each)})" for each in found)
        raise CondorletError(
            f"This machine has heads on several ports: {', '.join(heads)}.\n"
            "  Choose one with --pool localhost:PORT."
        )
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(TIMEOUT)
            connection.connect(str(found[0]))
            connection.sendall(found[0].with_name(CHALLENGE).read_bytes())
            with connection.makefile("rb") as answers:
                answer = json.loads(answers.readline(1 << 16))
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or "no answer came"
        raise CondorletError(f"Cannot reach the head at {found[0]}: {cause}.\n  Is it up?") from None
    if "token" not in answer:
        raise CondorletError(answer["error"])
    return Token.parse(answer["token"]), _owner(found[0])


def _owner(path: Path) -> str:
    try:
        return pwd.getpwuid(uid := os.lstat(path).st_uid).pw_name
    except KeyError:
        return f"uid {uid}"
