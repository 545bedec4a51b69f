"""Answers one job's requests in the chirp protocol: for its attributes and its user log, not for files.

A request is a line of words. Its answer is a line with a number: an error if that is negative, and otherwise
the length of the text that follows. What the job changes goes to the schedd as a report.
"""

import asyncio
import enum
import hmac
import re

from condorlet.classad import UNDEFINED, ClassAd, Expr, ParseError, Value, encode, parse, unparse
from condorlet.lang.text import as_bytes
from condorlet.model.chirp import Wanted, is_attribute_name
from condorlet.proto.claims_pb2 import Chirp
from condorlet.runtime.daemon.background import BackgroundTask
from condorlet.startd.launch.launcher import Launch

LONGEST_LINE = 5120
_LONGEST_DELAYED = 993
_IGNORED = 1
_DELAY = 1.0
"""Seconds for which delayed updates gather."""
_GREETING_WITHIN = 30.0
_AFTER_REFUSAL = 0.1
_LONGEST_NAME = 1024
_VERSION = 2
_WORD = re.compile(rb"(?:\\.|[^\s\\])+", re.DOTALL)
_ESCAPE = re.compile(rb"\\(.)", re.DOTALL)


class Error(enum.IntEnum):
    NOT_AUTHENTICATED = -1
    NOT_AUTHORIZED = -2
    DOES_NOT_EXIST = -3
    TOO_BIG = -5
    NO_SPACE = -6
    INVALID_REQUEST = -8


class Requests:
    """The requests of one attempt, on however many connections."""

    def __init__(self, launch: Launch, wanted: Wanted, cookie: str) -> None:
        self._launch = launch
        self._wanted = wanted
        self._greeting = f"cookie {cookie}".encode()
        self._delayed = ClassAd()
        self._unsent = ClassAd()
        self._sender = BackgroundTask("sending delayed updates", self._send_delayed)
        self._turn = asyncio.Lock()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Answer one connection until it ends."""
        try:
            async with asyncio.timeout(_GREETING_WITHIN):
                while not hmac.compare_digest((line := await reader.readline()).strip(), self._greeting):
                    if not line:
                        return
                    writer.write(_encoded(Error.NOT_AUTHENTICATED))
                    await asyncio.sleep(_AFTER_REFUSAL)
            self._launch.listener.started()  # The starter's word of that may still be on its way.
            writer.write(_encoded(0))
            while (line := await reader.readline()).endswith(b"\n"):
                words = [_ESCAPE.sub(rb"\1", word) for word in _WORD.findall(line)]
                writer.write(
                    _encoded(await self._answer([w.decode(errors="surrogateescape") for w in words]))
                )
                await writer.drain()
                await asyncio.sleep(0)  # Lines that are already here must not hold up the node.
        except ValueError:  # The line is too long.
            writer.write(_encoded(Error.TOO_BIG))

    async def close(self) -> None:
        """Report the last delayed updates, so that the job's policy has them when it ends."""
        await self._sender.stop()
        if self._unsent:
            self._launch.listener.chirped(self._take_unsent())

    async def _answer(self, words: list[str]) -> int | str:
        io, updates, delayed = self._wanted
        match words:
            case ["set_job_attr_delayed", name, text, *_] if delayed:
                return self._set_delayed(name, text)
            case ["get_job_attr_delayed", _, *_] if updates:
                return "UNDEFINED"  # HTCondor takes this for get_job_attr, of an attribute called "_delayed".
            case ["get_job_attr_delayed", name, *_] if delayed:
                item = self._delayed.get(name, self._launch.job.get(name))
                return Error.DOES_NOT_EXIST if item is None else unparse(item)
            case ["set_job_attr", name, text, *_] if updates:
                return await self._set(name, text, logged=True)
            case ["get_job_attr", name, *_] if updates:
                item = (await self._exchange(Chirp())).get(name)
                return "UNDEFINED" if item is None else unparse(item)
            case ["constrain", text, *_] if updates:
                return await self._constrain(text)
            case ["ulog", text, *_] if updates:
                await self._exchange(Chirp(note=as_bytes(text)))
                return 0
            case ["version", *_] if updates:
                return _VERSION
            case ["whoami", room] if io:
                return _name("CONDOR", room)
            case ["whoareyou", _, room] if io:
                return _name("UNKNOWN", room)
        return Error.INVALID_REQUEST

    async def _set(self, name: str, text: str, *, logged: bool = False) -> int:
        if not is_attribute_name(name):
            return Error.INVALID_REQUEST
        if (item := _parsed(text)) is None:
            return 0  # as in HTCondor, which drops it all the same
        chirp = Chirp(logged=logged)
        chirp.values.json = encode(ClassAd({name: item}))
        queued = await self._exchange(chirp)
        # The schedd rounds a size, and keeps the exact one beside it.
        kept = (unparse(queued.get(each, UNDEFINED)) for each in (name, f"{name}_RAW") if each in queued)
        return 0 if unparse(item) in kept else Error.NOT_AUTHORIZED

    async def _constrain(self, text: str) -> int:
        if error := await self._set("AgentRequirements", text):
            return error
        requirements = unparse((await self._exchange(Chirp())).get("Requirements", True))
        if "AgentRequirements" in requirements:
            return 0
        return await self._set("Requirements", f"({requirements}) && AgentRequirements")

    def _set_delayed(self, name: str, text: str) -> int:
        rules = self._launch.slot.settings.chirp
        if (item := _parsed(text)) is None:
            return 0  # as in HTCondor, which drops it all the same
        is_too_many = name not in self._delayed and len(self._delayed) >= rules.most_delayed
        if is_too_many or len(as_bytes(text)) > _LONGEST_DELAYED or not rules.may_be_delayed(name):
            return _IGNORED
        self._delayed[name] = self._unsent[name] = item
        self._sender.wake_within(_DELAY)
        return 0

    async def _send_delayed(self) -> None:
        if self._unsent:
            async with self._turn:
                await self._report(self._take_unsent())

    def _take_unsent(self) -> Chirp:
        chirp = Chirp(delayed=True)
        chirp.values.json, self._unsent = encode(self._unsent), ClassAd()
        return chirp

    async def _exchange(self, chirp: Chirp) -> ClassAd:
        """Report to the schedd, and return the job's ad as the queue then has it."""
        async with self._turn:
            await self._report(chirp)
        queued = self._launch.activation.job.parent
        assert queued is not None
        return queued

    async def _report(self, chirp: Chirp) -> None:
        """Wait for the commit, so that a job has one report under way, however long the schedd is gone."""
        committed = asyncio.Event()
        self._launch.listener.chirped(chirp)
        self._launch.listener.once_reported(committed.set)
        await committed.wait()


def _name(name: str, room: str) -> int | str:
    if not (room.isascii() and room.isdecimal() and 0 < float(room) <= _LONGEST_NAME):
        return Error.INVALID_REQUEST
    return name if float(room) >= len(name) else Error.NO_SPACE


def _parsed(text: str) -> Value | Expr | None:
    try:
        return parse(text)
    except ParseError:
        return None


def _encoded(answer: int | str) -> bytes:
    if isinstance(answer, int):
        return b"%d\n" % answer
    return b"%d\n%s" % (len(text := as_bytes(answer)), text)
