"""Keeps bubblewrap's sandboxes, and moves a process into one.

A *sandbox* is a user and a PID namespace, with the host's files read-only. It serves one job at a time.
Starting bubblewrap costs several times what a short job does, so a job that leaves no process behind hands
its sandbox on. Each job has mounts, IPC and an inner user namespace of its own, so it can leave no trace.

bubblewrap runs only `cat`, which says when all is ready and keeps the sandbox alive. The job is started into
it from outside, and becomes the starter's child. Run by bubblewrap, a job that was killed by signal 9 could
not be told from one that exited with 137, and its environment would act on bubblewrap itself.
"""

import contextlib
import errno
import fcntl
import os
import signal
import struct

from condorlet.startd.starter import identity, procfs
from condorlet.startd.starter.identity import Account, check, libc
from condorlet.startd.starter.messages import Confinement
from condorlet.startd.starter.mounts import Mounts

_NEW_MOUNTS, _NEW_IPC, _NEW_USERS, _NEW_NETWORK = 0x20000, 0x8000000, 0x10000000, 0x40000000
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1
_SETNS, _UNSHARE = libc.setns, libc.unshare  # looked up once, and not in each fork
_READY = b"\0"
_ARGUMENTS = "--unshare-user --unshare-pid --ro-bind / / --dev-bind /dev /dev --proc /proc --chdir /"
_STATE, _CHILD_FAULTS = 0, 8
"""Places in `procfs.stat_of`."""


class Sandbox:
    """One run of bubblewrap. Its first process becomes our child. Raises OSError if it cannot start."""

    def __init__(self, programs: list[str], account: Account | None, environment: dict[str, str]) -> None:
        self.account = account
        (theirs_in, ours_in), (ours_out, theirs_out) = os.pipe(), os.pipe()
        with open(ours_out, "rb", buffering=0) as output:
            try:
                os.write(ours_in, _READY)
                if not (pid := os.fork()):
                    _run(programs, account, environment, (theirs_in, theirs_out, theirs_out), ours_in)
            finally:
                for descriptor in (theirs_in, ours_in, theirs_out):
                    os.close(descriptor)
            said = b""
            while not said.endswith(_READY) and (more := output.read(4096)):
                said += more
        procfs.send_signal(pid, signal.SIGKILL)  # it would only wait
        os.waitpid(pid, 0)
        self.session = pid
        if not said.endswith(_READY):
            self.end()
            last_line = said.strip().rpartition(b"\n")[2].decode(errors="replace")
            raise OSError(errno.EPERM, last_line or f"{programs[0]} did not run")
        self.first_pid = int(said.partition(b'"child-pid":')[2].replace(b",", b" ").split()[0])

    def is_as_new(self) -> bool:
        """Whether it has only its own two processes, and has reaped no job's, whose usage it would hold."""
        proc = f"/proc/{self.first_pid}/root/proc"
        try:
            # Twice, since a process could slip through one listing as the pids wrap around.
            listings = [{name for name in os.listdir(proc) if name.isdigit()} for _ in range(2)]
        except OSError:
            return False
        stats = procfs.stat_of(1, proc), procfs.stat_of(2, proc)
        are_asleep = all(stat and stat[_STATE] == b"S" for stat in stats)
        return listings == [{"1", "2"}] * 2 and are_asleep and stats[0][_CHILD_FAULTS] == b"0"

    def end(self) -> None:
        """Kill its first process, upon which the kernel kills all others in it."""
        procfs.send_signal(-self.session, signal.SIGKILL)

    def enter(self, confinement: Confinement, mounts: Mounts) -> str:
        """Confine this process, and have its children start in the sandbox's PID namespace.

        Returns the name of its mount namespace.
        """
        own = os.open("/proc/self", os.O_PATH)
        namespaces = [os.open(f"/proc/{self.first_pid}/ns/{kind}", 0) for kind in ("user", "mnt", "pid")]
        if confinement.behind_root:
            libc.setfsuid(0)  # our saved uid, which has no number in the sandbox
        for each in namespaces:
            check(_SETNS(each, 0))
        check(_UNSHARE(_NEW_MOUNTS | _NEW_IPC | (0 if confinement.network else _NEW_NETWORK)))
        if not confinement.network:
            fcntl.ioctl(
                libc.socket(2, 2 | os.O_CLOEXEC, 0), _SET_INTERFACE_FLAGS, struct.pack("16sh22x", b"lo", _UP)
            )
        if confinement.behind_root:
            for path in confinement.behind_root:
                mounts.open_source(path)
            identity.give_up_saved_uid()
        os.fchdir(own)
        mounts.arrange()
        # From an inner user namespace, the job has no say over its mounts or the sandbox's processes.
        uid, gid = os.getuid(), os.getgid()
        check(_UNSHARE(_NEW_USERS))
        for name, text in (
            ("setgroups", "deny"),
            ("uid_map", f"{uid} {uid} 1"),
            ("gid_map", f"{gid} {gid} 1"),
        ):
            os.write(os.open(name, os.O_WRONLY), text.encode())
        os.chdir("/")
        return os.readlink("ns/mnt", dir_fd=own)


def _run(
    programs: list[str],
    account: Account | None,
    environment: dict[str, str],
    streams: tuple[int, ...],
    kept: int,
) -> None:
    """Become bubblewrap. With `kept`, `cat` holds the other end of its own input, and so never ends."""
    try:
        with contextlib.suppress(OSError):
            os.setsid()
            identity.forbid_new_privileges()
            if account:
                identity.become(account)
            for target, source in enumerate(streams):
                os.dup2(source, target)
            for descriptor in (kept, streams[1]):
                os.set_inheritable(descriptor, True)
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # a job may run `pkill cat`
            program, cat = programs
            os.execve(program, [program, *_ARGUMENTS.split(), "--info-fd", str(streams[1]), cat], environment)
    finally:
        os._exit(1)
