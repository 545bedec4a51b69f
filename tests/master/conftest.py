"""A user's own configuration with a LOCAL_DIR, and the shell in which `condorlet env` has been evaluated."""

import contextlib
import subprocess

import pytest

from support.master import Personal


@pytest.fixture
def personal(tmp_path):
    with contextlib.closing(Personal(tmp_path)) as made:
        yield made


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """One pool for a file's tests, each of which leaves its daemons on and its queue empty."""
    with contextlib.closing(Personal(tmp_path_factory.mktemp("master"))) as made:
        subprocess.run(["condor_master"], env=made.env, check=True)
        yield made
