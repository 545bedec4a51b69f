"""Real processes, through the starter."""

import asyncio
import contextlib
import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from condorlet.classad import parse_ads
from condorlet.errors import CondorletError
from condorlet.lang.codes import Reason
from condorlet.proto import claims_pb2 as pb
from condorlet.proto.common_pb2 import JobId
from condorlet.proto.startd_pb2 import TailRequest
from condorlet.runtime.clock import liveness_time
from condorlet.startd.launch.processes import ProcessLauncher
from support.startd import Rig, on_node, until

# A process in the job's own group, and an orphan with a session of its own and an empty environment.
SCATTERS = """
    sleep 600 & echo $! >>pids.new
    (env -i setsid sleep 600 & echo $! >>pids.new)
    echo $$ >>pids.new
    mv pids.new pids
"""
HOSTS_A_NODE = f"""
import asyncio, pathlib, resource, sys
sys.path.insert(0, {str(Path(__file__).parents[1])!r})
from support.startd import Rig
if sys.argv[2] == "environment":
    resource.setrlimit(10, (1000, 1000))
async def main():
    async with Rig(folder=pathlib.Path(sys.argv[1])) as rig:
        await rig.script(sys.argv[3])
        print(rig.launcher.starter.pid, flush=True)
        await asyncio.Event().wait()
asyncio.run(main())
"""


async def scattered(folder):
    await until((folder / "pids").exists)
    found = []
    for pid in (folder / "pids").read_text().split():
        with contextlib.suppress(psutil.NoSuchProcess):  # if the job has exited, they are being killed
            found.append(psutil.Process(int(pid)))
    return found


def alive(processes):
    found = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


@contextlib.contextmanager
def hosted_node(folder, mark, script):
    """A startd in a process of its own, with one job. Gives that process and its starter's pid."""
    command = [sys.executable, "-c", HOSTS_A_NODE, folder, mark, script]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as startd:
        try:
            yield startd, int(startd.stdout.readline())
        finally:
            startd.kill()


@on_node(real=True)
async def test_a_job_has_its_streams_its_ads_and_a_scratch_folder_that_goes_with_it(rig):
    (rig.folder / "in").write_text("hello\n")
    (rig.folder / "out").write_text("from an earlier attempt\n")
    script = """
        cat; echo oops >&2; echo "$1"
        cp "$_CONDOR_JOB_AD" job.ad; cp "$_CONDOR_MACHINE_AD" machine.ad
        mkdir "$TMPDIR/locked"; head -c 5000 /dev/zero >"$TMPDIR/locked/file"; chmod 500 "$TMPDIR/locked"
        exit 3
    """
    ended = await (
        await rig.script(script, In="in", Out="out", Err="out", Args="word", RequestMemory=200)
    ).ended()
    assert (ended.exited.code, ended.usage.disk_kib) == (3, 5)
    assert (rig.folder / "out").read_text() == "hello\noops\nword\n"
    [job], [machine] = (parse_ads((rig.folder / name).read_text()) for name in ("job.ad", "machine.ad"))
    assert (job["Owner"], job["RequestMemory"], job["MemoryProvisioned"]) == ("ann", 200, 256)
    assert (machine["Name"], machine["Memory"], machine["OpSys"]) == ("slot1_1@node1", 256, "LINUX")
    assert not list((rig.folder / "execute").iterdir())


@on_node(real=True)
async def test_each_job_finds_a_clean_scratch_folder(rig):
    for script in (
        "true",
        'chmod 755 "$TMPDIR"',
        'rm -r "$TMPDIR"; ln -s "$PWD" "$TMPDIR"',
        'touch "$TMPDIR/x"',
    ):
        await (await rig.script(script)).ended()
        run = await rig.script('ls -A "$TMPDIR"; stat -c %a "$TMPDIR"', Out="out")
        await run.ended()
        assert (rig.folder / "out").read_text().split() == [".job.ad", ".machine.ad", "700"]
        await rig.order(release=list(rig.requests[-1].claims))


@on_node(real=True)
async def test_the_last_jobs_ads_cannot_be_read_while_a_jobs_input_comes(rig, monkeypatch):
    async def never_answers(_):
        yield await asyncio.Future()

    monkeypatch.setattr("condorlet.startd.launch.scratch._SPARES_LAST", 600)
    await (await rig.start(Environment="PASSWORD=secret")).ended()
    (spare,) = (rig.folder / "execute").iterdir()
    assert "secret" in (spare / ".job.ad").read_text()
    folder, rig.fetch_input = spare.stat(), never_answers
    run = await rig.start(ShouldTransferFiles="YES")
    await run.hears("transfer")
    assert os.path.samestat(folder, (rig.folder / f"execute/dir_{run.number}").stat())
    for name in (".job.ad", ".machine.ad"):
        with pytest.raises(CondorletError, match="No such file"):
            await rig.startd.tail(TailRequest(job=run.order.job, file=name, max_bytes=100))


