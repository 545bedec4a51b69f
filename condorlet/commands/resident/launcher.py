"""Hands a command to a resident process that has everything imported, or else runs it alone.

A condor_* script imports this file by itself, under `python -I -S`, with the residents' folder and the
command as arguments. Even `os` and `socket` would add half to its time, so it uses the modules behind them.

A resident serves only callers with its own `context`. The messages on its socket, in order:

    worker     ready PID FD    the launcher opens that pipe of the worker's, and writes a byte to it
    launcher   the request, with its folder, its descriptors and its view of KEYS
    worker     started         until this, nothing has been done, and the command can still run alone
    either     ended STATUS    from the worker, or from the resident if a signal has killed the worker

The kernel lets a process open another's pipe only if it has all of that one's rights, so the byte proves
that the caller gains none. And when the launcher's end closes, the kernel kills the worker.
"""

import _socket
import marshal
import posix
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import NoReturn
else:
    import _signal as signal

READY, STARTED, ENDED = b"ready", b"started", b"ended"
LOCK = ".lock"
"""The suffix of the file that a resident keeps locked. Its size counts the commands that found none."""
KEYS = "/proc/keys"
"""What its opener possesses of the kernel's keys. A worker tells the caller's session keyring by it."""

_ALONE = "from condorlet.commands.main import main; raise SystemExit(main())"
_TIMEOUT = 5.0
"""Seconds after which a resident that does not answer is given up."""
_MOST_FILES = 100
_STATUS = (
    b"Uid:",
    b"Gid:",
    b"Groups:",
    b"Cap",
    b"NoNewPrivs:",
    b"Seccomp",
    b"Cpus_allowed:",
    b"Mems_allowed:",
)
_FILES = ("cgroup", "limits", "oom_score_adj", "sessionid", "attr/current")
_NAMESPACES = ("cgroup", "ipc", "mnt", "net", "pid", "pid_for_children", "time", "user", "uts")
_READ_AT_START = (
    *(b"PYTHON", b"HOME", b"LANG", b"LC_", b"LOCPATH", b"GCONV_", b"LD_", b"GLIBC_", b"MALLOC_"),
    *(b"GRPC_", b"PROTOCOL_BUFFERS_", b"OPENSSL_", b"SSL_"),
)
"""How the names of the variables begin that Python and the libraries read only once."""


def main() -> "NoReturn":
    folder, *arguments = sys.argv[1:]
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    environ = given_environ()
    try:  # noqa: SIM105  (contextlib is slow to import)
        _hand_over(folder, arguments, environ)
    except OSError:
        pass
    posix.execve(sys.executable, [sys.executable, "-P", "-c", _ALONE, *arguments], environ)


def given_environ() -> dict[bytes, bytes]:
    """The environment that this process began with, before Python set LC_CTYPE in it."""
    entries = (entry.partition(b"=") for entry in read("/proc/self/environ").split(b"\0"))
    return {name: value for name, equals, value in entries if name and equals}


def read_at_start(environ: dict[bytes, bytes]) -> dict[bytes, bytes]:
    return {name: environ[name] for name in sorted(environ) if name.startswith(_READ_AT_START)}


def context(pid: int | str) -> list[object]:
    """What a worker cannot take on from a process: its rights, limits, view of the machine and terminal."""
    place = f"/proc/{pid}/"
    facts: list[object] = [line for line in read(place + "status").split(b"\n") if line.startswith(_STATUS)]
    stat = read(place + "stat").rpartition(b") ")[2].split()
    session, terminal, nice, priority, policy = stat[3], stat[4], stat[16], stat[37], stat[38]
    root = posix.stat(place + "root")
    facts += [terminal != b"0" and session, terminal, nice, priority, policy, root.st_dev, root.st_ino]
    for look, names in ((read, _FILES), (posix.readlink, [f"ns/{name}" for name in _NAMESPACES])):
        for name in names:
            try:
                facts.append(look(place + name))
            except OSError as error:  # a kernel has only some of them
                facts.append(error.errno)
    return facts


