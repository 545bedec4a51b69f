"""A real pool gives the answers that HTCondor gave.

Each scenario in scenarios/ drives a pool through the condor_* commands alone. The answers in recorded/
were recorded from HTCondor 23.9, running the same scenarios.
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


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_pool_does_what_htcondor_did(name, start_pool):
    scenario = SCENARIOS[name]
    seen = scenario(start_pool(**scenario.pool))
    assert json.loads(json.dumps(seen)) == json.loads((HERE / "recorded" / f"{name}.json").read_text())


def test_every_recording_has_its_scenario():
    assert {path.stem for path in (HERE / "recorded").iterdir()} == set(SCENARIOS)
