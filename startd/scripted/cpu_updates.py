"""Reports a scripted job's growing CPU time, and stops the pool's clock for that only if a rule reads it."""

import asyncio
import math
from collections.abc import Callable

from condorlet.classad import ClassAd, references
from condorlet.classad.ad import PLAIN
from condorlet.classad.tree import Literal
from condorlet.runtime.clock import Clock, Timer
from condorlet.startd.launch.launcher import Launch
from condorlet.startd.slots.slot import Slot
from condorlet.startd.starter.messages import Measurement

_CPU_TIME = frozenset({"remoteusercpu", "cumulativeremoteusercpu", "cpususage"})
_WHILE_RUNNING = ("periodichold", "periodicremove", "periodicvacate")

_INTERVAL = 300.0
"""Seconds between the updates of HTCondor's starter."""


class CpuUpdates:
    """Tells a launch's listener what `measure` gives, from `start` until `stop`."""

    def __init__(self, clock: Clock, launch: Launch, measure: Callable[[], Measurement]) -> None:
        self._clock = clock
        self._launch = launch
        self._measure = measure
        self._routine: asyncio.TimerHandle | None = None
        """In liveness time, so that no jump of the pool's clock stops for it."""
        self._for_policy: Timer | None = None
        self._is_read = _is_read(launch.activation.job, launch.slot)

    @property
    def are_for_policy(self) -> bool:
        return self._for_policy is not None

    def start(self) -> None:
        if self._routine:
            self._routine.cancel()
        self._routine = asyncio.get_running_loop().call_later(_INTERVAL, self._publish_routinely)
        self._schedule()

    def stop(self) -> None:
        for timer in (self._routine, self._for_policy):
            if timer:
                timer.cancel()

    def policy_reviewed(self) -> None:
        self._is_read = _is_read(self._launch.activation.job, self._launch.slot)
        self._schedule()

    def _schedule(self) -> None:
        """Set a timer in pool time for the next update, if there is none and the policy needs one."""
        activation = self._launch.activation
        is_set = self._for_policy is not None and self._for_policy.callback is not None
        if self._is_read and not is_set:
            self._for_policy = self._clock.call_at(
                _next_update(activation.began, self._clock.now()), self.publish
            )

    def publish(self) -> None:
        self._schedule()
        self._launch.listener.used(self._measure(), publish=True)

    def _publish_routinely(self) -> None:
        self.start()
        self.publish()


def _is_read(job: ClassAd, slot: Slot) -> bool:
    """Whether a rule of the job's, the site's or the machine's may act on the running job's CPU time."""
    settings = slot.settings
    machine = [references(rule, slot.ad) for rule in settings.rules.values() if type(rule) is not Literal]
    # What a slot advertises, the negotiator may read. But every slot advertises CPUsUsage.
    names = set(map(str.lower, settings.job_attributes)) - {"cpususage"}
    names.update(_WHILE_RUNNING, *[each.target for each in machine])
    rules = [item for item in job.stored(names) if item is not None and type(item) not in PLAIN]
    read = [references(item, job) for item in (*settings.site_rules, *rules) if type(item) is not Literal]
    return not _CPU_TIME.isdisjoint(names) or any(
        each.opaque or not _CPU_TIME.isdisjoint(each.my) for each in (*machine, *read)
    )


def _next_update(began: float, now: float) -> float:
    """When to update next: often at first, for short limits, and at round times, which all jobs share."""
    interval = 10.0 if now - began < 60 else 60.0 if now - began < 600 else _INTERVAL
    return (math.floor(now / interval) + 1) * interval
