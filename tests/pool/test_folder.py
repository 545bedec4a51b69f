"""What `up` and its kin do with a folder, short of starting anything."""

import errno
import fcntl
import json
import logging
import os
import socket
import subprocess
import threading

import psutil
import pytest

from condorlet.client.folder import FORMAT, NoPool, PoolFolder
from condorlet.pool.daemons.logfiles import LogFile
from condorlet.pool.daemons.ports import HeldPort
from condorlet.pool.folder import layout
from condorlet.pool.ray.settings import ray_environment, short_temporary_folder
from condorlet.pool.supervisor import shutdown
from support.pools import CONDORLET, clean_environment, run_in_process


@pytest.fixture
def condorlet(tmp_path):
    return lambda *argv: run_in_process(["condorlet", *argv], tmp_path, clean_environment())


@pytest.fixture
def folder(tmp_path):
    folder = PoolFolder(tmp_path / "it's a $pool")
    with layout.claimed(folder):
        return folder


def test_a_folder_of_other_things_is_refused_and_untouched(condorlet, tmp_path):
    (tmp_path / "mine").mkdir(mode=0o755)
    (tmp_path / "mine/thesis.tex").write_text("")
    done = condorlet("up", "--dir", "mine")
    assert (done.returncode, "is not empty, and holds no condorlet pool" in done.stderr) == (1, True)
    assert os.listdir(tmp_path / "mine") == ["thesis.tex"]
    assert (tmp_path / "mine").stat().st_mode & 0o777 == 0o755


def test_an_empty_folder_is_taken_and_made_private(tmp_path):
    (tmp_path / "empty").mkdir(mode=0o755)
    with layout.claimed(PoolFolder(tmp_path / "empty")):
        assert (tmp_path / "empty").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("command", ["up", "down"])
@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        (json.dumps({"format": FORMAT + 1}), "a newer condorlet"),
        ("[1", "not the manifest"),
        ("{}", "not the"),
    ],
)
def test_a_manifest_that_we_cannot_read_is_refused(condorlet, folder, command, manifest, words):
    folder.manifest.write_text(manifest)
    done = condorlet(command, "--dir", folder.path)
    assert (done.returncode, words in done.stderr) == (1, True)
    assert folder.manifest.read_text() == manifest


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--nodes", "0"], "at least 1"),
        (["--nodes", "9999"], "more than the 256"),
        (["--config", "missing.conf"], "missing.conf: cannot read"),
        (["extra"], '"extra"'),
        (["--dir", "a:b"], "colon"),
    ],
)
def test_up_names_a_bad_argument(condorlet, flags, words):
    done = condorlet("up", "--dir", "pool", *flags)
    assert (done.returncode, words in done.stderr) == (1, True)


def test_a_probe_of_the_lock_does_not_pass_for_a_running_pool(folder):
    with folder.lock.open() as probe:
        fcntl.flock(probe, fcntl.LOCK_SH)
        release = threading.Timer(0.05, fcntl.flock, [probe, fcntl.LOCK_UN])
        release.start()
        with layout.locked(folder):
            assert folder.is_running()
            with pytest.raises(layout.AlreadyRunning), layout.locked(folder):
                pass
        release.join()
    assert not folder.is_running()


def test_down_where_there_is_no_pool_succeeds_and_makes_nothing(condorlet, tmp_path):
    done = condorlet("down", "--dir", "nowhere")
    assert (done.returncode, done.stderr, os.listdir(tmp_path)) == (0, "", [])


@pytest.mark.parametrize("command", ["ps", "logs"])
def test_with_no_pool_a_command_says_how_to_start_one(condorlet, command):
    done = condorlet(command, "--dir", "nowhere")
    assert (done.returncode, done.stdout, "condorlet up --dir" in done.stderr) == (1, "", True)


def test_env_survives_a_shell(condorlet, folder):
    script = 'eval "$1"; printf "%s\\n" "$CONDOR_CONFIG" "$PATH"'
    lines = condorlet("env", "--dir", folder.path).stdout
    seen = subprocess.check_output(["/bin/sh", "-c", script, "sh", lines], env={"PATH": "/bin"}, text=True)
    assert seen.splitlines() == [str(folder.config), f"{folder.bin}:/bin"]


def test_logs_are_merged_by_time_with_their_rotated_parts(condorlet, folder):
    (folder.logs / "schedd.log.1").write_text("2026-01-01 10:00:00.000 INFO a\n")
    (folder.logs / "schedd.log").write_text("2026-01-01 10:00:02.000 ERROR c\nTraceback\n")
    (folder.logs / "node1.log").write_text("2026-01-01 10:00:01.000 INFO b\n2026-01-01 10:00:03.000 INFO d\n")
    lines = condorlet("logs", "--dir", folder.path).stdout.splitlines()
    assert [(line.split()[0], line.split()[-1]) for line in lines] == [
        ("schedd", "a"),
        ("node1", "b"),
        ("schedd", "c"),
        ("schedd", "Traceback"),
        ("node1", "d"),
    ]
    assert condorlet("logs", "--dir", folder.path, "node1").stdout == (folder.logs / "node1.log").read_text()
    assert "It has: node1, schedd." in condorlet("logs", "--dir", folder.path, "startd").stderr


def test_following_a_log_loses_no_line_to_its_rotation(folder, monkeypatch):
    monkeypatch.setattr("condorlet.pool.daemons.logfiles._MAX_BYTES", 100)
    log = logging.Logger("schedd")
    log.addHandler(handler := LogFile(folder, "schedd"))
    log.info("line 0")
    command = [*CONDORLET, "logs", "--dir", folder.path, "-f"]
    with layout.locked(folder), subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as follower:
        try:
            for number in range(6):
                assert follower.stdout.readline().endswith(f" line {number}\n")
                log.info("line %d", number + 1)
        finally:
            follower.kill()
    handler.close()
    assert sorted(os.listdir(folder.logs)) == ["schedd.log", "schedd.log.1"]


