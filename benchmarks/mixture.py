"""A queue and a pool in which people have written different things, for the `matching` part."""

import itertools
from collections.abc import Iterator

from condorlet.model.job_terms import MEMORY_USAGE

REQUIREMENTS = (
    "",
    'TARGET.Machine != "node7" && TARGET.Cpus >= 2',
    'stringListMember("python3", TARGET.Software) && TARGET.HasScratch =?= true',
    'regexp("^node[0-9]*[0-7]$", TARGET.Machine)',
    "ifThenElse(NumJobStarts > 0, TARGET.Machine =!= LastMachine, TARGET.Rack < 8)",
    '(TARGET.Site == "north" || TARGET.Site == "south") && TARGET.IsDraining =!= true',
    "TARGET.HasAvx512 || TARGET.Memory >= 2 * RequestMemory",
    "member(TARGET.Rack, {1, 2, 3, 5, 6, 8, 9}) && (isUndefined(Retires) || Retires > time() + 3600)",
)
REQUESTS = (
    "",
    "request_memory = 2G\nrequest_disk = 1G",
    "request_memory = 1024 * pow(2, NumJobStarts)\nrequest_cpus = 2",
    "request_memory = ifThenElse(MemoryUsage =!= undefined, MemoryUsage * 3 / 2, 3000)",
    "request_memory = max({2048, (MemoryUsage ?: 0) * 1.25})\nrequest_disk = 100M",
    "request_memory = 20000 + 500 * RequestCpus\nrequest_cpus = 4",
    "request_memory = NumJobStarts == 0 ? 4096 : 8192\nshould_transfer_files = yes",
)
RANKS = ("", "TARGET.Memory", 'TARGET.Site == "north"', "-TARGET.Rack", "TARGET.Cpus * 10 + TARGET.Rack")
EXTRAS = ('+Project = "genome"', "", '+Project = "optics"\n+MaxHours = 12', "+MaxHours = 0.5", "")
HAS_RUN = {
    "NumJobStarts": 1,
    "ResidentSetSize": 1_500_000,
    "MemoryUsage": MEMORY_USAGE,
    "LastMachine": "node3",
}
"""What every third job has gained from an earlier attempt."""
STARTS = (
    "true",
    'stringListMember(TARGET.Owner, "ann, bob, cy") || TARGET.Project =?= "genome"',
    "ifThenElse(isUndefined(TARGET.MaxHours), true, TARGET.MaxHours <= 24)",
    'regexp("^(genome|optics)$", TARGET.Project ?: "none") || TARGET.RequestCpus <= 2',
    "KeyboardIdle > 15 * 60 && (LoadAvg - CondorLoadAvg) <= 0.3",
)


def jobs(count: int) -> Iterator[str]:
    """Submit commands. Each of the first 56 jobs has its own pair of requirements and requests."""
    parts = zip(*map(itertools.cycle, (REQUIREMENTS, REQUESTS, RANKS, EXTRAS)), strict=False)
    for requirements, requests, rank, extras in itertools.islice(parts, count):
        lines = [
            requirements and f"requirements = {requirements}",
            requests,
            rank and f"rank = {rank}",
            extras,
        ]
        yield "\n".join(lines)


def site_attributes(number: int) -> dict[str, bool | int | str]:
    """What an admin has added to a slot. As in most pools, not every slot has every attribute."""
    attributes: dict[str, bool | int | str] = {
        "DaemonStartTime": 0,  # so that the keyboard is idle by any clock
        "Site": ("north", "south", "west")[number % 3],
        "Software": "gcc, python3, R" if number % 5 else "gcc, matlab",
    }
    if number % 4:
        attributes["HasScratch"] = True
    if number % 2:
        attributes["HasAvx512"] = number % 3 == 0
    if number % 7 == 0:
        attributes["Retires"] = 2_000_000_000
    return attributes
