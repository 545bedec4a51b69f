"""The memory limit, on jobs that really allocate."""

import sys

import psutil

from condorlet.startd.meter import Meter
from support.startd import on_node, until

MIB = 1024
WORKERS = """
    import os, time
    shared = b"x" * ({shared} << 20)
    for _ in range(3):
        if not os.fork():
            os.setsid()
            break
    own = b"y" * ({own} << 20)
    open(f"ready{{os.getpid()}}", "w")
    time.sleep(600)
"""


async def python(rig, script, **job):
    return await rig.script(script, f"{sys.executable} -S", **job)


def held_for_memory(ended):
    return (ended.failed.code, ended.failed.subcode) == (34, 102)


@on_node(real=True)
async def test_a_job_over_its_memory_is_killed(rig):
    ended = await (await python(rig, 'import time; block = b"x" * (140 << 20); time.sleep(600)')).ended()
    assert held_for_memory(ended)
    assert ended.usage.resident_kib > 128 * MIB


@on_node(real=True)
async def test_a_spike_between_samples_counts_even_in_a_child_of_a_job_that_exits_0(rig):
    ended = await (await rig.script(f"{sys.executable} -Sc 'b\"x\" * (130 << 20)'; exit 0")).ended()
    assert held_for_memory(ended)


@on_node(real=True)
async def test_processes_that_each_fit_are_added_up(rig):
    assert held_for_memory(await (await python(rig, WORKERS.format(shared=0, own=40))).ended())


@on_node(real=True)
async def test_pages_that_workers_share_count_once(rig):
    run = await python(rig, WORKERS.format(shared=60, own=10))

    def peak():
        return max(report.usage.resident_kib for report in run.reports)

    await until(lambda: "ended" in run.kinds or peak() > 100 * MIB)
    assert "ended" not in run.kinds
    assert peak() < 128 * MIB


@on_node(real=True)
async def test_a_child_between_vfork_and_exec_is_not_counted(rig):
    script = """
        import os
        block = b"x" * (80 << 20)
        os.mkfifo("never")
        os.posix_spawn("/bin/true", ["true"], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, "never", 0, 0)])
    """
    run = await python(rig, script)
    starter = psutil.Process(rig.launcher.starter_pid)
    await until(lambda: len(starter.children(recursive=True)) == 2)
    meter = Meter()
    await until(lambda: starter.children()[0].status() == psutil.STATUS_DISK_SLEEP)
    meter.sample(child.pid for child in starter.children(recursive=True))
    assert 80 * MIB < meter.resident_kib < 128 * MIB
    assert "ended" not in run.kinds


@on_node("MODIFY_REQUEST_EXPR_REQUESTMEMORY = RequestMemory", real=True)
async def test_a_job_is_not_charged_for_the_starters_memory(rig):
    assert (await (await rig.start(RequestMemory=4)).ended()).HasField("exited")


@on_node(real=True)
async def test_the_cpu_time_of_orphans_counts(rig):
    script = """
        import os, time
        done, working = os.pipe()
        if not os.fork():
            if not os.fork():
                while time.process_time() < 0.2:
                    pass
            os._exit(0)
        os.close(working)
        os.read(done, 1)
    """
    usage = (await (await python(rig, script)).ended()).usage
    assert usage.user_cpu + usage.system_cpu >= 0.2
