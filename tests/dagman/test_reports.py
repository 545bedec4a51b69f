"""What tools read of a DAG: its logs, its status file and its manager's ad, as on HTCondor 25.14."""

import json
import re

from condorlet.testing import Exit, Runs, Signal
from support.dags import counts, file_of, jobs

HOUR = [Runs(hours=1)]
ABORTED = jobs(*"ABCD") + "JOB I idle.sub\nPARENT B CHILD C\nPARENT A CHILD D\nABORT-DAG-ON B 9 RETURN 1\n"
OUTCOMES = {"A": HOUR, "B": [Runs(minutes=1, then=Exit(9))]}
IDLE = {"idle.sub": "executable = x\nrequirements = false\nqueue"}
BY_THE_SCHEDD = (
    "removed because <OtherJobRemoveRequirements = DAGManJobId =?= 1> fired when job (1.0) was removed"
)
BY_THE_MANAGER = "DAG Abort: DAG is exiting and writing rescue file."


def entries(dag):
    text = re.sub(r" \d{4}-\S+ \S+", "", file_of(dag, "nodes.log").read_text())
    return text.split("...\n")[:-1]


def reasons(dag, names):
    return [dag.nodes[name].jobs[0].ad["RemoveReason"].partition(" (by user")[0] for name in names]


def test_the_nodes_log_tells_of_scripts_and_skipped_jobs(run):
    text = jobs(*"AS") + "JOB N step.sub NOOP\nSCRIPT POST A x\nSCRIPT POST N x\nSCRIPT PRE S x\nPRE_SKIP S 1"
    dag = run(text + "\nPARENT A CHILD S\nPARENT S CHILD N", {"S PRE": [Exit(1)], "A POST": [Exit(0)]})
    logged = entries(dag)
    assert [entry[:3] for entry in logged] == ["000", "001", "005", "016", "034", "000", "005", "016"]
    post = "POST Script terminated.\n\t(1) Normal termination (return value 0)\n    DAG Node:"
    assert [*logged[3:6], logged[7]] == [
        f"016 (002.000.000) {post} A\n",
        "034 (000.2147483647.001) PRE script return value is PRE_SKIP value\n    DAG Node: S\n",
        "000 (000.2147483647.002) Job submitted from host: <dummy-submit-for-noop-job>\n    DAG Node: N\n",
        f"016 (000.2147483647.002) {post} N\n",
    ]


def test_a_post_script_without_a_job_is_logged_under_no_cluster(run):
    outcomes = {"A PRE": [Exit(1)], "A POST": [Signal(9)]}
    dag = run(jobs("A") + "SCRIPT PRE A x\nSCRIPT POST A x", outcomes, alwaysrunpost=True)
    assert entries(dag) == [
        "016 (-01.000.000) POST Script terminated.\n\t(0) Abnormal termination (signal 9)\n    DAG Node: A\n"
    ]


def test_the_manager_s_log_and_ad_keep_up_while_it_runs(run, sim):
    dag = run(jobs(*"ABC") + "PARENT B CHILD C", {"A": HOUR, "B": [Runs(minutes=20, then=Exit(1))]})
    sim.advance(minutes=30)
    lines = [line[18:] for line in file_of(dag, "dagman.out").read_text().splitlines()]
    assert lines[-8:-4] == [
        " Done     Pre   Queued    Post   Ready   Un-Ready   Failed   Futile",
        "  ===     ===      ===     ===     ===        ===      ===      ===",
        "    0       0        1       0       0          0        1        1",
        "0 job proc(s) currently held",
    ]
    assert (lines[-4], lines[-1].split()) == ("Total jobs placed to AP: 2", ["0", "0", "1", "0", "1"])
    assert dag.manager.ad["DAG_AdUpdateTime"] == dag.nodes["B"].jobs[0].ad["CompletionDate"]


def test_an_abort_leaves_the_counts_as_they_stood(run, sim, tmp_path):
    dag = run(ABORTED + "NODE_STATUS_FILE state", OUTCOMES, IDLE)
    sim.advance(minutes=2)
    assert counts(dag) == {"Queued": 2, "Unready": 1, "Failed": 1, "Futile": 1}
    assert reasons(dag, "AI") == [BY_THE_SCHEDD, BY_THE_MANAGER]
    state = (tmp_path / "state").read_text()
    assert 'DagStatus = 6; /* "STATUS_ERROR (aborted)" */' in state
    assert "NodesFailed = 3;" in state
    assert re.findall(r'NodeStatus = (\d).*\n.*"(.*)"', state) == [
        ("6", "Was STATUS_SUBMITTED"),
        ("6", "Job proc (3.0.0) failed with status 9"),
        ("7", "Had an ancestor node fail"),
        ("0", ""),
        ("6", "Was STATUS_SUBMITTED"),
    ]


def test_with_a_final_node_removed_jobs_count_as_failed_and_services_last(run, sim):
    dag = run(ABORTED + "FINAL F step.sub\nSERVICE S step.sub", OUTCOMES | {"S": HOUR}, IDLE)
    sim.advance(minutes=2)
    assert (dag.exit_code, counts(dag)) == (0, {"Done": 1, "Failed": 3, "Futile": 2})
    assert reasons(dag, "AIS") == [BY_THE_MANAGER, BY_THE_MANAGER, BY_THE_SCHEDD]
    metrics = json.loads(file_of(dag, "metrics").read_text())
    names = ("nodes_failed", "service_nodes_succeeded", "total_nodes_run", "jobs_submitted", "jobs_succeeded")
    assert [metrics[name] for name in names] == [3, 1, 5, 5, 4]


def test_an_abort_on_success_is_an_abort_with_no_rescue_file(run):
    dag = run(jobs("A", "B") + "PARENT A CHILD B\nABORT-DAG-ON A 0")
    assert (dag.exit_code, dag.manager.ad["DAG_Status"], counts(dag)) == (0, 3, {"Done": 1, "Ready": 1})
    assert not (file_of(dag, "rescue001").exists() or dag.nodes["B"].jobs)


def test_a_failed_service_shows_in_the_status_but_not_in_the_exit_code(run, sim):
    dag = run(jobs("A") + "SERVICE S step.sub", {"A": HOUR, "S": [Exit(1)]})
    sim.advance(hours=2)
    assert (dag.exit_code, dag.manager.ad["DAG_Status"]) == (0, 2)


def test_the_count_of_jobs_outlives_a_manager(run, sim):
    dag = run(jobs("A", "B") + "JOB N step.sub NOOP", {"B": HOUR})
    dag.manager.hold()
    dag.manager.release()
    sim.advance(hours=2)
    assert dag.manager.ad["DAG_JobsSubmitted"] == dag.manager.ad["DAG_JobsCompleted"] == 3
