"""`tune`: the best ladders for a history's memory and disk, with their proof and their check."""

from __future__ import annotations

import bisect
import contextlib
import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from condorlet.analysis.replay import replaying
from condorlet.analysis.replay.costs import PolicyCost
from condorlet.analysis.replay.history import read_history
from condorlet.analysis.replay.jobs import History, RecordedJob
from condorlet.analysis.replay.ladders import LadderCost, Need, best_ladder, ladder_cost
from condorlet.analysis.replay.playing import Trial
from condorlet.analysis.replay.policies import RECORDED, Overlay, Policy
from condorlet.analysis.replay.replaying import Source
from condorlet.analysis.replay.workers import Progress, play_all
from condorlet.classad import ClassAd
from condorlet.errors import CondorletError, InputError
from condorlet.lang.codes import Overuse, Reason
from condorlet.lang.config import Config
from condorlet.lang.config.transforms import load_transforms
from condorlet.model.resources import request_of
from condorlet.runtime.clock import wall_time

Resource = Literal["memory", "disk"]
DEFAULT_STEPS, MOST_STEPS = 2, 20
_UNITS_IN_A_MB = {"memory": 1, "disk": 1024}


@dataclass(frozen=True)
class Ladder:
    """The sizes to request in turn, in MB, and what they cost for the jobs that they were fitted to."""

    resource: Resource
    steps: list[int]
    jobs: int
    attempts: int
    gb_hours: float
    flat: int
    """The best flat request: the smallest that holds every job."""
    flat_gb_hours: float

    def lines(self) -> str:
        return _lines(self.resource, self.steps)

    def lines_for_older_pools(self) -> str:
        if len(self.steps) == 1:
            return self.lines()
        *earlier, choice = (str(size * _UNITS_IN_A_MB[self.resource]) for size in self.steps)
        for starts, size in reversed(list(enumerate(earlier))):
            choice = f"ifThenElse(NumJobStarts == {starts}, {size}, {choice})"
        # A cgroup's limit gives the first code, and a node's own WANT_HOLD the second.
        subcode = Overuse[self.resource.upper()]
        by_the_node = f"HoldReasonCode == {Reason.StartdHeldJob:d} && HoldReasonSubCode == {subcode:d}"
        # More of one does not help a job that is over the other. Older pools give memory the subcode 0.
        test = f"== {Overuse.DISK:d}" if self.resource == "disk" else f"!= {Overuse.DISK:d}"
        by_a_limit = f"HoldReasonCode == {Reason.JobOutOfResources:d} && HoldReasonSubCode {test}"
        overuse = f"({by_a_limit}) || ({by_the_node})"
        release = f"NumJobStarts < {len(self.steps)} && ({overuse})"
        return f"request_{self.resource} = {choice}\nperiodic_release = {release}"


@dataclass(frozen=True)
class Check:
    """How the later half of the jobs fares on what was fitted to the earlier half."""

    steps: list[int]
    """The one ladder for all of the earlier half."""
    jobs: int
    gb_hours: float
    outgrown: int
    """How many of the later jobs are too large for their ladder's last step, and would be held."""
    best_gb_hours: float
    """With what was fitted to the later half itself."""
    flat_gb_hours: float


@dataclass(frozen=True)
class Fit:
    """The answer for one resource. With `by`, the totals are those of each group on its own ladder."""

    ladder: Ladder
    """The one ladder for all the jobs."""
    groups: dict[str, Ladder]
    attempts: int
    gb_hours: float
    check: Check | None
    too_large: int
    """How many jobs no slot can hold. They have no part in the fit."""
    too_large_gb_hours: float
    """What those jobs take as they fail on each step."""
    transforms: Sequence[str] = ()
    """The site's job transforms that change what the ladders ask for. The fit does not allow for them."""
    proof: PolicyCost | None = None
    """The replay of the ladders."""


@dataclass(frozen=True)
class Tuning:
    history: History
    by: str | None
    memory: Fit
    disk: Fit | None
    """None if the history records no use of disk."""
    recorded: PolicyCost | None
    """The replay of the recorded requests."""

    @property
    def memory_steps(self) -> list[int]:
        return self.memory.ladder.steps


