"""Finds names that stand for nothing, or for something that their writer did not mean."""

import re
from collections.abc import Iterator

from condorlet.analysis.check import attributes, expressions, sampling
from condorlet.analysis.check.attributes import OF_JOBS, OF_MACHINES, Kind, closest
from condorlet.analysis.check.checked_job import ROLES, CheckedJob, Role, Rule
from condorlet.analysis.check.expressions import is_call, is_chain, key_of, kind_of, names_in
from condorlet.analysis.check.findings import Code, Finding, note
from condorlet.classad import ClassAd, Expr
from condorlet.classad.tree import Elvis, Literal, Reference, Select, Subscript
from condorlet.lang.submit.commands import COMMANDS, find_command, main_name
from condorlet.model.chirp import wants_updates

_SEES_A_MACHINE = (Role.REQUIREMENTS, Role.RANK, Role.MEMORY, Role.DISK, Role.AMOUNT, Role.CUSTOM)
_MAY_NAME_ANYTHING = (Role.REQUIREMENTS, Role.RANK, Role.CUSTOM)
_NO_RESOURCE = {
    name: command
    for command, names in (
        ("request_memory", "mem ram"),
        ("request_cpus", "cpu core cores threads procs processors ncpus"),
        ("request_gpus", "gpu"),
        ("request_disk", "storage space scratch diskspace disk_space"),
        ("allowed_execute_duration", "time walltime runtime wall_time run_time duration hours minutes"),
    )
    for name in names.split()
}
_POLICY_COMMANDS = [name for name in COMMANDS if sampling.is_policy(name)]
_SPELLINGS = [spelling for name in _POLICY_COMMANDS for spelling in (name, *COMMANDS[name].aliases)]
_POLICY_ATTRIBUTES = [
    OF_JOBS[alias] for name in ROLES for alias in COMMANDS[name].aliases if alias in OF_JOBS
]
_MATCHED_ON = [*attributes.HISTORY.values(), "RequestMemory", "RequestCpus", "RequestDisk"]
_OF_A_MACRO = re.compile(r"(?i)(\w+_)?(id|name|number|count|size|type|limit|timeout|retries|tries|delay)")
_BARE_WORDS = re.compile(r"[A-Za-z_][\w.]*([-/][\w.]+)*")


def check(checked: CheckedJob) -> Iterator[Finding]:
    for rule in checked.rules:
        if rule.role is Role.CUSTOM and _is_unquoted(rule, checked):
            yield _unquoted(rule)
        elif rule.role is Role.AMOUNT and rule.command not in ROLES:
            yield from _resource(rule, checked)
        else:
            yield from _attributes(rule, checked)
        yield from _tallies(rule)
        yield from _machine_history(rule, checked)
    yield from _commands(checked)
    yield from _group(checked)


def _is_known(key: str, checked: CheckedJob) -> bool:
    return key in checked.admitted or attributes.is_job_attribute(key)


def _is_of_machines(key: str, checked: CheckedJob) -> bool:
    return key in OF_MACHINES or key.startswith("gpus_") or key in checked.site.advertised()


def _is_unquoted(rule: Rule, checked: CheckedJob) -> bool:
    if isinstance(rule.expr, Literal) or not _BARE_WORDS.fullmatch(rule.text):
        return False
    names = list(names_in(rule.expr))
    if rule.name.lower() == "+accountinggroup" and isinstance(rule.expr, Select) and not rule.expr.side:
        return True
    return not any(
        isinstance(name, Select) or _is_known(name.key, checked) or _is_of_machines(name.key, checked)
        for name in names
    )


def _unquoted(rule: Rule) -> Finding:
    value = {"yes": "true", "no": "false"}.get(rule.text.lower(), f'"{rule.text}"')
    fix = f"Write: {rule.name} = {value}"
    if rule.name.lower() == "+accountinggroup" and "." not in rule.text:
        fix = f"Write: accounting_group = {rule.text}"
    message = f"Without quotes, {rule.text} is the name of an attribute, so {rule.name} is undefined."
    return Finding(Code.UNQUOTED_STRING, rule.place, message, fix)


def _attributes(rule: Rule, checked: CheckedJob) -> Iterator[Finding]:
    for node in names_in(rule.expr):
        sees_machine = node.side != "my" and rule.role in _SEES_A_MACHINE
        if node.side != "target" and _is_known(node.key, checked):
            continue
        if sees_machine and _is_of_machines(node.key, checked):
            continue
        may_be_the_sites = sees_machine and (rule.role in _MAY_NAME_ANYTHING or node.side == "target")
        if finding := _unknown(node, rule, checked, may_be_the_sites):
            yield finding


