"""The startd as a service: its RPCs, its start and its stop."""

import asyncio
from collections.abc import Mapping

from condorlet.classad import Expr, is_true
from condorlet.errors import CondorletError
from condorlet.lang.codes import Reason
from condorlet.lang.config import Config
from condorlet.lang.config.values import to_expr
from condorlet.model.causes import printable
from condorlet.proto import services
from condorlet.proto.common_pb2 import Empty, Retirement
from condorlet.proto.internal.metrics_pb2 import Metric
from condorlet.proto.startd_pb2 import DrainRequest, RetireRequest, TailReply, TailRequest, VacateRequest
from condorlet.proto.text import from_field
from condorlet.runtime.daemon.background import BackgroundTask
from condorlet.runtime.daemon.context import Context
from condorlet.startd.claims.attempt import Attempt
from condorlet.startd.launch.launcher import Launcher
from condorlet.startd.machine.detect import Machine
from condorlet.startd.metrics import node_metrics
from condorlet.startd.node import Node
from condorlet.startd.sessions import SessionsService
from condorlet.startd.site import plugins
from condorlet.startd.site.cron import Cron
from condorlet.startd.slots.plugins import Plugin
from condorlet.startd.slots.policy import Eviction, Speed, make_eviction
from condorlet.startd.slots.published import Published

_DRAIN_SPEEDS = {
    DrainRequest.GRACEFUL: Speed.RETIRE,
    DrainRequest.QUICK: Speed.VACATE,
    DrainRequest.FAST: Speed.KILL,
}
_MAX_TAIL_BYTES = 4 << 20
_STOP_TIMEOUT = 1.0
"""At a stop, the seconds allowed for each of: jobs to vacate, jobs to die, the schedd to hear of it."""
_LEAVE_TIMEOUT = 5.0
"""The seconds for each of those stages when a node leaves its pool."""
_LAST_REPORTS_TIMEOUT = 15.0
"""The seconds for the schedd to hear of a leaving node's jobs, which otherwise wait out their leases."""