def socket_name(environ: dict[bytes, bytes]) -> str:
    """The name of the resident for this process. It only finds the resident, which checks for itself."""
    boot = read("/proc/sys/kernel/random/boot_id")  # hosts may share the folder
    personality = read("/proc/self/personality")  # with Yama, only a debugger may read another's
    facts = ascii([context("self"), read_at_start(environ), boot, personality, sys.executable, __file__])
    return f"{int.from_bytes(facts.encode()) % 0xFFFFFFFFFFFFFFC5:016x}"


def status_of(pid: int | str) -> dict[bytes, bytes]:
    lines = (line.partition(b":\t") for line in read(f"/proc/{pid}/status").split(b"\n"))
    return {name: value for name, _, value in lines}


def peer_of(connection: _socket.socket) -> tuple[int, int]:
    """The process and the user at the other end."""
    pid, uid, _ = memoryview(connection.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)).cast("I")
    return pid, uid


def read(path: str) -> bytes:
    descriptor = posix.open(path, posix.O_RDONLY)
    try:
        content = b""
        while piece := posix.read(descriptor, 1 << 16):
            content += piece
        return content
    finally:
        posix.close(descriptor)


def _hand_over(folder: str, arguments: list[str], environ: dict[bytes, bytes]) -> None:
    """Have a resident run the command, and end as that does. If none will, return or raise OSError."""
    # The listing has its own descriptor too, which is closed by now.
    descriptors = [number for number in sorted(map(int, posix.listdir("/proc/self/fd"))) if is_open(number)]
    if descriptors[:3] != [0, 1, 2] or _must_run_alone(environ):
        return
    opened = posix.open(folder, posix.O_PATH | posix.O_DIRECTORY)
    if (found := posix.fstat(opened)).st_uid != posix.geteuid() or found.st_mode & 0o077:
        return
    # It may be a link into a pool's folder that has gone, and whose place another user has taken.
    if not (folder := posix.readlink(f"/proc/self/fd/{opened}")).endswith("/run/residents"):
        return
    name = socket_name(environ)
    path = f"/proc/self/fd/{opened}/{name}"  # a socket's path has to be short
    connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    connection.settimeout(_TIMEOUT)
    try:
        connection.connect(path)
        if peer_of(connection)[1] != posix.geteuid():
            return
        greeting = connection.recv(64).split()
    except (FileNotFoundError, ConnectionRefusedError):
        _start_if_due(folder, name, environ, descriptors)
        return
    except TimeoutError:
        posix.unlink(path)
        posix.unlink(path + LOCK)
        return
    finally:
        connection.settimeout(None)
    if greeting[:1] == [READY]:
        worker, pipe = map(int, greeting[1:])
        posix.write(posix.open(f"/proc/{worker}/fd/{pipe}", posix.O_WRONLY), b"\0")
        # As bytes: this process reads them by the locale, and a worker as UTF-8.
        words = [word.encode(sys.getfilesystemencoding(), "surrogateescape") for word in arguments]
        request = marshal.dumps((words, environ, descriptors))
        keys = [posix.open(KEYS, posix.O_RDONLY)] if posix.access(KEYS, posix.R_OK) else []
        _run(connection, worker, request, [posix.open(".", posix.O_PATH), *descriptors, *keys])


def is_open(descriptor: int) -> bool:
    try:
        posix.fstat(descriptor)
    except OSError:
        return False
    return True


def _must_run_alone(environ: dict[bytes, bytes]) -> bool:
    search_path = environ.get(b"PYTHONPATH") or b"/"
    return (
        environ.get(b"CONDORLET_RESIDENT") == b"0"
        # All that a job does is to be counted, suspended and killed with it.
        or b"_CONDOR_JOB_AD" in environ
        # What such a path holds depends on the current folder.
        or not all(entry.startswith(b"/") for entry in search_path.split(b":"))
        or is_traced_or_filtered("self")
    )


