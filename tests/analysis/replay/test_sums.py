"""A replay's attempts and memory hours equal sums that can be done by hand."""

import csv
import itertools
import math
import os
import random
from pathlib import Path

import pytest

from condorlet.testing import replay, tune
from support.manual import ROOT

# Tovar et al.'s 30,630 jobs of a CMS simulation. They are not ours to ship, so they lie outside.
CMS = Path(os.environ.get("CONDORLET_CMS_JOBS") or ROOT.parent / "shared/data/lobsterCMSsimulation.csv")
LADDER = "request_memory = 1500\nretry_request_memory = 1700, 2GB"
SLOTS = [1536, 1792, 2048]


def plain_sums(jobs, slots, fail_at=1.0):
    """Attempts and GB hours, for jobs given as (MB, seconds)."""
    attempts = megabyte_seconds = 0
    for memory, seconds in jobs:
        for slot in slots:
            attempts += 1
            megabyte_seconds += slot * seconds * (1 if memory <= slot else fail_at)
            if memory <= slot:
                break
    return attempts, pytest.approx(megabyte_seconds / 1024 / 3600, rel=1e-5)


@pytest.fixture(params=["generated", "CMS"])
def table(request, tmp_path):
    """A table in the form of the CMS jobs, and its jobs."""
    if request.param == "generated":
        draw = random.Random(1)
        rows = [["category", "cores", "memory", "disk", "cpu_time", "wall_time"]]
        for memory in (1536, 1537, 1792, 1793, *(draw.randint(549, 2000) for _ in range(20))):
            seconds = round(math.exp(draw.uniform(3.5, 9)), 3)
            rows.append(
                ["ttZ", draw.choice((1, 1, 2)), memory, draw.randint(13, 974), seconds * 0.9, seconds]
            )
    elif CMS.exists():
        header, *rest = csv.reader(CMS.read_text().splitlines())
        rows = [header, *itertools.islice(rest, 0, None, int(os.environ.get("CONDORLET_CMS_EVERY", 300)))]
    else:
        pytest.skip("CONDORLET_CMS_JOBS does not name lobsterCMSsimulation.csv")
    with open(path := tmp_path / "jobs.csv", "w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path, [(int(row[2]), float(row[5])) for row in rows[1:]]


def test_attempts_and_memory_hours_equal_plain_sums(table):
    path, jobs = table
    recorded, ladder, short = replay(path, LADDER, "request_memory = 1700").policies
    largest = -(-max(memory for memory, _ in jobs) // 128) * 128
    for cost, slots in ((recorded, [largest]), (ladder, SLOTS), (short, [1792])):
        assert (cost.attempts, cost.memory_gb_hours) == plain_sums(jobs, slots)
        fitting = [(memory, seconds) for memory, seconds in jobs if memory <= slots[-1]]
        assert (cost.completed, cost.held) == (len(fitting), len(jobs) - len(fitting))
        needed = sum(memory * seconds for memory, seconds in fitting) / 1024 / 3600
        assert cost.memory_gb_hours - cost.memory_gb_hours_wasted == pytest.approx(needed, rel=1e-5)


@pytest.mark.parametrize("table", ["generated"], indirect=True)
@pytest.mark.parametrize("fail_at", [0, 0.25])
def test_an_attempt_that_is_too_small_can_fail_sooner(table, fail_at):
    path, jobs = table
    ladder = replay(path, LADDER, fail_at=fail_at).policies[1]
    assert (ladder.attempts, ladder.memory_gb_hours) == plain_sums(jobs, SLOTS, fail_at)


@pytest.mark.parametrize("table", ["generated"], indirect=True)
def test_both_forms_of_a_tuned_ladder_cost_what_tune_says(table):
    path, jobs = table
    tuning = tune(path, steps=3, fail_at=0.25)
    ladder, disk = tuning.memory.ladder, tuning.disk
    assert len(ladder.steps) == len(disk.ladder.steps) == 3
    assert (ladder.attempts, ladder.gb_hours) == plain_sums(jobs, ladder.steps, 0.25)
    older = replay(path, ladder.lines_for_older_pools(), disk.ladder.lines_for_older_pools(), fail_at=0.25)
    for cost in (tuning.memory.proof, older.policies[1]):
        assert (cost.completed, cost.attempts) == (len(jobs), ladder.attempts)
        assert cost.memory_gb_hours == pytest.approx(ladder.gb_hours, rel=1e-5)
    for cost in (disk.proof, older.policies[2]):
        assert (cost.completed, cost.attempts) == (len(jobs), disk.attempts)
        assert cost.disk_gb_hours == pytest.approx(disk.gb_hours, rel=1e-5)
