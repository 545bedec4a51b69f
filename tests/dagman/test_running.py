"""What a DAG does, on a simulated pool."""

from pathlib import Path

import pytest

from condorlet.dagman.reports import logged_warnings
from condorlet.testing import CondorletError, DeadEnd, Evicted, Exit, Held, Pool, PoolWarning, Runs, Signal
from support.dags import chain, file_of, jobs, statuses

DIAMOND = jobs(*"ABCD") + "PARENT A CHILD B C\nPARENT B C CHILD D\n"
HOUR = [Runs(hours=1)]


def queued(dag):
    return [name for name, status in statuses(dag).items() if status == "queued"]


def test_a_node_starts_as_soon_as_its_last_parent_ends(run, sim):
    dag = run(DIAMOND, {"ALL_NODES": HOUR, "C": [Runs(hours=2)]})
    sim.advance(hours=2.5)
    assert statuses(dag) == {"A": "done", "B": "done", "C": "queued", "D": "waiting"}
    sim.advance(hours=2)
    assert dag.exit_code == dag.manager.ad["ExitCode"] == 0
    (c,), (d,) = dag.nodes["C"].jobs, dag.nodes["D"].jobs
    assert d.ad["QDate"] - c.ad["CompletionDate"] <= 1
    assert (d.ad["DAGNodeName"], d.ad["DAGParentNodeNames"], d.ad["DAGManJobId"]) == ("D", "B,C", 1)
    assert d.ad["JobBatchName"] == "flow.dag+1"


def test_a_long_chain_is_over_when_the_submit_returns(run):
    assert run(chain(150)).exit_code == 0


def test_a_failed_dag_resumes_from_its_rescue_file(run):
    first = run(DIAMOND, {"C": [Exit(3)]})
    second = run(DIAMOND)
    assert (first.exit_code, second.exit_code) == (1, 0)
    assert statuses(first) == {"A": "done", "B": "done", "C": "failed", "D": "futile"}
    assert first.nodes["D"].why == "it depends on C, which failed"
    assert [name for name, node in second.nodes.items() if node.jobs] == ["C", "D"]


@pytest.mark.parametrize(
    ("options", "ran"),
    [({}, "D"), ({"dorescuefrom": 1}, "BD"), ({"autorescue": 0}, "ABCD"), ({"force": True}, "ABCD")],
)
def test_options_choose_the_rescue_file(run, options, ran):
    run(DIAMOND, {"B": [Exit(1)]})
    run(DIAMOND, {"D": [Exit(1)]})
    assert "".join(name for name, node in run(DIAMOND, **options).nodes.items() if node.jobs) == ran


def test_the_kit_leaves_nothing_beside_the_dag(run, tmp_path):
    run(DIAMOND, {"A": [Exit(1)]})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["flow.dag", "step.sub"]


def test_each_retry_is_a_new_job_that_sees_its_number(run):
    files = {"step.sub": "executable = x\nrequest_memory = 1024 * ($(try) + 1)\nqueue"}
    script = [Evicted(), Exit(1), Signal(9), Exit(0)]
    node = run(jobs("A") + 'VARS A try="$(RETRY)"\nRETRY A 5', {"A": script}, files).nodes["A"]
    assert (node.status, node.retries) == ("done", 2)
    assert [[each.memory for each in job.attempts] for job in node.jobs] == [[1024, 1024], [2048], [3072]]


@pytest.mark.parametrize(
    ("lines", "outcomes", "status", "tries", "why"),
    [
        ("RETRY A 2", {"A": [Exit(1)]}, "failed", 3, "its 2 retries are spent"),
        ("RETRY A 2 UNLESS-EXIT 4", {"A": [Exit(1), Exit(4)]}, "failed", 2, "UNLESS-EXIT"),
        ("SCRIPT PRE A x\nRETRY A 1", {"A PRE": [Exit(3), Exit(0)]}, "done", 1, "assumed to exit with 0"),
        ("SCRIPT PRE A x\nSCRIPT POST A x", {"A PRE": [Exit(3)]}, "failed", 0, "PRE script exited with 3"),
        ("SCRIPT PRE A x\nPRE_SKIP A 3", {"A PRE": [Exit(3)]}, "done", 0, "PRE_SKIP"),
        ("SCRIPT POST A x", {"A": [Exit(1)], "A POST": [Exit(0)]}, "done", 1, "POST script exited with 0"),
        ("SCRIPT POST A x\nRETRY A 1", {"A POST": [Signal(9)]}, "failed", 2, "died of signal 9"),
        ("SCRIPT POST A x", {"A": [Exit(7)]}, "failed", 1, "POST script was not run, and is assumed to"),
        ("DONE A", {}, "done", 0, "marked DONE"),
    ],
)
def test_the_last_part_that_ran_decides(run, lines, outcomes, status, tries, why):
    node = run(jobs("A") + lines, outcomes).nodes["A"]
    assert (node.status, len(node.jobs)) == (status, tries)
    assert why in node.why


