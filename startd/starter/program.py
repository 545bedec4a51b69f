"""The starter: the one small process that spawns, measures and reaps all of a startd's jobs.

It takes orders on its standard input, a socket (see messages.py), and kills every job when that closes.
A job's peak memory can be told only where it exceeds this process's own, so import little here.
"""

import contextlib
import errno
import math
import os
import resource
import select
import signal
import stat
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from condorlet.startd.starter import identity, marks, messages, procfs, spawning, view
from condorlet.startd.starter.bubblewrap import Sandbox
from condorlet.startd.starter.job import Job
from condorlet.startd.starter.meter import Meter, SpawnFloor
from condorlet.startd.starter.spares import Spares
from condorlet.startd.starter.spikes import HugePages

if TYPE_CHECKING:
    from condorlet.startd.starter.sessions import Session

_SOCKET = 0

_SAMPLE_EVERY = 0.25
_SAMPLE_AT_LEAST_EVERY = 5.0
_SAMPLING_SHARE = 0.02
"""The part of one core that sampling may take. With many jobs, samples are spaced out."""
_RETRY_EVERY = 0.02
_EXIT_TIMEOUT = 5.0
_MOST_SPARES = 16


class Starter:
    """The starter's main loop, and all of its jobs."""

    def __init__(self, node_marks: marks.Marks) -> None:
        self._marks = node_marks
        self._cpus = os.sched_getaffinity(0)
        self._floor = SpawnFloor()
        self._huge_pages = HugePages()
        self._unpacker = messages.Unpacker()
        self._outgoing = bytearray(messages.pack(messages.Ready()))
        self._jobs: dict[int, Job] = {}
        self._waiting: list[Job] = []
        """The jobs that cannot start until someone opens the other end of a FIFO."""
        self._leaders: dict[int, Job] = {}
        """The jobs whose first process is not yet reaped, by its pid, which is also their session."""
        self._by_uid: dict[int, Job] = {}
        """The jobs that have a uid of their own."""
        self._sandboxes: dict[int, tuple[Sandbox, Job | None]] = {}
        """By its session, each sandbox whose first process is not yet reaped, and the job that has it."""
        self._spares = Spares()
        self._ending: list[Job] = []
        self._entered: dict[int, Session] = {}
        """condor_ssh_to_job's sessions, by number."""
        self._kept: list[Job] = []
        """The jobs whose first process is reaped, and that end with their last such session."""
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
        for box, _ in self._sandboxes.values():
            box.end()
        deadline = time.monotonic() + _EXIT_TIMEOUT
        while (self._jobs or self._sandboxes) and time.monotonic() < deadline:
            time.sleep(0.002)
            self._reap()
        self._spares.trim(0)

    def _milliseconds_to_sleep(self) -> float | None:
        wait = min(self._sample_at, self._deadline if self._jobs else math.inf) - time.monotonic()
        if self._waiting or self._ending or any(each.is_closed for each in self._entered.values()):
            wait = min(wait, _RETRY_EVERY)
        return min(max(wait, 0), _SAMPLE_AT_LEAST_EVERY) * 1000 if wait < math.inf else None

    def _send(self, message: messages.FromStarter) -> None:
        self._outgoing += messages.pack(message)

    def _flush(self) -> None:
        if self._outgoing:
            with contextlib.suppress(BlockingIOError):
                del self._outgoing[: os.write(_SOCKET, self._outgoing)]

    def _receive(self) -> bool:
        data = os.read(_SOCKET, 1 << 16)
        for message in self._unpacker.feed(data):
            if isinstance(message, messages.Spawn):
                new = self._jobs[message.job] = Job(message.job, message.command, Meter(self._huge_pages))
                if not self._try_to_start(new):
                    self._waiting.append(new)
            elif isinstance(message, messages.Deadline):
                self._deadline = message.time
            elif isinstance(message, messages.Enter):
                self._enter(message)
            elif job := self._jobs.get(message.job):
                self._signal_or_kill(job, message)
            elif message.job in self._entered:
                self._entered[message.job].is_closed = True
        return bool(data)

    def _signal_or_kill(self, job: Job, message: messages.Signal | messages.Kill) -> None:
        if isinstance(message, messages.Kill) or not (message.to_all or job.pid):
            self._kill(job)
        elif not message.to_all:
            job.is_leaving = True
            if job.status is None:
                procfs.send_signal(job.pid, message.number)
        elif job.pid and job not in self._ending:
            self._signal_all(job, message.number)

    def _enter(self, order: messages.Enter) -> None:
        from condorlet.startd.starter import sessions

        job, model = self._jobs.get(order.into), 0
        if job and job.pid and job.status is None and order.in_container:
            model = sessions.in_container(job, [pid for _, pid in self._members([job], self._leaders)])
        elif job and job.status is None:
            model = job.pid
        elif job in self._kept and not order.in_container:
            model = max((each.pid_inside for each in self._entered.values() if each.job is job), default=0)
        try:
            if not (job and model):
                raise OSError(errno.ESRCH, "it has no process")
            job.was_entered = True
            self._entered[order.job] = sessions.Session(order, job, model, self._marks)
        except OSError as error:
            self._send(messages.Failed(order.job, "enter", error.errno or 0, error.strerror or ""))

    def _end_sessions(self) -> None:
        """Kill the sessions that are over, and let each job end that has lost its last."""
        for each in list(self._entered.values()):
            each.is_closed |= each.job.status is not None and (each.job.is_leaving or not each.keeps_job)
            if each.is_closed and not any(map(_will_end, each.kill())) and not each.pid:
                del self._entered[each.number]
        for job in [job for job in self._kept if all(each.job is not job for each in self._entered.values())]:
            self._kept.remove(job)
            self._begin_ending(job)

    def _try_to_start(self, job: Job) -> bool:
        """Start the job, or report why that failed. False if it has to wait for a FIFO."""
        command, stage = job.command, "cwd"
        os.umask(command.umask)
        try:
            if job.account:
                os.chdir("/")  # or /proc/self/cwd would lead into another job's folder
            with job.rights():
                os.chdir(command.cwd)
                paths = (("stdin", command.stdin), ("stdout", command.stdout), ("stderr", command.stderr))
                for stage, path in paths[len(job.streams) :]:
                    if (descriptor := _open_stream(path, stage != "stdin", command)) is None:
                        return False
                    job.streams.append(descriptor)
                    if job.account:
                        identity.require_reachable(descriptor)
            if command.stdin != os.devnull and _lacks_writer(job.streams[0]):
                return False
            if command.confinement and job.mounts:
                stage = "confine"
                with job.rights():
                    job.mounts.make_private_folders(None if job.account else self._spares)
                self._lend_sandbox(job, command.confinement.programs)
            stage = "exec"
            job.pid = self._spawn(job)
        except (OSError, ValueError) as error:
            del self._jobs[job.number]
            if job.sandbox:
                job.sandbox.end()
            job.clear_up()
            stage = error.filename if isinstance(error, spawning.Failure) else stage
            number, text = getattr(error, "errno", errno.EINVAL), getattr(error, "strerror", "")
            self._send(messages.Failed(job.number, stage, number, text))
        else:
            self._adopt(job)
        job.close_streams()
        return True

    def _lend_sandbox(self, job: Job, programs: list[str]) -> None:
        spare = next(
            (box for box, user in self._sandboxes.values() if not user and box.account == job.account), None
        )
        job.sandbox = box = spare or Sandbox(programs, job.account, self._marks.apply(marks.STARTER))
        self._sandboxes[box.session] = box, job

    def _take_back_sandbox(self, job: Job, box: Sandbox) -> None:
        with job.rights_to_measure():
            is_as_new = not job.was_entered and box.is_as_new()
        if is_as_new:
            self._sandboxes[box.session], job.sandbox = (box, None), None
        elif box.session in self._sandboxes:
            box.end()

    def _spawn(self, job: Job) -> int:
        stdin, stdout, stderr = job.streams
        # Through two descriptors, each stream would overwrite what the other wrote.
        streams = (stdin, stdout, stdout if os.path.sameopenfile(stdout, stderr) else stderr)
        for descriptor in streams:
            os.set_blocking(descriptor, True)
        command = job.command
        command.environment.update(self._marks.apply(job.number))
        try:
            if command.cpus:
                with contextlib.suppress(OSError):  # the node may have lost those CPUs since
                    os.sched_setaffinity(0, command.cpus)
            if command.confinement:
                inside = (job.sandbox, job.mounts) if job.sandbox and job.mounts else None
                started = spawning.start_confined(command, command.confinement, streams, inside)
                job.hold_shared_memory(started.namespace, started.descriptors)
                return started.pid
            return spawning.start_process(command, streams)
        finally:
            if command.cpus:
                os.sched_setaffinity(0, self._cpus)
            self._marks.apply(marks.STARTER)

    def _adopt(self, job: Job) -> None:
        # Whatever we keep adds to our size, below which no job's peak can be told.
        job.command.argv.clear()
        job.command.environment.clear()
        job.command = job.command._replace(confinement=None)
        if job.own_uid:
            self._by_uid[job.own_uid] = job
        job.started_at = time.monotonic()
        self._leaders[job.pid] = job
        if self._sample_at == math.inf:
            self._sample_at = job.started_at + _SAMPLE_EVERY
        self._send(messages.Started(job.number))

    def _kill(self, job: Job) -> None:
        """Kill the job's process group. Its other processes are killed once the first is reaped."""
        job.is_leaving = True
        if not job.pid:
            self._waiting = [other for other in self._waiting if other is not job]
            job.close_streams()
            job.status = signal.SIGKILL.value
            self._finish(job)
        elif job.status is None:
            procfs.send_signal(-job.pid, signal.SIGKILL)

    def _signal_all(self, job: Job, number: int) -> None:
        if job.status is None:
            procfs.send_signal(-job.pid, number)
        for _, pid in self._members([job], self._leaders):
            if not (job.sandbox and procfs.session_of(pid) == job.sandbox.session):
                procfs.send_signal(pid, number)

    def _members(self, jobs: list[Job], sessions: dict[int, Job]) -> Iterator[tuple[Job, int]]:
        oldest = min(jobs, key=lambda job: job.started_at)
        pids = procfs.pids_since(oldest.pid, time.monotonic() - oldest.started_at)
        return ((job, pid) for job, pid in self._owners(pids, sessions) if job in jobs)

    def _owners(self, pids: Iterable[int], sessions: dict[int, Job]) -> Iterator[tuple[Job, int]]:
        for pid in pids:
            if job := self._owner(pid, sessions):
                yield job, pid

    def _owner(self, pid: int, sessions: dict[int, Job]) -> Job | None:
        if self._sandboxes and (lent := self._sandboxes.get(procfs.session_of(pid))):
            return lent[1]
        # No process can change its uid, as it can its mark. One in a container may bear the same by chance.
        if self._by_uid and (job := self._by_uid.get(procfs.uid_of(pid))):
            return job if procfs.is_descendant(pid) else None
        if (number := self._marks.number_of(pid)) is not None:
            return self._entered[number].job if number in self._entered else self._jobs.get(number)
        # A process that has changed its mark may still be in the job's session.
        return sessions.get(procfs.session_of(pid))

    def _reap(self) -> None:
        just_ended: dict[int, Job] = {}
        while pid := _ended_child():
            leader = self._leaders.pop(pid, None)
            job = leader or self._owner(pid, {})
            if self._sandboxes:
                self._sandboxes.pop(procfs.session_of(pid), None)
            _, status, usage = os.wait4(pid, 0)
            if job:
                job.meter.add_reaped(usage, self._floor.own_peak(usage))
            if leader:
                leader.status = status
                just_ended[pid] = leader
                if leader.was_entered:
                    self._kept.append(leader)
                else:
                    self._begin_ending(leader)
            for each in self._entered.values():
                if each.pid == pid and each.child_reaped():
                    self._send(messages.Exited(each.number, status, messages.Measurement()))
        if self._entered or self._kept:
            self._end_sessions()
        if self._ending:
            self._end_leftovers(just_ended)

    def _begin_ending(self, job: Job) -> None:
        self._ending.append(job)
        if job.sandbox:
            self._take_back_sandbox(job, job.sandbox)

    def _end_leftovers(self, sessions: dict[int, Job]) -> None:
        """Kill what ended jobs left running. We adopt orphans, so each is reaped and counted."""
        members = self._members(self._ending, sessions)
        lingering = {
            job.number for job, pid in members if procfs.send_signal(pid, signal.SIGKILL) and _will_end(pid)
        }
        # A sandbox's first process is the last to go.
        lingering |= {
            job.number for job in self._ending if job.sandbox and job.sandbox.session in self._sandboxes
        }
        for job in self._ending:
            if job.number not in lingering:
                self._finish(job)
        self._ending = [job for job in self._ending if job.number in lingering]

    def _finish(self, job: Job) -> None:
        del self._jobs[job.number]
        self._by_uid.pop(job.own_uid or 0, None)
        assert job.status is not None
        if job.mounts or job.own_uid:
            with job.rights():
                job.meter.add_files(job.shared_memory_kib(()), ())
        job.clear_up(self._spares if self._may_hand_on_folders(job) else None)
        self._spares.trim(_MOST_SPARES)
        self._send(messages.Exited(job.number, job.status, job.usage()))
        if not self._jobs:
            self._sample_at = math.inf
            os.chdir("/")

    def _may_hand_on_folders(self, job: Job) -> bool:
        """Not while another command of the same attempt may have them mounted."""
        if job.account or not (ours := job.mounts):
            return False
        return not any(each.mounts and each.mounts.scratch == ours.scratch for each in self._jobs.values())

    def _sample(self) -> None:
        now, began = time.monotonic(), time.process_time()
        due: dict[Job, list[int]] = {
            j: [] for j in (*self._leaders.values(), *self._kept) if now - j.started_at >= _SAMPLE_EVERY
        }
        for job, pid in self._owners(procfs.all_pids() if due else (), self._leaders):
            if job in due:
                due[job].append(pid)
        if due:
            self._huge_pages.read()
        for job, pids in due.items():
            with job.rights_to_measure():
                job.meter.sample(pids)
                job.meter.add_files(job.shared_memory_kib(pids), pids)
            if job.should_report(now):
                job.reported, job.reported_at = job.meter.totals(), now
                self._send(messages.Measured(job.number, job.usage()))
        pause = min((time.process_time() - began) / _SAMPLING_SHARE, _SAMPLE_AT_LEAST_EVERY)
        self._sample_at = now + max(pause, _SAMPLE_EVERY) if self._leaders or self._kept else math.inf


