import pytest

from condorlet.testing import Pool
from support.dags import SUBMIT, write


@pytest.fixture
def sim():
    with Pool(engine="simulated") as pool:
        yield pool
        assert not [record for record in pool._controls().engine.log if record.exc_info]


@pytest.fixture
def run(sim, tmp_path):
    """Submits a DAG's text to the simulated pool, with step.sub and any other files beside it."""

    def submit(text, outcomes=None, files=None, pool=sim, **options):
        write(tmp_path, {"step.sub": SUBMIT, "flow.dag": text, **(files or {})})
        return pool.submit_dag(tmp_path / "flow.dag", outcomes=outcomes or {}, **options)

    return submit
