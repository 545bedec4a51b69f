import contextlib

import pytest

from support.own_ray import Machine


@pytest.fixture
def machine(tmp_path):
    """For the few tests that must start a Ray of their own."""
    with contextlib.closing(Machine(tmp_path)) as machine:
        yield machine
