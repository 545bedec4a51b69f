"""The folders that the first release left behind open whole. make_released.py says what is in them."""

import contextlib
import fcntl
import json
import os
import shlex
import shutil
import sqlite3
import sys
import time
from pathlib import Path

import pytest

from condorlet.client.folder import PoolFolder
from support.pools import Pool, clean_environment, run_in_process
from support.shared import Head, Worker

ROOT, PORT = Path("/tmp/released-00000000"), 29618


@pytest.fixture
def root():
    """The place where the folders were made: spooled files' names and seals are hashes of their paths.

    So these tests take turns, with those of any other run too.
    """
    fcntl.flock(lock := os.open(ROOT.parent, os.O_RDONLY), fcntl.LOCK_EX)
    try:
        shutil.rmtree(ROOT, ignore_errors=True)  # a killed run's
        ROOT.mkdir(0o700)
        yield ROOT
        shutil.rmtree(ROOT)
    finally:
        os.close(lock)


def unpack(root, port=PORT):
    changes = {f"{before}{PORT}": f"{before}{port}" for before in ("127.0.0.1:", '"port": ')}
    # A spooled job's results are kept for ten days, as in HTCondor. This one has a day left.
    changes['"CompletionDate":1798722025'] = f'"CompletionDate":{int(time.time()) - 9 * 86400}'
    for name, entry in json.loads(Path(__file__).with_name("released.json").read_text()).items():
        path, text = root / name, "\n".join(entry.get("sql") or entry.get("lines", ()))
        for old, new in changes.items():
            text = text.replace(old, new)
        if "sql" in entry:
            with contextlib.closing(sqlite3.connect(path)) as database:
                database.executescript(text)
        elif "lines" in entry:
            path.write_bytes(text.encode(errors="surrogateescape"))
        else:
            path.mkdir()
        path.chmod(int(entry["mode"], 8))
    # The installation that the DAG's manager and the commands in bin/ name has been upgraded.
    (python := root / "venv/bin/python3").parent.mkdir(parents=True)
    python.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
    python.chmod(0o755)


def home_in(root):
    return {"HOME": str(root / "home"), "XDG_STATE_HOME": str(root / "home/.local/state")}


def moved_to(root, name, pool):
    pool.folder, pool.work = PoolFolder(root / name), root / "work"
    pool.env |= {"CONDOR_CONFIG": str(pool.folder.config), **home_in(root)}
    return pool


def test_a_local_pool_resumes_with_all_its_jobs_its_dag_its_accounts_and_its_clock(root, tmp_path, ray_host):
    unpack(root)
    pool = moved_to(root, "local", Pool(tmp_path))
    try:
        pool.start(ray_host, resume=True)
        assert set(pool.status("Machine TotalMemory")) == {"node1 16384", "node2 16384"}
        assert pool.finish(1, "JobStatus ExitCode", jobs=2) == ["4 1", "4 1"]
        assert pool.queue("JobStatus Label", 2) == ["5 café"]
        assert pool.queue("ClusterId JobStatus", 3, 4, 5, 6) == ["3 1", "4 1", "5 4", "6 1"]
        accounts = pool.run("condor_userprio", "-allusers", "-all").stdout.splitlines()
        assert ["7.00" in row.split() for row in accounts if row.startswith("ann@localhost")] == [True]

        pool.run("condor_release", 2)
        pool.run("condor_qedit", "-constraint", "ClusterId < 7", "Requirements", "true")
        assert pool.finish(2) + pool.finish(3) == ["4", "4"]
        assert pool.events("jobs.log").split().count("005") == 4
        pool.finish(4, jobs=3)
        assert [pool.read(f"{item}.out") for item in "xyz"] == [["x"], ["y"], ["z"]]

        pool.reach(6, 4)
        pool.run("condor_transfer_data", 5, 6)
        assert pool.read("early") == pool.read("late") == ["the input"]

        pool.write("go", "")
        assert pool.finish(7, "ExitCode DAG_NodesDone") == ["0 3"]
        assert pool.read("ran") == ["A", "B", "B", "C"]

        submitted = time.time()
        assert pool.submit("executable = /bin/true\nhold = true\nqueue") == 11
        assert int(pool.queue("QDate", 11)[0]) >= int(submitted) + 3600
    finally:
        pool.stop()


def test_a_head_its_worker_and_a_login_find_each_other_again(root, tmp_path, ray_host):
    def ann(*argv):
        done = run_in_process(argv, root / "work", clean_environment() | home_in(root))
        assert done.returncode == 0, done.stderr
        return done.stdout

    with contextlib.closing(Head(ray_host, tmp_path / "head")) as head:
        unpack(root, head.port)
        head.workers.append(worker := moved_to(root, "worker", Worker(ray_host, tmp_path / "worker")))
        moved_to(root, "head", head).launch("up")
        worker.launch("join")
        assert ann("condor_status", "-af", "Machine", "TotalMemory") == "alpha 16384\n"
        assert ann("condor_q", "-af", "ClusterId", "Owner", "JobStatus") == "1 ann 1\n"
        ann("condor_qedit", 1, "Requirements", "true")
        head.reach(1, 4)
        ann("condor_transfer_data", 1)
        assert head.read("far") == ["the input"]
        bob = head.run("condorlet", "login", "bob.token", "--pool", head.address, check=False)
        assert "has been revoked" in bob.stderr
