"""The manager's own job: its submit description, and the files that must be in order before it is queued."""

import contextlib
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from condorlet.classad import unparse
from condorlet.client.environment import selected_config
from condorlet.client.folder import LOGIN_FILE, NoPool, PoolFolder
from condorlet.client.folder.launchers import write_common_launchers
from condorlet.client.version import version_text
from condorlet.dagman.locking import locked, still_queued, still_queued_error
from condorlet.dagman.rescue import Rescues
from condorlet.errors import CondorletError, InputError
from condorlet.lang.config import Config
from condorlet.lang.dag.graph import Graph
from condorlet.lang.dag.loading import fatal_warnings, load_dag
from condorlet.lang.dag.options import Options
from condorlet.lang.dag.settings import CONFIG_VARIABLE, LIMIT_KNOBS, Settings
from condorlet.lang.macros import escaped, read_text
from condorlet.lang.submit.arguments import QuotingError, join_words, read_environment, write_environment
from condorlet.model.dag.journal import Header, read_journal
from condorlet.proto.schedd_pb2 import JobQuery

_GETENV = "CONDOR_CONFIG,_CONDOR_*,PATH,PYTHONPATH,PERL*,PEGASUS_*,TZ,HOME,USER,LANG,LC_ALL,"
_GETENV += "ASAN_OPTIONS,LSAN_OPTIONS,BEARER_TOKEN,BEARER_TOKEN_FILE"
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
    if options.auto_rescue is None:  # as in HTCondor, before the DAG's own config is read
        options = options._replace(auto_rescue=config.boolean("DAGMAN_AUTO_RESCUE", True))
    graph, own, settings = load_dag(options, config, cwd)
    rescues = Rescues(options, settings, cwd)
    rescue = 0 if options.force and not (options.do_rescue_from or options.rescue_file) else rescues.to_run()
    if source := rescues.source(rescue):
        graph = rescues.applied(source, graph)
    program = options.dagman or _manager_program(environ)
    options = options._replace(dagman=program)
    if options.update_submit and not (options.force or options.files_dir):
        options = _with_earlier_limits(options, cwd)
    text = _description(options, graph, own, environ, cwd)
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
        if not (options.force or source or options.update_submit or options.do_recovery):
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
    warnings += [*graph.extras.warnings, *endless_aborts(graph, own), *fatal_warnings(graph, settings)]
    warnings += _limit_warnings(options, settings)
    if graph.extras.config or options.config:
        from condorlet.lang.config.problems import find_problems

        known = find_problems(config)
        warnings += [problem for problem in find_problems(own) if problem not in known]
    return ManagerJob(text, file, graph, rescue, warnings)


def _manager_program(environ: Mapping[str, str]) -> str:
    """The condor_dagman of the selected pool or login, or with neither the one that serves any pool."""
    config = environ.get("CONDOR_CONFIG") or (selected_config() if environ is os.environ else None)
    folder = PoolFolder.beside(config) if config else None
    if folder and (folder.path / LOGIN_FILE).exists():
        return str(folder.trusted().bin / "condor_dagman")
    with contextlib.suppress(NoPool):
        if (program := PoolFolder.locate(environ).bin / "condor_dagman").exists():
            return str(program)
    return str(write_common_launchers() / "condor_dagman")


def _with_earlier_limits(options: Options, cwd: Path) -> Options:
    """For -update_submit. As in HTCondor, the limits in the last `.condor.sub` file stay in force."""
    with contextlib.suppress(InputError):
        line = re.search(r"(?im)^arguments\b.*", read_text(cwd / options.file("condor.sub")))
        for flag, count in re.findall(r"(?i) -(max(?:idle|jobs|pre|post)) (\d+)", line[0] if line else ""):
            options = options.with_option(flag, count)
    return options


