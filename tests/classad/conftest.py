import pytest

from support.classad.oracle import Oracle


@pytest.fixture(scope="session")
def oracle():
    oracle = Oracle()
    imported, shipped, _ = oracle.ask("origin")
    assert imported == shipped, "the oracle must be HTCondor's own classad2, not our stand-in"
    yield oracle
    oracle.close()
