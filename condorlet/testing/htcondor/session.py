"""One test's use of a pool that is not its own."""

import contextlib
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from condorlet.classad import ClassAd, decode, encode, unparse
from condorlet.errors import CondorletError, InputError, Place
from condorlet.lang.codes import JobStatus, Universe
from condorlet.lang.macros import read_text
from condorlet.model import outcomes
from condorlet.model.outcomes import Outcome
from condorlet.model.story import tell
from condorlet.model.userlog.event_ads import event_attributes
from condorlet.model.userlog.event_types import JobEventType
from condorlet.model.userlog.reader import UserLog
from condorlet.proto.common_pb2 import Ad, JobId
from condorlet.proto.schedd_pb2 import JobEvent, JobStory
from condorlet.runtime.clock import wall_time
from condorlet.runtime.rpc.errors import Refused
from condorlet.testing.access import LONGEST_STORY
from condorlet.testing.errors import NeedsOwnPool
from condorlet.testing.htcondor import player
from condorlet.testing.htcondor.commands import Commands, said
from condorlet.testing.htcondor.events import JobEvents
from condorlet.testing.htcondor.outlook import Outlook
from condorlet.testing.htcondor.workspace import TAG, Workspace

Key = tuple[int, int]
ScriptOf = Callable[[Key, str], Sequence[Outcome]]
"""Is told of each new job of a DAG, and of its node. Returns the job's outcomes."""

_ACTIONS = {
    "hold": "condor_hold",
    "release": "condor_release",
    "remove": "condor_rm",
    "evict": "condor_vacate_job",
    "suspend": "condor_suspend",
    "resume": "condor_continue",
}
_QUEUED = re.compile(r"(?m)^(\d+)\.(\d+) - \d+\.(\d+)\s*$")
_SUSPENSION_TAKES = 10.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 0.5
_QUERY_INTERVAL = 5.0
"""Seconds between a wait's queries of the schedd, while the log has no news."""
_LAG = 30.0
"""Seconds for which the log, the queue and the history may disagree."""
_LONGEST_SCRIPTED_WAIT = 3600


