"""Makes sites and jobs from a seed. Each job ends in one way, however slow the pool is.

So a rule stops only a program that is in a long run, names the attempt that it stops, and waits until that
has run for some seconds. A rule for an idle job applies only once no slot would take the job.
"""

import random
import re
from dataclasses import dataclass, field

from condorlet.testing import Exit, Held, Outcome, Overuses, Runs, Signal, Uses

SEED, SITES, CASES_PER_SITE = 1, 15, 40

# HTCondor enforces no limit without cgroups, which an unprivileged pool lacks.
BASE = """\
NUM_CPUS = 128
MEMORY = 131072
DISK = 1073741824
JOB_DEFAULT_REQUESTDISK = 1024
UID_DOMAIN = pool.example
FILESYSTEM_DOMAIN = pool.example
CGROUP_MEMORY_LIMIT_POLICY = none
STARTD_ENFORCE_DISK_LIMITS = false
SCHEDULER_UNIVERSE_COOL_DOWN_DURATION = 3
"""

_LONG_RUN = Runs(seconds=45, cpus=0)
_CHECKPOINT = 85
# HTCondor counts a hold again each time that it finds the rule true while the job is leaving its slot.
_NOT_LEAVING = "JobStatus == 2 && HoldReasonCode =?= undefined"
_HAS_RUN = f"{_NOT_LEAVING} && time() - JobCurrentStartExecutingDate >= 4"
_OWN_STOPS = ("periodic_hold", "periodic_remove", "periodic_vacate", "hold", "evict", "remove")
_ON_NODE = "TARGET.Stop =?= {!r} && TARGET.StopAt =?= TARGET.NumShadowStarts && time() - JobStart >= 6"


@dataclass
class Case:
    name: str
    config: str
    submit: dict[str, str] = field(default_factory=dict)
    outcomes: list[Outcome] = field(default_factory=list)
    actions: dict[int, str] = field(default_factory=dict)
    """What the user does to the job once its program has started for the nth time."""
    rescues: list[str] = field(default_factory=list)
    """What the user does each time that the job is stuck."""


@dataclass
class _Site:
    config: str = BASE
    stops: list[str] = field(default_factory=list)
    """The values of a job's +Stop at which one of the site's rules acts."""
    limits_memory: bool = False


class _Dice(random.Random):
    def chance(self, probability):
        return self.random() < probability

    def pick(self, *options):
        return options[int(self.random() * len(options))]  # only random() is the same in every Python


def generate(seed=SEED, sites=SITES, per_site=CASES_PER_SITE):
    """A list of cases for each site."""
    made = [_site(_Dice(f"{seed} {n}")) if n else _Site() for n in range(sites)]
    return [
        [_case(f"{n}.{m}", site, _Dice(f"{seed} {n} {m}")) for m in range(per_site)]
        for n, site in enumerate(made)
    ]


