"""The manager's own job: its submit description, and the files that must be in order before it is queued."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from condorlet.classad import unparse
from condorlet.client.folder import PoolFolder
from condorlet.dagman.locking import locked, still_queued, still_queued_error
from condorlet.dagman.rescue import Rescues
from condorlet.errors import CondorletError, InputError
from condorlet.lang.config import Config
from condorlet.lang.dag.graph import Graph
from condorlet.lang.dag.options import Options
from condorlet.lang.dag.reader import read_dag
from condorlet.lang.dag.settings import dag_config, read_settings
from condorlet.lang.macros import read_text
from condorlet.lang.submit.arguments import QuotingError, join_words, read_environment, write_environment
from condorlet.model.dag.journal import Header, read_journal
from condorlet.proto.schedd_pb2 import JobQuery

_GETENV = "CONDOR_CONFIG,_CONDOR_*,PATH,PYTHONPATH,PERL*,PEGASUS_*,TZ,HOME,USER,LANG,LC_ALL"
_ON_EXIT_REMOVE = "(ExitSignal =?= 11 || (ExitCode =!= UNDEFINED && ExitCode >=0 && ExitCode <= 2))"
_NOT_TO_OVERWRITE = ("condor.sub", "lib.out", "lib.err", "dagman.log")


class ManagerJob(NamedTuple):
    text: str
    """The submit description, which is also in `file`."""
    file: str
    graph: Graph
    rescue: int
    """The number of the rescue file that the manager will start from; 0 for none."""
    warnings: list[str]


def prepare_dag(
    options: Options,
    config: Config,
    *,
    cwd: Path,
    environ: Mapping[str, str],
    queue: Callable[[JobQuery], Iterable[object]] | None = None,
    within: tuple[Path, ...] = (),
) -> ManagerJob:
    """All that `condor_submit_dag -no_submit` does: checks the DAG and writes its `.condor.sub` file.

    Given the pool's `queue`, it refuses a DAG that is under way there. Otherwise the new manager does.
    `within` has the files of the DAGs of which this is a sub-DAG.
    """
    graph = read_dag(options.dags, cwd, use_dag_dir=options.use_dag_dir)
    own = dag_config(config, options, graph, cwd)
    rescues = Rescues(options, read_settings(own, options), cwd)
    rescue = 0 if options.force and not options.do_rescue_from else rescues.to_run()
    if rescue:
        graph = rescues.applied(rescue, graph)
    program = options.dagman or str(PoolFolder.locate(environ).bin / "condor_dagman")
    if (chosen := environ.get("CONDOR_CONFIG")) and not os.path.isabs(chosen):
        # A sub-DAG's manager may start in another folder.
        graph.extras.environment.setdefault("CONDOR_CONFIG", str(cwd / chosen))
    text = _description(options, graph, own, program, cwd)
    if options.outfile_dir and not (cwd / options.outfile_dir).is_dir():
        raise InputError(None, f"-outfile_dir names {options.outfile_dir}, which is no folder.")
    for node in graph.nodes.values() if options.recurse and not options.files_dir else ():
        if node.kind == "SUBDAG":
            if (path := (cwd / node.folder / str(node.source)).resolve()) in within:
                raise InputError(node.place, f"{node.source} is a sub-DAG of itself")
            inner = Options((str(node.source),), force=options.force, update_submit=True, recurse=True)
            inner, folder = inner._replace(dagman=program), cwd / node.folder
            prepare_dag(inner, config, cwd=folder, environ=environ, queue=queue, within=(*within, path))
    file = options.file("condor.sub")
    try:
        other = _unfinished(options, cwd)
        displaced = other if other and queue and list(queue(still_queued(other))) else None
        if not (options.force or rescue or options.update_submit or options.do_recovery):
            _refuse_to_overwrite(
                options, cwd, str(still_queued_error(displaced)) if displaced else _choices(other)
            )
        if displaced:
            raise still_queued_error(displaced)
        if options.force:
            _clear(options, cwd, keep_journal=other is not None)
            rescues.retire_after(rescue)
        warnings = _lift_halt(options, cwd, may_be_under_way=bool(other and not queue))
        (cwd / file).write_text(text, encoding="utf-8", errors="surrogateescape")
    except OSError as error:
        raise InputError(None, f"cannot write {error.filename or file}: {error.strerror}.") from None
    warnings += [*graph.extras.warnings, *endless_aborts(graph, own)]
    if graph.extras.config or options.config:
        from condorlet.lang.config.problems import find_problems

        known = find_problems(config)
        warnings += [problem for problem in find_problems(own) if problem not in known]
    return ManagerJob(text, file, graph, rescue, warnings)


def endless_aborts(graph: Graph, config: Config) -> Iterator[str]:
    if graph.final or config.get("DAGMAN_ON_EXIT_REMOVE"):
        return
    for node in graph.nodes.values():
        if (code := ((node.abort_on or 0) % 256 if node.abort_return is None else node.abort_return)) > 2:
            yield (
                f"{node.abort_place}: if {node.name} aborts the DAG, its manager exits with {code}. As in "
                "HTCondor, any code above 2 has it start again, without end. Add RETURN 1 to ABORT-DAG-ON."
            )
            return


def _unfinished(options: Options, cwd: Path) -> Header | None:
    """The manager of the DAG's last run, if that has not ended."""
    try:
        record = read_journal(cwd / options.file("journal"))
    except InputError:
        return None
    return record.header if record and not record.end else None


