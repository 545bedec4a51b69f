"""What works before any pool has started, and the configurations that condor_master refuses."""

import os
import subprocess
from pathlib import Path

import pytest

from condorlet.client.folder import local_dir
from condorlet.client.folder.manifest import HEAD, WORKER, Manifest, read_manifest, write_manifest


def test_the_commands_are_on_path_and_the_config_is_left_alone(personal):
    assert personal.env["CONDOR_CONFIG"] == str(personal.config)
    done = subprocess.run(["condor_config_val", "NUM_CPUS"], env=personal.env, capture_output=True, text=True)
    assert (done.stdout, personal.local.exists()) == ("4\n", False)
    assert Path(personal.knob("BIN"), "condor_master").exists()


def test_with_no_config_the_default_pool_is_not_made(personal):
    del personal.env["CONDOR_CONFIG"]
    assert "CONDOR_CONFIG" not in personal.run("condorlet", "env").stdout
    assert os.listdir(Path(personal.env["XDG_STATE_HOME"], "condorlet")) == ["commands"]
    assert Path(personal.knob("LIBEXEC"), "condor_chirp").exists()


def test_a_new_folder_is_laid_out_for_up(personal):
    done = personal.run("condorlet", "env", "--dir", "new")
    assert f"CONDOR_CONFIG={personal.work}/new/condor_config" in done.stdout
    assert "condorlet up" in done.stderr and (personal.work / "new/bin/condor_q").exists()


def test_the_folder_of_an_earlier_release_gets_the_commands_that_it_lacks(personal):
    personal.run("condorlet", "env", "--dir", "old")
    (personal.work / "old/bin/condor_master").unlink()
    personal.run("condorlet", "env", "--dir", "old")
    assert os.access(personal.work / "old/bin/condor_master", os.X_OK)


@pytest.mark.parametrize(("role", "by_local_dir"), [(HEAD, True), (WORKER, True), (WORKER, False)])
def test_condor_master_leaves_a_shared_pools_folder_as_it_is(personal, role, by_local_dir):
    personal.run("condorlet", "env", "--dir", personal.folder.path)
    write_manifest(personal.folder, manifest := Manifest(role=role, name="old", port=9618))
    if not by_local_dir:
        personal.env["CONDOR_CONFIG"] = str(personal.folder.config)
    done = personal.run("condor_master", check=False)
    assert done.returncode == 1 and f"is a {role}'s folder" in done.stderr
    assert read_manifest(personal.folder) == manifest


@pytest.mark.parametrize("has_config", [True, False])
def test_no_submit_writes_a_file_that_names_a_real_manager(personal, has_config):
    if not has_config:
        del personal.env["CONDOR_CONFIG"]
    personal.write("a.sub", "shell = true\nqueue")
    personal.write("flow.dag", "JOB a a.sub")
    personal.run("condor_submit_dag", "-no_submit", "flow.dag")
    (line,) = (line for line in personal.read("flow.dag.condor.sub") if line.startswith("executable"))
    assert os.access(line.partition("=")[2].strip(), os.X_OK)


def test_the_commands_say_that_no_master_runs(personal):
    assert personal.who() == {} == personal.who("-wait:0", "IsReady")
    for command in ("condor_off", "condor_on", "condor_restart"):
        done = personal.run(command, check=False)
        assert (done.returncode, done.stderr.splitlines()[0]) == (1, "Can't find address for local master")
    assert "condor_master" in personal.run("condor_q", check=False).stderr


@pytest.mark.parametrize(("role", "advice"), [("CentralManager", "condor_master"), ("Submit", "no token")])
def test_a_config_with_a_collector_of_its_own_is_told_to_start_it(personal, role, advice):
    personal.config.write_text(f"LOCAL_DIR = {personal.local}\nuse ROLE : {role}\nCONDOR_HOST = 127.0.0.1\n")
    done = personal.run("condor_status", check=False)
    assert done.returncode == 1 and advice in done.stderr
    assert ("condor_master" in done.stderr) != ("no token" in done.stderr)


def test_a_stopped_pool_is_told_to_start_as_it_did_before(personal):
    personal.run("condorlet", "env", "--dir", personal.folder.path)
    write_manifest(personal.folder, local_dir.manifest_for({"SCHEDD": "schedd"}))
    assert personal.run("condor_q", check=False).stderr.endswith("Start it again with: condor_master\n")


def test_no_file_is_offered_as_the_job_queue_log(personal):
    personal.configure("JOB_QUEUE_LOG = $(SPOOL)/job_queue.log")
    done = personal.run("condor_config_val", "JOB_QUEUE_LOG", check=False)
    assert (done.returncode, done.stdout) == (1, "")


def test_the_knobs_are_true_before_the_start(personal):
    """A harness reads them while its condor_master is still starting."""
    personal.configure("DAEMON_LIST = master, schedd SHARED_PORT\nMASTER_LOG = /nowhere")
    assert personal.knob("DAEMON_LIST") == "MASTER SCHEDD"
    assert personal.knob("MASTER_LOG") == f"{personal.local}/log/supervisor.log"


@pytest.mark.parametrize(
    ("lines", "complaint"),
    [
        ("LOCAL_DIR = here", "LOCAL_DIR must be the absolute path"),
        ("DAEMON_LIST = MASTER CREDD", "names no daemon to start"),
        ("DAEMON_LIST = MASTER STARTD\nCOLLECTOR_HOST = cm.example.org", "starts only a local pool"),
        ("NUM_CPUS = many", "NUM_CPUS"),
    ],
)
def test_a_configuration_that_cannot_start_is_refused_with_its_place(personal, lines, complaint):
    personal.configure(lines)
    done = personal.run("condor_master", check=False)
    assert done.returncode == 1 and complaint in done.stderr and str(personal.config) in done.stderr
    assert personal.machine.leftovers() == []


@pytest.mark.parametrize(
    ("flag", "default"), [("-writeconfig", ["#COLLECTOR_PORT = 9618"]), ("-write:up", [])]
)
def test_writeconfig_writes_what_files_and_variables_set(personal, flag, default):
    personal.config.write_text("A = 1\nB = $(A) x\nCOLLECTOR_PORT = 9618\nM @=end\na\nb\n@end\n")
    personal.env["_CONDOR_Z"] = "1"
    assert personal.run("condor_config_val", flag, "out").stdout == ""
    assert personal.read("out") == [
        *("", "#", f"# from {personal.config}", "#", "A = 1", "B = $(A) x", *default),
        *("M @=end", "   a", "   b", "@end", "", "#", "# from <Environment>", "#", "Z = 1"),
    ]


def test_a_written_copy_of_a_pools_config_with_another_local_dir_has_a_true_libexec(personal):
    """That is how a harness makes the configuration of its own pool."""
    personal.run("condorlet", "env", "--dir", "first")
    personal.run("condor_config_val", "-root", "first/condor_config", "-write:up", personal.config)
    personal.configure(f"LOCAL_DIR = {personal.local}")
    assert Path(personal.knob("LIBEXEC"), "condor_chirp").exists()


def test_a_written_copy_keeps_the_knobs_that_the_pool_overrides(personal):
    lines = ["DAEMON_LIST = MASTER SCHEDD CREDD", "SPOOL = /mine", "SCHEDD_LOG = $(LOG)/mine"]
    personal.configure("\n".join(lines))
    personal.run("condor_config_val", "-write:up", "copy")
    assert personal.read("copy")[-3:] == lines
