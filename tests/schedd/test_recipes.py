"""The retry policies that people really use, run by all four daemons with jobs that really allocate."""

import asyncio
import sys
from pathlib import Path

import pytest

from condorlet.proto.schedd_pb2 import JobEvent
from support.local import LocalPool

EXAMPLE = Path(__file__).parents[2] / "examples/out-of-memory/grow.sub"
RELEASE = "periodic_release = HoldReasonCode == 34 && NumJobStarts < 5"


def allocating(megabytes):
    return f'executable = {sys.executable}\narguments = "-S -c b=bytearray([1])*({megabytes}<<20)"\n'


def play(tmp_path, script, config="", nodes=1):
    async def main():
        async with LocalPool(tmp_path, config, nodes) as pool:
            return await script(pool)

    return asyncio.run(main())


async def slots_had(pool, cluster):
    return [e.provisioned["Memory"] for e in (await pool.story(cluster)).events if e.kind == JobEvent.PLACED]


@pytest.mark.parametrize(
    ("megabytes", "policy", "slots"),
    [
        (300, f"request_memory = 256 * pow(2, NumJobStarts)\n{RELEASE}", [256, 512]),
        (
            140,
            f"request_memory = 128 + 500 * (NumHoldsByReason.JobOutOfResources ?: 0)\n{RELEASE}",
            [128, 640],
        ),
        (
            300,
            "request_memory = LastHoldReasonCode =?= 34 ? min({384, MemoryProvisioned * 2}) : 128\n"
            "max_retries = 3\n"
            "periodic_release = HoldReasonCode == 34 && LastJobStatus == 2 && NumJobStarts <= JobMaxRetries",
            [128, 256, 384],
        ),
        (300, "request_memory = 128MB\nretry_request_memory = 256MB, 1GB", [128, 256, 1024]),
    ],
    ids=["each start", "count by reason", "after a memory hold, capped", "built-in steps"],
)
def test_a_request_grows_until_the_job_fits(tmp_path, megabytes, policy, slots):
    async def script(pool):
        cluster = await pool.submit(f"{allocating(megabytes)}{policy}\nqueue")
        (job,) = await pool.finish(cluster)
        return job["ExitCode"], await slots_had(pool, cluster)

    assert play(tmp_path, script) == (0, slots)


@pytest.mark.parametrize(
    "policy",
    [
        "request_memory = ifThenElse(isUndefined(MemoryUsage), 128, MAX({128, 2 * MemoryUsage}))",
        "+MemoryUsage = 64\nrequest_memory = MemoryUsage * 2",
    ],
    ids=["measured", "seeded"],
)
def test_a_request_follows_the_usage_that_the_pool_measured(tmp_path, policy):
    async def script(pool):
        cluster = await pool.submit(f"{allocating(140)}{policy}\n{RELEASE}\nqueue")
        (job,) = await pool.finish(cluster)
        return job["ExitCode"], await slots_had(pool, cluster)

    assert play(tmp_path, script) == (0, [128, 384])


def test_the_example_is_held_twice_and_released_with_more(tmp_path):
    async def script(pool):
        (job,) = await pool.finish(await pool.submit(EXAMPLE))
        return job["ExitCode"], job["NumHolds"], job["LastHoldReasonSubCode"], await slots_had(pool, 1)

    assert play(tmp_path, script) == (0, 2, 102, [128, 256, 512])


def test_a_script_edits_a_held_job_and_releases_it(tmp_path):
    async def script(pool):
        cluster = await pool.submit(f"{allocating(140)}request_memory = 128\nqueue")
        await pool.reach("HoldReasonCode == 34")
        await pool.edit(cluster, RequestMemory="256")
        await pool.act("RELEASE", cluster)
        (job,) = await pool.finish(cluster)
        return job["ExitCode"], await slots_had(pool, cluster)

    assert play(tmp_path, script) == (0, [128, 256])