def _site(dice):
    site, lines = _Site(), []
    for verb in ("HOLD", "REMOVE", "VACATE"):
        if dice.chance(0.5):
            site.stops.append(verb)
            knob = f"SYSTEM_PERIODIC_{verb}"
            if dice.chance(0.4):
                lines.append(f"{knob}_NAMES = $({knob}_NAMES) Long")
                knob += "_Long"
            lines.append(f'{knob} = Stop =?= "{verb}" && {_running("StopAt", "StopStart")}')
            lines += [f'{knob}_REASON = strcat("stopped at start ", NumJobStarts)'] * dice.chance(0.5)
            lines += [f"{knob}_SUBCODE = {dice.pick(7, 'NumJobStarts')}"] * dice.chance(0.5)
    if dice.chance(0.4):
        site.stops.append("PREEMPT")
        lines.append(f"PREEMPT = {_on_node('PREEMPT')}")
        lines += ["WANT_VACATE = false"] * dice.chance(0.4)
    memory = dice.pick("", "", "Hold_If_Memory_Exceeded", "Hold_If_Memory_Exceeded", "schedd")
    if memory == "schedd":
        lines += [
            "SYSTEM_PERIODIC_HOLD_NAMES = $(SYSTEM_PERIODIC_HOLD_NAMES) Memory",
            f"SYSTEM_PERIODIC_HOLD_Memory = {_NOT_LEAVING} && NumJobStarts == 1 && NumShadowStarts == 1"
            " && MemoryUsage > MemoryProvisioned",
            "SYSTEM_PERIODIC_HOLD_Memory_SUBCODE = 102",
        ]
    elif memory:
        lines.append(f"use POLICY : {memory}")
    elif dice.chance(0.5):
        site.stops.append("WANT_HOLD")
        lines += [f"WANT_HOLD = {_on_node('WANT_HOLD')}", "PREEMPT = $(PREEMPT:false) || $(WANT_HOLD)"]
        lines += ['WANT_HOLD_REASON = "not on this node"', "WANT_HOLD_SUBCODE = 9"] * dice.chance(0.6)
    site.limits_memory = bool(memory)
    lines += (dice.pick(*options) for chance, *options in _SITE_LINES if dice.chance(chance))
    site.config += "".join(f"{line}\n" for line in lines)
    return site


_TRANSFORM = "JOB_TRANSFORM_NAMES = Site\nJOB_TRANSFORM_Site @=end\n{}\n@end"
_SITE_LINES = (
    (
        0.35,
        "SYSTEM_PERIODIC_RELEASE = NumHolds < 3 && (HoldReasonCode == 26 || HoldReasonCode == 21)",
        "SYSTEM_PERIODIC_RELEASE = NumHolds < 2 && HoldReasonCode != 15",
        "SYSTEM_PERIODIC_RELEASE_NAMES = Files\n"
        "SYSTEM_PERIODIC_RELEASE_Files = NumHolds < 3 && member(HoldReasonCode, {12, 13})",
    ),
    (0.3, *(f"SYSTEM_MAX_RELEASES = {n}" for n in (0, 1, 2))),
    (0.3, "SYSTEM_ON_VACATE_COOL_DOWN = 4", "SYSTEM_ON_VACATE_COOL_DOWN = NumVacates * 3"),
    (
        0.2,
        "SYSTEM_PERIODIC_REMOVE_NAMES = $(SYSTEM_PERIODIC_REMOVE_NAMES) Stuck\n"
        "SYSTEM_PERIODIC_REMOVE_Stuck = JobStatus == 5 && NumHolds >= 2",
    ),
    (
        0.5,
        _TRANSFORM.format('SET Site "here"\nDEFAULT JobMaxRetries 1'),
        _TRANSFORM.format(
            "REQUIREMENTS JobUniverse == 5\nCOPY RequestMemory AskedMemory\nEVALSET Cores RequestCpus * 2"
        ),
        _TRANSFORM.format(
            "DEFAULT PeriodicRelease NumHolds < 2 && HoldReasonCode == 3\nRENAME Project Account"
        ),
        _TRANSFORM.format("REQUIREMENTS RequestCpus > 1\nSET RequestCpus 1\nDELETE Project"),
    ),
    (0.25, 'Campus = "north"\nSUBMIT_ATTRS = Campus'),
    (0.25, "JOB_DEFAULT_REQUESTMEMORY = 200", "JOB_DEFAULT_REQUESTDISK = 4096"),
    (0.2, "MODIFY_REQUEST_EXPR_REQUESTMEMORY = quantize(RequestMemory, {100})"),
    (0.2, "DEFAULT_JOB_MAX_RETRIES = 1"),
    (0.25, "SYSTEM_JOB_MACHINE_ATTRS = Memory\nSYSTEM_JOB_MACHINE_ATTRS_HISTORY_LENGTH = 3"),
    (0.2, "APPEND_REQUIREMENTS = TARGET.Cpus > 0", "SUBMIT_DEFAULT_SHOULD_TRANSFER_FILES = YES"),
)


def _running(attempt, start):
    return f"NumShadowStarts == {attempt} && NumJobStarts == {start} && {_HAS_RUN}"


