"""Cron jobs, inventory scripts and the wrapper, as real processes."""

import asyncio
import os
import subprocess
import sys

import psutil
import pytest

from condorlet.errors import CondorletError
from condorlet.lang.config import from_text
from condorlet.lang.config.problems import find_problems
from condorlet.runtime.roles import config_for
from condorlet.startd.site.cron import read_job
from condorlet.startd.site.programs import ask
from condorlet.testing import Exit
from support.local import BASE, LocalPool
from support.startd import until


def play(tmp_path, config, test, **scripts):
    """Run `test` on a pool that has these shell scripts in @."""
    pool = LocalPool(tmp_path, config.replace("@", f"{tmp_path}/work"))
    for name, text in scripts.items():
        pool.write(name, f"#!/bin/sh\ncd @WORK@\n{text}\n")

    async def run():
        async with pool:
            await test(pool)

    asyncio.run(run())
    return pool


def cron(name, **knobs):
    knobs = {"EXECUTABLE": f"@/{name}", "MODE": "OneShot"} | knobs
    lines = [f"STARTD_CRON_{name}_{knob} = {value}" for knob, value in knobs.items()]
    return "\n".join([f"STARTD_CRON_JOBLIST = $(STARTD_CRON_JOBLIST) {name}", *lines, ""])


def reconfigure(pool, config):
    text = BASE + config.replace("@", str(pool.work))
    pool.services["node1"].reconfigure(config_for("node1", from_text(text)))


def slots(pool, constraint):
    return pool.until(lambda: pool.slots(constraint))


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_health_check_opens_the_node_and_reaches_the_jobs_slot(tmp_path):
    async def test(pool):
        await slots(pool, "Healthy == false")
        cluster = await pool.submit("executable = job\noutput = out\nqueue")
        assert (await pool.queue())[0]["JobStatus"] == 1
        pool.write("well", "")
        await pool.finish(cluster)
        assert pool.read("out") == ["Healthy = true"]

    config = cron("check", MODE="Periodic", PERIOD="1s") + "START = Healthy =?= true"
    check = "[ -e well ] && echo Healthy = true || echo Healthy = false"
    play(tmp_path, config, test, check=check, job="grep ^Healthy $_CONDOR_MACHINE_AD")


def test_a_cron_job_gets_its_arguments_environment_folder_and_prefix(tmp_path):
    async def test(pool):
        (slot,) = await slots(pool, "my_LastUpdate > 0")
        assert [slot[name] for name in ("my_Second", "my_Site", "my_From")] == ["b c", "north", "/usr"]

    config = cron("a", ARGS="\"a 'b c'\"", ENV="SITE=north;X=1", CWD="/usr", PREFIX="my_")
    play(tmp_path, config, test, a=r'printf "Second = \"$2\"\nSite = \"$SITE\"\nFrom = \"$OLDPWD\""')


def test_tagged_ads_choose_their_slots_and_replace_only_themselves(tmp_path):
    async def test(pool):
        await slots(pool, "New && Listed")
        names = ("Old", "New", "ById", "ByName", "ByRule", "Listed", "SlotID", "Machine")
        found = {each["Name"]: [each.get(name) for name in names] for each in await pool.slots()}
        assert found == {
            "slot1@node1": [None, True, None, 1, None, True, 1, "node1"],
            "slot2@node1": [None, True, 2, None, 3, None, 2, "node1"],
        }

    lines = (
        *("Old = 1", "- all", "SlotId = 2", "ById = 2", "- id", 'SlotName = "slot1"', "ByName = 1", "-name"),
        *("SlotMergeConstraint = TARGET.SlotID > 1", "ByRule = 3", "- rule update:true"),
        *("New = true", 'Machine = "other"', "- all"),
    )
    config = "NUM_SLOTS = 2\n" + cron("a", MODE="WaitForExit", PERIOD=0) + cron("b", SLOTS=1)
    text = "".join(f"echo '{line}'\n" for line in lines) + "exec sleep 600"
    play(tmp_path, config, test, a=text, b="echo Listed = true")


