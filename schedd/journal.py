"""Change, commit, then answer.

The queue changes only inside `Journal.change`, and is committed before anything else runs. So whatever
a reader finds in memory is on disk and in the user log. Changes that arrive together share one commit.
"""

import asyncio
import logging
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from condorlet.clock import Clock
from condorlet.daemon.worker import time_slice
from condorlet.rpc.errors import Refused
from condorlet.schedd.dispatch import Dispatcher
from condorlet.schedd.queue import Changes, JobQueue
from condorlet.schedd.store import Store
from condorlet.schedd.user_log import UserLogs

log = logging.getLogger(__name__)

T = TypeVar("T")


@dataclass(frozen=True)
class State:
    """All that the schedd holds in memory, as loaded from the store."""

    queue: JobQueue
    dispatcher: Dispatcher
    logs: UserLogs


class Journal:
    """`committed` is told after each commit what changed, and which user logs could not be written."""

    def __init__(
        self,
        store: Store,
        clock: Clock,
        load: Callable[[], State],
        committed: Callable[[Changes, dict[str, str]], None],
    ) -> None:
        self.state = load()
        self._store = store
        self._clock = clock
        self._load = load
        self._committed = committed
        self._batch: list[tuple[Callable[[State, float], Any], asyncio.Future[Any]]] = []
        self._sound = True
        """False while memory may hold changes that the store does not."""

    async def change(self, step: Callable[[State, float], T]) -> T:
        """Run `step` with the state and the time. It may raise Refused only before it changes anything."""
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
            self._restore()
            self._sound = False
            results = [self._run(step, done) for step, done in batch]
            changes = self._commit()
            self._sound = True
        except Exception as error:
            self._fail([done for _, done in batch], error)
            return
        failures = self.state.logs.append()
        for (_, done), result in zip(batch, results, strict=True):
            if not done.done():
                done.set_result(result)
        self._committed(changes, failures)

    def _run(self, step: Callable[[State, float], Any], done: asyncio.Future[Any]) -> Any:
        now = self._clock.now()
        try:
            result = step(self.state, now)
        except Refused as refusal:
            done.set_exception(refusal)
            return None
        self.state.queue.settle(now, time_slice())
        return result

    def _commit(self) -> Changes:
        queue, dispatcher = self.state.queue, self.state.dispatcher
        changes, queue.changes = queue.changes, Changes()
        claims, dispatcher.changed_claims = dispatcher.changed_claims, {}
        self._store.commit(changes, claims, self.state.logs.prepare(changes.log_entries))
        return changes

    def _fail(self, waiting: list[asyncio.Future[Any]], error: Exception) -> None:
        if isinstance(error, sqlite3.Error):
            error = Refused(f"The schedd cannot write {self._store.path}: {error}. Nothing was changed.")
            log.error("%s", error)
        for done in waiting:
            if not done.done():
                done.set_exception(error)
        try:
            self._restore()
        except sqlite3.Error as unreadable:
            log.error("cannot read %s back: %s", self._store.path, unreadable)

    def _restore(self) -> None:
        if not self._sound:
            self.state = self._load()
            self._sound = True
