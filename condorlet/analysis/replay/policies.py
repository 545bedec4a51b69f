"""Lays a policy over recorded jobs. The real submit language makes each ad, once for each kind of job."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from condorlet.analysis.check.assumptions import Assumptions
from condorlet.analysis.check.attributes import is_job_attribute
from condorlet.analysis.check.player import all_of, playable
from condorlet.analysis.check.sources import InertSources
from condorlet.analysis.replay.jobs import MEMORY_STEPS
from condorlet.classad import ClassAd, Expr, Value, conjuncts, literal, references, unparse
from condorlet.errors import InputError, Place
from condorlet.lang.config import Config
from condorlet.lang.macros import escaped, read_text
from condorlet.lang.submit import Description, read_submit
from condorlet.model.job_terms import runs_beside_schedd

_QUEUE = re.compile(r"(?im)^[ \t]*queue\b(?!\s*=).*")
_COMMANDS = {
    "RequestCpus": "request_cpus",
    "RequestMemory": "request_memory",
    "RequestDisk": "request_disk",
    "RequestGPUs": "request_gpus",
}
_UNITS = {"RequestMemory": "MB", "RequestDisk": "KB"}
_LOGS = ("UserLog", "DAGManNodesLog")


class Policy(NamedTuple):
    """Submit commands to lay over each job. With no text, the jobs ask for what they did."""

    name: str
    text: str = ""
    file: str | None = None
    macros: tuple[str, ...] = ()
    """Lines of NAME=VALUE, as on condor_submit's command line."""

    @classmethod
    def from_file(cls, file: Path | str) -> Policy:
        return cls(str(file), read_text(Path(file)), str(file))

    def whole_text(self, config: Config) -> str:
        """The text, with that of the files that it includes. Raises InputError if it is no policy."""
        sources = InertSources()
        self.read(config, sources, "nobody", 0, [])
        return "\n".join([self.text, *sources.texts.values()])

    def sizes_disk(self, config: Config) -> bool:
        return bool(re.search(r"(?im)^\s*(\+|my\.|retry_)?request_?disk\s*=", self.whole_text(config)))

    def read(
        self, config: Config, sources: InertSources, owner: str, now: float, lines: list[str]
    ) -> Description:
        """The policy as a description, after these `lines`. It has at least one job."""
        description = read_submit(
            self.text,
            config,
            cwd=Path.cwd(),
            environ=os.environ,
            owner=owner,
            now=now,
            name=self.name,
            definitions=[*self.macros, *lines],
            queue=None if _QUEUE.search(self.text) else "1",
            check_files=False,
            sources=sources,
            scripted=True,
        )
        if description.cluster_sizes:
            return description
        return self._replace(text=_QUEUE.sub("", self.text)).read(config, sources, owner, now, lines)


RECORDED = Policy("recorded")


