"""`condorlet backup` on a running pool, and `condorlet restore`."""

import gzip
import io
import json
import os
import sqlite3
import stat
import tarfile
from contextlib import closing
from unittest import mock

import pytest

from condorlet.classad import ClassAd
from condorlet.client import followed_log
from condorlet.client.folder import PoolFolder
from condorlet.client.folder.manifest import HEAD, WORKER, Manifest, write_manifest
from condorlet.commands.jobs.watching.remote import QueueWatch
from condorlet.commands.jobs.watching.state import Jobs, State
from condorlet.pool.backup import archive, restoring, saving
from condorlet.pool.folder.layout import locked
from condorlet.runtime.daemon.snapshot import Snapshot
from condorlet.runtime.rpc.callers import Level
from condorlet.runtime.rpc.errors import Denied
from condorlet.runtime.security.authority import Authority
from condorlet.schedd.files.spool import Spool
from condorlet.schedd.state.store import Store
from condorlet.trees import remove_tree
from support.pools import COMPLETED, HELD, Pool, clean_environment, run_in_process, until
from support.threaded import ThreadHost

ODD_NAME = os.fsdecode(b".caf\xe9 \n")


class Stopped:
    """A head's folder, with one spooled file and Ann's token."""

    def __init__(self, root):
        self.root, self.file, self.folder = root, root / "pool.tar.gz", PoolFolder(root / "pool")
        self.folder.path.mkdir(mode=0o700)
        write_manifest(self.folder, Manifest(role=HEAD, address="127.0.0.1", port=9618))
        Store(self.folder.path / archive.QUEUE).close()
        self.spool = Spool(self.folder.path / archive.SPOOL)
        self.input = self.spool.input_folder(7) / ODD_NAME
        self.input.parent.mkdir(parents=True)
        self.input.write_text("data")
        self.ann = Authority.create(self.folder.secrets, "127.0.0.1:9618").issue("ann", Level.WRITE)

    def run(self, command, file=None):
        argv = ["condorlet", command, str(file or self.file), "--dir", str(self.folder.path)]
        return run_in_process(argv, self.root, clean_environment())

    def succeeds(self, command):
        done = self.run(command)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def fails(self, command, file=None):
        before = self.contents()
        done = self.run(command, file)
        assert done.returncode == 1
        assert self.contents() == before
        return done.stderr

    def contents(self):
        files = (path for path in self.root.rglob("*") if path.is_file() and path.name != "lock")
        return {path: path.read_bytes() for path in files}

    def queue(self):
        return closing(sqlite3.connect(self.folder.path / archive.QUEUE, isolation_level=None))

    def last_cluster(self):
        with closing(Store(self.folder.path / archive.QUEUE)) as store:
            return store.last_cluster()


@pytest.fixture
def pool(tmp_path):
    return Stopped(tmp_path)


def test_a_running_pool_comes_back_with_its_jobs_files_and_history_and_new_numbers(tmp_path):
    pool = Pool(tmp_path)
    with ThreadHost() as host:
        pool.start(host, 1)
        pool.finish(done := pool.submit("executable = /bin/true\nqueue"))
        pool.write("in.txt", "kept\n")
        copying = "executable = /bin/cp\narguments = in.txt out.txt\ntransfer_input_files = in.txt"
        waiting = pool.submit(f"{copying}\nrequirements = Open =?= true\nqueue", "-spool")
        pool.run("condor_hold", waiting)
        pool.run("condorlet", "backup", "pool.tar.gz")
        pool.finish(later := pool.submit("executable = /bin/true\nqueue"))
    remove_tree(pool.folder.path)
    (pool.work / "in.txt").unlink()

    said = pool.run("condorlet", "restore", "pool.tar.gz", "--dir", pool.folder.path).stdout
    assert "with 1 job queued" in said
    with ThreadHost() as host:
        pool.start(host, resume=True)
        assert pool.finish(done) == [str(COMPLETED)]
        assert pool.queue("JobStatus", waiting) == [str(HELD)]
        pool.run("condor_qedit", waiting, "Requirements", "true")
        pool.run("condor_release", waiting)
        pool.reach(waiting, COMPLETED)
        pool.run("condor_transfer_data", waiting)
        assert pool.read("out.txt") == ["kept"]
        fresh = pool.submit("executable = /bin/true\nqueue")
        assert int(fresh) > int(later)
        assert f"The next cluster is {fresh}," in said


