"""The schedd's RPCs."""

import asyncio
import functools
import itertools
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping

from condorlet.classad import ClassAd
from condorlet.lang.codes import JobStatus
from condorlet.lang.config import Config
from condorlet.model.causes import printable
from condorlet.model.chirp import ChirpRules
from condorlet.model.job_terms import is_dag_manager
from condorlet.proto import schedd_pb2 as messages
from condorlet.proto import services
from condorlet.proto.claims_pb2 import SyncReply, SyncRequest
from condorlet.proto.common_pb2 import Empty, JobId, Retirement
from condorlet.proto.internal.metrics_pb2 import Metric
from condorlet.proto.text import to_field
from condorlet.runtime.clock import liveness_time
from condorlet.runtime.daemon.advertiser import Advertiser, daemon_ad
from condorlet.runtime.daemon.background import SLICE_PAUSE, time_slice
from condorlet.runtime.daemon.context import Context
from condorlet.runtime.rpc.callers import Caller, current_caller
from condorlet.runtime.rpc.errors import Unavailable
from condorlet.schedd.claims import demand, node_reports
from condorlet.schedd.claims.attempts import Attempts, MachineAttrs
from condorlet.schedd.claims.dispatch import Dispatcher
from condorlet.schedd.claims.local_jobs import LocalJobs, LocalRules
from condorlet.schedd.effects import Effects, Transaction
from condorlet.schedd.files import FileService, allowance
from condorlet.schedd.files.shadows import ShadowService
from condorlet.schedd.files.spooling import SpoolService
from condorlet.schedd.job import job_key, split_key
from condorlet.schedd.metrics import EventCounts
from condorlet.schedd.queue.job_queue import JobQueue
from condorlet.schedd.queue.policy import Policy
from condorlet.schedd.requests import batches, chirps, pages, turns
from condorlet.schedd.requests.admission import Admission, Submission
from condorlet.schedd.requests.followers import Followers
from condorlet.schedd.requests.intake import Intake
from condorlet.schedd.requests.privacy import View
from condorlet.schedd.requests.quota import Quota
from condorlet.schedd.requests.stories import story_of
from condorlet.schedd.state import epochs
from condorlet.schedd.state.journal import Journal
from condorlet.schedd.state.state import State
from condorlet.schedd.state.store import Store
from condorlet.schedd.state.validation import validate
from condorlet.schedd.state.volatile import VolatileStore
from condorlet.schedd.upkeep import Upkeep
from condorlet.schedd.userlog.event_log import EventLog
from condorlet.schedd.userlog.writer import UserLogs

_TOTALS = {"Idle": JobStatus.IDLE, "Running": JobStatus.RUNNING, "Held": JobStatus.HELD}

EventWatcher = Callable[[list[tuple[int, messages.JobEvent]]], object]
"""Is given the events of a commit, each with its job's key."""


class Settings:
    """Everything that the schedd reads from the config, so that a bad knob is found before any is used."""

    def __init__(self, config: Config, ad: ClassAd) -> None:
        self.policy = Policy(config)
        self.admission = Admission(config, ad)
        self.machine_attrs = MachineAttrs(config)
        self.local = LocalRules(config, ad)
        self.chirp = ChirpRules(config)
        self.allowed_folders = config.words("LIMIT_DIRECTORY_ACCESS")
        self.extended_commands = to_field(config.get("EXTENDED_SUBMIT_COMMANDS") or "")
        self.max_running = config.integer("MAX_JOBS_RUNNING", 10_000)
        self.spool_megabytes = config.integer(allowance.KNOB, allowance.DEFAULT_MEGABYTES)
        self.queue_megabytes = config.integer("CONDORLET_MAX_QUEUE_MB_PER_OWNER")
        self.history_limit = max(config.integer("CONDORLET_MAX_HISTORY_JOBS"), 1)
        self.epoch_limit = epochs.size_limit(config)
        self.event_log = EventLog(config)


def _schedd_name(config: Config, host: str) -> str:
    """As in HTCondor, `@host` is added to a SCHEDD_NAME that has no `@` and is not the host's own name."""
    name = config.get("SCHEDD_NAME") or host
    if name.lower() in (host.lower(), host.lower().partition(".")[0]):
        return host
    return name if "@" in name else f"{name}@{host}"


