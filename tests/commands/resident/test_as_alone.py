"""A command that a resident runs behaves as it does alone."""

import contextlib
import fcntl
import os
import pty
import re
import resource
import select
import signal
import struct
import subprocess
import termios

import psutil
import pytest

from support.pools import until
from support.residents import ALONE, JOB, READS_STDIN, before_exec, has_ended, waits_for_input

INHERITED = """\
#!/bin/sh
echo "My.Umask = \\"$(umask)\\""
echo "My.Folder = \\"$(pwd -P)\\""
echo "My.Limit = $(ulimit -n)"
echo "My.Groups = \\"$(id -G)\\""
echo "My.Signals = \\"$(grep -E '^Sig(Ign|Blk)' /proc/self/status | tr -d '\\n\\t')\\""
echo "My.Variables = \\"$(env | sort | grep -v ^CONDORLET_RES | cksum)\\""
echo to stderr >&2
"""


def both_ways(scripts, *argv, env=(), **options):
    """The status and the output, which are the same when the command is served and when it is alone."""
    results = []
    for choice in ({"CONDORLET_RESIDENT": "1"}, ALONE):
        done = scripts.run(*argv, env={**dict(env), **choice}, **options)
        varying = rb"(?m)^(QDate|EnteredCurrentStatus) ?=.*|CONDORLET_RESIDENT=."
        results.append((done.returncode, re.sub(varying, b"", done.stdout), done.stderr))
    assert results[0] == results[1]
    return results[0]


def test_it_runs_alone_when_asked_to(scripts):
    assert scripts.is_served()
    assert not scripts.is_served(env=ALONE)


@pytest.mark.parametrize(
    ("argv", "status"),
    [
        (["condor_version"], 0),
        (["condor_q", "-help"], 0),
        (["condor_q", "-no-such-flag"], 1),
        (["condor_config_val", "", "a b", os.fsdecode(b"\xff'\"$x\n")], 1),
    ],
)
def test_arguments_output_and_exit_status(scripts, argv, status):
    assert both_ways(scripts, *argv)[0] == status


def test_getenv_has_the_callers_variables_and_no_earlier_callers(scripts):
    job = b"getenv = true\n" + JOB
    first = both_ways(scripts, *READS_STDIN, input=job, env={"FIRST": os.fsdecode(b"\xff =")})[1]
    second = both_ways(scripts, *READS_STDIN, input=job, env={"SECOND": "2"})[1]
    assert b"\xff" in first and b"SECOND=2" in second
    assert b"FIRST" not in second and b"GRPC_ENABLE" not in second
    assert "CONDOR_CONFIG" not in scripts.resident().environ()


def test_a_program_that_the_submit_file_runs_inherits_the_same(scripts):
    (folder := scripts.work / "below").mkdir()
    (folder / "tell").write_text(INHERITED)
    (folder / "tell").chmod(0o755)
    wrapper = before_exec(
        "import signal; os.umask(0o27); signal.signal(signal.SIGHUP, signal.SIG_IGN)\n"
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])"
    )
    assert scripts.is_served(*wrapper, cwd=folder)
    job = b"include command : ./tell\nexecutable = /bin/true\narguments = $(item)\nqueue from echo x |\n"
    status, ad, said = both_ways(scripts, *wrapper, *READS_STDIN, input=job, cwd=folder)
    assert (status, said) == (0, b"to stderr\n")
    assert b'Umask="0027"' in ad and b'Args="x"' in ad and f'Folder="{folder}"'.encode() in ad


def test_an_edit_of_the_configuration_counts_at_once(scripts):
    config = scripts.work / "edited.conf"
    for value in (b"1", b"2"):
        config.write_bytes(b"KNOB = %b\n" % value)
        printed = both_ways(scripts, "condor_config_val", "KNOB", env={"CONDOR_CONFIG": str(config)})[1]
        assert printed == value + b"\n"


def test_the_process_and_its_parent_are_the_callers(scripts):
    with scripts.start("condor_config_val", "PID", "PPID", env={"CONDOR_CONFIG": "ONLY_ENV"}) as command:
        assert command.communicate()[0].split() == [b"%d" % command.pid, b"%d" % os.getpid()]


def test_a_folder_that_has_been_deleted(scripts):
    wrapper = before_exec("os.mkdir('gone'); os.chdir('gone'); os.rmdir('../gone')")
    status, _, said = both_ways(scripts, *wrapper, *READS_STDIN, input=JOB)
    assert status == 1 and b"no longer exists" in said


def test_the_time_zone(scripts):
    job = b'executable = /bin/true\nhour = formatTime(0, "%H")\narguments = $EVAL(hour)\nqueue\n'
    assert b'Args="09"' in both_ways(scripts, *READS_STDIN, input=job, env={"TZ": "JST-9"})[1]
    assert b'Args="19"' in both_ways(scripts, *READS_STDIN, input=job, env={"TZ": "EST5"})[1]


