"""A site's config starts as it does on HTCondor, and its say over jobs' attributes holds."""

import pytest

from condorlet.errors import CondorletError
from condorlet.lang.config import from_text
from condorlet.lang.config.problems import find_problems
from condorlet.model.outcomes import Exit
from support.simulated import Simulated


@pytest.mark.parametrize(
    "config",
    [
        "SYSTEM_PERIODIC_HOLD = $(JobStatus != 3) && (RequestCpus > 64)",
        "SYSTEM_PERIODIC_REMOVE_A = )\nSYSTEM_PERIODIC_REMOVE_NAMES = A",
        "SUBMIT_REQUIREMENT_A = ((\nSUBMIT_REQUIREMENT_NAMES = A",
        "JOB_TRANSFORM_A @=end\nREQUIREMENTS false\nFROB x\n@end\nJOB_TRANSFORM_NAMES = A",
        "CLASSAD_USER_MAPFILE_Teams = /no/such/map\nSCHEDD_CLASSAD_USER_MAP_NAMES = Teams",
        *(f"{knob} = ((" for knob in ("PREEMPT", "WANT_HOLD", "RANK", "SUSPEND", "MAXJOBRETIREMENTTIME")),
    ],
)
def test_a_malformed_rule_or_a_missing_map_is_named_and_stops_no_job(config):
    (problem,) = find_problems(from_text(config, "f"))
    assert problem.startswith("f:1: ")
    with Simulated(config) as pool:
        assert pool.values(pool.submit("", Exit(0)), "JobStatus") == [4]


def test_the_sound_rules_beside_a_malformed_one_apply():
    config = """
        SYSTEM_PERIODIC_HOLD_NAMES = A B
        SYSTEM_PERIODIC_HOLD_A = )
        SYSTEM_PERIODIC_HOLD_B = Bad
        SYSTEM_PERIODIC_HOLD_B_SUBCODE = ((
    """
    with Simulated(config) as pool:
        job = pool.submit("+Bad = true", Exit(0))
        assert pool.values(job, "JobStatus", "HoldReasonCode", "HoldReasonSubCode") == [5, 26, 0]


def test_a_malformed_transform_refuses_the_jobs_that_it_is_for():
    with Simulated("JOB_TRANSFORM_NAMES = A\nJOB_TRANSFORM_A = FROB x") as pool:
        with pytest.raises(CondorletError, match='"FROB x" is not a transform command'):
            pool.submit("", Exit(0))
        assert pool.queue() == []
