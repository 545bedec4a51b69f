"""The work of condor_rm, condor_hold and the other actions on jobs, which differ only in wording."""

import sys
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from condorlet.client.environment import user_name
from condorlet.client.requests import selection
from condorlet.commands.options.constraints import all_of, equals
from condorlet.commands.options.flags import VERSION_FLAG, Arguments, Flag, Usage, debug_flag
from condorlet.commands.options.selection import NAME_FLAG, POOL_FLAG, named_pool
from condorlet.lang.codes import JobStatus
from condorlet.proto.schedd_pb2 import ActRequest, ActResult, Selection

_WAITING = "stays until its results are delivered. condor_rm -forcex with its number would delete them."


class Action(NamedTuple):
    """An action and HTCondor's words for it. All but `verb` finish the sentence "Job 1.0 ..."."""

    action: ActRequest.Action
    verb: str
    done: str
    already_done: str
    wrong_status: str


def action_usage(command: str, *flags: Flag) -> Usage:
    common = [
        Flag("c|onstraint", "<expression>", "The jobs for which this is true"),
        Flag("a|ll", "", "Every job that you may change"),
        Flag("hel|d hol|d", "", "Only the jobs that are held"),
        *flags,
        Flag("tot|als", "", "Also count the outcomes"),
        NAME_FLAG,
        POOL_FLAG,
        VERSION_FLAG,
        debug_flag(),
    ]
    return Usage(
        command,
        "[options] [<cluster> | <cluster>.<proc> | <owner>]...",
        common,
        "l|ong addr" + " transfer" * (command == "condor_rm"),
    )


def act(action: Action, arguments: Arguments) -> int:
    """Act on the jobs that a command line names, and report. Returns the exit status.

    As in HTCondor, job ids make one request, and clusters and owners, narrowed by -constraint, make another.
    """
    named = selection(arguments.words)
    terms = arguments.values("constraint")
    everything, only_held = "all" in arguments, "held" in arguments
    if everything and (arguments.words or terms):
        raise arguments.usage.error("-all does not go with other ways of naming jobs")
    if not (everything or only_held or arguments.words or terms):
        raise arguments.usage.error("you did not specify any jobs")
    constraint = all_of([*terms, f"JobStatus == {JobStatus.HELD:d}"] if only_held else terms)
    subcode = arguments.integer("subcode") or 0
    if abs(subcode) >= 1 << 31:
        raise arguments.usage.error(f"-subcode cannot be as large as {subcode}")
    reason = f"{text} (by user {user_name()})" if (text := arguments.value("reason")) else ""
    client = named_pool(arguments)

    def apply(chosen: Selection, narrowed_by: str) -> list[ActResult]:
        return client.act(action.action, chosen, narrowed_by, reason=reason, subcode=subcode)

    succeeded = True
    if named.jobs and not only_held:
        if terms:
            print("Warning, -constraint is ignored for fully qualified job ids", file=sys.stderr)
        results = apply(Selection(jobs=named.jobs), "")
        _print_totals(arguments, results)
        succeeded = _report_jobs(action, results)
        del named.jobs[:]
    if everything or only_held or terms or named.clusters or named.owners:
        # A job in another status is not among those that HTCondor's request names.
        passed_over = (ActResult.WRONG_STATUS, ActResult.NOT_FOUND)
        results = [result for result in apply(named, constraint) if result.outcome not in passed_over]
        _print_totals(arguments, results)
        if results or any(client.counts([]).statuses.values()):
            jobs = f"{'held ' * only_held}jobs{_described(named, terms)}"
            succeeded &= _report_group(action, jobs, results)
        else:
            print(f"{arguments.usage.command}:0:There are no jobs in the queue", file=sys.stderr)
    return 0 if succeeded else 1


def _described(named: Selection, terms: list[str]) -> str:
    """What follows "All jobs" in HTCondor's report."""
    names = [f"ClusterId == {number}" for number in named.clusters]
    names += [equals("Owner", owner) for owner in named.owners]
    names += [f"(ClusterId == {job.cluster} && ProcId == {job.proc})" for job in named.jobs]
    if len(names) == 1 and not (terms or named.jobs):
        return f" in cluster {named.clusters[0]}" if named.clusters else f' of user "{named.owners[0]}"'
    parts = [f"({part})" for part in [*terms, " || ".join(names)] if part]
    if not parts:
        return ""
    return (
        f" matching constraint {parts[0]}"
        if len(parts) == 1
        else f" matching constraint ({' && '.join(parts)})"
    )


def _any_done(results: Sequence[ActResult]) -> bool:
    """Whether any job was changed. As in HTCondor, a request fails only if none was."""
    return any(result.outcome == ActResult.DONE for result in results)


def _report_jobs(action: Action, results: Sequence[ActResult]) -> bool:
    endings = {
        ActResult.DONE: action.done,
        ActResult.NOT_FOUND: "not found",
        ActResult.ALREADY_DONE: action.already_done,
        ActResult.WRONG_STATUS: action.wrong_status,
        ActResult.TOO_MANY_RELEASES: "has been released as often as SYSTEM_MAX_RELEASES allows",
        ActResult.RESULTS_WAITING: f"has finished, and {_WAITING}",
    }
    if not _any_done(results):
        print(file=sys.stderr)
    for result in results:
        stream = sys.stdout if result.outcome == ActResult.DONE else sys.stderr
        job = f"{result.job.cluster}.{result.job.proc}"
        if result.outcome == ActResult.DENIED:
            print(f"Permission denied to {action.verb} job {job}", file=stream)
        else:
            print(f"Job {job} {endings[result.outcome]}", file=stream)
    return _any_done(results) and not _denied(results)


def _denied(results: Sequence[ActResult]) -> list[int]:
    """The clusters that are someone else's."""
    return sorted({result.job.cluster for result in results if result.outcome == ActResult.DENIED})


def _report_group(action: Action, jobs: str, results: Sequence[ActResult]) -> bool:
    denied = _denied(results)
    for cluster in denied:
        print(f"Permission denied to {action.verb} the jobs of cluster {cluster}", file=sys.stderr)
    if waiting := [result.job for result in results if result.outcome == ActResult.RESULTS_WAITING]:
        first = f"{waiting[0].cluster}.{waiting[0].proc}"
        print(f"{len(waiting)} job(s) have finished, such as {first}. Each {_WAITING}", file=sys.stderr)
    if _any_done(results) and not denied:
        print(f"All {jobs} have been {action.done}")
        return True
    print(f"\nCouldn't find/{action.verb} all {jobs}", file=sys.stderr)
    return False


def _print_totals(arguments: Arguments, results: Sequence[ActResult]) -> None:
    if "totals" not in arguments:
        return
    count = Counter(result.outcome for result in results)
    count[ActResult.WRONG_STATUS] += count[ActResult.TOO_MANY_RELEASES] + count[ActResult.RESULTS_WAITING]
    print(
        f"{count[ActResult.DONE]} Succeeded, 0 Failed, {count[ActResult.NOT_FOUND]} Not Found, "
        f"{count[ActResult.WRONG_STATUS]} Bad Status, {count[ActResult.ALREADY_DONE]} Already Done, "
        f"{count[ActResult.DENIED]} Permission Denied"
    )
