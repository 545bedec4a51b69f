"""Several hosts on one machine: network namespaces on a bridge that leads nowhere.

    with Lab(tmp_path) as lab:
        head, worker = lab.host("head"), lab.host("worker")
        server = head.spawn("condorlet", "up", "--head", "--foreground")
        worker.run("ping", "-c1", "head")
        with lab.partitioned(worker):
            ...

Nothing has a name outside the lab: the bridge, the rules and the mounts are in namespaces that only the lab's
first process holds, and every other process is in its PID namespace. That process ends when its pipe from us
closes, so the kernel clears everything away even if we are killed.
"""

import contextlib
import itertools
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import psutil
import pytest

from support import enter

NETWORK = "10.77.0"
PRIVATE = "/mnt"
"""Where a host that has no image sees its own folder. It holds its HOME and TMPDIR."""

_TOOLS = ("ip", "nft", "unshare", "nsenter", "setpriv", "pivot_root")
_PATH = f"{os.environ.get('PATH', '')}:/usr/sbin:/usr/bin:/sbin:/bin"
# Ignoring SIGCHLD makes the kernel reap the orphans that come to a namespace's first process.
_IDLE = ("env", "--ignore-signal=CHLD")

_BRIDGE_RULES = """
table bridge lab {
    set cut { type ifname; }
    chain forward {
        type filter hook forward priority 0;
        iifname @cut drop
        oifname @cut drop
    }
}
"""
# A host's default route leads to a device that drops all, so that what it would have sent out is seen here.
_HOST_RULES = f"""
table inet lab {{
    set strays {{ type ipv4_addr; flags dynamic; }}
    chain output {{
        type filter hook output priority 0;
        ip daddr != {{ 127.0.0.0/8, {NETWORK}.0/24 }} add @strays {{ ip daddr }} reject
    }}
}}
"""


def why_not():
    """Why this machine cannot have a lab, or None."""
    if os.geteuid() != 0:
        return "network namespaces need root"
    if missing := [tool for tool in _TOOLS if not shutil.which(tool, path=_PATH)]:
        return f"{', '.join(missing)} not found: run tests/lab/install.sh"
    trial = subprocess.run(["unshare", "--net", "--mount", "--pid", "--fork", "true"], capture_output=True)
    return f"namespaces are refused here: {trial.stderr.decode().strip()}" if trial.returncode else None


def until(condition, what="the condition", patience=300.0, every=0.25):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {patience:.0f} s for {what}"
        time.sleep(every)
    return value


@dataclass
class Container:
    """What makes a host a container: an image's files under a layer of its own, and its first process."""

    image: str
    command: Sequence[str]
    environment: Mapping[str, str]
    uid: int = 0
    gid: int = 0
    folder: str = "/"
    mounts: Sequence[tuple[str, str, bool]] = ()
    """Source, target, and whether it is read-only."""
    tmpfs: Sequence[str] = ()
    read_only: bool = False
    capabilities: Sequence[str] = ()
    no_new_privileges: bool = False
    cgroup: Mapping[str, str] = field(default_factory=dict)
    """Files to show in /sys/fs/cgroup. They limit nothing."""