class Overlay:
    """Makes the ads that a policy gives. A clause of Requirements that the `slots` cannot answer is dropped.

    With no `slots`, the nodes are the real ones, and every clause counts.
    """

    def __init__(self, policy: Policy, config: Config, slots: list[ClassAd] | None, now: float) -> None:
        self.notes: dict[str, None] = {}
        self._policy, self._config, self._now = policy, config, now
        self._advertised = None if slots is None else {name.lower() for slot in slots for name in slot}
        self._made: dict[tuple[str, ...], tuple[ClassAd, set[str]]] = {}
        self._sources = InertSources()
        description = self._read("nobody", [])
        macros = description.statements.macros
        self._program = [] if "executable" in macros or "shell" in macros else ["executable = job"]
        self._own = {name.lower().removeprefix("my.").replace("_", "") for name in macros.definitions}
        self._is_read_through = False
        assumptions = Assumptions(description.statements, may_guess=False)
        assumptions.completed(description.statements.batches[0])
        self._undefined = [
            f"{each.place}: {each.message} {each.fix}" for each in assumptions.notes if each.fix
        ]
        self.notes |= dict.fromkeys(self._undefined)

    def ad_for(self, recorded: ClassAd) -> ClassAd:
        """The ad to submit. A request that the policy replaces takes with it the means by which it grew."""
        kept = [name for name in _COMMANDS if name in recorded and name.lower() not in self._own]
        lines = [_request_line(name, recorded[name]) for name in kept]
        grows = [
            name for name in kept if not any(own.startswith(f"retry{name.lower()}") for own in self._own)
        ]
        if "RequestMemory" in grows and MEMORY_STEPS in recorded:
            lines.append(f"retry_request_memory = {recorded.string(MEMORY_STEPS)}")
        if (key := (recorded.string("Owner") or "nobody", *lines)) not in self._made:
            self._made[key] = self._make(key[0], lines)
        made, own = self._made[key]
        replaced = [name for name in ("RequestMemory", "RequestDisk") if name not in grows]
        dropped = {*own, *map(str.lower, _COMMANDS), MEMORY_STEPS.lower(), "transformonevict"}
        for name in replaced:
            dropped |= {f"{start}{name}".lower() for start in ("TransformBody_", "Retry", "Next", "Max")}
        if "requestmemory" in self._own and isinstance(recorded.get("RequestMemory"), Expr):
            dropped.add("periodicrelease")
        ad = made.copy()
        ad.update({name: item for name, item in recorded.items() if name.lower() not in dropped})
        tags = f"{made.string('TransformOnEvict')} {recorded.string('TransformOnEvict')}".split()
        if tags := [tag for tag in dict.fromkeys(tags) if f"TransformBody_{tag}" in ad]:
            ad["TransformOnEvict"] = " ".join(tags)
        return ad

    def _make(self, owner: str, lines: list[str]) -> tuple[ClassAd, set[str]]:
        """The ad, and the lower-case names of the attributes that the policy's own lines have set."""
        description, place = self._read(owner, [*self._program, *lines]), Place(self._policy.name)
        try:
            cluster = next(description.clusters(lambda: 1))
        except InputError as error:
            raise InputError(error.place, error.cause, "\n  ".join(self._undefined) or error.fix) from None
        if runs_beside_schedd(cluster.ad):
            raise InputError(place, "a job of the local or scheduler universe takes no slot, and has no cost")
        if not self._is_read_through:
            self._read_through(cluster.jobs)
        self.notes |= dict.fromkeys(description.warnings)
        ad = playable(cluster.ad)
        if "DeferralTime" in cluster.ad:
            ad["DeferralTime"] = cluster.ad["DeferralTime"]
        if unplayed := [name for name in cluster.ad if name not in ad and name != "ProcId"]:
            self.notes[f"A replay goes without {', '.join(unplayed)}."] = None
        for name in _LOGS:
            ad.discard(name)
        clauses = conjuncts(literal(ad["Requirements"]))
        if len(kept := [clause for clause in clauses if self._can_answer(clause, ad)]) < len(clauses):
            ad["Requirements"] = all_of(kept)
        sources = (self._policy.name, *self._sources.texts)
        return ad, {
            origin.attribute.lower()
            for origin in cluster.origins
            if not origin.first_proc and any(f"{source}:" in origin.source for source in sources)
        }

    def _read(self, owner: str, definitions: list[str]) -> Description:
        return self._policy.read(self._config, self._sources, owner, self._now, definitions)

    def _read_through(self, jobs: Iterator[ClassAd]) -> None:
        """Make all of the file's own jobs, since only then does it warn of the lines that nothing reads."""
        self._is_read_through = True
        if {key for job in jobs for key in job.own_keys() if key.startswith("request")}:
            self.notes[f"{self._policy.name}: its jobs' requests differ. The first job's are used."] = None

    def _can_answer(self, clause: Expr, job: ClassAd) -> bool:
        reads = references(clause, job)
        unknown = set() if self._advertised is None else reads.target - self._advertised
        if "availablegpus" in reads.target or any(not is_job_attribute(name) for name in unknown):
            self.notes[f"Every node is taken to meet the requirement {unparse(clause)}."] = None
            return False
        return True


def _request_line(name: str, request: Value | Expr) -> str:
    unit = _UNITS.get(name, "") if type(request) is int else ""
    return f"{_COMMANDS[name]} = {escaped(unparse(request))}{unit}"