def _on_node(stop):
    return "(" + _ON_NODE.format(stop).replace("'", '"') + ")"


def _case(name, site, dice):
    # Each case is a submitter of its own, or else it could be given a claim that was made for another.
    case = Case(name, site.config, {"accounting_group_user": f"case{name.replace('.', '_')}"})
    if dice.chance(0.1):
        case.submit["universe"] = dice.pick("local", "scheduler")
        _exits(case, dice)
        if case.submit.keys() & {"max_retries", "retry_until", "success_exit_code", "on_exit_remove"}:
            # HTCondor counts no completions in these universes, so max_retries alone would never end.
            rule = case.submit.get("on_exit_remove", "false")
            case.submit["on_exit_remove"] = f"NumJobStarts >= 4 || {rule}"
        if dice.chance(0.4):
            case.outcomes.insert(0, _LONG_RUN)
            case.actions[1] = dice.pick("hold", "remove")
    else:
        themes = [_exits, _exits, _stops, _stops, _stops, _transfers, _checkpoints, _late_start, _unmatched]
        dice.pick(*themes, *[_memory] * 3 * site.limits_memory)(case, dice, site)
        _add(case, dice, _ON_A_NODE)
    _add(case, dice, _ANYWHERE)
    if "periodic_remove" not in case.submit and dice.chance(0.2):
        case.submit["periodic_remove"] = "JobStatus == 5 && " + dice.pick(
            "NumHolds >= 2", "HoldReasonCode == 3", "NumJobStarts >= 2 && time() - EnteredCurrentStatus > 12"
        )
        if "Entered" not in case.submit["periodic_remove"] and case.actions:
            del case.submit["periodic_remove"]
    if "SYSTEM_PERIODIC_RELEASE" in site.config and "time()" in case.submit.get("periodic_release", ""):
        case.submit["periodic_release"] = "NumHolds < 3"  # or else either rule could be first
    case.rescues = [dice.pick("release", "release", "edit", "remove") for _ in range(dice.pick(0, 0, 1, 2))]
    return case


def _add(case, dice, table):
    """Give the job some of the table's commands, unless its theme has."""
    for chance, name, *values in table:
        if dice.chance(chance):
            case.submit.setdefault(name, str(dice.pick(*values)))


def _ending(dice):
    return dice.pick(
        Exit(0), Exit(1), Exit(1), Exit(2), Exit(3), Exit(137), Signal(9), Signal(11), Signal(15)
    )


def _exits(case, dice, site=None):
    """A program that fails a few times, under the rules for its exit."""
    case.outcomes += [
        *(_ending(dice) for _ in range(dice.pick(0, 1, 1, 2, 3))),
        dice.pick(Exit(0), Exit(0), Exit(1)),
    ]
    style = dice.pick("retries", "retries", "expression", "both", "none")
    if style in ("retries", "both"):
        _add(case, dice, _RETRIES)
    if style in ("expression", "both"):
        case.submit["on_exit_remove"] = dice.pick(
            "ExitCode =?= 0 || NumJobStarts >= 3",
            "ExitCode == 0 || NumJobCompletions > 2",
            "(ExitBySignal == false && ExitCode != 1) || NumJobStarts > 2",
            "ExitSignal =!= 9 || NumJobStarts >= 2",
            "NumJobCompletions >= 2",
            "Missing > 1",
        )
    if dice.chance(0.4):
        case.submit["on_exit_hold"] = dice.pick(
            "ExitCode =!= 0",
            "ExitBySignal",
            "ExitCode == 1",
            "ExitCode > 1 || ExitSignal == 11",
            "NumJobStarts == 1",
        )
        reasons = ('"it failed"', 'strcat("exit ", ExitCode ?: ExitSignal)', "Missing")
        _add(
            case,
            dice,
            [(0.5, "on_exit_hold_reason", *reasons), (0.5, "on_exit_hold_subcode", 42, "ExitCode", -5)],
        )


