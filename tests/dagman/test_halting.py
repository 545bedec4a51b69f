"""A DAG's halt file."""

import pytest

from condorlet.testing import Exit, Runs
from support.dags import file_of, jobs, statuses

HOUR = [Runs(hours=1)]
FLOW = jobs(*"ABC") + "PARENT A CHILD B C\nSCRIPT POST A x\nSCRIPT PRE B x\n"


@pytest.fixture
def halt(tmp_path):
    return tmp_path / "flow.dag.halt"


def rescue_of(dag):
    return file_of(dag, "rescue001")


def test_a_halted_dag_finishes_its_jobs_and_post_scripts_and_leaves_a_rescue_file(run, sim, halt):
    dag = run(FLOW, {"A": HOUR, "A POST": HOUR, "B PRE": [Exit(1)]})
    halt.touch()
    sim.advance(hours=1.5)
    assert (statuses(dag)["A"], dag.manager.ad["DAG_Status"]) == ("post", 6)
    sim.advance(hours=1)
    assert (dag.exit_code, statuses(dag)) == (1, {"A": "done", "B": "futile", "C": "futile"})
    assert dag.nodes["C"].why == "the DAG was halted"
    assert rescue_of(dag).read_text().endswith("\n\nDONE A\n")

    again = run(FLOW)
    assert (again.exit_code, again.nodes["A"].jobs, halt.exists()) == (0, [], False)


def test_it_waits_for_no_retry_pre_script_or_service(run, sim, halt):
    text = jobs("A", "P") + "RETRY A 3\nSCRIPT PRE P x\nSERVICE S step.sub"
    dag = run(text, {"A": [Runs(hours=1, then=Exit(1))], "P PRE": [Runs(days=9)], "S": [Runs(days=9)]})
    halt.touch()
    sim.advance(hours=2)
    assert (dag.exit_code, len(dag.nodes["A"].jobs), dag.nodes["S"].jobs[0].status) == (1, 1, "removed")


@pytest.mark.parametrize("crashes", [False, True])
def test_deleting_the_file_does_not_undo_the_halt(run, sim, halt, crashes):
    dag = run(FLOW + jobs("L"), {"A": HOUR, "L": [Runs(hours=9)]})
    halt.touch()
    sim.advance(hours=2)
    halt.unlink()
    if crashes:
        sim.kill("schedd")
    sim.advance(hours=1)
    assert statuses(dag) == {"A": "done", "B": "pre", "C": "ready", "L": "queued"}
    sim.advance(hours=8)
    assert (dag.exit_code, dag.manager.ad["DAG_Status"], statuses(dag)["C"]) == (1, 6, "futile")


@pytest.mark.parametrize(("text", "is_cut_short"), [(FLOW, True), (jobs("A"), False)])
def test_the_final_node_runs_and_is_told(run, sim, halt, text, is_cut_short):
    final = "FINAL F {\nexecutable = x\n+Told = $(DAG_STATUS)\n}\nSCRIPT PRE F x"
    dag = run(text + final, {"A": HOUR})
    halt.touch()
    sim.advance(hours=2)
    assert (dag.exit_code, dag.nodes["F"].jobs[0].ad["Told"]) == (0, 6)
    assert rescue_of(dag).exists() == is_cut_short


def test_a_dag_whose_last_job_was_under_way_succeeds(run, sim, halt):
    dag = run(jobs("A"), {"A": HOUR})
    halt.touch()
    sim.advance(hours=2)
    assert (dag.exit_code, dag.manager.ad["DAG_Status"], rescue_of(dag).exists()) == (0, 0, False)


def test_a_sub_dag_is_halted_only_by_its_own_file(run, sim, halt, tmp_path):
    files = {f"{name}.dag": jobs("X", "Y") + "PARENT X CHILD Y" for name in "ab"}
    dag = run("SUBDAG EXTERNAL A a.dag\nSUBDAG EXTERNAL B b.dag", {"ALL_NODES": HOUR}, files)
    halt.touch()
    (tmp_path / "b.dag.halt").touch()
    sim.advance(hours=3)
    assert [statuses(dag)[name] for name in ("A", "A+Y", "B", "B+Y")] == ["done", "done", "failed", "futile"]
