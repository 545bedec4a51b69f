"""condor_ssh_to_job and condor_submit -interactive, on real processes. tests/lab has the confined cases."""

import contextlib
import os
import pty
import select
import signal
import subprocess
import sys
import termios
from subprocess import PIPE

import psutil
import pytest

from condorlet.client.sessions import Session
from condorlet.errors import CondorletError
from condorlet.proto import services
from condorlet.proto.common_pb2 import JobId
from condorlet.proto.internal.relay_pb2 import SessionInput, SessionRequest
from condorlet.runtime.rpc import blocking
from condorlet.runtime.rpc.security import Credentials
from support import people
from support.pools import CONDORLET, RUNNING, until
from support.threaded import threaded_pool

CONFIG = """
ENABLE_SSH_TO_JOB = TARGET.ClosedOnNode =!= true
SCHEDD_ENABLE_SSH_TO_JOB = ClosedOnHead =!= true
"""
WAITER = "#!/bin/sh\necho $$ > pid\nuntil [ -e stop ]; do /bin/sleep 0.1; done\nexit 7\n"
NEVER = "executable = /bin/true\nrequirements = false\nqueue"


class Terminal:
    """A command on a terminal of its own, as a person would run it."""

    def __init__(self, argv, **options):
        self._master, slave = pty.openpty()
        self.resize(31, 97)
        self.modes_before = self.modes()
        # This makes it the controlling terminal, so that Ctrl-C and a new size send their signals.
        command = [*map(str, ("setsid", "--ctty", *argv))]
        self.process = subprocess.Popen(command, stdin=slave, stdout=slave, stderr=slave, **options)
        os.close(slave)
        self.shown = ""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._master)

    def modes(self):
        return termios.tcgetattr(self._master)

    def resize(self, rows, columns):
        termios.tcsetwinsize(self._master, (rows, columns))

    def type(self, text):
        os.write(self._master, text.encode())

    def expect(self, text):
        """Wait until the text is shown, and forget all that was shown up to its end."""
        until(lambda: text in self._read(), lambda: f"for {text!r} in {self.shown!r}")
        self.shown = self.shown.partition(text)[2]

    def status(self):
        until(lambda: self._read() is not None and self.process.poll() is not None, lambda: self.shown)
        self._read()
        return self.process.returncode

    def _read(self):
        with contextlib.suppress(OSError):
            while select.select([self._master], [], [], 0)[0] and (data := os.read(self._master, 1 << 16)):
                self.shown += data.decode(errors="replace")
        return self.shown


@pytest.fixture(scope="module")
def running_pool(tmp_path_factory):
    with threaded_pool(tmp_path_factory.mktemp("ssh"), CONFIG) as made:
        made.env |= {"SHELL": "/bin/sh", "TERM": "vt100"}
        made.write("waiter.sh", WAITER)
        yield made


@pytest.fixture
def pool(running_pool):
    yield running_pool
    running_pool.run("condor_rm", "-all", check=False)


def waiter(pool, lines=""):
    return pool.submit(f"executable = waiter.sh\nshould_transfer_files = YES\n{lines}\nqueue")


