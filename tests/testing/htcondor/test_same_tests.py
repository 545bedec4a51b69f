"""A user's tests, which must pass alike on the simulated pool and through the commands."""

from pathlib import Path

import pytest

from condorlet.testing import DeadEnd, Exit, Held, InputError, Overuses, Pool, Runs, Signal, Trap, Work

LONG = Runs(minutes=5, cpus=0)


@pytest.fixture(params=["simulated", "htcondor"])
def pool(request, outside):
    with Pool(engine=request.param, patience=90) as pool:
        yield pool


def test_each_attempt_plays_its_outcome_and_needs_no_wait(pool):
    Path("fit.sub").write_text(
        "executable = absent.sh\ntransfer_input_files = absent\noutput = no/such/out\nlog = fit.log\n"
        "max_retries = 3\nrequest_memory = 256 * (1 + NumJobStarts)\nqueue 2\n"
    )
    first, second = pool.submit(Path("fit.sub"), outcomes=[Exit(3), Signal(2), Exit(0)])
    for job in (first, second):
        assert [(a.exit_code, a.signal, a.ending) for a in job.attempts] == [
            (3, None, "retried"),
            (None, 2, "retried"),
            (0, None, "completed"),
        ]
        assert [attempt.memory for attempt in job.attempts] == [256, 512, 768]
        assert (job.status, job.ad["NumJobStarts"], job.attempts[-1].requested["Memory"]) == (
            "completed",
            3,
            768,
        )
    assert pool.jobs == [first, second]
    assert [file.name for file in sorted(Path().iterdir())] == ["fit.log", "fit.sub"]
    assert Path("fit.log").read_text().count("Job terminated.") == 2


def test_a_hold_at_exit_has_its_exit_code_and_is_a_dead_end(pool):
    policy = {
        "on_exit_hold": "ExitCode != 0",
        "on_exit_hold_subcode": "ExitCode",
        "periodic_release": "NumHolds < 2",
    }
    (job,) = pool.submit({"executable": "x"} | policy, outcomes=[Exit(4), Exit(5)])
    job.wait("held")
    with pytest.raises(DeadEnd, match=r"is held \(3/5\), and no policy will release it"):
        job.wait()
    assert [(a.ending, a.exit_code, a.subcode) for a in job.attempts] == [("held", 4, 4), ("held", 5, 5)]
    assert job.attempts[0].cause.rule == "OnExitHold"
    kinds = [event.kind for event in job.story.events if event.kind not in ("transfer", "measured")]
    assert kinds == ["submitted", "placed", "executing", "held", "released", "placed", "executing", "held"]


def test_the_actions(pool):
    (job,) = pool.submit({"executable": "x", "request_memory": 128}, outcomes=[LONG])
    assert job.status == "running"
    job.evict()
    assert [attempt.ending for attempt in job.attempts] == ["evicted", None]
    job.hold("for a while")
    assert (job.status, job.ad["HoldReasonCode"]) == ("held", 1)
    assert "for a while" in job.ad["HoldReason"]
    job.edit(RequestMemory=640, JobPrio=-3, Note='"two words"')
    job.release()
    job.wait("running")
    job.remove()
    job.wait()
    assert [attempt.ending for attempt in job.attempts] == ["evicted", "held", "removed"]
    assert (job.attempts[-1].memory, job.ad["JobPrio"], job.ad["Note"]) == (640, -3, "two words")


@pytest.mark.parametrize("transfer", ["YES", "NO"])
def test_a_restart_from_a_checkpoint_takes_the_next_outcome(pool, transfer):
    description = {"executable": "x", "checkpoint_exit_code": 85, "should_transfer_files": transfer}
    (job,) = pool.submit(description, outcomes=[Exit(85), Exit(85), Exit(7)])
    assert [attempt.exit_code for attempt in job.attempts] == [7]
    assert list(Path().iterdir()) == []


def test_missing_files_hold_the_job(pool):
    description = {"executable": "x", "should_transfer_files": "YES", "periodic_release": "NumHolds < 3"}
    (job,) = pool.submit(description, outcomes=[Held(13, 2), Held(12, 2), Exit(0)])
    job.wait()
    assert [(attempt.code, attempt.subcode) for attempt in job.attempts] == [(13, 2), (12, 2), (0, 0)]
    assert (job.ad["NumJobStarts"], list(Path().iterdir())) == (2, [])


def test_a_job_that_outgrows_its_slot_is_retried_in_a_larger_one(pool):
    description = {"executable": "x", "request_memory": 128, "retry_request_memory": 384}
    (job,) = pool.submit(description, outcomes=[Overuses(), Exit(0)])
    job.wait()
    assert [(attempt.memory, attempt.subcode) for attempt in job.attempts] == [(128, 102), (384, 0)]