class ScheddService:
    def __init__(self, context: Context, config: Config) -> None:
        self._context = context
        host = config.get("FULL_HOSTNAME") or context.name
        self._ad = daemon_ad(context, "Scheduler", _schedd_name(config, host), host)
        self._settings = Settings(config, self._ad)
        self._files = FileService(context.folder / "spool", self._job_of, self._node_of)
        self._files.spooled.allowance.megabytes = self._settings.spool_megabytes
        self._files.allowed_folders = self._settings.allowed_folders
        self._advertiser = Advertiser(context, self._ads)
        self._event_counts = EventCounts()
        self.watchers: list[EventWatcher] = []
        self.local_jobs = LocalJobs(context, lambda: self._settings.local)
        self._loads = itertools.count()
        self._attempt_ids = itertools.count(context.nonce + 1)
        self._advertised: Counter[tuple[str, int]] = Counter()
        self._epoch = ""
        self._round = 0
        self._is_retiring = False
        self._last_view = ("", 0)
        """The epoch and round of the last reply to Demand."""
        self._latest_syncs: dict[str, tuple[int, int]] = {}

    def interfaces(self) -> Mapping[type, object]:
        return {
            services.Schedd: self,
            services.Files: self._files,
            services.Spool: self._spool,
            services.Shadows: self._shadows,
        }

    async def start(self) -> None:
        kind = Store if self._context.may_restart else VolatileStore
        self._store = kind(self._context.folder / "queue.sqlite", self._context.connect_database)
        self._store.history_limit = self._settings.history_limit
        self._store.epochs.limit = self._settings.epoch_limit
        self._store.outbox.nonce = self._context.nonce
        self._journal = Journal(self._store, self._context.clock, self)
        self._quota = Quota(self._store.usage, self._settings.queue_megabytes)
        self._intake = Intake(self._journal, self._store, self._quota)
        self._files.recover(lambda cluster, proc: job_key(cluster, proc) in self._journal.state.queue.jobs)
        self._files.spooled.recover(self._journal.state.queue.clusters)
        begin = functools.partial(self._submission, spooled=True)
        self._spool = SpoolService(self._journal, self._store, self._intake, self._files, begin)
        self._shadows = ShadowService(self._context, self._journal, self._store, self._files, self._sync)
        self.local_jobs.wake_shadows = self._shadows.wake
        self._shares = self._context.background_task("noting full shares of the spool", self._note_shares)
        self._files.spooled.allowance.on_change = self._shares.wake
        self._journal.state.queue.set_full_shares(self._files.spooled.allowance.full_shares())
        self._advertiser.changed()
        self.followers = Followers(self._context, self._journal, self._store)
        self._upkeep = Upkeep(self._context, self._journal, self._quota)
        self._upkeep.worker.wake()
        await self._upkeep.worker.wait_idle(0.5)

    async def stop(self) -> None:
        self._shadows.close()
        await self._shares.stop()
        await self._upkeep.stop()
        await self.local_jobs.stop()
        await self.followers.stop()
        await self._advertiser.stop()
        self._store.close()

    def reconfigure(self, config: Config) -> None:
        self._settings = settings = Settings(config, self._ad)
        state = self._journal.state
        state.queue.set_policy(settings.policy)
        state.dispatcher.attempts.machine_attrs = settings.machine_attrs
        state.dispatcher.max_running = self._max_running()
        self._store.history_limit = settings.history_limit
        self._quota.megabytes = settings.queue_megabytes
        self._store.epochs.limit = settings.epoch_limit
        state.queue.log.event_log = state.logs.event_log = settings.event_log
        self._files.spooled.allowance.megabytes = settings.spool_megabytes
        state.queue.set_full_shares(self._files.spooled.allowance.full_shares())
        self._files.allowed_folders = settings.allowed_folders
        self._upkeep.worker.wake()

    def metrics(self) -> list[Metric]:
        return self._event_counts.metrics(self._journal.state.queue)

    def trouble(self) -> str:
        """Why the queue takes no changes; empty if it does."""
        return self._journal.trouble

    def validate(self) -> list[str]:
        """What is inconsistent in the schedd's state. Call it when a commit has just been made."""
        return validate(self._journal.state, self._store)

    def queue_length(self) -> int:
        return len(self._journal.state.queue.jobs)

    # People's calls

    async def new_cluster(self, request: Empty) -> messages.NewClusterReply:
        disk = self._settings.admission.os_users.disk_of(caller := current_caller())
        cluster, commands = await self._intake.new_cluster(caller.name), self._settings.extended_commands
        return messages.NewClusterReply(cluster=cluster, extended_commands=commands, shared_disk=disk)

    async def submit(self, request: AsyncIterator[messages.SubmitPart]) -> messages.SubmitReply:
        submission = self._submission(current_caller(), spooled=False)
        await self._intake.submit(submission, request)
        return messages.SubmitReply(warnings=submission.warnings)

    async def new_clusters(self, request: messages.NewClustersRequest) -> messages.NewClustersReply:
        calls = (self.new_cluster(Empty()) for _ in range(batches.check_count(request.count)))
        return messages.NewClustersReply(clusters=await asyncio.gather(*calls))

    async def submit_each(self, request: messages.SubmitEachRequest) -> messages.SubmitEachReply:
        return await batches.submit_each(self.submit, request.submits)

    def queue(self, request: messages.JobQuery) -> AsyncIterator[messages.JobPage]:
        if request.counts_only:
            return pages.counts(self._journal.state.queue, request.selection, self._context.clock.now())
        now = self._context.clock.now()
        ads = pages.queued_ads(self._journal.state.queue, request, now, View(current_caller()))
        return self._journal.ahead_of_backlog(pages.pages(ads, request.query, now, request.takes_tables))

    def history(self, request: messages.JobQuery) -> AsyncIterator[messages.JobPage]:
        now = self._context.clock.now()
        ads = pages.history_ads(self._store, request, now, View(current_caller()))
        return pages.pages(ads, request.query, now)

    async def story(self, request: JobId) -> messages.JobStory:
        queue, now = self._journal.state.queue, self._context.clock.now()
        return story_of(request, queue, self._store, current_caller(), self._context.address, now)

    async def act(self, request: messages.ActRequest) -> AsyncIterator[messages.ActPage]:
        async for page in turns.act(self._journal, request, current_caller()):
            yield page

    async def edit(self, request: messages.EditRequest) -> messages.EditReply:
        return await turns.edit(self._journal, self._quota, request, current_caller())

    async def reschedule(self, request: Empty) -> Empty:
        await self._journal.change(lambda state, _: state.dispatcher.ask_for_matches())
        return Empty()

    # The other daemons' calls

    async def demand(self, request: messages.DemandRequest) -> AsyncIterator[messages.DemandPage]:
        self._journal.state.queue.idle.distinguish(request.significant)
        while self._journal.state.queue.idle.sort(self._journal.backlog_slice()):
            await asyncio.sleep(SLICE_PAUSE)
        known = set(request.known) if request.epoch == self._epoch else set()
        update = request.epoch == self._epoch and (request.epoch, request.round) == self._last_view
        self._round += 1
        self._last_view, state = (self._epoch, self._round), self._journal.state
        for page in demand.view(state.queue, state.dispatcher, *self._last_view, known, update=update):
            yield page

    async def match(self, request: messages.MatchRequest) -> Empty:
        def carry_out(state: State, _: float) -> None:
            state.dispatcher.retire(request.retire)
            if (request.epoch, request.round) == (self._epoch, self._round):
                self._round += 1
                state.dispatcher.match(request)
            else:
                state.dispatcher.ask_for_matches()

        await self._journal.change(carry_out)
        return Empty()

    async def sync(self, request: SyncRequest) -> SyncReply:
        node_reports.vet(caller := current_caller(), request)
        return await self._sync(request, caller)

    async def _sync(self, request: SyncRequest, caller: Caller, machine: ClassAd | None = None) -> SyncReply:
        def carry_out(state: State, now: float) -> SyncReply | None:
            stamp = (request.incarnation, request.sequence)
            if stamp <= self._latest_syncs.get(request.node, (0, 0)):
                return None
            self._latest_syncs[request.node] = stamp
            self.local_jobs.offer(state.queue, state.dispatcher, request, machine, now)
            on_chirp = functools.partial(chirps.take, self._settings.chirp, state.queue, caller)
            return state.dispatcher.sync(request, now, liveness_time(), time_slice(), on_chirp)

        if (reply := await self._journal.change(carry_out)) is None:
            # No refusal: it may be a copy of one that took effect. The startd just asks again.
            raise Unavailable("A later request has overtaken this one.")
        return reply

    async def nodes_gone(self, request: messages.NodesGoneRequest) -> Empty:
        await self._journal.change(lambda state, now: state.dispatcher.nodes_gone(request.nodes, now))
        return Empty()

    async def retire(self, request: Empty) -> Retirement:
        self._is_retiring = True
        self.local_jobs.close()
        dispatcher = self._journal.state.dispatcher
        dispatcher.max_running = 0
        dispatcher.retire(claims := dispatcher.pool_claims())
        starting = sum(claim.job is None for claim in claims.values())
        return Retirement(jobs=starting + sum(not is_dag_manager(j.ad) for j in dispatcher.running.values()))

    def _max_running(self) -> int:
        return 0 if self._is_retiring else self._settings.max_running

    # What the journal asks

    def load(self) -> State:
        settings, store, transaction = self._settings, self._store, Transaction()
        queue = JobQueue(
            transaction,
            settings.policy,
            settings.admission.domain,
            self._context.address,
            store.last_cluster(),
            self._context.clock.next_tick,
            settings.event_log,
        )
        attempts = Attempts(queue, settings.machine_attrs)
        clocks, nonce = self._context.node_clocks, self._context.nonce
        dispatcher = Dispatcher(
            transaction, queue, attempts, self._max_running(), clocks, nonce, self._attempt_ids
        )
        claims = store.claims()
        for cluster in store.queued_clusters():
            queue.restore(cluster)
            for job in cluster.jobs.values():
                if job.attempt is not None:
                    dispatcher.restore(job, job.attempt, claims[job.attempt.claim], self._context.address)
        queue.full_shares = self._files.spooled.allowance.full_shares()
        for id, proc, early in store.unannounced():
            queue.log.restore(id, queue.clusters.get(id), proc, early)
        self._epoch = f"{self._context.incarnation}.{next(self._loads)}"
        logs = UserLogs(store.unlogged(), settings.event_log, self._context.clock.now)
        return State(transaction, queue, dispatcher, logs)

    def failed(self) -> None:
        self._upkeep.worker.wake_within(0.1)

    def committed(self, effects: Effects, log_failures: dict[str, str]) -> None:
        changes = effects.changes
        self._event_counts.count(changes)
        for watcher in self.watchers if changes.events else ():
            watcher(changes.events)
        for job in changes.left:
            self._files.forget(*split_key(job.key))
        self._files.spooled.left(itertools.chain(changes.left, changes.dropped))
        if self._journal.state.queue.counts.by_submitter.items() != self._advertised.items():
            self._advertiser.changed(urgent=False)
        if effects.wake_own_startd and "" in self._journal.state.queue.idle.local.nodes():
            self.local_jobs.wake()
        self._shadows.after_commit(effects)
        self.followers.after_commit(changes)
        self._upkeep.carry_out(effects, log_failures)

    async def _note_shares(self) -> None:
        allowance = self._files.spooled.allowance
        await self._journal.change(lambda state, _: state.queue.set_full_shares(allowance.full_shares()))

    def _submission(self, caller: Caller, *, spooled: bool) -> Submission:
        return Submission(self._settings.admission, self._context.clock.now(), caller, spooled=spooled)

    def _node_of(self, attempt: int) -> str:
        job = self._journal.state.dispatcher.running.get(attempt)
        return job.attempt.node if job and job.attempt else ""

    def _job_of(self, attempt: int) -> ClassAd | None:
        job = self._journal.state.dispatcher.running.get(attempt)
        return job.ad if job else None

    def _ads(self) -> dict[str, ClassAd]:
        queue = self._journal.state.queue
        self._advertised = queue.counts.by_submitter.copy()
        by_status: Counter[int] = Counter()
        ads = {}
        for (submitter, status), count in queue.counts.by_submitter.items():
            by_status[status] += count
            if (key := printable(f"submitter {submitter}")) not in ads:
                counts = {
                    f"{word}Jobs": queue.counts.by_submitter[submitter, s] for word, s in _TOTALS.items()
                }
                names = {"MyType": "Submitter", "Name": submitter, "ScheddName": self._ad["Name"]}
                ads[key] = ClassAd({**names, **counts}, self._ad)
        totals = {f"Total{word}Jobs": by_status[status] for word, status in _TOTALS.items()}
        ads["schedd"] = ClassAd({**totals, "TotalJobAds": len(queue.jobs), "NumUsers": len(ads)}, self._ad)
        return ads