@contextlib.contextmanager
def started(pool, *words):
    argv = [*CONDORLET, "ssh_to_job", "-auto-retry", *map(str, words)]
    with subprocess.Popen(argv, env=pool.env, stdin=PIPE, stdout=PIPE, stderr=PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def ssh(pool, *words, input=b""):
    with started(pool, *words) as process:
        out, err = process.communicate(input)
        return process.returncode, out, err.removeprefix(b"Waiting for job to start...\n")


def terminal(pool, *words):
    return Terminal([*CONDORLET, *words], env=pool.env, cwd=pool.work)


def test_a_command_has_the_jobs_folder_and_environment_and_its_own_streams_and_status(pool):
    job = waiter(pool, 'environment = "COLOUR=red"')
    script = (
        'until [ -s pid ]; do sleep 0.1; done; [ "$(cat pid)" = "$_CONDOR_JOB_PIDS" ] && echo $COLOUR;'
        '[ "$PWD" = "$_CONDOR_SCRATCH_DIR" ] && cat && echo $_CONDOR_SLOT_NAME >&2; exit 3'
    )
    data = os.urandom(5 << 20)
    assert ssh(pool, job, script, input=data) == (3, b"red\n" + data, b"slot1_1@node1\n")
    assert ssh(pool, job, "kill", "-KILL", "$$")[0] == 255


def test_output_that_nobody_reads_holds_the_command_back_and_none_is_lost(pool):
    job, size = waiter(pool), 200 << 20
    with started(pool, job, f"echo $$; exec head -c {size} /dev/zero") as process:
        writer = psutil.Process(int(process.stdout.readline()))
        assert pool.steady(lambda: writer.io_counters().write_chars) < size / 4
        assert sum(map(len, iter(lambda: process.stdout.read(1 << 20), b""))) == size
        assert process.wait() == 0


def test_a_terminal_has_its_size_takes_ctrl_c_and_is_left_as_it_was(pool):
    with terminal(pool, "ssh_to_job", "-auto-retry", waiter(pool)) as shell:
        shell.expect("Your condor job is running with pid(s) ")
        shell.type("echo $TERM $(stty size)\n")
        shell.expect("vt100 31 97")
        shell.resize(40, 120)
        shell.type('until [ "$(stty size)" = "40 120" ]; do sleep 0.1; done; echo re""sized\n')
        shell.expect("resized")
        shell.type("sh -c 'echo a\"\"sleep; exec sleep 600'\n")
        shell.expect("asleep")
        shell.type("\x03")
        shell.expect("^C")
        shell.type("exit 5\n")
        assert shell.status() == 5
        assert shell.modes() == shell.modes_before


def test_a_job_outlasts_its_program_until_its_last_session_ends(pool):
    job = waiter(pool, "transfer_output_files = late")
    script = "touch stop; while kill -0 $_CONDOR_JOB_PIDS; do sleep 0.1; done; echo over; cat > late"
    with started(pool, job, script) as process:
        assert process.stdout.readline() == b"over\n"
        assert ssh(pool, job, "echo [$_CONDOR_JOB_PIDS]")[:2] == (0, b"[]\n")
        assert pool.queue("JobStatus", job) == [str(RUNNING)]
        process.communicate(b"written afterwards\n")
    assert pool.finish(job, "ExitCode") == ["7"]
    assert pool.read("late") == ["written afterwards"]


@pytest.mark.parametrize("ended", ["job", "client"])
def test_a_sessions_processes_end_with_its_job_and_with_its_client(pool, ended):
    job = waiter(pool)
    with started(pool, job, "setsid sleep 600 & echo $! $$; exec sleep 600") as process:
        inside = [psutil.Process(int(pid)) for pid in process.stdout.readline().split()]
        if ended == "job":
            pool.run("condor_rm", job)
            assert process.wait() == 255
        else:
            process.kill()
        pool.until(lambda: not any(each.is_running() for each in inside))
    assert ended == "job" or pool.queue("JobStatus NumJobStarts", job) == [f"{RUNNING} 1"]


def test_a_sessions_memory_counts_against_the_jobs_limit(pool):
    job = waiter(pool, "request_memory = 128")
    fill = f"{sys.executable} -c \"import time; kept = b'x' * (200 << 20); time.sleep(600)\""
    assert ssh(pool, job, fill)[0] == 255
    assert pool.reach(job, 5, "HoldReasonCode") == ["34"]


def test_a_local_universe_job_can_be_entered(pool):
    job = pool.submit("universe = local\nexecutable = /bin/sleep\narguments = 600\nqueue")
    assert ssh(pool, job, "pwd") == (0, f"{pool.work}\n".encode(), b"")


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ("hold = true", "Job is held"),
        ("+ClosedOnHead = true", "denied by SCHEDD_ENABLE_SSH_TO_JOB"),
        ("+ClosedOnNode = true", "ENABLE_SSH_TO_JOB is not true"),
        ("universe = scheduler\nhold = true", "scheduler universe"),
    ],
)
def test_waiting_ends_at_a_refusal_that_names_its_cause(pool, lines, said):
    done = pool.run("condor_ssh_to_job", "-auto-retry", waiter(pool, lines), "true", check=False)
    assert done.returncode == 1 and said in done.stderr


