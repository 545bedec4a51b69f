"""What the starter keeps of one command."""

import contextlib
import os
import resource
import time

from condorlet.startd.starter import identity, messages, mounts, temporary
from condorlet.startd.starter.bubblewrap import Sandbox
from condorlet.startd.starter.meter import Meter

_CPU_REPORT_EVERY = 2.0
_IDLE_REPORT_SHARE = 0.05
"""The part of an idle job's age that may pass between two reports of its usage."""


class Job:
    """One command, from when the starter is told to spawn it until its last process is reaped."""

    def __init__(self, number: int, command: messages.Command, meter: Meter) -> None:
        self.number = number
        self.command = command
        self.account = command.account
        self.own_uid = self.account.uid if self.account and self.account.is_own else None
        self.streams: list[int] = []
        self.pid = 0
        self.sandbox: Sandbox | None = None
        self.in_namespaces = bool(command.confinement and command.confinement.programs)
        self.private_folders: list[str] = []
        self.shared_memory: int | None = None
        """The job's own /dev/shm, held open so that it can be measured after the job's end too."""
        self.started_at = 0.0
        self.status: int | None = None
        self.meter = meter
        self.reported = self.meter.totals()
        self.reported_at = 0.0

    def usage(self) -> messages.Measurement:
        return messages.Measurement(
            *self.meter.totals(), time.monotonic() - self.started_at if self.pid else 0.0, *self.meter.blocks
        )

    def should_report(self, now: float) -> bool:
        """Whether to report the job's usage. An idle job's changes too: its average falls."""
        totals, quiet = self.meter.totals(), now - self.reported_at
        if totals == self.reported:
            return quiet >= max(_CPU_REPORT_EVERY, (now - self.started_at) * _IDLE_REPORT_SHARE)
        return totals[0] > self.reported[0] or quiet >= _CPU_REPORT_EVERY

    def rights(self) -> contextlib.AbstractContextManager[None]:
        return identity.acting_as(self.account) if self.account else contextlib.nullcontext()

    def rights_to_measure(self) -> contextlib.AbstractContextManager[None]:
        """A container's root may not look into another user's process."""
        return (
            identity.as_effective_user(self.account) if self.account and self.in_namespaces else self.rights()
        )

    def hold_shared_memory(self) -> None:
        with contextlib.suppress(OSError), self.rights_to_measure():  # the job may have ended already
            self.shared_memory = os.open(f"/proc/{self.pid}/root/dev/shm", os.O_PATH)
            if self.shared_memory > resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2:  # too dear
                os.close(self.shared_memory)
                self.shared_memory = None

    def shared_memory_kib(self) -> int:
        if not self.in_namespaces:
            return temporary.kib_of(self.own_uid, temporary.IN_MEMORY) if self.own_uid else 0
        if self.shared_memory is None and self.status is not None:
            return 0
        try:
            status = os.statvfs(self.shared_memory or f"/proc/{self.pid}/root/dev/shm")
        except OSError:
            return 0
        return (status.f_blocks - status.f_bfree) * status.f_frsize // 1024

    def clear_up(self) -> None:
        if self.shared_memory is not None:
            os.close(self.shared_memory)
        if self.private_folders:
            with self.rights():
                mounts.remove_if_empty(self.private_folders)

    def close_streams(self) -> None:
        while self.streams:
            os.close(self.streams.pop())