def test_always_run_post_lets_a_post_script_excuse_a_pre_script(run):
    text = jobs("A") + "SCRIPT PRE A x\nSCRIPT POST A x"
    dag = run(text, {"A PRE": [Exit(1)], "A POST": [Exit(0)]}, AlwaysRunPost=True)
    assert (dag.exit_code, dag.nodes["A"].jobs) == (0, [])


def test_a_deferred_script_runs_again_in_pool_time(run, sim):
    dag = run(jobs("A") + "SCRIPT DEFER 4 3600 PRE A x", {"A PRE": [Exit(4), Exit(4), Exit(0)]})
    sim.advance(minutes=119)
    assert statuses(dag) == {"A": "pre"}
    sim.advance(minutes=2)
    assert dag.exit_code == 0


@pytest.mark.parametrize(
    ("lines", "options", "first"),
    [
        ("", {"maxjobs": 2}, "AB"),
        ("PRIORITY D 5\nPRIORITY A -1", {"maxjobs": 2}, "BD"),
        ("CATEGORY ALL_NODES c\nCATEGORY D other\nMAXJOBS c 1", {}, "AD"),
    ],
)
def test_limits_hold_back_the_least_urgent(run, sim, lines, options, first):
    dag = run(jobs(*"ABCD") + lines, {"ALL_NODES": HOUR}, **options)
    assert "".join(queued(dag)) == first
    sim.advance(hours=3.1)
    assert dag.exit_code == 0


def test_maxidle_counts_jobs_and_not_nodes(run):
    files = {"step.sub": "executable = x\nrequest_cpus = 8\nqueue 3"}
    assert queued(run(jobs(*"ABCD"), {"ALL_NODES": HOUR}, files, maxidle=4)) == ["A", "B"]


def test_maxpre_limits_the_scripts_at_work(run, sim):
    dag = run(jobs(*"ABC") + "SCRIPT PRE ALL_NODES x", {"ALL_NODES PRE": HOUR}, maxpre=2)
    sim.advance(hours=1.5)
    assert statuses(dag) == {"A": "done", "B": "done", "C": "pre"}


def test_one_failed_job_removes_the_rest_of_its_node(run):
    files = {"step.sub": "executable = x\nhold = $(Process) > 0\nqueue 3"}
    node = run(jobs("A"), {"A": [Exit(5)]}, files).nodes["A"]
    assert [job.status for job in node.jobs] == ["completed", "removed", "removed"]
    assert node.why == "one of its jobs exited with 5"


@pytest.mark.parametrize(
    "lines",
    [
        "max_materialize = 1\nqueue 4",
        "leave_in_queue = true\nqueue",
        "max_materialize = 2\nleave_in_queue = ProcId == 0\nqueue 9",
    ],
)
@pytest.mark.parametrize("code", [0, 1])
def test_a_node_ends_however_its_jobs_enter_and_leave_the_queue(run, lines, code):
    assert run(jobs("A"), {"A": [Exit(code)]}, {"step.sub": f"executable = x\n{lines}"}).exit_code == code


def test_a_job_that_is_removed_by_hand_fails_its_node_and_no_other(run, sim):
    dag = run(jobs("A", "B"), {"ALL_NODES": HOUR})
    dag.nodes["A"].jobs[0].remove()
    sim.advance(hours=2)
    assert (dag.exit_code, statuses(dag)) == (1, {"A": "failed", "B": "done"})