class Lab:
    def __init__(self, folder):
        if reason := why_not():
            pytest.skip(reason)
        self.folder = Path(folder) / "lab"
        self.folder.mkdir(parents=True)
        self.hosts = {}
        self._numbers = itertools.count(10)
        self._children = []
        self.name_hosts()

    def __enter__(self):
        script = f"mount -t tmpfs tmpfs /run && echo ready && exec {' '.join(_IDLE)} cat"
        self._keeper = subprocess.Popen(
            ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-c", script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        assert self._keeper.stdout.readline() == b"ready\n"
        self._first = psutil.Process(self._keeper.pid).children()[0].pid
        self.run(
            "ip", "-batch", "-", input="link add bridge0 type bridge mcast_snooping 0\nlink set bridge0 up\n"
        )
        self.run("nft", "-f", "-", input=_BRIDGE_RULES)
        return self

    def __exit__(self, *_):
        self._keeper.stdin.close()
        for child in (*self._children, self._keeper):
            child.wait(60)
        self._keeper.stdout.close()

    def host(self, name, container=None, start=True):
        """A new host, which the others can reach by that name."""
        host = self.hosts[name] = Host(self, name, next(self._numbers), container)
        self.name_hosts()
        if start:
            host.start()
        return host

    def move(self, host):
        """Give a host that is down another address, as an engine may when it starts a container again."""
        host.readdress(f"{NETWORK}.{next(self._numbers)}")
        self.name_hosts()

    def cut(self, host):
        """Lose every packet to or from the host, with no word to either side."""
        self.run("nft", "add", "element", "bridge", "lab", "cut", f'{{ "{host.port}" }}')

    def mend(self, host):
        self.run("nft", "delete", "element", "bridge", "lab", "cut", f'{{ "{host.port}" }}')

    @contextlib.contextmanager
    def partitioned(self, host):
        self.cut(host)
        try:
            yield
        finally:
            self.mend(host)

    def run(self, *command, input=None):
        """A command beside the bridge."""
        return _checked(_run([*self.entry, *command], input=input, env={"PATH": _PATH})).stdout

    @property
    def entry(self):
        return ["nsenter", f"--target={self._first}", "--net", "--mount", "--pid"]

    def launch(self, command, log, **options):
        with open(log, "ab") as file:
            streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
            self._children.append(subprocess.Popen(command, start_new_session=True, **streams | options))
        return self._children[-1]

    def name_hosts(self, without=None):
        """In place, since the hosts have it mounted; and never empty, or they would ask a name server."""
        named = (f"{host.address} {name}\n" for name, host in self.hosts.items() if name != without)
        with open(os.open(self.folder / "hosts", os.O_WRONLY | os.O_CREAT, 0o644), "w") as file:
            file.write("".join(["127.0.0.1 localhost\n", *named]))
            file.truncate()


class Host:
    """Has its own network, name, processes and mounts. Its address and files outlast `kill` and `start`.

    Without a container it sees this machine's programs, its own folder at PRIVATE, and no other host's.
    """

    def __init__(self, lab, name, number, container):
        self.name = name
        self.address = f"{NETWORK}.{number}"
        self.port = f"port{number}"
        self.container = container
        self.folder = lab.folder / name
        """Its own files, as we see them."""
        self.log = lab.folder / f"{name}.log"
        """What its first process, and those that were spawned, have printed."""
        self._lab = lab
        self._network = f"--net=/run/netns/{self.port}"
        self._outer = self._first = None
        self.folder.mkdir()
        self._plug_in()

    def _plug_in(self):
        lab, port = self._lab, self.port
        outside = f"""netns add {port}
            link add {port} type veth peer name eth0 netns {port}
            link set {port} master bridge0 up
        """
        inside = f"""link set lo up
            link set eth0 addrgenmode none
            address add {self.address}/24 dev eth0
            link set eth0 up
            link add nowhere type bridge mcast_snooping 0
            link set nowhere addrgenmode none
            link set nowhere up
            route add default dev nowhere
        """
        lab.run("ip", "-batch", "-", input=outside)
        lab.run("nsenter", self._network, "nft", "-f", "-", input=_HOST_RULES)
        lab.run("nsenter", self._network, "ip", "-batch", "-", input=inside)

    def readdress(self, address):
        changes = f"address delete {self.address}/24 dev eth0\naddress add {address}/24 dev eth0\n"
        self._lab.run("nsenter", self._network, "ip", "-batch", "-", input=changes)
        self.address = address

    def start(self):
        assert not self.is_up
        plan = {"name": self.name, "folder": str(self.folder), "lab": str(self._lab.folder)}
        if self.container:
            plan["container"] = asdict(self.container)
        else:
            plan |= {"private": PRIVATE, "command": [*_IDLE, "sleep", "infinity"]}
        isolated = ("unshare", "--mount", "--uts", "--ipc", "--pid", "--fork")
        ready, told = os.pipe()
        first = (sys.executable, "-I", "-S", enter.__file__, json.dumps(plan), str(told))
        command = [*self._lab.entry, "nsenter", self._network, *isolated, *first]
        self._outer = self._lab.launch(command, self.log, env={"PATH": _PATH}, pass_fds=[told])
        os.close(told)
        with open(ready, "rb") as pipe:
            assert select.select([pipe], [], [], 60)[0] and pipe.readline(), self.log.read_text()
        self._first = None
        with contextlib.suppress(IndexError, psutil.NoSuchProcess):  # it may have done its work already
            self._first = psutil.Process(self._outer.pid).children()[0].children()[0]

    @property
    def is_up(self):
        return self._outer is not None and self._outer.poll() is None

    def signal(self, number):
        """To its first process, as a container engine would."""
        self._first.send_signal(number)

    def wait(self, patience=120):
        """Its first process's exit status."""
        return self._outer.wait(patience)

    def kill(self):
        """End all of its processes at once."""
        self.signal(signal.SIGKILL)
        self.wait()

    def run(self, *command, input=None, env=None, folder=None, check=True, timeout=120, as_root=False):
        """A CompletedProcess, with text. In a container it runs as the container's user."""
        done = _run(self._inside(command, env, folder, as_root), input=input, timeout=timeout)
        return _checked(done) if check else done

    def spawn(self, *command, env=None, folder=None):
        """Start a command in the background. Signals go to `process.command()`."""
        process = self._lab.launch(self._inside(command, env, folder, False), self.log)
        process.command = lambda: until(psutil.Process(process.pid).children, "the command to start")[0]
        return process

    def path(self, inside):
        """How we reach one of its files while it is up."""
        return Path(f"/proc/{self._first.pid}/root", str(inside).lstrip("/"))

    def processes(self):
        """All that run in it now, as psutil sees them from outside. Read their `info`: any may end."""
        ours, found = os.readlink(f"/proc/{self._first.pid}/ns/uts"), []
        # Not by the host's PID namespace, since a confined job has another.
        outside = [os.readlink(f"/proc/{pid}/ns/pid") for pid in (os.getpid(), self._lab._first)]
        for process in psutil.process_iter():
            with contextlib.suppress(OSError, psutil.NoSuchProcess):
                name, pids = (os.readlink(f"/proc/{process.pid}/ns/{kind}") for kind in ("uts", "pid"))
                if name == ours and pids not in outside:
                    process.info = process.as_dict(["name", "cmdline", "uids", "ppid"], ad_value=())
                    found.append(process)
        return found

    def listeners(self):
        """The protocol, address and port of each of its sockets that waits for callers."""
        lines = self._lab.run("nsenter", self._network, "ss", "-H", "-n", "-l", "-t", "-u").splitlines()
        places = ((words[0], *words[4].rpartition(":")) for words in map(str.split, lines))
        return sorted((protocol, host.strip("[]"), int(port)) for protocol, host, _, port in places)

    def strays(self):
        """The addresses beyond the bridge that it has tried to send to."""
        listing = self._lab.run("nsenter", self._network, "nft", "-j", "list", "set", "inet", "lab", "strays")
        return json.loads(listing)["nftables"][-1]["set"].get("elem", [])

    def _inside(self, command, env, folder, as_root):
        entry = ["nsenter", f"--target={self._first.pid}", "--net", "--mount", "--uts", "--ipc", "--pid"]
        if container := self.container:
            variables, folder = container.environment, folder or container.folder
            entry += [] if as_root else enter.dropping_privileges(asdict(container))
        else:
            folder = folder or f"{PRIVATE}/home"
            programs = f"{Path(sys.executable).parent}:{_PATH}"
            variables = {"PATH": programs, "HOME": f"{PRIVATE}/home", "TMPDIR": f"{PRIVATE}/tmp"}
        settings = (f"{name}={value}" for name, value in {**variables, **(env or {})}.items())
        return [*entry, "env", "-i", f"--chdir={folder}", *settings, *map(str, command)]


def _run(command, input=None, **options):
    return subprocess.run(command, input=input or "", capture_output=True, text=True, **options)


def _checked(done):
    assert done.returncode == 0, f"{done.args} exited {done.returncode}:\n{done.stdout}{done.stderr}"
    return done