def test_a_job_inherits_no_signal_setting_descriptor_or_variable(tmp_path, monkeypatch):
    async def scenario():
        async with Rig(folder=tmp_path) as rig:
            await (await rig.start(Cmd="/bin/cat", Args="/proc/self/status", Out="status")).ended()
            await (await rig.start(Cmd="/bin/ls", Args="/proc/self/fd", Out="descriptors")).ended()
            await (await rig.start(Cmd="/usr/bin/env", Out="environment")).ended()

    monkeypatch.setenv("POOL_SECRET", "hush")
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    handler = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        asyncio.run(scenario())
    finally:
        signal.signal(signal.SIGHUP, handler)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    status = dict(line.split(":", 1) for line in (tmp_path / "status").read_text().splitlines())
    standard = (1 << 31) - 1
    assert (int(status["SigBlk"], 16), int(status["SigIgn"], 16) & standard) == (0, 0)
    assert status["NSsid"] == status["NSpid"]
    assert (tmp_path / "descriptors").read_text().split() == ["0", "1", "2", "3"]  # 3 is the listing
    assert "hush" not in (tmp_path / "environment").read_text()


def test_the_starter_imports_nothing_heavy():
    code = "import sys, condorlet.startd.starter.program; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"ray", "grpc", "asyncio", "google.protobuf", "condorlet.classad"} & set(loaded.split())


@on_node("NUM_CPUS = 16", real=True)
async def test_a_job_that_cannot_start_is_held_with_htcondors_codes(rig):
    (rig.folder / "plain").write_text("#!/bin/sh\n")
    cases = [
        ({"Cmd": "missing"}, 6, errno.ENOENT, "Failed to execute"),
        ({"Cmd": "plain"}, 6, errno.EACCES, "Permission denied"),
        ({"Args": "a\0b"}, 6, errno.EINVAL, "Failed to execute"),
        ({"Args": "x" * 3_000_000}, 6, errno.E2BIG, "Failed to execute"),
        ({"Arguments": "'open"}, 6, errno.EINVAL, "arguments"),
        ({"Out": "nowhere/out"}, 7, errno.ENOENT, "as standard output"),
        ({"Err": "."}, 7, errno.EISDIR, "as standard error"),
        ({"In": "missing"}, 8, errno.ENOENT, "as standard input"),
        ({"Iwd": "/no/such/folder"}, 14, errno.ENOENT, "initial working directory"),
    ]
    for job, code, subcode, words in cases:
        failed = (await (await rig.start(**job)).ended()).failed
        assert (failed.code, failed.subcode) == (code, subcode)
        assert words in failed.reason


@on_node(real=True)
async def test_a_job_is_held_if_its_scratch_folder_cannot_be_made(rig):
    (rig.folder / "execute").rmdir()
    (rig.folder / "execute").touch()
    failed = (await (await rig.start()).ended()).failed
    assert (failed.code, failed.subcode) == (Reason.ScratchDirError, errno.ENOTDIR)


@on_node(real=True)
async def test_a_fifo_delays_only_its_own_job(rig):
    for name in ("pipe", "unread"):
        os.mkfifo(rig.folder / name)
    reader = await rig.start(Cmd="/bin/cat", In="pipe", Out="out")
    stuck = await rig.start(Out="unread")
    await (await rig.start(Cmd="/bin/echo", Args="through", Out="pipe")).ended()
    await reader.ended()
    assert (rig.folder / "out").read_text() == "through\n"
    await rig.order(stop=[pb.Stop(attempt=stuck.number)])
    assert (await stuck.ended()).HasField("evicted")


@on_node(real=True)
async def test_a_signal_that_kills_a_job_is_reported_and_leaves_the_starter_alone(rig):
    ended = await (await rig.script("kill -USR1 $PPID $$")).ended()
    assert ended.exited == pb.Exit(signal=signal.SIGUSR1)


@pytest.mark.parametrize("ending", ["exits", "is killed", "is asked to leave"])
@on_node(real=True)
async def test_no_process_outlives_its_job(rig, ending):
    bystander = await rig.start(Cmd="/bin/sleep", Args="600")
    run = await rig.script(SCATTERS + ("" if ending == "exits" else "    wait"))
    processes = await scattered(rig.folder)
    if ending != "exits":
        await rig.order(stop=[pb.Stop(attempt=run.number, hard=ending == "is killed")])
    await run.ended()
    assert not alive(processes)
    assert [child.name() for child in psutil.Process(rig.launcher.starter.pid).children()] == ["sleep"]
    assert "ended" not in bystander.kinds


