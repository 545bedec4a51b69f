"""The pool that a file is checked against: what the site's config says, and a boundless one for the rest."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from condorlet.analysis.check import attributes
from condorlet.analysis.check.findings import Code, Finding, from_warning, note
from condorlet.analysis.check.sources import InertSources
from condorlet.classad import ClassAd, Expr, conjuncts, references
from condorlet.errors import Place
from condorlet.lang.config import Config
from condorlet.lang.config.inventories import inventory_commands
from condorlet.lang.config.problems import find_problems
from condorlet.lang.config.reading import ConfigInputs
from condorlet.lang.macros import read_text

MOST_NODES = 16
MOST_MEMORY, MOST_DISK = 16 << 20, 1 << 40
"""16 TiB of memory and 1 PiB of disk: more than any node has."""

BOUNDLESS = {"MEMORY": MOST_MEMORY, "NUM_CPUS": 1 << 20, "DISK": MOST_DISK}
_DESCRIBES_NODES = re.compile(
    r"memory|num_cpus|disk|start|startd_attrs|(num_)?slots?_type_\w+|machine_resource_\w+"
)
_SIZES = {"memory": "MEMORY", "cpus": "NUM_CPUS", "disk": "DISK"}
_TOTALS = {prefix + size: knob for prefix in ("total", "totalslot") for size, knob in _SIZES.items()}
_IDENTITY = frozenset(("machine", "name"))
_GPUS = frozenset(("gpus", "totalgpus", "totalslotgpus"))


class SiteKnobs:
    """What a config itself says of its nodes. What is set in the file `defaults` does not count."""

    def __init__(self, config: Config, defaults: str = "") -> None:
        self._definitions = {
            name: macro
            for name, macro in config.reading().macros.definitions.items()
            if not (macro.place and macro.place.source == defaults)
        }
        self._places = {name.rpartition(".")[2]: macro.place for name, macro in self._definitions.items()}
        self.describes_nodes = any(map(_DESCRIBES_NODES.fullmatch, self._places))
        found = (re.match(r"node(\d{1,9})\.", name) for name in self._definitions)
        self.named_nodes = [int(each[1]) for each in found if each]

    def sets(self, knob: str) -> bool:
        """Whether the config sets the knob, for any daemon or node."""
        return knob.lower() in self._places

    def place(self, knob: str) -> Place | None:
        return self._places.get(knob.lower())

    def advertised(self) -> set[str]:
        """The lower-case machine attributes that the config adds."""
        lists = (macro.value for name, macro in self._definitions.items() if name.endswith("startd_attrs"))
        resources = (name.removeprefix("machine_resource_") for name in self._places if "_resource_" in name)
        return {*re.findall(r"\w+", " ".join(lists).lower()), *resources}


class SiteConfig(SiteKnobs):
    def __init__(self, file: Path | None, environ: Mapping[str, str], nodes: int | None) -> None:
        sources = InertSources()
        self.is_given = file is not None
        text, environ = (read_text(file), environ) if file else ("", {})
        written = Config(ConfigInputs(text, str(file or "<config>"), file, environ, sources), "TOOL", "", {})
        problems = find_problems(written) if file else []
        self.notes = [*sources.notes.values(), *(_noted(each, Place(str(file))) for each in problems)]
        super().__init__(written)
        self.counts_nodes = bool(nodes or self.named_nodes)
        """Whether it is known how many nodes there are. If not, one stands for any number."""
        self.nodes = nodes or min(max([1, *self.named_nodes]), MOST_NODES)
        unsaid = {knob: str(size) for knob, size in BOUNDLESS.items() if not self.sets(knob)}
        if not self.is_given:
            unsaid |= {"MAX_JOBS_PER_SUBMISSION": str(2**31 - 1), "STARTD_ENFORCE_DISK_LIMITS": "true"}
        for knob, macro in self._definitions.items():
            if "user_mapfile_" in knob and (path := written.get(knob)) and not os.access(path, os.R_OK):
                unsaid[knob] = os.devnull
                message = f"The map {path} cannot be read, and is taken to be empty."
                self.notes.append(note(Code.ASSUMED, macro.place or Place(str(file)), message))
        self._inventories = {name.lower(): name for name in inventory_commands(written.scoped("STARTD"))}
        self._has_cron = bool(written.scoped("STARTD").words("STARTD_CRON_JOBLIST"))
        unsaid |= self._assume_for_programs(written.scoped("STARTD"), Place(str(file)))
        self.config = written.with_values(unsaid)
        if not self.counts_nodes and self.sets("GROUP_NAMES"):
            # A group's share of one node says nothing of its share of the pool.
            self.config = self.config.followed_by("NEGOTIATOR.GROUP_NAMES =")

    def _assume_for_programs(self, config: Config, file: Place) -> dict[str, str]:
        """The knobs that take the place of what the site's programs would print."""
        assumed = {}
        for name in self._inventories.values():
            if name.lower() not in _GPUS:
                assumed[f"MACHINE_RESOURCE_{name}"] = str(BOUNDLESS["NUM_CPUS"])
                place = self.place(f"MACHINE_RESOURCE_INVENTORY_{name}") or file
                self.notes.append(
                    note(Code.ASSUMED, place, f"The script is not run, and is taken to find enough {name}.")
                )
        if self._has_cron and (start := config.expr_if_sound("START")):
            clauses = conjuncts(start)
            kept = [each for each in clauses if not any(map(self._may_be_printed, references(each).my))]
            if len(kept) < len(clauses):
                assumed["START"] = " && ".join(f"({each})" for each in kept) or "true"
                message = "No cron job is run, so what START asks of their attributes is taken to hold."
                self.notes.append(note(Code.ASSUMED, self.place("START") or file, message))
        return assumed

    def _may_be_printed(self, name: str) -> bool:
        """Whether only a program of the site could give a slot this lower-case attribute."""
        is_known = (
            name in attributes.OF_MACHINES or attributes.is_job_attribute(name) or name in self.advertised()
        )
        return (self._has_cron or bool(self._inventories)) and not is_known

    def advertised(self) -> set[str]:
        return {*super().advertised(), *self._inventories}

    def periodic(self, action: str) -> dict[str, Expr]:
        """The site's rules for "Hold", "Release" or "Remove", by their knobs."""
        knob, config = f"SYSTEM_PERIODIC_{action.upper()}", self.config.scoped("SCHEDD")
        knobs = [*(f"{knob}_{tag}" for tag in config.words(f"{knob}_NAMES")), knob]
        return {name: rule for name in knobs if (rule := config.expr_if_sound(name))}

    def decides(self, clause: Expr, job: ClassAd) -> bool:
        """Whether the simulated nodes can answer this clause of Requirements as the real ones would."""
        read = references(clause, job).target
        asked = {
            name for name in read if name in attributes.OF_MACHINES or not attributes.is_job_attribute(name)
        }
        if any(map(self._may_be_printed, asked)):
            return False
        if asked & _IDENTITY:
            return self.counts_nodes and is_avoidance(clause, job)
        if not all(self.sets(knob) for name, knob in _TOTALS.items() if name in asked):
            return False
        # Against a size that the config leaves open, only the job's request means anything.
        if not all(
            self.sets(knob) or f"request{name}" in references(clause, job).my
            for name, knob in _SIZES.items()
            if name in asked
        ):
            return False
        asked -= {*_SIZES, *_TOTALS}
        if not self.describes_nodes:
            return not asked
        if not self.sets("MACHINE_RESOURCE_INVENTORY_GPUs"):
            asked -= _GPUS
        # A real node finds these out for itself, so a config does not say.
        detected = (
            name in attributes.OF_MACHINES or name.startswith("gpus_") for name in asked - self.advertised()
        )
        return not any(detected)


def _noted(problem: str, file: Place) -> Finding:
    found = from_warning(problem, file)
    if "not of the form NAME = value" in problem:
        return found._replace(fix="HTCondor 25.14 refuses a config that has such a line.")
    return found


def is_avoidance(clause: Expr, job: ClassAd) -> bool:
    """Whether the clause sets a machine's name against the places where the job has run."""
    asked = {name for name in references(clause, job).target if not attributes.is_job_attribute(name)}
    return bool(earlier_places(clause, job) and asked) and asked <= _IDENTITY


def earlier_places(clause: Expr, job: ClassAd) -> set[str]:
    """The attributes in the clause that say where the job has run."""
    read = references(clause, job).my
    return {name for name in read if name.endswith("remotehost") or name.startswith("machineattr")}
