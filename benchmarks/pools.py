"""condorlet and a personal HTCondor, each driven only through the condor_* commands."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Self

from gauges import PATIENCE, family, megabytes, until

MACHINE = "NUM_CPUS = 4\nMEMORY = 16384\nJOB_DEFAULT_REQUESTDISK = 1024\n"
# Polling every second slows HTCondor on bulk work, so that gets its stock intervals back.
BULK = """
SCHEDD_INTERVAL = 300
UPDATE_INTERVAL = 300
POLLING_INTERVAL = 5
PERIODIC_EXPR_INTERVAL = 60
STARTER_UPDATE_INTERVAL = 300
STARTER_INITIAL_UPDATE_INTERVAL = 8
SHADOW_QUEUE_UPDATE_INTERVAL = 900
PROCD_MAX_SNAPSHOT_INTERVAL = 60
"""
UNLIMITED = "MAX_JOBS_PER_SUBMISSION = 1000000000\nMAX_JOBS_PER_OWNER = 1000000000\n"
NO_OP = "executable = /bin/true\ntransfer_executable = false\n"
SLEEPER = "executable = /bin/sleep\ntransfer_executable = false\narguments = 3600\n"
SUBMITTED, STARTED, ENDED, REMOVED, HELD, DISCONNECTED = "000", "001", "005", "009", "012", "022"
"""Events in the user log."""


class UserLog:
    """Follows a log whose jobs must all succeed."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._unfinished = ""
        self._counts: Counter[str] = Counter()

    def count(self, event: str) -> int:
        *entries, self._unfinished = (self._unfinished + self._file.read().decode()).split("\n...\n")
        for entry in entries:
            kind = entry[:3]
            if kind in (REMOVED, HELD) or (kind == ENDED and "(return value 0)" not in entry):
                raise RuntimeError(f"a job failed:\n{entry}")
            self._counts[kind] += 1
        return self._counts[event]

    def wait(self, event: str, jobs: int = 1, patience: float = PATIENCE) -> None:
        every = 0.005 if jobs == 1 else 0.02
        until(lambda: self.count(event) >= jobs, f"event {event} of {jobs} jobs", every, patience)


class Pool:
    """A new pool and a submit folder, for the length of a `with` block."""

    def __init__(self, config: str = "", nodes: int = 2) -> None:
        self._temporary = tempfile.TemporaryDirectory(prefix="bench", ignore_cleanup_errors=True)
        self.root = Path(self._temporary.name).resolve()
        self.home = self.root / "pool"
        self.work = self.root / "work"
        self.work.mkdir()
        self.config = f"{MACHINE}{config}\n"
        self.nodes = [f"node{number + 1}" for number in range(nodes)]
        self.env = {
            name: text for name, text in os.environ.items() if not name.upper().startswith("_CONDOR_")
        }
        self.env["CONDOR_CONFIG"] = str(self.home / "condor_config")

    def __enter__(self) -> Self:
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()
        self._temporary.cleanup()

    def _start(self) -> None:
        """Returns once every node is advertised and the schedd answers."""
        raise NotImplementedError

    def _stop(self) -> None:
        raise NotImplementedError

    def processes(self) -> list[int]:
        """All that make up the pool, its jobs included."""
        raise NotImplementedError

    def megabytes(self) -> float:
        return megabytes(self.processes())

    def run(self, *words: object, check: bool = True, stdin: str = "") -> str:
        command = [str(word) for word in words]
        done = subprocess.run(
            command, cwd=self.work, env=self.env, input=stdin, capture_output=True, text=True
        )
        if check and done.returncode:
            raise RuntimeError(f"{command} exited with {done.returncode}: {done.stderr or done.stdout}")
        return "" if done.returncode else done.stdout

    def submit(self, description: str) -> int:
        with tempfile.NamedTemporaryFile("w", dir=self.work, suffix=".sub") as file:
            print(description, file=file, flush=True)
            return int(self.run("condor_submit", "-terse", file.name).split(".")[0])

    @contextlib.contextmanager
    def logged(self, description: str, jobs: int = 1) -> Iterator[UserLog]:
        """Submit that many, with a user log of their own."""
        with tempfile.NamedTemporaryFile(dir=self.work, suffix=".log") as file:
            self.submit(f"log = {file.name}\n{description}\nqueue {jobs}")
            yield UserLog(file)

    def run_jobs(self, description: str, jobs: int = 1, patience: float = PATIENCE) -> None:
        """Submit that many, and wait until each has exited with 0."""
        with self.logged(description, jobs) as log:
            log.wait(ENDED, jobs, patience)

    def running(self) -> int:
        return self.run("condor_q", "-allusers", "-constraint", "JobStatus == 2", "-af", "ProcId").count("\n")