def test_mistakes_are_named(pool):
    job = pool.submit(NEVER)
    for words, status, said in (
        ([job], 1, "is not running.\n  To wait for it, add -auto-retry"),
        (["999.0"], 1, "No such job: 999.0"),
        (["-X", job], 2, "does not have HTCondor's -X"),
        ([job, "-L", "1:host:1"], 2, "and not -L"),
    ):
        done = pool.run("condor_ssh_to_job", *words, check=False)
        assert (done.returncode, said in done.stderr) == (status, True), done


@pytest.mark.parametrize("removes", [False, True])
def test_an_interruption_removes_the_job_only_if_asked(pool, removes):
    job = waiter(pool)
    with started(pool, *["-remove-on-interrupt"] * removes, job, "echo in; exec sleep 600") as process:
        process.stdout.readline()
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 1
    assert (pool.queue("JobStatus", job) == [str(RUNNING)]) != removes


def test_an_interactive_job_has_its_program_at_hand_and_completes_at_logout(pool):
    pool.write("own.sh", '#!/bin/sh\necho "tried $1" > result\n')
    (pool.work / "own.sh").chmod(0o644)  # which the job itself would run all the same
    pool.write("own.sub", "executable = own.sh\narguments = one\nshould_transfer_files = YES\nqueue 3")
    with terminal(pool, "submit", "-i", "own.sub") as shell:
        shell.expect("1 job(s) submitted")
        shell.expect("Welcome to slot1_")
        (job,) = pool.queue("ClusterId", "-constraint", "InteractiveJob")
        shell.type("./own.sh 'by hand'; exit 4\n")
        assert shell.status() == 4
    assert pool.finish(job, "JobStatus ExitCode JobDescription") == ["4 0 interactive job"]
    assert pool.read("result") == ["tried by hand"]


def test_ctrl_c_removes_an_interactive_job_that_waits(pool):
    with terminal(pool, "submit", "-interactive", "-append", "requirements = false") as shell:
        shell.expect("Waiting for job to start...")
        (job,) = pool.queue("ClusterId", "-constraint", "InteractiveJob")
        shell.type("\x03")
        assert shell.status() == 1
    assert pool.finish(job) == ["3"]


def test_only_the_owner_enters_a_job_or_types_into_a_session(tmp_path):
    with people.lab(tmp_path / "head") as lab:
        callers = (people.ANN, people.BOB, people.BOSS, people.NODE1)
        ann, bob, boss, node = (lab.person(tmp_path / each.name, each) for each in callers)
        ann.write("waiter.sh", WAITER)
        request = SessionRequest(job=JobId(cluster=waiter(ann)), command="cat")
        relay = ann.client().connect(services.BlockingRelay, "collector")
        ann.until(lambda: not Session(ann.client(), request).not_yet)
        outputs = relay.open_session(request)
        first = next(outputs)
        # The head, not the caller, says who calls and whose job it is.
        request.caller = request.owner = "ann"
        typed = SessionInput(session=first.session, node=first.node, caller="ann", data=b"theirs")
        for other in (bob, boss, node):
            with pytest.raises(CondorletError, match="Permission denied"):
                Session(other.client(), request)
            with pytest.raises(CondorletError, match=r"no such session|Permission denied"):
                other.client().connect(services.BlockingRelay, "collector").write_session(typed)
        assert "only its owner may enter it" in lab.head.run("condor_ssh_to_job", 1, check=False).stderr
        # What lets the head call a node does not by itself open a session there.
        address = lab.head.status("MyAddress")[0].strip("<>")
        direct = blocking.connect(services.BlockingSessions, address, Credentials("for tests only"))
        assert [bool(output.not_yet) for output in direct.open(request)] == [True]
        typed.data, typed.is_last = b"ann's", True
        for _ in range(2):  # A repeated call adds nothing.
            with contextlib.suppress(CondorletError):
                relay.write_session(typed)
        assert b"".join(output.stdout for output in outputs) == b"ann's"
        ann.run("condor_rm", "-all")