class StartdService:
    """One startd. It raises InputError for a config that gives no slots, and does nothing until `start`.

    `machine` is the launcher's, with what inventory scripts have found.
    """

    def __init__(
        self, context: Context, config: Config, launcher: Launcher, machine: Machine | None = None
    ) -> None:
        self._name = context.name
        self._launcher = launcher
        self._clock = context.clock
        self._config = config
        machine = machine or launcher.machine()
        self._is_real, self._is_roots_worker = machine.is_real, machine.changes_accounts
        self._plugins: dict[str, Plugin] | None = {} if self._asks_plugins(config) else None
        """The site's plug-ins by method, as they last answered; None if there are none to ask."""
        self._node = Node(context, config, launcher, machine, plugins.rules_from(config, self._plugins))
        self._cron = Cron(context.clock, self._publish, self._holds)
        self._asking = BackgroundTask("asking the file transfer plug-ins", self._ask_plugins)
        self._prober = BackgroundTask("probing the machine", self._node.probe_machine)
        self.sessions = SessionsService(self._attempts, lambda: self._config, self._node.advertiser.secret)
        self._stopping = self._retiring = False
        self._stage_timeout = self._last_reports_timeout = _STOP_TIMEOUT

    def interfaces(self) -> Mapping[type, object]:
        return {services.Startd: self, services.Sessions: self.sessions}

    async def start(self) -> None:
        await self._launcher.start()
        self._node.review()
        self._node.sync.wake()
        self._start_programs()
        if self._node.has_probe:
            self._prober.wake()

    async def leave(self, seconds: float) -> None:
        """Before `stop`, for a node that leaves a pool that goes on: give its jobs that long to vacate."""
        self._stage_timeout, self._last_reports_timeout = _LEAVE_TIMEOUT, _LAST_REPORTS_TIMEOUT
        await self._empty(Speed.VACATE, seconds)

    async def stop(self) -> None:
        if not self._stopping:
            await self._empty(Speed.VACATE, self._stage_timeout)
        await self._empty(Speed.KILL, self._stage_timeout)
        await self._prober.stop()
        await self._cron.stop()
        await self._asking.stop()
        await self._launcher.stop()
        timeout = self._last_reports_timeout if self._node.sync.has_reports() else self._stage_timeout
        await asyncio.gather(self._node.sync.stop(timeout), self._node.advertiser.stop(timeout))

    async def _empty(self, speed: Speed, seconds: float) -> None:
        self._stopping = True
        self._node.drain(self._shutdown(speed), "shutting down")
        await self._node.wait_until_empty(seconds)

    def _shutdown(self, speed: Speed) -> Eviction:
        cause = self._node.cause("shutdown")
        return make_eviction(speed, Reason.StartdShutdown, "The startd was shut down", cause)

    def reconfigure(self, config: Config) -> None:
        found = self._plugins if self._asks_plugins(config) else None
        self._node.configure(config, plugins.rules_from(config, found))
        self._config, self._plugins = config, found
        self._node.review()
        self._start_programs()

    def _asks_plugins(self, config: Config) -> bool:
        return self._is_real and bool(plugins.listed(config))

    def _start_programs(self) -> None:
        if self._is_real and not self._stopping:
            self._cron.configure(self._config, as_root=self._is_roots_worker)
            if self._asks_plugins(self._config):
                self._asking.wake()

    async def _ask_plugins(self) -> None:
        found = await plugins.discover(config := self._config, as_root=self._is_roots_worker)
        if config is self._config:
            self._plugins = found
            self._node.configure(config, plugins.rules_from(config, found))
            self._node.review()

    def _publish(self, published: list[Published]) -> None:
        for slot in self._node.slots.values():
            slot.publish(published)
        self._node.review()

    def _holds(self, condition: Expr) -> bool:
        first = next(iter(self._node.slots.values()))
        return is_true(condition.evaluate(first.base_ad.parent, None, self._clock.now()))

    def trouble(self) -> str:
        """Why this node cannot start jobs; empty if it can."""
        return printable(self._launcher.trouble())

    def metrics(self) -> list[Metric]:
        return node_metrics(self._node)

    async def wake(self, request: Empty) -> Empty:
        self._node.sync.wake()
        return Empty()

    async def vacate(self, request: VacateRequest) -> Empty:
        node = self._node
        claims = [
            claim
            for claim in node.claims.values()
            if request.slot in ("", claim.slot.name, (claim.slot.parent or claim.slot).name)
        ]
        if request.slot and not claims and request.slot not in node.slots:
            raise CondorletError(f"{self._name} has no slot {request.slot}.")
        speed = Speed.KILL if request.fast else Speed.RETIRE
        eviction = make_eviction(
            speed,
            Reason.StartdVacateCommand,
            "Claim vacated by the administrator",
            node.cause("condor_vacate"),
        )
        for claim in claims:
            claim.evict("vacate", eviction)
        return Empty()

    async def drain(self, request: DrainRequest) -> Empty:
        self._refuse_if_stopping()
        reason, cause = from_field(request.reason) or "by command", self._node.cause("condor_drain")
        speed = _DRAIN_SPEEDS.get(request.speed, Speed.RETIRE)
        eviction = make_eviction(speed, Reason.StartdDraining, "Startd was draining", cause)
        start = to_expr("-start", from_field(request.start), None) if request.start else None
        self._node.drain(eviction, reason, resume=request.resume_on_completion, start=start)
        await self._node.advertiser.wait_idle()
        return Empty()

    async def cancel_drain(self, request: Empty) -> Empty:
        self._refuse_if_stopping()
        self._node.cancel_drain()
        await self._node.advertiser.wait_idle()
        return Empty()

    async def retire(self, request: RetireRequest) -> Retirement:
        if request.manner != RetireRequest.PEACEFUL:
            self._retiring = True
            speed = Speed.KILL if request.manner == RetireRequest.FAST else Speed.RETIRE
            self._node.drain(self._shutdown(speed), "shutting down")
        elif not (self._retiring or self._stopping):
            self._retiring = True
            self._node.retire(self._shutdown(Speed.RETIRE), "shutting down once its jobs have finished")
        return Retirement(jobs=len(self._node.attempts()), has_reports=self._node.sync.has_reports())

    async def tail(self, request: TailRequest) -> TailReply:
        job_id = (request.job.cluster, request.job.proc)
        for attempt in self._attempts():
            if attempt.job_id == job_id:
                source = request.WhichOneof("source") or "stdout"
                limit = min(max(request.max_bytes, 0), _MAX_TAIL_BYTES)
                data, offset = await attempt.read(source, from_field(request.file), request.offset, limit)
                return TailReply(data=data, next_offset=offset)
        raise CondorletError("Job {}.{} is not running on {}.".format(*job_id, self._name))

    def _attempts(self) -> list[Attempt]:
        return [claim.attempt for claim in self._node.claims.values() if claim.attempt]

    def _refuse_if_stopping(self) -> None:
        if self._stopping or self._retiring:
            raise CondorletError(f"{self._name} is shutting down.")