def _stops(case, dice, site):
    """Long runs, each of which a rule, the node or the user ends."""
    stops = [*_OWN_STOPS, *site.stops * 2]
    if not re.search("NumHolds|MAX_RELEASES", site.config):  # see _NOT_LEAVING
        stops += ["allowed_execute_duration", "allowed_job_duration"]
    if dice.chance(0.3):
        case.outcomes.append(Exit(1))
        case.submit["max_retries"] = "3"
    for _ in range(dice.pick(1, 1, 2)):
        stop, start = dice.pick(*stops), len(case.outcomes) + 1
        stops = [each for each in stops if each != stop and not (each.isupper() and stop.isupper())]
        stops = [each for each in stops if not each.startswith("allowed")]
        case.outcomes.append(_LONG_RUN)
        if stop.startswith("allowed"):
            case.submit[stop] = "12"
            case.submit["periodic_release"] = dice.pick("false", f"NumJobStarts == {start}")
            case.submit["periodic_remove"] = "false"
            break
        if stop.isupper():
            case.submit |= {"MY.Stop": f'"{stop}"', "MY.StopAt": str(start), "MY.StopStart": str(start)}
        elif stop.startswith("periodic"):
            case.submit[stop] = _running(start, start)
        else:
            case.actions[start] = stop
        if stop == "periodic_hold":
            reasons = ('"too slow"', 'strcat("start ", NumJobStarts)')
            _add(
                case,
                dice,
                [(0.5, "periodic_hold_reason", *reasons), (0.5, "periodic_hold_subcode", 5, -1000)],
            )
    _add(case, dice, _LEAVING)
    case.outcomes.append(dice.pick(Exit(0), Exit(0), Exit(2), Signal(9)))


def _transfers(case, dice, site):
    """Files that are missing."""
    case.outcomes += [dice.pick(Held(12, 2), Held(13, 2)) for _ in range(dice.pick(1, 1, 2))]
    case.submit |= {"should_transfer_files": "YES"}
    if dice.chance(0.7):
        _exits(case, dice)
    elif "SYSTEM_ON_VACATE_COOL_DOWN" in site.config:  # it is not held there, and would be tried for ever
        case.outcomes.append(Exit(0))


def _checkpoints(case, dice, site):
    """A program that takes checkpoints in its last attempt, or before a run that the user ends."""
    case.submit |= {"checkpoint_exit_code": str(_CHECKPOINT), "should_transfer_files": "YES"}
    if dice.chance(0.3):
        case.outcomes.append(Exit(1))
        case.submit["on_exit_remove"] = "NumJobCompletions > 1"
    case.outcomes += [Exit(_CHECKPOINT)] * dice.pick(1, 2)
    if dice.chance(0.5):
        case.actions[1 + ("on_exit_remove" in case.submit)] = dice.pick("hold", "evict", "remove")
        case.outcomes.append(_LONG_RUN)
    case.outcomes.append(_ending(dice))


def _memory(case, dice, site):
    """A program that outgrows its first slot."""
    case.outcomes += dice.pick([Uses(memory=220)], [Overuses(), Exit(0)], [Uses(memory=220), Exit(1)])
    case.submit |= dice.pick(
        {"request_memory": "128", "retry_request_memory": "384"},
        {"request_memory": "128", "retry_request_memory": "384, 512"},
        {"request_memory": "128, 384"},
        {
            "request_memory": "128",
            "retry_request_memory_increase": "RequestMemory * 3",
            "retry_request_memory_max": "512",
        },
        {"request_memory": "128 * pow(3, NumJobStarts)", "periodic_release": "NumHolds < 2"},
        {
            "request_memory": "(NumHolds ?: 0) > 0 ? 512 : 128",
            "periodic_release": "HoldReasonSubCode == 102 && NumHolds < 2",
        },
        {"request_memory": "ifThenElse(MemoryUsage =?= undefined, 128, 512)"},
    )
    if (
        "SYSTEM_ON_VACATE_COOL_DOWN" in site.config
    ):  # it is not held there, so its request must not wait for that
        case.submit["request_memory"] = case.submit["request_memory"].replace("NumHolds", "NumJobStarts")


