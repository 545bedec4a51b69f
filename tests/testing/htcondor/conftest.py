import os
from unittest import mock

import pytest


@pytest.fixture(scope="session")
def _outside(request, tmp_path_factory):
    """The environment of a pool that the kit knows nothing of.

    It is condorlet's own, unless `--condor-engine htcondor` asks for the one that the commands reach.
    """
    if request.config.getoption("condor_engine") == "htcondor":
        yield dict(os.environ)
        return
    from support.threaded import threaded_pool

    root = tmp_path_factory.mktemp("outside")
    with threaded_pool(root, "DAGMAN_USER_LOG_SCAN_INTERVAL = 0") as pool:
        path = f"{pool.folder.bin}{os.pathsep}{os.environ['PATH']}"
        yield pool.env | {"PATH": path, "XDG_CACHE_HOME": str(root / "cache")}


@pytest.fixture
def outside(_outside, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with mock.patch.dict(os.environ, _outside, clear=True):
        yield