@pytest.mark.parametrize(
    "variables",
    [{"LC_CTYPE": "C", "PYTHONUNBUFFERED": "1"}, {"LC_ALL": "C", "PYTHONUTF8": "0"}],
    ids=["Python sets LC_CTYPE", "names are not UTF-8"],
)
def test_another_locale_has_another_resident(fresh, variables):
    fresh.env = {name: value for name, value in fresh.env.items() if not name.startswith(("LC_", "LANG"))}
    fresh.warm(env=variables)
    assert not fresh.is_served()
    (fresh.work / "é.sub").write_bytes("getenv = LC_*\narguments = é\n".encode() + JOB)
    ad = both_ways(fresh, "condor_submit", "-dry-run", "-", "é.sub", env=variables)[1]
    assert "é".encode() in ad and b"UTF" not in ad


def test_arguments_keep_their_bytes_in_a_locale_that_is_not_utf8(fresh):
    made = "localedef -f ISO-8859-1 -i C ./latin; test -e latin/LC_CTYPE"
    if fresh.run("sh", "-c", made).returncode:
        pytest.skip("localedef cannot make a Latin-1 locale here")
    variables = {"LOCPATH": str(fresh.work), "LC_ALL": "latin"}
    fresh.warm(env=variables)
    word = "é".encode() + b"\xe9"
    ad = both_ways(fresh, *READS_STDIN, b"arguments = " + word, input=JOB, env=variables)[1]
    assert b'Args="%b"' % word in ad


@pytest.mark.parametrize("path", ["/dev/stdin", "<(cat)", "/dev/fd/3", "/dev/fd/130", "/dev/fd/250"])
def test_a_file_that_is_named_by_its_descriptor(scripts, path):
    line = f"condor_submit -dry-run - {path} 3<&0 250<&0" + " 130<&0" * ("130" in path)
    status, ad, _ = both_ways(scripts, "bash", "-c", line, input=JOB)
    assert status == 0 and b"/bin/true" in ad


def test_it_is_served_with_further_descriptors_and_has_no_others(scripts):
    assert scripts.is_served("bash", "-c", 'exec "$@" 3<&0 63<&0 250<&0', "bash")
    status, _, said = both_ways(scripts, "condor_submit", "-dry-run", "-", "/dev/fd/4")
    assert status == 1 and b"/dev/fd/4" in said


@pytest.mark.parametrize("closing", ["<&-", ">&-", "2>&-", ">/dev/full"])
def test_a_standard_stream_that_is_closed_or_full(scripts, closing):
    status = both_ways(scripts, "sh", "-c", f"condor_version {closing}")[0]
    assert status == ("full" in closing)


def test_files_go_on_from_where_the_caller_is_in_them(scripts):
    (scripts.work / "in").write_bytes(b"error : skip this line\n" + JOB)
    line = "{ read _; echo before; condor_submit -terse -dry-run /dev/null -; echo after; } <in >out; cat out"
    assert both_ways(scripts, "sh", "-c", line)[1] == b"before\n1.0 - 1.0\nafter\n"


def test_a_reader_that_has_gone(scripts):
    wrapper = before_exec("reading, writing = os.pipe(); os.dup2(writing, 1)")
    assert both_ways(scripts, *wrapper, "condor_version") == (128 + signal.SIGPIPE, b"", b"")


def test_random_numbers_differ(scripts):
    job = b"executable = /bin/true\nn = random(1000000000)\narguments = $INT(n)\nqueue\n"
    drawn = {re.search(rb"Args=.*", scripts.run(*READS_STDIN, input=job).stdout)[0] for _ in range(3)}
    assert len(drawn) == 3


def test_commands_that_run_at_once_get_their_own_answers(scripts):
    waiting = [scripts.start(*READS_STDIN) for _ in range(6)]
    assert len({scripts.worker_of(command).pid for command in waiting}) == 6
    for number, command in reversed(list(enumerate(waiting))):
        assert b'Args="%d"' % number in command.communicate(b"arguments = %d\n" % number + JOB)[0]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_ends_the_command(scripts, number):
    with scripts.start(*READS_STDIN, env=ALONE) as alone:
        until(lambda: waits_for_input(alone.pid))
        alone.send_signal(number)
        expected = alone.wait(), alone.stderr.read()
    with scripts.start(*READS_STDIN) as served:
        worker = scripts.worker_of(served)
        served.send_signal(number)
        assert (served.wait(), served.stderr.read()) == expected
        until(lambda: has_ended(worker))


def test_a_signal_that_the_caller_ignores_does_nothing(scripts):
    with scripts.start("sh", "-c", "trap '' INT HUP; exec \"$@\"", "sh", *READS_STDIN) as command:
        worker = scripts.worker_of(command)
        for number in (signal.SIGINT, signal.SIGHUP):
            command.send_signal(number)
            worker.send_signal(number)
        assert b"/bin/true" in command.communicate(JOB)[0]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_signal_that_kills_the_worker_kills_the_launcher(scripts, number):
    with scripts.start(*READS_STDIN) as command:
        scripts.worker_of(command).send_signal(number)
        assert command.wait() == -number
    assert scripts.is_served()


