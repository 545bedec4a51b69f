"""The user's config inside a pool's, and what becomes of a faulty one, short of starting anything."""

import pytest

from condorlet.client.folder import PoolFolder
from condorlet.errors import InputError
from condorlet.pool.supervisor.launch import prepare
from support.pools import clean_environment, run_in_process


@pytest.fixture
def prepared(tmp_path):
    def prepared(text):
        (file := tmp_path / "site.conf").write_text(text)
        folder, said = PoolFolder(tmp_path / "pool"), []
        with prepare(folder, nodes=2, config=file, environ={}, warn=said.append) as pool:
            return pool, said

    return prepared


def test_config_root_is_the_folder_of_the_users_file(prepared, tmp_path):
    (tmp_path / "more").write_text("MEMORY = 5")
    pool, _ = prepared("LOCAL_CONFIG_FILE = $(CONFIG_ROOT)/more")
    assert (pool.config.get("CONFIG_ROOT"), pool.config.get("MEMORY")) == (str(tmp_path), "5")


def test_commands_read_the_pools_copy_only_while_the_users_file_is_gone(prepared, tmp_path):
    pool, _ = prepared("MEMORY = 777")
    environ = {"CONDOR_CONFIG": str(pool.folder.config)}
    (tmp_path / "site.conf").unlink()
    assert run_in_process(["condor_config_val", "MEMORY"], tmp_path, environ).stdout == "777\n"
    (tmp_path / "site.conf").write_text("MEMORY = 888")
    assert run_in_process(["condor_config_val", "MEMORY"], tmp_path, environ).stdout == "888\n"


@pytest.mark.parametrize("command", [["up", "--dir", "pool"], ["run", "job.sub"]])
@pytest.mark.parametrize("knob", ["MEMORY", "node2.MEMORY", "MAX_JOBS_RUNNING", "PRIORITY_HALFLIFE", "START"])
def test_a_fault_that_stops_a_daemon_is_said_once_before_ray_starts(tmp_path, monkeypatch, command, knob):
    monkeypatch.setattr("condorlet.pool.supervisor.launch.SupervisorProcess.__init__", None)
    (tmp_path / "site.conf").write_text(f"{knob} = 8GB\nFLOCK_TO = far\n")
    argv = ["condorlet", *command, "--nodes", 2, "--config", "site.conf"]
    done = run_in_process(argv, tmp_path, clean_environment())
    assert (done.returncode, done.stderr.count("site.conf:1:"), done.stderr.count("site.conf:2:")) == (
        1,
        1,
        1,
    )


@pytest.mark.parametrize(
    "lines",
    [
        "Site = Tier 2\nSTARTD_ATTRS = Site",
        "SLOT1_Site = Tier 2\nSLOT1_STARTD_ATTRS = Site",
        "WANT_HOLD_REASON = too big",
        "SYSTEM_PERIODIC_HOLD_REASON = too long\nSYSTEM_PERIODIC_HOLD = false",
        "SUBMIT_REQUIREMENT_A_REASON = no good\nSUBMIT_REQUIREMENT_A = true\nSUBMIT_REQUIREMENT_NAMES = A",
        "PREEMPTION_RANK = (\nNEGOTIATOR_CONSIDER_PREEMPTION = false",
        "GROUP_SORT_EXPR = (",
    ],
)
def test_a_malformed_knob_that_the_pool_can_do_without_is_only_named(prepared, lines):
    _, (said,) = prepared(lines)
    assert "site.conf:1: " in said and "is not a valid expression" in said


def test_a_malformed_knob_is_fatal_once_it_is_needed(prepared):
    with pytest.raises(InputError, match=r"site\.conf:1: GROUP_SORT_EXPR"):
        prepared("GROUP_SORT_EXPR = (\nGROUP_NAMES = a")