def test_programs_that_hang_flood_or_print_rubbish_stall_nothing_and_end_with_the_node(tmp_path, caplog):
    async def test(pool):
        await slots(pool, "Sound == 1")
        await pool.finish(await pool.submit("executable = /bin/true\nqueue"))
        await pool.until(lambda: len(pool.read("killed")) > 1 and pool.read("pids"))
        assert is_gone(pool.read("killed")[0])

    scripts = {
        "hangs": "sleep 600 & echo $! >>pids; wait",
        "slow": "trap '' TERM; sleep 600 & echo $! >>killed; wait",
        "floods": "exec yes 'A = ('",
        "endless": "exec cat /dev/zero",
        "rubbish": "printf 'hello\\n\\377\\nSound = 1\\n'; echo oh >&2; exit 3",
    }
    config = "".join(cron(name) for name in (*scripts.keys() - {"slow"}, "absent"))
    config += cron("slow", MODE="Periodic", PERIOD=1, KILL=True) + cron("vague", MODE="Periodic")
    pool = play(tmp_path, config, test, **scripts)
    assert all(map(is_gone, pool.read("pids") + pool.read("killed")))
    for text in (
        "rubbish printed 'hello'",
        "rubbish exited with 3: 'oh'",
        "absent cannot be run",
        "floods printed",
    ):
        assert caplog.text.count(text) == 1
    assert "slow has outlasted its period, and is killed" in caplog.text
    assert "vague is skipped: STARTD_CRON_vague_PERIOD" in caplog.text


def test_a_program_ends_when_its_startd_is_killed():
    script = (
        "import os; from condorlet.startd.site.programs import Program, Run; "
        "print(Run(Program(['/bin/sleep', '600'], {}), print)._process.pid, flush=True); "
        "os.kill(os.getpid(), 9)"
    )
    pid = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False).stdout
    asyncio.run(until(lambda: is_gone(pid)))


def test_a_reconfig_reruns_signals_adds_and_removes_jobs(tmp_path):
    kept = cron("again", RECONFIG_RERUN=True) + cron("once") + cron("never", CONDITION="TotalCpus > 99")
    kept += cron("listens", MODE="WaitForExit", PERIOD=9, RECONFIG=True) + cron("asked", MODE="OnDemand")

    async def test(pool):
        await slots(pool, "Again == 1 && Once == 1 && Old && Heard == 0")
        reconfigure(pool, kept + cron("new"))
        (slot,) = await slots(pool, "Again == 2 && Heard == 1 && New")
        assert (slot["Once"], slot.get("Old"), slot.get("Ran")) == (1, None, None)

    play(
        tmp_path,
        kept + cron("old"),
        test,
        again="echo >>a; echo Again = $(wc -l <a)",
        once="echo >>b; echo Once = $(wc -l <b)",
        listens="trap 'echo Heard = 1; echo -' HUP; echo Heard = 0; echo -; "
        "while :; do sleep 600 & wait; done",
        **dict.fromkeys(("never", "asked"), "echo Ran = true"),
        old="echo Old = true",
        new="echo New = true",
    )


@pytest.mark.parametrize(("period", "seconds"), [("7", 7), ("5m", 300), ("2H", 7200), ("0", 0), ("3d", 0)])
def test_a_period_is_in_seconds_minutes_or_hours(period, seconds):
    config = from_text(cron("a", MODE="periodic", PERIOD=period))
    if seconds:
        assert read_job(config, "a").period == seconds
    else:
        with pytest.raises(CondorletError, match="PERIOD"):
            read_job(config, "a")


def test_inventory_scripts_give_counts_and_named_units_with_properties(tmp_path, caplog):
    async def test(pool):
        (slot,) = await pool.slots()
        names = ("Seats", "TotalSeats", "Cards", "AssignedCards", "Maker", "Hung", "Broken", "Fixed")
        assert [slot[name] for name in names] == [3, 3, 2, "a,c", "acme", 0, 0, 5]
        job = "executable = /usr/bin/env\noutput = out\nrequest_cards = 1\n+RequireCards = Size > 1\nqueue"
        await pool.finish(await pool.submit(job))
        assert "_CONDOR_AssignedCards=c" in pool.read("out")

    config = """
        MACHINE_RESOURCE_INVENTORY_Seats = /bin/echo DetectedSeats = 3
        MACHINE_RESOURCE_INVENTORY_Cards = @/cards
        MACHINE_RESOURCE_INVENTORY_Hung = /bin/sleep 600
        MACHINE_RESOURCE_INVENTORY_Broken = /bin/echo what
        MACHINE_RESOURCE_INVENTORY_Fixed = /bin/echo DetectedFixed = 1
        MACHINE_RESOURCE_Fixed = 5
        CONDORLET_INVENTORY_TIMEOUT = 2
    """
    lines = (
        'DetectedCards = "a, b, c"',
        'OfflineCards = "b"',
        'Maker = "acme"',
        "c = [Size = 2]",
        "Common = [Size = 1]",
    )
    play(tmp_path, config, test, cards="".join(f"echo '{line}'\n" for line in lines))
    assert "INVENTORY_Hung was killed after 2 s" in caplog.text
    assert "INVENTORY_Broken printed 'what'" in caplog.text


