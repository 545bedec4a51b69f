"""A site's config starts as it does on HTCondor, and its say over jobs' attributes holds."""

import pytest

from condorlet.classad import ClassAd
from condorlet.errors import CondorletError
from condorlet.lang.config import from_text
from condorlet.lang.config.problems import find_problems
from condorlet.model.outcomes import Exit, Uses
from condorlet.runtime.rpc.callers import Caller, Level
from condorlet.schedd.queue.frozen import FrozenAttributes
from condorlet.schedd.requests.actions import check_editable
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
        assert (
            pool.ad(job)["HoldReason"]
            == "The system macro SYSTEM_PERIODIC_HOLD expression 'Bad' evaluated to TRUE"
        )


def test_a_malformed_transform_refuses_the_jobs_that_it_is_for():
    with Simulated("JOB_TRANSFORM_NAMES = A\nJOB_TRANSFORM_A = FROB x") as pool:
        with pytest.raises(CondorletError, match='"FROB x" is not a transform command'):
            pool.submit("", Exit(0))
        assert pool.queue() == []


FROZEN = "IMMUTABLE_JOB_ATTRS = Project, Absent\nPROTECTED_JOB_ATTRS = Tier\nSECURE_JOB_ATTRS = Vetted\n"


@pytest.mark.parametrize(
    ("name", "kind"),
    [("project", "immutable"), ("Absent", "immutable"), ("JobUniverse", "immutable"), ("Vetted", "secure")],
)
def test_not_even_an_administrator_edits_an_immutable_or_a_secure_attribute(name, kind):
    with Simulated(FROZEN) as pool:
        job = pool.submit("hold = true\n+Project = 1\n+Tier = 1", Exit(0))
        with pytest.raises(CondorletError, match=f'Update of {kind} attribute "{name}" is not allowed'):
            pool.edit(job, Tier="2", **{name: "2"})
        assert pool.values(job, "Project", "Tier") == [1, 1]
        pool.edit(job, Tier="2")
        assert pool.values(job, "Tier") == [2]


def test_a_protected_attribute_is_for_administrators():
    frozen = FrozenAttributes(from_text(FROZEN))
    with pytest.raises(CondorletError, match='Update of protected attribute "Tier" is not allowed'):
        check_editable(Caller("ann", Level.WRITE), ClassAd({"Tier": 2}), frozen)


@pytest.mark.parametrize(
    ("lines", "config"),
    [
        ("+Vetted = true", ""),
        ("+Vetted = $(Process)", ""),
        ("", "JOB_TRANSFORM_NAMES = T\nJOB_TRANSFORM_T = SET Vetted true"),
    ],
)
def test_a_submit_goes_without_a_secure_attribute_or_is_refused(lines, config):
    with Simulated(FROZEN + config) as pool:
        _, warnings = pool.client.submit(pool.describe(f"hold = true\n{lines}", 3), [Exit(0)])
        assert warnings == ["Vetted is a secure attribute, which only the schedd may set. It is left out."]
        assert [(job.get("Vetted"), job["TotalSubmitProcs"]) for job in pool.queue()] == [(None, 3)] * 3
    with Simulated(f"{FROZEN}{config}\nIGNORE_ATTEMPTS_TO_SET_SECURE_JOB_ATTRS = false") as pool:
        with pytest.raises(CondorletError, match="Vetted is a secure attribute"):
            pool.submit(lines, Exit(0))
        assert pool.queue() == []


def test_a_jobs_own_transform_cannot_raise_a_frozen_request():
    lines = "request_memory = 100\nretry_request_memory = 1000"
    with Simulated("PROTECTED_JOB_ATTRS = RequestMemory") as pool:
        job = pool.submit(lines, Uses(memory=500))
        assert pool.values(job, "JobStatus", "HoldReasonCode", "RequestMemory") == [5, 34, 100]


def test_a_submit_has_the_commands_of_the_schedd_and_not_those_of_its_own_config():
    with Simulated('SCHEDD.EXTENDED_SUBMIT_COMMANDS = Project = "string"') as pool:
        description = pool.describe("project = optics")
        description.extend("Project = error")
        ((job, _),), _ = pool.client.submit(description, [Exit(0)])
        assert pool.values(job, "Project") == ["optics"]


@pytest.mark.parametrize(
    ("knob", "name"),
    [("", "localhost"), ("LocalHost", "localhost"), ("ci", "ci@localhost"), ("ci@there", "ci@there")],
)
def test_the_schedds_name_gets_the_host_unless_it_has_an_at_sign(knob, name):
    with Simulated(f"SCHEDD_NAME = {knob}") as pool:
        (job,) = pool.values(pool.submit("", Exit(0)), "GlobalJobId")
    assert job.partition("#")[0] == name
