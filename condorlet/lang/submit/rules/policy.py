"""Rules for when a job is held, retried and stopped, and for whom it counts against."""

import re
import signal
from collections import Counter

from condorlet.classad import parse, references, unparse
from condorlet.classad.tree import PRECEDENCE, Chain, Conditional
from condorlet.lang.codes import JobStatus, Reason, Universe
from condorlet.lang.submit.ad_builder import AdBuilder, Item
from condorlet.lang.submit.settings import Setting

_SHORTEST_LEASE = 20
_NOTIFICATIONS = ("Never", "Always", "Complete", "Error", "Start")
_LIMIT = re.compile(r"[a-z_]\w*(\.[a-z_]\w*)?(:.*)?", re.ASCII)


def status(job: AdBuilder) -> None:
    hold = job.setting("hold")
    if hold and hold.boolean():
        if job.submission.asks_to_spool:
            raise hold.error("cannot go with -spool or -remote", "Remove the line, and use condor_hold.")
        job.set("JobStatus", JobStatus.HELD.value, hold)
        job.imply("HoldReason", "submitted on hold at user's request", hold)
        job.imply("HoldReasonCode", Reason.SubmittedOnHold.value, hold)
    else:
        job.set("JobStatus", JobStatus.IDLE.value, hold)


def on_exit(job: AdBuilder) -> None:
    remove, hold = job.setting("on_exit_remove"), job.setting("on_exit_hold")
    retries, until = job.setting("max_retries"), job.setting("retry_until")
    success = job.setting("success_exit_code")
    retrying = retries or until or success
    if hold:
        job.set("OnExitHold", hold.expression(), hold)
    elif retrying:
        job.imply("OnExitHold", False, retrying)
    if not retrying:
        if remove:
            job.set("OnExitRemove", remove.expression(), remove)
        return
    if job.get("JobUniverse") in (Universe.SCHEDULER, Universe.LOCAL) and not remove:
        job.warn(
            retrying,
            "as in HTCondor, this universe does not count completions, so a job that keeps failing is "
            "retried for ever.\n  Add: on_exit_remove = NumJobStarts > JobMaxRetries",
        )
    if limit := retries or job.knob("DEFAULT_JOB_MAX_RETRIES", "2"):
        job.set("JobMaxRetries", limit.integer(), limit)
    reasons = ["NumJobCompletions > JobMaxRetries", f"ExitCode =?= {'JobSuccessExitCode' if success else 0}"]
    if success:
        job.set("JobSuccessExitCode", success.integer(), success)
    if until:
        # `ExitCode =?= 5` works out to a constant too, while there is no job.
        reads = references(until.expression())
        code = None if reads.my or reads.target or reads.volatile or reads.opaque else until.constant()
        reasons.append(operand(until.expression(), "||") if code is None else f"ExitCode =?= {int(code)}")
    if remove:
        reasons.append(operand(remove.expression(), "||"))
    job.imply("OnExitRemove", parse(" || ".join(reasons)), retrying)


def operand(item: Item, operator: str) -> str:
    """`item` as text that can stand beside `operator`, in brackets only if it needs them."""
    looser = isinstance(item, Conditional) or (
        isinstance(item, Chain) and PRECEDENCE[item.operators[0]] < PRECEDENCE[operator]
    )
    return f"({unparse(item)})" if looser else unparse(item)


def checkpoint(job: AdBuilder) -> None:
    if setting := job.setting("checkpoint_exit_code"):
        job.set("SuccessCheckpointExitCode", setting.integer(), setting)
        job.imply("WantFTOnCheckpoint", True, setting)


def signals(job: AdBuilder) -> None:
    for command, attribute in (
        ("kill_sig", "KillSig"),
        ("remove_kill_sig", "RemoveKillSig"),
        ("hold_kill_sig", "HoldKillSig"),
    ):
        if setting := job.setting(command):
            job.set(attribute, _signal_name(setting), setting)
        elif command == "kill_sig" and job.get("JobUniverse") != Universe.VANILLA:
            job.set(attribute, "SIGTERM", None)


