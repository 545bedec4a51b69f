"""STARTD_CRON_*: runs the site's programs again and again, and publishes the ads that they print."""

import asyncio
import contextlib
import logging
import math
import signal
from collections.abc import Callable
from typing import NamedTuple

from condorlet.classad import ClassAd, Expr
from condorlet.errors import CondorletError
from condorlet.lang.config import Config
from condorlet.lang.config.site_programs import ON_DEMAND, PERIODIC, WAIT_FOR_EXIT, cron_schedule
from condorlet.lang.submit.arguments import read_environment
from condorlet.runtime.clock import Clock, liveness_time
from condorlet.startd.site.programs import (
    MOST_TEXT,
    AdReader,
    Program,
    Run,
    ending,
    site_account,
    site_environment,
    words_of,
)
from condorlet.startd.slots.published import Published

log = logging.getLogger(__name__)

_TERM_TO_KILL = 1.0
_MOST_ADS = 1000
_PUBLISH_EVERY = 0.25


class CronJob(NamedTuple):
    """What the config says of one name in STARTD_CRON_JOBLIST."""

    program: Program
    mode: str
    period: int
    prefix: str
    slots: frozenset[int]
    condition: Expr | None
    kills: bool
    hears_reconfig: bool
    reruns: bool


def read_job(config: Config, name: str, *, as_root: bool = False) -> CronJob:
    """Raises CondorletError for a job that cannot be run as it is described."""
    executable, mode, period, slots = cron_schedule(config, name)
    program = Program(
        [executable, *words_of(config.get(f"STARTD_CRON_{name}_ARGS") or "")],
        site_environment(config) | read_environment(config.get(f"STARTD_CRON_{name}_ENV") or ""),
        config.get(f"STARTD_CRON_{name}_CWD") or "/",
        site_account(config, as_root=as_root),
    )
    return CronJob(
        program=program,
        mode=mode,
        period=period,
        prefix=config.get(f"STARTD_CRON_{name}_PREFIX") or "",
        slots=slots,
        condition=config.expr(f"STARTD_CRON_{name}_CONDITION"),
        kills=config.boolean(f"STARTD_CRON_{name}_KILL", False),
        hears_reconfig=config.boolean(f"STARTD_CRON_{name}_RECONFIG", False),
        reruns=config.boolean(f"STARTD_CRON_{name}_RECONFIG_RERUN", False),
    )


class Cron:
    """A node's cron jobs. Their periods are real time. `holds` says whether a job's CONDITION does."""

    def __init__(
        self, clock: Clock, publish: Callable[[list[Published]], object], holds: Callable[[Expr], bool]
    ) -> None:
        self.clock = clock
        self.holds = holds
        self._publish = publish
        self._runners: dict[str, _Runner] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._published_at = -math.inf

    def configure(self, config: Config, *, as_root: bool = False) -> None:
        """Start, change and end jobs to fit a config. One that it describes badly is logged and left out."""
        before, self._runners = self._runners, {}
        for key, name in {name.lower(): name for name in config.words("STARTD_CRON_JOBLIST")}.items():
            try:
                job = read_job(config, name, as_root=as_root)
            except CondorletError as error:
                log.warning("the cron job %s is skipped: %s", name, getattr(error, "fix", "") or error)
                continue
            if key in before and before[key].job.mode == job.mode:
                self._runners[key] = before.pop(key)
                self._runners[key].reconfigure(job)
            else:
                self._runners[key] = runner = _Runner(self, name, job)
                self._tasks.add(runner.task)
                runner.task.add_done_callback(self._tasks.discard)
        for runner in before.values():
            runner.task.cancel()
            self.changed()

    async def stop(self) -> None:
        for runner in self._runners.values():
            runner.task.cancel()
        self._runners = {}
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._timer:
            self._timer.cancel()

    def changed(self) -> None:
        if self._timer is None:
            delay = max(self._published_at + _PUBLISH_EVERY - liveness_time(), 0)
            self._timer = asyncio.get_running_loop().call_later(delay, self._publish_all)

    def _publish_all(self) -> None:
        self._timer, self._published_at = None, liveness_time()
        runners = self._runners.values()
        self._publish([Published(ad, each.job.slots) for each in runners for ad, _ in each.ads.values()])