@pytest.fixture
def orphan(tmp_path):
    """A process whose session leader has ended, and the record of that session."""
    (temporary := tmp_path / "condorlet-12345678").mkdir()
    command = ["/bin/sh", "-c", "sleep 600 >/dev/null & echo $!"]
    with subprocess.Popen(command, cwd=temporary, start_new_session=True, stdout=subprocess.PIPE) as leader:
        process = psutil.Process(int(leader.stdout.read()))
    yield process, shutdown.SupervisorRecord(leader.pid, str(temporary))
    shutdown.kill_all(lambda: [process])


def test_the_sweep_ends_what_a_dead_supervisor_left(folder, orphan):
    _, record = orphan
    assert record.processes()
    shutdown.write_record(folder, record)
    shutdown.stop_pool(folder)
    assert (record.processes(), os.path.exists(record.temporary)) == ([], False)


def test_a_dead_pool_does_not_seem_to_be_up_while_the_next_start_sweeps(folder, orphan, monkeypatch):
    def clean_up(_):
        with pytest.raises(NoPool):
            folder.endpoints()
        erased.append(True)

    erased = []
    shutdown.write_record(folder, orphan[1])
    folder.endpoints_file.write_text(json.dumps({"addresses": {}, "secret": "old"}))
    monkeypatch.setattr(shutdown.SupervisorRecord, "clean_up", clean_up)
    with layout.locked(folder):
        shutdown.sweep(folder)
    assert erased


def test_the_sweep_spares_a_stranger_with_the_recorded_id(folder, orphan, tmp_path):
    process, record = orphan
    shutdown.write_record(folder, record._replace(temporary=str(tmp_path / "another")))
    shutdown.stop_pool(folder)
    assert record.processes() == [process]


def test_the_sweep_of_a_copied_folder_spares_the_original(folder, orphan, tmp_path):
    process, record = orphan
    shutdown.write_record(folder, record)
    subprocess.run(["cp", "-r", folder.path, tmp_path / "copy"], check=True)
    shutdown.stop_pool(PoolFolder(tmp_path / "copy"))
    assert record.processes() == [process]


def test_the_sweep_spares_the_folder_of_a_live_supervisor_that_it_cannot_see(folder, tmp_path):
    (temporary := tmp_path / "condorlet-12345678").mkdir()
    shutdown.write_record(folder, shutdown.SupervisorRecord(0, str(temporary)))
    fcntl.flock(lock := os.open(temporary, os.O_RDONLY), fcntl.LOCK_EX)
    try:
        shutdown.stop_pool(folder)
    finally:
        os.close(lock)
    assert temporary.exists()


def test_a_damaged_record_has_no_other_folder_removed(folder, tmp_path):
    (others := tmp_path / "tmp/condorlet-12345678").mkdir(parents=True)
    shutdown.write_record(folder, shutdown.SupervisorRecord(0, str(others.parent)))
    shutdown.stop_pool(folder)
    assert others.exists()


def test_down_stops_a_supervisor_of_the_first_release(condorlet, folder):
    """That one holds the lock until a line comes on run/stop."""
    os.mkfifo(pipe := folder.run / "stop")
    with layout.locked(folder) as lock:
        supervisor = subprocess.Popen(["/bin/sh", "-c", 'read line <>"$0"', pipe], pass_fds=[lock])
    try:
        assert condorlet("down", "--dir", folder.path).stdout.endswith("has stopped.\n")
        assert (supervisor.wait(), pipe.exists()) == (0, False)
    finally:
        supervisor.kill()


def bind_error(port, *options):
    with socket.socket() as other:
        for option in options:
            other.setsockopt(socket.SOL_SOCKET, option, 1)
        try:
            other.bind(("127.0.0.1", port.number))
        except OSError as error:
            return error.errno
    return None


def test_a_held_port_can_be_shared_only_with_reuseport():
    port = HeldPort()
    assert bind_error(port) == bind_error(port, socket.SO_REUSEADDR) == errno.EADDRINUSE
    assert bind_error(port, socket.SO_REUSEPORT) is None
    port.close()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_another_user_cannot_take_a_held_port():
    port = HeldPort()
    os.seteuid(65534)
    try:
        error = bind_error(port, socket.SO_REUSEADDR, socket.SO_REUSEPORT)
    finally:
        os.seteuid(0)
    assert error == errno.EADDRINUSE
    port.close()


def test_ray_ignores_the_callers_cluster_and_proxies(tmp_path):
    callers = {"RAY_ADDRESS": "x", "RAY_AUTH_MODE": "disabled", "https_proxy": "x", "LANG": "C"}
    environment = ray_environment(callers, tmp_path)
    assert {name: environment.get(name) for name in callers} == {
        "RAY_ADDRESS": None,
        "RAY_AUTH_MODE": "token",
        "https_proxy": None,
        "LANG": "C",
    }


def test_a_long_tmpdir_is_passed_over(tmp_path, monkeypatch):
    (long := tmp_path / ("x" * 40)).mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(long))
    chosen = short_temporary_folder()
    chosen.rmdir()
    assert len(str(chosen)) <= 32


def test_down_gives_up_on_a_lock_that_no_supervisor_holds(condorlet, folder, monkeypatch):
    monkeypatch.setattr(shutdown, "STOP_TIMEOUT", 0)
    monkeypatch.setattr(shutdown, "_KILL_TIMEOUT", 0)
    with layout.locked(folder):
        done = condorlet("down", "--dir", str(folder.path))
    assert (done.returncode, f"holds {folder.lock}" in done.stderr) == (1, True)
