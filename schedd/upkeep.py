"""What the schedd does unasked: its timers, and waking the daemons that a commit concerns."""

import functools
import logging
import math
from collections import deque
from collections.abc import Mapping

from condorlet.lang.codes import JobStatus, Reason
from condorlet.model.causes import printable
from condorlet.model.job_terms import SHADOW_NODE
from condorlet.proto import services
from condorlet.proto.common_pb2 import Cause, Empty
from condorlet.proto.negotiator_pb2 import WakeRequest
from condorlet.proto.schedd_pb2 import JobEvent
from condorlet.runtime.clock import Timer, liveness_time
from condorlet.runtime.daemon.background import SLICE_PAUSE, BackgroundTask
from condorlet.runtime.daemon.context import Context
from condorlet.runtime.rpc.errors import Unavailable
from condorlet.schedd.effects import Changes, Effects
from condorlet.schedd.queue.job_queue import JobQueue
from condorlet.schedd.requests.quota import Quota
from condorlet.schedd.state.journal import Journal
from condorlet.schedd.state.state import State
from condorlet.schedd.userlog import log_text
from condorlet.schedd.userlog.writer import UserLogs

log = logging.getLogger(__name__)

_LOG_CHECKS_PER_COMMIT = 2000


class Upkeep:
    def __init__(self, context: Context, journal: Journal, quota: Quota) -> None:
        self._quota = quota
        self._review_wanted = False
        self._context = context
        self._journal = journal
        self.worker = context.background_task("upkeep", self._keep_up)
        self._negotiator = context.background_task("waking the negotiator", self._wake_negotiator)
        self._wakers: dict[str, BackgroundTask] = {}
        self._policy_timer: Timer | None = None
        self._silence_timers: dict[str, Timer] = {}
        self._restarted = True
        self._log_failures: dict[str, str] = {}
        """The user logs that cannot be written, with the cause."""
        self._jobs_to_check: deque[int] = deque()
        """The keys of jobs that may be idle and have such a log."""
        self._search_wanted = False

    async def stop(self) -> None:
        self.worker.wake()
        await self.worker.wait_idle(1.0)
        for worker in (self.worker, self._negotiator, *self._wakers.values()):
            await worker.stop()
        for timer in filter(None, (self._policy_timer, *self._silence_timers.values())):
            timer.cancel()

    def carry_out(self, effects: Effects, log_failures: Mapping[str, str]) -> None:
        """Wake the daemons and move the timers, for a transaction that has been committed."""
        logs, alive = self._journal.state.logs, liveness_time()
        for name in sorted(effects.wake_nodes):
            if name.startswith(SHADOW_NODE):
                continue  # Nobody can call it. It hears by its own call.
            if name not in self._wakers:
                wake = functools.partial(self._wake_node, name)
                self._wakers[name] = self._context.background_task(f"waking {name}", wake)
            self._wakers[name].wake()
        if effects.wake_negotiator:
            self._negotiator.wake()
        if log_failures or self._log_failures:
            self._note_log_failures(effects.changes, log_failures, logs)
        if self._quota.wants_review(effects.changes):
            self._review_wanted = True
            self.worker.wake()
        if self._jobs_to_check or self._search_wanted or effects.has_backlog:
            self.worker.wake_soon(SLICE_PAUSE)
        if (due := min(effects.avoidance_ends, logs.next_attention(alive))) < math.inf:
            self.worker.wake_within(max(due - alive, 0.001))
        for name, deadline in effects.node_deadlines.items():
            self._watch_silence(name, deadline)
        self._check_policy_at(effects.next_policy_check)

    async def _keep_up(self) -> None:
        """Committing also runs the policies that are due, and retries the user logs."""

        def step(state: State, now: float) -> None:
            dispatcher, alive = state.dispatcher, liveness_time()
            if self._restarted:
                dispatcher.disconnect_all("The schedd restarted", now)
                self._restarted = False
            if self._review_wanted:
                self._review_wanted = False
                self._quota.review(state, now)
            dispatcher.stop_avoiding(alive, now)
            dispatcher.end_pause(now)
            for name, timer in self._silence_timers.items():
                if timer.callback is None and name in dispatcher.nodes:
                    dispatcher.check_silence(name, now, alive)
            if self._search_wanted and not self._jobs_to_check:
                self._jobs_to_check, self._search_wanted = deque(state.queue.jobs), False
            turn = [
                self._jobs_to_check.popleft()
                for _ in range(min(len(self._jobs_to_check), _LOG_CHECKS_PER_COMMIT))
            ]
            _hold_unlogged(state.queue, turn, self._log_failures, now)

        await self._journal.change(step)

    def _note_log_failures(self, changes: Changes, failures: Mapping[str, str], logs: UserLogs) -> None:
        """The queue is searched when a log begins to fail. A job that turns idle later has an event."""
        known = {path: cause for path, cause in self._log_failures.items() if logs.is_failing(path)}
        if new := {path: cause for path, cause in failures.items() if path not in known}:
            log.warning("cannot write user logs: %s", new)
            self._search_wanted = True
        self._log_failures = {**known, **failures}
        if failures:
            self._jobs_to_check.extendleft(
                [*(key for key, _ in changes.events), *(job.key for job in changes.announced)][::-1]
            )

    async def _wake_negotiator(self) -> None:
        has_idle_jobs = self._journal.state.queue.idle.want_slots()
        await self._context.negotiator.wake(WakeRequest(needs_slots=has_idle_jobs))

    async def _wake_node(self, name: str) -> None:
        """Wake a node. This is tried again until the node answers, or nothing waits for it any more."""
        if (node := self._journal.state.dispatcher.nodes.get(name)) is None:
            return
        try:
            await self._context.network.connect(services.Startd, node.address).wake(Empty())
        except Unavailable:
            await self._journal.change(lambda state, _: state.dispatcher.unreachable(name, liveness_time()))
            if node.claims or self._journal.state.dispatcher.avoidance.is_unreachable(name):
                raise

    def _watch_silence(self, node: str, when: float) -> None:
        """A timer that is too early is left alone: it only causes a needless look."""
        timer = self._silence_timers.pop(node, None)
        if timer is not None and (timer.callback is None or not timer.when <= when < math.inf):
            timer.cancel()
            timer = None
        if when < math.inf:
            clock = self._context.node_clocks[node]
            self._silence_timers[node] = timer or clock.call_at(when, self.worker.wake)

    def _check_policy_at(self, when: float) -> None:
        if (timer := self._policy_timer) is not None:
            if timer.when == when and timer.callback is not None:
                return
            timer.cancel()
        self._policy_timer = self._context.clock.call_at(when, self.worker.wake) if when < math.inf else None


def _hold_unlogged(queue: JobQueue, keys: list[int], failures: Mapping[str, str], now: float) -> None:
    """A job whose events cannot be written does not start: whoever watches its log would wait for ever."""
    for job in filter(None, map(queue.jobs.get, keys)):
        if job.status == JobStatus.IDLE:
            for path in [path for path in log_text.log_paths(job.ad) if path in failures][:1]:
                reason = printable(f"Failed to write the user log {path}: {failures[path]}")
                event = JobEvent(kind=JobEvent.HELD, time=now, reason=reason, cause=Cause(daemon="schedd"))
                event.code = Reason.UnableToInitUserLog
                queue.record(job, event)
