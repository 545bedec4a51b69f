"""A real pool gives the answers that HTCondor gave.

Each scenario in scenarios/ drives a pool through the condor_* commands alone. The answers in recorded/
are HTCondor 25.14's. Two scenarios have several `queue` statements, which it no longer takes, and their
answers are 23.9's: `one_group_preempts_another` and `submit_flags_and_several_queue_statements`.
"""

import importlib
import json
from pathlib import Path

import pytest

HERE = Path(__file__).parent

SCENARIOS = {
    f"{path.stem}.{name}": function
    for path in sorted((HERE / "scenarios").glob("*.py"))
    for name, function in vars(importlib.import_module(f"acceptance.scenarios.{path.stem}")).items()
    if hasattr(function, "pool")
}
RECORDED = {
    f"{path.stem}.{name}": answer
    for path in (HERE / "recorded").iterdir()
    for name, answer in json.loads(path.read_text()).items()
}


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_pool_does_what_htcondor_did(name, start_pool):
    scenario = SCENARIOS[name]
    seen = scenario(start_pool(**scenario.pool))
    assert json.loads(json.dumps(seen)) == RECORDED[name]


def test_every_recording_has_its_scenario():
    assert set(RECORDED) == set(SCENARIOS)