def tune(
    history: Path | str,
    *,
    steps: int = DEFAULT_STEPS,
    by: str | None = None,
    config: Source | None = None,
    nodes: int | None = None,
    machines: Path | str | None = None,
    fail_at: float = 1.0,
    prove: bool = True,
    workers: int | None = None,
    progress: Progress = lambda *_: None,
) -> Tuning:
    """Find the ladder of at most `steps` sizes that allocates least, or one for each value of `by`."""
    replaying.check_fail_at(fail_at)
    if not 1 <= steps <= MOST_STEPS:
        raise CondorletError(f"A ladder has from 1 to {MOST_STEPS} steps, not {steps}.")
    configs = replaying.site_configs(config or ())
    words = replaying.words_in([], configs)
    read = read_history(history, words, by)
    (site,) = replaying.sites_for(read, configs, nodes, machines, words)
    slots, jobs = site.slots(), read.jobs
    resources: list[Resource] = ["memory", "disk"] if any(job.disk for job in jobs) else ["memory"]
    fits = {name: _Fitter(name, jobs, slots, steps, fail_at).fit(is_grouped=bool(by)) for name in resources}
    config_of_site = site.config.read()
    fits = {name: replace(fit, transforms=_changing(fit, jobs, config_of_site)) for name, fit in fits.items()}
    recorded = None
    if prove:
        trials = [Trial(RECORDED.name, jobs, RECORDED, site, fail_at)]
        for name, fit in fits.items():
            # Each ladder is proved by itself, so beside the disk's the jobs get all the memory they need.
            others = _lines("memory", [fits["memory"].ladder.flat]) if name == "disk" else ""
            usual = Policy(f"{name} ladder", f"{others}\n{fit.ladder.lines()}")
            policies = {key: usual._replace(text=f"{others}\n{g.lines()}") for key, g in fit.groups.items()}
            trials.append(Trial(usual.name, jobs, usual, site, fail_at, policies))
        recorded, *proofs = play_all(trials, progress, workers)
        fits = {name: replace(fits[name], proof=proof) for name, proof in zip(fits, proofs, strict=True)}
    return Tuning(read, by, fits["memory"], fits.get("disk"), recorded)


def _changing(fit: Fit, jobs: Sequence[RecordedJob], config: Config) -> list[str]:
    """The names of the transforms that change any job's request, once that has its ladder."""
    if not (transforms := load_transforms(config.scoped("SCHEDD"))):
        return []
    request, now = f"Request{fit.ladder.resource.capitalize()}", wall_time()
    overlay = functools.cache(lambda lines: Overlay(Policy("ladder", lines), config, None, now))
    found = set()
    for job in {(id(job.ad), job.category): job for job in jobs}.values():
        ad = overlay(fit.groups.get(job.category, fit.ladder).lines()).ad_for(job.ad)
        with contextlib.suppress(InputError):  # the job is refused, which the replay reports
            for transform in transforms:
                before = ad.number(request, now=now)
                if transform.apply(ad, now) and ad.number(request, now=now) != before:
                    found.add(transform.name)
    return [transform.name for transform in transforms if transform.name in found]


def _lines(resource: Resource, steps: Sequence[int]) -> str:
    first, *later = (f"{size}MB" for size in steps)
    retry = f"\nretry_request_{resource} = {', '.join(later)}" if later else ""
    return f"request_{resource} = {first}{retry}"


