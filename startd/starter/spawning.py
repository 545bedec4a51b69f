"""Makes a job's first process, plain or confined. Either way it ends up as the starter's child."""

import _socket  # far smaller than `socket`
import contextlib
import errno
import marshal
import os
import resource
import signal
import struct
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

from condorlet.startd.starter import identity, landlock, owner, seccomp, shared_memory, view
from condorlet.startd.starter.bubblewrap import Sandbox
from condorlet.startd.starter.messages import Command, Confinement
from condorlet.startd.starter.mounts import Mounts

IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
_OWN_STACK = resource.getrlimit(resource.RLIMIT_STACK)[0]


class Failure(OSError):
    """Why a confined command did not start. `filename` is the stage, as in `messages.Failed`."""


def start_process(command: Command, streams: tuple[int, ...]) -> int:
    """Start a process in a session of its own, and return its pid."""
    account, argv, environment = command.account, command.argv, command.environment
    if account:
        identity.forbid_new_privileges()
    elif command.stack == 0:
        # posix_spawn costs far less than Popen, but it cannot change the uid. Nor can it begin a session
        # in a Python that was built for an old glibc, as conda's is.
        with contextlib.suppress(NotImplementedError):
            actions = [(os.POSIX_SPAWN_DUP2, source, target) for target, source in enumerate(streams)]
            return os.posix_spawn(
                argv[0], argv, environment, file_actions=actions, setsid=True, setsigdef=IGNORED_BY_PYTHON
            )
    import subprocess

    process = subprocess.Popen(
        argv,
        env=environment,
        stdin=streams[0],
        stdout=streams[1],
        stderr=streams[2],
        close_fds=False,  # all of ours close on exec
        user=account.uid if account else None,
        group=account.gid if account else None,
        start_new_session=True,
        # Only in the child, since a small stack would be the end of us.
        preexec_fn=None if command.stack == 0 else lambda: limit_stack(command.stack or _OWN_STACK),
    )
    process.returncode = 0  # so that the module never reaps it
    return process.pid


def limit_stack(size: int) -> None:
    hard = resource.getrlimit(resource.RLIMIT_STACK)[1]
    fits = size != resource.RLIM_INFINITY and (hard == resource.RLIM_INFINITY or size < hard)
    resource.setrlimit(resource.RLIMIT_STACK, (size if fits else hard, hard))


def check_spawning() -> None:
    """Raise now if no job could ever start. It gets as far as the exec, which a folder must fail."""
    with open(os.devnull, "r+b") as null:
        try:
            start_process(Command(["/"], {}, "/", "", "", ""), (null.fileno(),) * 3)
        except PermissionError as error:
            if error.errno != errno.EACCES:
                raise


class Started(NamedTuple):
    """A confined process. Under bubblewrap it has a mount namespace, and `shared_memory.open_own`'s files."""

    pid: int
    namespace: str = ""
    descriptors: Sequence[int] = ()


def start_confined(
    command: Command,
    confinement: Confinement,
    streams: tuple[int, ...],
    inside: tuple[Sandbox, Mounts] | None,
) -> Started:
    """Start a process in a sandbox with those mounts, or with none under Landlock."""
    if command.stack != 0:
        import subprocess  # noqa: F401  (the fork may be unable to read it)
    guard = guard_for(command, in_sandbox=bool(inside))
    if inside and not command.account:
        identity.forbid_new_privileges()
        seccomp.close_keyrings()
    ours, theirs = _socket.socketpair()
    with contextlib.closing(ours):
        with contextlib.closing(theirs):
            if not (fork := os.fork()):
                _confine_and_start(command, confinement, streams, inside, guard, theirs)
        said, passed, *_ = ours.recvmsg(4096, _socket.CMSG_SPACE(8), _socket.MSG_CMSG_CLOEXEC)
    if not (said or inside):
        return Started(fork)
    os.waitpid(fork, 0)
    match marshal.loads(said) if said else (errno.EINTR, "it was killed", "confine"):
        case pid, namespace:
            return Started(pid, namespace, memoryview(passed[0][2] if passed else b"").cast("i").tolist())
        case failure:
            raise Failure(*failure)


def guard_for(command: Command, *, in_sandbox: bool) -> bytes:
    """The seccomp filter of a confined command; empty if it needs none."""
    if command.account and command.account.groups:
        return seccomp.for_owner() if seccomp.is_known_machine() else b""
    if in_sandbox or (command.account and command.account.is_own):
        return b""
    return seccomp.for_landlock(unix_sockets=landlock.version() >= landlock.GUARDS_SOCKETS)


def _confine_and_start(
    command: Command,
    confinement: Confinement,
    streams: tuple[int, ...],
    inside: tuple[Sandbox, Mounts] | None,
    guard: bytes,
    starter: _socket.socket,
) -> NoReturn:
    """Under Landlock the fork becomes the job. Under bubblewrap it starts the job and tells its pid."""
    stage = "confine"
    try:
        os.setsid()
        identity.forbid_new_privileges()
        if is_owner := bool(command.account and command.account.groups):
            owner.set_apart(confinement)
        if command.account:
            identity.become(command.account, saved_uid=0 if inside and confinement.behind_root else None)
        if inside:
            stdin = os.readlink(f"/proc/self/fd/{streams[0]}")
            namespace = inside[0].enter(confinement, inside[1])
            if view.access(confinement.view, stdin) == view.READ:
                # Through /proc, the job could open it again for writing on the host's mount.
                os.dup2(os.open(stdin, os.O_RDONLY | os.O_NONBLOCK), streams[0], inheritable=False)
                os.set_blocking(streams[0], True)
            landlock.close_abstract_sockets()
            passed = b"".join(struct.pack("i", each) for each in shared_memory.open_own())
            stage = "cwd"
            os.chdir(command.cwd)
            stage = "exec"
            said = marshal.dumps((start_process(command._replace(account=None), streams), namespace))
            starter.sendmsg([said], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, passed)])
        else:
            if not is_owner:
                landlock.restrict(confinement.view)
            if guard:
                seccomp.install(guard)
            stage = "exec"
            execute(command, streams)
    except (OSError, ValueError) as error:
        number, text = getattr(error, "errno", errno.EINVAL), getattr(error, "strerror", "")
        starter.send(marshal.dumps((number, text[-500:], stage)))
    finally:
        os._exit(0)


def execute(command: Command, streams: tuple[int, ...]) -> None:
    for target, source in enumerate(streams):
        os.dup2(source, target)
    for number in IGNORED_BY_PYTHON:
        signal.signal(number, signal.SIG_DFL)
    if command.stack != 0:
        limit_stack(command.stack or _OWN_STACK)
    os.execve(command.argv[0], command.argv, command.environment)


def try_bubblewrap(programs: list[str], *ids: int) -> None:
    """As a program of its own: exit with the cause unless a job, with that uid and gid, can start in it."""
    identity.adopt_orphans()
    account = identity.Account(ids[0], ids[1]) if ids else None
    command = Command(["/"], {}, "/", "", "", "", account=account)
    confinement = Confinement({"/": view.READ, os.devnull: view.WRITE}, "/", programs, {"/etc/passwd": ""})
    try:
        sandbox = Sandbox(programs, account, {})
        try:
            start_confined(
                command, confinement, (os.open(os.devnull, os.O_RDWR),) * 3, (sandbox, Mounts(confinement))
            )
        finally:
            sandbox.end()
            os.waitpid(sandbox.first_pid, 0)
    except OSError as error:
        if (error.filename, error.errno) != ("exec", errno.EACCES):  # as a folder must fail
            raise SystemExit(error.strerror) from None
