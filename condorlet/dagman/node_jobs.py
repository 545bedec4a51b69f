"""Makes a node's jobs: its submit description, with its VARS and what DAGMan gives every node."""

import contextlib
import os
import re
from collections.abc import Container, Iterator, Mapping
from pathlib import Path
from urllib.parse import quote

from condorlet.classad import ClassAd
from condorlet.client.requests import submit_parts
from condorlet.dagman.scripted import NodeScripts
from condorlet.dagman.state import DagState
from condorlet.dagman.submission import attribute_line, literal_text, prepare_dag
from condorlet.errors import CondorletError, InputError, Place
from condorlet.lang.codes import JobStatus
from condorlet.lang.config import Config
from condorlet.lang.dag.graph import Graph, Inline, Node
from condorlet.lang.dag.options import Options
from condorlet.lang.dag.settings import Settings
from condorlet.lang.submit import Description, read_submit
from condorlet.lang.text import trim
from condorlet.model.dag.progress import JOB_REMOVED, TRY_ATTRIBUTE, Progress
from condorlet.model.userlog.event_ads import event_attributes
from condorlet.model.userlog.event_types import JobEventType
from condorlet.model.userlog.reader import Event, UserLog
from condorlet.proto.schedd_pb2 import SubmitPart

_HAS_QUEUE = re.compile(r"(?aim)^[ \t]*queue(?:[ \t]+[^=\s]|[ \t]*$)")
_STARTS_AND_ENDS = (JobEventType.SUBMIT, JobEventType.JOB_TERMINATED, JobEventType.JOB_ABORTED)


def node_macros(
    graph: Graph,
    node: Node,
    settings: Settings,
    retry: int,
    status: int = 0,
    failed: int = 0,
    manager: int = 1,
) -> tuple[list[str], list[str]]:
    """The lines to read before a node's submit file, and those to read after it."""
    given = {"JOB": node.name, "RETRY": retry, "DAG_STATUS": status}
    given |= {
        "FAILED_COUNT": failed,
        "DAG_PARENT_NAMES": graph.parent_list(node.name),
        "DAGManJobId": manager,
        "dag_node_name": node.name,
    }
    if priority := node.priority + settings.priority:
        given["priority"] = priority
    after: list[str] = []
    before = [f"{name} = {literal_text(str(value))}" for name, value in given.items()]
    for name, value, _, append in node.variables:
        is_appended = settings.append_vars if append is None else append
        (after if is_appended else before).append(_definition(name, value))
    return before, after


def _definition(name: str, value: str) -> str:
    """A macro's line, guarded so that a backslash at the end of its value does not continue it."""
    return f"{name} = {value}" + "$(DAG_NOTHING:)" * trim(value).endswith("\\")


def first_queue_only(description: Description) -> Description:
    """DAGMan reads no further than a node's first queue statement."""
    statements = description.statements
    first, *others = statements.batches
    if not others:
        return description
    statements.batches, statements.clusters = [first], [[first]] if first.queue.size else []
    why = "as in HTCondor, a DAG's node takes only its first queue statement, so this one queues nothing."
    statements.macros.warn(others[0].queue.place, why)
    return Description(statements, description.submission)


def inline_text(inline: Inline) -> str:
    return inline.text if _HAS_QUEUE.search(inline.text) else f"{inline.text}\nqueue"


