"""Hosts that share a home folder keep their pools apart, and no secret goes to a mere listener on a port."""

import contextlib
import errno
import json
import os
import socket
from pathlib import Path
from unittest import mock

import grpc
import psutil
import pytest

from condorlet.client.folder import PoolFolder, hosts
from condorlet.pool.folder import layout
from condorlet.pool.supervisor import shutdown
from condorlet.pool.supervisor.launch import SupervisorProcess
from condorlet.proto.common_pb2 import Empty
from condorlet.proto.schedd_pb2 import NewClusterReply
from support.pools import BorrowedHost, clean_environment, run_in_process
from support.threaded import threaded_pool

HELD_JOB = "executable = /bin/true\nhold = true\nqueue"


class Home:
    """A home folder, and commands on whichever host the test says that it is on."""

    def __init__(self, path, monkeypatch):
        self.path, self.state = path, path / "condorlet"
        self._monkeypatch = monkeypatch
        monkeypatch.setenv("XDG_STATE_HOME", str(path))

    def be_on(self, name, *, boot=None, file_system="nfs4", namespace=hosts._MACHINES_OWN_NAMESPACE):
        system, _, *rest = os.uname()
        self._monkeypatch.setattr(os, "uname", lambda: os.uname_result((system, name, *rest)))
        self._monkeypatch.setattr(hosts, "_instance", lambda: boot or name)
        self._monkeypatch.setattr(hosts, "_namespace", lambda: namespace)
        self._monkeypatch.setattr(hosts, "_mount_of", lambda _: ("/home", file_system))

    def default(self):
        return PoolFolder.locate({})

    def run(self, *argv, stdin=""):
        return run_in_process(["condorlet", *argv], self.path, clean_environment(), stdin)


@pytest.fixture
def home(tmp_path, monkeypatch):
    return Home(tmp_path, monkeypatch)


@pytest.fixture
def real_home(home, ray_host):
    """`up` works in it."""
    with mock.patch.object(SupervisorProcess, "for_manifest", lambda _: BorrowedHost(ray_host)):
        yield home
    for folder in map(PoolFolder, home.state.iterdir()):
        folder.host_file.unlink(missing_ok=True)
        shutdown.stop_pool(folder)


def test_each_host_has_a_default_pool_of_its_own(real_home):
    home = real_home
    home.be_on("login1")
    home.run("up")
    home.run("submit", stdin=HELD_JOB)
    home.be_on("login2")
    assert "is that of login1" in home.run("q").stderr
    assert f"{home.state}/pool-login2 is up" in home.run("up").stdout
    assert home.run("q", "-af", "ClusterId").stdout == ""
    assert "pool-login2 has stopped" in home.run("down").stdout
    home.be_on("login1")
    assert home.run("q", "-af", "ClusterId").stdout == "1\n"


def test_a_pool_stored_before_hosts_were_recorded_opens_whole(real_home):
    home = real_home
    home.run("up")
    home.run("submit", stdin=HELD_JOB)
    home.run("down")
    (home.state / "pool/host.json").unlink()
    home.be_on("login2")
    assert f"{home.state}/pool is up" in home.run("up").stdout
    assert home.run("q", "-af", "ClusterId").stdout == "1\n"
    assert json.loads((home.state / "pool/host.json").read_text())["name"] == "login2"


@pytest.mark.parametrize("locks_are_shared", [True, False])
@pytest.mark.parametrize("command", ["up", "down", "ps", "health"])
def test_a_pool_that_runs_on_another_host_is_named_and_left_alone(home, command, locks_are_shared):
    home.be_on("login1")
    folder = home.default()
    with contextlib.ExitStack() as running:
        running.enter_context(layout.claimed(folder))
        shutdown.write_record(folder, shutdown.SupervisorRecord(0, "/nonexistent"))
        folder.endpoints_file.write_text("{}")
        if not locks_are_shared:
            running.close()
        home.be_on("login2")
        done = home.run(command, "--dir", folder.path)
    assert (done.returncode, "on the host login1" in done.stderr) == (1, True)
    assert folder.endpoints_file.exists() and folder.other_host().name == "login1"


def test_a_stopped_pool_can_be_named_on_another_host_and_is_then_that_hosts(home):
    for name in ("login1", "login2"):
        home.be_on(name)
        with layout.claimed(PoolFolder(home.state / "pool")):
            pass
    assert home.default().path.name == "pool"
    home.be_on("login1")
    assert home.default().path.name == "pool-login1"


