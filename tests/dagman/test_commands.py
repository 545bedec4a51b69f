"""condor_submit_dag and condor_q, and a manager that is a real process."""

import json
import os
import re
import signal
from pathlib import Path

import psutil
import pytest

from condorlet.classad import parse_ads
from condorlet.commands.main import main
from condorlet.dagman import manager
from condorlet.errors import InputError
from condorlet.testing import Exit, Pool, PoolWarning, Runs
from support.dags import SUBMIT, file_of, jobs, statuses, write

STEP = '#!/bin/sh\necho "$1" >>@WORK@/ran.txt\nuntil [ -e "@WORK@/go.$1" ]; do sleep 0.05; done\n'
EXAMPLE = Path(__file__).parents[2] / "examples" / "dag" / "flow.dag"


@pytest.fixture
def submit_dag(tmp_path, monkeypatch, capsys):
    """With -no_submit, and no pool. Gives the exit status and what was printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CONDOR_CONFIG", raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    write(tmp_path, {"flow.dag": jobs("A")})

    def run(*words):
        return main(["submit_dag", "-no_submit", *words, "flow.dag"]), "".join(capsys.readouterr())

    return run


def test_flags_and_the_dag_s_own_lines_reach_the_manager_s_submit_file(submit_dag, tmp_path):
    write(tmp_path, {"flow.dag": jobs("A") + "SET_JOB_ATTR Tag = 7\nENV SET A=1 2;B=$x\nENV GET TOOL"})
    status, said = submit_dag("-MaxJobs", "3", "-batch-name", "My $(run)", "-append", "priority = 2")
    assert (status, "condor_submit flow.dag.condor.sub" in said) == (0, True)
    assert main(["submit", "-disable", "-dump", "ad", "flow.dag.condor.sub"]) == 0
    (ad,) = parse_ads((tmp_path / "ad").read_text())
    assert [ad[name] for name in ("JobUniverse", "Tag", "JobBatchName", "JobPrio")] == [7, 7, "My $(run)", 2]
    assert "-Dag flow.dag -MaxJobs 3" in ad["Arguments"]
    assert "A=1' '2 B=$x" in ad["Environment"]


def test_a_second_submit_needs_force_or_a_rescue_file(submit_dag, tmp_path):
    submit_dag()
    status, said = submit_dag()
    assert (status, '"flow.dag.condor.sub" already exists' in said) == (1, True)
    write(tmp_path, {"flow.dag.rescue001": "DONE A"})
    status, said = submit_dag()
    assert (status, "Running rescue DAG 1" in said) == (0, True)
    assert submit_dag("-f")[0] == 0
    assert [path.name for path in tmp_path.glob("*rescue*")] == ["flow.dag.rescue001.old"]


@pytest.fixture
def under_way(run, tmp_path):
    """The files of a halted run that has not ended, beside flow.dag."""
    dag = run(jobs("A"), {"A": [Runs(hours=1)]})
    write(tmp_path, {"flow.dag.journal": file_of(dag, "journal").read_text(), "flow.dag.halt": ""})


@pytest.mark.usefixtures("under_way")
def test_a_second_submit_offers_to_go_on_from_a_run_that_has_not_ended(submit_dag):
    submit_dag()
    status, said = submit_dag()
    assert (status, "Give -dorecovery to go on from it, or -force to start afresh" in said) == (1, True)


@pytest.mark.usefixtures("under_way")
def test_the_halt_file_of_a_run_that_may_be_under_way_is_kept(submit_dag, run, tmp_path):
    assert "flow.dag.halt is kept" in submit_dag()[1]
    with Pool(engine="simulated") as other, pytest.warns(PoolWarning, match="halt is kept"):
        assert statuses(run(jobs("A"), pool=other)) == {"A": "futile"}
    assert (tmp_path / "flow.dag.halt").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-maxjobs", "few"], "-maxjobs needs a whole number"),
        (["-dorescuefrom", "2"], "there is no flow.dag.rescue002"),
        (["-config", "missing"], "cannot read missing"),
        (["-outfile_dir", "missing"], "is no folder"),
    ],
)
def test_a_bad_flag_writes_nothing(submit_dag, tmp_path, words, message):
    status, said = submit_dag(*words)
    assert (status, message in said, list(tmp_path.glob("flow.dag.*"))) == (1, True, [])


def test_the_status_file_and_the_dot_file_follow_the_dag(run, sim, tmp_path):
    text = jobs(*"ABC") + "PARENT A CHILD B C\nNODE_STATUS_FILE status 30\nDOT graph UPDATE"
    run(text, {"B": [Runs(hours=1)], "C": [Exit(1)]})
    sim.advance(minutes=1)
    whole, *nodes, _ = parse_ads((tmp_path / "status").read_text())
    assert [whole[name] for name in ("DagStatus", "NodesDone", "NodesQueued", "NodesFailed")] == [3, 1, 1, 1]
    assert [node["NodeStatus"] for node in nodes] == [5, 3, 6]
    assert '"A" -> {"B" "C"};' in (dot := (tmp_path / "graph").read_text())
    assert 'label="B (R)"' in dot


@pytest.mark.parametrize(
    ("knob", "counts"),
    [
        ("", {"nodes": 3, "nodes_failed": 1, "service_nodes": 1, "total_nodes": 4, "jobs_submitted": 4}),
        ("DAGMAN_METRICS_FILE_VERSION = 1", {"jobs": 3, "jobs_failed": 1, "total_jobs": 3}),
    ],
)
def test_the_metrics_and_the_rescue_file_have_htcondor_s_form(run, knob, counts):
    text = jobs(*"ABC") + "PARENT B CHILD C\nRETRY ALL_NODES 1\nSERVICE S step.sub\nCONFIG c"
    dag = run(text, {"B": [Exit(1)]}, {"c": knob})
    assert json.loads(file_of(dag, "metrics").read_text()).items() >= counts.items()
    assert file_of(dag, "rescue001").read_text().endswith("<ENDLIST>\n\nDONE A\n")


def test_a_real_dag_is_shown_by_condor_q_and_outlives_crashes(start_pool):
    pool = start_pool()
    pool.write("step.sh", STEP)
    write(pool.work, {"step.sub": SUBMIT, "inner.dag": jobs("X"), "go.A": ""})
    pool.write(
        "flow.dag", jobs(*"ABC") + "SUBDAG EXTERNAL S inner.dag\nPARENT A CHILD S B\nPARENT S B CHILD C"
    )
    assert "1 job(s) submitted to cluster 1." in pool.run("condor_submit_dag", "flow.dag").stdout
    pool.until(lambda: sorted(pool.read("ran.txt") or []) == ["A", "B", "X"])

    row = (
        r"flow.dag\+1 .* 1 +2 +_ +5 3.0 \.\.\. 5.0\n\nTotal for query: 2 jobs;.*\nTotal for all users: 2 jobs"
    )
    pool.until(lambda: re.search(row, pool.run("condor_q", 1).stdout))
    tree = re.findall(r"\.0   ( +\|-\w)", pool.run("condor_q", "-dag", "-nobatch").stdout)
    assert tree == [" |-S", "  |-X", " |-B"]
    assert "is still in the queue" in pool.run("condor_submit_dag", "-force", "flow.dag", check=False).stderr

    schedd = psutil.Process(pool.daemons()["schedd"]["pid"])
    (process,) = [each for each in schedd.children(recursive=True) if "flow.dag" in each.cmdline()]
    assert pool.folder.endpoints().secret not in repr((process.environ(), process.cmdline()))
    os.kill(process.pid, signal.SIGKILL)
    pool.until(lambda: pool.queue("NumJobStarts", 1) == ["2"])
    pool.crash("schedd")
    write(pool.work, {"go.B": "", "go.X": "", "go.C": ""})
    assert pool.finish(1, "ExitCode DAG_NodesDone") == ["0 4"]
    assert sorted(pool.read("ran.txt")) == ["A", "B", "C", "X"]
    assert "EXITING WITH STATUS 0" in pool.read("flow.dag.dagman.out")[-1]
    assert json.loads("".join(pool.read("flow.dag.metrics")))["dag_nodes_succeeded"] == 1
    assert re.search(r"S\+X +done", pool.run("condorlet", "story", 1).stdout)


def pre_script(pool):
    """Its process, once it runs."""

    def find():
        words = [str(pool.work / "step.sh"), "pre"]
        return [
            each for each in psutil.process_iter(["cmdline"]) if (each.info["cmdline"] or [])[1:] == words
        ]

    pool.until(find)
    return min(find(), key=psutil.Process.create_time)


def test_a_real_script_ends_with_its_manager_and_a_removal_runs_the_final_node(start_pool):
    pool = start_pool()
    pool.write("step.sh", STEP)
    pool.write("held.sh", '#!/bin/sh\necho "held $1"\n')
    write(
        pool.work,
        {"step.sub": SUBMIT, "held.sub": "executable = step.sh\nperiodic_hold = true\nqueue", "go.F": ""},
    )
    lines = "JOB H held.sub\nSCRIPT DEBUG debug.txt STDOUT HOLD H held.sh $JOB\nSCRIPT PRE B step.sh pre\n"
    pool.write("flow.dag", jobs("A", "B") + lines + "FINAL F step.sub\nSCRIPT PRE F missing.sh\nPRE_SKIP F 1")
    pool.run("condor_submit_dag", "flow.dag")
    pool.until(lambda: sorted(pool.read("ran.txt") or []) == ["A", "pre"])
    pool.until(lambda: "held H" in (pool.read("debug.txt") or []))
    for stop in (lambda: pool.run("condor_vacate_job", 1), lambda: pool.crash("schedd")):
        script = pre_script(pool)
        stop()
        pool.until(lambda script=script: not script.is_running())
    script = pre_script(pool)
    pool.run("condor_rm", 1)
    assert pool.finish(1, "JobStatus DAG_Status") == ["3 4"]
    assert not script.is_running()
    assert pool.queue("ClusterId") == []
    assert any(
        "Node F is done: its PRE script could not be run" in line for line in pool.read("flow.dag.dagman.out")
    )
    assert pool.read("flow.dag.rescue001")[0].startswith("# Rescue DAG")


def test_a_manager_that_cannot_read_the_config_again_keeps_its_nodes(run, sim, monkeypatch):
    dag = run(jobs("A"), {"A": [Runs(hours=1)]})
    dag.manager.hold()
    usual = manager.ManagerContext

    def spoilt():
        raise InputError(None, "the config is spoilt")

    monkeypatch.setattr(manager, "ManagerContext", lambda *a, **k: usual(*a, **k)._replace(config=spoilt))
    dag.manager.release()
    assert "the config is spoilt" in dag.manager.ad["HoldReason"]


@pytest.mark.usefixtures("ray_host")
def test_a_real_dag_runs_with_a_line_break_in_its_folder_and_its_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("TOOL", "one\ntwo")
    write(home := tmp_path / "a\n\u201cb\u201d\udce9", {"flow.dag": "JOB A {\nshell = echo ran > r\n}"})
    with Pool() as pool:
        (dag := pool.submit_dag(home / "flow.dag", import_env=True)).wait()
        assert (dag.exit_code, (home / "r").read_text()) == (0, "ran\n")


def test_a_jump_waits_for_a_real_manager():
    with Pool() as pool:
        outcomes = {"ALL_NODES": [Runs(hours=1)], "large": [Runs(hours=1, then=Exit(1)), Runs(hours=1)]}
        dag = pool.submit_dag(EXAMPLE, outcomes=outcomes)
        pool.advance(hours=3.5)
        assert statuses(dag) == {"prepare": "done", "small": "done", "large": "done", "report": "queued"}
        pool.advance(hours=1)
        assert (dag.manager.status, dag.exit_code) == ("completed", 0)


def test_the_manual_s_test_passes(monkeypatch):
    manual = (EXAMPLE.parents[2] / "docs" / "dags.md").read_text()
    monkeypatch.chdir(EXAMPLE.parent)
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], {})
