"""condor_wait: wait until the jobs in a user log have ended. Only spooled jobs need their pool."""

import math
import re
import sys
import time
from typing import TYPE_CHECKING

from condorlet.client.followed_log import FollowedLog
from condorlet.commands.options.flags import VERSION_FLAG, Arguments, Flag, Usage, debug_flag
from condorlet.model.userlog.event_types import JobEventType
from condorlet.model.userlog.reader import Event

if TYPE_CHECKING:
    from condorlet.client.client import Client

USAGE = Usage(
    "condor_wait",
    "[options] <log> [<cluster> | <cluster>.<proc>]",
    [
        Flag("w|ait", "<seconds>", "Give up after this long, with exit status 1"),
        Flag("n|um", "<count>", "Wait only until this many jobs have ended"),
        Flag("s|tatus", "", "Say when a job is submitted, starts and ends"),
        Flag("e|cho", "", "Print the jobs' events", options="ISO_DATE,UTC"),
        Flag("a|llevents", "", "Read to the log's end, or for as long as -wait says, whatever the jobs do"),
        Flag("p|ool", "<host[:port]>", "The pool to ask about the log's spooled jobs"),
        VERSION_FLAG,
        debug_flag(),
    ],
)

_PAUSE = 0.005
"""Seconds between reads of the log. Unlike inotify, polling works on every file system."""
_STATUS = {
    JobEventType.SUBMIT: "submitted",
    JobEventType.JOB_TERMINATED: "completed",
    JobEventType.JOB_ABORTED: "aborted",
}


class _Progress:
    """Which of a log's jobs have yet to end."""

    def __init__(self) -> None:
        self.ended = 0
        self._jobs: set[tuple[int, int]] = set()
        # Clusters that may yet make more jobs (max_materialize).
        self._factories: set[int] = set()

    def note(self, event: Event) -> None:
        job = (event.cluster, event.proc)
        if event.kind == JobEventType.SUBMIT:
            self._jobs.add(job)
        elif event.kind in (JobEventType.JOB_TERMINATED, JobEventType.JOB_ABORTED) and job in self._jobs:
            self._jobs.remove(job)
            self.ended += 1
        elif event.kind == JobEventType.CLUSTER_SUBMIT:
            self._factories.add(event.cluster)
        elif event.kind == JobEventType.CLUSTER_REMOVE:
            self._factories.discard(event.cluster)

    @property
    def all_ended(self) -> bool:
        return not self._jobs and not self._factories


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    wanted = _wanted(arguments)
    count = arguments.integer("num", minimum=1)
    timeout = arguments.number("wait", minimum=0)
    if count and "allevents" in arguments:
        raise USAGE.error("-num and -allevents do not go together")
    dates = _date_options(arguments)
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    progress = _Progress()

    def connect() -> "Client":
        from condorlet.client.connect import pool_client

        return pool_client(arguments.value("pool"))

    with FollowedLog(arguments.words[0], connect, lambda cluster: wanted[:1] in ((), (cluster,))) as log:
        while True:
            for event in log.new_events():
                if (event.cluster, event.proc, event.subproc)[: len(wanted)] != wanted:
                    continue
                _show(event, "status" in arguments, dates)
                progress.note(event)
                if count and progress.ended >= count:
                    # The misspelling is HTCondor's, and scripts look for it.
                    print(f"Specifed number of jobs ({count}) done.")
                    return 0
            if "allevents" in arguments:
                if timeout is None:
                    return 0
            elif not count and progress.all_ended:
                print("All jobs done.")
                return 0
            if time.monotonic() >= deadline:
                print("Time expired.")
                return 1
            sys.stdout.flush()
            time.sleep(_PAUSE)


def _wanted(arguments: Arguments) -> tuple[int, ...]:
    """The cluster, proc and subproc to wait for, as far as they were given."""
    match arguments.words:
        case [_]:
            return ()
        case [_, job] if re.fullmatch(r"[0-9]{1,18}(\.[0-9]{1,18}){0,2}", job):
            return tuple(map(int, job.split(".")))
        case [_, job]:
            raise USAGE.error(f'"{job}" is neither a cluster nor a job id')
    raise USAGE.error("name one log, and at most one cluster or job")


def _date_options(arguments: Arguments) -> set[str] | None:
    """The options of -echo, or None without that flag."""
    if not (echo := arguments.last("echo")):
        return None
    options = set(re.findall(r"[^,|\s]+", echo.options.upper()))
    if unknown := options - {"ISO_DATE", "UTC"}:
        raise USAGE.error(f"condorlet does not have -echo:{min(unknown)}")
    return options


def _show(event: Event, status: bool, dates: set[str] | None) -> None:
    if dates is not None:
        print(f"{_redated(event.text, dates)}...")
    if status:
        job = f"{event.cluster}.{event.proc}.{event.subproc}"
        if event.kind == JobEventType.EXECUTE:
            print(f"{job} executing on host {event.text.splitlines()[0].partition('host: ')[2]}")
        elif event.kind in _STATUS:
            print(f"{job} {_STATUS[JobEventType(event.kind)]}")


def _redated(text: str, options: set[str]) -> str:
    found = re.match(r"\S+ \S+ ((\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)(?:\.\d+)?) ", text)
    if not found:
        return text
    try:
        moment = time.strptime(found[2], "%Y-%m-%d %H:%M:%S")
        if "UTC" in options:
            moment = time.gmtime(time.mktime(moment))
    except (ValueError, OverflowError):
        return text
    stamp = time.strftime("%Y-%m-%d %H:%M:%S" if "ISO_DATE" in options else "%m/%d %H:%M:%S", moment)
    return text[: found.start(1)] + stamp + "Z" * ("UTC" in options) + text[found.end(1) :]
