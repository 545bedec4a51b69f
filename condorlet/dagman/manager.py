"""condor_dagman's work: it carries out `DagState`'s decisions, as a process or in a simulated pool.

Each round reads job events, lets the state decide, writes the journal, and only then acts. A cluster's id
is in the journal before its jobs are submitted, and the schedd takes an id once. So whenever a manager dies,
the next one finds out what became of each submit, and makes none twice.
"""

import asyncio
import functools
import math
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from condorlet.classad import ClassAd, decode
from condorlet.dagman import reports
from condorlet.dagman.beside_outcomes import ScriptsBesideOutcomes
from condorlet.dagman.metrics import metrics
from condorlet.dagman.node_cluster import NodeCluster
from condorlet.dagman.node_jobs import NodeJobs, located
from condorlet.dagman.nodes_log import NodesLog, logged_endings
from condorlet.dagman.recovery import ended_jobs, recovered_state
from condorlet.dagman.rescue import Rescues
from condorlet.dagman.schedd_calls import ScheddCalls
from condorlet.dagman.scripted import NodeScripts
from condorlet.dagman.scripts import PlayedScripts, RealScripts
from condorlet.dagman.state import DagState
from condorlet.dagman.status_files import StatusFiles
from condorlet.errors import CondorletError, InputError
from condorlet.lang.codes import JobStatus
from condorlet.lang.config import Config
from condorlet.lang.dag.graph import Node
from condorlet.lang.dag.loading import fatal_doubts, load_dag
from condorlet.lang.dag.options import Options
from condorlet.lang.dag.settings import with_limits_of, with_own_file
from condorlet.lang.submit import Description
from condorlet.lang.text import words
from condorlet.model.dag.commands import ANSWERED, Command
from condorlet.model.dag.journal import DagJournal, End, Header, RunRecord
from condorlet.model.dag.progress import DagStatus, Halt, Progress, stage_words
from condorlet.model.outcomes import NODES_ATTRIBUTE
from condorlet.proto import services
from condorlet.proto.internal.nodejobs_pb2 import FollowReply
from condorlet.proto.schedd_pb2 import SubmitPart
from condorlet.proto.text import from_field
from condorlet.runtime.rpc.errors import Refused

if TYPE_CHECKING:
    from condorlet.dagman.spooler import NodeSpooler

_NODES_PER_ROUND = 50


class ManagerContext(NamedTuple):
    schedd: services.Schedd
    node_jobs: services.NodeJobs
    config: Callable[[], Config]
    """Reads the pool's config."""
    environ: Mapping[str, str]
    is_simulated: bool = False
    spooler: "NodeSpooler | None" = None
    """For a manager that runs in a shadow: what sends its nodes' files."""


def nodes_log_of(record: RunRecord, options: Options, cwd: Path) -> Path:
    return cwd / (record.header.nodes_log or options.file("nodes.log"))


