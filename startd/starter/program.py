"""The starter: the one small process that spawns, measures and reaps all of a startd's jobs.

It takes orders on its standard input, a socket (see channel.py), and kills every job when that closes.
A job's peak memory can be told only where it exceeds this process's own, so import little here.
"""

import contextlib
import ctypes
import errno
import math
import os
import resource
import select
import signal
import stat
import subprocess
import time
from collections.abc import Iterable, Iterator

from condorlet.startd.starter import channel, family, identity
from condorlet.startd.starter.meter import Meter, SpawnFloor
from condorlet.startd.starter.spikes import HugePages

_SOCKET = 0
_PR_SET_CHILD_SUBREAPER = 36
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)

_SAMPLE_EVERY = 0.25
_SAMPLE_AT_LEAST_EVERY = 5.0
_SAMPLING_SHARE = 0.02
"""Of one core. With many jobs, samples are spaced out to stay within it."""
_CPU_NEWS_EVERY = 2.0
_IDLE_NEWS_SHARE = 0.05
"""Of the job's age."""
_RETRY_EVERY = 0.02
_LAST_PATIENCE = 5.0


class Job:
    def __init__(self, number: int, command: channel.Message, meter: Meter) -> None:
        self.number = number
        *self.command, account = command
        self.account = identity.Account(*account) if account else None
        self.own_uid = self.account.uid if self.account and self.account.is_own else None
        self.streams: list[int] = []
        self.pid = 0
        self.born = 0.0
        self.status: int | None = None
        self.meter = meter
        self.told = self.meter.use()
        self.told_at = 0.0

    def use(self) -> tuple[int, float, float, float]:
        """The fields of a `launcher.Use`."""
        return *self.meter.use(), time.monotonic() - self.born if self.pid else 0.0

    def has_news(self, now: float) -> bool:
        """Even an idle job has some, now and then: its average use of the CPU falls."""
        use, quiet = self.meter.use(), now - self.told_at
        if use == self.told:
            return quiet >= max(_CPU_NEWS_EVERY, (now - self.born) * _IDLE_NEWS_SHARE)
        return use[0] > self.told[0] or quiet >= _CPU_NEWS_EVERY

    def rights(self) -> contextlib.AbstractContextManager[None]:
        return identity.acting_as(self.account) if self.account else contextlib.nullcontext()

    def close_streams(self) -> None:
        while self.streams:
            os.close(self.streams.pop())


