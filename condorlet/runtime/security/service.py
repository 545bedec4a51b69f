"""The Access service: a shared pool's tokens, over RPC."""

import asyncio
import logging
from collections.abc import AsyncIterator

from condorlet import __version__
from condorlet.errors import CondorletError
from condorlet.proto import access_pb2 as messages
from condorlet.proto.common_pb2 import Empty
from condorlet.runtime.rpc.callers import Level, current_caller
from condorlet.runtime.security.authority import Authority
from condorlet.runtime.security.tokens import level_names, levels_named

log = logging.getLogger(__name__)

_GRANTED = Level.READ | Level.WRITE | Level.ADMINISTRATOR | Level.JOIN
"""A node gets its token by enrolling, and the head's daemons need none."""


class AccessService:
    def __init__(self, authority: Authority) -> None:
        self._authority = authority

    async def who_am_i(self, request: Empty) -> messages.Identity:
        caller = current_caller()
        return messages.Identity(name=caller.name, levels=level_names(caller.levels), version=__version__)

    async def create_token(self, request: messages.TokenRequest) -> messages.NewToken:
        if not request.levels or not set(request.levels) <= set(level_names(_GRANTED)):
            raise CondorletError(f"A token's levels are some of {', '.join(level_names(_GRANTED))}.")
        levels = _with_implied(levels_named(request.levels))
        token = await asyncio.to_thread(self._authority.issue, request.name, levels, request.lifetime or None)
        log.info("%s made token %s for %s: %s", _who(), token.id, token.name, " ".join(level_names(levels)))
        return messages.NewToken(token=token.text)

    async def list_tokens(self, request: Empty) -> AsyncIterator[messages.TokenRecord]:
        for record in self._authority.issued():
            yield messages.TokenRecord(
                id=record.id,
                name=record.name,
                levels=level_names(record.levels),
                issued=record.issued,
                expires=record.expires,
                revoked=record.revoked,
            )

    async def revoke_token(self, request: messages.TokenId) -> Empty:
        await asyncio.to_thread(self._authority.revoke, request.id)
        log.info("%s revoked token %s", _who(), request.id)
        return Empty()

    async def enroll(self, request: messages.EnrollRequest) -> messages.Enrollment:
        token, certificate = await asyncio.to_thread(
            self._authority.enroll, request.name, request.signing_request, exact=request.exact
        )
        log.info("%s has enrolled, with token %s", token.name, token.id)
        return messages.Enrollment(token=token.text, certificate=certificate)


def _with_implied(levels: Level) -> Level:
    """The levels with those that they imply, as in HTCondor: a command reads before it writes."""
    if Level.ADMINISTRATOR in levels:
        levels |= Level.WRITE
    return levels | Level.READ if Level.WRITE in levels else levels


def _who() -> str:
    return current_caller().name or "the pool's own account"