@pytest.mark.parametrize("name", ["$(JOB)$", 'q"r\\s', "#h", "é"])
def test_a_name_stays_text_in_its_job_and_in_a_rescue_file(run, name):
    text, files = jobs(name, "Z") + f"PARENT {name} CHILD Z", {"step.sub": "executable = x\nqueue"}
    assert run(text, {"Z": [Exit(1)]}, files).nodes["Z"].jobs[0].ad["DAGParentNodeNames"] == name
    assert [len(node.jobs) for node in run(text, files=files).nodes.values()] == [0, 1]


def test_a_removed_job_is_retried(run):
    files = {"step.sub": "executable = x\nperiodic_remove = JobStatus == 5\nqueue"}
    node = run(jobs("A") + "RETRY A 1", {"A": [Held(13), Exit(0)]}, files).nodes["A"]
    assert [job.status for job in node.jobs] == ["removed", "completed"]


def test_a_mistake_in_a_description_fails_its_node_with_the_line(run):
    dag = run("JOB A {\nexecutable = x\nrequest_memory = 1 +\n}\nJOB B missing.sub\nRETRY ALL_NODES 3")
    assert "flow.dag:3: " in dag.nodes["A"].why
    assert "cannot read missing.sub" in dag.nodes["B"].why
    assert [(node.retries, node.jobs) for node in dag.nodes.values()] == [(0, []), (0, [])]


def test_a_submit_that_the_schedd_refuses_is_tried_again(run):
    with Pool(engine="simulated", config="MAX_JOBS_PER_OWNER = 2") as pool:
        dag = run(jobs(*"AB"), {"ALL_NODES": [Runs(seconds=10)]}, pool=pool)
        dag.wait()
        assert dag.exit_code == 0
        late = run(jobs(*"AB"), {"ALL_NODES": HOUR}, pool=pool)
        pool.advance(minutes=1)
        assert sorted(statuses(late).values()) == ["failed", "queued"]
        assert "MAX_JOBS_PER_OWNER" in late.explain()


def test_vars_come_before_the_file_unless_appended(run):
    text = jobs("A", "B") + 'VARS A x="dag" name="n" +Tag="\\"t\\""\nVARS B APPEND x="dag\\\\"'
    files = {"step.sub": "executable = x\nx = file\nname = $(name)\narguments = $(x) $(name)\nqueue"}
    (a,), (b,) = (node.jobs for node in run(text, files=files).nodes.values())
    assert (a.ad["Args"], a.ad["Tag"], b.ad["Args"]) == ("file n", "t", "dag\\")


def test_an_abort_removes_the_other_nodes_and_skips_retries(run):
    text = jobs(*"ABC") + "PARENT B CHILD C\nRETRY ALL_NODES 2\nABORT-DAG-ON A 4 RETURN 2"
    dag = run(text, {"A": [Exit(4)], "B": HOUR})
    assert (dag.exit_code, dag.manager.ad["DAG_Status"]) == (2, 3)
    assert statuses(dag) == {"A": "failed", "B": "futile", "C": "futile"}
    assert [job.status for job in dag.nodes["B"].jobs] == ["removed"]


def test_a_noop_that_aborts_the_dag_stops_the_nodes_that_were_ready_with_it(run):
    dag = run(jobs("A") + "JOB N none NOOP\nABORT-DAG-ON N 0 RETURN 1")
    assert (dag.exit_code, statuses(dag), dag.nodes["A"].jobs) == (1, {"A": "futile", "N": "done"}, [])


@pytest.mark.parametrize(("limit", "code", "holds"), [(1, 1, 1), (2, 0, 4)])
def test_the_limit_on_holds_counts_only_jobs_that_are_held_at_once(run, limit, code, holds):
    files = {
        "step.sub": "executable = x\nperiodic_release = true\nqueue",
        "c": f"DAGMAN_MAX_JOB_HOLDS = {limit}",
    }
    outcomes = [*[Runs(seconds=1, then=Held(34))] * 4, Exit(0)]
    dag = run(jobs("A") + "CONFIG c", {"A": outcomes}, files)
    dag.wait()
    assert (dag.exit_code, dag.nodes["A"].jobs[0].ad["NumHolds"]) == (code, holds)