def _ended_child() -> int:
    """A child that has ended, left unreaped so that its mark can be read; 0 if there is none."""
    try:
        found = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return 0
    return found.si_pid if found else 0


def _will_end(pid: int) -> bool:
    """Whether a killed process is worth waiting for. Another's zombie may stay for ever."""
    return procfs.is_alive(pid) or procfs.stat_of(pid)[1:2] == [b"%d" % os.getpid()]


def _open_stream(path: str, output: bool, command: messages.Command) -> int | None:
    """Open a standard stream without blocking. None for a FIFO that nobody reads yet."""
    flags = os.O_NONBLOCK | os.O_NOCTTY
    if output:
        flags |= os.O_WRONLY | os.O_CREAT | os.O_APPEND | (0 if command.append else os.O_TRUNC)
    # HTCondor opens it as the job's owner, who cannot write to a read-only file as root could.
    if output and os.geteuid() == 0 and os.path.isfile(path) and not os.stat(path).st_mode & stat.S_IWUSR:
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    try:
        if command.confinement and path != os.devnull:
            return view.open_within(command.confinement.view, path, flags)
        return os.open(path, flags, 0o666)
    except OSError as error:
        if error.errno == errno.ENXIO and stat.S_ISFIFO(os.stat(path).st_mode):
            return None
        raise


def _lacks_writer(descriptor: int) -> bool:
    """Whether this is a FIFO that no one has opened for writing, and so would read as empty."""
    if not stat.S_ISFIFO(os.fstat(descriptor).st_mode):
        return False
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    return not poller.poll(0)


def _reset_signals() -> int:
    """Undo what we inherited, so that jobs don't. Returns a pipe that is readable after a signal."""
    for number in signal.valid_signals():
        if number not in spawning.IGNORED_BY_PYTHON and signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    readable, writable = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(writable, warn_on_full_buffer=False)
    # A job that signals its parent must not end the other jobs. Unlike SIG_IGN, a handler is not inherited.
    for number in (signal.SIGCHLD, signal.SIGHUP, signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, lambda *_: None)
    return readable


def main(token: int, open_files: int) -> None:
    node_marks = marks.Marks(token)
    node_marks.apply(marks.STARTER)
    identity.adopt_orphans()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(open_files, most_files), most_files))
    spawning.limit_stack(resource.RLIM_INFINITY)
    spawning.check_spawning()
    os.set_blocking(_SOCKET, False)
    starter = Starter(node_marks)
    try:
        with contextlib.suppress(ConnectionError):
            starter.serve(_reset_signals())
    finally:
        starter.end_all()
