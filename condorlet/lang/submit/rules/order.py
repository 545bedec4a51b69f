"""Which rules make a job's ad, and in what order: the first to set an attribute wins."""

import re
from collections.abc import Iterable

from condorlet.classad import UNDEFINED
from condorlet.errors import InputError
from condorlet.lang.codes import JobStatus, Universe
from condorlet.lang.config import Config
from condorlet.lang.config.submit_attrs import submit_attrs
from condorlet.lang.config.unsupported import BY_ATTRIBUTE
from condorlet.lang.macros import Macro
from condorlet.lang.submit.ad_builder import AdBuilder, Item, Rule
from condorlet.lang.submit.commands import BOOLEANS, Command, Support, find_command, main_name, why_unused
from condorlet.lang.submit.rules import (
    credentials,
    files,
    growth,
    interactive,
    policy,
    program,
    refusals,
    requirements,
    resources,
    skipping,
    start_times,
)
from condorlet.lang.submit.rules.extended import extended_rules
from condorlet.lang.submit.settings import KIB, MIB, Setting
from condorlet.lang.submit.statements import CONDOR_VERSION

_ATTRIBUTE_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)

_RULES: list[Rule] = [
    program.universe,
    program.initial_directory,
    interactive.mark,
    program.executable,
    program.command_line,
    program.environment,
    files.file_checks,
    files.stream("input", "In"),
    files.stream("output", "Out"),
    files.stream("error", "Err"),
    files.log("log", "UserLog"),
    files.log("dagman_log", "DAGManNodesLog"),
    files.input_files,
    files.output_files,
    credentials.proxy,
    files.transfer_mode,
    program.check_transfer,
    files.url_schemes,
    files.sizes,
    policy.status,
    policy.on_exit,
    policy.checkpoint,
    policy.signals,
    policy.lease,
    policy.notification,
    policy.accounting,
    policy.concurrency_limits,
    resources.request("cpus", "RequestCpus"),
    resources.request("memory", "RequestMemory", MIB),
    resources.request("disk", "RequestDisk", KIB),
    resources.request("gpus", "RequestGPUs"),
    resources.gpu_properties,
    growth.from_commands,
    growth.own_transforms,
    growth.transform_names,
    start_times.from_commands,
    skipping.noop,
    skipping.dataflow,
    requirements.rank,
]
_LAST_RULES = (start_times.interval, requirements.classify_requests, requirements.requirements)

_FIXED: dict[str, Item] = {
    "MyType": "Job",
    "TargetType": "Machine",
    "Rank": 0.0,
    "MinHosts": 1,
    "MaxHosts": 1,
    "ExitBySignal": False,
    "LeaveJobInQueue": False,
    **dict.fromkeys(
        """JobPrio JobNotification JobSubmitMethod CurrentHosts ExitStatus NumCkpts NumRestarts NumJobStarts
        NumJobCompletions NumSystemHolds CommittedTime CommittedSlotTime CumulativeSlotTime TotalSuspensions
        LastSuspensionTime CommittedSuspensionTime CumulativeSuspensionTime""".split(),  # noqa: SIM905
        0,
    ),
    **dict.fromkeys(
        """RemoteUserCpu RemoteSysCpu RemoteWallClockTime CumulativeRemoteUserCpu
        CumulativeRemoteSysCpu""".split(),  # noqa: SIM905
        0.0,
    ),
}


def rules_for(macros: Iterable[Macro], extended_commands: str = "") -> list[Rule]:
    """The rules for a description that defines these macros."""
    forced: list[Rule] = []
    plain: dict[str, Rule] = {}
    of_the_site = extended_rules(extended_commands)
    extended: list[Rule] = []
    for macro in macros:
        if rule := of_the_site.get(macro.name.lower()):
            extended.append(rule)
        name = main_name(macro.name)
        if name.startswith("my."):
            forced.append(_forced(macro))
        elif command := find_command(name):
            plain[name] = _from_table(name, command)
        elif why_unused(name):
            continue
        elif name.startswith("request_") and requirements.is_resource_name(name.removeprefix("request_")):
            plain[name] = resources.custom_request(macro.name)
    return [*forced, *extended, *plain.values(), *_RULES, _site_defaults, _defaults, *_LAST_RULES]