def test_an_edited_limit_counts_from_the_manager_s_next_start(run):
    dag = run(jobs(*"ABCD"), {"ALL_NODES": [Runs(hours=1)]}, maxjobs=1)
    dag.manager.edit(DAGMan_MaxJobs=3)
    assert list(statuses(dag).values()).count("queued") == 1
    dag.manager.hold()
    dag.manager.release()
    assert (list(statuses(dag).values()).count("queued"), dag.manager.ad["DAGMan_MaxJobs"]) == (3, 3)


def test_node_name_is_no_macro_of_a_node_s_description(run):
    files = {"step.sub": 'executable = x\n+Names = "$(JOB),$(dag_node_name),$(NODE_NAME)"\nqueue'}
    assert run(jobs("A"), {}, files).nodes["A"].jobs[0].ad["Names"] == "A,A,"


@pytest.mark.parametrize(("count", "code"), [(2, None), (3, 1)])
def test_a_node_with_too_many_jobs_held_at_once_is_removed(run, count, code):
    files = {"step.sub": f"executable = x\nqueue {count}", "c": "DAGMAN_MAX_JOB_HOLDS = 3"}
    assert run(jobs("A") + "CONFIG c", {"A": [Held(34)]}, files).exit_code == code


def test_a_node_s_own_priority_and_batch_name_win_over_the_dag_s(run):
    files = {"own.sub": "executable = x\npriority = 3\nbatch_name = for $(dag_node_name)\nqueue"}
    text = jobs("A", "B") + 'JOB C own.sub\nPRIORITY ALL_NODES 7\nVARS B priority="1" batch_name="b"'
    dag = run(text, {}, files, priority=10, batch_name="a $(b) \\")
    ads = [node.jobs[0].ad for node in dag.nodes.values()]
    assert [(ad["JobPrio"], ad["JobBatchName"]) for ad in ads] == [(17, "a $(b) \\"), (1, "b"), (3, "for C")]


def test_a_node_takes_only_its_first_queue_statement_and_says_so(run):
    dag = run(jobs("A"), {}, {"step.sub": "executable = x\nqueue 2\nexecutable = y\nqueue"})
    assert (dag.exit_code, len(dag.nodes["A"].jobs)) == (0, 2)
    log = file_of(dag, "dagman.out")
    assert "step.sub:4: as in HTCondor, a DAG's node takes only its first queue" in log.read_text()


def test_a_later_retry_line_keeps_an_earlier_unless_exit(run):
    dag = run(jobs("A") + "RETRY A 5 UNLESS-EXIT 3\nRETRY ALL_NODES 2", {"A": [Exit(1), Exit(3), Exit(0)]})
    assert (dag.exit_code, dag.nodes["A"].retries) == (1, 1)


def test_an_abort_with_a_code_that_requeues_the_manager_is_warned_of(run, sim):
    with pytest.warns(PoolWarning, match="start again, without end"):
        dag = run(jobs("A") + "ABORT-DAG-ON A 9", {"A": [Runs(hours=1, then=Exit(9))]})
    sim.advance(hours=2.5)
    assert dag.manager.ad["NumJobStarts"] == 3


@pytest.mark.parametrize(
    ("outcomes", "seen", "code"), [({}, "0 0", 0), ({"A": [Exit(1)]}, "2 1", 0), ({"F": [Exit(7)]}, "0 0", 1)]
)
def test_the_final_node_sees_the_status_and_has_the_last_word(run, outcomes, seen, code):
    files = {"final.sub": "executable = x\narguments = $(DAG_STATUS) $(FAILED_COUNT)\nqueue"}
    dag = run(jobs("A") + "FINAL F final.sub", outcomes, files)
    assert (dag.nodes["F"].jobs[0].ad["Args"], dag.exit_code) == (seen, code)


def test_a_service_node_runs_until_the_others_have_ended(run, sim):
    dag = run(jobs("A") + "SERVICE S step.sub", {"A": HOUR, "S": [Runs(days=9)]}, maxjobs=1)
    assert queued(dag) == ["A", "S"]
    sim.advance(hours=2)
    assert (dag.exit_code, dag.nodes["S"].jobs[0].status) == (0, "removed")


