"""The tables of condor_status, and the summaries under them."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from condorlet.classad import ClassAd
from condorlet.commands.output.tables import (
    Column,
    Layout,
    attribute,
    attributes_read,
    date,
    duration,
    fitted,
    table,
)


class Summary(NamedTuple):
    """The totals under a table: the attributes that they read, and the function that makes their lines."""

    reads: str
    lines: Callable[[Sequence[ClassAd]], list[str]]


class View(NamedTuple):
    """One of condor_status's tables: which ads it shows, and in which columns."""

    my_type: str
    columns: list[Column]
    summary: Summary | None = None
    constraint: str = ""
    rows: Callable[[Sequence[ClassAd]], Sequence[ClassAd]] = list
    """Makes the ads that get a line each from the ads that were found."""

    @property
    def projection(self) -> list[str]:
        return attributes_read(self.columns) + (self.summary.reads.split() if self.summary else [])

    def table(self, ads: Sequence[ClassAd], now: float) -> list[str]:
        heading, *lines = table(self.columns, self.rows(ads), now)
        return [heading, "", *lines]


_Total = tuple[Layout, Callable[[Sequence[ClassAd]], object]]


def _summary(reads: str, key: Callable[[ClassAd], str], totals: Sequence[_Total], width: int = 14) -> Summary:
    """A line for each value of `key`, and one for all the ads."""

    def lines(ads: Sequence[ClassAd]) -> list[str]:
        groups: dict[str, list[ClassAd]] = {}
        for ad in ads:
            groups.setdefault(key(ad), []).append(ad)
        labelled = [(label, groups[label]) for label in sorted(groups) if label] + [("Total", list(ads))]
        rows = [[label, *(str(total(members)) for _, total in totals)] for label, members in labelled]
        heading, *body, overall = fitted([Layout("", ">", width), *(layout for layout, _ in totals)], rows)
        return ["", heading, "", *body, "", overall]

    return Summary(reads, lines)


def _platform(slot: ClassAd) -> str:
    return f"{slot.string('Arch')}/{slot.string('OpSys')}"


def _short_platform(slot: ClassAd) -> str:
    arch = slot.string("Arch")
    return f"{'x64' if arch == 'X86_64' else arch}/{slot.string('OpSysAndVer') or slot.string('OpSys')}"


def _release(daemon: ClassAd) -> str:
    return "".join(daemon.string("CondorVersion").split()[1:2])


def _by_state(headings: str) -> list[_Total]:
    def total(heading: str) -> _Total:
        state = {"Drain": "Drained"}.get(heading, heading)
        layout = Layout(heading, ">", 6 if heading == "Drain" else 0)
        return layout, lambda slots: sum(slot.string("State") == state for slot in slots)

    return [(Layout("Total", ">"), len), *map(total, headings.split())]


def _sum(heading: str, width: int, name: str) -> _Total:
    return Layout(heading, ">", width), lambda ads: sum(ad.integer(name) for ad in ads)


def _mean_load(slots: Sequence[ClassAd]) -> str:
    return f"{sum(slot.number('LoadAvg') for slot in slots) / len(slots):.3f}"


def _available(slots: Sequence[ClassAd]) -> int:
    return sum(slot.string("State") in ("Claimed", "Unclaimed") for slot in slots)


def _real(heading: str, width: int, name: str, digits: int, unit: int = 1) -> Column:
    def cell(ad: ClassAd, now: float) -> str:
        return f"{ad.number(name, now=now) / unit:.{digits}f}" if name in ad else ""

    return Column(Layout(heading, ">", width), name, cell)


def _since(heading: str, name: str) -> Column:
    def cell(ad: ClassAd, now: float) -> str:
        return duration(max(now - ad.number(name), 0)).lstrip() if name in ad else "[Unknown]"

    return Column(Layout(heading, ">", 11), name, cell)


def _state_letters(slot: ClassAd) -> str:
    activity = slot.string("Activity")
    return slot.string("State")[:1] + ("e" if activity == "Benchmarking" else activity[:1].lower())


def _machines(slots: Sequence[ClassAd]) -> list[ClassAd]:
    """One ad for each machine, in which its slots are added up."""
    machines: dict[str, list[ClassAd]] = {}
    for slot in slots:
        machines.setdefault(slot.string("Machine"), []).append(slot)
    return [_rolled_up(members) for members in machines.values()]


