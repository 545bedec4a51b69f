"""The memory limit, on jobs that really allocate."""

import math
import os
import re
import subprocess
import sys
import textwrap

import psutil
import pytest

from condorlet.startd.starter import memory_maps
from condorlet.startd.starter.meter import Meter
from condorlet.startd.starter.spikes import HugePages, counted_part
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
MAPS_A_FILE = """
    import mmap, os, sys, time
    file = open("big", "w+b")
    file.truncate(160 << 20)
    data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_{access})
    def touch(first=0, last=160):
        for at in range(first << 20, last << 20, 4096):
            {touch}
"""
READS = MAPS_A_FILE.format(access="READ", touch="data[at]")
WRITES = MAPS_A_FILE.format(access="WRITE", touch="data[at] = 1")


async def python(rig, script, **job):
    return await rig.script(script, f"{sys.executable} -S", **job)


def held_for_memory(ended):
    return (ended.failed.code, ended.failed.subcode) == (34, 102)


@on_node(real=True)
async def test_a_job_over_its_memory_is_killed(rig):
    ended = await (await python(rig, 'import time; block = b"x" * (140 << 20); time.sleep(600)')).ended()
    assert held_for_memory(ended)
    assert ended.usage.resident_kib == ended.usage.image_kib == 128 * MIB < ended.usage.uncapped_resident_kib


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
    starter = psutil.Process(rig.launcher.starter.pid)
    await until(lambda: len(starter.children(recursive=True)) == 2)
    meter = Meter(HugePages())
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


@pytest.mark.parametrize("afterwards", ["", "time.sleep(0.6)", "data.close(); time.sleep(0.6)"])
@on_node(real=True)
async def test_a_job_may_read_a_mapped_file_larger_than_its_slot(rig, afterwards):
    ended = await (
        await python(rig, f"{READS}    touch(0, 20); time.sleep(0.3); touch(20); {afterwards}")
    ).ended()
    assert ended.HasField("exited") and ended.usage.resident_kib < 64 * MIB


@pytest.mark.parametrize(
    "script",
    [
        pytest.param("import mmap; mmap.mmap(-1, 140 << 20).write(b'x' * (1 << 20) * 140)", id="shared"),
        pytest.param(
            "import mmap; block = mmap.mmap(-1, 140 << 20, mmap.MAP_PRIVATE)\n"
            "block.madvise(mmap.MADV_HUGEPAGE)\n"
            "for at in range(0, len(block), 4096): block[at] = 1",
            id="in huge pages, as NumPy asks",
        ),
    ],
)
@on_node(real=True)
async def test_a_spike_of_any_kind_of_anonymous_memory_counts(rig, script):
    assert held_for_memory(await (await python(rig, script)).ended())


@pytest.fixture
def measure(tmp_path):
    """Runs each step in one process, takes a sample after each, and gives the job's peak in MiB."""

    def run(prelude, *steps):
        pause = "\nprint(flush=True); input()\n"
        program = "".join(textwrap.dedent(step) + pause for step in (prelude, *steps))
        meter = Meter(huge_pages := HugePages())
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        with subprocess.Popen([sys.executable, "-Sc", program], cwd=tmp_path, **pipes) as job:
            while job.stdout.readline():
                huge_pages.read()
                meter.sample([job.pid, *(child.pid for child in psutil.Process(job.pid).children())])
                job.stdin.write(b"\n")
        assert job.returncode == 0
        return meter.resident_kib // MIB

    return run


def test_a_spike_counts_beside_a_mapped_file_and_the_file_does_not(measure):
    assert 60 <= measure(READS, "touch()", "b'x' * (60 << 20)") < 80


def test_a_file_that_is_written_and_unmapped_between_samples_does_not_count(measure):
    assert measure(WRITES, "touch(); data.close()") < 20


def test_a_file_that_no_sample_saw_being_read_does_not_count(measure, monkeypatch):
    monkeypatch.setattr(memory_maps, "huge_pages_given", lambda: 0)  # other programs' would blur it
    script = READS.replace("    data = ", "    mapped = lambda: ")
    assert measure(script, "data = mapped(); touch(); data.close()") < 20


def test_the_rest_of_a_file_that_is_being_read_does_not_count(measure):
    assert measure(READS, "touch(0, 20)", "touch(20); data.close()") < 20


def without(monkeypatch, *lines):
    """Make /proc look like another kernel's."""
    read, hidden = memory_maps._read, re.compile(rb"\n(%b):.*" % b"|".join(lines))
    monkeypatch.setattr(memory_maps, "_read", lambda path: hidden.sub(b"", read(path)))


@pytest.mark.parametrize(
    "lacking",
    [
        pytest.param([b"Pss_Anon", b"Pss_Shmem"], id="Linux 4"),
        pytest.param([b"VmHWM", b"RssAnon", b"RssShmem", b"RssFile", b"Pss_Anon", b"Pss_Shmem"], id="gVisor"),
    ],
)
def test_a_running_job_is_measured_where_proc_says_less(measure, monkeypatch, lacking):
    without(monkeypatch, *lacking)
    holds = "own = b'x' * (30 << 20); shared = mmap.mmap(-1, 30 << 20); shared.write(own); touch()"
    forks = "end, alive = os.pipe()\nif not os.fork(): os.close(alive); os.read(end, 1); os._exit(0)"
    assert 60 <= measure(READS, holds, forks) < 80


def test_a_process_whose_mappings_cannot_be_read_counts_in_full(measure, monkeypatch):
    without(monkeypatch, b"VmHWM", b"RssAnon", b"Pss_Anon", b"Size")
    assert 30 <= measure("own = b'x' * (30 << 20)") < 50


@pytest.mark.parametrize(
    ("files", "faults_allow", "counted"),
    [(0, 1600, 1600), (0, math.inf, 1600), (1000, math.inf, 600), (0, 100, 0), (0, 850, 800)],
)
def test_page_faults_tell_a_peak_of_memory_from_one_of_files(files, faults_allow, counted):
    assert counted_part(1600, files, faults_allow) == counted


@on_node(real=True)
async def test_a_running_job_that_does_nothing_is_reported_to_keep_no_core_busy(rig):
    run = await rig.script("exec sleep 600")
    (usage, *_) = await until(lambda: [each.usage for each in run.reports if each.usage.HasField("cpus")])
    assert usage.cpus < 0.05


def test_a_spike_counts_just_after_the_last_of_a_file_was_read(measure):
    assert 60 <= measure(READS, "touch(0, 100)", "touch(100); b'x' * (60 << 20)") < 80


def test_a_spike_counts_when_a_sample_finds_its_process_ended_but_not_yet_reaped():
    meter = Meter(HugePages())
    job = subprocess.Popen([sys.executable, "-Sc", "b'x' * (60 << 20)"])
    os.waitid(os.P_PID, job.pid, os.WEXITED | os.WNOWAIT)
    meter.sample([job.pid])
    _, job.returncode, usage = os.wait4(job.pid, 0)
    meter.add_reaped(usage, 65 * MIB)
    assert meter.resident_kib >= 60 * MIB
