"""TOLERANCE, WEAK, PROVISIONER, SAVE_POINT_FILE and strictness. The values are those of HTCondor 25.14."""

import warnings

import pytest

from condorlet.dagman.scripts import script_words
from condorlet.dagman.state import DagState
from condorlet.lang.codes import JobStatus
from condorlet.lang.dag.settings import Settings
from condorlet.testing import Exit, PoolWarning, Runs
from support.dags import chain, counts, file_of, jobs, read, statuses

HOUR = [Runs(hours=1)]
ENDING = "$RETURN $SUCCESS $EXIT_CODES $EXIT_CODE_COUNTS $EXIT_CODE_LIST $JOB_ABORT_COUNT"
REMOVED = None


def ended(folder, lines, results, **settings):
    """The state once the jobs of node A have ended in order, and the reasons for which any were removed."""
    dag = DagState(read(folder, jobs("A") + lines), Settings(**settings), {})
    dag.reserved(dag.new_cluster(dag.next_node(0), len(results)), 5)
    for proc, result in enumerate(results):
        dag.job_changed(5, proc, JobStatus.REMOVED if result is REMOVED else JobStatus.COMPLETED, result or 0)
    return dag, [removal.reason for removal in dag.removals]


@pytest.mark.parametrize(
    ("tolerance", "results", "words"),
    [
        ("1", [0, 3], "3 True 0,3 0:1,3:1 0,3 0"),
        ("1", [3, 0], "0 True 0,3 0:1,3:1 3,0 0"),
        ("40%", [3, 4, REMOVED], "3 False 3,4 3:1,4:1 3,4, 1"),
        ("0 WAIT", [3, 0, -9], "3 False -1,0,3 -1:1,0:1,3:1 3,0,-1 0"),
    ],
)
def test_a_post_script_is_told_of_each_job(tmp_path, tolerance, results, words):
    dag, _ = ended(tmp_path, f"TOLERANCE A {tolerance}\nSCRIPT POST A x {ENDING}", results)
    assert " ".join(script_words(dag, dag.graph.nodes["A"], "POST", 1)[1:]) == words


@pytest.mark.parametrize(
    ("lines", "settings", "stage", "removed_after"),
    [
        ("", {}, "failed", 1),
        ("TOLERANCE A 2", {}, "done", 0),
        ("TOLERANCE ALL_NODES 50 %", {}, "done", 0),
        ("TOLERANCE A 49%", {}, "failed", 2),
        ("TOLERANCE A 1 WAIT", {}, "failed", 0),
        ("", {"tolerance": 2}, "done", 0),
        ("", {"tolerance": 1, "fails_fast": False}, "failed", 0),
        ("TOLERANCE A 1 FAIL-FAST", {"tolerance": 2, "fails_fast": False}, "failed", 2),
    ],
)
def test_a_node_fails_only_beyond_its_tolerance(tmp_path, lines, settings, stage, removed_after):
    dag, reasons = ended(tmp_path, lines, [3, 4, 0, 0], **settings)
    why = f"DAG node A (5.{removed_after - 1}.0) reached failure tolerance after {removed_after} failures."
    assert (dag.progress["A"].stage, reasons) == (stage, [f"Node Error: {why}"] * bool(removed_after))


def test_a_tolerated_job_still_aborts_the_dag(tmp_path):
    dag, _ = ended(tmp_path, "TOLERANCE A 5\nABORT-DAG-ON A 3 RETURN 1", [3, REMOVED])
    assert (dag.exit_code, dag.status) == (1, 3)


def test_a_weak_parent_may_fail_but_must_have_run(run):
    text = jobs(*"ABCDE") + "WEAK PARENT A CHILD C\nPARENT B CHILD D\nWEAK PARENT D CHILD E"
    dag = run(text, {"A": [Exit(1)], "B": [Exit(1)]})
    assert statuses(dag) == {"A": "failed", "B": "failed", "C": "done", "D": "futile", "E": "futile"}
    assert dag.exit_code == 1
    assert [name for name, node in run(text).nodes.items() if node.jobs] == ["B", "D", "E"]


def test_a_weak_parent_s_failure_outlives_its_manager(run, sim):
    dag = run(jobs(*"ABC") + "WEAK PARENT A CHILD C\nPARENT B CHILD C", {"A": [Exit(1)], "B": HOUR})
    dag.manager.hold()
    dag.manager.release()
    sim.advance(hours=2)
    assert statuses(dag) == {"A": "failed", "B": "done", "C": "done"}


@pytest.mark.parametrize(
    ("line", "counted"), [("PARENT A CHILD B", {"Futile": 1}), ("RETRY A 2 UNLESS-EXIT 1", {"Unready": 1})]
)
def test_a_plain_dependency_and_unless_exit_beat_a_weak_one(run, line, counted):
    dag = run(jobs("A", "B") + f"WEAK PARENT A CHILD B\n{line}", {"A": [Exit(1)]})
    assert (dag.nodes["B"].status, counts(dag)) == ("futile", {"Failed": 1, **counted})