class Session:
    """Submits a test's jobs, and is their `Access`. It settles only when the test looks at a job."""

    def __init__(self, nodes: int, patience: float) -> None:
        self.commands = Commands()
        self.commands.check_reach()
        self.workspace = Workspace(self.commands.environ)
        self.scripts: dict[Key, Sequence[Outcome]] = {}
        self._patience = patience
        self._outlook = Outlook(self.commands)
        self._stack = contextlib.ExitStack()
        self._unwritten: dict[Path, ScriptOf | None] = {}
        self._logs: dict[UserLog, ScriptOf | None] = {}
        self._news = time.monotonic()
        """When a log last had an event."""
        self._managers: dict[Key, tuple[bool, Callable[[], bool]]] = {}
        self._events: defaultdict[Key, JobEvents] = defaultdict(JobEvents)
        self._queue: dict[Key, ClassAd] = {}
        self._queried: float | None = None
        """When `_queue` was read; None if it is known to be out of date."""
        self._history: dict[Key, ClassAd] = {}
        self._evicted: dict[Key, int] = {}
        """For a job that has been told to leave its slot, how many events it had by then."""
        self._edited: set[Key] = set()
        self._is_settled, self._is_closed = True, False
        if nodes > 1 and (found := len(self.nodes())) < nodes:
            raise NeedsOwnPool(f"give a test {nodes} nodes, as the pool has {found}")

    def close(self) -> None:
        self._is_closed = True
        with self._stack:
            self.workspace.close()

    def submit(
        self, source: Path | str, label: str, cwd: Path, script: Sequence[Outcome], macros: Sequence[str] = ()
    ) -> tuple[list[ClassAd], list[str]]:
        """Queue the jobs. Returns an ad for each, which holds little but its id, and the warnings."""
        if script:
            outcomes.script(ClassAd(), script)  # raises for one that is malformed
        folder = self.new_folder()
        self.follow(log := folder / "events.log")
        # The second log that DAGMan gives its nodes leaves the job's own to the test.
        ours = {"dagman_log": str(log)} | self.workspace.marks()
        if script:
            written = source if isinstance(source, str) else read_text(cwd / source, name=label)
            ours |= player.without_needs(written) | player.install(folder, script)
        argv = ["condor_submit", "-terse", *_lines(self.workspace.defaults()), *macros]
        argv += (word for line in _lines(ours) for word in ("-append", line))
        if isinstance(source, str):
            (folder / "text.sub").write_text(source, errors="surrogateescape")
            source = folder / "text.sub"
        done = self.commands.run(*argv, "-file", str(source), cwd=cwd, keeps=self.workspace.lifeline())
        if done.returncode:
            raise InputError(Place(label), f"condor_submit says: {said(done)}")
        keys = [(int(c), p) for c, a, b in _QUEUED.findall(done.stdout) for p in range(int(a), int(b) + 1)]
        self.scripts |= dict.fromkeys(keys, script)
        self.settle()
        if keys and player.needs_transfer(script):
            self._check_transfers(keys[0], script)
        ads = [ClassAd({"ClusterId": c, "ProcId": p, "JobStatus": JobStatus.IDLE.value}) for c, p in keys]
        return ads, [each.strip() for each in re.split(r"(?m)^WARNING:?", done.stderr) if each.strip()]

    def new_folder(self) -> Path:
        self._check_open()
        return self.workspace.new_folder()

    def follow(self, log: Path, script_of: ScriptOf | None = None) -> None:
        """Read this user log, once it has been written to. Until then, DAGMan may replace it."""
        self._unwritten[log] = script_of

    def add_manager(self, key: Key, is_scripted: bool, runs_a_script: Callable[[], bool]) -> None:
        self._managers[key] = is_scripted, runs_a_script
        self.scripts[key] = ()
        self.settle()

    def jobs(self) -> list[Key]:
        self._look()
        return sorted({*self.scripts, *self._events, *self._queue})

    def nodes(self) -> list[str]:
        self._check_open()
        return sorted(
            {ad.string("Machine") for ad in self.commands.ads("condor_status", "-attributes", "Machine")}
        )

    def records(self) -> dict[Path, Path]:
        """The files that tell what happened, by their paths in the workspace."""
        root, kinds = self.workspace.root, ("*.log", "*.dagman.out", "*.lib.err", "*.rescue*")
        return {file.relative_to(root): file for kind in kinds for file in root.rglob(kind)}

    def record(self, job: JobId) -> JobStory:
        key = job.cluster, job.proc
        for _ in self.polls(_LAG):
            self._look()
            if key not in self._queue and key not in self._events:
                raise Refused(f"Job {job.cluster}.{job.proc} has yet to enter the queue.")
            if (record := self._record(key)) and _is_coherent(record):
                return record
            self._queried = None
        if record is None:
            raise CondorletError(
                f"Job {job.cluster}.{job.proc} has left the queue, and condor_history lacks it."
            )
        if not record.events:
            raise CondorletError(
                f"The schedd writes no user log in {self.workspace.root}. Run the tests on the schedd's "
                "machine, with XDG_CACHE_HOME set to a folder that it can write."
            )
        return record

    def now(self) -> float:
        return wall_time()

    def settle(self) -> None:
        self._is_settled, self._queried = False, None

    def catch_up(self) -> None:
        """Wait until each scripted job has ended or waits only for time, as on a pool of the test's own."""
        self._queried = None
        for _ in () if self._is_settled else self.polls(self._patience):
            self._look()
            restless = [key for key in self._queue if not self._is_at_rest(key, is_crowded=False)]
            is_crowded = any(
                ad.integer("JobStatus") == JobStatus.RUNNING
                for key, ad in self._queue.items()
                if key not in restless
            )
            if not restless or (is_crowded and all(self._is_at_rest(key, True) for key in restless)):
                break
        self._is_settled = True

    def limit(self, job: JobId, timeout: float) -> float:
        if timeout > _LONGEST_SCRIPTED_WAIT and self.scripts.get((job.cluster, job.proc)):
            raise NeedsOwnPool(f"move the clock, which a scripted job's wait of {timeout:g} s needs")
        self._queried = None
        return timeout + self._patience

    def polls(self, seconds: float) -> Iterator[None]:
        began, pause = time.monotonic(), _FIRST_PAUSE
        yield
        while (left := seconds - (time.monotonic() - began)) > 0:
            time.sleep(min(pause, left))
            pause = min(2 * pause, _LONGEST_PAUSE)
            yield

    def act(self, verb: str, job: JobId, reason: str) -> None:
        key, name = (job.cluster, job.proc), f"{job.cluster}.{job.proc}"
        self._look()
        if key not in self._queue:
            raise CondorletError(f"Cannot {verb} job {name}: it is not in the queue.")
        seen = len(self._events[key].events)
        done = self.commands.run(_ACTIONS[verb], *["-reason", reason] * bool(reason), name)
        self.settle()
        if done.returncode:
            raise CondorletError(f"Cannot {verb} job {name}: {said(done)}")
        if verb == "evict":
            self._evicted[key] = seen
        elif verb in ("suspend", "resume"):
            self._await_suspension(key, suspended=verb == "suspend")

    def _await_suspension(self, key: Key, *, suspended: bool) -> None:
        """Give the node a moment to obey. It never does for a local job, or to end its own suspension."""
        for _ in self.polls(_SUSPENSION_TAKES):
            self._queried = None
            self._look()
            ad = self._queue.get(key)
            if ad is None or (ad.integer("JobStatus") == JobStatus.SUSPENDED) == suspended:
                return

    def edit(self, job: JobId, values: ClassAd) -> bool:
        self._look()
        if (job.cluster, job.proc) not in self._queue:
            return False
        self._edited.add((job.cluster, job.proc))
        pairs = [word for name, value in values.items() for word in (name, unparse(value))]
        if TAG in values:
            raise InputError(None, f"{TAG} marks the test's jobs, so that they can be removed.")
        if (done := self.commands.run("condor_qedit", f"{job.cluster}.{job.proc}", *pairs)).returncode:
            raise CondorletError(f"Cannot edit job {job.cluster}.{job.proc}: {said(done)}")
        return True

    def dead_end(self, job: JobId, record: JobStory) -> str | None:
        ad = decode(record.ad.json)
        if (key := (job.cluster, job.proc)) in self._managers and ad.integer(
            "JobStatus"
        ) == JobStatus.RUNNING:
            return self._dag_dead_end(key)
        return self._outlook.dead_end(ad, record.now) if record.events else None

    def explain(self, job: JobId, record: JobStory) -> str:
        self._check_open()
        parts = [(story := tell(record)).text(LONGEST_STORY)]
        if story.status == "idle":
            analysis = self.commands.run("condor_q", "-better-analyze", story.job)
            parts.append(f"Why it is idle: condor_q -better-analyze says:\n{said(analysis)}")
        return "\n\n".join(parts)

    def _check_open(self) -> None:
        if self._is_closed:
            raise CondorletError("The pool has been closed.")

    def _check_transfers(self, key: Key, script: Sequence[Outcome]) -> None:
        job = decode(self.record(JobId(cluster=key[0], proc=key[1])).ad.json)
        if job.integer("JobUniverse") != Universe.VANILLA or "SuccessCheckpointExitCode" in job:
            raise NeedsOwnPool("fail a transfer, unless the job is a vanilla one that takes no checkpoints")

    def _look(self) -> None:
        """Read the logs' news, and the queue if it may have changed."""
        self._check_open()
        for path in [path for path in self._unwritten if path.exists() and path.stat().st_size]:
            self._logs[self._stack.enter_context(UserLog(str(path)))] = self._unwritten.pop(path)
        for log, script_of in self._logs.items():
            # DAGMan makes up ids for the events of nodes that have no job.
            for event in (e for e in log.new_events() if e.cluster and e.proc >= 0 and not e.subproc):
                self._events[key := (event.cluster, event.proc)].add(event)
                self._queried, self._news = None, time.monotonic()
                if script_of and event.kind == JobEventType.SUBMIT:
                    notes = event_attributes(event).get("StructuredNotes")
                    self.scripts[key] = script_of(
                        key, notes.string("DAGNodeName") if isinstance(notes, ClassAd) else ""
                    )
        if self._queried is None or time.monotonic() - self._queried > _QUERY_INTERVAL:
            ads = self.commands.ads("condor_q", "-constraint", self.workspace.constraint)
            self._queue = {(ad.integer("ClusterId"), ad.integer("ProcId")): ad for ad in ads}
            self._queried = time.monotonic()
            for key in self._queue.keys() & self._events.keys():
                _count_present_start(self._queue[key], self._events[key].events)

    def _record(self, key: Key) -> JobStory | None:
        name = "{}.{}".format(*key)
        if key not in self._queue and key not in self._history:
            for ad in self.commands.ads("condor_history", name, "-limit", "1"):
                self._history[key] = ad
        if (job := self._queue.get(key) or self._history.get(key)) is None:
            return None
        told = self._events[key]
        if key not in self._edited:
            told.add_requests(job)
        if told.lacks_exits(job):
            told.add_exits([job])
        if told.lacks_exits(job):
            most = str(3 * job.integer("NumShadowStarts", 1))  # an attempt may write its ad more than once
            with contextlib.suppress(CondorletError):  # a pool need not keep its epochs
                told.add_exits([job, *self.commands.ads("condor_history", "-epochs", name, "-limit", most)])
        whole = Ad(json=encode(job))
        return JobStory(now=self.now(), ad=whole, events=told.events, in_queue=key in self._queue)

    def _awaited(self, manager: Key) -> list[Key]:
        """The jobs that a DAG's manager waits for, once it has had time to act on all that has happened."""
        interval = self._outlook.number("DAGMAN_USER_LOG_SCAN_INTERVAL", 5)
        if time.monotonic() - self._news < 2 * interval + 3 or self._managers[manager][1]():
            return []
        return [key for key, ad in self._queue.items() if ad.integer("DAGManJobId") == manager[0]]

    def _dag_dead_end(self, manager: Key) -> str | None:
        first = None
        for key in self._awaited(manager):
            job = self._queue[key]
            is_manager = key in self._managers and job.integer("JobStatus") == JobStatus.RUNNING
            if not (
                reason := self._dag_dead_end(key) if is_manager else self._outlook.dead_end(job, self.now())
            ):
                return None
            first = (
                first or f"waits for node {job.string('DAGNodeName')}, whose job {key[0]}.{key[1]} {reason}"
            )
        return first

    def _is_at_rest(self, key: Key, is_crowded: bool) -> bool:
        job, events = self._queue[key], self._events[key].events
        is_leaving = key in self._evicted and all(
            e.kind != JobEvent.EVICTED for e in events[self._evicted[key] :]
        )
        if is_leaving and job.integer("JobStatus") == JobStatus.RUNNING:
            return False
        if key in self._managers and job.integer("JobStatus") != JobStatus.HELD:
            return not self._managers[key][0] or bool(self._awaited(key))
        if not (script := self.scripts.get(key)):
            return True
        if job.integer("JobStatus") == JobStatus.RUNNING and "DeferralTime" not in job:
            starts = sum(event.kind == JobEvent.EXECUTING for event in events)
            last = next(
                (e for e in reversed(events) if e.kind not in (JobEvent.MEASURED, JobEvent.TRANSFER)),
                JobEvent(),
            )
            if last.kind not in (
                JobEvent.EXECUTING,
                JobEvent.RESUMED,
                JobEvent.RECONNECTED,
            ) or starts != job.integer("NumJobStarts"):
                return False
        return self._outlook.is_at_rest(job, script, self.now(), is_crowded)


def _lines(commands: Mapping[str, str]) -> list[str]:
    return [f"{name}={value}" for name, value in commands.items()]


def _count_present_start(job: ClassAd, events: Sequence[JobEvent]) -> None:
    """By default, HTCondor's queue learns of a start only with the shadow's next update, 15 minutes later."""
    starts = sum(event.kind == JobEvent.EXECUTING for event in events)
    has_slot = job.integer("JobStatus") in (JobStatus.RUNNING, JobStatus.SUSPENDED)
    if has_slot and starts == job.integer("NumJobStarts") + 1:
        job["NumJobStarts"] = starts


def _is_coherent(record: JobStory) -> bool:
    """Whether the log and the ad tell the same. A job that has just got a slot has no event to say so."""
    story = tell(record)
    logged = story.events[-1].status if story.events else None
    return logged == story.status or (logged, story.status) == ("idle", "running")
