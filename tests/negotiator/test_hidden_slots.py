"""The analysis names the knob that keeps the negotiator from seeing a slot or a job."""

import pytest

from condorlet.model.outcomes import Exit
from condorlet.proto.common_pb2 import JobId
from support.simulated import Simulated


def analysis(config, lines=""):
    with Simulated(config, nodes=2) as pool:
        return pool.client.analyze(JobId(cluster=pool.submit(lines, Exit(0))))


@pytest.mark.parametrize(("constraint", "hopeless"), [("Rack == 7", True), ("time() > 4000000000", False)])
def test_a_constraint_that_hides_every_slot_is_named(constraint, hopeless):
    found = analysis(f"NEGOTIATOR_SLOT_CONSTRAINT = {constraint}")
    said = (
        f"NEGOTIATOR_SLOT_CONSTRAINT = {constraint} (<config>:1) hides every slot: slot1@node1, slot1@node2."
    )
    assert (said in found.summary, found.hopeless) == (True, hopeless)


def test_a_constraint_that_hides_the_slot_that_would_fit_is_named():
    found = analysis('NEGOTIATOR_SLOT_CONSTRAINT = Machine == "node1"', 'requirements = Machine == "node2"')
    assert "(<config>:1) hides slot1@node2." in found.summary
    assert found.hopeless


def test_a_constraint_that_leaves_out_the_job_is_named():
    found = analysis("NEGOTIATOR_JOB_CONSTRAINT = false")
    assert "NEGOTIATOR_JOB_CONSTRAINT = false (<config>:1)" in found.summary
