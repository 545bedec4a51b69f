"""`up --ray-address` on a cluster that `ray start` made, with each node on its own host."""

import json
import os
import re
import signal
import time
from pathlib import Path

import pytest

from support.account import waiters
from support.lab import PRIVATE, until
from support.ray_cluster import Cluster

pytestmark = pytest.mark.timeout(900)

PATIENT = {
    "RAY_health_check_period_ms": "10000",
    "RAY_health_check_failure_threshold": "240",
    "RAY_gcs_rpc_server_reconnect_timeout_s": "2400",
}
PARTITION = 180
"""Seconds: longer than Ray bears by default, and than the 60 for which its processes try to reconnect."""

INSPECT = "#!/bin/sh\nPATH=/usr/bin:/bin\nnice\ncat /proc/self/oom_score_adj\nenv\n"


def raylet(host):
    return next(process for process in host.processes() if process.info["name"] == "raylet")


def borrowed(host):
    return [path for part in ("tmp", "var-tmp") for path in (host.folder / part).glob("condorlet-*")]


@pytest.fixture
def patient(lab):
    """A Ray cluster of one node, whose health checks outlast a lease."""
    return Cluster(lab, **PATIENT)


@pytest.fixture
def large(patient):
    """A second node, which has the only startd of a pool that is up on that cluster."""
    host = patient.add("large")
    patient.account.condorlet("up", "--ray-address", patient.address)
    patient.node_of(host)
    return host


def test_a_wrong_token_or_address_is_named(patient):
    def refusal(address, **env):
        done = patient.account.condorlet("up", "--ray-address", address, env=env, check=False)
        assert (done.returncode, "Traceback" in done.stderr) == (1, False), done.stderr
        return done.stderr

    assert "needs its token" in refusal(patient.address, RAY_AUTH_TOKEN="0" * 64)
    assert "needs its token" in refusal(patient.address, RAY_AUTH_TOKEN="")
    assert "Cannot reach a Ray cluster" in refusal("head:6380")
    patient.account.write("sitecustomize.py", "import ray\nray.__version__ = '2.0.0'")
    said = refusal(patient.address, PYTHONPATH=f"{PRIVATE}/home")
    assert "Ray: 2.0.0" in said and "the cluster's versions" in said
    (patient.account.home / "sitecustomize.py").unlink()


def test_startds_follow_the_nodes_and_are_as_large_as_those_declare(patient):
    account = patient.account
    account.write("site.conf", "")
    trace = ("strace", "-f", "-qq", "--seccomp-bpf", "-e", "trace=connect", "-o", "connects")
    up = ("condorlet", "up", "--ray-address", "127.0.0.1:6379", "--config", "site.conf", "--dir", "pool")
    patient.head.spawn(*trace, *up, "--foreground", env=patient.env)
    account.until(account.is_healthy, "the head")
    assert "may give up on a node" not in account.log()
    assert [patient.node_of(patient.head)] == account.machines()

    large = patient.add("large", "--num-cpus=3", f"--memory={5 << 30}")
    name = patient.node_of(large)
    account.until(lambda: account.machines() == [name], "the head's own startd to leave")
    assert account.rows("status", "TotalCpus TotalMemory FileSystemDomain") == [f"3.0 5120 {name}"]
    account.until(lambda: f"{name} starts on {large.address}:" in account.log(name), "its log")

    account.write("site.conf", 'Colour = "red"\nSTARTD_ATTRS = Colour\n')
    account.condorlet("reconfig")
    account.until(lambda: account.rows("status", "Colour") == ["red"], "the new configuration")
    called = set(
        re.findall(
            r'(?:inet_addr\(|AF_INET6, )"(?:::ffff:)?([^"]+)"', (account.home / "connects").read_text()
        )
    )
    assert patient.head.address in called and called <= {
        patient.head.address,
        large.address,
        "127.0.0.1",
        "::1",
    }


def test_a_job_has_nothing_of_rays(patient, large):
    account = patient.account
    account.write("inspect.sh", INSPECT)
    account.finish(account.submit("executable = inspect.sh\noutput = seen\ngetenv = true\nqueue"))
    nice, oom, *variables = (account.home / "seen").read_text().splitlines()
    assert (int(nice), oom) == (os.nice(0), Path("/proc/self/oom_score_adj").read_text().strip())
    assert variables and not [line for line in variables if line.startswith("RAY_") or patient.token in line]


