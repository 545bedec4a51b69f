"""Outcomes from a function, macros, and a DAG's real scripts."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from condorlet.dagman import beside_outcomes
from condorlet.testing import CondorletError, Exit, Held, InputError, Runs, Work

pytestmark = pytest.mark.condor_pool(engine="simulated")
either_engine = pytest.mark.parametrize(
    "_", [pytest.param(name, marks=pytest.mark.condor_pool(engine=name)) for name in ("simulated", "ray")]
)
PLAIN = {"executable": "x"}
NODE = "JOB A {\nexecutable = x\n}\n"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_script(name, text):
    Path(name).write_text(f"#!/bin/sh\n{text}\n")
    Path(name).chmod(0o755)


@either_engine
def test_each_job_of_a_queue_has_its_own_outcomes(condor_pool, _):
    jobs = condor_pool.submit(
        PLAIN | {"max_retries": 5, "queue": 3},
        outcomes=lambda job, attempt, node: Exit(0 if attempt > job["ProcId"] else attempt),
    )
    assert [[each.exit_code for each in job.attempts] for job in jobs] == [[0], [1, 0], [1, 2, 0]]


@pytest.mark.condor_pool(nodes=2)
def test_a_black_hole_is_avoided(condor_pool):
    lines = {"rank": 'Machine == "node1"', "max_retries": 3}
    avoids = {"job_machine_attrs": "Machine", "requirements": "Machine =!= MachineAttrMachine0"}

    def outcome(job, attempt, node):
        return Exit(1) if node == "node1" else Runs(hours=1)

    (trapped,) = condor_pool.submit(PLAIN | lines | {"requirements": 'Machine == "node1"'}, outcomes=outcome)
    (job,) = condor_pool.submit(PLAIN | lines | avoids, outcomes=outcome)
    condor_pool.advance(hours=2)
    assert [each.exit_code for each in trapped.attempts] == [1] * 4
    assert [(each.node, each.exit_code) for each in job.attempts] == [("node1", 1), ("node2", 0)]


def test_a_wrapper_turns_an_out_of_memory_kill_into_137(condor_pool):
    lines = {"request_memory": "1000 * (NumJobStarts + 1)", "max_retries": 5}
    (job,) = condor_pool.submit(
        PLAIN | lines, outcomes=lambda job, *_: Exit(137 if job["MemoryProvisioned"] < 3050 else 0)
    )
    assert [(each.memory, each.exit_code) for each in job.attempts] == [(1024, 137), (2048, 137), (3072, 0)]


def test_it_is_called_once_for_each_attempt_and_may_give_any_outcome(condor_pool):
    calls = []

    def outcome(job, attempt, node):
        calls.append((attempt, job["NumJobStarts"]))
        return Held(13, 2) if attempt == 1 else Work(hours=2, checkpoint_every="1h")

    (job,) = condor_pool.submit(
        PLAIN | {"periodic_release": True, "checkpoint_exit_code": 85}, outcomes=outcome
    )
    condor_pool.advance(hours=2.1)
    assert (job.status, calls) == ("completed", [(1, 0), (2, 0), (3, 1)])


def test_a_dag_s_node_takes_a_function(condor_pool):
    text = "JOB A {\nexecutable = x\n+Try = $(RETRY)\n}\nRETRY A 5"
    dag = condor_pool.submit_dag(text, outcomes={"ALL_NODES": lambda job, *_: Exit(int(job["Try"] < 2))})
    assert (dag.exit_code, dag.nodes["A"].retries) == (0, 2)
    with pytest.raises(CondorletError, match="not a function"):
        condor_pool.submit_dag(NODE, outcomes={"ALL_NODES PRE": lambda *_: Exit(0)})


def test_a_function_s_mistake_fails_the_test(condor_pool):
    with pytest.raises(KeyError, match="Nope"):
        condor_pool.submit(PLAIN, outcomes=lambda job, *_: job["Nope"])
    with pytest.raises(CondorletError, match=r"job 2\.0 the function returned None"):
        condor_pool.submit(PLAIN, outcomes=lambda *_: None)
    with pytest.raises(CondorletError, match="cannot use the pool"):
        condor_pool.submit(PLAIN, outcomes=lambda *_: condor_pool.now)
    with pytest.raises(InputError, match="three arguments"):
        condor_pool.submit(PLAIN, outcomes=lambda job: Exit(0))
    assert [job.status for job in condor_pool.jobs] == ["held"] * 3


def test_macros_come_before_the_file(condor_pool):
    text = 'executable = x\nsize = 5\nrequest_cpus = $(size)\n+Who = "$(who:nobody)"\nqueue $(n)'
    jobs = condor_pool.submit(text, outcomes=[Exit(0)], macros={"n": 2, "size": 1, "who": "a b"})
    assert [(job.ad["RequestCpus"], job.ad["Who"]) for job in jobs] == [(5, "a b")] * 2


@pytest.mark.parametrize("macros", [["a=1"], {"+A": 1}, {"-name": 1}, {"a": "1\nqueue"}, {"a": None}])
def test_malformed_macros_are_refused(condor_pool, macros):
    with pytest.raises(InputError):
        condor_pool.submit(PLAIN, outcomes=[Exit(0)], macros=macros)


@either_engine
def test_real_scripts_carry_the_retry_logic(condor_pool, _):
    write_script("pre.sh", 'printf "executable = x\\nrequest_memory = %d\\nqueue\\n" $((1024 << $1)) > a.sub')
    write_script("post.sh", 'echo "saw $1"; [ "$1" = 137 ] && exit 1; exit 9')
    Path("inner.dag").write_text(
        "JOB A a.sub\nSCRIPT PRE A pre.sh $RETRY\nSCRIPT DEBUG said ALL POST A post.sh $RETURN\n"
        "RETRY A 5 UNLESS-EXIT 9\n"
    )
    outcomes = {"S+A": [Exit(137), Exit(137), Exit(2)]}
    Path("a.sub").write_text("executable = x\nqueue\n")
    dag = condor_pool.submit_dag("SUBDAG EXTERNAL S inner.dag", outcomes=outcomes, run_scripts=True)
    dag.wait()
    assert [job.attempts[0].memory for job in dag.nodes["S+A"].jobs] == [1024, 2048, 4096]
    assert (dag.exit_code, Path("said").read_text().count("saw 137")) == (1, 2)


def test_a_missing_script_fails_its_node(condor_pool):
    dag = condor_pool.submit_dag(NODE + "SCRIPT PRE A absent", outcomes={}, run_scripts=True)
    assert (dag.exit_code, "could not be run" in dag.nodes["A"].why) == (1, True)


@pytest.mark.parametrize(
    ("text", "said"),
    [("condor_q || true", "runs condor_q, which cannot"), ("sleep 100", "ran for more than")],
)
def test_a_script_that_the_simulated_pool_cannot_serve_stops_the_dag(condor_pool, monkeypatch, text, said):
    if "sleep" in text:
        monkeypatch.setattr(beside_outcomes, "LONGEST_SCRIPT", 0.01)
    write_script("pre.sh", text)
    dag = condor_pool.submit_dag(NODE + "SCRIPT PRE A pre.sh", outcomes={}, run_scripts=True)
    with pytest.raises(CondorletError, match=f"PRE script of node A {said}"):
        dag.wait()


def test_the_example_s_tests_pass():
    example = Path(__file__).parents[2] / "examples/tests"
    shutil.copytree(example, "example")
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "example/train_tests.py"], capture_output=True, text=True
    )
    assert "4 passed" in done.stdout, done.stdout