def _late_start(case, dice, site):
    """A job that is not to start at once, or not at all."""
    case.outcomes.append(_ending(dice))
    case.submit |= dice.pick(
        {"hold": "true"},
        {"hold": "true"},
        {"deferral_time": "QDate + 8", "deferral_window": "600"},
        {"deferral_time": "QDate + 12", "deferral_window": "600", "deferral_prep_time": "6"},
        {"deferral_time": "QDate - 1000", "deferral_window": "5"},
        {"noop_job": "true", "requirements": "TARGET.Missing"},
        {"noop_job": "true", "noop_job_exit_code": "3", "requirements": "TARGET.Missing"},
        {"noop_job": "true", "noop_job_exit_signal": "9", "requirements": "TARGET.Missing"},
        {"noop_job": "false"},
    )
    if "noop_job" in case.submit:  # it keeps the wait from ending before the schedd has looked at the job
        case.submit["periodic_remove"] = "time() - QDate > 15"


def _unmatched(case, dice, site):
    """A job that no slot takes after some starts, and that a rule then holds or removes."""
    starts = dice.pick(0, 1, 2)
    case.outcomes.append(_ending(dice))
    case.submit |= {"requirements": f"NumJobStarts < {starts}", "on_exit_remove": "false"}
    rule = f"JobStatus == 1 && NumJobStarts >= {starts} && time() - EnteredCurrentStatus > 3"
    case.submit[dice.pick("periodic_hold", "periodic_remove")] = rule


_RETRIES = (
    (0.8, "max_retries", 0, 1, 2, 3),
    (0.3, "retry_until", 2, 3, "ExitCode > 1", "ExitBySignal"),
    (0.25, "success_exit_code", 1, 3),
)
_LEAVING = (
    (0.15, "kill_sig", "SIGINT", "SIGUSR1"),
    (0.1, "hold_kill_sig", "SIGHUP"),
    (0.1, "remove_kill_sig", "SIGUSR2"),
    (0.15, "want_graceful_removal", "true"),
    (0.1, "job_max_vacate_time", 30),
)
_ON_A_NODE = (
    (0.4, "request_memory", 100, 300, "1G", "200 + 200 * NumJobStarts", "max({256, 256 * (NumHolds ?: 0)})"),
    (0.2, "request_cpus", 2, "1 + (NumJobStarts > 0 ? 1 : 0)"),
    (0.3, "request_disk", "10M", 5000, "2G"),
    (0.45, "should_transfer_files", "YES", "YES", "NO", "IF_NEEDED"),
    (0.1, "job_machine_attrs", "Memory", "Cpus, Disk"),
    (0.08, "job_machine_attrs_history_length", 2),
    (0.08, "job_lease_duration", 600),
    (0.06, "concurrency_limits", "licence:2"),
    (0.06, "max_job_retirement_time", 0),
    (0.06, "rank", "Memory"),
)
_ANYWHERE = (
    (
        0.55,
        "periodic_release",
        "NumHolds < 2",
        "NumHolds < 3",
        "NumHolds <= 3 && HoldReasonCode != 15",
        "NumHolds < 3 && time() - EnteredCurrentStatus > 2",
        "NumHoldsByReason.JobPolicy < 3 && HoldReasonCode == 3",
        "NumHolds < 3 && HoldReasonSubCode > 0",
    ),
    (0.05, "leave_in_queue", "JobStatus == 4"),
    (0.1, "priority", 5, -3),
    (0.08, "accounting_group", "physics"),
    (0.08, "batch_name", "sweep"),
    (0.15, "MY.Project", '"cosmos"'),
    (0.1, "arguments", "-n 3", "\"'two words' x\""),
    (0.08, "environment", '"A=1 B=2"'),
    (0.05, "nice_user", "true"),
    (0.04, "job_ad_information_attrs", "JobPrio, RequestCpus"),
)
