"""A Schedd or a Collector stays with the pool that it was made for, whatever is selected later."""

import os
import pickle
from pathlib import Path
from unittest import mock

import pytest

from condorlet.bindings import in_front
from condorlet.testing import Exit, Pool
from support.access import USER, Person

HELD = {"executable": "/bin/true", "hold": True}


@pytest.fixture
def two_pools(start_pool, monkeypatch):
    """The first is selected."""
    pools = start_pool(), start_pool(nodes=2)
    monkeypatch.setenv("CONDOR_CONFIG", str(pools[0].folder.config))
    return pools


def test_a_change_of_the_environment_moves_no_object(ours, two_pools, monkeypatch, ray_host):
    first, second = two_pools
    schedd, collector, by_name = ours.Schedd(), ours.Collector(), ours.Collector("localhost")
    with in_front():
        pickled = pickle.dumps(schedd)
    monkeypatch.setenv("CONDOR_CONFIG", str(second.folder.config))
    ours.reload_config()
    located = ours.Schedd(collector.locate(ours.DaemonType.Schedd))
    with in_front():
        loaded = pickle.loads(pickled)
    for each in (schedd, loaded, located):
        each.submit(ours.Submit(HELD))
    assert (first.queue("ClusterId"), ours.Schedd().query()) == (["1", "2", "3"], [])
    nodes = [len(each.locateAll(ours.DaemonType.Startd)) for each in (collector, by_name, ours.Collector())]
    assert nodes == [1, 1, 2]

    first.stop()
    with pytest.raises(ours.HTCondorException, match=f"No pool is running in {first.folder.path}"):
        schedd.submit(ours.Submit(HELD))
    first.start(ray_host)
    monkeypatch.setenv("_CONDOR_COLLECTOR_HOST", "127.0.0.1:1")
    assert len(schedd.query()) == 3


def test_a_dags_nodes_and_a_spooled_jobs_log_follow_their_schedd(ours, two_pools, monkeypatch):
    first, second = two_pools
    schedd = ours.Schedd()
    monkeypatch.setenv("CONDOR_CONFIG", str(second.folder.config))
    Path("node.sub").write_text("executable = /bin/true\nqueue")
    Path("flow.dag").write_text("JOB a node.sub")
    schedd.submit(ours.Submit.from_dag("flow.dag"))
    assert first.finish(1, "ExitCode") == first.finish(2, "ExitCode") == ["0"]
    schedd.submit(ours.Submit({"executable": "/bin/true", "log": "log"}), spool=True)
    assert ours.JobEventType.JOB_TERMINATED in (e.type for e in ours.JobEventLog("log").events(stop_after=60))
    assert ours.Schedd().history() == []


def test_a_collector_that_found_no_pool_does_not_take_a_later_one(ours, pool, monkeypatch):
    collector = ours.Collector()
    monkeypatch.setenv("CONDOR_CONFIG", str(pool.folder.config))
    with pytest.raises(ours.HTCondorException, match="/dev/null"):
        collector.query()


def test_a_later_login_or_param_moves_no_object(ours, start_head, tmp_path):
    first, second, ann = start_head(), start_head(), Person(tmp_path / "ann")

    def log_in(head):
        ann.run("condorlet", "login", "-", stdin=head.authority().issue("ann", USER).text)

    with mock.patch.dict(os.environ, ann.env, clear=True):
        log_in(first)
        schedd = ours.Schedd()
        log_in(second)
        schedd.submit(ours.Submit({"executable": "/bin/true"}), spool=True)
        assert (len(first.queue("ClusterId")), ours.Schedd().query()) == (1, [])
        later = ours.Schedd()
        try:
            ours.param["COLLECTOR_HOST"] = first.address
            assert (len(ours.Schedd().query()), later.query()) == (1, [])
        finally:
            ours.reload_config()


def test_an_object_of_one_tests_pool_stays_there_inside_the_block_of_another(ours):
    with (
        Pool(engine="simulated") as first,
        Pool(engine="simulated") as second,
        first.bindings(outcomes=[Exit(0)]),
    ):
        schedd = ours.Schedd()
        with second.bindings(outcomes=[Exit(0)]):
            schedd.submit(ours.Submit(HELD))
        assert (len(first.jobs), second.jobs) == (1, [])
