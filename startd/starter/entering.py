"""Makes a session's first process, in the namespaces of a running job and under its restrictions.

The job can stop that process at any moment, and may own the mounts that it joins. So the starter never waits
for it, and it imports nothing, holds none of the starter's descriptors, and lets nobody read its memory.
"""

import _socket
import contextlib
import ctypes
import fcntl
import marshal
import os
import resource
import signal
import struct
import termios
from typing import NoReturn

from condorlet.startd.starter import identity, landlock, procfs, seccomp, spawning
from condorlet.startd.starter.identity import check, libc
from condorlet.startd.starter.job import Job
from condorlet.startd.starter.messages import Command, Enter

_PID_PIPE, _STARTD = 0, 1
"""In the fork: the pipe that tells the starter the session's pid, and the socket for its streams."""
_KINDS = ("ipc", "uts", "net", "pid", "mnt")
_NOT_STARTED = 255
libc.ptsname.restype = ctypes.c_char_p


def pids_of(pid: int) -> list[int]:
    """A process's pid in each of its PID namespaces, the innermost last; empty if it is gone."""
    line = procfs.read_proc(f"/proc/{pid}/status").partition(b"\nNSpid:")[2].partition(b"\n")[0]
    return [int(word) for word in line.split()]


def enter(order: Enter, job: Job, model: int, mark: dict[str, str], pid_pipe: int) -> NoReturn:
    """Call it in a fork of the starter. `model` is the process of the job's whose namespaces are joined."""
    try:
        signal.set_wakeup_fd(-1)
        os.dup2(pid_pipe, _PID_PIPE)
        os.closerange(3, resource.getrlimit(resource.RLIMIT_NOFILE)[0])
        os.setsid()
        os.chdir("/")
        command = order.command
        os.umask(command.umask)
        if command.cpus:
            with contextlib.suppress(OSError):
                os.sched_setaffinity(0, command.cpus)
        found = {"_CONDOR_JOB_PIDS": str((pids_of(model) or [model])[-1]) if job.status is None else ""}
        environment = _join(order, job, model) | command.environment | found | mark
        ours, theirs = _open_streams(order.window)
        _restrict(command)
        _tell_startd(order.job, "", theirs)
        if not (pid := os.fork()):  # only a child is in the PID namespace
            _execute(command._replace(environment=environment), ours, bool(order.window))
        os.write(_PID_PIPE, b"%d" % pid)
    except (OSError, ValueError) as error:
        _tell_startd(order.job, getattr(error, "strerror", None) or str(error), [])
    finally:
        os._exit(_NOT_STARTED)


def _join(order: Enter, job: Job, model: int) -> dict[str, str]:
    """Take on the job's account and namespaces. Returns the variables that a container has given it."""
    account, is_owner = order.command.account, bool(job.account and job.account.groups)
    users: list[int] = []
    others: list[int] = []
    variables = b""
    with identity.as_effective_user(account) if account else contextlib.nullcontext():
        if job.sandbox:
            users.append(os.open(f"/proc/{job.sandbox.first_pid}/ns/user", 0))
        if job.sandbox or order.in_container or is_owner:
            # From a sandbox's user namespace, only those below it can be joined: the job's own.
            users += _open_namespaces(model, ["user"], unless_ours=not job.sandbox)
            others = _open_namespaces(model, list(_KINDS), unless_ours=True)
        if order.in_container:
            with open(f"/proc/{model}/environ", "rb") as file:
                variables = file.read()
    identity.hide_memory()
    if is_owner:  # root made the job's namespaces
        others = [each for each in others if libc.setns(each, 0)]
    if account or order.command.confinement:
        identity.forbid_new_privileges()
    if account:
        identity.become(account, hidden=True)
    for user in users:
        check(libc.setns(user, 0))
        others = [each for each in others if libc.setns(each, 0)]
    for each in others:
        check(libc.setns(each, 0))
    entries = (os.fsdecode(entry).partition("=") for entry in variables.split(b"\0"))
    return {name: value for name, _, value in entries if name}


def _open_namespaces(pid: int, kinds: list[str], *, unless_ours: bool) -> list[int]:
    return [
        os.open(f"/proc/{pid}/ns/{kind}", 0)
        for kind in kinds
        if not (unless_ours and os.path.samefile(f"/proc/{pid}/ns/{kind}", f"/proc/self/ns/{kind}"))
    ]


def _open_streams(window: list[int]) -> tuple[list[int], list[int]]:
    """The session's three streams, and the startd's ends: a terminal's master, or three pipes."""
    if not window:
        (stdin, to_stdin), (from_stdout, stdout), (from_stderr, stderr) = os.pipe(), os.pipe(), os.pipe()
        return [stdin, stdout, stderr], [to_stdin, from_stdout, from_stderr]
    # Not openpty, with which an old glibc loads NSS modules.
    try:
        master = os.open("/dev/ptmx", os.O_RDWR | os.O_NOCTTY)
    except OSError as error:
        cause = f"it can have no terminal (/dev/ptmx: {error.strerror}). Add -T after the job's id"
        raise OSError(error.errno, cause) from None
    check(libc.unlockpt(master))
    slave = os.open(libc.ptsname(master) or b"", os.O_RDWR | os.O_NOCTTY)
    fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", *window, 0, 0))
    return [slave] * 3, [master]


def _restrict(command: Command) -> None:
    if not (confinement := command.confinement):
        return
    if confinement.programs:
        landlock.close_abstract_sockets()
        return
    if not (command.account and command.account.groups):
        landlock.restrict(confinement.view)
    if guard := spawning.guard_for(command, in_sandbox=False):
        seccomp.install(guard)


def _tell_startd(session: int, failure: str, descriptors: list[int]) -> None:
    passed = b"".join(struct.pack("i", each) for each in descriptors)
    startd = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET, 0, _STARTD)
    try:
        startd.sendmsg(
            [marshal.dumps((session, failure))], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, passed)]
        )
    finally:
        startd.detach()


def _execute(command: Command, streams: list[int], is_terminal: bool) -> NoReturn:
    try:
        os.setsid()
        if is_terminal:
            fcntl.ioctl(streams[0], termios.TIOCSCTTY, 0)
        spawning.execute(command, tuple(streams))
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        os.write(streams[2], os.fsencode(f"Cannot run {command.argv[0]} in the job: {cause}\n"))
    finally:
        os._exit(_NOT_STARTED)
