"""What a manager reports to the schedd, as someone reads it who cannot reach the DAG's journal."""

import asyncio
import re
from pathlib import Path

import pytest

from condorlet.classad import ClassAd, encode
from condorlet.client.diagnosis import explanation
from condorlet.dagman import publishing
from condorlet.errors import CondorletError
from condorlet.model.dag.report import MOST_NODES, NODE_BYTES, read_report
from condorlet.proto.common_pb2 import JobId
from condorlet.proto.internal.nodejobs_pb2 import DagNode, DagQuery, DagReport
from condorlet.runtime.rpc.callers import Caller, Level
from condorlet.schedd.effects import Changes
from condorlet.schedd.job import Cluster
from condorlet.schedd.requests import dag_reports
from condorlet.schedd.state.store import Store
from condorlet.testing import Exit, Pool, Runs
from support.dags import file_of, jobs, layers

HOUR = [Runs(hours=1)]


def story(pool, id):
    client, job = pool._controls().engine.client, JobId(cluster=int(id.partition(".")[0]))
    return explanation(client, job, client.story(job))


def test_the_story_is_the_same_without_the_journal(sim, run, tmp_path):
    text = (
        jobs("a", "b", "c") + "SUBDAG EXTERNAL s inner.dag\nRETRY b 1\nPARENT a s CHILD b\nPARENT b CHILD c\n"
    )
    dag = run(text, {"b": [Exit(3)]}, {"inner.dag": jobs("x")})
    dag.wait()
    ids = dag.manager.id, dag.nodes["b"].jobs[0].id
    before = [story(sim, id) for id in ids]
    for journal in tmp_path.glob("**/*.journal"):
        journal.unlink()
    assert [story(sim, id) for id in ids] == before
    for words in ("s+x", "it depends on b, which failed", "exited with 3, and its 1 retry is spent"):
        assert words in before[0]
    assert "It is node b of flow.dag" in before[1]


def test_a_report_is_live_and_outlasts_a_crash_of_the_schedd(sim, run):
    dag = run(jobs("a", "b") + "PARENT a CHILD b\n", {"a": HOUR, "b": HOUR})
    sim.advance(minutes=90)
    sim.kill("schedd")
    sim.advance(minutes=1)
    file_of(dag, "journal").rename(file_of(dag, "aside"))
    assert "has not ended. Its nodes: 1 done, 1 queued." in story(sim, dag.manager.id)


def test_a_large_dag_is_reported_bit_by_bit_up_to_a_bound(sim, run, monkeypatch):
    monkeypatch.setattr(publishing, "NODES_PER_REPORT", 3)
    dag = run(layers(10), {"a0": [Exit(1)]})
    dag.wait()
    file_of(dag, "journal").unlink()
    assert "failed. Its nodes: 9 done, 10 futile, 1 failed." in story(sim, dag.manager.id)
    for node in (DagNode(position=MOST_NODES), DagNode(name="x" * NODE_BYTES)):
        with pytest.raises(CondorletError, match="too large"):
            dag_reports.rows_of(1, DagReport(nodes=[node]))


def test_a_node_with_many_retries_keeps_its_latest_steps(sim, run):
    dag = run(jobs("a") + "RETRY a 40\n", {"a": [Exit(1)]})
    dag.wait()
    file_of(dag, "journal").unlink()
    assert "its 40 retries are spent" in story(sim, dag.manager.id)


def test_a_dag_that_cannot_start_says_why(run):
    with Pool(engine="simulated", config="START_SCHEDULER_UNIVERSE = JobPrio > 0") as pool:
        dag = run(jobs("a"), pool=pool)
        Path(dag.manager.ad["Iwd"], "flow.dag").write_text("JOB a step.sub\nPARENT a CHILD b\n")
        dag.manager.edit(JobPrio=1)
        dag.wait()
        assert re.search(r"failed, since it could not start: .*flow.dag:2", story(pool, dag.manager.id))


def test_a_made_up_report_is_read_without_harm():
    steps = [{"stage": "<b>", "time": float("nan")}]
    nodes = [{"name": "a", "steps": steps}, {"position": 1}, {"position": 7, "name": "c", "steps": steps}]
    dag = read_report(ClassAd(), [DagReport(outline={"nodes": 2}, nodes=nodes)])
    assert [(name, node.latest.stage) for name, node in dag.story.nodes.items()] == [("a", "waiting")]
    assert len(list(dag.story.nodes["a"].lines())) == 1


def test_a_report_goes_with_its_managers_cluster_and_only_its_owner_reads_all_of_it(tmp_path):
    async def read(name):
        pages = dag_reports.read(store, DagQuery(cluster=1), Caller(name, Level.READ | Level.WRITE))
        return read_report(ClassAd(), [page async for page in pages]).story.nodes["a"].latest.why

    store, text = Store(tmp_path / "queue.sqlite"), encode(ClassAd({"Owner": "ann"}))
    node = DagNode(name="a", steps=[{"why": "it failed", "private": "a.sub:1: secret"}])
    rows = dag_reports.rows_of(1, DagReport(outline={"nodes": 1}, nodes=[node]))
    store.commit(Changes(clusters=[Cluster(1, ClassAd(), text, [])], dag_reports=rows), [], {})
    assert [asyncio.run(read(name)) for name in ("ann", "bob")] == ["it failed: a.sub:1: secret", "it failed"]
    assert store.usage.of_clusters([1]) > len(text) + node.ByteSize()
    store._db.execute("DELETE FROM clusters")
    assert not list(store.dag_reports.pages(1, ""))
    store.close()
