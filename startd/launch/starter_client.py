"""Keeps a starter running for a node, hands it commands, and passes on what it reports."""

import asyncio
import errno
import itertools
import logging
import math
import os
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from condorlet.errors import CondorletError
from condorlet.lang.codes import Reason
from condorlet.proto.claims_pb2 import Exit
from condorlet.runtime.clock import liveness_time
from condorlet.runtime.daemon.background import BackgroundTask
from condorlet.startd.launch.failures import NotStarted
from condorlet.startd.launch.launcher import LaunchListener, Lost
from condorlet.startd.launch.sessions import Entered, NotYet
from condorlet.startd.launch.starter_process import StarterProcess
from condorlet.startd.starter import marks, messages
from condorlet.startd.starter.messages import Command

log = logging.getLogger(__name__)

_KILL_TIMEOUT = 10.0
_ENTER_TIMEOUT = 20.0
_DEADLINE_STEP = 1.0
_SHORT_LIFE = 60.0
_EARLY_DEATHS = 3
"""After so many starters in a row have had a short life, the node takes no jobs for a while."""
_FIRST_PAUSE, _LONGEST_PAUSE = 2.0, 60.0


class _Run(NamedTuple):
    """A command that the starter has been handed."""

    listener: LaunchListener | None
    """None for a session."""
    ended: asyncio.Future[Exit]


