"""The `condor_pool` fixture and marker. pytest loads this for every project, so its imports are lazy."""

from __future__ import annotations

import contextlib
import re
import shutil
import zlib
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from condorlet.testing import Pool
    from condorlet.testing.pool import FixturePool

_POOL: pytest.StashKey[FixturePool] = pytest.StashKey()
_SETTINGS = ("nodes", "config", "engine", "seed", "bindings", "fit")
_NO_BINDINGS = re.compile(r"ModuleNotFoundError: No module named '(htcondor2?|classad2?)'")
_STAND_INS = """\
condorlet has a stand-in for {}, which is there only when it is asked for.
  For the whole run, put this in pytest's ini file: condor_bindings = true
  For one test, import it inside the test, under @pytest.mark.condor_pool(bindings=True)"""


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("condorlet").addoption(
        "--condor-engine",
        choices=("ray", "simulated", "htcondor"),
        default="ray",
        help="What runs the condor_pool fixture's pools, unless a marker says (default: ray). "
        "htcondor is the pool that your condor_* commands reach.",
    )
    parser.getgroup("condorlet").addoption(
        "--condor-patience",
        type=float,
        default=600,
        metavar="SECONDS",
        help="How much longer each wait may last on the htcondor engine (default: 600).",
    )
    parser.getgroup("condorlet").addoption(
        "--condor-logs",
        metavar="DIR",
        help="Keep the logs of each failed test's pool in a folder under this one.",
    )
    parser.addini(
        "condor_bindings",
        "Make htcondor2 and classad2 condorlet's stand-ins for the whole run, collection included.",
        type="bool",
        default=False,
    )


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    if early_config.getini("condor_bindings"):
        from condorlet.bindings import in_front

        stack = contextlib.ExitStack()
        stack.enter_context(in_front())
        early_config.add_cleanup(stack.close)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "condor_pool(nodes=1, config='', engine='ray', seed=0, bindings=False, fit=False): "
        "the condor_pool fixture's settings.",
    )


def pytest_itemcollected(item: pytest.Item) -> None:
    """Give a pool to a test that asks for the stand-ins, or it would run on the real wheel unawares."""
    asked = (
        marker.kwargs["bindings"]
        for marker in item.iter_markers("condor_pool")
        if "bindings" in marker.kwargs
    )
    if isinstance(item, pytest.Function) and next(asked, False) and "condor_pool" not in item.fixturenames:
        item.fixturenames = [*item.fixturenames, "condor_pool"]  # a new list: parameters share the old one


@pytest.fixture(scope="session")
def _condor_ray() -> Iterator[None]:
    from condorlet.testing import keep_ray

    with keep_ray():
        yield


@pytest.fixture
def condor_pool(request: pytest.FixtureRequest, _condor_ray: None) -> Iterator[Pool]:
    """A clean HTCondor pool for this test alone. Set it up with `@pytest.mark.condor_pool(...)`."""
    from condorlet.errors import CondorletError
    from condorlet.testing.pool import FixturePool

    settings: dict[str, Any] = {"engine": request.config.getoption("condor_engine")}
    for marker in reversed(list(request.node.iter_markers("condor_pool"))):
        if marker.args or set(marker.kwargs).difference(_SETTINGS):
            pytest.fail(f"The condor_pool marker takes only the keywords {', '.join(_SETTINGS)}.", False)
        settings |= marker.kwargs
    # The ini file speaks for tests that never use the bindings too, and those can run on any pool.
    by_default = request.config.getini("condor_bindings") and settings["engine"] != "htcondor"
    wants_bindings = settings.pop("bindings", by_default)
    try:
        pool = FixturePool(
            request.path.parent, patience=request.config.getoption("condor_patience"), **settings
        )
    except CondorletError as error:
        raise pytest.fail.Exception(f"The pool cannot start: {error}", pytrace=False) from None
    with pool, pool.bindings() if wants_bindings else contextlib.nullcontext():
        request.node.stash[_POOL] = pool
        yield pool
        del request.node.stash[_POOL]


@pytest.hookimpl(hookwrapper=True)  # the older form, so that an older pytest can still load us
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
    report: pytest.TestReport = (yield).get_result()
    _offer_stand_ins(report)
    if report.skipped and isinstance(report.longrepr, tuple) and '"htcondor" engine' in report.longrepr[2]:
        # pytest would give a place in its own code, as for any unittest.SkipTest.
        report.longrepr = str(item.path), (item.location[1] or 0) + 1, report.longrepr[2]
    if report.failed and (pool := item.stash.get(_POOL, None)):
        parts = [_explanation(pool, str(call.excinfo.value) if call.excinfo else ""), _keep_logs(pool, item)]
        if text := "\n\n".join(filter(None, parts)):
            report.sections.append(("condor_pool", text))


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report() -> Generator[None, Any, None]:
    _offer_stand_ins((yield).get_result())


def _offer_stand_ins(report: pytest.TestReport | pytest.CollectReport) -> None:
    if report.failed and (missing := _NO_BINDINGS.search(report.longreprtext)):
        report.sections.append(("condorlet", _STAND_INS.format(missing[1])))


def _explanation(pool: FixturePool, failure: str) -> str:
    from condorlet.errors import CondorletError

    try:
        return pool.explain_beyond(failure)
    except CondorletError as error:
        return f"The pool cannot say what became of its jobs: {error}"


def _keep_logs(pool: FixturePool, item: pytest.Item) -> str:
    """Copy a failed test's logs, if --condor-logs asks for that. Returns a line that says where they are."""
    if not (root := item.config.getoption("condor_logs")):
        return ""
    # The checksum tells apart tests whose ids differ only in what a file's name cannot hold.
    name = re.sub(r"[^\w.-]+", "-", item.nodeid, flags=re.ASCII)[-120:].strip(".-")
    target = (
        item.config.invocation_params.dir / root / f"{name}-{zlib.crc32(ascii(item.nodeid).encode()):08x}"
    )
    try:
        shutil.rmtree(target, ignore_errors=True)  # an earlier run's
        target.mkdir(parents=True, exist_ok=True)
        pool.copy_logs(target)
        (target / "jobs.txt").write_text(_explanation(pool, "") + "\n", "utf-8", "backslashreplace")
    except OSError as error:
        return f"The pool's logs cannot be kept in {target}: {error.strerror or error}"
    return f"The pool's logs are in {target}"
