"""What the starter keeps of a condor_ssh_to_job session. It is imported when a job is first entered.

A session's processes are its job's, but have a mark of their own, so that they can be killed apart.
"""

import os
import signal

from condorlet.startd.starter import entering, marks, procfs
from condorlet.startd.starter.job import Job
from condorlet.startd.starter.messages import Enter


class Session:
    """One session, from its fork until it is closed and its last process is reaped."""

    def __init__(self, order: Enter, job: Job, model: int, node_marks: marks.Marks) -> None:
        self.number = order.job
        self.job = job
        self.keeps_job = order.keeps_job
        self.is_closed = False
        self._marks = node_marks
        self._pid_pipe, theirs = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        try:
            mark = node_marks.apply(self.number)
            self.pid = os.fork()
            """Our child: first the fork, then the process that it has made. 0 once that is reaped."""
            if not self.pid:
                entering.enter(order, job, model, mark, theirs)
        except OSError:
            os.close(self._pid_pipe)
            raise
        finally:
            node_marks.apply(marks.STARTER)
            os.close(theirs)

    @property
    def pid_inside(self) -> int:
        """Its command's process, or 0. The fork that comes first is never in the job's PID namespace."""
        return self.pid if self._pid_pipe < 0 else 0

    def child_reaped(self) -> bool:
        """Note that `pid` is gone. Returns whether that was the end of the session's command."""
        self.pid = 0
        if self._pid_pipe >= 0:
            with open(self._pid_pipe, "rb", buffering=0) as pipe:
                self.pid, self._pid_pipe = int(pipe.read(32) or 0), -1
        return not self.pid

    def kill(self) -> list[int]:
        """Kill its processes, and return those that there still were."""
        return [
            pid
            for pid in procfs.pids_since()
            if (self._marks.number_of(pid) == self.number or self._leads(pid))
            and procfs.send_signal(pid, signal.SIGKILL)
        ]

    def _leads(self, pid: int) -> bool:
        return bool(self.pid) and self.pid in (pid, procfs.session_of(pid))


def in_container(job: Job, members: list[int]) -> int:
    """The job's first process inside its container; 0 if there is none yet.

    Until the container is ready, only the engine's init and forks of it are there, with the host's mounts.
    """
    depth = len(entering.pids_of(job.pid))
    inside = sorted((pids[depth], pid) for pid in members if len(pids := entering.pids_of(pid)) > depth > 0)
    with job.rights_to_measure():
        programs = {pid: _program(pid) for _, pid in inside}
    return next((pid for pid, its in programs.items() if its not in (None, programs[inside[0][1]])), 0)


def _program(pid: int) -> tuple[int, int] | None:
    """The file that a process runs; None if that is hidden, or it is in the middle of an exec."""
    try:
        status = os.stat(f"/proc/{pid}/exe")
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if procfs.read_proc(f"/proc/{pid}/cmdline") else None
