"""A real pool and a submit folder, driven through the commands as a person would."""

import contextlib
import io
import json
import os
import re
import signal
import subprocess
import sys
import textwrap
import time
from unittest import mock

import psutil

from condorlet.client.folder import PoolFolder
from condorlet.commands.main import main
from condorlet.pool.supervisor.launch import prepare
from condorlet.pool.supervisor.shutdown import stop_pool

IDLE, RUNNING, REMOVED, COMPLETED, HELD = 1, 2, 3, 4, 5

MACHINE = "NUM_CPUS = 4\nMEMORY = 16384\nJOB_DEFAULT_REQUESTDISK = 1024\n"
CONDORLET = [sys.executable, "-P", "-c", "from condorlet.commands.main import main; raise SystemExit(main())"]

_TIMING_DEPENDENT_EVENTS = {"006", "040"}  # image size, file transfer
_PATIENCE = 90
_LOOK_INTERVAL = 0.05
_STEADY_LOOKS = 20


def clean_environment():
    return {
        name: value
        for name, value in os.environ.items()
        if name != "CONDOR_CONFIG" and not name.upper().startswith("_CONDOR_")
    }


def run_in_process(argv, cwd, env, stdin=""):
    """Run a command through its entry point, without paying for a new interpreter."""
    argv = [str(word) for word in argv]
    streams = [io.TextIOWrapper(io.BytesIO(data), encoding="utf-8") for data in (stdin.encode(), b"", b"")]
    with (
        contextlib.chdir(cwd),
        mock.patch.dict(os.environ, env, clear=True),
        mock.patch.multiple(sys, stdin=streams[0], stdout=streams[1], stderr=streams[2]),
    ):
        status = main(argv[1:] if argv[0] == "condorlet" else argv)
    for stream in streams[1:]:
        stream.reconfigure(errors="surrogateescape")
        stream.seek(0)
    return subprocess.CompletedProcess(argv, status, streams[1].read(), streams[2].read())


def until(holds, explain=str):
    """Wait for `holds()` to give something true, and return that."""
    deadline = time.monotonic() + _PATIENCE
    while not (value := holds()):
        assert time.monotonic() < deadline, f"waited in vain\n{explain()}"
        time.sleep(_LOOK_INTERVAL)
    return value


class Pool:
    """Nodes are named node1, node2, ... Each has 4 CPUs and 16 GB unless `config` says otherwise."""

    def __init__(self, root, config=""):
        self.folder = PoolFolder(root / "pool")
        self.work = root / "work"
        self.work.mkdir(parents=True)
        self.config = root / "site.conf"
        self.config.write_text(MACHINE + textwrap.dedent(config) + "\n")
        self.env = {**clean_environment(), "CONDOR_CONFIG": str(self.folder.config)}
        self.warnings = []

    def start(self, host, nodes=None, *, resume=False):
        """Start it in a shared Ray. With `resume`, the configuration file is not named again."""
        with prepare(
            self.folder,
            nodes=nodes,
            config=None if resume else self.config,
            environ=self.env,
            warn=self.warnings.append,
        ) as prepared:
            host.start(prepared)

    def stop(self):
        stop_pool(self.folder)

    def daemons(self):
        listed = json.loads(self.run("condorlet", "ps", "--json").stdout)["daemons"]
        return {daemon["name"]: daemon for daemon in listed}

    def supervisor(self):
        return psutil.Process(json.loads(self.run("condorlet", "ps", "--json").stdout)["supervisor"])

    def crash(self, daemon):
        """SIGKILL "collector", "negotiator", "schedd" or a node's startd. Returns the id that it had."""
        pid = self.until(lambda: self.daemons()[daemon]["pid"])
        os.kill(pid, signal.SIGKILL)
        return pid

    def run(self, *argv, check=True, stdin=""):
        done = run_in_process(argv, self.work, self.env, stdin)
        assert not (check and done.returncode), (
            f"{argv} exited {done.returncode}: {done.stderr or done.stdout}"
        )
        return done

    def write(self, name, text):
        """Write a file in the submit folder; @WORK@ is that folder, @PYTHON@ an interpreter."""
        path = self.work / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = textwrap.dedent(text).lstrip("\n")
        path.write_bytes(text.replace("@WORK@", str(self.work)).replace("@PYTHON@", sys.executable).encode())
        if text.startswith("#!"):
            path.chmod(0o755)

    def read(self, name):
        path = self.work / name
        return path.read_text().splitlines() if path.exists() else None

    def submit(self, description, *flags):
        self.write("job.sub", description)
        return int(self.run("condor_submit", "-terse", *flags, "job.sub").stdout.split(".")[0])

    def queue(self, attrs, *which):
        return self._table("condor_q", "-allusers", *which, attrs=attrs)

    def status(self, attrs, where="true"):
        return sorted(self._table("condor_status", "-constraint", where, attrs=attrs))

    def count(self, status, where="true"):
        return len(self.queue("ProcId", "-constraint", f"JobStatus == {status} && ({where})"))

    def finish(self, cluster, attrs="JobStatus", jobs=1):
        """Wait until the cluster has left the queue; its history rows, by ProcId."""

        def rows():
            return [
                row.split(" ", 1) for row in self._table("condor_history", cluster, attrs=f"ProcId {attrs}")
            ]

        self.until(lambda: len(rows()) >= jobs)
        return [rest for _, rest in sorted(rows(), key=lambda row: int(row[0]))]

    def reach(self, cluster, status, attrs="JobStatus"):
        self.until(lambda: set(self.queue("JobStatus", cluster)) == {str(status)})
        return self.queue(attrs, cluster)

    def events(self, log="job.log"):
        codes = re.findall(r"^(\d{3}) \(", "\n".join(self.read(log) or []), re.MULTILINE)
        return " ".join(code for code in codes if code not in _TIMING_DEPENDENT_EVENTS)

    def until(self, holds):
        return until(holds, self._describe)

    def steady(self, look):
        """What look() returns once it has stopped changing: the way to see that something does not happen.

        Looks are counted, not timed, so that a busy machine gives the pool longer.
        """
        seen = []

        def settled():
            seen.append(look())
            return seen[-_STEADY_LOOKS:] == [seen[-1]] * _STEADY_LOOKS

        self.until(settled)
        return seen[-1]

    def _table(self, *argv, attrs):
        return self.run(*argv, "-af", *attrs.split()).stdout.splitlines()

    def _describe(self):
        attrs = ["ClusterId", "ProcId", "JobStatus", "NumJobStarts", "HoldReason"]
        queue = self.run("condor_q", "-allusers", "-af:h", *attrs, check=False)
        return queue.stdout[:2000] + queue.stderr + self.run("condorlet", "logs", check=False).stdout[-6000:]


class BorrowedHost(contextlib.AbstractContextManager):
    """The tests' supervisor, as a command that would start its own sees it.

    `on_start` is told each pool's folder. A pool that has not been detached is stopped on exit.
    """

    def __init__(self, host, on_start=lambda _folder: None):
        self._host = host
        self._on_start = on_start
        self._attached = None

    def start(self, pool, **options):
        self._on_start(pool.folder)
        remarks = self._host.start(pool, **options)
        self._attached = pool.folder
        return remarks

    def detach(self):
        self._attached = None

    def __exit__(self, *_):
        if self._attached:
            stop_pool(self._attached)