def test_whatever_waits_for_a_job_that_a_restore_lost_ends_and_says_why(tmp_path):
    def waits(*argv):
        return pool.run(*argv, check=False)

    pool, held = Pool(tmp_path), "executable = /bin/true\nhold = true\nlog = job.log\nqueue"
    with ThreadHost() as host:
        pool.start(host, 1)
        kept = pool.submit(held)
        pool.run("condorlet", "backup", "pool.tar.gz")
        lost = pool.submit(f"{held} 2")
        spooled = pool.submit("shell = true\nrequirements = false\nlog = spooled.log\nqueue", "-spool")
    remove_tree(pool.folder.path)
    pool.run("condorlet", "restore", "pool.tar.gz", "--dir", pool.folder.path)
    pool.run("condorlet", "backup", "again.tar.gz")
    pool.run("condorlet", "restore", "again.tar.gz", "--dir", pool.folder.path)
    pool.write("others.log", f"000 ({lost:03}.000.000) 2020-01-01 00:00:00 Job submitted from host: \n...\n")
    with ThreadHost() as host, mock.patch.object(followed_log, "_REVIVE_AFTER", 0):
        pool.start(host, resume=True)
        for log in ("job.log", "others.log"):
            assert waits("condor_wait", "-wait", "0.1", log).stdout == "Time expired.\n"
        assert f"Cluster {lost} in job.log will never end" in waits("condor_wait", "job.log", lost).stderr
        pool.run("condor_release", kept)
        pool.run("condor_wait", "job.log", kept)
        for argv in (["condor_wait"], ["condor_watch_q", "-exit", "all,done", "-files"]):
            done = waits(*argv, "job.log")
            assert (done.returncode, "has been restored" in done.stderr) == (1, True)
        assert f"no spooled cluster {spooled}" in waits("condor_wait", "spooled.log").stderr


def test_watching_a_queue_counts_the_jobs_that_it_has_lost_as_removed(capsys):
    def job(cluster, name):
        return ClassAd({"ClusterId": cluster, "ProcId": 0, "JobStatus": HELD, "JobBatchName": name})

    def query(request):
        return [each for each in queue if not request.query.constraint or each["JobBatchName"] == "a"]

    queue, jobs = [job(1, "a"), job(2, "a")], Jobs()
    watch = QueueWatch(mock.Mock(query=query, history=lambda _: []), 'JobBatchName == "a"')
    assert watch.catch_up(jobs)
    queue = [job(1, "renamed")]
    until(lambda: watch.catch_up(jobs))
    assert [each.state for each in jobs.in_order()] == [State.HELD, State.REMOVED]
    assert "cluster 2 are in neither the queue nor the history" in capsys.readouterr().err


def test_files_keep_their_names_modes_and_times_and_the_backup_is_private(pool):
    pool.input.chmod(0o751)
    os.utime(pool.input, (1e9, 1e9))
    pool.succeeds("backup")
    assert stat.S_IMODE(pool.file.stat().st_mode) == 0o600
    assert sorted(os.listdir(pool.folder.path / archive.SCHEDD)) == ["queue.sqlite", "spool"]
    remove_tree(pool.folder.path)
    pool.succeeds("restore")
    found = pool.input.stat()
    assert (pool.input.read_text(), stat.S_IMODE(found.st_mode), found.st_mtime) == ("data", 0o751, 1e9)
    assert stat.S_IMODE(pool.folder.path.stat().st_mode) == 0o700


def test_files_that_the_schedd_deletes_after_the_queue_was_read_are_in_the_backup(pool):
    copy = saving._copy_database

    def then_the_job_leaves(source, target):
        copy(source, target)
        pool.spool.drop_cluster(7)

    with mock.patch.object(saving, "_copy_database", then_the_job_leaves):
        pool.succeeds("backup")
    assert not pool.input.exists()
    pool.succeeds("restore")
    assert pool.input.read_text() == "data"


def test_the_snapshot_of_a_killed_backup_collects_nothing_more(pool):
    (snapshot := Snapshot(pool.folder.path / archive.SPOOL)).folder.mkdir()
    pool.spool.drop_cluster(7)
    assert (pool.input.exists(), os.listdir(snapshot.folder)) == (False, [])