@pytest.mark.parametrize(
    ("config", "total", "parents"),
    [("", 5, "_condor_join_node0"), ("DAGMAN_USE_JOIN_NODES = false", 4, "A,B")],
)
def test_a_join_node_stands_between_many_and_many(run, config, total, parents):
    dag = run(jobs(*"ABCD") + "WEAK PARENT A B CHILD C D\nCONFIG own", {"A": [Exit(1)]}, {"own": config})
    assert statuses(dag) == {"A": "failed", "B": "done", "C": "done", "D": "done"}
    assert dag.manager.ad["DAG_NodesTotal"] == dag.manager.ad["DAG_JobsSubmitted"] == total
    assert dag.nodes["C"].jobs[0].ad["DAGParentNodeNames"] == parents


PROVISIONED = "PROVISIONER P step.sub\nJOB A step.sub\nFINAL F step.sub"


def test_nodes_wait_for_the_provisioner_s_word_and_the_dag_for_its_end(run, sim):
    dag = run(PROVISIONED, {"P": HOUR})
    assert statuses(dag) == {"P": "queued", "A": "waiting", "F": "waiting"}
    dag.nodes["P"].jobs[0].edit(ProvisionerState=2)
    assert statuses(dag) == {"P": "queued", "A": "done", "F": "waiting"}
    dag.manager.hold()
    dag.manager.release()
    sim.advance(hours=2)
    assert (dag.exit_code, counts(dag)) == (0, {"Done": 3})


def test_a_provisioner_with_no_outcomes_is_assumed_to_provision(run):
    assert statuses(run(PROVISIONED, {"ALL_NODES": [Exit(0)]})) == dict.fromkeys("PAF", "done")


@pytest.mark.parametrize(("size", "outcomes"), [(1, {"P": [Exit(0)]}), (2, {})])
def test_a_provisioner_that_ends_early_or_has_two_jobs_ends_the_dag_at_once(run, size, outcomes):
    dag = run(PROVISIONED, outcomes, {"step.sub": f"executable = x\nqueue {size}"})
    assert (dag.exit_code, dag.nodes["A"].jobs, dag.nodes["F"].jobs) == (1, [], [])
    assert not file_of(dag, "rescue001").exists()


def test_a_dag_starts_again_from_a_save_point(run):
    text = chain(3) + "RETRY n2 2\nSAVE_POINT_FILE n0\nSAVE_POINT_FILE n1 twice\nSAVE_POINT_FILE n2 twice"
    folder = file_of(run(text), "lock").parent / "save_files"
    saved = {path.name: path.read_text().partition("\n\n")[2] for path in folder.iterdir()}
    assert saved == {"n0-flow.dag.save": "", "twice.old": "DONE n0\n", "twice": "DONE n0\nDONE n1\n"}
    for options, ran in (
        ({"load_save": "twice.old"}, ["n1", "n2"]),
        ({"RescueFile": str(folder / "twice")}, ["n2"]),
    ):
        assert [name for name, node in run(text, **options).nodes.items() if node.jobs] == ran


@pytest.mark.parametrize(
    ("script", "counted"), [("PRE n1 x $RETURN", "Prerun"), ("POST n1 x $NOPE", "Postrun")]
)
def test_a_macro_with_no_value_fails_the_dag_when_its_script_is_due(run, script, counted):
    with pytest.warns(PoolWarning, match=r"flow\.dag:4: \$\w+ .* the DAG fails when this script is due"):
        dag = run(chain(2) + f"SCRIPT {script}")
    assert (dag.exit_code, dag.manager.ad["DAG_Status"], counts(dag)) == (1, 1, {"Done": 1, counted: 1})
    assert file_of(dag, "rescue001").read_text().endswith("\nDONE n0\n")


def test_without_strictness_such_a_macro_is_passed_on(run, tmp_path):
    line = "SCRIPT PRE A x $RETURN $NOPE x$JOB $job"
    assert run(jobs("A") + f"{line}\nCONFIG own", files={"own": "DAGMAN_USE_STRICT = 0"}).exit_code == 0
    dag = DagState(read(tmp_path, jobs("A") + line), Settings(), {})
    assert script_words(dag, dag.graph.nodes["A"], "PRE", 1) == ["x", "$RETURN", "$NOPE", "x$JOB", "A"]


@pytest.mark.parametrize(
    ("lines", "fatal_from"),
    [("CATEGORY A c", 2), ("PRIORITY A 1\nPRIORITY A 2", 2), ("VARS A x=1\nVARS A x=2", 3)],
)
def test_more_strictness_makes_more_warnings_fatal(run, lines, fatal_from):
    for level in (fatal_from - 1, fatal_from):
        with warnings.catch_warnings(record=True, action="always") as warned:
            dag = run(jobs("A") + f"{lines}\nCONFIG own", files={"own": f"DAGMAN_USE_STRICT = {level}"})
        is_fatal = level == fatal_from
        assert (dag.exit_code, len(warned), len(dag.nodes["A"].jobs)) == (is_fatal, is_fatal, not is_fatal)
