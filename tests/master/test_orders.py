"""condor_off, condor_on, condor_restart and condor_who on a pool of condor_master, with 25.14's words."""

import os
from pathlib import Path
from unittest import mock

import psutil

from support.pools import IDLE, RUNNING

WAITS = "shell = until [ -e @WORK@/{0}.go ]; do sleep 0.05; done\nlog = {0}.log\nqueue"
TRAPS = """
    executable = trap.sh
    arguments = @WORK@/{0}
    log = {0}.log
    queue
"""


def start(pool, name, description=WAITS):
    cluster = pool.submit(description.format(name))
    pool.reach(cluster, RUNNING)
    return cluster


def start_trapping(pool, name):
    """A job that notes its soft signal."""
    pool.write(
        "trap.sh", '#!/bin/sh\ntrap "touch $1.soft; exit" TERM\ntouch $1.up\nwhile :; do sleep 0.05; done'
    )
    cluster = start(pool, name, TRAPS)
    pool.until((pool.work / f"{name}.up").exists)
    return cluster


def test_who_reports_each_daemon(running):
    who = running.who("-wait:10", 'IsReady && STARTD_State =?= "Ready"')
    words = running.knob("DAEMON_LIST").split()
    assert {who[word] for word in words} == {'"Alive"'} and (who["IsReady"], who["NumAlive"]) == ("true", "5")
    rows = [line.split() for line in running.run("condor_who", "-daemons").stdout.splitlines()[5:]]
    assert {row[0].upper(): row[2] for row in rows} == {word: who[f"{word}_PID"] for word in words}
    assert all(psutil.pid_exists(int(row[2])) for row in rows)


def test_the_path_knobs_name_what_is_there(running):
    cluster = running.submit("shell = pwd >where\nshould_transfer_files = yes\nqueue", "-spool")
    running.reach(cluster, 4)
    for name in ("BIN", "SBIN", "LIBEXEC"):
        assert Path(running.knob(name), "condor_submit").exists()
    (output,) = Path(running.knob("SPOOL")).rglob("where")
    assert output.read_text().startswith(running.knob("EXECUTE") + "/")
    assert Path(running.knob("HISTORY")).is_file()
    for word in running.knob("DAEMON_LIST").split():
        log = Path(running.knob(f"{word}_LOG"))
        assert log.parent == running.local / "log" and log.stat().st_size
    address = Path(running.knob("SCHEDD_ADDRESS_FILE")).read_text().splitlines()[0]
    assert f'"{address}"' == running.who()["SCHEDD_Addr"]
    running.run("condor_rm", cluster)
    running.finish(cluster)


def test_the_node_is_named_after_the_machine_and_shares_its_files(running):
    assert running.status("Machine") == [os.uname().nodename.lower()]
    cluster = running.submit("shell = true\nshould_transfer_files = no\nqueue")
    assert running.finish(cluster, "ExitCode") == ["0"]


def test_a_job_outlives_a_restart_of_the_schedd(running):
    cluster, before = start(running, "outlives"), running.who()
    said = running.run("condor_restart", "-daemon", "schedd").stdout
    after = running.who("-wait:60", "IsReady")
    assert said == 'Sent "Restart" command to local schedd\n'
    assert {name for name in before if before[name] != after[name]} == {"SCHEDD_PID"}
    running.write("outlives.go", "")
    assert running.finish(cluster, "ExitCode NumJobStarts") == ["0 1"]


def test_off_evicts_gracefully_and_fast_does_not(running):
    for name, flags, command in (("soft", [], "Kill-Daemon"), ("hard", ["-fast"], "Kill-Daemon-Fast")):
        cluster = start_trapping(running, name)
        said = running.run("condor_off", *flags, "-startd").stdout
        assert said == f'Sent "{command}" command for "startd" to local master\n'
        running.who("-wait:60", 'STARTD == "Hold"')
        assert running.reach(cluster, IDLE, "VacateReasonCode") == ["1013"]
        assert (running.work / f"{name}.soft").exists() == (name == "soft")
        assert running.status("Name") == []
        running.run("condor_reconfig")
        running.run("condor_rm", cluster)
        said = running.run("condor_on", "-startd").stdout
        assert said == 'Sent "Spawn-Daemon" command for "startd" to local master\n'
        assert running.who("-wait:60", 'STARTD == "Alive"')["STARTD_State"] == '"Ready"'


def test_a_peaceful_off_waits_for_the_job_and_starts_no_other(running):
    first = start(running, "peace")
    running.run("condor_off", "-peaceful", "-startd")
    second = running.submit("shell = true\nqueue")
    assert running.steady(lambda: (running.who()["STARTD"], running.count(RUNNING))) == ('"Alive"', 1)
    running.write("peace.go", "")
    assert running.finish(first, "ExitCode NumJobStarts") == ["0 1"]
    assert running.who("-wait:60", 'STARTD == "Hold"')["NumHold"] == "1"
    assert running.queue("JobStatus", second) == ["1"]
    running.run("condor_on")
    running.finish(second)


def test_a_daemon_that_is_off_is_named_at_once(running):
    running.run("condor_off")
    assert running.who("-wait:60", "NumHold == 4")["MASTER"] == '"Alive"'
    done = running.run("condor_q", check=False)
    assert done.returncode == 1 and "condor_on -daemon schedd" in done.stderr
    assert running.run("condor_on").stdout == 'Sent "Spawn-All-Daemons" command to local master\n'
    assert running.finish(running.submit("shell = true\nqueue"), "ExitCode") == ["0"]


def test_a_restart_of_the_master_starts_the_daemons_that_are_off(running):
    running.run("condor_off", "-negotiator")
    running.who("-wait:60", 'NEGOTIATOR == "Hold"')
    running.run("condor_restart")
    assert running.who("-wait:60", "NumAlive == 5")["NEGOTIATOR"] == '"Alive"'
    assert running.finish(running.submit("shell = true\nqueue"), "ExitCode") == ["0"]


def test_another_config_with_the_same_local_dir_is_refused(running):
    (other := running.work / "other.conf").write_text(running.config.read_text())
    assert "already running." in running.run("condor_master").stderr
    done = running.run("condor_master", "-config", other, check=False)
    assert done.returncode == 1 and f"from {running.config}" in done.stderr


def test_a_command_reads_the_users_configuration_once(running):
    running.write(
        "counted", f"include : {running.config}\ninclude command : /bin/sh -c 'echo >> @WORK@/reads'"
    )
    running.write("job.sub", "executable = /bin/true\nqueue 0")
    with mock.patch.dict(running.env, CONDOR_CONFIG=str(running.work / "counted")):
        running.run("condor_submit", "-dry-run", "-", "job.sub")
        running.run("condor_who", "-daemons")
    assert len(running.read("reads")) == 2
