"""Reading knobs: sources, prefixes, types and defaults."""

import os
import socket

import pytest

from condorlet.classad import parse
from condorlet.errors import InputError, Place
from condorlet.lang.config import from_text, host_limits, load
from condorlet.lang.config.defaults import DEFAULTS
from condorlet.lang.config.problems import find_problems


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return folder / next(iter(files))


def test_get_expands_and_raw_does_not():
    config = from_text("A = 2 * $(HOUR)\nE =\nHollow = $(E)")
    assert (config.get("a"), config.raw("a")) == ("2 * 3600", "2 * $(HOUR)")
    assert [config.get(name) for name in ("E", "Hollow", "Absent")] == [None, None, None]


def test_typed_values_are_evaluated():
    config = from_text("I = 4 * 1024\nR = 7.9\nB = 2 > 1\nF = FALSE\nW = a,b  c,\nX = Memory > $(I)")
    assert (config.integer("I"), config.integer("R"), config.number("R")) == (4096, 7, 7.9)
    assert (config.boolean("B"), config.boolean("F")) == (True, False)
    assert config.words("W") == ["a", "b", "c"]
    assert (config.expr("X"), config.expr("Absent")) == (parse("Memory > 4 * 1024"), None)


def test_the_built_in_default_beats_the_callers_even_when_the_knob_is_emptied():
    config = from_text("CLAIM_WORKLIFE =")
    assert (config.integer("CLAIM_WORKLIFE", 5), config.integer("Absent", 5)) == (1200, 5)
    with pytest.raises(InputError, match="Absent needs a value"):
        config.integer("Absent")


@pytest.mark.parametrize(
    ("value", "read", "message"),
    [
        ("16 GB", "integer", "takes no unit"),
        ("4 # cores", "integer", "starts a comment only at the start"),
        ('real("INF")', "number", "must be a number"),
        ("yes", "boolean", "must be true or false"),
        ("(a", "expr", "not a valid expression"),
    ],
)
def test_a_malformed_knob_fails_only_when_read_and_names_its_line(value, read, message):
    config = from_text(f"\nK = {value}", "site.conf")
    with pytest.raises(InputError, match=message) as caught:
        getattr(config, read)("K")
    assert caught.value.place == Place("site.conf", 2)


def test_a_nodes_prefix_beats_the_subsystems_also_inside_other_values():
    config = from_text("node2.A = node\nSTARTD.A = startd\nA = plain\nB = $(A)")
    views = [
        config,
        config.scoped("SCHEDD"),
        config.scoped("STARTD", "node1"),
        config.scoped("startd", "NODE2"),
    ]
    assert [view.get("B") for view in views] == ["plain", "plain", "startd", "node"]
    assert views[3].place("A") == Place("<config>", 1)


def test_a_prefixed_knob_builds_on_the_value_until_then():
    config = from_text("A = 1\nSTARTD.A = $(A) 2\nnode2.A = $(A) 3\nnode2.START = $(START) && Ok")
    node = config.scoped("STARTD", "node2")
    assert (node.get("A"), node.get("START")) == ("1 2 3", "True && Ok")


def test_each_daemon_takes_its_own_branches_and_includes(tmp_path):
    files = {"main": "if $(IsStartd)\ninclude ifexist : $(HOSTNAME).conf\nendif", "node2.conf": "A = 2"}
    config = load(write(tmp_path, files), {}).with_values({"HOSTNAME": "node2"})
    assert (config.get("A"), config.scoped("STARTD", "node2").get("A")) == (None, "2")


def test_a_loaded_config_does_not_change_with_its_files(tmp_path):
    config = load(write(tmp_path, {"main": "include : more", "more": "A = 1"}), {})
    write(tmp_path, {"main": "", "more": "A = 2"})
    assert config.scoped("SCHEDD").get("A") == "1"


def test_with_values_beats_the_file_and_feeds_other_knobs():
    config = from_text("STARTD.FULL_HOSTNAME = other").with_values({"FULL_HOSTNAME": "node1"})
    assert config.scoped("STARTD").get("UID_DOMAIN") == "node1"


def test_names_are_as_spelt_with_prefixes_resolved():
    text = "STARTD.MACHINE_RESOURCE_Bats = 1\nSCHEDD.Mine = 1\nGROUP_QUOTA_a.b = 1\nstart = false"
    names = from_text(text).scoped("STARTD").names()
    assert {"MACHINE_RESOURCE_Bats", "GROUP_QUOTA_a.b", "START", "ARCH"} <= set(names)
    assert not {"Mine", "SCHEDD.Mine", "start"} & set(names)


def test_sources_are_read_folder_first_then_local_files_then_the_environment(tmp_path):
    files = {
        "main": "LOCAL_CONFIG_FILE = local\nLOCAL_CONFIG_DIR = $(CONFIG_ROOT)/d\nA = main",
        "d/20": "A = $(A) 20",
        "d/10": "A = $(A) 10",
        "d/10~": "A = backup",
        "local": "A = $(A) local\nLOCAL_CONFIG_FILE = $(LOCAL_CONFIG_FILE), last",
        "last": "A = $(A) last",
    }
    config = load(write(tmp_path, files), {"_condor_a": "$(A) env", "CONDOR_A": "no"})
    assert config.get("A") == "main 10 20 local last env"
    assert config.place("A") == Place("<Environment>")


def test_a_missing_local_file_is_an_error_unless_it_is_optional(tmp_path):
    with pytest.raises(InputError, match="main:1: cannot read absent"):
        load(write(tmp_path, {"main": "LOCAL_CONFIG_FILE = absent"}), {})
    assert find_problems(from_text("LOCAL_CONFIG_FILE = absent\nREQUIRE_LOCAL_CONFIG_FILE = false")) == []


def test_a_random_value_is_drawn_once_for_each_node():
    config = from_text("R = $RANDOM_INTEGER(1,1000000000)")
    node = config.scoped("STARTD", "node1")
    assert node.get("R") == node.get("R") == config.scoped("STARTD", "node1").get("R")
    assert node.get("R") != config.scoped("STARTD", "node2").get("R")


def test_every_built_in_value_expands_without_the_network(monkeypatch):
    for name in ("socket", "getaddrinfo", "gethostbyname", "gethostbyaddr", "getfqdn"):
        monkeypatch.delattr(socket, name)
    config = load(None, {})
    assert [name for name in config.names() if not config.get(name)] == ["ETC", "COLLECTOR_HOST"]
    assert config.get("FULL_HOSTNAME") == os.uname().nodename
    assert config.integer("NUM_CPUS") == host_limits.cpus()
    assert config.place("START") is None


def test_a_pool_inside_a_batch_job_detects_only_its_share_of_cpus(monkeypatch):
    monkeypatch.setattr(host_limits, "cpus", lambda: 64)
    assert load(None, {"SLURM_CPUS_ON_NODE": "8", "OMP_THREAD_LIMIT": "junk"}).integer("NUM_CPUS") == 8


def test_every_default_is_a_well_formed_value_of_its_knob():
    assert find_problems(from_text("".join(f"{name} = {value}\n" for name, value in DEFAULTS.values()))) == []
