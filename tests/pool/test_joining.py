"""What `join` and `up --head` say when they cannot do as asked, and what they leave in the folder."""

import contextlib
import json
import shutil
import socket
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest

from condorlet import __version__
from condorlet.client.folder import PoolFolder
from condorlet.client.folder.control_socket import call_supervisor
from condorlet.client.folder.manifest import HEAD, WORKER, Manifest, read_manifest, write_manifest
from condorlet.pool.folder import layout
from condorlet.pool.folder.configuration import load_config
from condorlet.pool.membership import head_client, head_setup
from condorlet.runtime.roles import config_for
from condorlet.runtime.rpc.callers import Level
from condorlet.runtime.rpc.control_channel import RETIRE
from condorlet.runtime.security.authority import Authority
from support.pools import CONDORLET, clean_environment, run_in_process
from support.shared import Head, free_ports


@pytest.fixture(scope="module")
def head(ray_host, tmp_path_factory):
    with contextlib.closing(Head(ray_host, tmp_path_factory.mktemp("head"))) as head:
        head.up()
        yield head


@pytest.fixture
def condorlet(tmp_path):
    return lambda *argv: run_in_process(["condorlet", *argv], tmp_path, clean_environment())


def refusal(member, command, *flags, **options):
    done = member.launch(command, *flags, check=False, **options)
    assert (done.returncode, done.stdout) == (1, "")
    return done.stderr


def test_a_key_that_is_no_good_is_named_and_the_folder_stays_free(head):
    worker = head.worker()
    authority, text = head.authority(), head.key.read_text()
    revoked = authority.issue("spare", Level.JOIN)
    authority.revoke(revoked.id)
    cases = {
        "not a join key, or not all of one": text[:80],
        "a token of ann, which joins no worker": authority.issue("ann", Level.READ | Level.WRITE).text,
        "the head refuses this key: the token of spare has been revoked": revoked.text,
        "not a token of this pool": text.strip()[:-8] + "A" * 8,
    }
    for words, key in cases.items():
        said = refusal(worker, "join", "--key", "-", stdin=key)
        assert (words in said, "secrets/join.key" in said, key.strip() in said) == (True, True, False), said
    assert "nowhere.key: cannot read the key" in refusal(worker, "join", "--key", "nowhere.key")
    assert text.strip() not in refusal(worker, "join", "--key", text.strip())
    assert "needs --key" in refusal(worker, "join", head.address)
    assert worker.manifest()["format"] == 1


def test_another_pools_key_is_told_from_a_head_that_is_down(head, tmp_path):
    Authority.create(tmp_path / "other", nowhere := f"127.0.0.1:{free_ports()}")
    worker, key = head.worker(), tmp_path / "other/join.key"
    assert "is not the head of the pool that this key" in refusal(worker, "join", head.address, "--key", key)
    assert f"Cannot reach the head at {nowhere}: Connection refused" in refusal(worker, "join", "--key", key)
    for later in (f"127.0.0.1:{head.port + step}" for step in (1, 2, 3)):
        assert "Use the head's first port" in refusal(worker, "join", later, "--key", head.key)


def test_a_name_that_cannot_be_looked_up_is_not_blamed_on_a_firewall(head, monkeypatch):
    def unknown(*_):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    with pytest.raises(head_client.HeadUnreachable, match=r'cannot look up "labl"(?s:.*)spelling'):
        head_client.handshake("labl:9618", (head.folder.secrets / "ca.crt").read_bytes())


@pytest.mark.parametrize(
    ("address", "nodes", "words"),
    [
        (None, None, None),
        ("Lab1.example.org", None, None),
        ("10.0.0.5", 1, None),
        ("127.0.0.1", 1, None),
        ("labl", None, "knows itself as lab1, 10.0.0.5, and not as labl"),
        ("10.0.0.6", None, "and not as 10.0.0.6"),
    ],
)
def test_a_head_doubts_a_strange_address_once(tmp_path, monkeypatch, address, nodes, words):
    monkeypatch.setattr(head_setup, "own_hosts", lambda: ["10.0.0.5"])
    machine = SimpleNamespace(uname=lambda: SimpleNamespace(nodename="lab1"))
    monkeypatch.setattr(head_setup, "os", machine)
    options, said = head_setup.UpOptions(True, nodes, address, None, None, None, None), []
    manifest = Manifest()
    for _start in range(2):
        manifest = head_setup.update_manifest(PoolFolder(tmp_path), options, said.append, manifest)
    assert [words in each for each in said] == [True] * bool(words)


