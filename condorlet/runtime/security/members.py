"""How the daemons of a shared pool know their callers, and make themselves known."""

import functools
from dataclasses import dataclass, field
from pathlib import Path

import jwt

from condorlet.runtime.rpc.callers import THE_POOL, Caller
from condorlet.runtime.rpc.errors import Denied
from condorlet.runtime.rpc.security import HEAD_NAME, NODE_NAME, Certified, Credentials, is_secret
from condorlet.runtime.security import certificates
from condorlet.runtime.security.authority import ALGORITHM, Authority
from condorlet.runtime.security.tokens import Token


@dataclass(frozen=True)
class HeadSecurity:
    folder: Path
    """The folder of the certificate authority."""
    secret: str = field(repr=False)
    own_addresses: frozenset[str]
    """The addresses of the head's daemons. The secret goes to no other."""

    @functools.cached_property
    def authority(self) -> Authority:
        return Authority(self.folder)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), (self.folder, self.secret, self.own_addresses)

    def certified(self) -> Certified:
        return self.authority.head()

    def caller(self, token: str) -> Caller:
        return THE_POOL if is_secret(token, self.secret) else self.authority.verify(token)

    def credentials_for(self, address: str) -> Credentials:
        if address in self.own_addresses:
            return Credentials(self.secret, self.authority.certificate, HEAD_NAME)
        return Credentials(self.authority.token_for_node(address), self.authority.certificate, NODE_NAME)


@dataclass(frozen=True)
class NodeSecurity:
    """A node answers its head and its own supervisor. People's calls reach it through the head."""

    token: str = field(repr=False)
    identity: Certified
    address: str
    """The address that the node advertises."""
    secret: str = field(repr=False)

    def certified(self) -> Certified:
        return self.identity

    def caller(self, token: str) -> Caller:
        if not is_secret(token, self.secret):
            _check_head_token(token, self.token, self.address)
        return THE_POOL

    def credentials_for(self, address: str) -> Credentials:
        own = Token.parse(self.token)
        return (
            Credentials(self.secret, own.authority, NODE_NAME) if address == self.address else own.to_head()
        )


@functools.lru_cache(64)
def _check_head_token(shown: str, own_token: str, address: str) -> None:
    try:
        jwt.decode(
            shown, certificates.key_in(Token.parse(own_token).authority), [ALGORITHM], audience=address
        )
    except (jwt.InvalidTokenError, UnicodeError):
        raise Denied("a node answers only its pool's head") from None
