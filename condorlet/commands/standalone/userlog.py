"""condor_userlog: the runs in user logs, with the time that each host and each job used and lost."""

import re
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence

from condorlet.commands.options.flags import Arguments, Flag, Usage, debug_flag
from condorlet.commands.output.tables import date, duration, printable
from condorlet.errors import CondorletError
from condorlet.model.userlog.allocations import Allocation, allocations
from condorlet.model.userlog.reader import UserLog

USAGE = Usage(
    "condor_userlog",
    "[options] <log>...",
    [
        Flag("t|otal totals", "", "Only the sums for each host and each job"),
        Flag("r|aw", "", "Only the runs, with no heading"),
        Flag("j|ob", "<cluster[.proc]>", "In the logs that follow, only this cluster or job"),
        Flag("e|vict", "", "In the logs that follow, only the runs that ended in an eviction"),
        Flag("a|ll", "", "In the logs that follow, every run again"),
        Flag("ho|stname", "", "Show a host's name, where the log has it, in place of its address"),
        debug_flag(),
    ],
)

_RUN = "{:<8} {:<15.15} {:<11} {:<11} {:>9} {:>9} {:>9}"
_SUM = "{:<15.15} {:>9} {:>9} {:>9} {:>9} {:>9} {:>7} {:>6}"


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    if not arguments.words:
        raise USAGE.error("name a user log")
    wanted = [_wanted(arguments, position) for position in range(len(arguments.words))]
    runs: list[Allocation] = []
    failures = 0
    for path, (job, evicted_only) in zip(arguments.words, wanted, strict=True):
        try:
            found = _read(path)
        except CondorletError as error:
            print(error, file=sys.stderr)
            failures += 1
        else:
            runs += [
                run for run in found if run.job[: len(job)] == job and (run.is_evicted or not evicted_only)
            ]
    if runs and "total" not in arguments:
        if "raw" not in arguments:
            print()
            print(
                _RUN.format("Job", "Host", "Start Time", "Evict Time", "Wall Time", "Good Time", "CPU Usage")
            )
        for run in runs:
            host, times = _host(run, "hostname" in arguments), (run.wall_time, run.good_time, run.cpu_time)
            print(_RUN.format(_id(run.job), host, date(run.start), date(run.end), *map(_minutes, times)))
    if "raw" not in arguments and failures < len(wanted):
        print(*_sums(runs, "hostname" in arguments), sep="\n")
    return 1 if failures else 0


def _wanted(arguments: Arguments, position: int) -> tuple[tuple[int, ...], bool]:
    """The cluster or job, and whether only evictions count, by the flags before the log at this position."""
    job: tuple[int, ...] = ()
    evicted_only = False
    for use in (use for use in arguments.given if use.position <= position):
        if use.name == "all":
            job, evicted_only = (), False
        elif use.name == "evict":
            evicted_only = True
        elif use.name == "job":
            if not re.fullmatch(r"[0-9]{1,18}(\.[0-9]{1,18})?", use.values[0]):
                raise USAGE.error(f'"{use.values[0]}" is neither a cluster nor a job id')
            job = tuple(map(int, use.values[0].split(".")))
    last = arguments.last("job", "evict")
    if last and last.position == len(arguments.words) == position + 1:
        print(f"Warning: as in HTCondor, -{last.name} counts only for logs that follow it.", file=sys.stderr)
    return job, evicted_only


def _read(path: str) -> list[Allocation]:
    with UserLog(path) as log:
        return list(allocations(log.all_events(), time.localtime().tm_year))


def _sums(runs: Sequence[Allocation], by_name: bool) -> Iterator[str]:
    hosts: dict[str, list[Allocation]] = defaultdict(list)
    jobs: dict[tuple[int, int], list[Allocation]] = defaultdict(list)
    for run in runs:
        hosts[_host(run, by_name)].append(run)
        jobs[run.job].append(run)
    headings = "Host/Job", "Wall Time", "Good Time", "CPU Usage", "Avg Alloc", "Avg Lost", "Goodput", "Util."
    yield from ("", _SUM.format(*headings), "")
    yield from (_sum(host, hosts[host]) for host in sorted(hosts))
    yield ""
    yield from (_sum(_id(job), jobs[job]) for job in sorted(jobs))
    yield from ("", _sum("Total", runs))


def _sum(label: str, runs: Sequence[Allocation]) -> str:
    wall = sum(run.wall_time for run in runs)
    good = sum(run.good_time for run in runs)
    cpu = sum(run.cpu_time for run in runs)
    losses = sum(run.good_time != run.wall_time for run in runs)
    times = wall, good, cpu, wall // (len(runs) or 1), (wall - good) // (losses or 1)
    shares = (f"{part / whole if whole else 0:.1%}" for part, whole in ((good, wall), (cpu, good)))
    return _SUM.format(label, *map(_minutes, times), *shares)


def _host(run: Allocation, by_name: bool) -> str:
    alias = re.search(r"[?&]alias=([^&>]+)", run.address) if by_name else None
    address = re.search(r"\[[^\]]*\]|[^<:?>]+|$", run.address)
    return printable(alias[1] if alias else address[0] if address else "")


def _id(job: tuple[int, int]) -> str:
    return "{}.{}".format(*job)


def _minutes(seconds: int) -> str:
    return duration(seconds).rpartition(":")[0]