def is_traced_or_filtered(pid: int | str) -> bool:
    """Whether a process has a tracer, or more seccomp filters than its container. Those cannot be read."""
    status = status_of(pid)
    if status.get(b"Seccomp", b"0") != b"0":
        filters = status.get(b"Seccomp_filters")
        if filters is None or filters != status_of(1).get(b"Seccomp_filters"):
            return True
    return status.get(b"TracerPid") != b"0"


def _run(connection: _socket.socket, worker: int, request: bytes, descriptors: list[int]) -> None:
    """Send the request. Returns only if the worker has declined it."""
    rights = b"".join(number.to_bytes(4, sys.byteorder) for number in descriptors)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTSTP])
    try:
        connection.sendmsg([request], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)])
        if connection.recv(64) != STARTED:
            return
        _forward_signals(worker)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    try:
        status = int(connection.recv(64).removeprefix(ENDED))
    except (OSError, ValueError):  # the worker was killed, and there is no resident to say how
        status = -signal.SIGKILL
    if status < 0:
        if signal.getsignal(-status) not in (None, signal.SIG_DFL):
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        posix.kill(posix.getpid(), -status)
    posix._exit(status if status >= 0 else 128 - status)


def _forward_signals(worker: int) -> None:
    """Pass on an interrupt and a stop. Any signal that ends this process ends the worker through the pipe."""

    def send(number: int, _frame: object = None) -> None:
        try:  # noqa: SIM105
            posix.kill(worker, number)
        except OSError:
            pass

    def stop(number: int, _frame: object) -> None:
        send(signal.SIGSTOP)
        signal.signal(number, signal.SIG_DFL)
        posix.kill(posix.getpid(), number)
        signal.signal(number, stop)
        send(signal.SIGCONT)

    for number, handler in ((signal.SIGINT, send), (signal.SIGTSTP, stop)):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, handler)


def _start_if_due(folder: str, name: str, environ: dict[bytes, bytes], descriptors: list[int]) -> None:
    """Start a resident for the second command that finds none; if it fails, the fourth, the eighth and so on.

    So a single command, as from cron or `ssh HOST condor_q`, leaves no process behind.
    """
    import fcntl

    flags = posix.O_RDWR | posix.O_APPEND | posix.O_CREAT | posix.O_NOFOLLOW
    lock = posix.open(f"{folder}/{name}{LOCK}", flags, 0o600)
    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    posix.write(lock, b".")
    misses = posix.fstat(lock).st_size
    needs_tidying = misses == 1 and len(posix.listdir(folder)) > _MOST_FILES
    if not (needs_tidying or (misses > 1 and misses.bit_count() == 1)):
        return
    caller = posix.getpid()
    if child := posix.fork():
        posix.waitpid(child, 0)
        return
    try:
        # At a terminal it stays in the session, so that its workers can join their callers' process groups.
        if read("/proc/self/stat").rpartition(b") ")[2].split()[4] == b"0":
            posix.setsid()
        else:
            posix.setpgid(0, 0)
        posix.chdir("/")
        for number in descriptors[3:]:
            posix.close(number)
        nothing = posix.open("/dev/null", posix.O_RDWR)
        for number, source in enumerate((nothing, nothing, nothing, lock)):
            posix.dup2(source, number)
        if not posix.fork():
            _await_end_of(caller)
            program = [sys.executable, "-P", "-m", "condorlet.commands.resident", folder, name]
            posix.execve(sys.executable, program, read_at_start(environ))
    finally:
        posix._exit(0)


def _await_end_of(command: int) -> None:
    """Wait for a second at most, so that a resident's imports do not slow the command that starts it."""
    import time

    for _ in range(100):
        if not posix.access(f"/proc/{command}/cwd", posix.F_OK):
            return
        time.sleep(0.01)