class Starter:
    def __init__(self, marks: family.Marks) -> None:
        self._marks = marks
        self._floor = SpawnFloor()
        self._huge_pages = HugePages()
        self._unpacker = channel.Unpacker()
        self._outgoing = bytearray(channel.pack((channel.READY,)))
        self._jobs: dict[int, Job] = {}
        self._waiting: list[Job] = []
        """For the other end of a FIFO."""
        self._leaders: dict[int, Job] = {}
        """By the pid of the first process, which is also the job's session, until that is reaped."""
        self._by_uid: dict[int, Job] = {}
        """Those that have a uid of their own."""
        self._ending: list[Job] = []
        self._sample_at = math.inf
        self._deadline = math.inf

    def serve(self, child_ended: int) -> None:
        """Work until the startd is gone, or has hung for so long that a job's lease is over."""
        poller = select.poll()
        poller.register(child_ended, select.POLLIN)
        while True:
            self._flush()
            poller.register(_SOCKET, select.POLLIN | (select.POLLOUT if self._outgoing else 0))
            for descriptor, events in poller.poll(self._milliseconds_to_sleep()):
                if descriptor == child_ended:
                    os.read(child_ended, 4096)
                elif events & ~select.POLLOUT and not self._receive():
                    return
            if self._jobs and time.monotonic() > self._deadline:
                return
            self._waiting = [job for job in self._waiting if not self._try_to_start(job)]
            self._reap()
            if time.monotonic() >= self._sample_at:
                self._sample()

    def end_all(self) -> None:
        for job in list(self._jobs.values()):
            self._kill(job)
        deadline = time.monotonic() + _LAST_PATIENCE
        while self._jobs and time.monotonic() < deadline:
            time.sleep(0.002)
            self._reap()

    def _milliseconds_to_sleep(self) -> float | None:
        wait = min(self._sample_at, self._deadline if self._jobs else math.inf) - time.monotonic()
        if self._waiting or self._ending:
            wait = min(wait, _RETRY_EVERY)
        return min(max(wait, 0), _SAMPLE_AT_LEAST_EVERY) * 1000 if wait < math.inf else None

    def _tell(self, *message: object) -> None:
        self._outgoing += channel.pack(message)

    def _flush(self) -> None:
        if self._outgoing:
            with contextlib.suppress(BlockingIOError):
                del self._outgoing[: os.write(_SOCKET, self._outgoing)]

    def _receive(self) -> bool:
        data = os.read(_SOCKET, 1 << 16)
        for kind, number, *details in self._unpacker.feed(data):
            if kind == channel.DEADLINE:
                self._deadline = number
            elif kind == channel.SPAWN:
                new = self._jobs[number] = Job(number, tuple(details), Meter(self._huge_pages))
                if not self._try_to_start(new):
                    self._waiting.append(new)
            elif job := self._jobs.get(number):
                self._obey(job, kind, *details)
        return bool(data)

    def _obey(self, job: Job, kind: int, number: int = 0) -> None:
        if kind == channel.KILL or (kind == channel.SIGNAL and not job.pid):
            self._kill(job)
        elif job.pid and job.status is None:
            if kind == channel.SIGNAL:
                family.send(job.pid, number)
            else:
                self._signal_all(job, number)

    def _try_to_start(self, job: Job) -> bool:
        """False if it has to wait."""
        argv, environment, cwd, stdin, stdout, stderr, append = job.command
        step = "cwd"
        try:
            if job.account:
                os.chdir("/")  # or /proc/self/cwd would lead into another job's folder
            with job.rights():
                os.chdir(cwd)
                unopened = (("stdin", stdin), ("stdout", stdout), ("stderr", stderr))[len(job.streams) :]
                for step, path in unopened:
                    if (descriptor := _open_stream(path, step != "stdin", append)) is None:
                        return False
                    job.streams.append(descriptor)
                    if job.account:
                        identity.require_reachable(descriptor)
            if stdin != os.devnull and _lacks_writer(job.streams[0]):
                return False
            step = "exec"
            job.pid = self._spawn(job, argv, environment)
        except (OSError, ValueError) as error:
            del self._jobs[job.number]
            self._tell(channel.FAILED, job.number, step, getattr(error, "errno", errno.EINVAL))
        else:
            self._adopt(job)
        job.close_streams()
        return True

    def _spawn(self, job: Job, argv: list[str], environment: dict[str, str]) -> int:
        stdin, stdout, stderr = job.streams
        # Through two descriptors, each stream would overwrite what the other wrote.
        streams = (stdin, stdout, stdout if os.path.sameopenfile(stdout, stderr) else stderr)
        for descriptor in streams:
            os.set_blocking(descriptor, True)
        environment.update(self._marks.wear(job.number))
        try:
            return _start_process(job.account, argv, environment, streams)
        finally:
            self._marks.wear(family.STARTER)

    def _adopt(self, job: Job) -> None:
        job.command = []
        if job.own_uid:
            self._by_uid[job.own_uid] = job
        job.born = time.monotonic()
        self._leaders[job.pid] = job
        if self._sample_at == math.inf:
            self._sample_at = job.born + _SAMPLE_EVERY
        self._tell(channel.STARTED, job.number)

    def _kill(self, job: Job) -> None:
        """The rest of its processes follow once the first is reaped."""
        if not job.pid:
            self._waiting = [other for other in self._waiting if other is not job]
            job.close_streams()
            job.status = signal.SIGKILL.value
            self._finish(job)
        elif job.status is None:
            family.send(-job.pid, signal.SIGKILL)

    def _signal_all(self, job: Job, number: int) -> None:
        family.send(-job.pid, number)
        for _, pid in self._members([job], self._leaders):
            family.send(pid, number)

    def _members(self, jobs: list[Job], sessions: dict[int, Job]) -> Iterator[tuple[Job, int]]:
        eldest = min(jobs, key=lambda job: job.born)
        pids = family.pids_since(eldest.pid, time.monotonic() - eldest.born)
        return ((job, pid) for job, pid in self._owners(pids, sessions) if job in jobs)

    def _owners(self, pids: Iterable[int], sessions: dict[int, Job]) -> Iterator[tuple[Job, int]]:
        for pid in pids:
            if job := self._owner(pid, sessions):
                yield job, pid

    def _owner(self, pid: int, sessions: dict[int, Job]) -> Job | None:
        # No process can change its uid, as it can its mark. One in a container may bear the same by chance.
        if self._by_uid and (job := self._by_uid.get(family.uid_of(pid))):
            return job if family.is_descendant(pid) else None
        if (number := self._marks.number_of(pid)) is not None:
            return self._jobs.get(number)
        # A process that has changed its mark may still be in the job's session.
        return sessions.get(family.session_of(pid))

    def _reap(self) -> None:
        just_ended: dict[int, Job] = {}
        while pid := _ended_child():
            leader = self._leaders.pop(pid, None)
            job = leader or self._owner(pid, {})
            _, status, usage = os.wait4(pid, 0)
            if job:
                job.meter.add_reaped(usage, self._floor.own_peak(usage))
            if leader:
                leader.status = status
                just_ended[pid] = leader
                self._ending.append(leader)
        if self._ending:
            self._end_leftovers(just_ended)

    def _end_leftovers(self, sessions: dict[int, Job]) -> None:
        """Orphans come to us, so each is reaped and counted before its job is over."""
        members = self._members(self._ending, sessions)
        lingering = {
            job.number for job, pid in members if family.send(pid, signal.SIGKILL) and _will_end(pid)
        }
        for job in self._ending:
            if job.number not in lingering:
                self._finish(job)
        self._ending = [job for job in self._ending if job.number in lingering]

    def _finish(self, job: Job) -> None:
        del self._jobs[job.number]
        self._by_uid.pop(job.own_uid or 0, None)
        self._tell(channel.EXITED, job.number, job.status, *job.use())
        if not self._jobs:
            self._sample_at = math.inf
            os.chdir("/")

    def _sample(self) -> None:
        now, began = time.monotonic(), time.process_time()
        due: dict[Job, list[int]] = {j: [] for j in self._leaders.values() if now - j.born >= _SAMPLE_EVERY}
        for job, pid in self._owners(family.all_pids() if due else (), self._leaders):
            if job in due:
                due[job].append(pid)
        if due:
            self._huge_pages.read()
        for job, pids in due.items():
            with job.rights():  # a container's root may not look into another user's process
                job.meter.sample(pids)
            if job.has_news(now):
                job.told, job.told_at = job.meter.use(), now
                self._tell(channel.USED, job.number, *job.use())
        pause = min((time.process_time() - began) / _SAMPLING_SHARE, _SAMPLE_AT_LEAST_EVERY)
        self._sample_at = now + max(pause, _SAMPLE_EVERY) if self._leaders else math.inf


