"""A DAG outlives its manager, the schedd and the network's faults."""

import fcntl
import itertools
import json
import shutil
import signal
from collections import Counter
from random import Random

import pytest

from condorlet.dagman.locking import locked
from condorlet.dagman.scripts import PlayedScripts
from condorlet.errors import InputError
from condorlet.model.dag.journal import FORMAT, End, read_journal
from condorlet.pool.simulation.managers import ManagerRuntime
from condorlet.testing import Exit, Pool, Runs
from support.dags import file_of, jobs, statuses

FLOW = jobs(*"ABC") + "PARENT A CHILD B C\nRETRY B 2\nSCRIPT POST B x\nFINAL F step.sub"
OUTCOMES = {"B": [Exit(1), Exit(1), Exit(0)]}
TRIES = {"A": 1, "B": 3, "C": 1, "F": 1}
HOUR = [Runs(hours=1)]


def engine_of(pool):
    return pool._controls().engine


def lost(dag):
    """A manager that is removed while it is held does not wind up."""
    dag.manager.hold()
    dag.manager.remove()
    return dag


def files_left(dag):
    return {suffix: file_of(dag, suffix).read_bytes() for suffix in ("journal", "nodes.log", "lock")}


def put_back(dag, left):
    for suffix, data in left.items():
        file_of(dag, suffix).write_bytes(data)


def tries(pool):
    return Counter(name for job in pool.jobs if (name := job.ad.get("DAGNodeName")))


WEAK_THEN_ABORTED = (
    jobs(*"ABCD") + "PROVISIONER P step.sub\nWEAK PARENT A B CHILD C D\nABORT-DAG-ON C 9 RETURN 1",
    {"A": [Exit(1)], "C": [Runs(minutes=1, then=Exit(9))], "D": HOUR},
)


@pytest.mark.parametrize(
    ("flow", "wanted", "step"),
    [((FLOW, OUTCOMES), (0, TRIES, 2), 1), (WEAK_THEN_ABORTED, (1, dict.fromkeys("PABCD", 1), 0), 11)],
)
def test_a_crash_of_the_schedd_at_any_message_runs_no_node_twice(run, flow, wanted, step):
    for moment in itertools.count(0, step):
        with Pool(engine="simulated") as pool:
            engine, sent = engine_of(pool), itertools.count()
            network, usual = engine.simulation.network, engine.simulation.network.delays

            def delays(message, engine=engine, sent=sent, moment=moment, usual=usual):
                if message.source == message.target == "schedd" and next(sent) == moment:
                    engine.simulation.supervisor.call_later(0.0003, engine.hosts["schedd"].crash)
                return usual(message)

            network.delays = delays
            dag = run(*flow, pool=pool)
            dag.wait()
            assert (dag.exit_code, tries(pool), dag.nodes["B"].retries) == wanted, moment
            assert not [job for job in pool.jobs if job.status in ("idle", "running")], moment
            if engine.hosts["schedd"].incarnation == 1:
                break
    assert moment > 30


@pytest.mark.parametrize("seed", range(4))
def test_lost_late_and_repeated_messages_run_no_node_twice(run, seed):
    chance = Random(seed)
    with Pool(engine="simulated", seed=seed) as pool:
        copies = [(), (0.001, 0.3), (2.0,), (0.001, 40.0), *[(0.001,)] * 6]
        engine_of(pool).simulation.network.delays = lambda message: (
            chance.choice(copies) if message.source == "schedd" == message.target else (0.001,)
        )
        dag = run(FLOW, OUTCOMES, pool=pool)
        dag.wait(timeout=3600)
        assert (dag.exit_code, tries(pool)) == (0, TRIES)


def test_a_held_manager_submits_nothing_and_catches_up_when_released(run, sim):
    dag = run(FLOW, {"A": HOUR, **OUTCOMES})
    dag.manager.hold()
    sim.advance(hours=2)
    assert tries(sim) == {"A": 1}
    dag.manager.release()
    assert (dag.exit_code, tries(sim)) == (0, TRIES)


def test_a_job_that_the_history_has_dropped_is_found_in_the_nodes_log(run):
    with Pool(engine="simulated", config="CONDORLET_MAX_HISTORY_JOBS = 1") as pool:
        dag = run(
            jobs(*"ABC"), {"A": HOUR, "B": [Runs(hours=2, then=Exit(3))], "C": [Runs(hours=3)]}, pool=pool
        )
        dag.manager.hold()
        pool.advance(hours=4)
        dag.manager.release()
        assert statuses(dag) == {"A": "done", "B": "failed", "C": "done"}
        assert dag.nodes["B"].why == "its job exited with 3"


