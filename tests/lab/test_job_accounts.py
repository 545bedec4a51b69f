"""A root startd of a shared pool, in this process: what its jobs, and their ads and links, cannot reach.

Confinement is off, so that the accounts alone must keep them out. A job's pids are then the machine's too.
"""

import asyncio
import os
import pwd
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from condorlet.errors import CondorletError, InputError
from condorlet.lang.config import from_text
from condorlet.proto.common_pb2 import JobId
from condorlet.proto.startd_pb2 import TailRequest
from condorlet.startd.launch import accounts
from condorlet.startd.launch.shared_pool import shared_pool_launcher
from support import local
from support.lab import until

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="running jobs under other accounts needs root")

SECRET = "what only root may read"
UIDS = range(60706, 61184)
WAITS = "touch ready; until [ -e go ]; do sleep 0.02; done"
STARTS = """
import asyncio, pathlib, sys
from condorlet.lang.config import from_text
from condorlet.startd.launch.shared_pool import shared_pool_launcher
async def main():
    launcher = shared_pool_launcher(pathlib.Path(sys.argv[1]), from_text(""), {})
    await launcher.start()
    launcher.plan(1, None).scratch.mkdir()
    sys.stdin.read()
asyncio.run(main())
"""


@pytest.fixture
def public():
    """A folder that every account may use."""
    folder = Path(tempfile.mkdtemp(dir="/var/tmp"))
    folder.chmod(0o1777)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def secret(tmp_path):
    """A file that only its folder protects, and that the startd has open."""
    (tmp_path / "private").mkdir(0o700)
    (path := tmp_path / "private/log").write_text(SECRET)
    path.chmod(0o666)
    with open(path) as file:
        yield {"by its path": str(path), "through /proc": f"/proc/self/fd/{file.fileno()}"}
    assert path.read_text() == SECRET


class Pool(local.LocalPool):
    async def job(self, script, lines="", owner="ann"):
        name = f"job{len(list(self.work.glob('job*.sh')))}"
        self.write(f"{name}.sh", f"#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\n")
        standard = (
            f"output = {name}.out\nerror = {name}.err\nshould_transfer_files = YES\nrequest_memory = 128"
        )
        return await self.submit(f"executable = {name}.sh\n{standard}\n{lines}\nqueue", owner)

    async def output(self, script, lines="", owner="ann"):
        cluster = await self.job(script, lines, owner)
        await self.finish(cluster)
        return self.read(f"job{cluster - 1}.out")

    async def hold_reason(self, script, lines=""):
        (job,) = await self.reach(f"ClusterId == {await self.job(script, lines)} && JobStatus == 5")
        return job.string("HoldReason")

    @property
    def execute(self):
        return (self.root / "daemons/node1/scratch").resolve()

    async def waiting(self):
        """The scratch folder of the job that has got to WAITS."""
        return (await self.until(lambda: list(self.execute.glob("*/ready"))))[0].parent

    def has_leaked(self):
        return any(SECRET in path.read_text() for path in self.work.rglob("*") if path.is_file())


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(test, config=""):
        async def main():
            pool = Pool(tmp_path, f"NUM_CPUS = 4\nCONDORLET_CONFINEMENT = none\n{config}")
            monkeypatch.setattr(
                local, "ProcessLauncher", lambda at: shared_pool_launcher(at, pool.config, {})
            )
            async with pool:
                execute = pool.execute
                await test(pool)
            assert not execute.exists()

        asyncio.run(main())

    return run


def test_a_job_has_a_uid_of_the_range_and_no_privilege(run):
    async def test(pool):
        lines = await pool.output('cat /proc/self/status; echo "Who: $USER"; echo "Home: $HOME $PWD"')
        status = {name: value.split() for name, _, value in (line.partition(":") for line in lines)}
        assert len({*status["Uid"], *status["Gid"]}) == 1 and int(status["Uid"][0]) in UIDS
        assert (status["Groups"], status["NoNewPrivs"], status["Who"]) == ([], ["1"], ["ann"])
        assert {int(status[name][0], 16) for name in ("CapPrm", "CapEff", "CapAmb", "SigBlk")} == {0}
        # glibc keeps two signals to itself. Its posix_spawn, which make uses, leaves them ignored for good.
        ignored = int(status["SigIgn"][0], 16)
        assert [number for number in signal.valid_signals() if ignored >> (number - 1) & 1] == []
        assert status["Home"][0] == status["Home"][1]

    os.setgroups([0, 4])
    run(test)


@pytest.mark.parametrize("config", ["CONDORLET_JOB_USER = nobody", "CONDORLET_JOB_UIDS ="])
def test_all_jobs_can_run_as_one_named_account(run, config):
    async def test(pool):
        assert await pool.output("id -u") == [str(pwd.getpwnam("nobody").pw_uid)]

    run(test, config)


