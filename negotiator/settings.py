"""The negotiator's knobs, read and checked once for each configuration."""

from __future__ import annotations

import math

from condorlet.classad import Expr, is_true, parse
from condorlet.classad.tree import Literal, unbracketed
from condorlet.errors import InputError
from condorlet.lang.config import Config
from condorlet.negotiator.groups import Group, GroupTree

_LIMIT_SUFFIX = "_limit"
_SET_PREFIX = "concurrency_limit_default_"


class NegotiatorSettings:
    """The negotiator's knobs. Raises InputError, with the knob's place, for a value that cannot be used."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self.host = config.get("FULL_HOSTNAME") or "localhost"
        self.domain = config.get("UID_DOMAIN") or self.host
        self.interval = _at_least(config, "NEGOTIATOR_INTERVAL", 1, 60)
        self.min_interval = _at_least(config, "NEGOTIATOR_MIN_INTERVAL", 0, 5)
        self.slot_constraint = config.expr("NEGOTIATOR_SLOT_CONSTRAINT")
        self.job_constraint = config.expr("NEGOTIATOR_JOB_CONSTRAINT")
        self.pre_job_rank = config.expr("NEGOTIATOR_PRE_JOB_RANK")
        self.post_job_rank = config.expr("NEGOTIATOR_POST_JOB_RANK")
        self.weighted = config.boolean("NEGOTIATOR_USE_SLOT_WEIGHTS", True)

        self.preemption = config.boolean("NEGOTIATOR_CONSIDER_PREEMPTION", True)
        self.early_preemption = config.boolean("NEGOTIATOR_CONSIDER_EARLY_PREEMPTION", False)
        self.pslot_preemption = config.boolean("ALLOW_PSLOT_PREEMPTION", False)
        if_preempting = config.expr if self.preemption else config.expr_if_sound
        self.preemption_requirements = if_preempting("PREEMPTION_REQUIREMENTS") or parse("true")
        self.preemption_rank = if_preempting("PREEMPTION_RANK")
        self.priority_preemption = self.preemption and not _never(self.preemption_requirements)

        self.halflife = _at_least(config, "PRIORITY_HALFLIFE", 1, 86400)
        self._default_factor = _at_least(config, "DEFAULT_PRIO_FACTOR", 1, 1000)
        self._nice_factor = _at_least(config, "NICE_USER_PRIO_FACTOR", 1, 1e10)
        self._remote_factor = _at_least(config, "REMOTE_PRIO_FACTOR", 1, 1e7)
        self._nice_group = config.get("NICE_USER_ACCOUNTING_GROUP_NAME") or "nice-user"
        self._local_domain = config.get("ACCOUNTANT_LOCAL_DOMAIN")

        self.groups = _read_groups(config)
        if_grouped = config.expr if config.words("GROUP_NAMES") else config.expr_if_sound
        self.group_sort = if_grouped("GROUP_SORT_EXPR")
        self.oversubscribe = config.boolean("NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION", True)

        self._default_limit = _at_least(config, "CONCURRENCY_LIMIT_DEFAULT", 0, 2308032)
        self._limits = _read_limits(config)

    def default_factor(self, name: str) -> float:
        """The priority factor of a submitter or group that has not been given its own."""
        user, _, domain = name.rpartition("@")
        if factor := (self.groups.named(name) or self.groups.of(name)).factor:
            return factor
        if user.startswith(self._nice_group + "."):
            return self._nice_factor
        if user and self._local_domain and domain != self._local_domain:
            return self._remote_factor
        return self._default_factor

    def limit(self, name: str) -> tuple[str, float]:
        """The knob that sets a concurrency limit, and its value. The name is in lower case."""
        knobs = [name + _LIMIT_SUFFIX]
        if "." in name:
            knobs.append(_SET_PREFIX + name.rpartition(".")[0])
        for knob in knobs:
            if knob in self._limits:
                return knob.upper(), self._limits[knob]
        return "CONCURRENCY_LIMIT_DEFAULT", self._default_limit

    def place(self, knob: str) -> str:
        """Where a knob is set, for people."""
        return str(self._config.place(knob) or "the default")


def _never(expr: Expr) -> bool:
    inner = unbracketed(expr)
    return isinstance(inner, Literal) and not is_true(inner.value)


def _at_least(config: Config, knob: str, least: float, default: float) -> float:
    value = config.number(knob, default)
    if not least <= value < math.inf:
        raise InputError(config.place(knob), f"{knob} is {value:g}, but must be {least:g} or more")
    return value


def _read_limits(config: Config) -> dict[str, float]:
    """The concurrency limits, by knob. Any knob that ends in _LIMIT and holds a number may be one."""
    limits = {}
    for knob in config.names():
        key = knob.lower()
        if key.endswith(_LIMIT_SUFFIX) or key.startswith(_SET_PREFIX):
            try:
                if config.get(knob):
                    limits[key] = config.number(knob)
            except InputError:
                continue
    return limits


def _read_groups(config: Config) -> GroupTree:
    tree = GroupTree()
    surplus = config.boolean("GROUP_ACCEPT_SURPLUS", False)
    regroup = config.boolean("GROUP_AUTOREGROUP", False)
    for name in sorted(config.words("GROUP_NAMES"), key=str.lower):
        parent = tree.named(name.rpartition(".")[0]) if "." in name else tree.root
        if parent is None or tree.named(name):
            tree.problems.append(f"GROUP_NAMES: ignoring {name}, which is repeated or lacks its parent group")
            continue
        group = Group(name, parent)
        group.static = config.get(f"GROUP_QUOTA_{name}") is not None
        knob = f"GROUP_QUOTA_{name}" if group.static else f"GROUP_QUOTA_DYNAMIC_{name}"
        group.configured = _at_least(config, knob, 0, 0)
        if not group.static and group.configured > 1:
            cause = f"{knob} is {group.configured:g}, but a dynamic quota is a fraction from 0 to 1"
            raise InputError(config.place(knob), cause, f"For a number of cpus, set GROUP_QUOTA_{name}.")
        group.accepts_surplus = config.boolean(f"GROUP_ACCEPT_SURPLUS_{name}", surplus)
        group.regroups = config.boolean(f"GROUP_AUTOREGROUP_{name}", regroup)
        group.factor = _at_least(config, f"GROUP_PRIO_FACTOR_{name}", 0, 0)
        tree.add(group)
    return tree
