"""The schedd's RPCs, and the timers and wake-ups around them."""

import asyncio
import functools
import itertools
import logging
import math
from collections import Counter
from collections.abc import AsyncIterator, Mapping

from condorlet.classad import ClassAd, decode, encode
from condorlet.clock import Timer, liveness_time
from condorlet.codes import JobStatus, Reason
from condorlet.config import Config
from condorlet.daemon.advertiser import Advertiser, daemon_ad
from condorlet.daemon.causes import printable
from condorlet.daemon.context import Context
from condorlet.daemon.worker import Worker, time_slice
from condorlet.proto import schedd_pb2 as messages
from condorlet.proto import services
from condorlet.proto.claims_pb2 import SyncReply, SyncRequest
from condorlet.proto.common_pb2 import Ad, Cause, Empty, JobId, Query
from condorlet.proto.schedd_pb2 import ActResult, JobEvent
from condorlet.query import AdFilter
from condorlet.rpc.errors import Refused, Unavailable
from condorlet.schedd import actions, log_text, pages
from condorlet.schedd.admission import Admission, Submission
from condorlet.schedd.attempts import Attempts, MachineAttrs
from condorlet.schedd.dispatch import Dispatcher, Node
from condorlet.schedd.files import FileService
from condorlet.schedd.job import Job, job_key, split_key
from condorlet.schedd.journal import Journal, State
from condorlet.schedd.policy import Policy
from condorlet.schedd.queue import Changes, JobQueue
from condorlet.schedd.store import Store
from condorlet.schedd.user_log import UserLogs

log = logging.getLogger(__name__)

_JOBS_PER_TURN = 2000
_CLASSES_PER_PAGE = 500
_TIDY_LOGS_WITHIN = 0.5
_TOTALS = {"Idle": JobStatus.IDLE, "Running": JobStatus.RUNNING, "Held": JobStatus.HELD}


class Settings:
    """Everything that the schedd reads from the config, so that a bad knob is found before any is used."""

    def __init__(self, config: Config, ad: ClassAd) -> None:
        self.policy = Policy(config)
        self.admission = Admission(config, ad)
        self.machine_attrs = MachineAttrs(config)
        self.max_running = config.integer("MAX_JOBS_RUNNING", 10_000)