def _clear(options: Options, cwd: Path, *, keep_journal: bool) -> None:
    """Delete the last run's files, for -force.

    An unfinished journal is kept: a held manager needs it to go on, and to keep the next manager off.
    """
    with locked(cwd / options.file("lock")):
        for suffix in (*_NOT_TO_OVERWRITE, *["journal"] * (not keep_journal), "lock"):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(cwd / options.file(suffix))


def _lift_halt(options: Options, cwd: Path, *, may_be_under_way: bool) -> list[str]:
    """Delete the halt file, or return a warning if a run that is under way may not have seen it yet."""
    if not os.path.lexists(halt := cwd / options.halt_file):  # its folder may be read-only
        return []
    # A run with its files elsewhere shares the halt file with one that has them beside the DAG.
    if may_be_under_way or (options.files_dir and _unfinished(options._replace(files_dir=""), cwd)):
        return [f"{options.halt_file} is kept, since another run has not ended. It halts this run too."]
    halt.unlink()
    return []


def _choices(unfinished: Header | None) -> str:
    if unfinished:
        return "Its last run has not ended. Give -dorecovery to go on from it, or -force to start afresh."
    return "This DAG has been submitted before. Give -force, or -update_submit to keep its logs."


def _refuse_to_overwrite(options: Options, cwd: Path, way_out: str) -> None:
    if present := [name for name in map(options.file, _NOT_TO_OVERWRITE) if (cwd / name).exists()]:
        lines = [f'ERROR: "{name}" already exists.' for name in present]
        raise CondorletError("\n".join([*lines, f"  {way_out}"]))


def _description(options: Options, graph: Graph, config: Config, program: str, cwd: Path) -> str:
    if any("\n" in word for word in (*options.arguments(), options.batch_name)):
        raise InputError(None, "A DAG's name and options cannot hold a line break.")
    more = [*config.words("DAGMAN_MANAGER_JOB_APPEND_GETENV"), *options.include_env, *graph.extras.getenv]
    everything = options.import_env or "true" in map(str.lower, more)
    name = options.batch_name or f"{os.path.basename(options.dags[0])}+"
    commands = {
        "universe": "scheduler",
        "executable": literal_text(program),
        "getenv": "true" if everything else ",".join([_GETENV, *more]),
        "output": literal_text(options.file("lib.out")),
        "error": literal_text(options.file("lib.err")),
        "log": literal_text(options.file("dagman.log")),
        "My.JobBatchName": literal_text(unparse(name))[:-1] + ('"' if options.batch_name else '$(cluster)"'),
        "My.JobBatchId": '"$(cluster).$(process)"',
        "remove_kill_sig": "SIGUSR1",
        "My.OtherJobRemoveRequirements": '"DAGManJobId =?= $(cluster)"',
        "on_exit_remove": config.get("DAGMAN_ON_EXIT_REMOVE") or _ON_EXIT_REMOVE,
        "arguments": _quoted(join_words(options.arguments())),
        "environment": _quoted(write_environment(_environment(options, graph))),
    }
    if options.batch_id:
        commands["My.JobBatchId"] = literal_text(unparse(options.batch_id))
    if options.notification:
        commands["notification"] = options.notification
    inserted = options.insert_sub_file or config.get("DAGMAN_INSERT_SUB_FILE")
    lines = [
        f"# Filename: {options.file('condor.sub')}",
        f"# Generated by condor_submit_dag {' '.join(options.dags)}",
        *(f"{command} = {value}" for command, value in commands.items()),
        *graph.extras.job_attributes,
        *([read_text(cwd / inserted, name=inserted)] if inserted else []),
        *options.append,
    ]
    return "\n".join([*lines, "queue", ""])


def _environment(options: Options, graph: Graph) -> dict[str, str]:
    variables = dict(graph.extras.environment)
    for text in options.insert_env:
        try:
            variables |= read_environment(text)
        except QuotingError as error:
            raise InputError(None, f"-insert_env {text}: {error}.") from None
    return variables


def attribute_line(name: str, value: str | int) -> str:
    return f"My.{name} = {literal_text(unparse(value))}"


def literal_text(text: str) -> str:
    """The text, escaped so that it expands to itself in a submit description."""
    return text.replace("$", "$(DOLLAR)")


def _quoted(text: str) -> str:
    return '"' + literal_text(text).replace('"', '""') + '"'
