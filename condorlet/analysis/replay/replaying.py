"""`replay`: which rows to play on which pool, and the table that results."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from condorlet.analysis.check.site import SiteKnobs
from condorlet.analysis.replay import machines as machine_files
from condorlet.analysis.replay import sites
from condorlet.analysis.replay.costs import PolicyCost
from condorlet.analysis.replay.history import read_history
from condorlet.analysis.replay.jobs import History
from condorlet.analysis.replay.playing import Trial
from condorlet.analysis.replay.policies import RECORDED, Overlay, Policy
from condorlet.analysis.replay.sites import Site, SiteConfig
from condorlet.analysis.replay.workers import Progress, play_all
from condorlet.errors import CondorletError, InputError
from condorlet.lang.config.problems import find_problems
from condorlet.lang.submit.commands import COMMANDS
from condorlet.runtime.clock import wall_time

Source = Path | str
"""A file, or the text itself: a str is text if it has a line break or an equals sign and names no file."""


@dataclass(frozen=True)
class PoolSize:
    nodes: int
    cpus: int
    memory_gb: float


@dataclass(frozen=True)
class Replay:
    """What each policy would have cost. The first of `policies` is the recorded requests."""

    history: History
    pool: PoolSize
    policies: list[PolicyCost]
    notes: list[str]

    @property
    def recorded(self) -> PolicyCost:
        return self.policies[0]


def replay(
    history: Path | str,
    *policies: Source,
    macros: Mapping[str, object] | None = None,
    config: Source | Sequence[Source] = (),
    nodes: int | None = None,
    machines: Path | str | None = None,
    fail_at: float = 1.0,
    workers: int | None = None,
    progress: Progress = lambda *_: None,
) -> Replay:
    """Play a history with its recorded requests, and then with each policy laid over its jobs.

    Each is played under each `config`. One config with no policy is compared with HTCondor's defaults.
    The policies may read the `macros`. An attempt that is too small fails after the part `fail_at` of its
    run time.
    """
    check_fail_at(fail_at)
    given = _definitions(macros or {})
    if given and not policies:
        raise InputError(None, f"There is no policy to read {given[0]}.", "Put its lines in a policy's file.")
    laid = [RECORDED, *(_policy(each, n)._replace(macros=given) for n, each in enumerate(policies, 1))]
    configs = site_configs(config)
    words = words_in([*given, *(policy.whole_text(configs[0].read()) for policy in laid)], configs)
    jobs = read_history(history, words)
    places = sites_for(jobs, configs, nodes, machines, words)
    pool = size_of(places[0])
    for policy in laid:  # so that a fault is found before the rows above it are played
        Overlay(policy, configs[0].read(), None, wall_time()).ad_for(jobs.jobs[0].ad)
    if len(laid) == len(places) == 1 and configs[0].name:
        places.insert(0, _with_default_rules(places[0]))
    trials = [
        Trial(_name(policy, site, len(laid), len(places)), jobs.jobs, policy, site, fail_at)
        for site in places
        for policy in laid
    ]
    costs = play_all(trials, progress, workers)
    notes = [problem for each in configs if each.name for problem in find_problems(each.read())]
    notes += [f"{each.name} is empty, so it changes nothing." for each in laid[1:] if not each.text.strip()]
    return Replay(jobs, pool, costs, notes)


def check_fail_at(fail_at: float) -> None:
    if not 0 <= fail_at <= 1:
        raise CondorletError(f"An attempt fails after a part of its run time, from 0 to 1, not {fail_at:g}.")


def site_configs(config: Source | Sequence[Source]) -> list[SiteConfig]:
    given = [config] if isinstance(config, str) or not isinstance(config, Sequence) else config
    return [
        SiteConfig(f"config {number}", str(each)) if _is_text(each) else SiteConfig.from_file(each)
        for number, each in enumerate(given, 1)
    ] or [SiteConfig()]


def words_in(texts: Iterable[str], configs: Iterable[SiteConfig]) -> frozenset[str]:
    """The lower-case words in policies and configs: any may name an attribute of the jobs or machines."""
    values = (macro.value for each in configs for macro in each.read().reading().macros.definitions.values())
    return frozenset(re.findall(r"[a-z_]\w*", " ".join([*texts, *values]).lower()))


def sites_for(
    history: History,
    configs: list[SiteConfig],
    nodes: int | None,
    machines: Path | str | None,
    words: frozenset[str],
) -> list[Site]:
    if nodes is not None and machines is not None:
        raise CondorletError("Give either a number of nodes or the machines, not both.")
    described = () if machines is None else machine_files.read_machines(machines, words)
    size = sites.node_size(history.jobs)
    if nodes is None:
        named = [number for config in configs for number in SiteKnobs(config.read()).named_nodes]
        nodes = len(described) or max(named, default=0) or sites.node_count(history.jobs, size)
    if not 1 <= nodes <= sites.MOST_NODES:
        raise CondorletError(f"A replay takes from 1 to {sites.MOST_NODES:,} nodes, not {nodes:,}.")
    defaults = {knob: str(amount) for knob, amount in size.items()}
    return [Site(config, nodes, defaults, described) for config in configs]


def size_of(site: Site) -> PoolSize:
    slots = site.slots()
    memory = sum(slot.integer("Memory") for slot in slots)
    return PoolSize(site.nodes, sum(slot.integer("Cpus") for slot in slots), memory / 1024)


def _with_default_rules(site: Site) -> Site:
    """The same machines, with none of the site's rules."""
    machines = site.machines or machine_files.configs_of(site.slots(), frozenset())
    return site._replace(config=SiteConfig(), machines=machines)


def _policy(source: Source, number: int) -> Policy:
    return Policy(f"policy {number}", str(source)) if _is_text(source) else Policy.from_file(source)


def _definitions(macros: Mapping[str, object]) -> tuple[str, ...]:
    for name, value in macros.items():
        key = str(name).lower()
        if not re.fullmatch(r"\w+", key, re.ASCII) or key in COMMANDS or key.startswith("request_"):
            raise InputError(None, f"{name} is not the name of a macro.", "Put that line in a policy's file.")
        if "\n" in str(value):
            raise InputError(None, f"The value of {name} must be one line.")
    return tuple(f"{name}={value}" for name, value in macros.items())


def _is_text(source: object) -> bool:
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            None,
            f"A policy or a config is a path or its text, not {source!r}.",
            'Give each policy as an argument of its own: replay(history, "a.sub", "request_memory = 4GB").',
        )
    return isinstance(source, str) and bool(re.search("[=\n]|^$", source)) and not os.path.exists(source)


def _name(policy: Policy, site: Site, policies: int, configs: int) -> str:
    if configs == 1 or not site.config.name:
        return policy.name
    return site.config.name if policies == 1 else f"{policy.name}, {site.config.name}"
