"""A token as its holder reads it.

It is a JWT, signed with ES256 by the pool's own CA. It carries that CA's certificate and the head's
address, so one line of text is all that anyone needs in order to find the pool, trust it and be known to it.
"""

from __future__ import annotations

import binascii
import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from condorlet.errors import CondorletError
from condorlet.runtime.rpc.callers import Level
from condorlet.runtime.rpc.security import HEAD_NAME, Credentials

_SCOPE = "condor:/"


class Token(NamedTuple):
    text: str
    id: str
    name: str
    levels: Level
    head: str
    """The head's address when the token was made, as host:port."""
    authority: bytes
    """The pool's CA certificate, in PEM."""
    issued: int
    expires: int | None

    @classmethod
    def parse(cls, text: str) -> Token:
        """Read a token, with no check of its signature: only the pool can say whether a token is good."""
        try:
            header, claims, _signature = (text := text.strip()).split(".")
            said = _decoded(claims)
            return cls(
                text.encode("ascii").decode(),
                str(said["jti"]),
                str(said["sub"]),
                levels_named(word.removeprefix(_SCOPE) for word in said["scope"].split()),
                str(said["iss"]),
                _pem(_decoded(header)["x5c"][0]),
                int(said["iat"]),
                int(said["exp"]) if "exp" in said else None,
            )
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
            raise CondorletError("this is not a condorlet token, or not all of one.") from None

    def header_and_claims(self) -> tuple[Any, Any]:
        """The header, less the certificate, and the claims. With no signature they are no secret."""
        header, claims = map(_decoded, self.text.split(".")[:2])
        return {key: value for key, value in header.items() if key != "x5c"}, claims

    def to_head(self) -> Credentials:
        return Credentials(self.text, self.authority, HEAD_NAME)

    def __repr__(self) -> str:
        return f"Token(id={self.id!r}, name={self.name!r})"


def same_identity(first: str, second: str) -> bool:
    """Whether two names are one person's. A pool has one domain, so "ann" is "ann@" any domain."""
    (user, _, domain), (other, _, its) = first.partition("@"), second.partition("@")
    return user == other and (domain.lower() == its.lower() or not (domain and its))


def level_names(levels: Level) -> list[str]:
    return [str(level.name) for level in levels]


def levels_named(names: Iterable[str]) -> Level:
    """The levels that have these names. Raises KeyError."""
    levels = Level(0)
    for name in names:
        levels |= Level[name]
    return levels


def scope_of(levels: Level) -> str:
    return " ".join(_SCOPE + name for name in level_names(levels))


def _decoded(part: str) -> Any:
    return json.loads(binascii.a2b_base64(part.replace("-", "+").replace("_", "/") + "=="))


def _pem(base64: str) -> bytes:
    lines = (base64[start : start + 64] for start in range(0, len(base64), 64))
    return "\n".join(["-----BEGIN CERTIFICATE-----", *lines, "-----END CERTIFICATE-----\n"]).encode("ascii")
