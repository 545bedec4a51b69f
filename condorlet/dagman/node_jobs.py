"""Makes a node's jobs: its submit description, with its VARS and what DAGMan gives every node."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import quote

from condorlet.classad import ClassAd, unparse
from condorlet.client.requests import submit_parts
from condorlet.dagman.nodes_log import EVENT_MASK, nodes_log_path
from condorlet.dagman.scripted import NodeScripts
from condorlet.dagman.state import DagState
from condorlet.dagman.submission import attribute_line, prepare_dag
from condorlet.errors import InputError, Place
from condorlet.lang.config import Config
from condorlet.lang.dag.graph import Graph, Inline, Node
from condorlet.lang.dag.options import Options
from condorlet.lang.dag.settings import Settings, with_own_file
from condorlet.lang.macros import escaped
from condorlet.lang.submit import Description, read_submit
from condorlet.lang.text import trim
from condorlet.model.dag.progress import TRY_ATTRIBUTE, Progress
from condorlet.proto.schedd_pb2 import SubmitPart

_HAS_QUEUE = re.compile(r"(?aim)^[ \t]*queue(?:[ \t]+[^=\s]|[ \t]*$)")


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
    if retry > node.retries:  # DAGMAN_PUT_FAILED_JOBS_ON_HOLD
        given["hold"] = "true"
    if graph.outgoing[node.name] and settings.hold_claim_time > 0:
        given["keep_claim_idle"] = settings.hold_claim_time
    if names := settings.machine_attributes:
        given["job_machine_attrs"] = ",".join(names)
        given["job_ad_information_attrs"] = ",".join(
            [*(f"MachineAttr{name}0" for name in names), "DAGNodeName"]
        )
    after: list[str] = []
    before = [f"{name} = {escaped(str(value))}" for name, value in given.items()]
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
        self.log = nodes_log_path(settings.nodes_log, options, manager)

    def describe(self, dag: DagState, node: Node, now: float) -> Description:
        """The submit description of the node's present try. Raises InputError."""
        state, folder = dag.progress[node.name], self._cwd / node.folder
        dag_values = int(dag.status), dag.shown["failed"], self._manager.integer("ClusterId")
        before, after = node_macros(dag.graph, node, self._settings, state.retry, *dag_values)
        source: Path | str
        if isinstance(node.source, Inline):
            source, name = inline_text(node.source), _inline_name(node.source)
        elif node.kind == "SUBDAG" and not (self._settings.writes_subdag_submits or self._options.files_dir):
            source = Path(f"{node.source}.condor.sub")
            name = os.path.join(node.folder, source)
        elif node.kind == "SUBDAG":
            job = prepare_dag(
                self._subdag_options(node, state),
                with_own_file(self._config, self._environ),
                cwd=folder,
                environ=self._environ,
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
            definitions=[*self._defaults(dag.graph, node, state), *before],
            appended=[*self._dagman_attributes(node, state), *after],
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

    def _defaults(self, graph: Graph, node: Node, state: Progress) -> Iterator[str]:
        """The lines that a node inherits from its manager, and that its own file may override."""
        for attribute, command in (
            ("AcctGroup", "accounting_group"),
            ("AcctGroupUser", "accounting_group_user"),
            ("JobBatchName", "batch_name"),
            ("JobBatchId", "batch_id"),
        ):
            if value := self._manager.string(attribute):
                yield _definition(command, escaped(value))
        yield attribute_line("DAGParentNodeNames", graph.parent_list(node.name))
        if self._settings.record_retry and state.retry:
            yield attribute_line("DAGManNodeRetry", state.retry)
        for name in self._settings.inherited:
            prefixed = self._settings.inherited_prefix + name
            # A sub-DAG's manager is a node, so it has them with the prefix.
            if (own := prefixed if "DAGManJobId" in self._manager else name) in self._manager:
                yield f"My.{prefixed} = {escaped(unparse(self._manager[own]))}"

    def _dagman_attributes(self, node: Node, state: Progress) -> Iterator[str]:
        attributes: dict[str, str | int] = {
            "DAGManJobId": self._manager.integer("ClusterId"),
            "DAGNodeName": node.name,
            "DAGManNodesLog": str(self.log),
            "DAGManNodesMask": EVENT_MASK,
            "SubmitEventNotes": f"DAG Node: {node.name}",
            "JobSubmitMethod": 1,
        }
        if state.retry and self._options.numbers_tries:
            attributes[TRY_ATTRIBUTE] = state.retry + 1
        if node.kind == "SERVICE":
            attributes["DAGLifetimeJob"] = True
        if node.kind == "PROVISIONER" and self._scripts and not self._scripts.has_outcomes(node):
            attributes["ProvisionerState"] = 2  # which its program is assumed to set
        yield from (attribute_line(name, value) for name, value in attributes.items())
        if self._settings.suppress_job_logs:
            yield "log ="
        if self._settings.suppress_notification:
            yield "notification = never"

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
            do_rescue_from=own.do_rescue_from,
            suppress_notification=own.suppress_notification,
            notification=own.notification,
            numbers_tries=own.numbers_tries,
            use_dag_dir=own.use_dag_dir,
            outfile_dir=own.outfile_dir and str(self._cwd / own.outfile_dir),
            files_dir=files_dir,
            force=own.force and not state.retry,
            update_submit=True,
            import_env=own.import_env,
            include_env=own.include_env,
            insert_env=own.insert_env,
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