@on_node(real=True)
async def test_a_process_that_keeps_forking_and_exiting_is_caught(rig):
    script = """
        import fcntl, os
        lock = open("lock", "w")
        fcntl.flock(lock, fcntl.LOCK_EX)
        for _ in range(20000):
            if os.fork():
                os._exit(0)
            os.setsid()
    """
    await (await rig.script(script, sys.executable)).ended()
    assert subprocess.run(["flock", "--nonblock", rig.folder / "lock", "true"]).returncode == 0


@on_node(
    "WANT_SUSPEND = true\nSUSPEND = time() - JobStart > 50\nCONTINUE = time() - JobStart > 100", real=True
)
async def test_suspension_stops_the_whole_tree(rig):
    await rig.script(SCATTERS + "    wait")
    processes = await scattered(rig.folder)
    rig.clock.advance(60)
    await until(lambda: [process.status() for process in processes] == [psutil.STATUS_STOPPED] * 3)
    rig.clock.advance(60)
    await until(lambda: all(process.status() != psutil.STATUS_STOPPED for process in processes))


@on_node(real=True)
async def test_a_killed_starter_is_replaced_and_its_jobs_run_again(rig):
    run = await rig.script(SCATTERS + "    wait")
    processes = await scattered(rig.folder)
    os.kill(rig.launcher.starter.pid, signal.SIGKILL)
    assert (await run.ended()).evicted.code == Reason.StarterError
    assert not alive(processes)
    assert (await (await rig.start()).ended()).exited.code == 0


@on_node(real=True)
async def test_the_starter_ends_the_jobs_of_a_startd_that_lets_its_deadline_pass(rig):
    run = await rig.script(SCATTERS + "    wait")
    processes = await scattered(rig.folder)
    rig.launcher.set_deadline(liveness_time() - 10)
    assert (await run.ended()).HasField("evicted")
    assert not alive(processes)


@pytest.mark.parametrize("mark", ["limit", "environment"])
def test_the_jobs_of_a_killed_startd_die(tmp_path, mark):
    script = SCATTERS if mark == "limit" else SCATTERS.replace("env -i ", "")
    with hosted_node(tmp_path, mark, script + "    wait") as (startd, starter):
        processes = [*asyncio.run(scattered(tmp_path)), psutil.Process(starter)]
        startd.kill()
        asyncio.run(until(lambda: not alive(processes)))


def test_a_restart_sweeps_what_its_own_node_left_and_nothing_else(tmp_path):
    async def restart(folder):
        launcher = ProcessLauncher(folder)
        await launcher.start()
        await launcher.stop()

    with hosted_node(tmp_path, "limit", SCATTERS + "    wait") as (startd, starter):
        processes = asyncio.run(scattered(tmp_path))
        startd.send_signal(signal.SIGSTOP)
        os.kill(starter, signal.SIGKILL)
    asyncio.run(restart(tmp_path / "another node"))
    assert len(alive(processes)) == 3
    assert list((tmp_path / "execute").iterdir())
    asyncio.run(restart(tmp_path))
    assert not alive(processes)
    assert not list((tmp_path / "execute").iterdir())


@on_node(real=True)
async def test_tail_reads_a_running_jobs_files(rig):
    script = 'echo 0123456789; echo note >"$TMPDIR/n"; mkfifo "$TMPDIR/pipe"; touch ready; exec sleep 600'
    run = await rig.script(script, Out="out")
    await until((rig.folder / "ready").exists)
    await run.hears("started")

    async def tail(proc=run.number, **request):
        reply = await rig.startd.tail(TailRequest(job=JobId(cluster=1, proc=proc), max_bytes=4, **request))
        return reply.data, reply.next_offset

    assert await tail(stdout={}, offset=-1) == (b"789\n", 11)
    assert await tail(stdout={}, offset=2) == (b"2345", 6)
    assert await tail(file="n") == (b"note", 4)
    for request, words in (
        ({"file": "../../out"}, "not within"),
        ({"file": "pipe"}, "not a regular file"),
        ({"file": "none"}, "No such file"),
        ({"stderr": {}}, "keeps no stderr"),
        ({"proc": 99}, "not running"),
    ):
        with pytest.raises(CondorletError, match=words):
            await tail(**request)