def test_a_failure_is_held_and_released_an_hour_later(tmp_path):
    async def script(pool):
        pool.write("job.sh", "#!/bin/sh\n[ -e @WORK@/tried ] && exit 0\ntouch @WORK@/tried\nkill -9 $$")
        cluster = await pool.submit("""
            executable = job.sh
            on_exit_hold = ExitBySignal || ExitCode != 0
            periodic_release = NumJobStarts < 3 && CurrentTime - EnteredCurrentStatus > 3600
            queue
        """)
        await pool.reach("JobStatus == 5")
        pool.clock.advance(3601)
        (job,) = await pool.finish(cluster)
        return job["ExitCode"], job["NumJobStarts"], job["CompletionDate"] - job["QDate"] > 3600

    assert play(tmp_path, script) == (0, 2, True)


def test_a_watchdog_holds_a_job_by_its_cpu_time_and_gives_up_after_two_runs(tmp_path):
    async def script(pool):
        pool.write("spin.sh", "#!/bin/sh\nwhile :; do :; done")
        cluster = await pool.submit("""
            executable = spin.sh
            periodic_hold = JobStatus == 2 && RemoteUserCpu > 0.2
            periodic_hold_subcode = 42
            periodic_release = HoldReasonSubCode == 42 && JobRunCount < 2
            periodic_remove = JobStatus == 5 && JobRunCount >= 2
            queue
        """)
        (job,) = await pool.finish(cluster)
        return job["JobStatus"], job["JobRunCount"], job["NumHolds"], job["LastHoldReasonSubCode"]

    assert play(tmp_path, script) == (3, 2, 2, 42)


@pytest.mark.parametrize(
    "avoid",
    [
        "job_machine_attrs = Machine\njob_machine_attrs_history_length = 2\n"
        "requirements = TARGET.Machine =!= MachineAttrMachine1",
        'requirements = TARGET.Machine =!= splitSlotName(LastRemoteHost ?: "")[1]',
    ],
)
def test_a_retry_goes_to_another_node(tmp_path, avoid):
    async def script(pool):
        cluster = await pool.submit(f"executable = /bin/false\nmax_retries = 3\n{avoid}\nqueue")
        await pool.finish(cluster)
        return [e.slot.split("@")[1] for e in (await pool.story(cluster)).events if e.kind == JobEvent.PLACED]

    assert play(tmp_path, script, nodes=2) in (["node1", "node2"] * 2, ["node2", "node1"] * 2)


def test_site_rules_raise_the_request_release_the_job_and_stop_after_two_releases(tmp_path):
    config = """
        JOB_TRANSFORM_NAMES = Grow
        JOB_TRANSFORM_Grow = [ copy_RequestMemory = "First"; set_RequestMemory = First + 128 * NumJobStarts ]
        OVER_MEMORY = HoldReasonCode == 34 && HoldReasonSubCode == 102
        SYSTEM_PERIODIC_RELEASE_NAMES = Memory
        SYSTEM_PERIODIC_RELEASE_Memory = $(OVER_MEMORY)
        SYSTEM_MAX_RELEASES = 3
    """

    async def script(pool):
        cluster = await pool.submit(f"{allocating(400)}request_memory = 128\nqueue")
        await pool.reach("JobStatus == 5 && NumHolds == 3")
        return await slots_had(pool, cluster), (await pool.story(cluster)).policy_pending

    assert play(tmp_path, script, config) == ([128, 256, 384], False)


def test_a_removed_job_is_sent_its_remove_kill_sig(tmp_path):
    async def script(pool):
        trap = "trap 'echo USR1 >>@WORK@/said; exit' USR1"
        pool.write("job.sh", f"#!/bin/sh\n{trap}\necho ready >@WORK@/said\nsleep 600 &\nwait")
        cluster = await pool.submit("executable = job.sh\nremove_kill_sig = SIGUSR1\nqueue")
        await pool.until(lambda: pool.read("said"))
        await pool.act("REMOVE", cluster)
        await pool.finish(cluster)
        return pool.read("said")

    assert play(tmp_path, script) == ["ready", "USR1"]


def test_a_job_finds_this_tries_counters_in_its_ad(tmp_path):
    async def script(pool):
        counters = "grep -E '^(JobRunCount|NumJobStarts) ' $_CONDOR_JOB_AD"
        pool.write("job.sh", f"#!/bin/sh\n{counters} | sort | tr -dc 0-9 >>@WORK@/seen\nexit 1")
        await pool.finish(await pool.submit("executable = job.sh\nmax_retries = 1\nqueue"))
        return pool.read("seen")

    assert play(tmp_path, script) == ["1021"]