@pytest.mark.parametrize(
    ("first", "second", "is_running", "expected"),
    [
        pytest.param({"file_system": "ext4"}, {"file_system": "ext4"}, False, "pool", id="renamed laptop"),
        pytest.param({"boot": "1"}, {"boot": "1"}, True, "pool", id="renamed while it runs"),
        pytest.param(*[{"file_system": "xfs", "namespace": "own"}] * 2, False, "pool", id="next container"),
        pytest.param(*[{"file_system": "xfs", "namespace": "own"}] * 2, True, "pool-b", id="two containers"),
        pytest.param({}, {}, False, "pool-b", id="NFS clients"),
        pytest.param({}, {"file_system": "ext4"}, False, "pool-b", id="NFS server second"),
        pytest.param({"file_system": "ext4"}, {}, False, "pool-b", id="NFS server first"),
    ],
)
def test_a_new_name_is_a_new_host_unless_the_disk_or_the_boot_shows_otherwise(
    home, first, second, is_running, expected
):
    home.be_on("a", **first)
    with contextlib.ExitStack() as running:
        running.enter_context(layout.claimed(home.default()))
        if not is_running:
            running.close()
        home.be_on("b", **second)
        assert home.default().path.name == expected


def test_the_images_folder_is_the_default_whatever_the_container_is_called(home, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", "/var/lib")
    monkeypatch.setattr(PoolFolder, "other_host", lambda _: hosts.HostRecord("earlier", "", False))
    monkeypatch.setattr(PoolFolder, "trusted", lambda folder: folder)
    assert home.default().path == Path("/var/lib/condorlet/pool")


def test_a_folders_file_system_is_found():
    assert hosts._mount_of(Path("/proc/self")) == ("/proc", "proc")


def test_a_file_system_without_locks_is_named(home):
    with mock.patch("fcntl.flock", side_effect=OSError(errno.ENOLCK, "No locks available")):
        assert "has no working locks" in home.run("up").stderr


def test_nothing_is_sent_to_whatever_has_the_pools_ports(tmp_path, monkeypatch):
    """As on a second host with the same name, which sees the folder and its lock and none of the daemons."""
    monkeypatch.setattr("condorlet.client.client._RETRY_TIMEOUT", 0)
    with threaded_pool(tmp_path) as pool, socket.create_server(("127.0.0.1", 0)) as stranger:
        record = json.loads(pool.folder.endpoints_file.read_text())
        record["addresses"] = dict.fromkeys(record["addresses"], f"127.0.0.1:{stranger.getsockname()[1]}")
        pool.folder.endpoints_file.write_text(json.dumps(record))
        pool.write("job.sub", HELD_JOB)
        for command in (["condor_q"], ["condor_status"], ["condor_submit", "job.sub"], ["condor_reconfig"]):
            assert "no answer from" in pool.run(*command, check=False).stderr
        stranger.setblocking(False)
        with pytest.raises(BlockingIOError):
            stranger.accept()


def test_only_a_program_that_calls_the_public_rpcs_uses_a_port(pool):
    def callers():
        ends = psutil.net_connections("tcp")
        return {end.pid for end in ends if end.pid and end.raddr and end.raddr.port in ports}

    addresses, secret, *_ = pool.folder.endpoints()
    ports = {int(address.rpartition(":")[2]) for address in addresses.values()}
    pool.write("node.sub", "executable = /bin/sleep\narguments = 600\nqueue")
    pool.write("flow.dag", "JOB a node.sub")
    pool.run("condor_submit_dag", "flow.dag")
    pool.until(lambda: pool.count(2) == 2)
    assert callers() == set()
    with grpc.insecure_channel(f"ipv4:{addresses['schedd']}", [("grpc.enable_http_proxy", 0)]) as channel:
        call = channel.unary_unary(
            "/condorlet.v1.Schedd/NewCluster", Empty.SerializeToString, NewClusterReply.FromString
        )
        assert call(Empty(), metadata=[("authorization", f"Bearer {secret}")]).cluster > 2
        assert callers() == {os.getpid()}


def test_a_pool_that_an_earlier_release_still_runs_is_named(home):
    with layout.claimed(folder := home.default()):
        folder.host_file.unlink()
        folder.endpoints_file.write_text(json.dumps({"addresses": {"schedd": "127.0.0.1:1"}, "secret": "x"}))
        assert "started by an earlier condorlet" in home.run("q").stderr
