"""`htcondor` and `classad` are the wheel's packages in one run of a test, and our stand-ins in the other."""

import importlib

import pytest

from condorlet.bindings.shadowing import in_front
from support.wheel import real


@pytest.fixture(autouse=True)
def _no_pool_of_the_users(monkeypatch, tmp_path):
    monkeypatch.setenv("CONDOR_CONFIG", "/dev/null")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def ours():
    with in_front():
        return importlib.import_module("htcondor2")


@pytest.fixture(params=["wheel", "stand-in"])
def htcondor(request):
    if request.param == "wheel":
        yield real("htcondor2")
    else:
        with in_front():
            yield importlib.import_module("htcondor2")


@pytest.fixture
def classad(htcondor):
    return htcondor.classad
