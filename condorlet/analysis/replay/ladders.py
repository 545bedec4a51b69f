"""Ladders of sizes: what one costs, and which costs least.

A job tries each step in turn until one holds it. A step that is too small is had for the part `fail_at` of
the job's run time, and the one that holds it for all of that.
"""

from __future__ import annotations

import bisect
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

Need = tuple[int, float]
"""The smallest slot that holds a job, and the job's run time in seconds."""


class LadderCost(NamedTuple):
    size_seconds: float
    attempts: int
    outgrown: int
    """How many jobs are too large for the last step."""


def ladder_cost(needs: Iterable[Need], steps: Sequence[int], fail_at: float = 1.0) -> LadderCost:
    below = [0, *itertools.accumulate(steps)]
    amounts, attempts, outgrown = [], 0, 0
    for size, seconds in needs:
        failures = bisect.bisect_left(steps, size)
        fits = failures < len(steps)
        amounts.append(seconds * (below[failures] * fail_at + (steps[failures] if fits else 0)))
        attempts += failures + fits
        outgrown += not fits
    return LadderCost(math.fsum(amounts), attempts, outgrown)


def best_ladder(needs: Iterable[Need], most_steps: int, fail_at: float = 1.0) -> list[int]:
    """The cheapest ladder that holds every job, and of those the shortest.

    Only the jobs' own slot sizes are worth being steps. With `later[i]` the run time of the jobs that
    outgrow size i, a step at size j after one at i costs `size[j] * (later[i] - (1 - fail_at) * later[j])`.
    The sums are in whole microseconds, so that no rounding decides between two ladders.
    """
    weights: Counter[int] = Counter()
    for size, seconds in needs:
        weights[size] += round(seconds * 1e6)
    sizes = [0, *sorted(weights)]
    later = list(itertools.accumulate((weights[size] for size in reversed(sizes[1:])), initial=0))[::-1]
    failing, whole = Fraction(fail_at).as_integer_ratio()

    def step(i: int, j: int) -> int:
        return sizes[j] * (whole * later[i] - (whole - failing) * later[j])

    # `least[j]` is the cost of the best ladder so far that ends at size j, and `before` leads back from it.
    least = [0, *(step(0, j) for j in range(1, len(sizes)))]
    before = [[0] * len(sizes)]
    for _ in range(most_steps - 1):
        costs, choices = [0] * len(sizes), [0] * len(sizes)
        # The best step before j never falls as j rises, so each choice halves the search for the others.
        ranges = [(1, len(sizes) - 1, 0, len(sizes) - 1)]
        while ranges:
            low, high, first, last = ranges.pop()
            if low <= high:
                j = (low + high) // 2
                costs[j], choices[j] = min((least[i] + step(i, j), i) for i in range(first, min(last + 1, j)))
                ranges += [(low, j - 1, first, choices[j]), (j + 1, high, choices[j], last)]
        if costs[-1] >= least[-1]:
            break  # each further step saves less than the one before it
        least = costs
        before.append(choices)
    ladder, j = [], len(sizes) - 1
    for choices in reversed(before):
        if j:
            ladder.append(sizes[j])
            j = choices[j]
    return ladder[::-1]