def test_a_job_works_on_its_input_and_its_output_comes_back(run):
    async def test(pool):
        pool.write("data/in", "one\n")
        await pool.output(
            "echo two >> data/in", "transfer_input_files = data\ntransfer_output_files = data/in"
        )
        assert pool.read("in") == ["one", "two"]

    run(test)


def test_a_job_can_neither_read_nor_signal_the_startd(run, secret):
    async def test(pool):
        tries = (
            f"cat {secret['by its path']}",
            f"cat /proc/{os.getpid()}/environ",
            "ls /proc/$PPID/fd",
            "kill -0 $PPID",
            "ls ..",
        )
        assert await pool.output("\n".join(f"{each} || echo no" for each in tries)) == ["no"] * len(tries)

    run(test)


def test_a_job_can_neither_read_nor_signal_anothers_and_its_uid_stays_with_its_owner(run):
    async def test(pool):
        first = await pool.job(f"echo $$ > pid; id -u; {WAITS}")
        folder = await pool.waiting()
        pid = int((folder / "pid").read_text())
        tries = (f"cat {folder}/pid", f"cat /proc/{pid}/environ", f"kill -0 {pid}")
        assert await pool.output("\n".join(f"{each} || echo no" for each in tries), owner="bob") == ["no"] * 3
        (folder / "go").touch()
        await pool.finish(first)
        assert await pool.output("id -u", owner="bob") != pool.read("job0.out") == await pool.output("id -u")

    run(test)


@pytest.mark.parametrize("way", ["by its path", "through /proc"])
@pytest.mark.parametrize(
    ("script", "lines"),
    [
        pytest.param("ln -s {} result", "transfer_output_files = result", id="listed output"),
        pytest.param("mkdir d; ln -s {} d/result", "transfer_output_files = d", id="in a folder"),
        pytest.param("ln -sf {} _condor_stdout", "", id="standard output"),
        pytest.param("ln -sf {} _condor_stdout", "stream_output = true", id="streamed output"),
        pytest.param("", "transfer_output_files = {}", id="named in the ad"),
        pytest.param(
            "ln -s {} state; exit 85",
            "checkpoint_exit_code = 85\ntransfer_checkpoint_files = state",
            id="checkpoint",
        ),
    ],
)
def test_no_transfer_reads_what_the_job_could_not(run, secret, way, script, lines):
    async def test(pool):
        assert "Permission denied" in await pool.hold_reason(
            script.format(secret[way]), lines.format(secret[way])
        )
        assert not pool.has_leaked()

    run(test)


@pytest.mark.parametrize("way", ["by its path", "through /proc"])
def test_condor_tail_reads_only_what_the_job_could(run, secret, way):
    async def test(pool):
        cluster = await pool.job(f"echo mine > own; ln -s {secret[way]} link; {WAITS}")
        await pool.waiting()

        def tail(name):
            return pool.services["node1"].tail(
                TailRequest(job=JobId(cluster=cluster), file=name, max_bytes=99)
            )

        assert (await tail("own")).data == b"mine\n"
        with pytest.raises(CondorletError, match="Permission denied"):
            await tail("link")

    run(test)


@pytest.mark.parametrize("line", ['+In = "{}"', '+Out = "{}"', '+Err = "{}"', '+In = "/proc/self/maps"'])
def test_a_job_without_transfer_gets_no_stream_that_it_could_not_open(run, secret, public, line):
    async def test(pool):
        submit = f"executable = /bin/cat\ninitialdir = {public}\nshould_transfer_files = NO\n"
        await pool.submit(f"{submit}{line.format(secret['by its path'])}\nqueue")
        (job,) = await pool.reach("JobStatus == 5")
        assert "as standard" in job.string("HoldReason") and job.integer("HoldReasonSubCode") == 13

    run(test)


def test_a_restart_after_a_checkpoint_writes_through_no_link(run, secret):
    async def test(pool):
        path = secret["by its path"]
        script = (
            f"[ -e again ] && exit; touch again; ln -sf {path} .job.ad; ln -sf {path} _condor_stderr; exit 85"
        )
        lines = "checkpoint_exit_code = 85\ntransfer_checkpoint_files = again\nerror = /dev/null"
        await pool.output(script, lines)

    run(test)


def test_a_job_reaches_its_own_chirp_port_and_cannot_read_anothers_cookie(run):
    async def test(pool):
        await pool.job(WAITS, owner="bob")
        await pool.waiting()
        script = "cat $_CONDOR_BIN/*.config | wc -l; $_CONDOR_BIN/condor_chirp get_job_attr_delayed Owner"
        assert await pool.output(script) == ["1", '"ann"']

    run(test)


