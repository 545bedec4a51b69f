"""The one door into the schedd's state: change it, commit the change, then act on the effects and answer.

The queue changes only inside `Journal.change`, and is committed before anything else runs. So whatever
a reader finds in memory is on disk and in the user log. Changes that arrive together share one commit.
If one fails, memory is loaded afresh from the store, and every change of the batch is refused.
"""

import asyncio
import functools
import logging
import sqlite3
from collections.abc import AsyncIterator, Callable
from typing import Any, Protocol, TypeVar

from condorlet.lang.codes import Reason
from condorlet.model.causes import printable
from condorlet.proto.common_pb2 import Cause
from condorlet.proto.schedd_pb2 import JobEvent
from condorlet.runtime.clock import Clock, liveness_time
from condorlet.runtime.daemon.background import time_slice
from condorlet.runtime.rpc.errors import Refused, RpcError, Unavailable
from condorlet.schedd.effects import Effects
from condorlet.schedd.job import JobFault
from condorlet.schedd.queue import lifecycle
from condorlet.schedd.state.state import State
from condorlet.schedd.state.store import Store
from condorlet.schedd.userlog import outbox, spooled_logs

log = logging.getLogger(__name__)

T = TypeVar("T")

_SLICE_BESIDE_A_READER = 0.002


class Owner(Protocol):
    def load(self) -> State: ...

    def failed(self) -> None:
        """A batch was refused, and the state may have been loaded afresh."""

    def committed(self, effects: Effects, log_failures: dict[str, str]) -> None:
        """`log_failures` are the user logs whose new entries could not be written, with the cause."""


class Journal:
    def __init__(self, store: Store, clock: Clock, owner: Owner) -> None:
        self.state = owner.load()
        self._store = store
        self._clock = clock
        self._owner = owner
        self._batch: list[tuple[Callable[[State, float], Any], asyncio.Future[Any]]] = []
        self._repairs: list[Callable[[State, float], None]] = []
        """Steps to run before the next batch."""
        self._sound = True
        """False while memory may hold changes that the store does not."""
        self._is_writable = True
        self.trouble = ""
        """Why the last batch was refused, until one is committed."""
        self._readers = 0

    async def ahead_of_backlog(self, pages: AsyncIterator[T]) -> AsyncIterator[T]:
        """Pass on a query's pages. While its caller waits, a backlog gets less time, though never none."""
        self._readers += 1
        try:
            async for page in pages:
                yield page
        finally:
            self._readers -= 1

    def backlog_slice(self) -> Callable[[], bool]:
        return time_slice(_SLICE_BESIDE_A_READER) if self._readers else time_slice()

    async def change(self, step: Callable[[State, float], T]) -> T:
        """Run `step` with the state and the time. It may raise RpcError only before it changes anything."""
        loop = asyncio.get_running_loop()
        done: asyncio.Future[T] = loop.create_future()
        self._batch.append((step, done))
        if len(self._batch) == 1:
            loop.call_soon(self._run_batch)
        return await done

    def _run_batch(self) -> None:
        batch = [(step, done) for step, done in self._batch if not done.cancelled()]
        self._batch = []
        if not batch:
            return
        try:
            if not self._is_writable:
                self._store.probe()  # far cheaper than failing again and reloading a long queue
                self._is_writable = True
            self._restore()
            self._sound = False
            for repair in self._repairs:
                repair(self.state, self._clock.now())
            results = [self._run(step, done) for step, done in batch]
            self.state.queue.log.add_owed()
            self.state.queue.evaluate(self._clock.now(), self.backlog_slice())
            effects = self.state.finish()
            effects.changes.shadow_logs += outbox.take_log_rows(effects.changes)
            spooled = list(spooled_logs.take_rows(effects.changes.log_entries))
            self._store.commit(effects.changes, spooled, self.state.logs.prepare(effects.changes.log_entries))
            self._sound, self._repairs = True, []
        except Exception as error:
            answer = self._recover_from(error)
            for _, done in batch:
                if not done.done():
                    done.set_exception(answer)
            self._owner.failed()
            return
        if self.trouble:
            log.warning("%s takes changes again", self._store.path)
            self.trouble = ""
        # The callers go on only once this has returned, and must get their answers whatever fails below.
        for (_, done), result in zip(batch, results, strict=True):
            if not done.done():
                done.set_result(result)
        try:
            self._owner.committed(effects, self.state.logs.append(liveness_time()))
        except Exception:
            log.exception("the schedd failed after a commit")
            self._owner.failed()

    def _run(self, step: Callable[[State, float], Any], done: asyncio.Future[Any]) -> Any:
        now = self._clock.now()
        try:
            result = step(self.state, now)
        except RpcError as refusal:
            done.set_exception(refusal)
            return None
        self.state.queue.evaluate(now, time_slice(), fresh_only=True)
        return result

    def _recover_from(self, error: Exception) -> Exception:
        """Returns what to tell the callers."""
        try:
            self._restore()
        except Exception as unreadable:
            if not (self.trouble or isinstance(error, sqlite3.Error)):
                log.error("%s", error, exc_info=error)  # the first cause, which the refusal does not name
            self._is_writable = False
            return self._refusal(f"cannot read {self._store.path} back: {unreadable!r}", unreadable)
        if isinstance(error, sqlite3.Error):
            self._is_writable = False
            return self._refusal(f"cannot write {self._store.path}: {error}", error)
        if isinstance(error, JobFault):
            log.error("%s", error, exc_info=error.__cause__)
            if error.key not in self.state.queue.jobs:
                return RpcError(str(error))
            self._repairs.append(functools.partial(_hold_faulty, error.key, str(error)))
            return Unavailable(str(error))
        self._refusal(f"failed while it changed its queue: {error!r}", error)
        return error

    def _refusal(self, cause: str, error: Exception) -> Refused:
        """Each new cause is logged, and none twice in a row, since the callers keep trying."""
        if (trouble := f"The schedd {cause}.") != self.trouble:
            log.error("%s", trouble, exc_info=None if isinstance(error, sqlite3.Error) else error)
            self.trouble = trouble
        return Refused(f"{trouble} Nothing was changed.")

    def _restore(self) -> None:
        if not self._sound:
            stale, self.state = self.state, self._owner.load()
            for cluster in stale.queue.clusters.values():
                cluster.dissolve()
            self._sound = True


def _hold_faulty(key: int, reason: str, state: State, now: float) -> None:
    """Hold a job that trips a fault of ours, out of policy's reach, so that it stops no other."""
    if (job := state.queue.jobs.get(key)) is None:
        return
    if job.attempt is not None:
        state.dispatcher.give_up(job.attempt, printable(reason), now)
    if lifecycle.allows(job.status, JobEvent.HELD):
        event = JobEvent(kind=JobEvent.HELD, time=now, reason=printable(reason), code=Reason.ShadowException)
        event.cause.CopyFrom(Cause(daemon="schedd"))
        state.queue.record(job, event)
    else:
        state.queue.leave(job)