class ScheddService:
    def __init__(self, context: Context, config: Config) -> None:
        self._context = context
        host = config.get("FULL_HOSTNAME") or context.name
        self._ad = daemon_ad(context, "Scheduler", config.get("SCHEDD_NAME") or host, host)
        self._settings = Settings(config, self._ad)
        self._files = FileService(context.folder / "spool", self._job_of)
        self._advertiser = Advertiser(context, self._ads)
        self._upkeep = context.worker("upkeep", self._keep_up)
        self._negotiator = context.worker("waking the negotiator", lambda: context.negotiator.wake(Empty()))
        self._wakers: dict[str, Worker] = {}
        self._policy_timer: Timer | None = None
        self._silence_timers: dict[str, Timer] = {}
        self._loads = itertools.count()
        self._epoch = ""
        self._round = 0
        self._restarted = True
        self._log_failures: dict[str, str] = {}

    def interfaces(self) -> Mapping[type, object]:
        return {services.Schedd: self, services.Files: self._files}

    async def start(self) -> None:
        self._store = Store(self._context.folder / "queue.sqlite", self._context.connect_database)
        self._journal = Journal(self._store, self._context.clock, self._load, self._committed)
        self._files.recover(lambda cluster, proc: job_key(cluster, proc) in self._journal.state.queue.jobs)
        self._advertiser.changed()
        self._upkeep.wake()
        await self._upkeep.settled(0.5)

    async def stop(self) -> None:
        self._upkeep.wake()
        await self._upkeep.settled(1.0)
        for worker in (self._upkeep, self._negotiator, *self._wakers.values()):
            await worker.stop()
        await self._advertiser.stop()
        for timer in filter(None, (self._policy_timer, *self._silence_timers.values())):
            timer.cancel()
        self._store.close()

    def reconfigure(self, config: Config) -> None:
        self._settings = settings = Settings(config, self._ad)
        state = self._journal.state
        state.queue.policy = settings.policy
        state.queue.reconsider_all()
        state.dispatcher.attempts.machine_attrs = settings.machine_attrs
        state.dispatcher.max_running = settings.max_running
        self._upkeep.wake()

    # People's calls

    async def new_cluster(self, request: Empty) -> messages.NewClusterReply:
        id = await self._journal.change(lambda state, _: state.queue.next_id("cluster"))
        return messages.NewClusterReply(cluster=id)

    async def submit(self, request: AsyncIterator[messages.SubmitPart]) -> messages.SubmitReply:
        submission = Submission(self._settings.admission, self._context.clock.now())
        async for part in request:
            submission.add(part)
            if part.last:
                submission.close()
                await self._journal.change(functools.partial(self._accept, submission))
                return messages.SubmitReply(warnings=submission.warnings)
        raise Refused("The submit ended before its last part. Nothing was queued.")

    def queue(self, request: messages.JobQuery) -> AsyncIterator[messages.JobPage]:
        ads = pages.queued_ads(self._journal.state.queue, request)
        return pages.pages(ads, request.query, self._context.clock.now())

    def history(self, request: messages.JobQuery) -> AsyncIterator[messages.JobPage]:
        now = self._context.clock.now()
        return pages.pages(pages.history_ads(self._store, request, now), request.query, now)

    async def story(self, request: JobId) -> messages.JobStory:
        queue, key = self._journal.state.queue, job_key(request.cluster, request.proc)
        job = queue.jobs.get(key) or self._from_history(key)
        if job is None:
            raise Refused(f"There is no job {request.cluster}.{request.proc} in the queue or the history.")
        events = self._store.events(key) + (job.attempt.deferred if job.attempt else [])
        if not job.cluster.is_factory:
            events.insert(0, queue.submitted_event(job.cluster.ad.number("QDate")))
        return messages.JobStory(
            now=self._context.clock.now(),
            ad=Ad(json=encode(job.ad.flattened())),
            origins=job.cluster.origins,
            events=events,
            in_queue=key in queue.jobs,
            policy_pending=job.check_at is not None
            or queue.is_behind
            or bool(job.attempt and job.attempt.stop),
        )

    async def act(self, request: messages.ActRequest) -> AsyncIterator[messages.ActPage]:
        selector, wanted = pages.Selector(request.selection), AdFilter(Query(constraint=request.constraint))

        def begin(state: State, now: float) -> list[int]:
            if request.action == messages.ActRequest.REMOVE:
                for cluster in state.queue.clusters.values():
                    if (
                        cluster.waiting
                        and selector.covers(cluster.id, cluster.ad)
                        and wanted.matches(cluster.ad, now)
                    ):
                        state.queue.drop_waiting(cluster)
            return [job.key for job in selector.queued(state.queue)]

        def carry_out(keys: list[int], state: State, now: float) -> messages.ActPage:
            page = messages.ActPage()
            for job in filter(None, map(state.queue.jobs.get, keys)):
                if wanted.matches(job.ad, now):
                    outcome = actions.act(state.queue, state.dispatcher, job, request, now)
                    page.results.add(job=job.id, outcome=outcome)
            return page

        keys = await self._journal.change(begin)
        present = set(keys)
        missing = [id for id in request.selection.jobs if job_key(id.cluster, id.proc) not in present]
        if missing:
            yield messages.ActPage(results=[ActResult(job=id, outcome=ActResult.NOT_FOUND) for id in missing])
        for start in range(0, len(keys), _JOBS_PER_TURN):
            yield await self._journal.change(
                functools.partial(carry_out, keys[start : start + _JOBS_PER_TURN])
            )

    async def edit(self, request: messages.EditRequest) -> messages.EditReply:
        selector, wanted = pages.Selector(request.selection), AdFilter(Query(constraint=request.constraint))
        values = decode(request.values.json)

        def carry_out(state: State, now: float) -> int:
            jobs = [job for job in selector.queued(state.queue) if wanted.matches(job.ad, now)]
            actions.edit(state.queue, state.dispatcher, jobs, values, now)
            return len(jobs)

        return messages.EditReply(jobs=await self._journal.change(carry_out))

    # The other daemons' calls

    async def demand(self, request: messages.DemandRequest) -> AsyncIterator[messages.DemandPage]:
        self._journal.state.queue.idle.distinguish(request.significant)
        while self._journal.state.queue.idle.sort(_JOBS_PER_TURN):
            await asyncio.sleep(0)
        queue, dispatcher = self._journal.state.queue, self._journal.state.dispatcher
        known = set(request.known) if request.epoch == self._epoch else set()
        self._round += 1
        view = [messages.DemandPage(epoch=self._epoch, round=self._round)]
        view[0].claims.extend(claim.terms for claim in dispatcher.claims())
        view[0].avoid.extend(dispatcher.avoidance.listed())
        for job_class in queue.idle.classes.values() if dispatcher.room() else ():
            idle, first = job_class.size - job_class.promised, job_class.first(queue.jobs)
            if idle <= 0 or first is None:
                continue
            if len(view[-1].classes) == _CLASSES_PER_PAGE:
                view.append(messages.DemandPage(epoch=self._epoch, round=self._round))
            sent = view[-1].classes.add(
                id=job_class.id, idle=idle, first=first.id, priority=job_class.priority
            )
            sent.submitter = job_class.submitter
            if job_class.id not in known:
                sent.ad.json = job_class.ad
        for page in view:
            yield page

    async def match(self, request: messages.MatchRequest) -> Empty:
        def carry_out(state: State, _: float) -> None:
            if (request.epoch, request.round) == (self._epoch, self._round):
                self._round += 1
                state.dispatcher.match(request)
            else:
                state.dispatcher.freed = True

        await self._journal.change(carry_out)
        return Empty()

    async def sync(self, request: SyncRequest) -> SyncReply:
        return await self._journal.change(
            lambda state, now: state.dispatcher.sync(request, now, liveness_time(), time_slice())
        )

    async def nodes_gone(self, request: messages.NodesGoneRequest) -> Empty:
        await self._journal.change(lambda state, now: state.dispatcher.nodes_gone(request.nodes, now))
        return Empty()

    def _load(self) -> State:
        settings, store = self._settings, self._store
        queue = JobQueue(
            settings.policy,
            settings.admission.domain,
            self._context.address,
            store.counters(),
            self._context.clock.next_tick,
        )
        dispatcher = Dispatcher(
            queue, Attempts(queue, settings.machine_attrs), settings.max_running, self._context.node_clocks
        )
        claims = store.claims()
        for cluster in store.queued_clusters():
            queue.restore(cluster)
            for job in cluster.jobs.values():
                if job.attempt is not None:
                    dispatcher.restore(job, job.attempt, claims[job.attempt.claim])
        self._epoch = f"{self._context.incarnation}.{next(self._loads)}"
        self._upkeep.wake_within(1.0)
        return State(queue, dispatcher, UserLogs(store.unlogged()))

    def _accept(self, submission: Submission, state: State, now: float) -> None:
        queue = state.queue
        if any(not 0 < id <= queue.counters.get("cluster", 0) for id in submission.clusters):
            raise Refused("A cluster's id must come from NewCluster. Nothing was queued.")
        if any(id in queue.clusters or self._store.has_cluster(id) for id in submission.clusters):
            return  # a repeat of a submit whose answer was lost
        arriving = submission.jobs_by_owner()
        submission.admission.check_limit("MAX_JOBS_SUBMITTED", len(queue.jobs) + arriving.total())
        for owner, count in arriving.items():
            submission.admission.check_limit("MAX_JOBS_PER_OWNER", count + queue.jobs_by_owner[owner])
        for id, cluster in submission.clusters.items():
            if submission.jobs[id]:
                queue.submit(cluster, submission.jobs[id], now)

    def _from_history(self, key: int) -> Job | None:
        for position in self._store.history_positions([key], []):
            if row := self._store.history_at(position):
                cluster = self._store.cluster(split_key(key)[0])
                return Job(cluster, key, decode(row.ad, cluster.ad))
        return None

    def _job_of(self, attempt: int) -> ClassAd | None:
        job = self._journal.state.dispatcher.running.get(attempt)
        return job.ad if job else None

    async def _keep_up(self) -> None:
        """The work that no call asks for. Committing it also runs the policies that are due."""
        failures, self._log_failures = self._log_failures, {}

        def step(state: State, now: float) -> None:
            if self._restarted:
                state.dispatcher.disconnect_all("The schedd restarted", now)
                self._restarted = False
            state.dispatcher.freed |= state.dispatcher.avoidance.expire(liveness_time())
            for name, timer in self._silence_timers.items():
                if timer.callback is None and name in state.dispatcher.nodes:
                    state.dispatcher.check_silence(name, now, liveness_time())
            if failures:
                _hold_unlogged(state.queue, failures, now)

        await self._journal.change(step)

    def _committed(self, changes: Changes, log_failures: dict[str, str]) -> None:
        """Tell whoever is concerned, and set the timers."""
        queue, dispatcher = self._journal.state.queue, self._journal.state.dispatcher
        for job in changes.left:
            self._files.forget(*split_key(job.key))
        for name in sorted(queue.nodes_to_wake):
            if name not in self._wakers:
                self._wakers[name] = self._context.worker(
                    f"waking {name}", functools.partial(self._wake_node, name)
                )
            self._wakers[name].wake()
        if queue.idle.grew or dispatcher.freed:
            self._negotiator.wake()
        queue.nodes_to_wake.clear()
        queue.idle.grew = dispatcher.freed = False
        if changes.jobs or changes.left:
            self._advertiser.changed(urgent=False)
        if fresh := {path: cause for path, cause in log_failures.items() if path in changes.log_entries}:
            log.warning("cannot write user logs: %s", fresh)
            self._log_failures |= fresh
            self._upkeep.wake()
        if queue.is_behind:
            self._upkeep.wake()
        for node in dispatcher.stirred.values():
            self._watch_silence(node)
        dispatcher.stirred.clear()
        delay = max(dispatcher.avoidance.next_expiry() - liveness_time(), 0.001)
        if self._journal.state.logs.unfinished:
            delay = min(delay, _TIDY_LOGS_WITHIN)
        if delay < math.inf:
            self._upkeep.wake_within(delay)
        self._check_policy_at(queue.next_check())

    def _watch_silence(self, node: Node) -> None:
        """A timer that is too early is left alone: it only causes a needless look."""
        when, timer = node.next_deadline(), self._silence_timers.pop(node.name, None)
        if timer is not None and (timer.callback is None or not timer.when <= when < math.inf):
            timer.cancel()
            timer = None
        if when < math.inf:
            clock = self._context.node_clocks[node.name]
            self._silence_timers[node.name] = timer or clock.call_at(when, self._upkeep.wake)

    def _check_policy_at(self, when: float) -> None:
        timer = self._policy_timer
        if timer is not None:
            if timer.when == when and timer.callback is not None:
                return
            timer.cancel()
        self._policy_timer = self._context.clock.call_at(when, self._upkeep.wake) if when < math.inf else None

    async def _wake_node(self, name: str) -> None:
        """Retried until the node answers, or nothing waits for it any more."""
        if node := self._journal.state.dispatcher.nodes.get(name):
            try:
                await self._context.network.connect(services.Startd, node.address).wake(Empty())
            except Unavailable:
                await self._journal.change(
                    lambda state, _: state.dispatcher.unreachable(name, liveness_time())
                )
                if node.claims or self._journal.state.dispatcher.avoidance.is_unreachable(name):
                    raise

    def _ads(self) -> dict[str, ClassAd]:
        queue = self._journal.state.queue
        by_status: Counter[int] = Counter()
        ads = {}
        for (submitter, status), count in queue.totals.items():
            by_status[status] += count
            if (key := printable(f"submitter {submitter}")) not in ads:
                counts = {f"{word}Jobs": queue.totals[submitter, s] for word, s in _TOTALS.items()}
                names = {"MyType": "Submitter", "Name": submitter, "ScheddName": self._ad["Name"]}
                ads[key] = ClassAd({**names, **counts}, self._ad)
        totals = {f"Total{word}Jobs": by_status[status] for word, status in _TOTALS.items()}
        ads["schedd"] = ClassAd({**totals, "TotalJobAds": len(queue.jobs), "NumUsers": len(ads)}, self._ad)
        return ads


def _hold_unlogged(queue: JobQueue, failures: Mapping[str, str], now: float) -> None:
    """A job whose events cannot be written does not start: whoever watches its log would wait for ever."""
    for job in queue.jobs.values():
        if job.status == JobStatus.IDLE:
            for path in failures.keys() & log_text.log_paths(job.ad):
                reason = printable(f"Failed to write the user log {path}: {failures[path]}")
                event = JobEvent(kind=JobEvent.HELD, time=now, reason=reason, cause=Cause(daemon="schedd"))
                event.code = Reason.UnableToInitUserLog
                queue.record(job, event)
                break