class StarterClient:
    """When the starter dies, its jobs are killed and reported as Lost, and another starter is started."""

    def __init__(self) -> None:
        self.token = 0
        """Stands for this node in its processes' marks. Set it before anything else."""
        self.trouble = ""
        """Why there is no starter; empty if there is one, or soon will be."""
        self._numbers = (n for _ in itertools.count() for n in marks.JOB_NUMBERS)
        self._runs: dict[int, _Run] = {}
        self._sessions: dict[int, asyncio.Future[list[int]]] = {}
        """For each session that is not closed, its descriptors."""
        self._unsent: list[messages.ToStarter] = []
        self._starter: StarterProcess | None = None
        self._started_at = 0.0
        self._early_deaths = 0
        self._orphaned: list[int] = []
        """The runs of a starter that has died, until their processes are known to be gone."""
        self._restarter = BackgroundTask("restarting the starter", self._restart)
        self._deadline = math.inf

    @property
    def pid(self) -> int | None:
        return self._starter.pid if self._starter else None

    async def start(self) -> None:
        try:
            self._starter = StarterProcess(self.token, self._receive, self._starter_lost, self._take_streams)
            await self._starter.connect()
        except (OSError, CondorletError) as error:
            how = f"cannot be started: {error}" if isinstance(error, OSError) else str(error)
            if self.trouble != f"the starter {how}":
                log.error("the starter %s", _with_traceback(how, self._starter))
            self._starter, self.trouble = None, f"the starter {how}"
            raise CondorletError(f"No job can start on this node, because {self.trouble}") from None
        if self.trouble:
            log.info("jobs can start again")
        self._started_at, self.trouble = liveness_time(), ""
        unsent, self._unsent = self._unsent, []
        for message in (*unsent, messages.Deadline(self._deadline + _DEADLINE_STEP)):
            self.send(message)

    async def stop(self) -> None:
        await self._restarter.stop()
        if self._starter is not None:
            self._starter.disconnect()
            await asyncio.to_thread(self.kill_all)
            self._starter = None
        self._lose(list(self._runs), Lost("the startd stopped", Reason.StartdShutdown))

    def kill_all(self) -> None:
        """Kill every process that has this node's mark, an earlier startd's too. This blocks."""
        if self._starter is not None:
            self._starter.end()
        if left := marks.kill_all(marks.Marks(self.token), _KILL_TIMEOUT):
            log.warning("processes %s of earlier jobs were killed, but are still there", left)

    def set_deadline(self, deadline: float) -> None:
        # A busy startd moves the deadline hundreds of times a second.
        if not self._deadline <= deadline <= self._deadline + _DEADLINE_STEP:
            self._deadline = deadline
            self.send(messages.Deadline(deadline + _DEADLINE_STEP))

    def spawn(self, command: Command, listener: LaunchListener) -> tuple[int, asyncio.Future[Exit]]:
        """Start a command. Returns its number for messages, and its end: an Exit, NotStarted or Lost."""
        number = self._free_number()
        run = self._runs[number] = _Run(listener, asyncio.get_running_loop().create_future())
        self.send(messages.Spawn(number, command))
        return number, run.ended

    def _free_number(self) -> int:
        return next(n for n in self._numbers if n not in self._runs and n not in self._sessions)

    async def enter(self, order: Callable[[int], messages.Enter]) -> Entered:
        """Start a session. `order` is given its number. Raises NotYet, or why the job cannot be entered."""
        number, loop = self._free_number(), asyncio.get_running_loop()
        ended, streams = loop.create_future(), loop.create_future()
        self._runs[number], self._sessions[number] = _Run(None, ended), streams
        ended.add_done_callback(lambda _: ended.exception())  # nobody may be left to ask
        self.send(order(number))
        try:
            await asyncio.wait([ended, streams], timeout=_ENTER_TIMEOUT, return_when=asyncio.FIRST_COMPLETED)
            if self._starter:
                self._starter.take_streams()
            if streams.done():
                return Entered(streams.result(), ended, partial(self._close_session, number))
            failure = ended.exception() if ended.done() else None
            if isinstance(failure, NotStarted) and failure.number != errno.ESRCH:
                raise CondorletError(f"Cannot enter the job: {os.strerror(failure.number)}.")
            if ended.done() and not failure and ended.result().HasField("code"):
                raise CondorletError("Cannot enter the job: the session failed to start, and gave no cause.")
            raise NotYet("The job has no process to join just now.")
        except BaseException:
            for descriptor in streams.result() if streams.done() and not streams.exception() else ():
                os.close(descriptor)
            self._close_session(number)
            raise

    def _take_streams(self, number: int, failure: str, descriptors: list[int]) -> None:
        if not (streams := self._sessions.get(number)) or streams.done():
            for descriptor in descriptors:
                os.close(descriptor)
        elif len(descriptors) in (1, 3):
            streams.set_result(descriptors)
        else:
            for descriptor in descriptors:
                os.close(descriptor)
            cause = failure or "the node has too many open files"
            streams.set_exception(CondorletError(f"Cannot enter the job: {cause}."))

    def _close_session(self, number: int) -> None:
        del self._sessions[number]
        self.send(messages.Kill(number))

    async def kill_and_wait(self, number: int, ended: asyncio.Future[Exit]) -> None:
        """Wait for a command's end even if cancelled: its folder and account are about to be given up."""
        self.send(messages.Kill(number))
        is_cancelled = False
        while not ended.done():
            try:
                await asyncio.wait([ended])
            except asyncio.CancelledError:
                is_cancelled = True
        ended.exception()
        if is_cancelled:
            raise asyncio.CancelledError

    def send(self, message: messages.ToStarter) -> None:
        if self._starter is not None and self._starter.is_connected:
            self._starter.send(message)
        else:
            self._unsent.append(message)

    def _receive(
        self, message: messages.Started | messages.Measured | messages.Failed | messages.Exited
    ) -> None:
        is_last = isinstance(message, (messages.Failed, messages.Exited))
        run = self._runs.pop(message.job) if is_last else self._runs[message.job]
        if run.ended.done():
            return
        if isinstance(message, messages.Started):
            assert run.listener is not None
            run.listener.started()
        elif isinstance(message, messages.Failed):
            run.ended.set_exception(NotStarted(message.stage, message.errno, message.text))
        else:
            if run.listener:
                run.listener.used(message.usage)
            if isinstance(message, messages.Exited):
                run.ended.set_result(_exit(message.status))

    def _starter_lost(self) -> None:
        self._orphaned += self._runs
        self._restarter.wake()

    async def _restart(self) -> None:
        if (starter := self._starter) is not None and not starter.is_connected:
            await asyncio.to_thread(self.kill_all)
            self._starter = None
            await asyncio.sleep(self._note_loss(starter))
        try:
            if self._starter is None:
                await self.start()
        except CondorletError:
            # Jobs that were handed to us while we waited should try another node.
            self._give_back_waiting()
            self._restarter.wake_within(_FIRST_PAUSE)

    def _note_loss(self, starter: StarterProcess) -> float:
        """Give up a lost starter's jobs. Returns the seconds to wait before starting another."""
        how = starter.ending()
        log.warning("the starter %s", _with_traceback(f"{how}; its jobs are ended", starter))
        code = Reason.ReconnectFailed if starter.gave_up else Reason.StarterError
        self._lose(self._orphaned, Lost(f"the starter {how}", code))
        self._orphaned = []
        is_early = not starter.gave_up and liveness_time() - self._started_at < _SHORT_LIFE
        self._early_deaths = self._early_deaths + 1 if is_early else 0
        if (beyond := self._early_deaths - _EARLY_DEATHS) < 0:
            return 0.0
        pause = min(_FIRST_PAUSE * 2.0 ** min(beyond, 10), _LONGEST_PAUSE)
        self.trouble = f"{self._early_deaths} starters in a row have died, and the last {how}"
        log.error("no job is taken for %g s, because %s", pause, self.trouble)
        self._give_back_waiting()
        return pause

    def _give_back_waiting(self) -> None:
        self._unsent, self._orphaned = [], []
        self._lose(list(self._runs), Lost(self.trouble, Reason.JobNotStarted))

    def _lose(self, numbers: list[int], why: Lost) -> None:
        for number in numbers:
            if not (ended := self._runs.pop(number).ended).done():
                ended.set_exception(why)


def _with_traceback(text: str, starter: StarterProcess | None) -> str:
    return f"{text}\n{starter.stderr}" if starter and starter.stderr else text


def _exit(status: int) -> Exit:
    if os.WIFSIGNALED(status):
        return Exit(signal=os.WTERMSIG(status), core_dumped=os.WCOREDUMP(status))
    return Exit(code=os.WEXITSTATUS(status))
