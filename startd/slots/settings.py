"""Reads what the config says about one slot, other than its size: all that a reconfig can change."""

import functools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from condorlet.classad import ClassAd, Expr, is_true, parse, references
from condorlet.errors import CondorletError, InputError
from condorlet.lang.config import Config
from condorlet.lang.submit.arguments import job_environment
from condorlet.model.chirp import ChirpRules
from condorlet.startd.slots.confinement import ConfinementRules, read_confinement
from condorlet.startd.slots.layout import SlotPlan
from condorlet.startd.slots.plugins import PluginRules

# The policy's knobs, each with what it means when it is unset or empty.
_RULES = {
    "IS_OWNER": "false",
    "PREEMPT": "false",
    "WANT_HOLD": "false",
    "WANT_HOLD_REASON": "undefined",
    "WANT_HOLD_SUBCODE": "undefined",
    "WANT_SUSPEND": "false",
    "SUSPEND": "false",
    "CONTINUE": "true",
    "WANT_VACATE": "true",
    "KILL": "false",
    "CLAIM_WORKLIFE": "-1",
}
_ADVERTISED = {
    "Start": ("START", "true"),
    "Rank": ("RANK", "0.0"),
    "SlotWeight": ("SLOT_WEIGHT", "Cpus"),
    "MaxJobRetirementTime": ("MaxJobRetirementTime", "0"),
    "MachineMaxVacateTime": ("MachineMaxVacateTime", "600"),
}
_NEEDED = ("START", "IS_OWNER", "MachineMaxVacateTime")
_DISK_LIMITS = "STARTD_ENFORCE_DISK_LIMITS"
_SLOT_SIZE = parse("MY.Memory")


class Rewrite(NamedTuple):
    """A variable that lists a resource's assigned ids, each changed by a pattern."""

    variable: str
    pattern: re.Pattern[str] | None
    replacement: str

    def apply(self, ids: list[str]) -> str:
        if (pattern := self.pattern) is None:
            return ",".join(ids)
        return ",".join(pattern.sub(lambda _: self.replacement, each) for each in ids)


@dataclass(frozen=True)
class EnvironmentRules:
    """What the config adds to every job's environment."""

    defaults: Mapping[str, str]
    thread_counts: list[str]
    rewrites: Mapping[str, list[Rewrite]]
    """For every resource, the variables that list its assigned ids."""
    unassigned: Mapping[str, str]
    """By resource, those variables' value for a job that has none of it."""


@dataclass(frozen=True)
class Settings:
    """What the config says about one slot."""

    rules: Mapping[str, Expr]
    """The policy's expressions, by knob."""
    watches_jobs: bool
    """False if the policy can never preempt or suspend, so that a running job needs no looking at."""
    site_rules: tuple[Expr, ...]
    """The SYSTEM_PERIODIC_* rules, which the schedd applies to a running job."""
    attributes: ClassAd
    """What the config adds to the slot's ad."""
    job_attributes: list[str]
    """The attributes to copy from a running job into its slot's ad."""
    environment: EnvironmentRules
    chirp: ChirpRules
    wrapper: str
    plugins: PluginRules
    confinement: ConfinementRules
    memory_limit: Expr | None
    """A job's limit in MiB, to evaluate with the slot's ad and the job's."""
    checks_at_checkpoints: bool
    """Whether a job leaves at a checkpoint if its claim would take no other job."""
    limits_disk: bool | None
    """Whether a job is held for overfilling its disk; None if the config leaves that to the launcher."""


class _SlotKnobs:
    """Looks up knobs for one slot: SLOT3_KNOB beats SLOT_TYPE_1_KNOB, which beats KNOB."""

    def __init__(self, config: Config, plan: SlotPlan) -> None:
        self._config = config
        self._prefixes = (f"SLOT{plan.number}_", f"SLOT_TYPE_{plan.type}_", "")

    def expr(self, knob: str) -> Expr | None:
        return next((found for p in self._prefixes if (found := self._config.expr(p + knob))), None)

    def expr_if_sound(self, knob: str) -> Expr | None:
        return next((found for p in self._prefixes if (found := self._config.expr_if_sound(p + knob))), None)

    def rule(self, knob: str, default: str) -> Expr:
        """A knob of the policy. As in HTCondor, most are left out if they are malformed."""
        try:
            return self.expr(knob) or parse(default)
        except InputError:
            if knob in _NEEDED:
                raise
            return parse("false" if knob == "CONTINUE" else default)

    def all_words(self, *knobs: str) -> list[str]:
        return [word for knob in knobs for p in self._prefixes for word in self._config.words(p + knob)]