def test_a_sub_dag_is_retried_from_its_own_rescue_file(run):
    files = {"in/inner.dag": "JOB X ../step.sub\nJOB Y ../step.sub\nPARENT X CHILD Y"}
    dag = run("SUBDAG EXTERNAL S inner.dag DIR in\nRETRY S 2", {"S+Y": [Exit(1), Exit(0)]}, files)
    assert statuses(dag) == {"S": "done", "S+X": "done", "S+Y": "done"}
    assert (dag.nodes["S"].retries, dag.nodes["S+X"].jobs) == (1, [])
    assert dag.nodes["S+Y"].jobs[0].ad["JobBatchName"] == "flow.dag+1"


def test_warnings_about_nodes_and_sub_dags_reach_the_manager_s_log(run):
    files = {
        "inner.dag": jobs("X") + "ABORT-DAG-ON X 9",
        "step.sub": "executable = x\nnice_user = true\naccounting_group = g\nqueue",
    }
    dag = run("SUBDAG EXTERNAL S inner.dag", files=files)
    warnings = logged_warnings(Path(dag.manager.ad["UserLog"]).parent)
    for part in ("start again, without end", "nice_user is ignored"):
        assert sum(part in text for text in warnings) == 1


def test_a_sub_dag_gets_the_environment_where_getenv_true_is_forbidden(run):
    with Pool(engine="simulated", config="SUBMIT_ALLOW_GETENV = false") as pool:
        dag = run("ENV SET TOOL=1\nSUBDAG EXTERNAL S inner.dag", files={"inner.dag": jobs("X")}, pool=pool)
        assert "TOOL=1" in dag.nodes["S"].jobs[0].ad["Environment"].split()


def test_removing_a_dag_removes_its_nodes_and_runs_its_final_node(run, sim):
    text = jobs("A") + "SUBDAG EXTERNAL S inner.dag\nFINAL F step.sub\nRETRY ALL_NODES 3"
    dag = run(text, {"ALL_NODES": HOUR}, {"inner.dag": jobs("X")})
    dag.manager.remove()
    sim.advance(hours=1.1)
    ends = {job.ad.get("DAGNodeName"): job.status for job in sim.jobs}
    assert ends == {None: "removed", "A": "removed", "S": "removed", "X": "removed", "F": "completed"}
    assert (len(sim.jobs), dag.exit_code, dag.manager.story.in_queue) == (5, 2, False)


def test_removing_a_held_dag_removes_its_nodes(run, sim):
    dag = run("SUBDAG EXTERNAL S inner.dag", {"ALL_NODES": HOUR}, {"inner.dag": jobs("X")})
    dag.manager.hold()
    dag.manager.remove()
    assert [job.status for job in sim.jobs] == ["removed"] * 3


def test_a_wait_for_a_dag_whose_job_is_held_for_good_ends_at_once(run):
    dag = run(DIAMOND, {"B": [Held(13)]})
    with pytest.raises(DeadEnd, match=r"waits for node B, whose job \d.0 is held \(13/0\)") as raised:
        dag.wait()
    assert "it comes after B, C" in str(raised.value)


def test_a_node_s_job_tells_why_it_ran(run):
    dag = run(DIAMOND + "RETRY B 1", {"B": [Exit(3), Exit(0)]})
    told = dag.nodes["B"].jobs[1].explain()
    assert "ready: its last parent, A, is done" in told
    assert "ready: its job exited with 3, so this is retry 1 of 1" in told


@pytest.mark.parametrize(
    ("outcomes", "message"),
    [
        ({"Z": HOUR}, 'no node "Z"'),
        ({"A:POST": HOUR}, 'write "A POST"'),
        ({"A PRE": HOUR}, "no PRE script"),
        ({"A POST": [Evicted()]}, "has no slot"),
        ({"S": HOUR}, 'as "S\\+node"'),
        ({"S+Q": HOUR}, 'In S, which is .*: The DAG has no node "Q"'),
        ([Exit(0)], "outcomes by node"),
    ],
)
def test_outcomes_that_could_never_be_played_are_refused(run, outcomes, message):
    with pytest.raises(CondorletError, match=message):
        run(jobs("A") + "SCRIPT POST A x\nSUBDAG EXTERNAL S inner.dag", outcomes, {"inner.dag": jobs("X")})
