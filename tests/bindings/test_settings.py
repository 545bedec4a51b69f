"""`param` and the other settings of one process, with the wheel as the oracle."""

import os

import pytest

from condorlet.bindings.knobs import _table
from support.wheel import real

OF_THE_MACHINE = (
    "HOST",
    "DOMAIN",
    "NETWORK_NAME",
    "_CPUS",
    "MAX_JOBS_RUNNING",
    "CHECKPOINT",
    "_EXE",
    "_HELPER",
)


@pytest.fixture(autouse=True)
def _reloaded(ours):
    theirs = real("htcondor2")
    yield
    os.environ["CONDOR_CONFIG"] = "/dev/null"
    for package in (ours, theirs):
        package.set_subsystem("TOOL", package.SubsystemType.Tool)
        package.reload_config()
        package.reload_config_usermaps()


def test_knobs_have_the_wheels_types_and_defaults(ours):
    theirs = {
        name: text.strip() if isinstance(text, str) else text
        for name, text in real("htcondor2").param.items()
    }
    del theirs["PYTHON3_VERSION_MINOR"], theirs["ENABLE_CLASSAD_CACHING"]  # the wheel sets these for itself
    ours.reload_config()
    mine = dict(ours.param)
    assert {name for name, value in theirs.items() if type(value) is not str or "DAGMAN_" in name} <= set(
        mine
    )
    assert [name for name in theirs.keys() & mine if type(mine[name]) is not type(theirs[name])] == []
    listed = [
        name for name in theirs if name.lower() in _table() and not any(map(name.count, OF_THE_MACHINE))
    ]
    assert {name: (mine.get(name), theirs[name]) for name in listed if mine.get(name) != theirs[name]} == {}


def test_a_value_is_evaluated_as_its_knobs_type(htcondor):
    param = htcondor.param
    param.update(DAGMAN_VERBOSITY="2 + 2", DAGMAN_ABORT_DUPLICATES="0", PRIORITY_HALFLIFE="5", MINE="true")
    names = ("dagman_verbosity", "DAGMAN_ABORT_DUPLICATES", "PRIORITY_HALFLIFE", "MINE")
    assert [repr(param[name]) for name in names] == ["4", "False", "5.0", "'true'"]
    del param["DAGMAN_VERBOSITY"], param["DAGMAN_ON_EXIT_REMOVE"]
    assert (param["DAGMAN_VERBOSITY"], "DAGMAN_ON_EXIT_REMOVE" in param) == (3, False)


@pytest.mark.filterwarnings("ignore:As in HTCondor, root_config_file")
def test_reload_config_follows_the_environment_and_the_subsystem_and_no_argument(htcondor, tmp_path):
    (file := tmp_path / "config").write_text("SITE = plain\nSCHEDD.SITE = schedd's")
    htcondor.reload_config(str(file))
    assert "SITE" not in htcondor.param
    os.environ["CONDOR_CONFIG"] = str(file)
    htcondor.reload_config()
    assert htcondor.param["SITE"] == "plain"
    htcondor.set_subsystem("SCHEDD", htcondor.SubsystemType.Schedd)
    htcondor.reload_config()
    assert htcondor.param["SITE"] == "schedd's"


def test_user_maps_come_from_the_config_or_from_a_file(ours, tmp_path):
    ours.param.update(TOOL_CLASSAD_USER_MAP_NAMES="one", CLASSAD_USER_MAPDATA_one="* ann red")
    ours.reload_config_usermaps()
    (tmp_path / "map").write_text("* ann blue\n")
    ours.load_a_config_usermap_file("two", "map")
    assert ours.classad.ExprTree('strcat(userMap("one", "ann"), userMap("two", "ann"))').eval() == "redblue"
    with pytest.raises(ours.HTCondorException, match="absent"):
        ours.load_a_config_usermap_file("two", "absent")


def test_log_writes_only_once_it_is_enabled(ours, capsys):
    ours.log(ours.LogLevel.Always, "early")
    ours.enable_debug()
    ours.log(ours.LogLevel.Always | ours.LogLevel.NoHeader, "seen")
    ours.log(ours.LogLevel.FullDebug, "too fine")
    ours.disable_debug()
    ours.log(ours.LogLevel.Always, "late")
    assert capsys.readouterr().err == "seen\n"


def test_from_dag_takes_each_option_that_is_listed(ours, capsys, tmp_path):
    ours.Submit.from_dag_options()
    (tmp_path / "flow.dag").write_text("JOB a a.sub NOOP")
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["MaxIdle", ":", "(integer)"] in [line[:3] for line in lines]
    for name, *_ in lines:
        try:
            ours.Submit.from_dag("flow.dag", {"force": True, name: 1})
        except ours.HTCondorException as error:
            assert "no DAG option" not in str(error)
