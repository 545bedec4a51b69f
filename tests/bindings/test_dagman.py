"""`DAGMan`, and the wheel's `htcondor` command on top of the stand-ins, on a simulated pool."""

import importlib
import logging
import sys
from pathlib import Path

import pytest

from condorlet.bindings import cli
from condorlet.testing import Pool, Runs

CHAIN = "JOB A n.sub\nJOB B n.sub\nPARENT A CHILD B\n"


@pytest.fixture
def pool():
    Path("n.sub").write_text("executable = x\nlog = n.log\nqueue")
    with Pool(engine="simulated") as pool, pool.bindings(outcomes=[Runs(hours=1)]):
        yield pool


@pytest.fixture
def htcondor(pool):
    return importlib.import_module("htcondor2")


@pytest.fixture
def start(htcondor):
    def start(text, **options):
        Path("f.dag").write_text(text)
        return htcondor.DAGMan(htcondor.Schedd().submit(htcondor.Submit.from_dag("f.dag", options)).cluster())

    return start


def nodes(pool):
    return "".join(job.ad["DAGNodeName"] for job in pool.jobs[1:])


def test_a_halted_dag_submits_nothing_until_it_is_resumed(pool, start):
    dag, manager = start(CHAIN), pool.jobs[0]
    assert (dag.halt("repairs"), manager.ad["DAG_Status"]) == ((True, "Halted DAG 1"), 6)
    assert "repairs" in Path("f.dag.dagman.out").read_text()
    assert (dag.resume(), manager.ad["DAG_Status"]) == ((True, "Resumed DAG 1"), 0)
    pool.advance(hours=3)
    assert (manager.ad["ExitCode"], nodes(pool)) == (0, "AB")


@pytest.mark.parametrize("crashes", [False, True])
def test_a_halted_dag_ends_with_its_jobs_and_leaves_a_rescue_file(pool, start, crashes):
    start(CHAIN).halt()
    if crashes:
        pool.kill("schedd")
    pool.advance(hours=3)
    assert (pool.jobs[0].ad["ExitCode"], nodes(pool)) == (1, "A")
    assert "DONE A" in Path("f.dag.rescue001").read_text()


def test_a_paused_dag_heeds_nothing_but_resume_and_removal(pool, start, htcondor):
    dag, manager = start(CHAIN), pool.jobs[0]
    assert dag.halt(pause=True) == (True, "Paused DAG 1")
    pool.advance(hours=5)
    assert (nodes(pool), manager.ad["DAG_NodesDone"], manager.ad["DAG_Status"]) == ("A", 0, 0)
    dag.resume()
    assert (nodes(pool), manager.ad["DAG_NodesDone"]) == ("AB", 1)
    dag.halt(pause=True)
    htcondor.Schedd().act(htcondor.JobAction.Remove, 1)
    assert htcondor.Schedd().query() == [] and "DONE A" in Path("f.dag.rescue001").read_text()


def test_throttles_change_at_once_within_the_pools_caps_and_outlast_a_crash(pool, start):
    dag = start("".join(f"JOB {name} n.sub\n" for name in "ABCDE"), maxjobs=1)
    limits = dag.throttle(max_nodes=3, max_idle=5000, max_pre=-1, max_post=2)
    names = "Jobs Idle PreScripts PostScripts HoldScripts".split()  # noqa: SIM905
    assert ([limits[f"DAGMan_Max{name}"] for name in names], nodes(pool)) == ([3, 1000, 20, 2, 20], "ABC")
    dag.throttle(max_nodes=1)
    pool.kill("schedd")
    pool.advance(hours=1.5)
    assert nodes(pool) == "ABCD"
    assert dag.throttle() == "No valid throttle specified"
    with pytest.raises(NotImplementedError, match="max_submits"):
        dag.throttle(max_submits=1)


def test_a_limit_on_scripts_counts_those_that_run(pool, htcondor):
    Path("f.dag").write_text("JOB A n.sub\nJOB B n.sub\nJOB C n.sub\nSCRIPT PRE ALL_NODES x")
    slow = {f"{name} PRE": [Runs(hours=1)] for name in "ABC"}
    pool.submit_dag(Path("f.dag"), outcomes=slow, maxpre=1)
    htcondor.DAGMan(1).throttle(max_pre=2)
    pool.advance(hours=1.5)
    assert nodes(pool) == "AB"


def test_a_manager_that_cannot_be_reached_gives_htcondors_reason(start, htcondor):
    dag = start(CHAIN)
    assert htcondor.DAGMan(9).halt() == htcondor.DAGMan(-1).halt() == (False, "Job not in queue")
    assert htcondor.DAGMan(2).resume() == (False, "Specified job is not scheduler universe")
    htcondor.Schedd().act(htcondor.JobAction.Hold, 1)
    assert dag.throttle(max_idle=1) == "Job is not currently running"


@pytest.fixture
def command(pool, monkeypatch, caplog, capsys):
    def run(line):
        monkeypatch.setattr(sys, "argv", ["htcondor", *line.split()])
        caplog.clear()
        with caplog.at_level(logging.INFO):
            status = cli.main()
        return status, "\n".join(caplog.messages) + capsys.readouterr().out

    yield run
    for name in [name for name in sys.modules if name.startswith("htcondor_cli")]:
        del sys.modules[name]


def test_the_htcondor_command_runs_on_the_stand_ins(command, pool):
    Path("f.dag").write_text(CHAIN)
    for line, said in {
        "dag submit f.dag": "DAG 1 was submitted.",
        "dag status 1": "1 is waiting on other nodes to finish.",
        "dag halt 1 -r repairs": "Halted DAG 1",
        "dag resume 1": "Resumed DAG 1",
        "dag throttle 1 --nodes 3": "Maximum Submitted Nodes-------: 3",
        "dag resources 1": "slot1_1@node1",
        "job submit n.sub": "Job 3 was submitted.",
        "job status 3": "Job 3 is currently running.",
        "job resources 3": "Job is using resource slot1_2@node1",
        "job log 3": "Job executing on host",
    }.items():
        status, output = command(line)
        pool.advance(seconds=1)
        assert (status, said in output) == (0, True), f"{line}: {output}"
    pool.advance(hours=1)
    for line in ("dag histogram 1", "eventlog histogram n.log"):
        status, output = command(line)
        assert (status, "running" in output.lower()) == (0, True), output
    status, output = command("ap claims")
    assert status == 1 and "lack htcondor2.Schedd.get_claims" in output
