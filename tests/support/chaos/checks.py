"""What must hold under chaos, judged from the launchers, the queue's database and the user log."""

import re
from collections import Counter, defaultdict
from typing import NamedTuple

from condorlet.lang.codes import Reason
from condorlet.proto.schedd_pb2 import JobEvent
from condorlet.schedd.job import split_key
from support.chaos.workload import LICENCES

_FINAL = (JobEvent.TERMINATED, JobEvent.REMOVED)
_HEADER = re.compile(r"(\d{3}) \((\d+)\.(-?\d+)\.\d+\) \d{4}-")


class Broken(AssertionError):
    """A promise is not kept."""


class _Running(NamedTuple):
    job: tuple
    startd: object
    """The Context of the startd that runs it."""
    slot: str
    size: dict
    gpus: list
    licensed: bool


class Checks:
    def __init__(self, pool, site, user_log):
        self.acknowledged = set()
        """The jobs whose submit was answered."""
        self.removed_clusters = set()
        """Removing a cluster drops its jobs that are not yet materialized."""
        self.broken = []
        """What was noticed inside a daemon, where raising would only be the daemon's problem."""
        self._pool, self._site, self._user_log = pool, site, user_log
        self._running = {}
        self._attempts = {}
        self._exits = defaultdict(list)
        self._records = defaultdict(list)
        self._events_read = 0

    # What really runs

    def began(self, runtime, startd, attempt, job, machine):
        id = (job.integer("ClusterId"), job.integer("ProcId"))
        size = {name: machine.integer(name) for name in self._site.size}
        gpus = re.findall(r"[\w-]+", machine.string("AssignedGPUs"))
        new = _Running(id, startd, machine.string("Name"), size, gpus, "ConcurrencyLimits" in job)
        others = [each for each in self._running.values() if self._is_alive(each.startd)]
        self._running[runtime] = new
        if not self._is_alive(startd):
            self.broken.append(f"a dead startd started job {id}")
        if any(each.job == id for each in others):
            self.broken.append(f"attempts overlap: job {id} started in {new.slot} while it still ran")
        if self._attempts.setdefault(attempt, runtime) is not runtime:
            self.broken.append(f"attempt {attempt} of job {id} was started twice")
        if new.licensed and sum(each.licensed for each in others) >= LICENCES:
            self.broken.append(f"job {id} went over the concurrency limit")
        self._check_room(job, machine, new, [each for each in others if each.startd is startd])

    def ended(self, runtime, exit):
        job = self._running.pop(runtime).job
        if exit is not None:
            self._exits[job].append(exit)

    def _is_alive(self, startd):
        host = self._pool.hosts.get(startd.name)
        return host is not None and host.launcher is not None and host.launcher.context is startd

    def _check_room(self, job, machine, new, neighbours):
        for name, total in self._site.size.items():
            if sum(each.size[name] for each in (new, *neighbours)) > total:
                self.broken.append(f"overcommitted: {new.slot} takes its node over its {name}")
            if job.integer(f"Request{name}", target=machine) > new.size[name]:
                self.broken.append(f"overcommitted: job {new.job} asks for more {name} than {new.slot} has")
        if any(each.slot == new.slot or set(each.gpus) & set(new.gpus) for each in neighbours):
            self.broken.append(f"overcommitted: {new.slot} or one of its GPUs has two jobs")

    # After each step

    def check(self):
        if problems := self.broken or self._pool.faults():
            raise Broken(problems[0])
        queued, left = self._jobs("jobs"), self._jobs("history")
        for job in sorted(self.acknowledged - queued - left):
            if job[0] not in self.removed_clusters or job in self._read_records():
                raise Broken(f"acknowledged job {job} is lost")
        if both := queued & left:
            raise Broken(f"job {min(both)} is in the queue and in the history")
        records = self._read_records()
        for job in sorted(queued | left):
            self._check_record(job, records.get(job, []), job in left)
        # A dead schedd may have committed events that it has yet to append.
        self._check_log(left if "schedd" in self._pool.simulation.network.listeners else set())

    def check_drained(self):
        self.check()
        if queued := self._jobs("jobs"):
            raise Broken(f"the queue does not drain: it still has {sorted(queued)}")
        if stray := [each.job for each in self._running.values() if self._is_alive(each.startd)]:
            raise Broken(f"job {stray[0]} has left the queue, but still runs")
        free = Counter()
        for slot in self._pool.client.ads("Machine", projection=["Name", "State", *self._site.size]):
            if slot["State"] != "Unclaimed":
                raise Broken(f"the queue is empty, but {slot['Name']} is {slot['State']}")
            free.update({name: slot[name] for name in self._site.size})
        nodes = len(self._pool.hosts) - 3
        if free != {name: amount * nodes for name, amount in self._site.size.items()}:
            raise Broken(f"the queue is empty, but {nodes} nodes offer {dict(free)}")

    def happenings(self):
        """What the jobs went through, to show that the workload reaches what it is meant to."""
        for events in self._records.values():
            for event in events:
                why = f" for {Reason(event.code).name}" if event.kind == JobEvent.EVICTED else ""
                yield f"job {JobEvent.Kind.Name(event.kind).lower()}{why}"

    def is_drained(self):
        return not self._jobs("jobs")

    def _query(self, *statement):
        (database,) = self._pool.hosts["schedd"].databases.values()
        return database.execute(*statement)

    def _jobs(self, table):
        return {split_key(key) for (key,) in self._query(f"SELECT job FROM {table}")}

    def _read_records(self):
        for row, key, data in self._query(
            "SELECT rowid, job, event FROM events WHERE rowid > ?", [self._events_read]
        ):
            self._records[split_key(key)].append(JobEvent.FromString(data))
            self._events_read = row
        return self._records

    def _check_record(self, job, events, has_left):
        finals = [event for event in events if event.kind in _FINAL]
        if len(finals) > 1 or (has_left and not finals) or (finals and finals[0] is not events[-1]):
            kinds = [JobEvent.Kind.Name(event.kind) for event in events]
            raise Broken(f"job {job} has not one final event in its record: {kinds}")
        if (
            finals
            and finals[0].kind == JobEvent.TERMINATED
            and finals[0].exit != (self._exits[job] or [0])[-1]
        ):
            raise Broken(f"job {job} is done, but its last run did not end as the record says")

    def _check_log(self, left):
        codes = defaultdict(list)
        text = self._user_log.read_text() if self._user_log.exists() else ""
        for entry in text.split("\n...\n")[:-1]:
            if len(headers := _HEADER.findall(entry)) != 1 or not _HEADER.match(entry):
                raise Broken(f"the user log has a torn event: {entry!r}")
            code, cluster, proc = map(int, headers[0])
            codes[int(cluster), proc].append(code)
        for job in sorted({job for job in codes if job[1] >= 0} | left):
            finals = sum(code in (5, 9) for code in codes[job])
            if codes[job].count(0) != 1 or finals > 1 or (job in left and codes[job][-1] not in (5, 9)):
                raise Broken(
                    f"job {job} has not one submit and one final event in the user log: {codes[job]}"
                )