def test_a_head_says_how_to_add_a_person(head):
    said = head.up().stdout
    assert ("condor_token_create -identity" in said, "condorlet login" in said) == (True, True)


def test_a_server_that_is_no_head_is_called_so(head):
    def answer():
        with server.accept()[0] as caller:
            caller.recv(1 << 16)
            caller.sendall(b"HTTP/1.0 400 Bad Request\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as server:
        (thread := threading.Thread(target=answer)).start()
        said = refusal(head.worker(), "join", f"127.0.0.1:{server.getsockname()[1]}", "--key", head.key)
        thread.join()
    assert "is no condorlet head" in said


def test_a_worker_that_is_stopping_peacefully_does_not_pass_for_one_that_is_up(head):
    worker = head.join("leaving")
    job = head.submit("executable = /bin/sleep\narguments = 600\ntransfer_executable = false\nqueue")
    head.until(lambda: head.queue("NumJobStarts", job) == ["1"])

    def health():
        return worker.run("condorlet", "health", "--dir", worker.folder.path).stdout

    assert health() == "Healthy.\n"
    call_supervisor(worker.folder, RETIRE)
    worker.until(lambda: "It is stopping, takes no new job, and waits for 1 running job." in health())
    assert "is stopping, and waits for 1 running job" in refusal(worker, "join")
    head.run("condor_rm", job)
    worker.until(lambda: not worker.folder.is_running())


def test_a_worker_keeps_its_name_its_pool_and_its_version(head, tmp_path, monkeypatch):
    worker = head.join("steady")
    assert "is already running, as steady" in worker.launch("join").stdout
    assert "already running, with --port 0" in refusal(worker, "join", "--port", free_ports())
    assert "Another machine has joined as steady" in refusal(
        head.worker(), "join", "--key", head.key, "--name", "Steady"
    )
    clone = head.worker()
    shutil.copytree(worker.folder.path, clone.folder.path, ignore=shutil.ignore_patterns("run", "daemons"))
    assert "must be a copy" in refusal(clone, "join")
    worker.stop()
    Authority.create(tmp_path / "other", head.address)
    assert "another pool's key" in refusal(worker, "join", "--key", tmp_path / "other/join.key")
    assert "keeps that name" in refusal(worker, "join", "--name", "other")
    assert "the folder of the worker steady" in refusal(worker, "up")
    assert "condorlet join --dir" in worker.run("condorlet", "ps", check=False).stderr
    assert "holds a pool of its own" in refusal(head, "join", "--key", head.key)

    monkeypatch.setattr("condorlet.pool.membership.head_client.__version__", "0.0.0")
    for each in (worker, head.worker()):
        said = refusal(each, "join", "--key", head.key)
        assert ("and this worker 0.0.0" in said, f"install {__version__} here" in said) == (True, True)


def test_down_ends_a_worker_that_is_still_waiting_for_its_key(condorlet, tmp_path):
    command = [*CONDORLET, "join", "--key", "later.key", "--foreground", "--dir", "pool"]
    with subprocess.Popen(command, cwd=tmp_path, env=clean_environment(), stderr=subprocess.PIPE) as waiting:
        try:
            assert waiting.stderr.readline().endswith(b"Waiting.\n")
            assert condorlet("down", "--dir", "pool").returncode == waiting.wait() == 0
        finally:
            waiting.kill()


def test_a_busy_port_is_named_and_nothing_is_left_running(head, ray_host, tmp_path):
    with contextlib.closing(Head(ray_host, tmp_path)) as second:
        with socket.create_server(("127.0.0.1", second.port + 3)):
            said = second.up(check=False).stderr
        assert f"127.0.0.1:{second.port + 3}, for the status page" in said
        assert ("--port" in said, second.folder.is_running(), second.manifest()["format"]) == (True, False, 1)
        assert f"{head.address}, for the collector" in second.up("--port", head.port, check=False).stderr
    said = refusal(head.worker(), "join", "--key", head.key, "--name", "clash", "--port", head.port)
    assert "Address already in use" in said


@pytest.mark.parametrize(
    ("argv", "words"),
    [
        (["up", "--port", "9000"], "go with --head"),
        (["up", "--head", "--port", "65533"], "at most 65532"),
        (["up", "--head", "--address", "0.0.0.0"], "no address that another machine could call"),
        (["up", "--head", "--address", "lab:9618"], "a host alone"),
        (["up", "--head", "--address", "a b"], "neither a host name nor"),
        (["up", "--head", "--ray-label", "a=b"], "go with --ray-address"),
        (["up", "--ray-address", "auto", "--ray-label", "gpu"], "KEY=VALUE"),
        (["up", "--ray-address", "auto", "--nodes", "2"], "--nodes does not apply"),
        (["up", "--ray-address", "ray://localhost:10001"], "on a node of the Ray cluster"),
        (["up", "--ray-address", "localhost"], "HOST:PORT or auto"),
        (["join", "localhost:x", "--key", "k"], '"x" is not a port'),
        (["join", "--key", "k", "--name", "Schedd"], "a daemon's name"),
        (["join", "--key", "k", "--name", "../up"], "letters, digits"),
        (["join", "localhost"], "needs --key"),
    ],
)
def test_a_bad_flag_is_named_before_a_folder_is_made(condorlet, tmp_path, argv, words):
    done = condorlet(*argv, "--dir", "pool")
    assert (done.returncode, words in done.stderr, (tmp_path / "pool").exists()) == (1, True, False)


FIRST_FORMAT = '{\n "format": 1,\n "nodes": 2,\n "config": null,\n "generation": 7\n}\n'


def test_a_folder_of_the_first_format_opens_and_stays_in_it(start_pool, ray_host):
    pool = start_pool()
    cluster = pool.submit("executable = /bin/true\nhold = true\nqueue")
    pool.stop()
    pool.folder.manifest.write_text(FIRST_FORMAT)
    pool.start(ray_host, resume=True)
    assert (pool.queue("ClusterId"), pool.status("Machine")) == ([str(cluster)], ["node1", "node2"])
    assert pool.folder.manifest.read_text() == FIRST_FORMAT.replace("7", "8")
    assert not pool.folder.secrets.exists()
    assert pool.run("condorlet", "health").stdout == "Healthy.\n"
    assert "fault lose" in pool.run("condorlet", "forget", "node1", check=False).stderr


def test_a_local_pool_loads_nothing_that_only_a_shared_one_needs():
    program = (
        "import sys, condorlet.commands.pools.up, condorlet.pool.supervisor.local\n"
        "import condorlet.pool.daemons.assembly as assembly, condorlet.pool.ray.actor\n"
        "for kind in ('collector', 'negotiator', 'schedd', 'startd'): assembly.preload(kind)\n"
        "print(*sorted({'cryptography', 'jwt', 'condorlet.pool.web'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == []


def test_a_local_pool_can_become_a_head_with_its_queue(ray_host, tmp_path):
    with contextlib.closing(Head(ray_host, tmp_path)) as pool:
        pool.launch("up")
        cluster = pool.submit("executable = /bin/true\nhold = true\nqueue")
        assert "already running, with no --head" in pool.up(check=False).stderr
        pool.stop()
        pool.up()
        assert (pool.queue("ClusterId"), pool.status("Machine")) == ([str(cluster)], [])


@pytest.mark.parametrize("role", [HEAD, WORKER])
def test_code_that_knows_only_the_first_format_refuses_a_shared_pools_folder(
    condorlet, tmp_path, monkeypatch, role
):
    manifest = Manifest(role=role, name="lab", address="::1", port=9618, ray_labels=("a=b",))
    with layout.claimed(folder := PoolFolder(tmp_path / "pool")):
        write_manifest(folder, manifest)
    assert (read_manifest(folder), json.loads(folder.manifest.read_text())["format"]) == (manifest, 2)
    monkeypatch.setattr("condorlet.client.folder.manifest.FORMAT", 1)
    for command in ("up", "down"):
        assert "made by a newer condorlet" in condorlet(command, "--dir", "pool").stderr


def test_a_node_named_like_the_head_shares_no_filesystem_with_it_unless_told_so(tmp_path):
    def domains():
        config = load_config(folder, {})
        return [config_for(name, config).get("FILESYSTEM_DOMAIN") for name in ("schedd", "lab")]

    with layout.claimed(folder := PoolFolder(tmp_path / "pool")):
        write_manifest(folder, Manifest(role=HEAD, name="lab"))
    assert domains() == ["lab.head", "lab"]
    with folder.config.open("a") as file:
        file.write("FILESYSTEM_DOMAIN = nfs\n")
    assert domains() == ["nfs", "nfs"]