def _rolled_up(slots: Sequence[ClassAd]) -> ClassAd:
    whole = [slot for slot in slots if not slot.boolean("PartitionableSlot")]
    free = [slot for slot in slots if slot.string("State") == "Unclaimed" and not slot.boolean("DynamicSlot")]
    # A partitionable slot that has no core left says nothing about what the machine is doing.
    telling = [slot for slot in slots if slot.number("Cpus") > 0] or slots
    states, activities = (Counter(_state_letters(slot)[n : n + 1] for slot in telling) for n in (0, 1))
    starts = [slot.number("RecentJobStarts") for slot in slots if "RecentJobStarts" in slot]
    first = slots[0]
    return ClassAd(
        {
            "Slots": len(whole),
            "FreeCpus": sum(slot.integer("Cpus") for slot in free),
            "FreeMemory": sum(slot.integer("Memory") for slot in free),
            "CpuLoad": first.number("TotalLoadAvg") / max(first.number("TotalCpus"), 1),
            "Letters": "".join(next(iter(seen)) if len(seen) == 1 else "*" for seen in (states, activities)),
            "JobsPerMinute": f"{sum(starts) / _RECENT_MINUTES:.2f}" if starts else "",
            "LargestSlot": f"{max(slot.number('Memory') for slot in whole) / 1024:.2f}" if whole else "*",
        },
        parent=first,
    )


def _cycle_end(negotiator: ClassAd, _now: float) -> str:
    stamp = negotiator.number(f"{_CYCLE}End0")
    return date(stamp) if stamp else ""


_RECENT_MINUTES = 20
_CYCLE = "LastNegotiationCycle"
_JOB_COUNTS = ("RunningJobs", "IdleJobs", "HeldJobs")
_STATES = "Owner Claimed Unclaimed Matched Preempting Drain Backfill BkIdle"
_NAME = attribute("Name", "<", 18, "Name")
_OPSYS = attribute("OpSys", "<", 10, "OpSys")
_ARCH = attribute("Arch", "<", 6, "Arch")
_STATE = attribute("State", "<", 9, "State")
_LOAD = _real("LoadAv", 6, "LoadAvg", 3)
_ACTIVITY_TIME = _since("ActvtyTime", "EnteredCurrentActivity")
_MACHINE = attribute("Machine", "<", 0, "Machine")
_SHORT_PLATFORM = Column(
    Layout("Platform", "<", 12), "Arch OpSys OpSysAndVer", lambda ad, _: _short_platform(ad)
)
_BY_ACTIVITY = _summary(
    "State Activity",
    lambda slot: slot.string("Activity"),
    _by_state("Owner Unclaimed Claimed Preempting Matched Drain Backfill BkIdle"),
)

SLOTS = View(
    "Machine",
    [
        _NAME,
        _OPSYS,
        _ARCH,
        _STATE,
        attribute("Activity", "<", 8, "Activity"),
        _LOAD,
        attribute("Mem  ", ">", 0, "Memory"),
        _ACTIVITY_TIME,
    ],
    _summary("Arch OpSys State", _platform, _by_state(_STATES)),
)

