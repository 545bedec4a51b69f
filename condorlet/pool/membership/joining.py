"""Makes a folder a worker's: reads the join key, enrols with the head, and chooses the worker's address."""

import asyncio
import contextlib
import os
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from condorlet.client.folder import PoolFolder, control_socket
from condorlet.client.folder.manifest import WORKER, Manifest, write_manifest
from condorlet.errors import CondorletError, InputError, Place
from condorlet.pool.membership import enrolment
from condorlet.pool.membership.head_client import HeadClient, HeadUnreachable, NotTheHead, handshake
from condorlet.pool.membership.names import name_from
from condorlet.proto.access_pb2 import EnrollRequest
from condorlet.runtime.rpc.callers import Level
from condorlet.runtime.rpc.control_channel import STOP
from condorlet.runtime.rpc.errors import Denied
from condorlet.runtime.security import certificates
from condorlet.runtime.security.addresses import DEFAULT_PORT, address_of, split_address
from condorlet.runtime.security.tokens import Token

STDIN = "-"
_LONGEST_KEY = 1 << 16
_RETRY = 0.5
_WHERE_THE_KEY_IS = "The key is secrets/join.key in the head's folder."


class JoinOptions(NamedTuple):
    """The options of `condorlet join`. What is None stays as it was."""

    head: tuple[str, int | None] | None
    key: str | None
    """The name of the join key's file."""
    name: str | None
    address: str | None
    port: int | None
    waits: bool
    """Whether to wait for a key and a head that are not there yet."""


class _NoKeyYet(InputError):
    pass


class DuplicateWorker(CondorletError):
    """Another worker runs from a folder with the same enrolment."""

    def __init__(self, name: str, address: str) -> None:
        super().__init__(
            f"{name} is already running at {address}, so this folder must be a copy of that one, or its "
            "original.\n  Each worker needs a folder that has joined by itself: give --key and a new --dir."
        )


