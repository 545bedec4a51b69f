"""A pool whose folder or temporary folder goes while it runs ends, says why, and touches no other pool."""

import contextlib
import json
import os
import shutil
import threading
import time
from pathlib import Path

import psutil
import pytest

from condorlet.client.folder import lost
from condorlet.errors import CondorletError
from condorlet.pool.daemons.processes import is_alive
from condorlet.pool.supervisor import folder_watch
from condorlet.pool.supervisor.launch import SupervisorProcess
from support.pools import Pool, until

WAITER = """
#!/bin/sh
echo $1 >result
echo $$ >@WORK@/$1.pid
until [ -e @WORK@/$1.go ]; do /bin/sleep 0.05; done
"""


@pytest.fixture(autouse=True)
def _no_notes_left(tmp_path):
    yield
    for place in (".", "1", "head1", "head1/worker1"):
        lost.remove_note(tmp_path / place / "pool")


def start_waiter(pool, name):
    """Returns its cluster and its process. Its output comes back to the folder of that name."""
    pool.write("waiter.sh", WAITER)
    (pool.work / name).mkdir()
    lines = f"executable = waiter.sh\ninitialdir = {name}\narguments = {name}\nshould_transfer_files = yes"
    cluster = pool.submit(f"{lines}\nqueue")
    return cluster, psutil.Process(int(pool.until(lambda: pool.read(f"{name}.pid"))[0]))


def await_up(process):
    line = process.stdout.readline()
    assert "is up" in line, line or process.communicate()[1]


def daemons_of(pool):
    return [psutil.Process(daemon["pid"]) for daemon in pool.daemons().values()]


def delete(folder):
    """At a stroke, so that no daemon can make a file in it meanwhile."""
    shutil.rmtree(folder.rename(folder.with_name("doomed")))


def test_a_pool_whose_folder_is_deleted_ends_by_itself_and_commands_say_why(pool):
    processes = [start_waiter(pool, "old")[1], *daemons_of(pool)]
    shutil.rmtree(pool.folder.path)
    until(lambda: not any(map(is_alive, processes)))
    for command in (["condor_q"], ["condorlet", "health"]):
        done = pool.run(*command, check=False)
        assert (done.returncode, "was deleted while it ran" in done.stderr) == (1, True), done.stderr
    assert "stopped by itself" in pool.run("condorlet", "down").stdout
    assert not pool.folder.path.exists()


def test_down_waits_for_a_pool_that_has_not_yet_noticed(pool):
    processes, supervisor = [start_waiter(pool, "old")[1], *daemons_of(pool)], pool.supervisor()
    supervisor.suspend()
    try:
        delete(pool.folder.path)
    finally:
        (waking := threading.Timer(0.3, supervisor.resume)).start()
    said = pool.run("condorlet", "down", "--dir", pool.folder.path).stdout
    assert list(filter(is_alive, processes)) == []
    assert "has stopped by itself. Its folder was deleted" in said
    waking.join()


def test_a_new_pool_at_the_same_path_has_its_jobs_to_itself(pool, ray_host):
    _, old = start_waiter(pool, "old")
    delete(pool.folder.path)
    pool.start(ray_host)
    assert not is_alive(old)
    cluster, _ = start_waiter(pool, "new")
    pool.write("old.go", "")
    pool.write("new.go", "")
    assert pool.finish(cluster, "ExitCode NumJobStarts") == ["0 1"]
    assert (pool.read("old/result"), pool.read("new/result")) == (None, ["new"])
    assert pool.run("condorlet", "down").stdout.endswith("has stopped.\n")


def test_a_moved_pool_ends_and_resumes_where_it_now_is(pool, ray_host, tmp_path):
    cluster, job = start_waiter(pool, "job")
    moved = Pool(tmp_path / "moved")
    pool.folder.path.rename(moved.folder.path)
    assert f"moved to {moved.folder.path}" in pool.run("condor_q", check=False).stderr
    assert not is_alive(job)
    assert "was moved" in moved.run("condorlet", "down").stdout
    pool.write("job.go", "")
    try:
        moved.start(ray_host, resume=True)
        assert moved.finish(cluster, "ExitCode NumJobStarts") == ["0 2"]
    finally:
        moved.stop()
    assert (pool.read("job/result"), pool.folder.path.exists()) == (["job"], False)


def test_a_copy_that_takes_the_folders_place_is_left_as_it_is(pool, tmp_path):
    def contents():
        return {path: path.read_bytes() for path in pool.folder.path.rglob("*") if path.is_file()}

    shutil.copytree(pool.folder.path, tmp_path / "backup", ignore=shutil.ignore_patterns("run"))
    processes, supervisor = [start_waiter(pool, "job")[1], *daemons_of(pool)], pool.supervisor()
    supervisor.suspend()
    try:
        delete(pool.folder.path)
        (tmp_path / "backup").rename(pool.folder.path)
        before = contents()
    finally:
        supervisor.resume()
    assert "Its folder was replaced" in pool.run("condor_q", check=False).stderr
    assert (list(filter(is_alive, processes)), contents()) == ([], before)


