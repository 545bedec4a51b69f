"""A DAG's files are not in the pool's folder, so they are ahead of a queue that is restored from a backup."""

import sqlite3

from condorlet.dagman.nodes_log import logged_endings
from condorlet.lang.codes import JobStatus
from condorlet.testing import Exit, Runs
from support.dags import jobs, statuses

HOUR = [Runs(hours=1)]


def back_up(pool):
    """Returns the way to restore it."""
    engine = pool._controls().engine
    host, copy = engine.hosts["schedd"], sqlite3.connect(":memory:", check_same_thread=False)
    ((path, database),) = host.databases.items()
    database.backup(copy)

    def restore():
        engine.simulation.supervisor.call_later(0, host.crash)
        engine.simulation.supervisor.call_later(0.001, lambda: host.databases.update({path: copy}))
        pool.advance(seconds=10)

    return restore


def test_a_manager_neither_removes_nor_takes_the_result_of_a_job_that_has_its_nodes_number(run, sim):
    dag = run(jobs("A") + "SCRIPT PRE A x", {"A PRE": HOUR, "A": HOUR})
    dag.manager.hold()
    restore = back_up(sim)
    dag.manager.release()
    sim.advance(minutes=70)
    assert dag.nodes["A"].why == "it is submitted as job 2.0"
    restore()
    (other,) = sim.submit("executable = x\nqueue", outcomes=[Exit(0)])
    assert other.ad["ClusterId"] == 2
    dag.manager.release()
    assert statuses(dag) == {"A": "failed"}
    assert "no record of its end" in dag.nodes["A"].why


def test_no_child_starts_while_the_restored_queue_runs_its_parent_again(run, sim):
    dag = run(jobs(*"ABC") + "PARENT A CHILD B\nPARENT B CHILD C", dict.fromkeys("ABC", HOUR))
    restore = back_up(sim)
    sim.advance(minutes=90)
    assert statuses(dag) == {"A": "done", "B": "queued", "C": "waiting"}
    restore()
    assert statuses(dag) == {"A": "queued", "B": "waiting", "C": "waiting"}
    sim.advance(hours=4)
    assert dag.exit_code == 0


def test_the_nodes_log_tells_only_of_the_job_that_has_the_number_now(tmp_path):
    def head(kind, cluster):
        return f"{kind:03} ({cluster:03}.000.000) 2026-01-02 03:04:05"

    def submitted(cluster, node):
        return f"{head(0, cluster)} Job submitted from host: <a>\n    DAG Node: {node}\n...\n"

    def ended(cluster, code):
        return f"{head(5, cluster)} Job terminated.\n\t(1) Normal termination (return value {code})\n...\n"

    earlier = [text for id in (2, 3, 4) for text in (submitted(id, f"old{id}"), ended(id, 0))]
    (log := tmp_path / "log").write_text(
        "".join([*earlier, submitted(2, "A"), submitted(3, "B"), ended(3, 9)])
    )
    assert logged_endings(log, {2: "A", 3: "B", 4: "C"}) == [(3, 0, JobStatus.COMPLETED, 9)]