def site_attributes(config: Config) -> dict[str, Setting]:
    """What SUBMIT_ATTRS adds to every job, by lower-case attribute."""
    return {
        name.lower(): Setting(name, text, config.place(name), is_knob=True)
        for name in submit_attrs(config)
        if name.lower() != "requirements" and (text := config.get(name))
    }


def _forced(macro: Macro) -> Rule:
    name, attribute = macro.name.lower(), macro.name[len("MY.") :]
    if not _ATTRIBUTE_NAME.fullmatch(attribute):
        raise InputError(
            macro.place,
            f'"{attribute}" cannot be the name of an attribute',
            "Use letters, digits and underscores, and start with a letter.",
        )
    key = attribute.lower()

    def rule(job: AdBuilder) -> None:
        setting = job.setting(name)
        if setting and key in BY_ATTRIBUTE:
            refusals.check_command(job, setting._replace(name=f"+{attribute}"), BY_ATTRIBUTE[key])
        if key not in _GIVEN_BY_THE_QUEUE:
            job.set(attribute, setting.expression() if setting else UNDEFINED, setting)
        elif setting:
            _GIVEN_BY_THE_QUEUE[key](job, setting)

    return rule


def _forced_id(job: AdBuilder, setting: Setting) -> None:
    job.warn(setting, f"{setting.name} is ignored, as in HTCondor: the queue gives each job its id.")


def _forced_status(job: AdBuilder, setting: Setting) -> None:
    status = setting.expression()
    if not (isinstance(status, int) and status is not True and status in (JobStatus.IDLE, JobStatus.HELD)):
        raise setting.error("a job must start idle (1) or held (5)", "To start it held, write: hold = true")
    job.set("JobStatus", status, setting)


def _forced_owner(job: AdBuilder, setting: Setting) -> None:
    owner = setting.expression()
    if owner is not UNDEFINED and owner != job.submission.owner:
        raise setting.error(
            f"a job belongs to whoever submits it, here {job.submission.owner}",
            "To charge it to another name, set accounting_group_user.",
        )


_GIVEN_BY_THE_QUEUE = {
    "clusterid": _forced_id,
    "procid": _forced_id,
    "jobstatus": _forced_status,
    "owner": _forced_owner,
    **dict.fromkeys(credentials.FROM_THE_PROXY, credentials.ignore_forced),
}


def _from_table(name: str, command: Command) -> Rule:
    def rule(job: AdBuilder) -> None:
        if name in BOOLEANS:
            job.flag(name, False)
        if command.support is Support.HONOURED and not command.attribute:
            return
        if not (setting := job.setting(name)):
            return
        if command.feature:
            refusals.check_command(job, setting, command.feature)
        if command.attribute:
            job.set(command.attribute, command.read(setting), setting)

    return rule


def _site_defaults(job: AdBuilder) -> None:
    for setting in job.submission.site_attributes.values():
        job.set(setting.name, setting.expression(), setting)


def _defaults(job: AdBuilder) -> None:
    submission = job.submission
    for attribute, item in _FIXED.items():
        job.set(attribute, item, None)
    job.set("Owner", submission.owner, None)
    job.set("QDate", int(submission.now), None)
    job.set("EnteredCurrentStatus", int(submission.now), None)
    if submission.file:
        job.set("JobSubmitFile", submission.file, None)
    if job.get("JobUniverse") == Universe.VANILLA and (lease := job.knob("JOB_DEFAULT_LEASE_DURATION")):
        job.set("JobLeaseDuration", lease.expression(), lease)
    job.set("CondorVersion", CONDOR_VERSION, None)
    job.set("SubmitVersion", CONDOR_VERSION, None)
    job.set("CondorPlatform", job.config.get("CondorPlatform") or "", None)