def _limit_warnings(options: Options, settings: Settings) -> Iterator[str]:
    for field, knob in LIMIT_KNOBS.items():
        flag, given, site = f"-{field.replace('_', '')}", getattr(options, field), settings.site_limits
        if given is not None and field == "max_hold":
            yield f"As in HTCondor, {flag} never reaches the manager. Set {knob} in the DAG's CONFIG file."
        elif given is not None and (given or math.inf) > site.get(field, math.inf):
            yield f"{flag} {given} is capped at {site[field]}, the pool's {knob}."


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


def _description(
    options: Options, graph: Graph, config: Config, environ: Mapping[str, str], cwd: Path
) -> str:
    # Through the arguments, the DAG's ENV lines reach its sub-DAGs.
    if getenv := graph.extras.getenv:
        options = options.with_option("include_env", ",".join(getenv))
    options = options.with_option("insert_env", graph.extras.environment)
    has_port = not config.boolean("DAGMAN_DISABLE_PORT", False)
    arguments = [*["-p", "0"] * (not has_port), *options.arguments(version_text().partition("\n")[0])]
    if any("\n" in word for word in (*arguments, options.batch_name)):
        raise InputError(None, "A DAG's name and options cannot hold a line break.")
    more = [*options.include_env, *config.words("DAGMAN_MANAGER_JOB_APPEND_GETENV")]
    commands = {
        "universe   ": "scheduler",
        "executable ": escaped(options.dagman),
        "getenv     ": "true" if "true" in map(str.lower, more) else ",".join([_GETENV, *more]),
        "output     ": escaped(options.file("lib.out")),
        "error      ": escaped(options.file("lib.err")),
        "log        ": escaped(options.file("dagman.log")),
        "My.JobBatchName": options.batch_name and escaped(unparse(options.batch_name.strip('"'))),
        "My.JobBatchId": options.batch_id and escaped(unparse(options.batch_id)),
        "remove_kill_sig": "SIGUSR1",
        "My.OtherJobRemoveRequirements": '"DAGManJobId =?= $(cluster)"',
        "My.IsDaemonCore": "True" * has_port,
        "on_exit_remove": config.get("DAGMAN_ON_EXIT_REMOVE") or _ON_EXIT_REMOVE,
        "arguments": _quoted(join_words(arguments)),
        "environment": _quoted(write_environment(_environment(options, graph, environ, cwd))),
        "notification": options.notification,
    }
    inserted = options.insert_sub_file or config.get("DAGMAN_INSERT_SUB_FILE")
    lines = [
        f"# Filename: {options.file('condor.sub')}",
        f"# Generated by condor_submit_dag {' '.join(options.dags)} ",
        *(f"{command} = {value}" for command, value in commands.items() if value),
        *([read_text(cwd / inserted, name=inserted)] if inserted else []),
        *graph.extras.job_attributes,
        *options.append,
    ]
    return "\n".join([*lines, "queue", ""])


def _environment(options: Options, graph: Graph, environ: Mapping[str, str], cwd: Path) -> dict[str, str]:
    imported = environ.items() if options.import_env else ()
    variables = {name: value for name, value in imported if name and not re.search("[;\r\n]", name + value)}
    if (chosen := environ.get("CONDOR_CONFIG")) and not os.path.isabs(chosen):
        variables["CONDOR_CONFIG"] = str(cwd / chosen)  # a sub-DAG's manager may start in another folder
    for text in options.insert_env:
        try:
            variables |= read_environment(text)
        except QuotingError as error:
            raise InputError(None, f"-insert_env {text}: {error}.") from None
    if file := graph.extras.config[0] if graph.extras.config else options.config:
        variables[CONFIG_VARIABLE] = os.path.normpath(cwd / file)
    return variables | {"_CONDOR_DAGMAN_LOG": options.file("dagman.out"), "_CONDOR_MAX_DAGMAN_LOG": "0"}


def attribute_line(name: str, value: str | int) -> str:
    return f"My.{name} = {escaped(unparse(value))}"


def _quoted(text: str) -> str:
    """The value of `arguments` or `environment`. A "$" that could start no macro is left as it is."""
    return '"' + re.sub(r"\$(?=[\w$]*\()", "$(DOLLAR)", text).replace('"', '""') + '"'