@pytest.mark.parametrize("part", ["run/lock", "run/endpoints.json", "daemons/schedd/queue.sqlite"])
def test_a_pool_ends_without_a_file_that_it_needs(pool, part):
    daemons = daemons_of(pool)
    (pool.folder.path / part).unlink()
    until(lambda: not (any(map(is_alive, daemons)) or pool.folder.is_running()))
    assert f"{part} was deleted" in pool.run("condor_q", check=False).stderr


def test_the_job_of_a_worker_that_loses_its_folder_runs_elsewhere_at_once(head):
    worker = head.join("alpha", "Pause = 600\nSTARTD_ATTRS = Pause")
    cluster = head.submit(
        "executable = /bin/sleep\ntransfer_executable = false\narguments = $$([Pause])\nqueue"
    )
    (startd,) = daemons_of(worker)
    (job,) = head.until(lambda: [each for each in startd.children(recursive=True) if each.name() == "sleep"])
    head.join("beta", "Pause = 0\nSTARTD_ATTRS = Pause")
    scratch = Path(job.environ()["_CONDOR_SCRATCH_DIR"])  # root's worker has it outside its folder
    delete(worker.folder.path)
    assert head.finish(cluster, "ExitCode LastRemoteHost") == ["0 slot1_1@beta"]
    assert not is_alive(job)
    assert (set(head.status("Machine")), scratch.parent.exists()) == ({"beta"}, False)


def test_a_head_that_loses_its_folder_gives_up_its_ports(head):
    head.submit("executable = /bin/true\nqueue")
    delete(head.folder.path)
    head.up()
    assert head.queue("ClusterId") == []


def test_a_pool_ends_in_good_order_when_its_temporary_folder_is_cleaned(machine, tmp_path, ray_host):
    pool = Pool(tmp_path)
    process = machine.spawn("up", "--dir", pool.folder.path, "--config", pool.config, "--foreground")
    await_up(process)
    cluster, _ = start_waiter(pool, "job")
    everything, temporary = (
        machine.processes(),
        json.loads(pool.folder.supervisor_file.read_text())["temporary"],
    )
    shutil.rmtree(temporary, ignore_errors=True)
    said = process.communicate()[1]
    assert (process.returncode, f"Its temporary folder {temporary}" in said) == (1, True)
    assert (list(filter(is_alive, everything)), machine.leftovers()) == ([], [])
    assert "temporary folder" in pool.run("condorlet", "health", check=False).stderr
    pool.write("job.go", "")
    try:
        pool.start(ray_host, resume=True)
        assert pool.finish(cluster, "ExitCode NumJobStarts") == ["0 2"]
    finally:
        pool.stop()


def test_a_pool_in_the_foreground_fails_with_the_cause_and_leaves_nothing(machine):
    process = machine.spawn("up", "--dir", "pool", "--foreground")
    await_up(process)
    delete(machine.work / "pool")
    assert "Its folder was" in process.communicate()[1]
    assert (process.returncode, machine.leftovers(), os.listdir(machine.work)) == (1, [], [])


@pytest.mark.parametrize(("make", "remove"), [(Path.mkdir, Path.rmdir), (Path.touch, Path.unlink)])
def test_what_is_deleted_and_made_again_between_two_polls_is_seen_as_replaced(tmp_path, make, remove):
    """ext4 gives the new one the inode that has just come free, unless another process takes it first."""
    for number in range(20):
        make(path := tmp_path / str(number))
        files = folder_watch.WatchedFiles([path])
        remove(path)
        make(path)
        assert files.loss() == f"{path} was replaced"
        files.close()


def test_the_link_that_rays_workers_remake_is_no_loss(pool, ray_host):
    link = Path(ray_host.record.temporary, "ray/session_latest")
    session = link.readlink()
    link.unlink()
    try:
        # The supervisor polls in its one event loop, so a call that it answers after this follows a poll.
        polled = time.monotonic() + 2 * folder_watch.POLL_INTERVAL
        until(lambda: time.monotonic() > polled and pool.run("condorlet", "health"))
    finally:
        with contextlib.suppress(OSError):
            link.symlink_to(session)
    assert pool.run("condorlet", "health").stdout == "Healthy.\n"


def test_a_start_in_a_supervisor_that_has_been_stopped_says_so(tmp_path):
    with SupervisorProcess(0, own_ray=False) as supervisor:
        pass
    with pytest.raises(CondorletError, match="has been stopped"):
        Pool(tmp_path).start(supervisor)