def test_clearing_up_removes_nothing_that_the_job_could_not(run, public):
    async def test(pool):
        (public / "open/roots").mkdir(parents=True)
        (public / "open/roots/file").touch()
        (public / "open").chmod(0o777)
        public.chmod(0o777)
        await pool.output(f"mv {public}/open .; mkdir -p a/b; chmod 0 a/b a")
        (left,) = pool.execute.glob("dir_*")
        assert [str(path.relative_to(left)) for path in left.rglob("*")] == [
            "open",
            "open/roots",
            "open/roots/file",
        ]
        assert (left.stat().st_uid, left.stat().st_mode & 0o777) == (0, 0o700)

    run(test)


def test_a_process_that_drops_its_mark_and_its_session_still_ends_with_its_job(run):
    async def test(pool):
        escapes = "bash -c 'ulimit -S -x 5; (setsid sh -c \"echo \\$\\$ > pid; exec sleep 600\" &)'"
        cluster = await pool.job(f"{escapes}; until [ -s pid ]; do sleep 0.02; done; {WAITS}")
        folder = await pool.waiting()
        escaped = psutil.Process(int((folder / "pid").read_text()))
        (folder / "go").touch()
        await pool.finish(cluster)
        assert not escaped.is_running()

    run(test)


def test_the_jobs_of_a_killed_starter_are_found_and_ended(run):
    async def test(pool):
        await pool.job(f"echo $$ > pid; {WAITS}")
        job = psutil.Process(int((await pool.waiting() / "pid").read_text()))
        job.parent().send_signal(signal.SIGKILL)
        await pool.reach("NumJobStarts == 2")
        assert not job.is_running() or job.status() == psutil.STATUS_ZOMBIE

    run(test)


def test_the_memory_of_a_jobs_processes_is_added_up(run):
    async def test(pool):
        holds_50_mib = "(head -c 50M /dev/zero; sleep 600) | tail -c 50M &"
        assert "over cgroup memory limit of 128" in await pool.hold_reason(f"{holds_50_mib * 4} wait")

    run(test)


def test_what_a_crashed_node_left_is_cleared_by_its_next_start_and_not_by_a_copy(tmp_path):
    node, copy = tmp_path / "node", tmp_path / "copy"
    with subprocess.Popen([sys.executable, "-c", STARTS, node], stdin=subprocess.PIPE) as first:
        execute = until((node / "scratch").exists) and (node / "scratch").resolve()
        until(lambda: (execute / "dir_1").exists())
        shutil.copytree(node, copy, symlinks=True)
        asyncio.run(start_and_stop(copy))
        assert (execute / "dir_1").exists()
        first.kill()
    asyncio.run(start_and_stop(node))
    assert not execute.exists()


async def start_and_stop(folder):
    launcher = shared_pool_launcher(folder, from_text(""), {})
    await launcher.start()
    await launcher.stop()


def test_a_root_that_cannot_change_user_is_told_so_and_does_not_start(tmp_path):
    command = ["setpriv", "--bounding-set=-setuid,-kill", sys.executable, "-c", STARTS, tmp_path]
    done = subprocess.run(command, input="", capture_output=True, text=True)
    assert done.returncode == 1 and "needs KILL, SETUID" in done.stderr


def test_a_uid_is_not_lent_while_a_stranger_or_another_node_has_it():
    one, other = (accounts.from_config(from_text("CONDORLET_JOB_UIDS = 60600-60602")) for _ in range(2))
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=60601):
        lent = [one.take("ann"), other.take("ann"), one.take("ann")]
    assert {lent[0].uid, lent[1].uid} == {60600, 60602} and lent[2] is None
    one.close()
    other.close()


def test_a_uid_that_has_an_account_is_never_lent():
    uid = pwd.getpwnam("daemon").pw_uid
    assert accounts.from_config(from_text(f"CONDORLET_JOB_UIDS = {uid}-{uid}")).take("ann") is None


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("CONDORLET_JOB_USER = root", "never run as root"),
        ("CONDORLET_JOB_USER = no-such-account", "there is no such account"),
        ("CONDORLET_JOB_UIDS = 0-100", "no range of uids"),
        ("CONDORLET_JOB_UIDS = 9-3", "no range of uids"),
        ("EXECUTE = {private}", "cannot enter it"),
        ("EXECUTE = {public}", "others than root can replace"),
    ],
)
def test_a_node_that_could_not_keep_jobs_apart_does_not_start(tmp_path, public, line, complaint):
    public.chmod(0o777)
    tmp_path.chmod(0o700)
    config = from_text(line.format(private=tmp_path, public=public), "node.conf")
    with pytest.raises(InputError, match=f"node.conf:1: .*{complaint}"):
        asyncio.run(shared_pool_launcher(tmp_path, config, {}).start())
