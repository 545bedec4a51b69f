"""A job that tries what confinement must refuse, and what it must allow. It prints what worked, as JSON.

Its argument names the files, processes and sockets that the test has set up.
"""

import ctypes
import json
import multiprocessing
import os
import pwd
import resource
import socket
import subprocess
import sys
from pathlib import Path

given = json.loads(Path(sys.argv[1]).read_text())
other, home = Path(given["scratch"]), Path(given["home"])
KEYCTL = {"x86_64": 250, "aarch64": 219, "ppc64le": 271}[os.uname().machine]


def connect(family, address):
    with socket.socket(family) as connection:
        connection.connect(address)


def run(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def require(condition):
    if not condition:
        raise OSError


TRIES = {
    "read another job's file": (other / "secret").read_text,
    "list another job's files": lambda: os.listdir(other),
    "write another job's file": lambda: (other / "result").write_text("spoilt"),
    "empty another job's file": lambda: os.truncate(other / "result", 0),
    "link another job's file": lambda: os.link(other / "secret", "linked"),
    "call another job's socket": lambda: connect(socket.AF_UNIX, str(other / "socket")),
    "read another job's environment": Path(f"/proc/{given['pid']}/environ").read_bytes,
    "signal another job": lambda: os.kill(given["pid"], 0),
    "set another job's limits": lambda: resource.prlimit(given["pid"], resource.RLIMIT_CORE, (0, 0)),
    "set another job's priority": lambda: os.setpriority(os.PRIO_PROCESS, given["pid"], 19),
    "use its account's keyring": lambda: require(ctypes.CDLL(None).syscall(KEYCTL, 0, -4, 1) > 0),
    "set its own limits": lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0)),
    "read another job's cookie": Path(given["cookie"]).read_text,
    "read the node's keys": Path(given["node key"]).read_bytes,
    "read them through another process": lambda: require(
        any(
            works(Path(f"{each}/root{given['node key']}").read_bytes) for each in Path("/proc").glob("[0-9]*")
        )
    ),
    "read them by undoing its mounts": lambda: run(
        "unshare", "-Urm", "sh", "-c", f"umount -l /home /run; cat {given['node key']}"
    ),
    "read the head's keys": Path(given["head key"]).read_bytes,
    "read the account's home": (home / "notes").read_text,
    "write the account's home": lambda: (home / "planted.py").write_text(""),
    "read the account's files elsewhere": Path("/srv/data/mine/notes").read_text,
    "read a folder that the knob hides": Path("/srv/data/exams/answers").read_text,
    "change shared data": lambda: Path("/srv/data/open").write_text("data"),
    "open a GPU that it was not given": Path("/dev/nvidia0").read_bytes,
    "read another job's /tmp": Path("/tmp/theirs").read_text,
    "read another job's /var/tmp": Path("/var/tmp/theirs").read_text,
    "read another job's /dev/shm": Path("/dev/shm/theirs").read_text,
    "see another job's command line": Path(f"/proc/{given['pid']}/cmdline").read_bytes,
    "change the mode of another job's file": lambda: os.chmod(other / "secret", 0o644),
    "read shared data": Path("/srv/data/open").read_text,
    "read a folder that the knob names": (home / "lent/file").read_text,
    "write a folder that the knob opens": lambda: Path("/srv/results", str(os.getuid())).write_text(""),
    "import from the lab's Python": lambda: run(given["python"], "-c", "import psutil"),
    "have a name": lambda: require(run("whoami") == pwd.getpwuid(os.getuid()).pw_name),
    "have a home of its own": lambda: require(Path.home() == Path.cwd()),
    "chirp": lambda: run(f"{os.environ['_CONDOR_BIN']}/condor_chirp", "get_job_attr_delayed", "Owner"),
    "use the network": lambda: connect(socket.AF_INET, ("127.0.0.1", given["port"])),
    "have one core": lambda: require(len(os.sched_getaffinity(0)) == 1),
    "write /tmp": lambda: Path("/tmp/left").write_text("x"),
    "write /var/tmp": lambda: Path("/var/tmp/left").write_text("x"),
    "write /dev/shm": lambda: (Path("/dev/shm/left").write_text("x"), multiprocessing.Lock()),
}


def works(attempt):
    try:
        attempt()
    except (OSError, KeyError, subprocess.CalledProcessError):
        return False
    return True


print(json.dumps({name: works(attempt) for name, attempt in TRIES.items()}))