VIEWS = {
    "slot": SLOTS,
    "avail": SLOTS._replace(constraint='State == "Unclaimed" && Cpus > 0 && Memory > 0'),
    "claimed": View(
        "Machine",
        [
            _NAME,
            attribute("OpSys", "<", 11, "OpSys"),
            _ARCH,
            _LOAD,
            attribute("RemoteUser", "<", 20, "RemoteUser"),
            attribute("ClientMachine", "<", 0, "ClientMachine"),
        ],
        _summary(
            "Arch OpSys Mips KFlops LoadAvg",
            _platform,
            [
                (Layout("Machines", ">"), len),
                _sum("MIPS", 12, "Mips"),
                _sum("KFLOPS", 12, "KFlops"),
                (Layout("AvgLoadAvg", ">", 12), _mean_load),
            ],
        ),
        'State == "Claimed"',
    ),
    "state": View(
        "Machine",
        [
            _NAME,
            attribute("Cpu", ">", 0, "Cpus"),
            attribute("Mem ", ">", 5, "Memory"),
            _LOAD,
            Column(
                Layout("KbdIdle  ", ">", 11),
                "KeyboardIdle",
                lambda slot, now: duration(slot.number("KeyboardIdle", -1, now=now)).lstrip(),
            ),
            _STATE,
            _since("StateTime", "EnteredCurrentState")._replace(layout=Layout("StateTime ", ">", 12)),
            attribute("Activ", "<", 0, "Activity"),
            _ACTIVITY_TIME._replace(layout=Layout("ActvtyTime", ">", 12)),
        ],
        _BY_ACTIVITY,
    ),
    "server": View(
        "Machine",
        [
            _NAME,
            attribute("OpSys", "<", 11, "OpSys"),
            _ARCH,
            _LOAD,
            attribute("Memory  ", ">", 0, "Memory"),
            attribute("Disk     ", ">", 0, "Disk"),
            attribute("Mips   ", ">", 0, "Mips", "[?????]"),
            attribute("KFlops   ", ">", 0, "KFlops", "[???????]"),
        ],
        _summary(
            "Arch OpSys State Memory Disk Mips KFlops",
            _platform,
            [
                (Layout("Machines", ">"), len),
                (Layout("Avail", ">"), _available),
                _sum("Memory", 11, "Memory"),
                _sum("Disk", 11, "Disk"),
                _sum("MIPS", 11, "Mips"),
                _sum("KFLOPS", 11, "KFlops"),
            ],
        ),
    ),
    "gpus": View(
        "Machine",
        [
            attribute("Name", "<", 0, "Name"),
            Column(Layout("ST", "<"), "State Activity", lambda slot, _: _state_letters(slot)),
            attribute("User", "<", 0, "RemoteUser", "_"),
            attribute("GPUs", ">", 0, "GPUs"),
            attribute("GPU-Memory", ">", 0, "GPUs_GlobalMemoryMb"),
            attribute("GPU-Name", "<", 0, "GPUs_DeviceName", "*"),
        ],
        _BY_ACTIVITY,
        "GPUs > 0 || (PartitionableSlot && TotalSlotGPUs > 0)",
    ),
    "compact": View(
        "Machine",
        [
            attribute("Machine", "<", 12, "Machine"),
            _SHORT_PLATFORM,
            attribute("Slots", ">", 0, "Slots")._replace(reads="PartitionableSlot DynamicSlot"),
            _real("Cpus", 0, "TotalCpus", 0),
            _real("Gpus", 0, "TotalGPUs", 0),
            _real("TotalGb", 8, "TotalMemory", 2, 1024),
            attribute("FreCpu", ">", 0, "FreeCpus")._replace(reads="Cpus"),
            _real("FreeGb ", 8, "FreeMemory", 2, 1024)._replace(reads="Memory"),
            _real("CpuLoad", 0, "CpuLoad", 2)._replace(reads="TotalLoadAvg"),
            attribute("ST", "<", 0, "Letters")._replace(reads="State Activity"),
            attribute("Jobs/Min", ">", 0, "JobsPerMinute")._replace(reads="RecentJobStarts"),
            attribute("MaxSlotGb", ">", 0, "LargestSlot")._replace(reads="Memory"),
        ],
        _summary("Arch OpSys OpSysAndVer State", _short_platform, _by_state(_STATES)),
        rows=_machines,
    ),
    "schedd": View(
        "Scheduler",
        [_NAME, _MACHINE, *(attribute(name, ">", 10, f"Total{name}", "0") for name in _JOB_COUNTS)],
        _summary(
            " ".join(f"Total{name}" for name in _JOB_COUNTS),
            lambda _: "",
            [_sum(f"Total{name}", 18, f"Total{name}") for name in _JOB_COUNTS],
        ),
    ),
    "run": View(
        "Scheduler",
        [
            _NAME,
            attribute("TotalJobs", ">", 0, "TotalJobAds"),
            attribute("Shadows", ">", 0, "TotalRunningJobs"),
        ],
        constraint="TotalRunningJobs > 0",
    ),
    "startd": View(
        "StartD",
        [
            attribute("Name", "<", 10, "Name"),
            _SHORT_PLATFORM,
            Column(Layout("Version", "<"), "CondorVersion", lambda ad, _: _release(ad)),
            _real("Cpus", 0, "TotalCpus", 0),
            Column(
                Layout("Memory", ">", 10),
                "TotalMemory",
                lambda ad, _: f"{ad.number('TotalMemory') / 1024:.1f} GB",
            ),
            _real("GPUs", 0, "TotalGPUs", 0),
            _since("Uptime", "DaemonStartTime"),
        ],
    ),
    "submitters": View(
        "Submitter",
        [_NAME, _MACHINE, *(attribute(name, ">", 10, name, "0") for name in _JOB_COUNTS)],
        _summary(
            " ".join(_JOB_COUNTS),
            lambda ad: ad.string("Name"),
            [_sum(n, 10, n) for n in _JOB_COUNTS],
            width=0,
        ),
    ),
    "negotiator": View(
        "Negotiator",
        [
            _NAME,
            Column(Layout("LastCycleEnd", ">"), f"{_CYCLE}End0", _cycle_end),
            _real("(Sec)", 0, f"{_CYCLE}Duration0", 0),
            attribute("Slots", ">", 7, f"{_CYCLE}TotalSlots0"),
            attribute("Submitrs", ">", 0, f"{_CYCLE}ActiveSubmitterCount0"),
            attribute("Schedds", ">", 0, f"{_CYCLE}NumSchedulers0"),
            attribute("Jobs", ">", 7, f"{_CYCLE}NumJobsConsidered0"),
            attribute("Matches", ">", 0, f"{_CYCLE}Matches0"),
            attribute("Rejections", ">", 0, f"{_CYCLE}Rejections0"),
        ],
    ),
    "collector": View(
        "Collector",
        [_NAME, _MACHINE, *(attribute(n, ">", 10, n) for n in ("RunningJobs", "IdleJobs", "HostsTotal"))],
    ),
    "any": View(
        "",
        [
            attribute("MyType", "<", 18, "MyType"),
            attribute("TargetType", "<", 18, "TargetType", "None"),
            _NAME,
        ],
    ),
}
"""The views, by the flag that asks for each."""