def test_a_killed_startd_and_schedd_come_back_where_they_were(patient, large):
    account = patient.account
    cluster, name = account.submit_waiter(), patient.node_of(large)
    pids = {each["name"]: each["pid"] for each in account.processes()["daemons"]}
    patient.head.run("kill", "-9", pids["schedd"])
    large.run("kill", "-9", pids[name])
    account.until(lambda: account.rows("q", "NumJobStarts JobStatus", cluster) == ["2 2"], "the job to rerun")
    assert (account.machines(), len(waiters(large))) == ([name], 1)
    account.until(lambda: "restarting" not in str(account.processes()), "both to be listed as back")


def test_a_partition_within_the_health_checks_reruns_nothing(patient, large, figure):
    account = patient.account
    cluster, before = account.submit_waiter(), account.processes()
    with patient.lab.partitioned(large):
        end = time.monotonic() + PARTITION
        account.until(lambda: "022" in account.events(cluster), "the job to be disconnected")
        account.until(lambda: time.monotonic() > end, "the partition's end", 2 * PARTITION)
    account.until(lambda: "023" in account.events(cluster), "the job to reconnect")
    figure(f"On another's Ray, a job was back {time.monotonic() - end:.0f} s after a {PARTITION} s partition")
    account.release_waiter(cluster, large)
    assert (account.finish(cluster), account.processes()) == (["4 1"], before)
    name = patient.node_of(large)  # a reconfig reaches only the nodes that are advertised
    earlier = account.log(name).count("reconfigured")
    account.condorlet("reconfig")
    account.until(lambda: account.log(name).count("reconfigured") > earlier, "its log to be copied again")


def test_the_job_of_a_node_that_shuts_down_moves_without_waiting_for_its_lease(patient, large):
    account = patient.account
    account.submit_waiter()
    name = patient.node_of(other := patient.add("other"))
    raylet(large).send_signal(signal.SIGTERM)
    account.until(lambda: waiters(other), "the job to move")
    assert waiters(large) == []
    account.until(lambda: account.rows("q", "RemoteHost") == [f"slot1_1@{name}"], "its move to be reported")


def test_a_node_whose_token_is_revoked_loses_its_startd_and_its_job(patient, large):
    account = patient.account
    cluster, name = account.submit_waiter(), patient.node_of(large)
    account.condorlet("revoke", "--identity", name)
    account.until(lambda: not waiters(large), "the job to be killed")
    account.condorlet("forget", name)
    assert account.rows("q", "JobStatus", cluster) == ["1"]
    account.until(lambda: name not in str(account.processes()), "its startd to be let go")


def test_a_node_without_condorlet_is_named_and_down_leaves_the_cluster_as_it_was(patient):
    account, labelled = patient.account, patient.add("labelled", "--labels=use=jobs")
    before = patient.bystander()
    account.condorlet("up", "--ray-address", patient.address)
    held = account.submit("executable = /bin/true\nhold = true\nqueue")
    account.condorlet("down")
    hide = patient.lab.folder.parent / "hide"
    hide.mkdir()
    (hide / "sitecustomize.py").write_text("import sys\nsys.modules['condorlet'] = None")
    patient.add("bare", "--labels=use=jobs", env={"PYTHONPATH": str(hide)})
    done = account.condorlet("up", "--ray-address", "auto", "--ray-label", "use=jobs")
    assert "condorlet cannot be loaded on the Ray node bare" in done.stderr
    assert ([patient.node_of(labelled)], [held]) == (account.machines(), account.rows("q", "ClusterId"))
    assert json.loads((account.home / "pool/pool.json").read_text())["ray_labels"] == ["use=jobs"]

    account.submit_waiter()
    account.condorlet("down")
    assert (waiters(labelled), borrowed(labelled), borrowed(patient.head)) == ([], [], [])
    until(lambda: patient.bystander() == before, "only the bystander to be left")
    # `ray start` itself tries the machine's name server, which the lab refuses.
    name_servers = re.findall(r"nameserver\s+(\S+)", Path("/etc/resolv.conf").read_text())
    assert {*patient.head.strays(), *labelled.strays()} <= set(name_servers)