class _Runner:
    """Runs one cron job whenever it is due."""

    def __init__(self, cron: Cron, name: str, job: CronJob) -> None:
        self.job = job
        self.ads: dict[str, tuple[ClassAd, int]] = {}
        """The latest ad of each tag, and its size."""
        self._cron = cron
        self._name = name
        self._reader = AdReader()
        self._run: Run | None = None
        self._is_wanted = job.mode != ON_DEMAND
        self._reconfigured = asyncio.Event()
        self._quiet_until: dict[str, float] = {}
        self.task = asyncio.create_task(self._repeat())

    def reconfigure(self, job: CronJob) -> None:
        if job.slots != self.job.slots:
            self._cron.changed()
        self.job = job
        if job.reruns and job.mode != ON_DEMAND:
            self._is_wanted = True
        elif job.hears_reconfig and self._run:
            self._run.signal(signal.SIGHUP)
        self._reconfigured.set()

    async def _repeat(self) -> None:
        since = math.inf
        while True:
            self._reconfigured.clear()
            if not self._is_wanted and (left := since + self.job.period - liveness_time()) > 0:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._reconfigured.wait(), left if left < math.inf else None)
                continue
            self._is_wanted, began = False, liveness_time()
            if self.job.condition is None or self._cron.holds(self.job.condition):
                await self._run_once()
            since = {PERIODIC: began, WAIT_FOR_EXIT: liveness_time()}.get(self.job.mode, math.inf)

    async def _run_once(self) -> None:
        try:
            self._run = run = Run(self.job.program, self._take)
        except (OSError, ValueError) as error:
            self._complain(f"cannot be run: {error}")
            return
        watching = asyncio.create_task(self._watch(run))
        try:
            if code := await run.finish():
                self._complain(ending(code, run))
        finally:
            self._run = None
            watching.cancel()
        self._end_ad("")

    async def _watch(self, run: Run) -> None:
        """Deal with a periodic job that is still running when it is due again."""
        while self.job.mode == PERIODIC:
            await asyncio.sleep(self.job.period)
            self._complain(f"has outlasted its period{', and is killed' if self.job.kills else ''}")
            if self.job.kills:
                run.signal(signal.SIGTERM)
                await asyncio.sleep(_TERM_TO_KILL)
                run.signal(signal.SIGKILL)

    def _take(self, line: str) -> None:
        if line.startswith("-"):
            first = "".join(line[1:].split()[:1])
            self._end_ad("" if ":" in first else first)
        else:
            self._reader.add(self.job.prefix + line)
            self._complain(self._reader.complaint)

    def _end_ad(self, tag: str) -> None:
        """Let the lines so far replace the ad with this tag. As in HTCondor, no lines change nothing."""
        reader, self._reader = self._reader, AdReader()
        if not reader.size:
            return
        others, size = [size for key, (_, size) in self.ads.items() if key != tag], reader.size + len(tag)
        if len(others) >= _MOST_ADS or sum(others) + size > MOST_TEXT:
            self._complain(f"printed more than {_MOST_ADS:,} ads or {MOST_TEXT:,} characters of them")
            return
        reader.ad[f"{self.job.prefix}LastUpdate"] = int(self._cron.clock.now())
        self.ads[tag] = (reader.ad, size)
        self._cron.changed()

    def _complain(self, text: str) -> None:
        """Log trouble. Each kind is logged once a minute at most, so that a flood does not reach the log."""
        if text and liveness_time() >= self._quiet_until.get(kind := text[:9], 0):
            self._quiet_until[kind] = liveness_time() + 60
            log.warning("the cron job %s %s", self._name, text)
