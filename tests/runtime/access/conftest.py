import contextlib

import pytest

from support.access import Doorman, Person
from support.shared import Head


@pytest.fixture
def door(tmp_path):
    with Doorman(tmp_path / "secrets").on_duty() as door:
        yield door


@pytest.fixture
def other_door(tmp_path):
    with Doorman(tmp_path / "other secrets").on_duty() as door:
        yield door


@pytest.fixture
def ann(tmp_path):
    return Person(tmp_path / "ann")


@pytest.fixture(scope="module")
def lab(ray_host, tmp_path_factory):
    """A real head, and a worker named alpha."""
    with contextlib.closing(
        Head(ray_host, tmp_path_factory.mktemp("lab"), "MAX_JOBS_PER_OWNER = 77")
    ) as head:
        head.up()
        head.join("alpha", "RACK = row $(ROW)\nROW = 3\nHALF = Cpus / 2")
        head.until(lambda: head.status("Machine"))
        yield head


@pytest.fixture
def person(lab, tmp_path):
    """`person(name, *flags of condor_token_create)` has logged in to the lab."""

    def make(name, *flags):
        made = Person(tmp_path / "people" / name)
        made.login(lab.run("condor_token_create", "-identity", name, *flags).stdout)
        return made

    return make
