"""The shadow's loop: poll the schedd, do what it says, and give the receipts with the next poll."""

from __future__ import annotations

import logging
import sqlite3
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from condorlet.client.client import Client
from condorlet.client.remote import Unreachable
from condorlet.client.shadow_folder import ShadowFolder
from condorlet.client.spooling.late_delivery import HeadClock
from condorlet.client.spooling.records import Records
from condorlet.proto import services
from condorlet.proto.internal.spool_pb2 import PollRequest
from condorlet.runtime.clock import wall_time
from condorlet.runtime.rpc.errors import Denied, Forbidden, RpcError
from condorlet.shadow.courier import Courier
from condorlet.shadow.streams import Streams

if TYPE_CHECKING:
    from condorlet.shadow.local_jobs import LocalJobs

log = logging.getLogger(__name__)

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
_LONGEST_SILENCE, _LEAST_TRYING = 30 * 86400, 3600
"""A head is given up when it has not answered for the first, and this process has tried for the second."""
_UPKEEP_INTERVAL = 3600


class TokenChanged(Exception):
    """The token in use has been refused or deleted. A shadow that starts afresh may find another."""


def serve(folder: ShadowFolder, lock: int, connect: Callable[[], Client]) -> None:
    """Run until no job needs the shadow, or its folder or pool is gone. Raises CondorletError if refused."""
    with Records(folder) as records:
        rounds, pause, trouble = _Rounds(folder, lock, records), _FIRST_PAUSE, ""
        failing_since = time.monotonic()
        try:
            while folder.database.exists():
                polls = rounds.polls
                try:
                    return rounds.run(connect())
                except (Denied, Forbidden):
                    raise
                except (Unreachable, RpcError, sqlite3.Error, OSError) as error:
                    if trouble != (trouble := str(error)):
                        log.warning("Trying again: %s", error)
                if rounds.polls > polls:
                    failing_since = time.monotonic()
                elif time.monotonic() - failing_since >= _LEAST_TRYING and rounds.give_up():
                    break
                pause = min(2 * pause, _LONGEST_PAUSE) if rounds.polls <= polls + 1 else _FIRST_PAUSE
                time.sleep(pause)
        finally:
            rounds.stop_local_jobs()


class _Rounds:
    def __init__(self, folder: ShadowFolder, lock: int, records: Records) -> None:
        self.polls = 0
        self._folder = folder
        self._lock = lock
        self._records = records
        self._clock = HeadClock()
        self._streams = Streams(records, self._clock)
        self._local_jobs: LocalJobs | None = None

    def run(self, client: Client) -> None:
        try:
            self._run(client)
        except Denied:
            raise TokenChanged from None

    def give_up(self) -> bool:
        """Retire if the head has long been silent. A command that reaches it starts the shadow again."""
        last_submit = self._folder.last_submit()
        if last_submit is None or wall_time() - self._folder.last_answer() < _LONGEST_SILENCE:
            return False
        log.warning("The head has not answered for %d days, so the shadow ends.", _LONGEST_SILENCE // 86400)
        self.stop_local_jobs()
        return self._folder.retire(last_submit, self._lock, has_jobs=True)

    def stop_local_jobs(self) -> None:
        if self._local_jobs:
            self._local_jobs.stop()
        self._local_jobs = None

    def _run(self, client: Client) -> None:
        assert client.session
        shadows = client.connect(services.BlockingShadows, "schedd")
        spool = client.connect(services.BlockingSpool, "schedd")
        courier = Courier(self._folder, self._records, spool, self._clock, self._streams)
        request, orders = PollRequest(shadow=self._records.shadow), 0
        next_upkeep = 0.0
        while self._folder.database.exists():
            if not client.session.token_file.exists():
                raise TokenChanged
            request.wants_queued = wall_time() >= next_upkeep
            # Read first: if no submit is under way afterwards, the reply covers all of these.
            sent = self._records.open_submits() if request.wants_queued else set()
            last_submit, asked = self._folder.last_submit(), wall_time()
            reply = shadows.poll(request)
            self._clock.note(asked, reply.now, wall_time())
            self.polls += 1
            if request.wants_queued:
                self._folder.note_answer()
            if reply.HasField("queued") and last_submit is not None and not courier.has_unlogged():
                queued = set(reply.queued.ids)
                courier.end_logs(sent - queued, queued)
                self._records.prune(queued)
                next_upkeep = asked + _UPKEEP_INTERVAL
            if not reply.has_jobs:  # So the last poll before the shadow ends has an upkeep too.
                next_upkeep = 0.0
            if reply.has_local_jobs and not self._local_jobs:
                from condorlet.shadow.local_jobs import LocalJobs

                self._local_jobs = LocalJobs(self._folder, client.session, self._records.next_incarnation())
            elif self._local_jobs and reply.orders != orders:
                self._local_jobs.wake()
            is_quiet = reply.news == request.news and not reply.has_jobs
            request, orders = courier.deliver(reply.items), reply.orders
            has_more = self._streams.copy(shadows, reply)
            request.shadow, request.news = self._records.shadow, 0 if has_more else reply.news
            if is_quiet and last_submit is not None and not courier.has_unlogged():
                self.stop_local_jobs()
                if self._folder.retire(last_submit, self._lock):
                    return