@pytest.mark.condor_pool(
    engine="simulated",
    config=cron("a", EXECUTABLE="/bin/echo", ARGS="Ran = 1")
    + "MACHINE_RESOURCE_INVENTORY_Seats = /bin/echo DetectedSeats = 3\nUSER_JOB_WRAPPER = /absent\n"
    + "START = Ran =!= 1 && Seats =!= 3",
)
def test_a_simulated_node_runs_none_of_the_sites_programs(condor_pool):
    (job,) = condor_pool.submit({"executable": "/bin/true"}, outcomes=[Exit(0)])
    job.wait()
    assert job.ad["ExitCode"] == 0


def test_the_wrapper_starts_vanilla_and_local_jobs_but_no_scheduler_job(tmp_path):
    async def test(pool):
        for universe in ("vanilla", "local", "scheduler"):
            text = (
                f"universe = {universe}\nexecutable = job\narguments = \"'a b'\"\noutput = {universe}\nqueue"
            )
            assert (await pool.finish(await pool.submit(text)))[0]["ExitCode"] == 3
        assert pool.read("vanilla") + pool.read("local") + pool.read("scheduler") == ["north a b"] * 2 + [
            " a b"
        ]

    play(
        tmp_path,
        "USER_JOB_WRAPPER = @/wrap",
        test,
        wrap='SITE=north exec "$@"',
        job='echo "$SITE $1"; exit 3',
    )


@pytest.mark.parametrize(
    ("wrapper", "reason"),
    [("wrap", "The job wrapper failed to execute the job: no licence"), ("absent", "Cannot find/execute")],
)
def test_a_job_whose_wrapper_fails_is_idle_again_and_has_no_exit_code(tmp_path, wrapper, reason):
    async def test(pool):
        await pool.submit("executable = /bin/true\nqueue")
        (job,) = await pool.reach("VacateReasonCode == 1007 && JobStatus == 1")
        assert job["VacateReason"].startswith(f"Error from slot1_1@node1: {reason}")
        assert "ExitCode" not in job

    play(
        tmp_path,
        f"USER_JOB_WRAPPER = @/{wrapper}",
        test,
        wrap="echo no licence >$_CONDOR_WRAPPER_ERROR_FILE; exit 1",
    )


@pytest.mark.parametrize(
    ("lines", "warning"),
    [
        (
            "STARTD_CRON_a_EXECUTABLE = /bin/true",
            "site.conf:1: the cron job a is skipped. STARTD_CRON_a_PERIOD",
        ),
        (
            "STARTD_CRON_a_MODE = OneShot\nSTARTD_CRON_a_EXECUTABLE = /none",
            "site.conf:3: the cron job a cannot",
        ),
    ],
)
def test_a_cron_job_that_cannot_run_is_among_a_configs_warnings(lines, warning):
    (found,) = find_problems(from_text(f"STARTD_CRON_JOBLIST = a\n{lines}", "site.conf"))
    assert found.startswith(warning)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_roots_worker_runs_the_sites_programs_without_root():
    def uid(lines):
        script = """STARTD_CRON_a_ARGS = "-c 'echo Uid = `id -u`'"\nSTARTD_CRON_a_MODE = OneShot"""
        config = from_text(f"STARTD_CRON_a_EXECUTABLE = /bin/sh\n{script}\n{lines}")
        return asyncio.run(ask("a", read_job(config, "a", as_root=True).program, 60))["Uid"]

    assert uid("") == uid("CONDOR_IDS = root") != 0
    assert (uid("CONDOR_IDS = 4321.4321"), uid("CONDOR_IDS = 0.0")) == (4321, 0)