def test_in_a_new_folder_it_lists_the_tokens_that_work_again(pool):
    pool.succeeds("backup")
    authority = Authority(pool.folder.secrets)
    authority.revoke(pool.ann.id)
    bob = authority.issue("bob", Level.WRITE)
    remove_tree(pool.folder.path)
    said = pool.succeeds("restore")
    assert ("Look at these tokens" in said, pool.ann.id in said, bob.id in said) == (True, True, False)
    assert pool.ann.text not in said


def test_over_its_own_pool_it_keeps_later_tokens_revocations_numbers_and_the_replaced_queue(pool):
    pool.succeeds("backup")
    authority = Authority(pool.folder.secrets)
    authority.revoke(pool.ann.id)
    bob = authority.issue("bob", Level.WRITE)
    with pool.queue() as queue:
        queue.execute("REPLACE INTO counters VALUES ('cluster', 5000000)")
    said = pool.succeeds("restore")
    assert Authority(pool.folder.secrets).verify(bob.text).name == "bob"
    with pytest.raises(Denied, match="revoked"):
        Authority(pool.folder.secrets).verify(pool.ann.text)
    (replaced,) = pool.folder.path.glob("replaced-*")
    assert (str(replaced) in said, (replaced / archive.QUEUE).exists()) == (True, True)
    assert pool.last_cluster() == 5_000_000


def test_a_later_restore_of_one_backup_skips_further_even_over_a_damaged_pool(pool):
    pool.succeeds("backup")
    pool.succeeds("restore")
    first = pool.last_cluster()
    for name in (archive.QUEUE, "pool.json", "secrets/tokens.json"):
        (pool.folder.path / name).write_text("damaged " * 100)
    with mock.patch.object(restoring, "wall_time", lambda: archive.read_label(pool.file).made + 3600):
        assert "Look at these tokens" in pool.succeeds("restore")
    assert pool.last_cluster() == 1_036_000 > first >= 1_000_000


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[:-3], "cut short"),
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: data[:-8] + bytes(4) + data[-4:], "damaged"),
        (lambda data: b"", "not a backup"),
        (lambda data: b"executable = x", "not a backup"),
        (
            lambda data: gzip.compress(gzip.decompress(data).replace(b'"format": 1', b'"format": 9', 1)),
            "newer",
        ),
    ],
)
def test_a_spoilt_backup_changes_nothing(pool, spoil, message):
    pool.succeeds("backup")
    pool.file.write_bytes(spoil(pool.file.read_bytes()))
    assert message in pool.fails("restore")


@pytest.mark.parametrize("name", ["../outside", "secrets/../../outside", "/outside", "bin/condor_q"])
def test_a_file_that_no_backup_holds_is_not_written(pool, name):
    with tarfile.open(pool.file, "w:gz") as tar:
        label = json.dumps({"format": 1, "made": 0, "version": ""}).encode()
        for each, content in (("backup.json", label), (name, b"x")):
            (info := tarfile.TarInfo(each)).size = len(content)
            tar.addfile(info, io.BytesIO(content))
    assert "no backup holds" in pool.fails("restore")


def test_a_backup_replaces_only_an_earlier_backup(pool):
    pool.file.write_text("a thesis")
    assert "is not an earlier backup" in pool.fails("backup")
    assert "is not a file" in pool.fails("backup", pool.root)
    assert "Cannot write" in pool.fails("backup", pool.root / "missing/pool.tar.gz")
    pool.file.unlink()
    pool.succeeds("backup")
    earlier = pool.file.read_bytes()
    with mock.patch.object(archive, "write", side_effect=OSError(28, "No space left on device")):
        assert "No space left" in pool.fails("backup")
    pool.succeeds("backup")
    assert pool.file.read_bytes() != earlier


def test_only_a_stopped_pool_or_an_empty_folder_is_restored_into(pool):
    pool.succeeds("backup")
    with locked(pool.folder):
        assert "condorlet down" in pool.fails("restore")
    write_manifest(pool.folder, Manifest(role=WORKER))
    (pool.folder.secrets / "node.token").touch()
    assert "worker's folder" in pool.fails("restore")
    assert "worker's folder" in pool.fails("backup")
    remove_tree(pool.folder.path)
    assert "There is no pool" in pool.fails("backup")
    pool.folder.path.mkdir()
    (pool.folder.path / "notes").touch()
    assert "holds no condorlet pool" in pool.fails("restore")
