"""What the tests that need root and several hosts share."""

import sys
from functools import partial
from pathlib import Path

import pytest

# `support` is a namespace package: this adds our modules to those of tests/support.
sys.path.append(str(Path(__file__).parent))

from support.image import build
from support.lab import Lab, why_not


@pytest.fixture
def lab(tmp_path):
    with Lab(tmp_path) as made:
        yield made


@pytest.fixture(scope="session")
def image():
    if reason := why_not():
        pytest.skip(reason)
    return build()


@pytest.fixture
def figure(record_property):
    """Call it with a line for the end of the report."""
    return partial(record_property, "figure")


def pytest_terminal_summary(terminalreporter):
    passed = terminalreporter.stats.get("passed", [])
    if lines := [line for report in passed for name, line in report.user_properties if name == "figure"]:
        terminalreporter.section("figures")
        terminalreporter.write_line("\n".join(lines))
