"""condor_submit: queue the jobs of a submit file, or show the ads that they would have."""

import itertools
import os
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from condorlet.classad import ClassAd, format_old, unparse
from condorlet.client.environment import pool_config, pool_time, user_name
from condorlet.commands.options.flags import Arguments, Flag, Usage, debug_flag
from condorlet.commands.options.selection import NAME_FLAG, POOL_FLAG, check_name, named_pool
from condorlet.errors import CondorletError
from condorlet.lang.macros import read_stream
from condorlet.lang.submit import Description, read_submit
from condorlet.lang.submit.rules import interactive

USAGE = Usage(
    "condor_submit",
    "[options] [<name>=<value>...] [<submit-file> | -]",
    [
        Flag("fi|le", "<submit-file>", "Read this file; with no file, standard input is read"),
        Flag("ter|se", "", "Print only the range of job ids"),
        Flag("v|erbose", "", "Print each job's ad"),
        Flag("a|ppend", "<line>", "Add this line just before the queue statement"),
        Flag("q|ueue", "<arguments>...", "The queue statement, for a file that has none"),
        Flag("b|atch-name", "<name>", "Name the batch, whatever the file says"),
        Flag("dis|able", "", "Do not check that the job's files exist"),
        Flag("dry|-run", "<file>", "Write the ads to <file> (- for standard output) and queue nothing"),
        Flag("du|mp", "<file>", "The same as -dry-run"),
        Flag("max|jobs", "<count>", "Queue nothing if there would be more jobs than this"),
        Flag("single|-cluster", "", "Queue nothing if there would be more than one cluster"),
        Flag("u|nused", "", "Switch the warnings about unused lines off, or on if the config has them off"),
        Flag("allow-crlf|-script", "", "Accept a script with Windows line endings"),
        Flag("fa|ctory", "", "Let the jobs enter the queue bit by bit, as max_materialize does"),
        Flag("s|pool", "", "Send the jobs' files to the schedd; condor_transfer_data fetches their output"),
        Flag("r|emote", "<schedd>", "The same as -name with -spool"),
        Flag("i|nteractive", "", "Queue one job that runs no program, and open a shell in it"),
        NAME_FLAG,
        POOL_FLAG,
        debug_flag("de|bug"),
    ],
    lacking="ad|dr cap|abilities pa|ssword",
)

_DEFINITION = re.compile(r"\+?[\w.]+\s*=")
_QUEUE_LINE = re.compile(r"\s*queue(?:\s+|$)(?!=)", re.IGNORECASE)


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    file = _submit_file(arguments)
    description = _read(arguments, file)
    _check_limits(arguments, description)
    description.check_one_queue_statement()
    jobs: list[ClassAd] = []
    verbose = "verbose" in arguments or file == "-"
    style = "terse" if "terse" in arguments else "verbose" if verbose else "plain"
    if style == "verbose":
        description.on_job = jobs.append
    clusters: Sequence[tuple[int, int]] = []
    pool_warnings: list[str] = []
    if arguments.last("spool", "remote"):
        description.ask_to_spool()
    if dry_run := arguments.last("dry-run", "dump"):
        _dry_run(description, dry_run.name, dry_run.values[0], style, jobs)
    else:
        clusters, pool_warnings = _submit(arguments, description)
        print(_report(style, "Submitting job(s)", "submitted", clusters, jobs), end="")
        if clusters and style == "plain" and "interactive" not in arguments:
            ids = " ".join(str(id) for id, _ in clusters)
            sys.stdout.flush()
            print(f"To monitor your job(s), run: condor_watch_q -clusters {ids}", file=sys.stderr)
    for warning in (*description.warnings, *pool_warnings):
        print(f"WARNING: {warning}", file=sys.stderr)
    if clusters and "interactive" in arguments:
        from condorlet.commands.jobs.ssh_to_job import enter_interactive_job

        sys.stdout.flush()
        return enter_interactive_job(named_pool(arguments), clusters[0][0])
    return 0


def _submit(arguments: Arguments, description: Description) -> tuple[Sequence[tuple[int, int]], list[str]]:
    client = named_pool(arguments)
    for name in arguments.values("remote"):
        check_name(client, "schedd", name)
    if not (arguments.last("spool", "remote") or client.is_remote):
        return client.submit(description)
    from condorlet.client.spooling import sending

    return sending.submit(client, description)


def _submit_file(arguments: Arguments) -> str | None:
    files = arguments.values("file") + [word for word in arguments.words if not _DEFINITION.match(word)]
    if len(files) > 1:
        raise USAGE.error(f"it takes one submit file, not {' and '.join(files)}")
    file = files[0] if files else None
    if dry_run := arguments.last("dry-run", "dump"):
        # `condor_submit -dry-run job.sub` is an easy slip, and would write over job.sub.
        target = dry_run.values[0]
        if file is None and (target != "-" or not arguments.last("queue", "interactive")):
            raise USAGE.error(f"-{dry_run.name} takes the file to write; name the submit file too, or -")
        if file and os.path.exists(file) and os.path.exists(target) and os.path.samefile(file, target):
            raise USAGE.error(f"-{dry_run.name} would write over the submit file {file}")
    return file


