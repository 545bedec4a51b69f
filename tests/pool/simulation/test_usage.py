"""What a job's ad and user log say of its memory, disk and CPU is what HTCondor's would under a cgroup."""

import re
from pathlib import Path

import pytest

from condorlet.model.outcomes import Evicted, Exit, Held, Overuses, Runs, Uses
from support.simulated import Simulated

HOLD = ("JobStatus", "HoldReasonCode", "HoldReasonSubCode")
OVER_512 = (
    "Job has gone over cgroup memory limit of 512 megabytes. Last measured usage: 512 megabytes."
    "  Consider resubmitting with a higher request_memory."
)
CUSTOM = "CGROUP_MEMORY_LIMIT_POLICY = custom\nCGROUP_HARD_MEMORY_LIMIT_EXPR = "


@pytest.fixture
def pool():
    with Simulated() as pool:
        yield pool


def slot_sizes(pool, job):
    return [event.provisioned["Memory"] for event in pool.events(job, "PLACED")]


@pytest.mark.parametrize("outcome", [Uses("6G"), Runs(hours=1, memory="6G"), Overuses(), Held(34, 102)])
def test_a_memory_hold_shows_the_slots_size_and_no_more(pool, tmp_path, outcome):
    job = pool.submit(f"request_memory = 500\nlog = {tmp_path}/log", outcome)
    assert pool.values(job, "ResidentSetSize_RAW", "ImageSize_RAW", "MemoryUsage") == [
        512 << 10,
        512 << 10,
        733,
    ]
    assert pool.ad(job)["HoldReason"].partition(": ")[2] == OVER_512
    log = (tmp_path / "log").read_text()
    assert re.findall(r"(\d+)  -  MemoryUsage", log) == ["512"] and OVER_512 in log and "6144" not in log


def test_doubling_the_measured_use_takes_several_tries(pool):
    request = "request_memory = ifThenElse(isUndefined(MemoryUsage), 500, 2 * MemoryUsage)"
    job = pool.submit(f'{request}\nperiodic_release = regexp("over cgroup memory", HoldReason)', Uses("6G"))
    assert slot_sizes(pool, job) == [512, 1536, 3456, 7424]


def test_the_limit_comes_before_a_rule_that_reads_the_figure_at_the_limit():
    with Simulated("SYSTEM_PERIODIC_HOLD = MemoryUsage > RequestMemory") as pool:
        assert pool.values(pool.submit("request_memory = 500", Uses("6G")), *HOLD) == [5, 34, 102]


def test_a_disk_hold_shows_the_slots_size_and_no_more(pool):
    job = pool.submit("request_disk = 1G", Uses(disk="6G"))
    assert pool.values(job, *HOLD, "DiskUsage_RAW") == [5, 34, 104, 1 << 20]
    assert "Job has exceeded allocated disk (1003.52 MB). Consider" in pool.ad(job)["HoldReason"]


@pytest.mark.parametrize(
    ("config", "status", "mib"),
    [
        ("CGROUP_MEMORY_LIMIT_POLICY = hard", 5, 512),
        ("CGROUP_MEMORY_LIMIT_POLICY =", 5, 512),
        ("CGROUP_MEMORY_LIMIT_POLICY = soft", 4, 900),
        ("CGROUP_MEMORY_LIMIT_POLICY = custom", 4, 900),
        (CUSTOM + "2 * Memory", 4, 900),
        (CUSTOM + "TARGET.RequestMemory + 100", 5, 600),
        (CUSTOM + "Memory / 2", 5, 256),
        (CUSTOM + "Misspelt", 4, 900),
        (CUSTOM + "0", 4, 900),
    ],
)
def test_the_policy_decides_the_limit(config, status, mib):
    with Simulated(config) as pool:
        job = pool.submit("request_memory = 500", Uses(900))
        pool.advance(5)
        assert pool.values(job, "JobStatus", "ResidentSetSize_RAW") == [status, mib << 10]


def test_the_manuals_recipe_grows_after_memory_holds_only(pool):
    manual = (Path(__file__).parents[3] / "docs/policy.md").read_text()
    (recipe,) = re.findall(r"after a memory hold only \| `(.*)`", manual)
    ends = Overuses("disk"), Overuses(), Evicted(), Exit(1), Overuses("disk"), Overuses(), Exit(0)
    job = pool.submit(f"{recipe}\nperiodic_release = true\nmax_retries = 1", *ends)
    pool.advance(600)
    assert slot_sizes(pool, job) == [1024, 1024, 1536, 1536, 1536, 1536, 2048]


@pytest.mark.parametrize("cpus", [0, 0.5, 3])
def test_a_running_job_shows_how_many_cores_it_keeps_busy(pool, cpus):
    job = pool.submit("", Runs(hours=2, cpus=cpus))
    pool.advance(60)
    assert pool.values(job, "JobStatus", "CpusUsage") == [2, cpus]


def test_a_watchdog_holds_a_job_that_hangs_and_leaves_a_busy_one(pool):
    rule = "periodic_hold = JobStatus == 2 && time() - JobCurrentStartDate > 600 && CpusUsage < 0.25"
    hangs = Runs(days=1, cpus=0)
    busy, hung, later = (
        pool.submit(rule, each) for each in (Runs(hours=9), hangs, Runs(hours=1, then=hangs))
    )
    pool.advance(10 * 3600)
    assert pool.values(busy, "JobStatus") == [4]
    assert pool.values(hung, "HoldReasonCode", "RemoteWallClockTime") == [3, 601]
    assert pool.values(later, "HoldReasonCode", "RemoteWallClockTime") == [3, pytest.approx(14550, abs=151)]