class Manager:
    """One run of a DAG, whose lock is held. `record` is the journal of the last run, if there was one."""

    def __init__(
        self,
        job: ClassAd,
        options: Options,
        context: ManagerContext,
        schedd: ScheddCalls,
        record: RunRecord | None,
        is_own: bool,
        now: float,
    ) -> None:
        self.now = now
        self._job = job
        self._options = options
        self._schedd = schedd
        self._cwd = cwd = Path(job.string("Iwd"))
        own, config = record if is_own else None, context.config()
        graph, _, settings = load_dag(options, with_own_file(config, context.environ), cwd)
        self._settings = settings = with_limits_of(job, settings)
        self._rescues = Rescues(options, settings, cwd)
        rescue = own.header.rescue if own else self._rescues.to_run()
        # This run may since have written over its save point file, and the journal has all that was in it.
        if (source := self._rescues.source(rescue)) and not (own and (own.end or options.save_file)):
            graph = self._rescues.applied(source, graph)
        parent, cluster = job.integer("DAGManJobId"), job.integer("ClusterId")
        batch = {"JobBatchName": f"{os.path.basename(options.dags[0])}+{cluster}"}
        batch["JobBatchId"] = f"{cluster}.{job.integer('ProcId')}"
        self._batch = {name: value for name, value in batch.items() if name not in job}
        job.update(self._batch)
        self._end = own.end if own else None
        self._next_rescue = own.rescue if own else 0
        self._has_rescued = False
        scripts = NodeScripts.of(job) if context.is_simulated or NODES_ATTRIBUTE in job else None
        self._jobs = NodeJobs(job, options, settings, config, context.environ, scripts)
        subdags = [name for name, node in graph.nodes.items() if node.kind == "SUBDAG"]
        self._header = Header(
            job.string("GlobalJobId"), cluster, parent, rescue, subdags, str(self._jobs.log)
        )
        halt = next((Halt(DagStatus.ERROR, 1, doubt) for doubt in fatal_doubts(graph, settings)), None)
        if own:
            self._dag = DagState(graph, settings, own.latest(), own.halt)
            self._dag.jobs[JobStatus.COMPLETED] += ended_jobs(own, graph)
        elif record:
            log, is_recovery = nodes_log_of(record, options, cwd), options.do_recovery
            self._dag = recovered_state(record, graph, settings, log, parent, halt, is_recovery=is_recovery)
        else:
            self._dag = DagState(graph, settings, {}, halt)
        if scripts:
            self._dag.is_assumed = lambda node: node.kind != "SUBDAG" and not scripts.has_outcomes(node)
        self._scripts = PlayedScripts(scripts) if scripts else RealScripts(cwd, context.environ, cluster)
        if scripts and scripts.are_real:
            self._scripts = ScriptsBesideOutcomes(
                scripts, cwd, context.environ, cluster, context.is_simulated
            )
        self._status_files = StatusFiles(self._dag, options.dags, cwd)
        self._warned: set[str] = set()
        self._node_table: list[str] = []
        self._job_table_at = now + (settings.job_table_interval or math.inf)
        self._is_halted = own is not None and job.integer("DAG_Status") == DagStatus.HALTED
        self._is_paused = False
        self._answer: dict[str, str] = {}
        self._journal = DagJournal(cwd / options.file("journal"), durable=not context.is_simulated)
        changes, self._dag.changes = self._dag.changes, []
        if own:
            self._journal.resume(own)
            self._journal.add(now, changes, self._dag.halt)
        else:
            if options.do_rescue_from or options.rescue_file:
                self._rescues.retire_after(rescue)
            self._journal.begin(self._header, now, [*self._dag.initial, *changes], self._dag.halt)
            self._jobs.log.write_bytes(b"")
        steps = {name: [(now, state)] for name, state in self._dag.initial}
        schedd.publisher.begin(options.dags, graph, steps | own.steps if own else steps)
        self._nodes_log = NodesLog(self._jobs.log)
        origin = (
            f"Running rescue DAG {rescue} of" if rescue else f"Loading {source} for" if source else "Starting"
        )
        origin = "Recovering" if own or (record and options.do_recovery) else origin
        self._write_log(f"{origin} {' '.join(options.dags)}, as job {cluster}")
        self._warn(graph.extras.warnings)
        self._log_changes(changes)

    async def run(self) -> int:
        dag, wake_at = self._dag, 0.0
        self._schedd.forget()
        while dag.exit_code is None:
            for reply in await self._wait_while_paused(await self._wait_for_events(wake_at)):
                self._apply_events(reply)
            self._check_halt_file()
            has_more = await self._act()
            if self._status_files.wake_at <= self.now:
                self._write_status_files()
            wake_times = dag.wake_at, self._scripts.wake_at, self._status_files.wake_at
            wake_at = 0.0 if has_more else min(wake_times)
        return await self._finish(dag.exit_code)

    async def _wait_for_events(self, wake_at: float) -> FollowReply:
        dag, has_ended = self._dag, self._scripts.has_ended
        counts = self._attributes()
        if wake_at > self.now and not has_ended.is_set():
            call = asyncio.create_task(self._schedd.follow(dag.in_queue, counts, wake_at))
            script = asyncio.create_task(has_ended.wait())
            try:
                await asyncio.wait([call, script], return_when=asyncio.FIRST_COMPLETED)
                if call.done():
                    return call.result()
            finally:
                call.cancel()
                script.cancel()
        return await self._schedd.follow(dag.in_queue, counts, 0)

    async def _wait_while_paused(self, reply: FollowReply) -> list[FollowReply]:
        """Obey the reply's command. Returns the reply, and any more that come before a pause is over."""
        replies = [reply]
        self._obey(reply)
        while self._is_paused and not reply.removed:
            reply = await self._schedd.follow(self._dag.in_queue, self._attributes(), math.inf)
            self._obey(reply)
            if reply.jobs or reply.gone or reply.unsubmitted or reply.removed or not self._is_paused:
                replies.append(reply)
        return replies

    def _obey(self, reply: FollowReply) -> None:
        if (
            not reply.command.json
            or (command := decode(reply.command.json)).string("Id") in self._answer.values()
        ):
            return
        self.now, self._answer = reply.now, {ANSWERED: command.string("Id")}
        match command.integer("DagCommand"):
            case Command.HALT:
                is_pause = command.boolean("IsPause")
                self._is_paused |= is_pause
                self._is_halted |= not is_pause
                why = (reason := command.string("HaltReason")) and f": {' '.join(words(reason))}"
                self._write_log(f"DAG is {'paused' if is_pause else 'halted'} by a command{why}")
            case Command.RESUME:
                self._is_paused = self._is_halted = False
                self._dag.resume()
                self._write_log("DAG is resumed")
            case Command.SET_THROTTLES:
                self._settings = with_limits_of(command, self._settings)
                self._dag.set_limits(self._settings)
                self._write_log("DAG has new limits")

    def _attributes(self) -> dict[str, int | str]:
        return {**reports.ad_counts(self._dag, self._settings), **self._batch, **self._answer}

    def _apply_events(self, reply: FollowReply) -> None:
        dag, self.now = self._dag, reply.now
        if reply.removed:
            dag.removed()
        for cluster in reply.unsubmitted:
            if cluster in dag.in_queue:
                dag.unsent(cluster, self.now)
        for job in reply.jobs:
            reason = from_field(job.reason)
            if job.is_provisioned:
                dag.provisioned(job.job.cluster)
            dag.job_changed(
                job.job.cluster, job.job.proc, job.status, job.result, job.holds, job.runs, reason
            )
            if job.status == JobStatus.HELD and (queued := dag.in_queue.get(job.job.cluster)):
                self._write_log(
                    f"Job {job.job.cluster}.{job.job.proc} of node {queued.node.name} is held: {reason}"
                )
        if gone := [cluster for cluster in reply.gone if cluster in dag.in_queue]:
            # The history may have been too short for them.
            missed = {id: dag.in_queue[id].node.name for id in gone if id in self._schedd.missed}
            for ending in logged_endings(self._jobs.log, missed):
                dag.job_changed(*ending, runs=1)
            for cluster in gone:
                dag.cluster_gone(cluster)
        for node, when, result, note in self._scripts.ended(self.now):
            dag.script_ended(node, when, result, self.now, note)
        if reply.jobs:
            self._status_files.changed()

    def _check_halt_file(self) -> None:
        """As in HTCondor, deleting the file does not undo the halt."""
        if not self._is_halted and os.path.exists(self._cwd / (name := self._options.halt_file)):
            self._is_halted = True
            self._write_log(f"DAG is halted by {name}: no PRE script starts, and no node is submitted")
        if self._is_halted:
            self._dag.pause()

    async def _act(self) -> bool:
        """Submit, start and remove what is due. Returns whether more may be due at once."""
        dag = self._dag
        submits, is_full = await self._prepare_submits()
        scripts = list(iter(lambda: dag.next_script(self.now), None))
        self._record()
        # As in HTCondor, the FINAL node finds the rescue file there.
        if dag.is_at_final and not self._has_rescued:
            self._write_rescue()
        self._scripts.kill_unwanted(dag)
        for node, when in scripts:
            self._scripts.start(dag, node, when, self.now)
        answers = await self._schedd.submit(submits)
        for parts, answer in zip(submits, answers, strict=True):
            if isinstance(answer, Refused):
                self._write_log(
                    f"The schedd refuses node {dag.in_queue[parts[0].cluster].node.name}: {answer}"
                )
                dag.unsent(parts[0].cluster, self.now, str(answer))
            else:
                self._warn(list(map(from_field, answer.warnings)))
        by_reason: dict[str, list[int]] = {}
        while dag.removals:
            cluster, reason = dag.removals.pop()
            by_reason.setdefault(reason, []).append(cluster)
        if by_reason:
            self._record()
        for reason, clusters in by_reason.items():
            await self._schedd.remove(clusters, reason)
        return is_full or any(isinstance(answer, Refused) for answer in answers)

    async def _prepare_submits(self) -> tuple[list[list[SubmitPart]], bool]:
        """This round's submits, and whether there may be more to make at once."""
        dag = self._dag
        counted: list[NodeCluster] = []
        faults: list[tuple[Node, str]] = []
        described: list[tuple[Node, Description]] = []
        while cluster := dag.next_resend(self.now):
            node = dag.in_queue[cluster].node
            if isinstance(made := self._describe(node), str):
                faults.append((node, made))
            else:
                dag.resized(cluster, made.cluster_sizes[0])
                described.append((node, made))
        while len(counted) + len(faults) < _NODES_PER_ROUND and (ready := dag.next_node(self.now)):
            if isinstance(made := self._describe(ready), str):
                faults.append((ready, made))
                break  # it is dealt with last, since it may abort the DAG
            if ready.kind == "PROVISIONER" and made.cluster_sizes[0] > 1:
                dag.fail(f"the PROVISIONER {ready.name} has more than one job", is_abrupt=True)
                break
            counted.append(dag.new_cluster(ready, made.cluster_sizes[0]))
            described.append((ready, made))
        for queued, cluster in zip(counted, await self._schedd.reserve(len(counted)), strict=True):
            dag.reserved(queued, cluster)
        submits = []
        for node, description in described:
            if dag.progress[node.name].stage != "queued":
                continue
            try:
                make = functools.partial(self._jobs.parts, description, node, dag.progress[node.name])
                spooler = self._schedd.spooler
                submits.append(spooler.parts(description, make) if spooler else make())
            except InputError as error:
                faults.append((node, str(located(error, node, self._cwd))))
        for node, fault in faults:
            dag.not_submitted(node, fault)
        self._warn(list(self._jobs.warnings))
        self._jobs.warnings.clear()
        return submits, len(counted) >= _NODES_PER_ROUND or bool(faults)

    def _describe(self, node: Node) -> Description | str:
        """The node's submit description, or else the message that says what is wrong with it."""
        try:
            return self._jobs.describe(self._dag, node, self.now)
        except CondorletError as error:
            return str(located(error, node, self._cwd) if isinstance(error, InputError) else error)

    def _record(self) -> None:
        dag = self._dag
        events, saves, changes = dag.events, dag.saves, dag.changes
        dag.events, dag.saves, dag.changes = [], [], []
        # These come first, since a manager that dies before the journal is written does them again.
        self._nodes_log.add(events, self.now)
        for node, progress in saves:
            try:
                self._rescues.save(node, dag.graph, progress, self.now)
            except OSError as error:
                self._warn([f"cannot write {error.filename}: {error.strerror}."])
        self._journal.add(self.now, changes, dag.halt)
        self._log_changes(changes)

    def _log_changes(self, changes: Sequence[tuple[str, Progress]]) -> None:
        self._schedd.publisher.changed(self.now, changes, self._dag.halt)
        lines = [f"Node {name} is {stage_words(now.stage)}: {now.why}" for name, now in changes]
        if (table := reports.node_table(self._dag)) != self._node_table:
            self._node_table = table
            lines += table
        if self._job_table_at <= self.now:
            self._job_table_at = self.now + self._settings.job_table_interval
            lines += reports.job_table(self._dag)
        self._write_log(*lines)
        if changes:
            self._status_files.changed()

    async def _finish(self, code: int) -> int:
        """Write the DAG's last files. A restarted manager can repeat all of this, to the same effect."""
        dag = self._dag
        self._record()
        if code or not self._has_rescued:
            self._write_rescue()
        if self._end is None:
            self._end = End(code, self._job.integer("NumJobCompletions"))
            self._journal.add(self.now, (), dag.halt, end=self._end)
        self._write_status_files()
        if not (dag.halt and dag.halt.is_abrupt):
            began = self._job.number("JobStartDate", self.now)
            text = metrics(dag, self._header, began, self.now, self._settings)
            (self._cwd / self._options.file("metrics")).write_text(text)
        if dag.halt and dag.halt.status == DagStatus.ERROR:
            self._write_log(f"ERROR: {dag.halt.why}")
        self._write_log(*["All jobs Completed!"] * (not code))
        if any(state.left_at == "queued" for state in dag.progress.values()):
            await self._remove_remaining_jobs(code)
        self._schedd.publisher.ended(self._end.exit_code)
        await self._schedd.report_end(self._attributes())
        return self._end.exit_code

    async def _remove_remaining_jobs(self, code: int) -> None:
        """As in HTCondor, running jobs are left to the schedd, which removes them as the manager ends."""
        jobs = f"DAGManJobId =?= {self._header.cluster}"
        if code <= 2 and self._job.string("OtherJobRemoveRequirements") == jobs:
            jobs += " && JobStatus != 2"
        await self._schedd.remove_all(jobs, self._dag.removal_reason)

    def _write_rescue(self) -> None:
        """Write the run's one rescue file. Its number is journalled first, so it can be written again."""
        dag = self._dag
        if not dag.has_failed or (dag.halt and dag.halt.is_abrupt):
            return
        if not self._next_rescue:
            self._next_rescue = self._rescues.to_write()
            self._journal.add(self.now, (), dag.halt, rescue=self._next_rescue)
        if self._next_rescue:
            self._write_log(f"Writing Rescue DAG to {self._rescues.name(self._next_rescue)}...")
            self._rescues.write(self._next_rescue, dag.graph, dag.progress, self.now)
        self._has_rescued = True

    def _write_status_files(self) -> None:
        try:
            self._status_files.write(self.now)
        except OSError as error:
            self._status_files.wake_at = math.inf
            self._warn([f"cannot write {error.filename}: {error.strerror}."])

    def _warn(self, warnings: Sequence[str]) -> None:
        self._write_log(*(reports.warning_line(text) for text in warnings if text not in self._warned))
        self._warned.update(warnings)

    def _write_log(self, *lines: str) -> None:
        reports.add_to_log(self._cwd / self._options.file("dagman.out"), self.now, lines)
