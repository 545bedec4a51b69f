"""The condor_* scripts of a folder, run as real processes, and the residents that serve them."""

import contextlib
import os
import subprocess
import sys

import psutil

from condorlet.client.folder import LOGIN_FILE, PoolFolder, residents
from condorlet.client.folder.launchers import write_launchers
from support.pools import clean_environment, until

ALONE = {"CONDORLET_RESIDENT": "0"}
READS_STDIN = ("condor_submit", "-dry-run", "-", "-")
JOB = b"executable = /bin/true\nqueue\n"


class Scripts:
    """A command is `served` if its configuration is read by another process than the one that was started."""

    def __init__(self, folder, work, **variables):
        self.folder, self.work = folder, work
        self.env = {**clean_environment(), "CONDOR_CONFIG": str(folder.config), **variables}
        self.env["PATH"] = f"{folder.bin}:{self.env['PATH']}"
        self.probe = work / "probe.conf"
        self.probe.write_text("include command : /bin/sh -c 'echo READER = $PPID'\n")

    def run(self, *argv, env=(), **options):
        if "stdin" not in options:
            options.setdefault("input", b"")
        options = {"cwd": self.work, "capture_output": True, "start_new_session": True, **options}
        return subprocess.run(argv, env={**self.env, **dict(env)}, **options)

    def start(self, *argv, env=(), **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        options = {"cwd": self.work, "start_new_session": True, **pipes, **options}
        return subprocess.Popen(argv, env={**self.env, **dict(env)}, **options)

    def is_served(self, *wrapper, env=(), **options):
        """Runs a command, after the words of `wrapper`. It has to work in either case."""
        variables = {"CONDOR_CONFIG": str(self.probe), **dict(env)}
        done = self.run(*wrapper, "condor_config_val", "PID", "READER", env=variables, **options)
        assert (done.returncode, done.stderr) == (0, b"")
        started, reader = map(int, done.stdout.split())
        return started != reader

    def warm(self, *wrapper, **options):
        """Run commands until a resident serves them."""

        def is_ready():
            if self.is_served(*wrapper, **options):
                return True
            until(self._none_is_starting)
            return False

        until(is_ready)

    def _none_is_starting(self):
        locks = self.folder.residents.glob("*.lock")
        return all(lock.with_suffix("").exists() or not residents.is_locked(lock) for lock in locks)

    def processes(self):
        """The residents and their workers, and the forks of launchers that are to become residents."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                words = process.cmdline()
                if "condorlet.commands.resident" in words:
                    folder = words[-2]
                elif "launcher.main()" in "".join(words[:5]) and process.cwd() == "/":
                    folder = words[6]
                else:
                    continue
                if os.path.realpath(folder) == os.path.realpath(self.folder.residents):
                    found.append(process)
        return found

    def resident(self):
        """The only one."""
        processes = self.processes()
        pids = {process.pid for process in processes}
        (only,) = [process for process in processes if _parent(process) not in pids | {None}]
        return only

    def worker_of(self, command):
        """The process that waits for the standard input of a command that was started with READS_STDIN."""
        pipe = os.readlink(f"/proc/self/fd/{command.stdin.fileno()}")

        def reader():
            for process in self.processes():
                with contextlib.suppress(OSError):
                    if os.readlink(f"/proc/{process.pid}/fd/0") == pipe and waits_for_input(process.pid):
                        return process
            return None

        return until(reader)


def _parent(process):
    with contextlib.suppress(psutil.Error):
        return process.ppid()


def waits_for_input(pid):
    with open(f"/proc/{pid}/wchan") as place:
        return "pipe" in place.read()


def holds_the_lock(worker):
    try:
        return any(file.path.endswith(".lock") for file in worker.open_files())
    except psutil.Error:
        return False


def has_ended(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@contextlib.contextmanager
def login_scripts(root, **variables):
    """A folder that passes for a login's, with no pool behind it."""
    folder = PoolFolder(root / "a login")
    folder.bin.mkdir(parents=True)
    (folder.path / LOGIN_FILE).write_text("{}")
    folder.config.write_text("")
    write_launchers(folder)
    residents.allow(folder, PoolFolder(root / "common"))
    (work := root / "work").mkdir()
    try:
        yield Scripts(folder, work, **variables)
    finally:
        residents.stop(folder)


def before_exec(code):
    """The words that run a command after some lines of Python."""
    return sys.executable, "-c", f"import os, sys\n{code}\nos.execvp(sys.argv[1], sys.argv[1:])"