def _signal_name(setting: Setting) -> str:
    for name, number in signal.Signals.__members__.items():
        if setting.text.upper() in (name, str(number.value)):
            return number.name
    raise setting.error("there is no such signal", "Give its number or its whole name, such as SIGTERM.")


def lease(job: AdBuilder) -> None:
    setting = job.setting("job_lease_duration")
    if not setting:
        return
    duration = setting.expression()
    if type(duration) is int and 0 < duration < _SHORTEST_LEASE:
        job.warn(setting, f"a lease cannot be under {_SHORTEST_LEASE} seconds; using {_SHORTEST_LEASE}.")
        duration = _SHORTEST_LEASE
    job.set("JobLeaseDuration", duration, setting)


def notification(job: AdBuilder) -> None:
    setting = job.setting("notification") or job.knob("JOB_DEFAULT_NOTIFICATION")
    if setting:
        job.set("JobNotification", _NOTIFICATIONS.index(setting.choice(*_NOTIFICATIONS)), setting)


def accounting(job: AdBuilder) -> None:
    group, user = job.setting("accounting_group"), job.setting("accounting_group_user")
    for setting in (group, user):
        if setting and len(setting.text.split()) > 1:
            raise setting.error("must not hold white space")
    if group:
        _check_group_is_configured(job, group)
    nice = job.setting("nice_user")
    if nice and nice.boolean():
        job.imply("MaxJobRetirementTime", 0, nice)
        if group:
            job.warn(nice, "nice_user is ignored, because accounting_group is given.")
        else:
            group = nice._replace(text=job.config.get("NICE_USER_ACCOUNTING_GROUP_NAME") or "nice-user")
    if group or user:
        name = user.text if user else job.submission.owner
        job.set("AcctGroupUser", name, user)
        job.imply("AccountingGroup", f"{group.text}.{name}" if group else name, group or user)
    if group:
        job.set("AcctGroup", group.text, group)
    _check_group_has_user(job)


def _check_group_is_configured(job: AdBuilder, group: Setting) -> None:
    known = {name.lower(): name for name in job.config.words("GROUP_NAMES")}
    name = group.text.lower()
    if not known or name in known:
        return
    import difflib

    parent = max((other for other in known if name.startswith(f"{other}.")), key=len, default=None)
    effect = f"counts against {known[parent]}" if parent else "has no group's quota"
    close = difflib.get_close_matches(name, known, n=1)
    hint = f"\n  Did you mean {known[close[0]]}?" if close else ""
    job.warn(group, f'the group "{group.text}" is not in GROUP_NAMES, so the job {effect}.{hint}')


def _check_group_has_user(job: AdBuilder) -> None:
    name, setting = job.string("AccountingGroup"), job.setting("my.accountinggroup")
    if setting and name.lower() in (group.lower() for group in job.config.words("GROUP_NAMES")):
        job.warn(
            setting,
            f'"{name}" names a group but no user in it, so the group\'s quota will not apply.\n'
            f"  Write: accounting_group = {name}",
        )


def concurrency_limits(job: AdBuilder) -> None:
    names, expression = job.setting("concurrency_limits"), job.setting("concurrency_limits_expr")
    if names and expression:
        raise expression.error("cannot go with concurrency_limits", "Remove one of the two.")
    if expression:
        job.set("ConcurrencyLimits", expression.expression(), expression)
    elif names:
        limits = sorted(word.lower() for word in names.words())
        for limit in limits:
            if not _LIMIT.fullmatch(limit):
                raise names.error(f'"{limit}" is not of the form name, group.name or name:count')
        # HTCondor checks each mention alone and charges them all, so such jobs would pass the limit.
        for name, mentions in Counter(limit.partition(":")[0] for limit in limits).items():
            if mentions > 1:
                raise names.error(f"names {name} more than once", f"Name it once, with a count: {name}:2")
        job.set("ConcurrencyLimits", ",".join(limits), names)
