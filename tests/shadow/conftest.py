import pytest

from support import people

CONFIG = """
    CONDORLET_MAX_SPOOL_MB_PER_OWNER = 1
    SYSTEM_PERIODIC_REMOVE = Unwanted && ResultsWaiting
    node1.Flavour = "mint"
    STARTD_ATTRS = Flavour
"""


@pytest.fixture(scope="module")
def _lab(tmp_path_factory):
    with people.lab(tmp_path_factory.mktemp("head"), CONFIG) as lab:
        yield lab


@pytest.fixture
def lab(_lab):
    """Every test also shows that the spool is empty once its jobs are gone."""
    yield _lab
    _lab.head.run("condor_rm", "-all", check=False)
    _lab.head.run("condor_rm", "-forcex", *_lab.head.queue("ClusterId"), check=False)
    _lab.head.until(lambda: not _lab.head.queue("ProcId") and not list(_lab.spool.glob("*/*")))


@pytest.fixture
def ann(lab, tmp_path):
    return lab.person(tmp_path / "ann", people.ANN)


@pytest.fixture
def away(ann):
    """Ann, whose machine goes to sleep as soon as she has submitted."""
    ann.is_asleep = True
    return ann