def test_a_job_that_is_submitted_on_hold_has_been_held(pool):
    (job,) = pool.submit({"executable": "x", "hold": True}, outcomes=[Exit(0)])
    job.wait("held")
    job.release()
    assert (job.story.events[0].status, job.status) == ("held", "completed")


def test_jobs_that_enter_the_queue_late_are_scripted_too(pool):
    jobs = pool.submit({"executable": "x", "max_materialize": 1, "queue": 3}, outcomes=[Exit(5)])
    assert [job.ad["ExitCode"] for job in jobs] == [5, 5, 5]


def test_a_job_that_fits_no_machine_is_a_dead_end(pool):
    (job,) = pool.submit({"executable": "x", "request_cpus": 9999}, outcomes=[Exit(0)])
    assert job.status == "idle"
    with pytest.raises(DeadEnd, match=r"(?s)will never start.*Why it is idle"):
        job.wait()


def test_a_mistake_in_the_description_is_an_input_error(pool):
    with pytest.raises(InputError, match=r"(?i)periodic_?hold"):
        pool.submit({"executable": "x", "periodic_hold": "1 +"}, outcomes=[Exit(0)])


def test_a_dag_retries_fails_and_goes_on_from_its_rescue_file(pool):
    Path("part").mkdir()
    for file in ("a.sub", "part/b.sub"):
        Path(file).write_text("executable = absent.sh\noutput = no/such/out\nqueue\n")
    Path("part/part.dag").write_text("JOB b b.sub\nSCRIPT POST b absent.sh\n")
    Path("inner.dag").write_text("JOB c {\n  executable = absent.sh\n}\n")
    Path("flow.dag").write_text(
        "JOB a a.sub\nRETRY a 2\nSCRIPT PRE a absent.sh\nSPLICE s part.dag DIR part\n"
        "SUBDAG EXTERNAL d inner.dag\nPARENT a CHILD s\nPARENT s CHILD d\n"
    )
    before = set(Path().rglob("*"))
    dag = pool.submit_dag(Path("flow.dag"), outcomes={"a": [Exit(1), Exit(0)], "s+b": [Exit(3)]}, maxjobs=2)
    dag.wait()
    assert dag.exit_code == 1
    assert {name: node.status for name, node in dag.nodes.items()} == {
        "a": "done",
        "s+b": "failed",
        "d": "futile",
    }
    assert ([job.ad["ExitCode"] for job in dag.nodes["a"].jobs], dag.nodes["a"].retries) == ([1, 0], 1)
    again = pool.submit_dag(Path("flow.dag"), outcomes={"s+b": [Exit(3)], "s+b POST": [Exit(0)]})
    assert again.exit_code == 0
    assert {name: len(node.jobs) for name, node in again.nodes.items()} == {
        "a": 0,
        "s+b": 1,
        "d": 1,
        "d+c": 1,
    }
    assert set(Path().rglob("*")) == before


def test_a_dag_that_waits_for_a_held_job_is_a_dead_end(pool):
    dag = pool.submit_dag("JOB a {\nexecutable = x\non_exit_hold = true\n}\n", outcomes={})
    with pytest.raises(DeadEnd, match=r"waits for node a, whose job .* is held"):
        dag.wait()


def test_work_goes_from_checkpoint_to_checkpoint_and_macros_are_defined(pool):
    lines = {"executable": "x", "should_transfer_files": "YES", "checkpoint_exit_code": 85}
    work = Work(seconds=3, checkpoint_every="1s", cpus=0, trap=Trap(seconds=1), then=Exit(4))
    (job,) = pool.submit(lines | {"+Size": "$(size)"}, outcomes=[work], macros={"size": 7})
    job.wait()
    assert (job.ad["ExitCode"], job.ad["CheckpointNumber"], job.ad["Size"]) == (4, 1, 7)


def test_an_interrupted_run_to_a_checkpoint_is_played_again(pool):
    outcomes = [Exit(85), Runs(minutes=5, cpus=0, then=Exit(85)), Exit(0)]
    (job,) = pool.submit({"executable": "x", "checkpoint_exit_code": 85}, outcomes=outcomes)
    job.wait("running")
    job.evict()
    assert [attempt.ending for attempt in job.attempts] == ["evicted", None]


def test_a_real_post_script_judges_a_scripted_job(pool):
    Path("post.sh").write_text('#!/bin/sh\necho "$@" >> calls\n[ "$1" = 3 ]\n')
    Path("post.sh").chmod(0o755)
    text = "JOB A {\nexecutable = x\n}\nSCRIPT PRE A absent\nSCRIPT POST A post.sh $RETURN $RETRY\nRETRY A 2"
    dag = pool.submit_dag(text, outcomes={"A": [Exit(0), Exit(3)], "A PRE": [Exit(0)]}, run_scripts=True)
    dag.wait()
    assert (dag.exit_code, Path("calls").read_text()) == (0, "0 0\n3 1\n")