def test_a_node_ends_when_one_job_is_forgotten_and_another_is_kept_in_the_queue(run):
    files = {"two.sub": "executable = x\nleave_in_queue = ProcId == 1\nqueue 2"}
    with Pool(engine="simulated", config="CONDORLET_MAX_HISTORY_JOBS = 1") as pool:
        dag = run("JOB A two.sub\n" + jobs("B"), {"A": HOUR, "B": [Runs(hours=3)]}, files, pool=pool)
        dag.manager.hold()
        pool.advance(hours=4)
        dag.manager.release()
        assert dag.exit_code == 0


def test_a_completed_job_that_is_cleared_from_the_queue_is_not_run_again(run, sim):
    files = {"step.sub": "executable = x\nleave_in_queue = JobStatus == 4\nqueue"}
    dag = run(jobs("A") + "RETRY A 1", {"A": HOUR}, files)
    dag.manager.hold()
    sim.advance(hours=2)
    dag.nodes["A"].jobs[0].remove()
    dag.manager.release()
    assert (dag.exit_code, tries(sim)) == (0, {"A": 1})


def test_a_hold_script_runs_once_for_each_hold_however_often_the_manager_starts(run, sim, monkeypatch):
    started, start = [], PlayedScripts.start
    monkeypatch.setattr(PlayedScripts, "start", lambda *given: (started.append(given[3]), start(*given)))
    (job,) = run(jobs("A") + "SCRIPT HOLD A x", {"A": HOUR}).nodes["A"].jobs
    for holds in (1, 2):
        job.hold()
        job.release()
        sim.kill("schedd")
        assert started == ["HOLD"] * holds


@pytest.mark.parametrize("options", [{}, {"force": True}])
def test_a_second_manager_leaves_a_held_one_s_dag_alone(run, sim, options):
    first = run(FLOW, {"A": HOUR, **OUTCOMES})
    first.manager.hold()
    assert run(FLOW, **options).exit_code == 1
    first.manager.release()
    sim.advance(hours=2)
    assert (first.exit_code, tries(sim)) == (0, TRIES)


def test_a_manager_that_finds_its_dag_locked_keeps_its_nodes(run, sim):
    dag = run(FLOW, {"A": HOUR, **OUTCOMES})
    dag.manager.hold()
    with locked(file_of(dag, "lock")):
        dag.manager.release()
        assert "This DAG is running" in dag.manager.ad["HoldReason"]
    dag.manager.release()
    sim.advance(hours=2)
    assert (dag.exit_code, tries(sim)) == (0, TRIES)


def test_a_lock_file_that_is_deleted_as_it_is_taken_still_keeps_others_off(tmp_path, monkeypatch):
    lock, flock = tmp_path / "lock", fcntl.flock

    def as_its_holder_leaves(*given):
        monkeypatch.undo()
        lock.unlink()
        flock(*given)

    monkeypatch.setattr(fcntl, "flock", as_its_holder_leaves)
    with locked(lock), pytest.raises(InputError, match="is running"), locked(lock):
        pass


def test_a_manager_whose_journal_is_gone_runs_no_node_again(run, sim):
    dag = run(FLOW, {"B": HOUR})
    file_of(dag, "journal").unlink()
    sim.kill("schedd")
    assert "has been deleted or replaced" in dag.manager.ad["HoldReason"]
    assert tries(sim) == {"A": 1, "B": 1, "C": 1}


def test_a_dag_whose_folder_is_gone_can_be_removed(run, sim):
    dag = run(FLOW, {"A": HOUR})
    shutil.rmtree(file_of(dag, "journal").parent)
    dag.manager.remove()
    assert [(job.status, job.story.in_queue) for job in sim.jobs] == [("removed", False)] * 2


def test_a_rescue_file_is_written_once_and_before_the_final_node(run, sim):
    dag = run(FLOW, {"C": [Exit(1)], "F": HOUR})
    rescue = file_of(dag, "rescue001")
    assert (statuses(dag)["F"], "DONE A\nDONE B\n" in rescue.read_text()) == ("queued", True)
    sim.kill("schedd")
    sim.advance(hours=2)
    assert (dag.exit_code, list(rescue.parent.glob("*rescue*"))) == (0, [rescue])


