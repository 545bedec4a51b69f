"""`use` templates, judged by what their policies decide."""

import pytest

from condorlet.classad import ClassAd
from condorlet.errors import InputError
from condorlet.lang.config import from_text
from condorlet.lang.config.problems import find_problems
from condorlet.lang.config.templates import TEMPLATES

SLOT = {"Memory": 1024, "Disk": 5000, "Cpus": 1, "Activity": "Busy", "EnteredCurrentActivity": 0}
JOB = {"JobUniverse": 5, "MemoryUsage": 10, "DiskUsage": 10, "JobState": "Running", "JobCurrentStartDate": 0}
ALL_HOLDS = """
    use POLICY : Hold_If_Memory_Exceeded, Hold_If_Disk_Exceeded
    use POLICY : Hold_If_Cpus_Exceeded, Hold_If_Runtime_Exceeds(2 * $(HOUR))
"""


def decide(text, knobs, now=60, slot=None, **job):
    config = from_text(text)
    mine, target = ClassAd(SLOT | (slot or {})), ClassAd(JOB | job)
    return [config.expr(knob).evaluate(mine, target, now) for knob in knobs.split()]


@pytest.mark.parametrize(
    ("change", "subcode", "reason"),
    [
        ({"MemoryUsage": 1025}, 102, "memory usage exceeded request_memory"),
        ({"DiskUsage": 5001}, 104, "disk usage exceeded allocated disk"),
        ({"CpusUsage": 1.9}, 101, "CPU usage exceeded request_cpus"),
        ({"now": 7201}, 103, "runtime exceeded maximum (2 * 3600 seconds)"),
    ],
)
def test_hold_templates_combine_and_each_gives_its_own_reason(change, subcode, reason):
    knobs = "PREEMPT WANT_HOLD WANT_HOLD_SUBCODE WANT_HOLD_REASON MaxJobRetirementTime"
    assert decide(ALL_HOLDS, knobs, **change) == [True, True, subcode, reason, -1]


def test_a_job_within_its_slot_is_left_alone_and_keeps_the_sites_retirement_time():
    text = "MaxJobRetirementTime = 600\n" + ALL_HOLDS
    assert decide(text, "PREEMPT WANT_HOLD MaxJobRetirementTime", MemoryUsage=1024) == [False, False, 600]


def test_a_preempt_template_keeps_the_sites_own_rule_and_holds_nothing():
    text = "PREEMPT = Rude =?= true\nuse POLICY : Preempt_If_Memory_Exceeded"
    assert decide(text, "PREEMPT", Rude=True) == decide(text, "PREEMPT", MemoryUsage=2000) == [True]
    assert from_text(text).get("WANT_HOLD") is None


def test_limit_job_runtimes_preempts_after_the_limit():
    text = "use POLICY : Limit_Job_Runtimes(100)"
    assert decide(text, "PREEMPT MaxJobRetirementTime", now=100) == [False, 220]
    assert decide(text, "PREEMPT", now=101) == [True]


@pytest.mark.parametrize("template", ["Desktop", "UWCS_Desktop", "Desktop_Idle"])
def test_a_desktop_starts_jobs_only_when_its_owner_is_away(template):
    quiet = {"LoadAvg": 0.0, "CondorLoadAvg": 0.0, "State": "Unclaimed"}
    text = f"use POLICY : {template}"
    assert decide(text, "START", slot=quiet | {"KeyboardIdle": 900}) == [False]
    assert decide(text, "START", slot=quiet | {"KeyboardIdle": 901}) == [True]


@pytest.mark.parametrize(("minute", "day", "runs"), [(600, 2, False), (1200, 2, True), (600, 6, True)])
def test_desktop_hours_keeps_jobs_out_of_the_working_week(minute, day, runs):
    slot = {"ClockMin": minute, "ClockDay": day}
    assert decide("use POLICY : Desktop_Hours(9, 17, 1, 5)", "START PREEMPT", slot=slot) == [runs, not runs]


@pytest.mark.parametrize(
    ("use", "number", "expected"),
    [
        ("PartitionableSlot", 1, ("100%", 1, True)),
        ("PartitionableSlot(2, cpus=4, memory=50%)", 2, ("cpus=4, memory=50%", 1, True)),
        ("StaticSlots", 1, (None, 6, False)),
        ("StaticSlots(3, 2, cpus=2)", 3, ("cpus=2", 2, False)),
    ],
)
def test_slot_templates(use, number, expected):
    config = from_text(f"use feature : {use}\nNUM_CPUS = 6")
    kind = f"SLOT_TYPE_{number}"
    count = config.integer(f"NUM_SLOTS_TYPE_{number}")
    assert (config.get(kind), count, config.boolean(f"{kind}_PARTITIONABLE")) == expected


def test_a_template_that_lacks_its_arguments_says_so():
    with pytest.raises(InputError, match="f:1: use POLICY : WANT_HOLD_IF needs these arguments"):
        from_text("use POLICY : Want_Hold_If(Rule)", "f")


@pytest.mark.parametrize(
    "use", [f"{category}:{name}" for category in TEMPLATES for name in TEMPLATES[category]]
)
def test_every_template_gives_well_formed_knobs(use):
    arguments = "(Rule, 7, a reason)" if use.endswith("_IF") else ""
    if "Usermap" in use or "AccountingGroup" in use:
        arguments = (
            "(Name, Owner, map)"
            if "SetJob" in use
            else "(map, /dev/null)"
            if "File" in use
            else "(/dev/null)"
        )
    problems = find_problems(from_text(f"Rule = Memory > 1\nuse {use}{arguments}"))
    assert [problem for problem in problems if " is ignored: condorlet " not in problem] == []