class Joining:
    def __init__(self, folder: PoolFolder, options: JoinOptions, warn: Callable[[str], object]) -> None:
        self._folder = folder
        self._options = options
        self._warn = warn
        self._piped: str | None = None

    def update_manifest(self, earlier: Manifest) -> Manifest:
        """Join the head, and return the worker's manifest. The caller holds the folder's lock."""
        check_folder(self._folder, earlier, self._options)
        said = ""
        while True:
            try:
                return self._try(earlier)
            except (HeadUnreachable, _NoKeyYet) as error:
                if not self._options.waits:
                    raise
                if said != (said := str(error).partition("\n")[0]):
                    self._warn(f"{said} Waiting.")
            if asyncio.run(_is_told_to_stop(self._folder, _RETRY)):
                raise SystemExit(0)

    def _try(self, earlier: Manifest) -> Manifest:
        if enrolled := enrolment.read_enrolment(self._folder.secrets):
            try:
                return self._rejoin(earlier, enrolled.token)
            except Denied as error:
                if not self._options.key:
                    raise CondorletError(revoked(self._folder, earlier.name, error)) from None
            self._warn(f"The pool has revoked {earlier.name}'s token, so it joins anew.")
        key = self._key()
        head = self._head(earlier, key)
        own_host = handshake(head, key.authority)
        try:
            manifest = asyncio.run(self._enrol(earlier, head, key))
        except Denied as error:
            raise InputError(
                self._key_place(),
                f"the head refuses this key: {str(error).removeprefix(f'{head}: ')}.",
                f"{_WHERE_THE_KEY_IS} If that one is revoked, the head makes another when it is restarted.",
            ) from None
        return self._with_address(manifest, head, own_host)

    def _rejoin(self, earlier: Manifest, token: Token) -> Manifest:
        """A worker that has joined before needs no key, and no answer."""
        with contextlib.suppress(_NoKeyYet):
            if self._options.key and self._key().authority != token.authority:
                raise InputError(
                    self._key_place(),
                    f"this is another pool's key than the one that {self._folder.path} has joined.",
                    "To join this pool, choose another folder with --dir.",
                )
        head = self._head(earlier, token)
        try:
            own_host = handshake(head, token.authority)
            asyncio.run(_check_in(head, token))
        except (HeadUnreachable, NotTheHead) as error:
            # A name may lead to a stranger for a while, but a new address must be seen to be right.
            if isinstance(error, NotTheHead) and head != earlier.head:
                raise
            own_host = earlier.address
        return self._with_address(earlier, head, own_host)

    async def _enrol(self, earlier: Manifest, head: str, key: Token) -> Manifest:
        wanted = self._options.name or earlier.name or name_from(os.uname().nodename)
        async with contextlib.aclosing(HeadClient(head, key)) as client:
            now = (await client.check_in()).now
            request = certificates.signing_request(enrolment.key_in(self._folder.secrets))
            exact = bool(self._options.name)
            granted = await client.enrol(EnrollRequest(name=wanted, exact=exact, signing_request=request))
        token = Token.parse(granted.token)
        generation = max(earlier.generation, enrolment.generation_at(now))
        manifest = earlier._replace(role=WORKER, nodes=1, name=token.name, head=head, generation=generation)
        # The name has been given out, so the folder stays this worker's even if it now fails to start.
        write_manifest(self._folder, manifest)
        enrolment.write_enrolment(self._folder.secrets, token, granted.certificate)
        return manifest

    def _with_address(self, manifest: Manifest, head: str, own_host: str) -> Manifest:
        options = self._options
        chosen = options.address or (manifest.address if manifest.address_is_chosen else "")
        if not (chosen or own_host):
            raise HeadUnreachable(f"The head at {head} does not answer.\n  Start it, or give --address.")
        return manifest._replace(
            head=head,
            address=chosen or own_host,
            address_is_chosen=bool(chosen),
            port=manifest.port if options.port is None else options.port,
        )

    def _head(self, earlier: Manifest, token: Token) -> str:
        known_host, known_port = split_address(earlier.head or token.head)
        host, port = self._options.head or (known_host, known_port)
        return address_of(host, port or known_port or DEFAULT_PORT)

    def _key(self) -> Token:
        if self._options.key is None:
            raise CondorletError(
                f"{self._folder.path} has not joined a pool yet, so it needs --key.\n  {_WHERE_THE_KEY_IS}"
            )
        text = self._key_text(self._options.key)
        try:
            key = Token.parse(text)
            certificates.key_in(key.authority)
        except (CondorletError, ValueError):
            raise InputError(
                self._key_place(), "this is not a join key, or not all of one.", _WHERE_THE_KEY_IS
            ) from None
        if Level.JOIN not in key.levels:
            raise InputError(
                self._key_place(), f"this is a token of {key.name}, which joins no worker.", _WHERE_THE_KEY_IS
            )
        return key

    def _key_text(self, name: str) -> str:
        """The key's text. A file is read at each try, in case the head has made a new key; a pipe, once."""
        if self._piped is not None:
            return self._piped
        if name == STDIN:
            self._piped = sys.stdin.buffer.readline(_LONGEST_KEY).decode(errors="replace")
            return self._piped
        try:
            with open(name, errors="replace") as file:
                text = file.read(_LONGEST_KEY)
        except OSError as error:
            kind = _NoKeyYet if isinstance(error, FileNotFoundError) else InputError
            raise kind(
                self._key_place(), f"cannot read the key: {error.strerror}.", _WHERE_THE_KEY_IS
            ) from None
        if not Path(name).is_file():
            self._piped = text
        elif not text:
            raise _NoKeyYet(self._key_place(), "the key's file is empty.", _WHERE_THE_KEY_IS)
        return text

    def _key_place(self) -> Place:
        key = self._options.key or ""
        # Someone may have put the key itself where its file's name belongs.
        return Place("standard input" if key == STDIN else "--key" if key.startswith("eyJ") else key)


def check_folder(folder: PoolFolder, earlier: Manifest, options: JoinOptions) -> None:
    path = folder.path
    if earlier.role != WORKER and folder.daemons.exists():
        raise CondorletError(
            f"{path} holds a pool of its own, and cannot be a worker's.\n  Choose another folder with --dir."
        )
    if earlier.role == WORKER and options.name not in (None, earlier.name):
        raise CondorletError(
            f"The worker in {path} has joined as {earlier.name}, and keeps that name.\n"
            "  For another name, choose another folder with --dir."
        )


async def _is_told_to_stop(folder: PoolFolder, seconds: float) -> bool:
    """Wait that long for `down`, answering in place of the supervisor that is not there yet."""
    told = asyncio.Event()

    async def stop(_argument: str) -> None:
        told.set()

    async with contextlib.aclosing(control_socket.listen(folder, {STOP: stop})):
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(told.wait(), seconds)
    folder.control_socket.unlink(missing_ok=True)
    return told.is_set()


def revoked(folder: PoolFolder, name: str, error: Denied) -> str:
    return (
        f"The head no longer accepts {name} ({error}).\n"
        f"  To join anew: condorlet join --key FILE --dir {shlex.quote(str(folder.path))}"
    )


async def _check_in(head: str, token: Token) -> None:
    async with contextlib.aclosing(HeadClient(head, token)) as client:
        if namesake := (await client.check_in()).namesake:
            raise DuplicateWorker(token.name, namesake)
