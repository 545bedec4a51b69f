"""What condor_rm, condor_hold, condor_release and condor_vacate_job share: all but their words."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from condorlet.commands.constraints import any_of, sendable
from condorlet.commands.flags import Arguments, Flag, Usage
from condorlet.commands.selection import NAME_FLAG, POOL_FLAG, named_pool, selection
from condorlet.commands.version import VERSION_FLAG, version_text
from condorlet.proto.schedd_pb2 import ActRequest, ActResult, Selection

if TYPE_CHECKING:
    from condorlet.client import Client


class Action(NamedTuple):
    """An action and HTCondor's words for it. All but `verb` finish the sentence "Job 1.0 ..."."""

    action: ActRequest.Action
    verb: str
    done: str
    already_done: str
    wrong_status: str


class _Group(NamedTuple):
    """Jobs that are acted on, and reported, as one."""

    described: str
    selection: Selection | None = None
    constraint: str = ""


def action_usage(command: str, *flags: Flag) -> Usage:
    common = [
        Flag("c|onstraint", "<expression>", "The jobs for which this is true"),
        Flag("a|ll", "", "Every job"),
        *flags,
        Flag("tot|als", "", "Also count the outcomes"),
        NAME_FLAG,
        POOL_FLAG,
        VERSION_FLAG,
    ]
    return Usage(
        command, "[options] [<cluster> | <cluster>.<proc> | <owner>]...", common, "l|ong addr d|ebug"
    )


def act(action: Action, arguments: Arguments) -> int:
    if "version" in arguments:
        print(version_text())
        return 0
    named = selection(arguments.words)
    groups = _groups(named, arguments)
    subcode = arguments.integer("subcode") or 0
    if abs(subcode) >= 1 << 31:
        raise arguments.usage.error(f"-subcode cannot be as large as {subcode}")
    reason = sendable(arguments.value("reason") or "")
    client = named_pool(arguments)

    def apply(group: _Group) -> list[ActResult]:
        request = ActRequest(
            action=action.action,
            selection=group.selection,
            constraint=group.constraint,
            reason=reason,
            subcode=subcode,
        )
        results = _results(client, request)
        if "totals" in arguments:
            print(_totals(results))
        return results

    succeeded = [_report_jobs(action, apply(_Group("", Selection(jobs=named.jobs))))] if named.jobs else []
    for group in groups:
        results = apply(group)
        if "all" in arguments and not results:
            print(f"{arguments.usage.command}:0:There are no jobs in the queue", file=sys.stderr)
        else:
            succeeded.append(_report_group(action, group, results))
    return 0 if all(succeeded) else 1


def _groups(named: Selection, arguments: Arguments) -> list[_Group]:
    groups = [_Group(f" in cluster {number}", Selection(clusters=[number])) for number in named.clusters]
    groups += [_Group(f' of user "{owner}"', Selection(owners=[owner])) for owner in named.owners]
    if terms := arguments.values("constraint"):
        shown = " || ".join(f"({term})" for term in terms)
        groups.append(_Group(f" matching constraint {shown}", constraint=any_of(terms)))
    if "all" in arguments:
        if groups or named.jobs:
            raise arguments.usage.error("-all does not go with other ways of naming jobs")
        return [_Group("")]
    if not groups and not named.jobs:
        raise arguments.usage.error("you did not specify any jobs")
    return groups


def _results(client: Client, request: ActRequest) -> list[ActResult]:
    return [result for page in client.stream(lambda: client.schedd.act(request)) for result in page.results]


def _any_done(results: Sequence[ActResult]) -> bool:
    """As in HTCondor, a request fails only if it changed no job."""
    return any(result.outcome == ActResult.DONE for result in results)


def _report_jobs(action: Action, results: Sequence[ActResult]) -> bool:
    endings = {
        ActResult.DONE: action.done,
        ActResult.NOT_FOUND: "not found",
        ActResult.ALREADY_DONE: action.already_done,
        ActResult.WRONG_STATUS: action.wrong_status,
    }
    if not _any_done(results):
        print(file=sys.stderr)
    for result in results:
        stream = sys.stdout if result.outcome == ActResult.DONE else sys.stderr
        print(f"Job {result.job.cluster}.{result.job.proc} {endings[result.outcome]}", file=stream)
    return _any_done(results)


def _report_group(action: Action, group: _Group, results: Sequence[ActResult]) -> bool:
    if _any_done(results):
        print(f"All jobs{group.described} have been {action.done}")
        return True
    print(f"\nCouldn't find/{action.verb} all jobs{group.described}", file=sys.stderr)
    return False


def _totals(results: Sequence[ActResult]) -> str:
    count = Counter(result.outcome for result in results)
    return (
        f"{count[ActResult.DONE]} Succeeded, 0 Failed, {count[ActResult.NOT_FOUND]} Not Found, "
        f"{count[ActResult.WRONG_STATUS]} Bad Status, {count[ActResult.ALREADY_DONE]} Already Done, "
        "0 Permission Denied"
    )
