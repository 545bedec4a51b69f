"""`up --ray-address` on clusters that keep Ray's defaults: quick to give up on a node, or with no token."""

import pytest

from condorlet.client.folder import PoolFolder
from support.account import waiters
from support.lab import until
from support.ray_cluster import Cluster

pytestmark = pytest.mark.timeout(900)

STALLS_THE_AGENT = """
import pathlib, signal, sys
if "dashboard/agent.py" in str(sys.orig_argv):
    (pathlib.Path.home() / "stalled").touch()
    signal.pause()
"""


def test_a_node_that_ray_calls_dead_keeps_its_job_until_the_lease_ends(lab):
    cluster = Cluster(lab, RAY_health_check_timeout_ms="3000", RAY_health_check_initial_delay_ms="30000")
    account = cluster.account
    assert "may give up on a node after 15 s" in account.condorlet("up", "--ray-address", "auto").stderr
    name = cluster.node_of(far := cluster.add("far"))
    account.until(lambda: account.machines() == [name], "the head's own startd to leave")
    job = account.submit_waiter("job_lease_duration = 80")
    with lab.partitioned(far):
        account.until(lambda: f"Ray calls {name} dead" in account.log(), "Ray to give up")
        assert (len(waiters(far)), account.rows("q", "JobStatus NumJobStarts", job)) == (1, ["2 1"])
        account.until(lambda: waiters(cluster.head), "the job to rerun")
        assert waiters(far) == []
    assert [cluster.node_of(cluster.head)] == account.machines()
    account.until(lambda: account.rows("q", "NumJobStarts", job) == ["2"], "the rerun to be reported")

    # Stopped, the collector keeps its port for a while after Ray has been told to end it.
    listed = account.processes()
    (collector,) = [each["pid"] for each in listed["daemons"] if each["name"] == "collector"]
    cluster.head.run("kill", "-STOP", collector)
    cluster.head.run("kill", "-9", listed["supervisor"])
    until(lambda: not PoolFolder(account.home / "pool").is_running(), "the supervisor to be gone")
    again = account.spawn("up")

    def has_met_the_collector():
        assert again.poll() is None, cluster.head.log.read_text()
        return "waiting for the collector" in account.log() or account.is_healthy()

    account.until(has_met_the_collector, "the next start")
    cluster.head.run("kill", "-CONT", collector, check=False)
    account.until(account.is_healthy, "the head")
    account.until(lambda: account.rows("q", "JobStatus NumJobStarts", job) == ["2 3"], "the queue to resume")
    assert len(waiters(cluster.head)) == 1


def test_a_cluster_without_tokens_is_refused(lab):
    cluster = Cluster(lab, RAY_AUTH_MODE="disabled")
    done = cluster.account.condorlet("up", "--ray-address", "auto", check=False)
    assert (done.returncode, "RAY_AUTH_MODE=token" in done.stderr) == (1, True), done.stderr


def test_the_labs_ray_starts_however_slowly_its_agents_load(lab):
    slow = lab.folder.parent / "slow"
    slow.mkdir()
    (slow / "sitecustomize.py").write_text(STALLS_THE_AGENT)
    head = Cluster(lab, PYTHONPATH=str(slow)).head
    until((head.folder / "home/stalled").exists, "the agent to stall")
    assert "raylet" in [process.info["name"] for process in head.processes()]