def test_a_limit_holds(fresh):
    wrapper = before_exec(f"import resource; resource.setrlimit({resource.RLIMIT_FSIZE}, (100, 100))")
    fresh.warm(*wrapper)
    assert not fresh.is_served()
    status, _, said = both_ways(fresh, *wrapper, "condor_submit", "-dry-run", "ads", "-", input=JOB)
    assert status == 1 and b"too large" in said


class Terminal:
    """An interactive shell on a terminal of its own."""

    def __init__(self, scripts):
        self.master, slave = pty.openpty()
        self.resize(200)
        wrapper = before_exec("import fcntl, termios; fcntl.ioctl(0, termios.TIOCSCTTY, 0)")
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
        env = {"PS1": "ready> ", "TERM": "dumb", "HISTFILE": ""}
        self.shell = scripts.start(*wrapper, "bash", "--norc", "--noediting", "-ib", env=env, **streams)
        os.close(slave)
        self.expect("ready> ")

    def resize(self, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))

    def type(self, text):
        os.write(self.master, text.encode())

    def expect(self, text):
        seen = bytearray()

        def has_come():
            while select.select([self.master], [], [], 0)[0]:
                seen.extend(os.read(self.master, 4096))
            return text.encode() in seen

        until(has_come, seen.decode)
        return seen.decode()

    def run(self, line):
        self.type(line + "\n")
        return self.expect("ready> ")

    def worker(self, scripts):
        """The worker in the terminal's foreground."""

        def find():
            for process in scripts.processes():
                with contextlib.suppress(OSError), open(f"/proc/{process.pid}/wchan") as place:
                    if os.getpgid(process.pid) == os.tcgetpgrp(self.master) and "woken" in place.read():
                        return process
            return None

        return until(find)

    def close(self):
        os.close(self.master)
        self.shell.wait()


@pytest.fixture
def terminal(fresh):
    with contextlib.closing(Terminal(fresh)) as terminal:
        probe = f"CONDOR_CONFIG={fresh.probe} condor_config_val PID READER"
        until(lambda: len(set(re.findall(r"(?m)^\d+", terminal.run(probe)))) == 2)
        yield terminal


def test_at_a_terminal(fresh, terminal):
    assert not fresh.is_served(), "a caller with no terminal is not to get this one"

    terminal.type("condor_submit -dry-run - /dev/tty\n")
    worker = terminal.worker(fresh)
    terminal.type("\x1a")
    terminal.expect("Stopped")
    until(lambda: worker.status() == psutil.STATUS_STOPPED)
    terminal.type("bg\n")  # it may not read there
    until(lambda: "tty input" in terminal.run("jobs -l"))
    terminal.type("fg\n")
    assert terminal.worker(fresh) == worker
    terminal.type(JOB.decode() + "\x04\x04")
    terminal.expect("1 job(s) dry-run")

    terminal.type('condor_submit -dry-run - -; echo "ended with $?."\n')
    terminal.worker(fresh)
    terminal.type("\x03")
    assert "Traceback" not in terminal.expect("ended with 130.")

    (fresh.work / "log").write_text(
        "000 (001.000.000) 2024-01-02 03:04:05 Job submitted from host: <h>\n...\n"
    )
    for columns in (50, 200):
        terminal.resize(columns)
        lines = [f"CONDORLET_RESIDENT={choice} condor_q -userlog log -nobatch" for choice in (1, 0)]
        served, alone = (re.search(r"(?m)^ ID .*", terminal.run(line))[0] for line in lines)
        assert served == alone
        assert ("CMD" in served) == (columns == 200)


def test_a_terminals_resident_ends_when_the_terminal_closes(fresh):
    with contextlib.closing(Terminal(fresh)) as terminal:
        until(lambda: terminal.run("condor_version") and len(fresh.processes()) > 1)
    until(lambda: not fresh.processes())


def test_a_stop_that_is_sent_to_the_launcher_stops_the_worker(scripts):
    # In a process group whose parent is in its session: the kernel does not stop an orphaned one.
    parent = before_exec(
        "import subprocess; sys.exit(subprocess.run(sys.argv[1:], process_group=0).returncode)"
    )
    with scripts.start(*parent, *READS_STDIN) as command:
        worker = scripts.worker_of(command)
        (launcher,) = psutil.Process(command.pid).children()
        launcher.send_signal(signal.SIGTSTP)
        until(lambda: worker.status() == launcher.status() == psutil.STATUS_STOPPED)
        launcher.send_signal(signal.SIGCONT)
        assert b"/bin/true" in command.communicate(JOB)[0]


def test_an_interactive_submit_runs_alone(scripts):
    with scripts.start("condor_submit", "-dry-run", "-", "-i", "-", stdout=subprocess.DEVNULL) as command:
        until(lambda: waits_for_input(command.pid))
        assert "-S" not in psutil.Process(command.pid).cmdline()
        command.kill()
