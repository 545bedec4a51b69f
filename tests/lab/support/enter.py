"""Runs first in a host's new namespaces: arranges its mounts, then becomes its first process."""

import ctypes
import json
import os
import signal
import socket
import stat
import subprocess
import sys
from pathlib import Path

_READ_ONLY, _REMOUNT, _BIND = 1, 32, 4096
_DETACH = 2
_DEVICES = {"null": (1, 3), "zero": (1, 5), "full": (1, 7), "random": (1, 8), "urandom": (1, 9)}
_LINKS = {"fd": "fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2"}
_libc = ctypes.CDLL(None, use_errno=True)


def dropping_privileges(container):
    """The start of a command that runs as the container's user, with no more than its capabilities."""
    kept = "".join(f",+{name.lower()}" for name in container["capabilities"])
    return [
        "/usr/bin/setpriv",
        f"--reuid={container['uid']}",
        f"--regid={container['gid']}",
        "--clear-groups",
        "--inh-caps=-all",
        f"--bounding-set=-all{kept}",
        *(["--no-new-privs"] if container["no_new_privileges"] else []),
    ]


def _mount(source, target, kind="", flags=0, options=""):
    words = (os.fsencode(word) for word in (source, target, kind))
    if _libc.mount(*words, ctypes.c_ulong(flags), options.encode()):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(target))


def _tmpfs(target, mode="1777"):
    os.makedirs(target, exist_ok=True)
    _mount("tmpfs", target, "tmpfs", options=f"mode={mode}")


def _bind(source, target, read_only=False):
    target = Path(target)
    if os.path.isdir(source):
        target.mkdir(parents=True, exist_ok=True)
    elif not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        target.touch()
    _mount(source, target, flags=_BIND)
    if read_only:
        _mount("", target, flags=_REMOUNT | _BIND | _READ_ONLY)


def _plain_host(plan):
    folder, lab = Path(plan["folder"]), Path(plan["lab"])
    for name, mode in (("home", 0o700), ("tmp", 0o1777), ("var-tmp", 0o1777)):
        (folder / name).mkdir(exist_ok=True)
        (folder / name).chmod(mode)
    _bind(folder, plan["private"])
    _bind(lab / "hosts", "/etc/hosts")
    _tmpfs(lab)
    _bind(Path(plan["private"], "var-tmp"), "/var/tmp")
    _tmpfs("/dev/shm")
    _tmpfs("/run", "755")
    _mount("proc", "/proc", "proc")
    return plan["command"], {"PATH": os.environ["PATH"]}


def _container(plan):
    container, folder = plan["container"], Path(plan["folder"])
    root, changes, work = (folder / name for name in ("root", "changes", "work"))
    for each in (root, changes, work):
        each.mkdir(exist_ok=True)
    _mount(
        "overlay", root, "overlay", options=f"lowerdir={container['image']},upperdir={changes},workdir={work}"
    )
    _mount("proc", root / "proc", "proc")
    _devices(root / "dev")
    _mount("sysfs", root / "sys", "sysfs", _READ_ONLY)
    _tmpfs(root / "sys/fs/cgroup", "755")
    for name, text in container["cgroup"].items():
        (root / "sys/fs/cgroup" / name).write_text(text)
    _bind(Path(plan["lab"], "hosts"), root / "etc/hosts", read_only=True)
    for target in container["tmpfs"]:
        _tmpfs(root / target.lstrip("/"))
    for source, target, read_only in sorted(container["mounts"], key=lambda mount: mount[1]):
        _bind(source, root / target.lstrip("/"), read_only)
    os.chdir(root)
    subprocess.run(["pivot_root", ".", "."], check=True)
    if _libc.umount2(b".", _DETACH):
        raise OSError(ctypes.get_errno(), "cannot let go of the machine's files")
    if container["read_only"]:
        _mount("", "/", flags=_REMOUNT | _BIND | _READ_ONLY)
    os.chdir(container["folder"])
    return [*dropping_privileges(container), *container["command"]], container["environment"]


def _devices(dev):
    _tmpfs(dev, "755")
    for name, numbers in _DEVICES.items():
        os.mknod(dev / name, stat.S_IFCHR, os.makedev(*numbers))
        os.chmod(dev / name, 0o666)
    for name, target in _LINKS.items():
        os.symlink(f"/proc/self/{target}", dev / name)
    _tmpfs(dev / "shm")


def main(plan, ready):
    socket.sethostname(plan["name"])
    os.umask(0o022)
    command, environment = _container(plan) if "container" in plan else _plain_host(plan)
    for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)
    os.write(ready, b"ready\n")
    os.close(ready)
    os.execve(command[0] if "/" in command[0] else f"/usr/bin/{command[0]}", command, environment)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), int(sys.argv[2]))