def _read(arguments: Arguments, file: str | None) -> Description:
    queue = " ".join(arguments.values("queue")) if "queue" in arguments else None
    appended = []
    for line in arguments.values("append"):
        if statement := _QUEUE_LINE.match(line):
            queue = line[statement.end() :]
        else:
            appended.append(line)
    definitions = [word for word in arguments.words if _DEFINITION.match(word)]
    for word in definitions:
        if word.startswith("+"):
            raise USAGE.error(f'"{word}" is not a definition here. Write MY.{word[1:]}, or use -append')
    is_interactive = "interactive" in arguments
    if "factory" in arguments:
        if is_interactive:
            raise USAGE.error("an interactive job cannot enter the queue late, so leave out -factory")
        definitions.insert(0, f"max_materialize = {2**31 - 1}")
    config = pool_config().scoped("SUBMIT")
    source: Path | str
    name = "standard input"
    if is_interactive and file is None:
        source, name = interactive.default_source(config), "the default interactive job"
    elif file is None and queue is not None and _names_a_program(definitions + appended):
        source = ""
    elif file in (None, "-"):
        source = read_stream(sys.stdin.buffer, "standard input")
    else:
        source = Path(str(file))
    if is_interactive and file is not None:
        definitions += interactive.placeholder(config)
    if len([use for use in arguments.given if use.name == "unused"]) % 2:
        knob = "WARN_ON_UNUSED_SUBMIT_FILE_MACROS"
        config = config.with_values({knob: str(not config.boolean(knob, True))})
    return read_submit(
        source,
        config,
        cwd=_current_folder(),
        environ=os.environ,
        owner=user_name(),
        now=pool_time(),
        name="" if isinstance(source, Path) else name,
        definitions=definitions,
        appended=appended,
        queue=queue,
        batch_name=arguments.value("batch-name"),
        check_files="disable" not in arguments,
        allow_crlf_script="allow-crlf-script" in arguments,
        interactive=is_interactive,
    )


def _names_a_program(lines: list[str]) -> bool:
    """Whether the command line describes the job by itself, so that there is no input to wait for."""
    return any(line.partition("=")[0].strip().lower() in ("executable", "shell") for line in lines)


def _current_folder() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        raise CondorletError("condor_submit: the current folder no longer exists.") from None


def _check_limits(arguments: Arguments, description: Description) -> None:
    counts = description.cluster_sizes
    if (most := arguments.integer("maxjobs", minimum=0)) and sum(counts) > most:
        raise CondorletError(f"condor_submit: {sum(counts)} jobs would exceed -maxjobs ({most}).")
    if "single-cluster" in arguments and len(counts) > 1:
        raise CondorletError(
            f"condor_submit: the jobs need {len(counts)} clusters, and -single-cluster was given.\n"
            "  Each change of executable starts a new cluster."
        )


def _dry_run(description: Description, flag: str, target: str, style: str, jobs: list[ClassAd]) -> None:
    clusters, records = [], []
    for cluster in description.clusters(itertools.count(1).__next__):
        own = [_record(job, is_first=not number) for number, job in enumerate(cluster.jobs)]
        clusters.append((cluster.id, len(own)))
        records += own
    if target != "-":
        Path(target).write_text("".join(records), encoding="utf-8", errors="surrogateescape")
    elif flag == "dump" or style != "plain":
        print("".join(records), end="")
    else:
        print("Dry-Run job(s)" + "".join(f"{record}." for record in records))
        print(_totals("dry-run", clusters), end="")
        return
    if flag == "dry-run":
        print(_report(style, "Dry-Run job(s)", "dry-run", clusters, jobs), end="")
    elif target != "-":
        print(_report(style, "Storing job ClassAd(s)", "submitted", clusters, jobs), end="")


def _record(job: ClassAd, is_first: bool) -> str:
    """One job's text in a dry run: all of a cluster's first job, and of the others only what differs."""
    lines = [f"{name}={unparse(item)}\n" for name, item in (job.items() if is_first else job.own_items())]
    lines += [f"{name}=undefined\n" for name in job.parent or () if name not in job]
    return "\n" + "".join(lines)


def _report(
    style: str, heading: str, verb: str, clusters: Iterable[tuple[int, int]], jobs: list[ClassAd]
) -> str:
    if style == "terse":
        return "".join(f"{cluster}.0 - {cluster}.{count - 1}\n" for cluster, count in clusters)
    if style == "verbose":
        ads = (f"\n** Proc {job['ClusterId']}.{job['ProcId']}:\n{format_old(job)}" for job in jobs)
        return heading + "".join(ads) + "\n"
    return heading + "." * sum(count for _, count in clusters) + "\n" + _totals(verb, clusters)


def _totals(verb: str, clusters: Iterable[tuple[int, int]]) -> str:
    return "".join(f"{count} job(s) {verb} to cluster {cluster}.\n" for cluster, count in clusters)