def read(
    config: Config, plan: SlotPlan, resources: Iterable[str], home: str, plugins: PluginRules
) -> Settings:
    knobs = _SlotKnobs(config, plan)
    rules = {knob: knobs.rule(knob, default) for knob, default in _RULES.items()}
    resources = list(resources)
    return Settings(
        rules=rules,
        watches_jobs=not (_never(rules["PREEMPT"]) and _never(rules["SUSPEND"])),
        site_rules=_site_rules(config),
        attributes=_attributes(knobs, resources if plan.partitionable else []),
        job_attributes=knobs.all_words("SYSTEM_STARTD_JOB_ATTRS", "STARTD_JOB_ATTRS", "STARTD_JOB_EXPRS"),
        environment=_environment(config, resources, home),
        chirp=ChirpRules(config),
        wrapper=config.get("USER_JOB_WRAPPER") or "",
        plugins=plugins,
        confinement=read_confinement(config),
        memory_limit=_memory_limit(config),
        checks_at_checkpoints=config.boolean("CHECK_REACTIVATE_AFTER_CHECKPOINT", True),
        limits_disk=config.boolean(_DISK_LIMITS) or (None if config.place(_DISK_LIMITS) is None else False),
    )


def _memory_limit(config: Config) -> Expr | None:
    """The limit under `hard` or `custom`. As in HTCondor, any other word, even `HARD`, means none."""
    policy = config.get("CGROUP_MEMORY_LIMIT_POLICY") or "hard"
    if policy == "custom":
        return config.expr("CGROUP_HARD_MEMORY_LIMIT_EXPR")
    return _SLOT_SIZE if policy == "hard" else None


@functools.lru_cache(1)  # a node's slots share a config
def _site_rules(config: Config) -> tuple[Expr, ...]:
    schedd, knobs = config.scoped("SCHEDD"), []
    for knob in ("SYSTEM_PERIODIC_HOLD", "SYSTEM_PERIODIC_REMOVE"):
        knobs += [knob, *(f"{knob}_{tag}" for tag in schedd.words(f"{knob}_NAMES"))]
    return tuple(filter(None, map(schedd.expr_if_sound, knobs)))


def _never(rule: Expr) -> bool:
    read = references(rule)
    return not (read.my or read.target or read.volatile or read.opaque or is_true(rule.evaluate()))


def _attributes(knobs: _SlotKnobs, carved: list[str]) -> ClassAd:
    ad = ClassAd()
    for name in knobs.all_words("STARTD_ATTRS", "STARTD_EXPRS", "SYSTEM_STARTD_ATTRS"):
        if (value := knobs.expr_if_sound(name)) is not None:
            ad[name] = value
    for name, (knob, default) in _ADVERTISED.items():
        ad[name] = knobs.rule(knob, default)
    for name in carved:
        if (rule := knobs.expr(f"MODIFY_REQUEST_EXPR_REQUEST{name}")) is not None:
            ad[f"ModifyRequest{name}"] = rule
    return ad


def _environment(config: Config, resources: list[str], home: str) -> EnvironmentRules:
    rewrites, unassigned = {}, {}
    for name in resources:
        knob = f"ENVIRONMENT_FOR_Assigned{name}"
        rewrites[name] = [_rewrite(config, knob, word) for word in (config.get(knob) or "").split()]
        if (value := config.get(f"ENVIRONMENT_VALUE_FOR_UnAssigned{name}")) is not None:
            unassigned[name] = value
    defaults = {"HOME": home} if home and config.boolean("STARTER_SETS_HOME_ENV") else {}
    return EnvironmentRules(
        defaults=defaults | _site_variables(config),
        thread_counts=config.words("STARTER_NUM_THREADS_ENV_VARS"),
        rewrites=rewrites,
        unassigned=unassigned,
    )


def _rewrite(config: Config, knob: str, word: str) -> Rewrite:
    """Read NAME, or NAME=/pattern/replacement/ with any character in place of the slashes."""
    match = re.fullmatch(r"(\w+)(?:=(.)(.*?)\2(.*?)\2)?,?", word)
    try:
        if match:
            return Rewrite(match[1], re.compile(match[3]) if match[3] else None, match[4] or "")
    except re.error:
        pass
    fix = "Write NAME or NAME=/pattern/replacement/."
    raise InputError(config.place(knob), f'{knob} has "{word}", which names no variable.', fix)


def _site_variables(config: Config) -> dict[str, str]:
    knob = "STARTER_JOB_ENVIRONMENT"
    text = config.get(knob) or ""
    quoted = re.fullmatch(r'(?s)"(.*)"', text)
    ad = ClassAd({"Environment": quoted[1].replace('""', '"')} if quoted else {"Env": text})
    try:
        return job_environment(ad)
    except CondorletError as error:
        raise InputError(config.place(knob), f"{knob} cannot be read: {error}") from None