def _unknown(
    node: Reference | Select, rule: Rule, checked: CheckedJob, may_be_the_sites: bool
) -> Finding | None:
    name, job = node.name, checked.admitted

    def undefined(why: str, fix: str, code: Code = Code.UNKNOWN_NAME) -> Finding:
        return Finding(code, rule.place, f"In {rule.name}, {node} is always undefined: {why}.", fix)

    if node.side == "target" and _is_known(node.key, checked):
        if may_be_the_sites and node.key not in attributes.HISTORY:
            return None
        return undefined("it is the job's own", f"Write {name}.")
    is_macro = node.key in checked.macros and main_name(name) not in COMMANDS and isinstance(node, Reference)
    if is_macro and not (may_be_the_sites and node.key in checked.used):
        return undefined("it is a macro, and no attribute", f"Write $({name}).")
    if _stands_for_text(node, rule.expr, job) and not closest(name, OF_JOBS.values()):
        return undefined(
            "without quotes it is the name of an attribute", f'Write "{name}".', Code.UNQUOTED_STRING
        )
    if may_be_the_sites:
        # Sites add machine attributes at will, most of them named like HAS_CVMFS or HasMatlab.
        own = [other.name[1:] for other in checked.rules if other.role is Role.CUSTOM and other is not rule]
        is_typical = "_" in name or node.key.startswith(("has", "is"))
        meant = None if is_typical else closest(name, [*OF_MACHINES.values(), *_MATCHED_ON, *own], 0.83)
        return undefined("no job or machine has it", f"Write {meant}.") if meant else None
    if node.key in OF_MACHINES:
        mine = OF_JOBS.get(f"{node.key}provisioned", "RemoteHost" if node.key in ("machine", "name") else "")
        fix = f"Write {mine}." if mine else f"Set job_machine_attrs = {name}, and write MachineAttr{name}0."
        return undefined("it is a machine's attribute, and here there is only the job", fix)
    if meant := closest(name.replace("_", ""), [*job, *OF_JOBS.values()]):
        return undefined("no job has such an attribute", f"Write {meant}.")
    if wants_updates(job):
        return None
    fix = f"Define it with +{name} = ..., or pass the --config whose transform sets it."
    finding = undefined("neither HTCondor nor this file sets it", fix)
    return finding._replace(is_note=_is_guarded(node.key, rule.expr))


def _stands_for_text(node: Expr, expr: Expr, job: ClassAd) -> bool:
    """Whether a bare name is meant as a string, as LINUX is in `OpSys == LINUX`."""
    return isinstance(node, Reference) and any(
        side is node and key_of(other) and kind_of(other, job) is Kind.STRING and key_of(other) not in job
        for comparison in expressions.comparisons(expr)
        for side, other in comparison.both_ways()
    )


def _is_guarded(key: str, expr: Expr) -> bool:
    """Whether the expression expects the attribute to be undefined at times, as with condor_qedit."""
    for node in expr.walk():
        is_guard = is_chain(node, "=?=", "=!=") or isinstance(node, Elvis) or is_call(node, "isundefined")
        if is_guard and key in map(key_of, node.children):
            return True
    return False


def _tallies(rule: Rule) -> Iterator[Finding]:
    for node in rule.expr.walk():
        match node:
            case Select(base, name) | Subscript(base, Literal(str(name))) if (
                key_of(base) in attributes.TALLIES
            ):
                if name.lower() not in attributes.REASONS:
                    meant = closest(name, attributes.REASONS.values(), 0.6) or "JobOutOfResources"
                    message = f"In {rule.name}, {node} is always undefined: no reason has that name."
                    yield Finding(Code.UNKNOWN_NAME, rule.place, message, f"Write {base}.{meant}.")


def _machine_history(rule: Rule, checked: CheckedJob) -> Iterator[Finding]:
    job, config = checked.admitted, checked.site.config
    kept = re.findall(
        r"\w+", f"{job.string('JobMachineAttrs')} {config.get('SYSTEM_JOB_MACHINE_ATTRS')}".lower()
    )
    length = max(
        job.integer("JobMachineAttrsHistoryLength"), config.integer("SYSTEM_JOB_MACHINE_ATTRS_HISTORY_LENGTH")
    )
    for node in names_in(rule.expr):
        if node.key in job or not (found := attributes.MACHINE_ATTR.fullmatch(node.name)):
            continue
        missing = [f"job_machine_attrs = {found[1]}"] if found[1].lower() not in kept else []
        if int(found[2]) >= length:
            missing.append(f"job_machine_attrs_history_length = {int(found[2]) + 1}")
        if missing:
            code = Code.AVOIDS_NOTHING if rule.role is Role.REQUIREMENTS else Code.UNKNOWN_NAME
            message = f"In {rule.name}, {node.name} is always undefined: the job does not record it."
            yield Finding(code, rule.place, message, f"Set {' and '.join(missing)}.")