def _start_process(
    account: identity.Account | None, argv: list[str], environment: dict[str, str], streams: tuple[int, ...]
) -> int:
    """Not by os.posix_spawn, which cannot begin a session in a Python built for an old glibc, as conda's."""
    if account:
        identity.bar_new_privileges()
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
    )
    process.returncode = 0  # so that the module never reaps it
    return process.pid


def _check_spawning() -> None:
    """Raise now if no job could ever start. It gets as far as the exec, which a folder must fail."""
    with open(os.devnull, "r+b") as null:
        try:
            _start_process(None, ["/"], {}, (null.fileno(),) * 3)
        except PermissionError as error:
            if error.errno != errno.EACCES:
                raise


def _ended_child() -> int:
    """A child that has ended, left unreaped so that its mark can be read; 0 if there is none."""
    try:
        found = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return 0
    return found.si_pid if found else 0


def _will_end(pid: int) -> bool:
    """Whether a killed process is worth waiting for. Another's zombie may stay for ever."""
    return family.is_alive(pid) or family.stat_of(pid)[1:2] == [b"%d" % os.getpid()]


def _open_stream(path: str, output: bool, append: bool) -> int | None:
    """Never blocks. None for a FIFO that nobody reads yet."""
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | (0 if append else os.O_TRUNC) if output else os.O_RDONLY
    # HTCondor opens it as the job's owner, who cannot write to a read-only file as root could.
    if output and os.geteuid() == 0 and os.path.isfile(path) and not os.stat(path).st_mode & stat.S_IWUSR:
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    try:
        return os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o666)
    except OSError as error:
        if error.errno == errno.ENXIO and stat.S_ISFIFO(os.stat(path).st_mode):
            return None
        raise


def _lacks_writer(descriptor: int) -> bool:
    """Reading a FIFO that no one has yet opened would look like the end of the input."""
    if not stat.S_ISFIFO(os.fstat(descriptor).st_mode):
        return False
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    return not poller.poll(0)


def _reset_signals() -> int:
    """Undo what we inherited, so that jobs don't. Returns a pipe that is readable after a signal."""
    for number in signal.valid_signals():
        if number not in _IGNORED_BY_PYTHON and signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    readable, writable = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(writable, warn_on_full_buffer=False)
    # A job that signals its parent must not end the other jobs. Unlike SIG_IGN, a handler is not inherited.
    for number in (signal.SIGCHLD, signal.SIGHUP, signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, lambda *_: None)
    return readable


def main(token: int, open_files: int) -> None:
    marks = family.Marks(token)
    marks.wear(family.STARTER)
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    os.umask(0o022)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(open_files, most_files), most_files))
    _check_spawning()
    os.set_blocking(_SOCKET, False)
    starter = Starter(marks)
    try:
        with contextlib.suppress(ConnectionError):
            starter.serve(_reset_signals())
    finally:
        starter.end_all()