class Condorlet(Pool):
    _COMMAND = Path(sys.executable).with_name("condorlet")

    def _start(self) -> None:
        (config := self.root / "config").write_text(self.config)
        self.env["PATH"] = f"{self.home / 'bin'}{os.pathsep}{self.env['PATH']}"
        self.run(self._COMMAND, "up", "--dir", self.home, "--nodes", len(self.nodes), "--config", config)

    def _stop(self) -> None:
        self.run(self._COMMAND, "down", "--dir", self.home, check=False)

    def processes(self) -> list[int]:
        return family(self._listing()["supervisor"])

    def daemons(self) -> dict[str, int]:
        return {daemon["name"]: daemon["pid"] for daemon in self._listing()["daemons"]}

    def _listing(self) -> dict:
        return json.loads(self.run(self._COMMAND, "ps", "--dir", self.home, "--json"))


def htcondor_prefix() -> Path | None:
    master = shutil.which("condor_master")
    return Path(master).resolve().parent.parent if master else None


def htcondor_version() -> str:
    environ = {**os.environ, "CONDOR_CONFIG": "ONLY_ENV"}
    return subprocess.check_output(
        [f"{htcondor_prefix()}/bin/condor_version"], env=environ, text=True
    ).split()[1]


class HTCondor(Pool):
    """On loopback, with every timer at its fastest."""

    _master: subprocess.Popen[bytes] | None = None

    def _start(self) -> None:
        for folder in ("log", "spool", "execute", *self.nodes):
            (self.home / folder).mkdir(parents=True)
        prefix = htcondor_prefix()
        self.env["PATH"] = os.pathsep.join([f"{prefix}/bin", f"{prefix}/sbin", self.env["PATH"]])
        tuned = Path(__file__).with_name("htcondor.conf").read_text()
        text = self._places(prefix) + tuned + "".join(map(self._node, self.nodes)) + self.config
        (self.home / "condor_config").write_text(text)
        self._master = subprocess.Popen(["condor_master", "-f"], env=self.env, stdout=sys.stderr)
        until(self._is_up, "HTCondor to start", every=0.1)

    def _is_up(self) -> bool:
        if self._master.poll() is not None:
            raise RuntimeError(f"condor_master exited with {self._master.returncode}")
        machines = set(self.run("condor_status", "-af", "Machine", check=False).split())
        return len(machines) == len(self.nodes) and bool(self.run("condor_q", check=False))

    def _places(self, prefix: Path) -> str:
        def first(*folders: str) -> Path:
            return next(prefix / folder for folder in folders if (prefix / folder).is_dir())

        # Not the usual port, which a system's own HTCondor would have.
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        places = {
            "LOCAL_DIR": self.home,
            "RELEASE_DIR": prefix,
            "LIB": first("lib/condor", "lib64/condor", "lib"),
            "LIBEXEC": first("libexec/condor", "lib/condor/libexec", "libexec"),
            "COLLECTOR_HOST": f"127.0.0.1:{port}",
            "SHARED_PORT_PORT": port,
        }
        return "".join(f"{knob} = {value}\n" for knob, value in places.items())

    @staticmethod
    def _node(node: str) -> str:
        return (
            f"{node} = $(STARTD)\n"
            f"{node}_ARGS = -local-name {node}\n"
            f"DAEMON_LIST = $(DAEMON_LIST) {node}\n"
            f"{node}.NETWORK_HOSTNAME = {node}\n"
            f"{node}.STARTD_LOG = $(LOG)/StartLog.{node}\n"
            f"{node}.STARTD_ADDRESS_FILE = $(LOG)/.address.{node}\n"
            f"{node}.EXECUTE = $(LOCAL_DIR)/{node}\n"
        )

    def _stop(self) -> None:
        if self._master is not None:
            self._master.send_signal(signal.SIGQUIT)
            try:
                self._master.wait(60)
            except subprocess.TimeoutExpired:
                self._master.kill()

    def processes(self) -> list[int]:
        return family(self._master.pid)
