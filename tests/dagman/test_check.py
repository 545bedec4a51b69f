"""`condorlet check` on a DAG."""

from pathlib import Path

import pytest

from condorlet.testing import Held, Runs
from support.checking import check
from support.dags import write

SOUND = "executable = x\nperiodic_remove = JobStatus == 5\n"


@pytest.fixture
def checked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(text, files=None, *flags):
        write(tmp_path, {"flow.dag": text, "a.sub": SOUND + "queue", **(files or {})})
        return check("flow.dag", *flags)

    return run


def places(found):
    return [(each["file"], each["line"], each["code"]) for each in found]


def test_the_example_is_clean(monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2] / "examples" / "dag")
    status, result = check("flow.dag")
    assert (status, result["worst_case_runs"]) == (0, 10)


def test_a_description_may_use_its_manager_s_id(checked):
    status, _ = checked(
        "JOB A a.sub", {"a.sub": SOUND + "+Chief = $(DAGManJobId) + 1 * $(DAGManJobId)\nqueue"}
    )
    assert status == 0


def test_the_worst_case_multiplies_every_kind_of_retry(checked):
    files = {"d/inner.dag": "JOB X x.sub\nRETRY X 1", "d/x.sub": SOUND + "max_retries = 2\nqueue 5"}
    _, result = checked("JOB A a.sub\nJOB N none NOOP\nSUBDAG EXTERNAL S inner.dag DIR d\nRETRY S 3", files)
    assert result["nodes"][1] == {"name": "S+X", "jobs": 5, "tries": 8, "attempts": 3, "runs": 120}
    assert result["worst_case_runs"] == 121
    assert places(result["findings"]) == [("d/inner.dag", 1, "retries-multiply")]


def test_a_job_that_is_released_for_ever_is_a_finding_and_has_no_worst_case(checked):
    _, result = checked("JOB A {\nexecutable = x\nperiodic_release = true\n}")
    assert (result["worst_case_runs"], places(result["notes"])) == (None, [])
    assert places(result["findings"]) == [("flow.dag", 3, "no-growth"), ("flow.dag", 3, "loops-for-ever")]


@pytest.mark.parametrize(
    ("policy", "limit", "runs"),
    [
        ("periodic_release = true", 7, None),
        ("periodic_release = NumHolds < 50", 20, 50 + 1),
        ("periodic_release = NumHolds < 5", 20, 5 + 1),
        ("", 1, 2),
    ],
)
def test_the_limit_on_holds_ends_a_job_only_if_so_many_are_held_at_once(checked, policy, limit, runs):
    files = {"a.sub": f"executable = x\n{policy}\nqueue", "c": f"DAGMAN_MAX_JOB_HOLDS = {limit}"}
    assert checked("JOB A a.sub\nRETRY A 1\nCONFIG c", files)[1]["worst_case_runs"] == runs


def test_a_dag_whose_job_is_always_held_makes_the_runs_that_the_check_foretold(checked, run, sim):
    policy = "executable = x\nperiodic_release = NumHolds < 4\nperiodic_remove = NumHolds >= 4\nqueue"
    files = {"a.sub": policy, "c": "DAGMAN_MAX_JOB_HOLDS = 2", "inner.dag": "JOB X a.sub"}
    text = "JOB A a.sub\nRETRY A 1\nSUBDAG EXTERNAL S inner.dag\nCONFIG c"
    foretold = {node["name"]: node["runs"] for node in checked(text, files)[1]["nodes"]}
    dag = run(text, {"ALL_NODES": [Runs(seconds=1, then=Held(34))]}, files)
    sim.advance(hours=1)
    made = {name: sum(len(job.attempts) for job in dag.nodes[name].jobs) for name in foretold}
    assert foretold == made == {"A": 8, "S+X": 4}


def test_a_second_queue_statement_is_a_finding_and_is_not_counted(checked):
    _, result = checked("JOB A {\n" + SOUND + "queue 2\nqueue 5\n}")
    assert (result["worst_case_runs"], places(result["findings"])) == (2, [("flow.dag", 5, "after-queue")])


def test_a_request_is_checked_with_its_vars_at_the_last_retry(checked):
    files = {"a.sub": SOUND + "request_memory = 4096 * ($(n) + 1)\nqueue", "site": "MEMORY = 8192"}
    text = 'JOB A a.sub\nVARS A n="$(RETRY)" other="1"\nRETRY A '
    status, result = checked(text + "1", files, "--config", "site")
    assert (status, result["notes"]) == (0, [])
    assert places(checked(text + "2", files, "--config", "site")[1]["findings"]) == [
        ("a.sub", 3, "unmatchable")
    ]


def test_nodes_with_one_policy_share_a_check(checked):
    text = "".join(f'JOB n{n} a.sub\nVARS n{n} item="{n}"\n' for n in range(60))
    _, result = checked(text, {"a.sub": SOUND + "arguments = $(item)\nqueue"})
    assert (len(result["policies"]), result["worst_case_runs"]) == (1, 60)


def test_a_missing_file_is_a_finding_unless_something_may_write_it(checked):
    status, result = checked("JOB A typo.sub\nJOB B made.sub\nPARENT A CHILD B")
    assert (status, places(result["findings"])) == (1, [("flow.dag", 1, "unreadable")])
    assert places(result["notes"]) == [("flow.dag", 2, "assumed")]


def test_a_script_that_could_not_run_is_noted(checked):
    lines = "JOB A a.sub\nSCRIPT PRE A typo\nSCRIPT POST A a.sub\nSCRIPT HOLD A fine"
    status, result = checked(lines, {"fine": "#!/bin/sh\n"})
    assert (status, places(result["notes"])) == (0, [("flow.dag", line, "warning") for line in (2, 3)])


def test_an_abort_that_restarts_the_dag_for_ever_is_a_finding(checked):
    assert places(checked("JOB A a.sub\nABORT-DAG-ON A 9")[1]["findings"]) == [
        ("flow.dag", 2, "loops-for-ever")
    ]


@pytest.mark.parametrize(("second", "lines"), [("./in.dag", [2]), ("in.dag DIR other", [])])
def test_two_sub_dags_that_would_share_their_files_are_noted(checked, second, lines):
    files = {"in.dag": "JOB A x NOOP", "other/in.dag": "JOB A x NOOP"}
    notes = checked(f"SUBDAG EXTERNAL S in.dag\nSUBDAG EXTERNAL T {second}", files)[1]["notes"]
    assert [each["line"] for each in notes if "S and T are both" in each["message"]] == lines


def test_a_dag_that_cannot_be_read_exits_with_2(checked):
    status, result = checked("JOB A a.sub\nPARENT A CHILD A")
    assert (status, places(result["findings"])) == (2, [("flow.dag", 2, "unreadable")])


def test_what_would_end_the_manager_is_found(checked):
    text = "JOB A a.sub\nJOB B a.sub\nWEAK PARENT A CHILD B\nTOLERANCE A 10%\nSAVE_POINT_FILE B\n"
    assert checked(text + "PROVISIONER P a.sub")[0] == 0
    status, result = checked(
        text + "SCRIPT PRE B x $RETURN\nPROVISIONER P p.sub", {"p.sub": SOUND + "queue 2"}
    )
    assert (status, places(result["findings"])) == (1, [("flow.dag", line, "unreadable") for line in (6, 7)])
