"""What `up` says once about a configuration."""

import pytest

from condorlet.lang.config import from_text
from condorlet.lang.config.problems import find_problems


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("NUM_CPUS = four", 'f:1: NUM_CPUS must be a number, but is "four"'),
        ("node2.START = (a", "f:1: node2.START is not a valid expression"),
        ("if $(IsSchedd)\nSYSTEM_PERIODIC_HOLD_x = a b\nendif", "f:2: SYSTEM_PERIODIC_HOLD_x is not a valid"),
        ("GROUP_QUOTA_a.b = lots\nGROUP_NAMES = a, a.b", "f:1: GROUP_QUOTA_a.b must be a number"),
        ("GROUP_QUOTA_DYNAMIC_a = 0.5", "f:1: GROUP_QUOTA_DYNAMIC_a is ignored: a is not in GROUP_NAMES."),
        ("GROUP_NAMES = Chem\nGROUP_QUOTA_chme = 1", "chme is not in GROUP_NAMES. Did you mean Chem?"),
        ("GROUP_NAMES = a\nGROUP_AUTOREGROUP_a.b = true", "f:2: GROUP_AUTOREGROUP_a.b is ignored"),
        ("GROUP_QUOTA_ROUND_ROBIN_RATE = 1", "f:1: GROUP_QUOTA_ROUND_ROBIN_RATE is ignored"),
        ("STARTD_ATTRS = Site\nSite = Tier 2", "f:2: Site is not a valid expression"),
        ("START = $(A)\nA = $(START)", "f:2: START is defined in terms of itself: START -> A -> START"),
        ("just some words", 'f:1: "just some words" is ignored'),
        ("STARTD_ATTRS += Site", "To append, write STARTD_ATTRS = $(STARTD_ATTRS)"),
        ("START : true", 'f:1: START is set with ":"'),
        ("Site = \u201cx\u201d", "f:1: a LEFT DOUBLE QUOTATION MARK (U+201C) does not quote anything"),
        ("use POLICY : Nonesuch", 'f:1: "use POLICY : Nonesuch" is ignored'),
        ("use FEATURE : StartdCronOneShot(a, b)", "f:1: use FEATURE : StartdCronOneShot is ignored"),
        ("use FEATURE : GPUs", "f:1: MACHINE_RESOURCE_INVENTORY_GPUs is ignored"),
        ("SCHEDD_CRON_JOBLIST = a", "f:1: SCHEDD_CRON_JOBLIST is ignored"),
        ("NEGOTIATOR_USE_WEIGHTED_DEMAND = false", "f:1: NEGOTIATOR_USE_WEIGHTED_DEMAND is ignored"),
        ("ALLOW_SUBMIT_FROM_KNOWN_USERS_ONLY = true", "f:1: ALLOW_SUBMIT_FROM_KNOWN_USERS_ONLY is ignored"),
        ("IMMUTABLE_JOB_ATTRS = Project # ours", 'f:1: IMMUTABLE_JOB_ATTRS has "#", which is no attribute'),
        ("DENY_WRITE = bob@*", "f:1: DENY_WRITE is ignored"),
        ("CGROUP_LOW_MEMORY_LIMIT = 1000", "f:1: CGROUP_LOW_MEMORY_LIMIT is ignored"),
        ("SLOT_TYPE_2_STARTD_SLOT_ATTRS = State", "f:1: SLOT_TYPE_2_STARTD_SLOT_ATTRS is ignored"),
        ("GLOBAL_JOB_ID_WITH_TIME = false", "f:1: GLOBAL_JOB_ID_WITH_TIME is ignored"),
        ("OPSYS = WINDOWS", "f:1: OPSYS is ignored"),
        ("AUTO_USE_POLICY_Nonesuch = true", "f:1: AUTO_USE_POLICY_Nonesuch is ignored"),
        ("STARTER.STARTER_JOB_ENVIRONMENT = A=1", "there is no such daemon"),
        ("STARTD.node2.START = false", "Write node2.START"),
        ("LOCAL_CONFIG_DIR = /no/such/folder", "f:1: LOCAL_CONFIG_DIR /no/such/folder is skipped"),
        ("PREEMPTION_REQUIREMENT = true", "Did you mean PREEMPTION_REQUIREMENTS?"),
        ("JOB_TRANSFORM_NAMES = A", "f:1: JOB_TRANSFORM_NAMES has A, but JOB_TRANSFORM_A is not defined"),
        (
            "JOB_TRANSFORM_NAMES = A\nJOB_TRANSFORM_A = [ set_X = 1 ]",
            "f:2: JOB_TRANSFORM_A is in the bracketed",
        ),
        ("JOB_TRANSFORM_NAMES = A\nJOB_TRANSFORM_A = STE X 1", 'f:2: JOB_TRANSFORM_A: "STE X 1" is not a'),
        ("if $(IsStartd)\nerror : no nodes here\nendif", "f:2: no nodes here"),
    ],
)
def test_is_named_once_with_its_place(text, problem):
    (found,) = find_problems(from_text(text, "f"))
    assert problem in found


@pytest.mark.parametrize(
    "text",
    [
        "[section]\nMY_OWN = (not an expression\nTIME_LIMIT = JobStart + 5",
        "SEC_DEFAULT_AUTHENTICATION = REQUIRED\nALLOW_WRITE = *\nSCHEDD_DEBUG = D_FULLDEBUG\nLOG = /var/log",
        "use ROLE : Personal\nuse SECURITY : recommended_v24_0\nuse POLICY : Desktop",
        "USER_JOB_WRAPPER =\nCONSUMPTION_POLICY = False\nCLAIM_PARTITIONABLE_LEFTOVERS = false",
        "use FEATURE : GPUs\nMACHINE_RESOURCE_GPUs = GPU-a, GPU-b",
        "PREEMPTION_REQUIREMENT = true\nPREEMPTION_REQUIREMENTS = $(PREEMPTION_REQUIREMENT)",
        "NUM_CPUS = four\nNUM_CPUS = 4",
        "CLAIM_PARTITIONABLE_LEFTOVERS = True\nGLOBAL_JOB_ID_WITH_TIME = 1",
        "BENCHMARKS_JOBLIST = mips, kflops\nGROUP_QUOTA_MAX_ALLOCATION_ROUNDS = 3",
        "MOUNT_PRIVATE_DEV_SHM = FALSE\nGROUP_QUOTA_ROUND_ROBIN_RATE = 1e100\nAUTO_USE_POLICY_Nonesuch = no",
        "NEGOTIATOR.GROUP_NAMES = Lab\nGROUP_QUOTA_ALL = 8\nGROUP_QUOTA_lab = $(GROUP_QUOTA_ALL)",
    ],
)
def test_what_changes_no_outcome_is_passed_over(text):
    assert find_problems(from_text(text)) == []


def test_problems_come_in_the_files_order():
    problems = find_problems(from_text("MEMORY = x\n" + "\n" * 8 + "nonsense here\nNUM_CPUS = y", "f"))
    assert [problem.split(": ")[0] for problem in problems] == ["f:1", "f:10", "f:11"]


def test_a_knob_can_switch_a_template_on_for_one_daemon():
    config = from_text("AUTO_USE_POLICY_Desktop = $(IsStartd)")
    assert config.scoped("STARTD").get("START") == from_text("use POLICY : Desktop").get("START") != "True"
    assert config.get("START") == "True"
