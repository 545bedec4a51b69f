"""What the starter keeps of one command."""

import contextlib
import os
import resource
import time
from collections.abc import Iterable, Sequence

from condorlet.startd.starter import identity, messages, shared_memory, temporary
from condorlet.startd.starter.bubblewrap import Sandbox
from condorlet.startd.starter.meter import Meter
from condorlet.startd.starter.mounts import Mounts
from condorlet.startd.starter.spares import Spares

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
        confinement = command.confinement
        self.mounts = Mounts(confinement) if confinement and confinement.programs else None
        """Only a job in a sandbox has them."""
        self._namespace = ""
        self._shared_memory: Sequence[int] = ()
        """Its /dev/shm and its table of segments, held open to be measured after its end too."""
        self.started_at = 0.0
        self.status: int | None = None
        self.is_leaving = self.was_entered = False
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
        return identity.as_effective_user(self.account) if self.account and self.mounts else self.rights()

    def hold_shared_memory(self, namespace: str, descriptors: Sequence[int]) -> None:
        self._namespace, self._shared_memory = namespace, descriptors
        if descriptors and max(descriptors) > resource.getrlimit(resource.RLIMIT_NOFILE)[0] * 3 // 4:
            self._let_go()  # the starter would run out of descriptors

    def shared_memory_kib(self, pids: Iterable[int]) -> int:
        if not self.mounts:
            uid = self.own_uid
            return (
                temporary.kib_of(uid, temporary.IN_MEMORY) + shared_memory.segments_kib_of(uid) if uid else 0
            )
        if not self._shared_memory:
            with contextlib.suppress(OSError):
                return shared_memory.files_kib(f"/proc/{self.pid}/root/dev/shm") if self.status is None else 0
            return 0
        files, *tables = self._shared_memory
        mounted = shared_memory.mounted_kib(pids, self._namespace, files)
        return shared_memory.files_kib(files) + mounted + sum(map(shared_memory.segments_kib, tables))

    def clear_up(self, spares: Spares | None = None) -> None:
        if self.mounts:
            self._let_go()
            with self.rights():
                self.mounts.remove_unused_folders(spares)
        elif self.account and self.own_uid and (left := shared_memory.left_by(self.own_uid)):
            with identity.as_effective_user(self.account):
                shared_memory.remove(left)

    def _let_go(self) -> None:
        for descriptor in self._shared_memory:
            os.close(descriptor)
        self._shared_memory = ()

    def close_streams(self) -> None:
        while self.streams:
            os.close(self.streams.pop())