def test_a_manager_that_cannot_read_its_dag_again_is_held_until_it_can(run, sim, tmp_path):
    dag = run(FLOW, {"A": HOUR, **OUTCOMES})
    (tmp_path / "flow.dag").write_text("JOB")
    sim.kill("schedd")
    assert "flow.dag:1: JOB needs a name" in dag.manager.ad["HoldReason"]
    (tmp_path / "flow.dag").write_text(FLOW)
    dag.manager.release()
    sim.advance(hours=2)
    assert (dag.exit_code, tries(sim)) == (0, TRIES)


@pytest.mark.parametrize(
    ("has_lock", "options", "runs"),
    [(True, {}, 1), (False, {"dorecovery": True}, 1), (False, {}, 2), (True, {"force": True}, 2)],
)
def test_a_dag_goes_on_from_where_a_manager_without_a_rescue_file_had_got(run, sim, has_lock, options, runs):
    first = lost(run(FLOW, {"B": HOUR}))
    if not has_lock:
        file_of(first, "lock").unlink()
    assert run(FLOW, **options).exit_code == 0
    assert tries(sim) == {"A": runs, "B": 2, "C": runs, "F": 1}


def test_the_retry_of_a_sub_dag_whose_manager_was_lost_keeps_its_finished_nodes(run, sim):
    files = {"inner.dag": jobs("X", "Y") + "PARENT X CHILD Y"}
    dag = run("SUBDAG EXTERNAL S inner.dag\nRETRY S 2", {"S+Y": HOUR}, files)
    (inner,) = dag.nodes["S"].jobs
    inner.hold()
    inner.remove()
    sim.advance(hours=2)
    # As in HTCondor, the first retry only finds that Y was removed.
    assert (dag.exit_code, tries(sim)) == (0, {"S": 3, "X": 1, "Y": 2})


def test_the_nodes_go_with_a_manager_that_dies_and_is_not_queued_again(run, sim, monkeypatch):
    processes, start = [], ManagerRuntime.run
    monkeypatch.setattr(
        ManagerRuntime, "run", lambda self, launch: processes.append(self) or start(self, launch)
    )
    dag = run(FLOW, {"A": HOUR}, append="on_exit_remove = true")
    engine_of(sim).simulation.supervisor.call_later(0, processes[0].signal, signal.SIGKILL)
    dag.wait()
    assert (dag.manager.status, [job.status for job in dag.nodes["A"].jobs]) == ("completed", ["removed"])


def test_recovery_takes_each_job_s_end_from_the_nodes_log(run, sim):
    text = jobs(*"ABCD") + "RETRY D 1"
    first = run(text, {"A": HOUR, "B": [Runs(hours=1, then=Exit(3))], "ALL_NODES": [Runs(hours=9)]})
    first.manager.hold()
    sim.advance(hours=2)
    first.manager.remove()
    second = run(text)
    assert {name: node.why for name, node in second.nodes.items()} == {
        "A": "its job exited with 0",
        "B": "its job exited with 3",
        "C": "its job was removed: its manager, job 1.0, is gone",
        "D": "its job was not run, and is assumed to exit with 0",
    }
    assert (second.exit_code, second.nodes["D"].retries) == (1, 1)
    assert tries(sim) == {"A": 1, "B": 1, "C": 1, "D": 2}


@pytest.mark.parametrize("options", [{}, {"force": True}])
def test_no_node_starts_until_the_last_manager_s_jobs_have_ended(run, sim, options):
    """The sub-DAG takes an hour to go, for its FINAL node."""
    files = {"inner.dag": jobs("X") + "FINAL F step.sub"}
    text = "SUBDAG EXTERNAL S inner.dag\nRETRY S 1"
    lost(run(text, {"ALL_NODES": HOUR}, files))
    second = run(text, {}, files, **options)
    assert tries(sim) == {"S": 1, "X": 1, "F": 1}
    assert "Waiting for the jobs of this DAG's last manager" in file_of(second, "dagman.out").read_text()
    sim.advance(hours=2)
    assert (second.exit_code, tries(sim)) == (0, {"S": 2, "X": 2, "F": 2})


def test_a_manager_that_is_removed_as_it_waits_leaves_the_wait_and_the_recovery_to_the_next(run, sim):
    files = {"inner.dag": jobs("X") + "FINAL F step.sub"}
    text = jobs("A") + "SUBDAG EXTERNAL S inner.dag\nRETRY S 1"
    lost(run(text, {"S+X": HOUR, "S+F": HOUR}, files))
    run(text, {}, files).manager.remove()
    third = run(text, {}, files)
    assert tries(sim) == {"A": 1, "S": 1, "X": 1, "F": 1}
    sim.advance(hours=2)
    assert (third.exit_code, tries(sim)) == (0, {"A": 1, "S": 2, "X": 2, "F": 2})


