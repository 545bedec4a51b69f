"""Time and faults on demand, for a test or a shell. Each call returns once the pool has dealt with it."""

import contextlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

from condorlet.errors import CondorletError
from condorlet.pool.control import operations
from condorlet.pool.control.engine import Engine
from condorlet.proto import services
from condorlet.proto.common_pb2 import Empty, JobId
from condorlet.proto.schedd_pb2 import ActRequest, ActResult, Selection
from condorlet.proto.startd_pb2 import DrainRequest
from condorlet.runtime.roles import is_node

_POLL_INTERVAL = 0.05
_MOST_POLLS = 2400
_ACTIONS = {
    "hold": (ActRequest.HOLD, "it is already held, or has ended"),
    "release": (ActRequest.RELEASE, "it is not held"),
    "remove": (ActRequest.REMOVE, "it is already removed"),
    "evict": (ActRequest.VACATE, "it is not running"),
    "suspend": (ActRequest.SUSPEND, "it is not running"),
    "resume": (ActRequest.CONTINUE, "it is not suspended"),
}


class Controls:
    """Moves a pool's time and injects faults. `exclusive` keeps out others who control the same pool."""

    def __init__(
        self, engine: Engine, exclusive: Callable[[], AbstractContextManager[object]] = contextlib.nullcontext
    ) -> None:
        self.engine = engine
        self._exclusive = exclusive

    def nodes(self) -> list[str]:
        return [name for name in self.engine.daemons() if is_node(name)]

    def settle(self) -> None:
        with self._exclusive():
            operations.settle(self.engine)

    def advance(self, seconds: float) -> None:
        with self._exclusive():
            try:
                operations.advance(self.engine, seconds)
            except (KeyboardInterrupt, SystemExit):
                # Some daemons may be a step ahead. The least of jumps brings them all to the same time.
                operations.advance(self.engine, 0.001)
                raise

    def kill(self, daemon: str) -> None:
        with self._settled_around():
            if daemon not in (names := self.engine.daemons()):
                raise CondorletError(f"The pool has no daemon {daemon!r}. It has: {', '.join(names)}.")
            self.engine.kill(daemon)
            self._await_ads()

    def add_node(self, config: str) -> str:
        with self._settled_around():
            return self.engine.add_node(config)

    def lose_node(self, node: str) -> None:
        with self._settled_around():
            operations.address_of(self.engine, node)
            self.engine.lose_node(node)

    def drain(self, node: str) -> None:
        with self._settled_around():
            startd = self._startd(node)
            self.engine.client.retry(lambda: startd.drain(DrainRequest()))

    def cancel_drain(self, node: str) -> None:
        with self._settled_around():
            startd = self._startd(node)
            self.engine.client.retry(lambda: startd.cancel_drain(Empty()))

    def cut_off(self, node: str) -> None:
        with self._exclusive():
            operations.cut_off(self.engine, node)

    def heal(self, node: str) -> None:
        with self._settled_around():
            operations.heal(self.engine, node)
            self._await_ads()

    def act(self, verb: str, job: JobId, reason: str = "") -> None:
        """Do one of `_ACTIONS` to one job."""
        action, wrong_status = _ACTIONS[verb]
        results = self.engine.client.act(action, Selection(jobs=[job]), reason=reason)
        self.settle()
        causes = {
            ActResult.NOT_FOUND: "it is not in the queue",
            ActResult.TOO_MANY_RELEASES: "it has been held more often than SYSTEM_MAX_RELEASES allows",
        }
        for result in results:
            if result.outcome != ActResult.DONE:
                cause = causes.get(result.outcome, wrong_status)
                raise CondorletError(f"Cannot {verb} job {job.cluster}.{job.proc}: {cause}.")

    @contextlib.contextmanager
    def _settled_around(self) -> Iterator[None]:
        with self._exclusive():
            operations.settle(self.engine)
            yield
            operations.settle(self.engine)

    def _startd(self, node: str) -> services.BlockingStartd:
        return self.engine.client.connect(services.BlockingStartd, operations.address_of(self.engine, node))

    def _await_ads(self) -> None:
        """Wait until the collector has every reachable node's ad again. Until then analyses mislead."""
        wanted = set(self.nodes()).difference(self.engine.conditions().cut_off)
        for _ in range(_MOST_POLLS):
            ads = self.engine.client.ads("StartD", projection=["Machine"])
            if not (missing := wanted.difference(ad.string("Machine") for ad in ads)):
                return
            self.engine.pause(_POLL_INTERVAL)
        raise CondorletError(f"The collector has not heard from {', '.join(sorted(missing))}.")