def _resource(rule: Rule, checked: CheckedJob) -> Iterator[Finding]:
    resource = rule.name[len("request_") :]
    if resource.lower() in checked.site.advertised() or expressions.constant(rule.expr, checked.ad) == 0:
        return
    if finding := _misnamed_request(rule.name, checked):
        yield finding
        return
    message = f"{rule.name} asks for a machine resource called {resource}"
    rename = f"If it is a macro of your own, call it something else, such as my_{resource}."
    is_amount = kind_of(rule.expr, checked.admitted) is Kind.NUMBER
    if checked.site.describes_nodes:
        yield Finding(Code.UNKNOWN_RESOURCE, rule.place, f"{message}, which no node has.", rename)
    elif rule.command in checked.used or not is_amount or _OF_A_MACRO.fullmatch(resource):
        message += ", so the job will match no machine that lacks one."
        yield Finding(
            Code.UNKNOWN_RESOURCE, rule.place, message, f"{rename} If the pool has it, pass --config."
        )
    else:
        yield note(Code.UNKNOWN_RESOURCE, rule.place, f"{message}, which is taken to exist.", rename)


def _misnamed_request(name: str, checked: CheckedJob) -> Finding | None:
    resource, macro = name.lower().removeprefix("request_"), checked.macros[name.lower()]
    standard = ("memory", "cpus", "gpus", "disk")
    close = closest(resource, standard, 0.75) if resource not in ("tpus", "fpgas", "npus") else None
    meant = _NO_RESOURCE.get(resource) or (close and f"request_{close}")
    if not meant or resource.endswith("memory") or name.lower() in checked.used:
        return None
    message = f"{name} is no command of HTCondor's, and no machine has a resource called {resource}."
    return Finding(Code.UNKNOWN_RESOURCE, macro.place or checked.queue, message, f"Write {meant}.")


def _commands(checked: CheckedJob) -> Iterator[Finding]:
    """Findings for misspelt commands and attributes, which submit takes for new macros and attributes."""
    read = {name.key for rule in checked.rules for name in names_in(rule.expr)}
    for key, macro in checked.macros.items():
        if macro.place is None or key in checked.used or key.removeprefix("my.") in read:
            continue
        if key.startswith("my."):
            name = macro.name[len("my.") :]
            if name.lower() in ROLES and "_" in name:
                meant: str | None = name
            elif name.lower() in OF_JOBS:
                continue
            else:
                close = closest(name, [*_POLICY_ATTRIBUTES, "AccountingGroup"], 0.9)
                meant = close and f"+{close}"
            message = f"+{name} is a new attribute, which HTCondor does not act on."
        elif find_command(main_name(key)) or key.startswith("request_"):
            continue
        else:
            close = closest(key, (name for name in _SPELLINGS if name not in ("rank", "hold")))
            meant = close and main_name(close)
            message = f"{macro.name} is no command, so the line does nothing."
        if meant:
            yield Finding(Code.UNKNOWN_NAME, macro.place, message, f"Write {meant}.")


def _group(checked: CheckedJob) -> Iterator[Finding]:
    if (macro := checked.macros.get("accounting_group")) and '"' in checked.ad.string("AcctGroup"):
        message = "accounting_group takes no quotes: they become part of the group's name."
        group = checked.ad.string("AcctGroup").strip('"')
        yield Finding(
            Code.WRONG_TYPE, macro.place or checked.queue, message, f"Write: accounting_group = {group}"
        )
    rule, name = checked.rule("my.accountinggroup"), checked.admitted.string("AccountingGroup")
    if rule is None or rule.is_assumed or not name:
        return
    groups = [group.lower() for group in checked.site.config.words("GROUP_NAMES")]
    if name.lower() in groups or "." not in name:
        yield Finding(
            Code.GROUP_WITHOUT_USER,
            rule.place,
            f'"{name}" lacks a ".user", so it counts as a user and the group\'s quota does not apply.',
            f"Write: accounting_group = {name}",
        )
