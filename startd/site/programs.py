"""Runs one of the site's programs, and reads the attributes that it prints."""

import asyncio
import contextlib
import logging
import os
import pwd
import re
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from typing import IO, NamedTuple

from condorlet.classad import ClassAd, ParseError, excess_in, parse
from condorlet.errors import InputError
from condorlet.lang.config import Config
from condorlet.lang.config.site_programs import condor_ids
from condorlet.lang.submit.arguments import arguments_attribute, split_words

log = logging.getLogger(__name__)

MOST_TEXT = 256 << 10
"""The most characters in a line, and in all the attributes of one program."""

_NOBODY = 65534
_CHUNK = 4096
_PAUSE = 0.02
"""The seconds to wait after each full chunk, so that a flood blocks its writer and not the startd."""
_KEPT_ERRORS = 1000
_LAST_OUTPUT_WITHIN = 5.0
_GUARD = ("/bin/sh", "-c", "trap '' HUP INT TERM; read line; kill -s KILL 0")
"""Leads the program's process group, and kills it when our end of its input closes, as it does if we die."""
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)\s*=(.*)", re.ASCII | re.DOTALL)


class Program(NamedTuple):
    argv: Sequence[str]
    environment: Mapping[str, str]
    cwd: str = "/"
    account: tuple[int, int] | None = None
    """Its uid and gid; None to run as the node does."""


def site_account(config: Config, *, as_root: bool) -> tuple[int, int] | None:
    """Whom root's worker runs the site's programs as: like HTCondor, CONDOR_IDS or else `condor`."""
    if not as_root:
        return None
    with contextlib.suppress(InputError):  # The node warns of it, and root is no fallback.
        if given := condor_ids(config):
            return given
    for name in ("condor", "nobody"):
        with contextlib.suppress(KeyError):
            return pwd.getpwnam(name)[2:4]
    return _NOBODY, _NOBODY


def site_environment(config: Config) -> dict[str, str]:
    """The environment in which the node was started, without Ray's settings and condorlet's own."""
    given = config.reading().macros.environ
    kept = {name: value for name, value in given.items() if not name.startswith(("RAY_", "CONDORLET_"))}
    return {"PATH": os.defpath} | kept


def words_of(text: str) -> list[str]:
    """A knob's arguments: plain words, or the quoted syntax of submit files. Raises QuotingError."""
    return split_words(arguments_attribute(text)[1]) if text.startswith('"') else text.split()


class Run:
    """One run of a program, which raises OSError or ValueError if it cannot start. Await `finish` next."""

    def __init__(self, program: Program, on_line: Callable[[str], object]) -> None:
        self.errors = b""
        """The end of what it wrote to its standard error."""
        self._on_line = on_line
        self._partial = b""
        nothing, pipe = subprocess.DEVNULL, subprocess.PIPE
        self._guard = subprocess.Popen(_GUARD, stdin=pipe, stdout=nothing, stderr=nothing, process_group=0)
        try:
            self._process = subprocess.Popen(
                program.argv,
                env=program.environment,
                cwd=program.cwd,
                stdin=nothing,
                stdout=pipe,
                stderr=pipe,
                process_group=self._guard.pid,
                user=program.account[0] if program.account else None,
                group=program.account[1] if program.account else None,
                extra_groups=[] if program.account else None,
            )
        except BaseException:
            self._guard.kill()
            self._guard.communicate()
            raise

    def signal(self, number: int) -> None:
        self._process.send_signal(number)

    async def finish(self) -> int:
        """Pass on its lines until it ends, and give its return code. Cancelling this kills it."""
        process = self._process
        assert process.stdout and process.stderr and self._guard.stdin
        reading = [
            asyncio.create_task(_read(process.stdout, self._take_output)),
            asyncio.create_task(_read(process.stderr, self._take_errors)),
        ]
        try:
            await _ended(process)
            os.killpg(self._guard.pid, signal.SIGKILL)
            # A process that has left the group may still hold the pipes.
            await asyncio.wait(reading, timeout=_LAST_OUTPUT_WITHIN)
            self._take_output(b"\n")
            return process.returncode
        finally:
            with contextlib.suppress(OSError):
                os.killpg(self._guard.pid, signal.SIGKILL)
            process.kill()
            for task in reading:
                task.cancel()
            self._guard.stdin.close()
            await asyncio.wait(reading)
            process.stdout.close()
            process.stderr.close()
            with contextlib.suppress(TimeoutError):  # One that waits for a dead file server cannot die.
                async with asyncio.timeout(1):
                    await _ended(self._guard)
                    await _ended(process)

    def _take_output(self, data: bytes) -> None:
        *lines, rest = (self._partial + data).split(b"\n")
        self._partial = rest[: MOST_TEXT + 1]
        for line in lines:
            if (text := os.fsdecode(line.strip())) and not text.startswith("#"):
                self._on_line(text)

    def _take_errors(self, data: bytes) -> None:
        self.errors = (self.errors + data)[-_KEPT_ERRORS:]


async def _ended(process: subprocess.Popen[bytes]) -> None:
    pause = 0.002
    while process.poll() is None:
        await asyncio.sleep(pause)
        pause = min(1.5 * pause, 0.25)


async def _read(pipe: IO[bytes], take: Callable[[bytes], None]) -> None:
    reader = asyncio.StreamReader(_CHUNK)
    loop = asyncio.get_running_loop()
    transport, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), pipe)
    try:
        while data := await reader.read(_CHUNK):
            take(data)
            await asyncio.sleep(_PAUSE * len(data) / _CHUNK)
    finally:
        transport.close()


class AdReader:
    """Collects `Name = expression` lines in an ad of bounded size, and remembers the first that it cannot."""

    def __init__(self) -> None:
        self.ad = ClassAd()
        self.size = 0
        self.complaint = ""

    def add(self, line: str) -> None:
        if self.size + len(line) > MOST_TEXT:
            self.complaint = self.complaint or f"printed more than {MOST_TEXT:,} characters of attributes"
            return
        with contextlib.suppress(ParseError):
            if (found := _ASSIGNMENT.fullmatch(line)) and not excess_in([("", value := parse(found[2]))]):
                self.ad[found[1]] = value
                self.size += len(line)
                return
        self.complaint = self.complaint or f"printed {line[:200]!r}, which is not Name = expression"


async def ask(label: str, program: Program, seconds: float) -> ClassAd:
    """The attributes that a program prints; none if it does not end in time. Any trouble is logged."""
    reader = AdReader()
    try:
        run = Run(program, reader.add)
        async with asyncio.timeout(seconds):
            code = await run.finish()
    except TimeoutError:
        log.warning("%s was killed after %g s", label, seconds)
        return ClassAd()
    except (OSError, ValueError) as error:
        log.warning("%s cannot be run: %s", label, error)
        return ClassAd()
    if reader.complaint:
        log.warning("%s %s", label, reader.complaint)
    if code:
        log.warning("%s %s", label, ending(code, run))
    return reader.ad


def ending(code: int, run: Run) -> str:
    how = f"exited with {code}" if code >= 0 else f"died of signal {-code}"
    return f"{how}: {os.fsdecode(run.errors).strip()!r}" if run.errors else how