class _Fitter:
    def __init__(
        self,
        resource: Resource,
        jobs: Sequence[RecordedJob],
        slots: list[ClassAd],
        steps: int,
        fail_at: float,
    ) -> None:
        self._resource, self._most_steps, self._fail_at = resource, steps, fail_at
        self._name, self._unit = resource.capitalize(), _UNITS_IN_A_MB[resource]
        self._slot = max(
            slots, key=lambda slot: (slot.boolean("PartitionableSlot"), slot.integer(self._name))
        )
        self._whole_sizes = sorted({slot.integer(self._name) for slot in slots})
        self._largest = self._whole_sizes[-1] // self._unit
        self._requests = self._requests_for(sorted({getattr(job, resource) for job in jobs}))
        self._sizes = {request: size for size, request in self._requests.items()}
        sizes = sorted(self._requests)
        places = ((job, bisect.bisect_left(sizes, getattr(job, resource))) for job in jobs)
        self._needs = [(job.category, (sizes[at], job.seconds)) for job, at in places if at < len(sizes)]
        self._too_large = [job for job in jobs if getattr(job, resource) > max(sizes, default=-1)]
        if not self._needs:
            raise CondorletError(f"No slot has enough {resource} for any of the jobs.")

    def fit(self, *, is_grouped: bool) -> Fit:
        whole = self._ladder([need for _, need in self._needs])
        groups = {name: self._ladder(needs) for name, needs in _grouped(self._needs).items()}
        attempts, gb_hours = (
            sum(g.attempts for g in groups.values()),
            sum(g.gb_hours for g in groups.values()),
        )
        lost = 0.0
        for job in self._too_large:
            sizes = [self._sizes[step] for step in groups.get(job.category, whole).steps]
            lost += self._cost([(sizes[-1] + 1, job.seconds)], sizes)[0]
        shown = groups if is_grouped else {}
        return Fit(whole, shown, attempts, gb_hours, self._check(), len(self._too_large), lost)

    def _slot_size(self, megabytes: int) -> int:
        """The slot that the pool carves for a request. One that fits only unrounded is not rounded.

        Where all slots are static, it is the smallest that holds the request.
        """
        if not self._slot.boolean("PartitionableSlot"):
            asked = megabytes * self._unit
            return next((size for size in self._whole_sizes if size >= asked), asked)
        job = ClassAd({"RequestCpus": 1, "RequestMemory": 1, f"Request{self._name}": megabytes * self._unit})
        request = request_of(job, self._slot, 0)
        size = request and (request.size_in(self._slot) or request.asked)
        return int(size[self._name]) if size else megabytes * self._unit

    def _requests_for(self, needs: list[int]) -> dict[int, int]:
        """The smallest slot for each of the needs, with the request in MB that gets it."""
        requests: dict[int, int] = {}
        size = -1
        for need in needs:
            if need <= size:
                continue
            request = -(-(rounded := self._slot_size(max(-(-need // self._unit), 1))) // self._unit)
            if rounded < need or self._slot_size(request) != rounded:  # the site does more than round up
                request = bisect.bisect_left(range(self._largest + 1), need, lo=1, key=self._slot_size)
            if request > self._largest:
                break
            requests[size := self._slot_size(request)] = request
        return requests

    def _best(self, needs: Sequence[Need]) -> list[int]:
        return best_ladder(needs, self._most_steps, self._fail_at)

    def _cost(self, needs: Sequence[Need], sizes: Sequence[int]) -> tuple[float, LadderCost]:
        cost = ladder_cost(needs, sizes, self._fail_at)
        return cost.size_seconds / (self._unit * 1024 * 3600), cost

    def _ladder(self, needs: Sequence[Need]) -> Ladder:
        sizes = self._best(needs)
        (gb_hours, cost), (flat, _) = self._cost(needs, sizes), self._cost(needs, sizes[-1:])
        steps = [self._requests[size] for size in sizes]
        return Ladder(self._resource, steps, len(needs), cost.attempts, gb_hours, steps[-1], flat)

    def _check(self) -> Check | None:
        if not (half := len(self._needs) // 2):
            return None
        earlier, later = self._needs[:half], self._needs[half:]
        usual = self._best([need for _, need in earlier])
        fitted = {name: self._best(needs) for name, needs in _grouped(earlier).items()}
        costs = [self._cost(needs, fitted.get(name, usual)) for name, needs in _grouped(later).items()]
        return Check(
            [self._requests[size] for size in usual],
            len(later),
            sum(gb_hours for gb_hours, _ in costs),
            sum(cost.outgrown for _, cost in costs),
            sum(self._ladder(needs).gb_hours for needs in _grouped(later).values()),
            self._ladder([need for _, need in later]).flat_gb_hours,
        )


def _grouped(needs: Sequence[tuple[str, Need]]) -> Mapping[str, list[Need]]:
    groups = defaultdict(list)
    for name, need in needs:
        groups[name].append(need)
    return dict(sorted(groups.items()))