class NodeJobs:
    def __init__(
        self,
        manager: ClassAd,
        options: Options,
        settings: Settings,
        config: Config,
        environ: Mapping[str, str],
        scripts: NodeScripts | None,
    ) -> None:
        self.warnings: dict[str, None] = {}
        """The warnings so far, each once. The manager takes them and clears this."""
        self._manager = manager
        self._options = options
        self._settings = settings
        self._config = config
        self._submit_config = config.scoped("SUBMIT")
        self._environ = environ
        self._scripts = scripts
        self._cwd = Path(manager.string("Iwd"))
        self.log = self._cwd / options.file("nodes.log")

    def describe(self, dag: DagState, node: Node, now: float) -> Description:
        """The submit description of the node's present try. Raises InputError."""
        state, folder = dag.progress[node.name], self._cwd / node.folder
        dag_values = int(dag.status), dag.stages["failed"], self._manager.integer("ClusterId")
        before, after = node_macros(dag.graph, node, self._settings, state.retry, *dag_values)
        source: Path | str
        if isinstance(node.source, Inline):
            source, name = inline_text(node.source), _inline_name(node.source)
        elif node.kind == "SUBDAG":
            job = prepare_dag(
                self._subdag_options(node, state), self._config, cwd=folder, environ=self._environ
            )
            source, name = job.text, job.file
            self.warnings |= dict.fromkeys(job.warnings)
        else:
            source, name = Path(node.source), os.path.join(node.folder, node.source)
        description = read_submit(
            source,
            self._submit_config,
            cwd=Path(os.path.normpath(folder)),
            environ=self._environ,
            owner=self._manager.string("Owner"),
            now=now,
            name=name,
            definitions=[*self._defaults(), *before],
            appended=[*after, *self._dagman_attributes(dag.graph, node, state)],
            check_files=False,
            scripted=self._scripts is not None and node.kind != "SUBDAG",
        )
        description = first_queue_only(description)
        if not (sizes := description.cluster_sizes):
            raise InputError(Place(name), "no job is queued, and a DAG's node is one cluster")
        if sizes[0] > 1 and self._settings.one_job_a_node:
            raise InputError(
                Place(name), f"{sizes[0]} jobs are queued, and DAGMAN_PROHIBIT_MULTI_JOBS is true"
            )
        return description

    def parts(self, description: Description, node: Node, state: Progress) -> list[SubmitPart]:
        """Raises InputError."""
        script = self._scripts.for_job(node, state) if self._scripts and node.kind != "SUBDAG" else ()
        parts = list(submit_parts(description.clusters(lambda: state.cluster), script))
        # A node's VARS are often meant for other nodes' files.
        self.warnings |= dict.fromkeys(text for text in description.warnings if "was unused by" not in text)
        return parts

    def _defaults(self) -> Iterator[str]:
        """The lines that a node inherits from its manager, and that its own file may override."""
        for attribute, command in (
            ("AcctGroup", "accounting_group"),
            ("AcctGroupUser", "accounting_group_user"),
            ("JobBatchName", "batch_name"),
            ("JobBatchId", "batch_id"),
        ):
            if value := self._manager.string(attribute):
                yield _definition(command, literal_text(value))

    def _dagman_attributes(self, graph: Graph, node: Node, state: Progress) -> Iterator[str]:
        manager, settings = self._manager, self._settings
        attributes: dict[str, str | int] = {
            "DAGManJobId": manager.integer("ClusterId"),
            "DAGNodeName": node.name,
            "DAGParentNodeNames": graph.parent_list(node.name),
            "SubmitEventNotes": f"DAG Node: {node.name}",
            "JobSubmitMethod": 1,
            **({TRY_ATTRIBUTE: state.retry + 1} if state.retry else {}),
        }
        if node.kind == "SUBDAG":  # whose description names a batch of its own
            batch = ("JobBatchName", "JobBatchId")
            attributes |= {name: manager.string(name) for name in batch if name in manager}
        if settings.record_retry:
            attributes["DAGManNodeRetry"] = state.retry
        yield from (attribute_line(name, value) for name, value in attributes.items())
        yield attribute_line("DAGManNodesLog", str(self.log))
        if settings.suppress_job_logs and node.kind != "SUBDAG":
            yield "log ="

    def _subdag_options(self, node: Node, state: Progress) -> Options:
        """The options of a sub-DAG's manager. A retry is never forced, so it uses the rescue file."""
        own, files_dir = self._options, ""
        if own.files_dir:
            files_dir = str(self._cwd / own.files_dir / f"{quote(os.fsencode(node.name), safe='+')}.subdag")
            os.makedirs(files_dir, exist_ok=True)
        return Options(
            (str(node.source),),
            priority=node.priority + self._settings.priority or None,
            auto_rescue=own.auto_rescue,
            always_run_post=own.always_run_post,
            use_dag_dir=own.use_dag_dir,
            outfile_dir=own.outfile_dir and str(self._cwd / own.outfile_dir),
            files_dir=files_dir,
            force=own.force and not state.retry,
            update_submit=True,
            # By name, since a site may forbid `getenv = true`.
            include_env=tuple(filter(str.isidentifier, self._environ)),
            append=() if self._scripts is None else (self._scripts.within(node).line(),),
            dagman=self._manager.string("Cmd"),
        )


def _inline_name(inline: Inline) -> str:
    return f"the description at {inline.place}"


def misplaced(node: Node, cwd: Path) -> str:
    """Advice for a node whose file is missing only because the DAG was started from another folder."""
    home = os.path.dirname(node.place.source)
    if isinstance(node.source, Inline) or (cwd / node.folder / node.source).exists():
        return ""
    is_there = (cwd / home / node.folder / node.source).exists()
    return f"A DAG's paths start from where it is submitted. Run it from {home}." if is_there else ""


def located(error: InputError, node: Node, cwd: Path) -> InputError:
    """The error, placed at its line in the DAG file if it is in an inline description or in VARS."""
    inline, place = node.source, error.place
    if isinstance(inline, Inline) and place and place.source == _inline_name(inline):
        return InputError(Place(inline.place.source, inline.place.line + place.line), error.cause, error.fix)
    if place and place.source == "the command line":
        return InputError(node.variables[0].place if node.variables else node.place, error.cause, error.fix)
    return InputError(place, error.cause, error.fix or misplaced(node, cwd))


def logged_endings(log: Path, nodes: Mapping[int, str]) -> list[tuple[int, int, JobStatus, int]]:
    """From the nodes' log, the cluster, proc, status and result of each job that has ended.

    `nodes` has the clusters that are wanted, each with its node's name. After a restore from a backup, the
    log may also tell of earlier jobs with the same numbers.
    """
    endings: dict[tuple[int, int], tuple[JobStatus, int]] = {}
    of_other_nodes: set[tuple[int, int]] = set()
    for event, ad in _starts_and_ends(log, nodes) if nodes else ():
        job = event.cluster, event.proc
        if event.kind == JobEventType.SUBMIT:
            endings.pop(job, None)
            name = ad.string("LogNotes").partition("DAG Node: ")[2]
            (of_other_nodes.add if name not in ("", nodes[event.cluster]) else of_other_nodes.discard)(job)
        elif event.kind == JobEventType.JOB_ABORTED:
            endings.setdefault(job, (JobStatus.REMOVED, JOB_REMOVED))
        elif "ReturnValue" in ad or "TerminatedBySignal" in ad:
            endings[job] = JobStatus.COMPLETED, ad.integer("ReturnValue", -ad.integer("TerminatedBySignal"))
    return [(*job, *ending) for job, ending in endings.items() if job not in of_other_nodes]


def _starts_and_ends(log: Path, clusters: Container[int]) -> Iterator[tuple[Event, ClassAd]]:
    """The clusters' submit, terminate and abort events, as far as the log can be read."""
    with contextlib.suppress(CondorletError, OSError), UserLog(str(log)) as reader:
        for event in reader.new_events():
            if event.kind in _STARTS_AND_ENDS and event.cluster in clusters and event.proc >= 0:
                yield event, event_attributes(event)
