"""A worker runs one command after another. Nothing of one may reach the next."""

import os
import signal

import pytest

from support.pools import until
from support.residents import ALONE, JOB, READS_STDIN, before_exec, has_ended, holds_the_lock

SIGNALS = b"include command : /bin/sh -c 'echo args = `grep ^Sig[IB] /proc/self/status | cut -f2`'\n"


def served_by(scripts, *wrapper, job=JOB, **options):
    """Runs a dry run. Returns its worker, once that is the spare again or has ended, and its output."""
    with scripts.start(*wrapper, *READS_STDIN, **options) as command:
        worker = scripts.worker_of(command)
        output = command.communicate(job)[0]
    until(lambda: has_ended(worker) or holds_the_lock(worker))
    return worker, output


@pytest.fixture
def warm(fresh):
    fresh.warm()
    served_by(fresh)
    until(lambda: len(fresh.processes()) == 2)
    return fresh


def test_the_same_worker_runs_the_next_command_and_holds_nothing_of_the_last(warm, tmp_path):
    with open(tmp_path / "extra", "w") as extra:
        first, _ = served_by(warm, pass_fds=[extra.fileno()])
    held = {os.readlink(f"/proc/{first.pid}/fd/{name}") for name in os.listdir(f"/proc/{first.pid}/fd")}
    assert first.cwd() == "/"
    assert not [each for each in held if each.startswith("pipe:") or each == extra.name]
    assert served_by(warm)[0] == first


def test_ignored_and_blocked_signals_end_with_their_command(warm):
    odd = before_exec(
        "import signal as s; s.signal(s.SIGHUP, s.SIG_IGN); s.signal(s.SIGINT, s.SIG_IGN)\n"
        "s.pthread_sigmask(s.SIG_BLOCK, [s.SIGUSR1])"
    )
    first, theirs = served_by(warm, *odd, job=SIGNALS + JOB)
    second, ours = served_by(warm, job=SIGNALS + JOB)
    alone = warm.run(*READS_STDIN, input=SIGNALS + JOB, env=ALONE).stdout
    theirs, ours, alone = (
        [row for row in out.split(b"\n") if b"Args=" in row] for out in (theirs, ours, alone)
    )
    assert first == second
    assert ours == alone != theirs


def test_a_file_is_read_afresh_and_a_name_is_spelt_as_it_now_is(warm):
    for text in ("My.fooBar = 1", "My.FooBar = 2"):
        (warm.work / "part").write_text(text)
        assert text[3:].replace(" ", "").encode() in served_by(warm, job=b"include : part\n" + JOB)[1]


def test_a_worker_that_was_interrupted_or_has_grown_ends(warm):
    with warm.start(*READS_STDIN) as command:
        worker = warm.worker_of(command)
        command.send_signal(signal.SIGINT)
    until(lambda: has_ended(worker))
    large = b'My.Text = "%b$(Process)"\nexecutable = /bin/true\nqueue 3000\n' % (b"x" * 10_000)
    assert has_ended(served_by(warm, job=large)[0])
    assert warm.is_served()


def test_a_worker_waits_for_its_launcher_to_end_which_might_still_pass_on_a_signal(warm):
    with warm.start(*READS_STDIN) as command:
        worker = warm.worker_of(command)
        command.send_signal(signal.SIGSTOP)
        command.stdin.write(JOB)
        command.stdin.close()
        until(lambda: worker.cwd() == "/")
        assert served_by(warm)[0] != worker
        command.send_signal(signal.SIGCONT)
        assert command.wait() == 0
    until(lambda: has_ended(worker))  # there is a spare already


def test_a_limit_on_cpu_time_is_each_command_s_own(fresh):
    limited = before_exec("import resource; resource.setrlimit(resource.RLIMIT_CPU, (600, 600))")
    fresh.warm(*limited)
    assert has_ended(served_by(fresh, *limited)[0])
