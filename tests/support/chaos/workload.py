"""Random pools and jobs for the chaos harness. Every job fits every node, and ends if it is released."""

from typing import NamedTuple

from condorlet.model.outcomes import Evicted, Exit, Held, NodeLost, Runs, Signal, Uses

OWNERS = ("ann", "bob")
LICENCES = 2

_POLICIES = [
    'RANK = (Owner == "bob") * 10\nALLOW_PSLOT_PREEMPTION = true',
    # With plain `true`, two users would take one slot from each other for ever.
    "PREEMPTION_REQUIREMENTS = TARGET.NumJobStarts < 3\nALLOW_PSLOT_PREEMPTION = true",
    "MAXJOBRETIREMENTTIME = 4",
    "CLAIM_WORKLIFE = 3",
    "WANT_SUSPEND = true\nSUSPEND = TotalJobRunTime > 2 && TotalJobSuspendTime =?= undefined\n"
    "CONTINUE = time() - EnteredCurrentActivity > 3",
    "PREEMPT = TotalJobRunTime > 5 && TARGET.NumJobStarts == 0",
    "use POLICY : Hold_If_Memory_Exceeded",
]
_COMMANDS = [
    "max_retries = 2",
    "on_exit_hold = ExitCode =?= 1",
    "periodic_release = HoldReasonCode != 1 && time() - EnteredCurrentStatus > 20",
    "periodic_hold = JobStatus == 2 && NumJobStarts == 1 && time() - EnteredCurrentStatus > 6",
    "periodic_remove = NumJobStarts > 2",
    "max_materialize = 2",
    "max_idle = 1",
    "should_transfer_files = YES",
    "concurrency_limits = licence",
    "request_gpus = 1",
    "checkpoint_exit_code = 85",
    "hold = true",
]


class Site(NamedTuple):
    nodes: int
    config: str
    size: dict
    """Of each node, by resource."""
    most_cpus: int
    """That one slot can have."""


def site(chance, small):
    cpus, static = chance.choice((1, 2, 2, 4)), chance.random() < 0.35
    size = {"Cpus": cpus, "Memory": 2048 * cpus, "GPUs": cpus}
    lines = [
        f"NUM_CPUS = {cpus}\nMEMORY = {size['Memory']}\nLICENCE_LIMIT = {LICENCES}",
        f"MACHINE_RESOURCE_GPUs = {', '.join(f'GPU-{n}' for n in range(cpus))}",
        *(["use FEATURE : StaticSlots"] if static else []),
        *(policy for policy in _POLICIES if chance.random() < 0.3),
    ]
    return Site(
        chance.choice((1, 2) if small else (1, 2, 2, 3)),
        "\n".join(lines),
        size,
        1 if static else min(cpus, 2),
    )


def description(chance, site):
    lines = [
        f"request_cpus = {chance.randint(1, site.most_cpus)}",
        f"request_memory = {chance.choice((512, 2048, 'ifThenElse(NumJobStarts > 0, 2048, 512)'))}",
        f"job_lease_duration = {chance.choice((20, 20, 40, 2400))}",
        *(command for command in _COMMANDS if chance.random() < 0.2),
    ]
    return "\n".join(lines)


def outcomes(chance, small):
    mishaps = [Exit(1), Exit(85), Signal(11), Evicted(), NodeLost(), Held(13, 2), Held(12), Uses(memory="3G")]
    endings = [*chance.choices(mishaps, k=chance.choice((0, 0, 1) if small else (0, 0, 1, 1, 2))), Exit(0)]
    lengths = (0, 0, 0.02, 1, 8, 60, 3600)
    return [Runs(seconds=n, then=end) if (n := chance.choice(lengths)) else end for end in endings]


def edit(chance):
    return chance.choice(
        [
            {"JobPrio": chance.randint(-5, 5)},
            {"RequestMemory": chance.choice((256, 1024, 2048))},
            {"JobLeaseDuration": chance.choice((10, 20, 100))},
        ]
    )
