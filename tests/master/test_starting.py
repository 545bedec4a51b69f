"""condor_master as the programs that start their own pool use it."""

import os
import signal
import subprocess
import sys

from support.pools import RUNNING

PERSONAL_POOL = """
import pathlib, sys
import htcondor2
from htcondor2.personal import PersonalPool

with PersonalPool(local_dir=pathlib.Path(sys.argv[1]), config={"NUM_CPUS": "3"}) as pool:
    print(pool.collector.query(htcondor2.AdType.Startd)[0]["TotalCpus"])
    pool.schedd.submit(htcondor2.Submit({"shell": "echo ran", "output": "out", "log": "log"}))
    for event in htcondor2.JobEventLog("log").events(stop_after=None):
        if event.type == htcondor2.JobEventType.JOB_TERMINATED:
            break
    pool.detach()
attached = PersonalPool.attach(pathlib.Path(sys.argv[1]))
print(len(attached.collector.query(htcondor2.AdType.Schedd)))
print(attached.stop().state.value, pool.condor_master.wait(), open("out").read().strip())
"""


def test_a_personal_pool_runs_a_job_and_is_stopped_through_attach(personal):
    del personal.env["CONDOR_CONFIG"]
    argv = [sys.executable, "-c", PERSONAL_POOL, personal.local]
    done = subprocess.run(argv, env=personal.env, cwd=personal.work, capture_output=True, text=True)
    assert done.stdout.split() == ["3.0", "1", "STOPPED", "0", "ran"], done.stderr
    assert personal.machine.leftovers() == []


def test_daemon_list_chooses_the_daemons_and_sigterm_stops_them(personal):
    personal.configure("SECOND = $(STARTD)\nDAEMON_LIST = MASTER COLLECTOR SCHEDD STARTD SECOND CREDD")
    personal.local.mkdir()
    (personal.local / "run").write_text("the caller's")
    with subprocess.Popen(
        ["condor_master", "-f"], env=personal.env, stderr=subprocess.PIPE, text=True
    ) as master:
        try:
            who = personal.who("-wait:80", "IsReady")
            assert (who["SECOND"], "NEGOTIATOR" in who) == ('"Alive"', False)
            assert personal.status("Machine") == sorted([os.uname().nodename.lower(), "second"])
            personal.write("a.sub", "shell = sleep 1000\nshould_transfer_files = no\nqueue 5")
            personal.write("flow.dag", "JOB a a.sub")
            personal.run("condor_submit_dag", "flow.dag")
            personal.until(lambda: personal.queue("JobStatus", 2))
            assert personal.steady(lambda: personal.queue("JobStatus", 2)) == ["1"] * 5
            personal.run("condor_on", "-negotiator")
            personal.reach(2, RUNNING)
            assert personal.run("condor_master", "-f", check=False).returncode == 1
        finally:
            master.send_signal(signal.SIGTERM)
        assert "DAEMON_LIST names CREDD" in master.communicate()[1]
    assert (master.returncode, personal.machine.leftovers()) == (0, [])
    assert (personal.local / "run").read_text() == "the caller's"
    assert not (personal.local / "log/.schedd_address").exists()


def test_the_pid_file_of_a_pool_in_the_background_goes_with_it(personal):
    personal.configure("DAEMON_LIST = MASTER COLLECTOR SCHEDD")
    subprocess.run(["condor_master", "-pidfile", "pid"], env=personal.env, cwd=personal.work, check=True)
    os.kill(int((file := personal.work / "pid").read_text()), signal.SIGTERM)
    personal.until(lambda: not personal.folder.is_running())
    assert not file.exists()
