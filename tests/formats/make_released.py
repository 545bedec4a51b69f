"""Writes released.json: the folders that the released condorlet leaves, for test_released_folders.py.

Install the release in a virtual environment at ROOT/venv, and run this with that Python, in network and UTS
namespaces of its own. The keys in the result open nothing but the pool that is made here.
"""

import json
import socket
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

ROOT, PORT = Path("/tmp/released-00000000"), 29618
WORK = ROOT / "work"
WAITS = "requirements = TARGET.IsOpen =?= true\n"
FILES = {
    "site.conf": "NUM_CPUS = 4\nMEMORY = 16384\nJOB_DEFAULT_REQUESTDISK = 1024\n",
    "data": "the input\n",
    "done.sub": "executable = /bin/false\nlog = jobs.log\nqueue 2\n",
    "held.sub": 'executable = /bin/true\nlog = jobs.log\nhold = true\n+Label = "café"\nqueue\n',
    "idle.sub": f"executable = /bin/true\nlog = jobs.log\n{WAITS}queue\n",
    "factory.sub": f"executable = /bin/echo\narguments = $(item)\noutput = $(item).out\n{WAITS}"
    "max_materialize = 1\nqueue item in (x, y, z)\n",
    "spooled.sub": "executable = /bin/cp\ntransfer_executable = false\narguments = data $(name)\n"
    "transfer_input_files = data\nshould_transfer_files = yes\nlog = $(name).log\n",
    "node.sh": f"#!/bin/sh\necho $1 >>{WORK}/ran\n"
    f"while [ $1 = B ] && [ ! -e {WORK}/go ]; do /bin/sleep 0.05; done\n",
    "node.sub": "executable = node.sh\narguments = $(JOB)\nqueue\n",
    "chain.dag": "JOB A node.sub\nJOB B node.sub\nJOB C node.sub\nPARENT A CHILD B\nPARENT B CHILD C\n",
}


def run(pool, *argv):
    environ = {"PATH": "/usr/bin:/bin", "HOME": f"{ROOT}/home", "LANG": "C.UTF-8"}
    if pool:
        environ["CONDOR_CONFIG"] = f"{ROOT}/{pool}/condor_config"
    command = [ROOT / "venv/bin/condorlet", *map(str, argv)]
    return subprocess.check_output(command, cwd=WORK, env=environ, text=True)


def until(holds):
    while not holds():
        time.sleep(0.2)


def local_pool():
    run("", "up", "--dir", ROOT / "local", "--nodes", 2, "--config", "site.conf")
    for name in ("done", "held", "idle", "factory"):
        run("local", "submit", f"{name}.sub")
    run("local", "submit", "-spool", "spooled.sub", "name=early", "-queue", 1)
    run("local", "submit", "-spool", "spooled.sub", "name=late", "-append", WAITS.strip(), "-queue", 1)
    run("local", "submit_dag", "chain.dag")
    until(lambda: (WORK / "ran").exists() and "B" in (WORK / "ran").read_text())
    until(lambda: run("local", "q", 5, "-af", "JobStatus") == "4\n")
    run("local", "userprio", "-setfactor", "ann@localhost", 7)
    run("local", "advance", "1h")
    run("local", "down")


def shared_pool():
    run("", "up", "--dir", ROOT / "head", "--head", "--address", "127.0.0.1", "--port", PORT)
    key = ROOT / "head/secrets/join.key"
    run("", "join", "--dir", ROOT / "worker", "--key", key, "--name", "alpha", "--config", "site.conf")
    for name in ("ann", "bob"):
        run("head", "token_create", "-identity", name, "-file", f"{name}.token")
    run("head", "revoke", "--identity", "bob")
    run("", "login", "ann.token")
    run("", "submit", "-spool", "spooled.sub", "name=far", "-append", WAITS.strip(), "-queue", 1)
    run("worker", "down")
    run("head", "down")


def stored(path):
    """A database as SQL, and a file as its lines. The daemons' logs are left out."""
    mode = f"{path.stat().st_mode & 0o777:o}"
    if path.is_dir():
        return {"mode": mode}
    if path.suffix == ".sqlite":
        with closing(sqlite3.connect(path)) as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            return {"mode": mode, "sql": [*database.iterdump(), f"PRAGMA user_version = {version};"]}
    return {"mode": mode, "lines": path.read_bytes().decode(errors="surrogateescape").split("\n")}


if __name__ == "__main__":
    socket.sethostname("example")
    for folder in (WORK, ROOT / "home"):
        folder.mkdir()
    for name, text in FILES.items():
        (WORK / name).write_text(text)
    (WORK / "node.sh").chmod(0o755)
    local_pool()
    shared_pool()
    tops = [ROOT / name for name in ("work", "home", "local", "head", "worker")]
    paths = [path for top in tops for path in (top, *sorted(top.rglob("*"))) if path.parent.name != "log"]
    files = {str(path.relative_to(ROOT)): stored(path) for path in paths}
    entries = ",\n".join(f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in files.items())
    Path(__file__).with_name("released.json").write_text(f"{{\n{entries}\n}}\n")
