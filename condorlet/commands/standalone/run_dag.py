"""Follows the DAG of `condorlet run` until it has ended, or can get no further."""

import itertools
import sys
import time
from collections.abc import Iterable, Iterator

from condorlet.classad import ClassAd, decode
from condorlet.client.client import Client
from condorlet.client.diagnosis import dag_story, dead_end
from condorlet.client.requests import job_query
from condorlet.commands.standalone.run_report import Report
from condorlet.model.dag.progress import TRY_ATTRIBUTE
from condorlet.model.job_terms import is_dag_manager
from condorlet.model.story import tell
from condorlet.proto.common_pb2 import JobId
from condorlet.runtime.rpc.errors import Refused

_NODES_SHOWN = 40
_SHORTEST_PAUSE, _PAUSE_FACTOR = 0.05, 4
_NODES_JOBS = job_query(["ClusterId", "Cmd", "JobUniverse"], constraint="DAGNodeName isnt undefined")


def _nodes_jobs(ads: Iterable[ClassAd]) -> Iterator[JobId]:
    for ad in ads:
        if not is_dag_manager(ad):
            yield JobId(cluster=ad.integer("ClusterId"), proc=ad.integer("ProcId"))


class DagWatch:
    """Polls a DAG's manager, and reports its nodes' attempts."""

    def __init__(self, client: Client, report: Report, manager: int) -> None:
        self._client = client
        self._report = report
        self._manager = JobId(cluster=manager)
        self._gone: set[tuple[int, int]] = set()
        self._subdags: dict[int, tuple[str, str]] = {}
        """The place of each sub-DAG, by its manager's cluster."""

    def until_finished(self) -> bool:
        """Report until the DAG has ended, or can get no further. Returns whether it succeeded."""
        stuck = None
        while True:
            began = time.monotonic()
            record = self._client.story(self._manager)
            ad = decode(record.ad.json)
            for job in self._client.retry(lambda: list(self._newly_gone()))[::-1]:
                self._report_attempts(job)
            running, idle, held = (ad.integer(f"DAG_Jobs{word}") for word in ("Running", "Idle", "Held"))
            done = sum(ad.integer(f"DAG_Nodes{word}") for word in ("Done", "Failed", "Futile"))
            self._report.progress(running=running, idle=idle, held=held, done=done)
            # The verdict counts only if it stands at two polls.
            earlier, stuck = stuck, dead_end(self._client, self._manager, record)
            if not record.in_queue or (stuck and stuck == earlier):
                break
            time.sleep(max(_SHORTEST_PAUSE, _PAUSE_FACTOR * (time.monotonic() - began)))
        for job in _nodes_jobs(self._client.query_all(_NODES_JOBS)):
            self._report_attempts(job)  # such as one that is held for good
        story = dag_story(self._client, record)
        self._report.conclude_with(story.text(_NODES_SHOWN) if story else str(tell(record)))
        if stuck:
            self._report.stuck("The DAG", stuck)
            print(f"The DAG {stuck}", file=sys.stderr)
        return not record.in_queue and tell(record).failure is None

    def _newly_gone(self) -> Iterator[JobId]:
        """The nodes' jobs that have left the queue since the last poll, the latest first."""
        jobs = _nodes_jobs(self._client.history(_NODES_JOBS))
        return itertools.takewhile(lambda job: (job.cluster, job.proc) not in self._gone, jobs)

    def _report_attempts(self, job: JobId) -> None:
        self._gone.add((job.cluster, job.proc))
        record = self._client.story(job)
        node, tries = self._place_of(decode(record.ad.json))
        for attempt in tell(record).attempts:
            if attempt.ending:
                self._report.attempt(node + f".{job.proc}" * bool(job.proc), attempt, tries)

    def _place_of(self, job: ClassAd) -> tuple[str, str]:
        """A job's node and try. In a sub-DAG, those of the sub-DAG's own node come first: `S+X`, `2+1`."""
        node, tries = job.string("DAGNodeName"), str(job.integer(TRY_ATTRIBUTE, 1))
        if (manager := job.integer("DAGManJobId")) in (0, self._manager.cluster):
            return node, tries
        if manager not in self._subdags:
            try:
                self._subdags[manager] = self._place_of(
                    decode(self._client.story(JobId(cluster=manager)).ad.json)
                )
            except Refused:  # the history has dropped it
                return node, tries
        outer_node, outer_tries = self._subdags[manager]
        return f"{outer_node}+{node}", f"{outer_tries}+{tries}"
