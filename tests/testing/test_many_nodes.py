"""A simulated node is no process, so a simulated pool may have far more of them."""

import pytest

from condorlet import Pool
from condorlet.errors import InputError
from condorlet.model.outcomes import Exit


def test_a_simulated_pool_may_have_more_nodes_than_a_real_one():
    with Pool(engine="simulated", nodes=257) as pool:
        commands = {"executable": "/bin/true", "requirements": 'Machine == "node257"'}
        (job,) = pool.submit(commands, outcomes=[Exit(0)])
        assert job.ad["LastRemoteHost"].endswith("@node257")


@pytest.mark.parametrize(("engine", "nodes", "most"), [("ray", 257, "256"), ("simulated", 5001, "5,000")])
def test_too_many_nodes_are_refused_with_the_engines_limit(engine, nodes, most):
    with pytest.raises(InputError, match=f"1 to {most} nodes"):
        Pool(engine=engine, nodes=nodes)