def test_recovery_heeds_a_done_that_has_been_added_since(run, sim):
    rest = jobs("B") + "PARENT A C CHILD B"
    first = lost(run(jobs("A", "C") + rest, {"A": [Exit(1)], "C": HOUR}))
    assert "broke off" in first.explain()
    second = run("JOB A step.sub DONE\nJOB C step.sub DONE\n" + rest)
    assert (second.exit_code, tries(sim)) == (0, {"A": 1, "B": 1, "C": 1})


def test_a_node_runs_again_if_its_pool_was_lost_with_only_some_of_its_jobs_done(run, sim):
    text, files = "JOB M m.sub", {"m.sub": "executable = x\nmax_materialize = 1\nqueue 3"}
    with Pool(engine="simulated") as other:
        first = run(text, {"M": HOUR}, files, pool=other)
        other.advance(hours=1.5)
        left = files_left(first)
    assert left["nodes.log"].count(b"Job terminated.") == 1
    earlier = run("JOB N none NOOP")
    put_back(earlier, left)
    assert (run(text, {}, files).exit_code, tries(sim)) == (0, {"M": 3})


def test_a_forced_manager_that_crashes_as_it_waits_still_starts_afresh(run, sim):
    files = {"inner.dag": jobs("X") + "FINAL F step.sub"}
    text = jobs("A") + "SUBDAG EXTERNAL S inner.dag"
    lost(run(text, {"S+X": HOUR, "S+F": HOUR}, files))
    second = run(text, {}, files, force=True)
    second.manager.evict()
    sim.advance(hours=2)
    assert (second.exit_code, tries(sim)["A"]) == (0, 2)


def test_a_job_that_has_outlived_its_manager_is_removed_by_the_next(run, sim):
    text = jobs("A") + "RETRY A 1"
    first = run(text, {"A": HOUR}, append="My.OtherJobRemoveRequirements = false")
    (orphan,) = first.nodes["A"].jobs
    lost(first)
    assert orphan.status == "running"
    second = run(text)
    second.wait()
    assert (second.exit_code, orphan.status) == (0, "removed")
    assert orphan.attempts[0].ended <= second.nodes["A"].jobs[-1].attempts[0].started


def test_a_journal_from_another_pool_does_not_lay_claim_to_this_one_s_jobs(run, sim):
    with Pool(engine="simulated") as other:
        first = run(jobs("A", "B"), {"B": HOUR}, pool=other)
        left = files_left(first)
    earlier = run("JOB N none NOOP")
    strangers = [sim.submit("executable = x\nqueue", outcomes=HOUR)[0] for _ in range(2)]
    put_back(earlier, left)
    assert (run(jobs("A", "B")).exit_code, tries(sim)) == (0, {"B": 1})
    assert [job.status for job in strangers] == ["running"] * 2


HEADER = {
    "format": FORMAT,
    "manager": "m#1.0#1",
    "cluster": 1,
    "parent": 0,
    "rescue": 0,
    "subdags": [],
}
BATCH = '{"time":5,"nodes":[["A",{"stage":"queued","why":"w","retry":2,"cluster":7,"jobs":1}]]}\n'


def test_a_journal_is_read_up_to_a_torn_line(tmp_path):
    whole = json.dumps(HEADER) + "\n" + BATCH
    (tmp_path / "j").write_text(whole + '{"time":6,"nod')
    record = read_journal(tmp_path / "j")
    assert (record.latest()["A"][:4], record.size) == (("queued", "w", 2, 7), len(whole))


@pytest.mark.parametrize(("version", "fields"), [(2, '"rescue":3,"end":[1,4]')])
def test_each_format_tells_how_its_dag_ended(tmp_path, version, fields):
    lines = [json.dumps(HEADER | {"format": version}), f'{{"time":6,"nodes":[],{fields}}}', ""]
    (tmp_path / "j").write_text("\n".join(lines))
    record = read_journal(tmp_path / "j")
    assert (record.end, record.rescue) == (End(exit_code=1, completions=4), 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps(HEADER | {"format": FORMAT + 1}) + "\n", "has format"),
        (json.dumps(HEADER | {"format": 1}) + "\n", "has format 1"),
        (json.dumps(HEADER) + "\n[]\n", "j:2: "),
    ],
)
def test_a_newer_or_spoilt_journal_is_refused(tmp_path, text, message):
    (tmp_path / "j").write_text(text)
    with pytest.raises(InputError, match=message):
        read_journal(tmp_path / "j")
