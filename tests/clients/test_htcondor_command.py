"""The wheel's `htcondor` command, unpatched, as `condorlet env` puts it on PATH."""

import re


def test_the_tour_runs_a_job_then_halts_a_dag_and_finishes_it(condor_pool, copy_example, run, tmp_path):
    copy_example("htcondor-command")
    said = run("sh", "tour.sh")
    for pattern in (
        r"Access Point +Health +DutyCycle",
        r"Job 1 has completed\.",
        r"Halted DAG 2",
        r"DAG 2 \[greet\.dag\] has been halted",
        r"1 is running: 1 job\.\s+\S+ +1 is waiting on other nodes",
        r"\n1\.0 +slot1_\d+@node1 .*\n5\.0 +slot1_\d+@node1 ",
        r"Histogram \(Cumulative\): greet\.log",
    ):
        assert re.search(pattern, said), pattern
    assert [(job.ad.get("DAGNodeName"), job.ad["ExitCode"]) for job in condor_pool.jobs] == [
        (None, 0),
        (None, 1),
        ("gate", 0),
        (None, 0),
        ("greet", 0),
    ]
    assert (tmp_path / "greet.5.out").read_text() == "hello\n"


def test_a_job_in_the_queue_shows_its_output_and_its_hold(condor_pool, copy_example, run, tmp_path):
    copy_example("htcondor-command")
    with open(tmp_path / "kept.sub", "w") as kept:
        kept.write("leave_in_queue = true\n" + (tmp_path / "greet.sub").read_text())
    run("htcondor", "job", "submit", "kept.sub")
    run("condor_wait", "greet.log")
    assert run("htcondor", "job", "out", "1").split() == ["hello"]
    assert run("htcondor", "job", "err", "1").split() == ["goodbye"]
    assert "Job terminated." in run("htcondor", "job", "log", "1")

    run("htcondor", "job", "submit", "gate.sub")
    condor_pool.jobs[1].wait("running")
    assert "@node1" in run("htcondor", "job", "resources", "2")
    condor_pool.jobs[1].hold("for repairs")
    assert "for repairs" in run("htcondor", "job", "status", "2")
    assert "No job found" in run("htcondor", "job", "status", "9", status=1)
