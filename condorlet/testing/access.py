"""What a `Job` needs of its pool, and how a pool of the test's own supplies it."""

from collections.abc import Callable, Iterator
from typing import Protocol

from condorlet.classad import ClassAd
from condorlet.client.diagnosis import dag_context, dead_end, explanation
from condorlet.model.story import tell
from condorlet.pool.control.controls import Controls
from condorlet.proto.common_pb2 import JobId
from condorlet.proto.schedd_pb2 import JobStory, Selection

LONGEST_STORY = 40
_FIRST_PAUSE, _LONGEST_PAUSE = 0.01, 1.0
_LONGEST_QUIET = 30.0
_TRY_FIT = "If the nodes are too small or lack an attribute, a pool with fit=True makes them suit the jobs."


class Access(Protocol):
    def record(self, job: JobId) -> JobStory:
        """The job's ad and events. Raises Refused if it has yet to enter the queue."""

    def now(self) -> float: ...

    def settle(self) -> None:
        """Have the pool finish reacting to what has happened, by the end of the next `catch_up`."""

    def catch_up(self) -> None: ...

    def limit(self, job: JobId, timeout: float) -> float:
        """How many seconds a wait with this timeout may last."""

    def polls(self, seconds: float) -> Iterator[None]:
        """Yield at once, and then after each pause until the time is up. Jumps in pool time do not count."""

    def act(self, verb: str, job: JobId, reason: str) -> None:
        """Hold, release, remove or evict the job."""

    def edit(self, job: JobId, values: ClassAd) -> bool:
        """Set attributes. Returns whether the job is in the queue."""

    def dead_end(self, job: JobId, record: JobStory) -> str | None:
        """Why a job in the queue will stay as it is until a person acts; None if it may yet move."""

    def explain(self, job: JobId, record: JobStory) -> str: ...


class OwnAccess:
    """Access to a pool that the kit hosts, which has settled whenever a call returns."""

    def __init__(self, controls: Callable[[], Controls], *, is_fitted: bool) -> None:
        self._controls = controls
        self._is_fitted = is_fitted

    def record(self, job: JobId) -> JobStory:
        return self._controls().engine.client.story(job)

    def now(self) -> float:
        return self._controls().engine.now()

    def settle(self) -> None:
        self._controls().settle()

    def catch_up(self) -> None:
        pass

    def limit(self, job: JobId, timeout: float) -> float:
        return timeout

    def polls(self, seconds: float) -> Iterator[None]:
        yield
        engine = self._controls().engine
        began, pause = engine.liveness_time(), _FIRST_PAUSE
        while (left := seconds - (engine.liveness_time() - began)) > 0:
            # A look at a job costs more than a virtual second does, and little changes without an event.
            if_quiet = min((seconds - left) / 10, _LONGEST_QUIET, left)
            engine.pause(max(min(pause, left), _FIRST_PAUSE), if_quiet=if_quiet)
            pause = min(2 * pause, _LONGEST_PAUSE)
            yield

    def act(self, verb: str, job: JobId, reason: str) -> None:
        self._controls().act(verb, job, reason)

    def edit(self, job: JobId, values: ClassAd) -> bool:
        return bool(self._controls().engine.client.edit(values, Selection(jobs=[job])))

    def dead_end(self, job: JobId, record: JobStory) -> str | None:
        client = self._controls().engine.client
        if not dead_end(client, job, record):
            return None
        # The verdict counts only if it stands once everything under way has arrived.
        self.settle()
        reason, again = dead_end(client, job, record), self.record(job)
        if reason and "will never start" in reason and not self._is_fitted:
            reason = reason.partition("\n")[0] + f" {_TRY_FIT}"
        return reason if (again.events, again.ad) == (record.events, record.ad) else None

    def explain(self, job: JobId, record: JobStory) -> str:
        engine, story = self._controls().engine, tell(record)
        if not record.in_queue:
            parts = story.text(LONGEST_STORY), dag_context(engine.client, record, LONGEST_STORY)
            return "\n\n".join(filter(None, parts))
        cut = sorted(engine.conditions().cut_off)
        if story.status != "idle":
            cut = [each.node for each in story.attempts if not each.ending and each.node in cut]
        notes = (f"{node} is cut off from the pool, until it is healed." for node in cut)
        return "\n".join([explanation(engine.client, job, record, LONGEST_STORY), *notes])
