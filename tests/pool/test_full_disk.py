"""A start on a full disk says so, whichever write is the one to fail."""

import errno
import os
import shutil
import subprocess
import tempfile

import pytest

from condorlet.errors import CondorletError
from condorlet.pool.ray.settings import short_temporary_folder
from support.pools import Pool


@pytest.fixture
def small_disk(tmp_path):
    """A file system of 4 MiB. `fill(disk, room)` leaves that many bytes of it."""
    (disk := tmp_path / "disk").mkdir()
    mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "small", disk], capture_output=True)
    if mounted.returncode:
        pytest.skip("only root can mount a small file system")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(disk, room):
    (disk / "ballast").unlink(missing_ok=True)
    (disk / "ballast").write_bytes(bytes(shutil.disk_usage(disk).free - room))


@pytest.mark.parametrize("room", [0, 20 << 10, 140 << 10, 170 << 10])
def test_a_new_pool_says_so_and_starts_once_there_is_room(small_disk, ray_host, room):
    pool = Pool(small_disk)
    fill(small_disk, room)
    try:
        with pytest.raises(CondorletError, match=f"the disk that holds {pool.folder.path} is full"):
            pool.start(ray_host)
        (small_disk / "ballast").unlink()
        pool.start(ray_host)
        assert pool.finish(pool.submit("executable = /bin/true\nrequest_disk = 100\nqueue")) == ["4"]
    finally:
        pool.stop()


def test_a_pool_that_resumes_says_so_and_keeps_its_queue(small_disk, ray_host):
    pool = Pool(small_disk)
    try:
        pool.start(ray_host)
        pool.submit("executable = /bin/true\nhold = true\nqueue")
        pool.stop()
        fill(small_disk, 16 << 10)
        with pytest.raises(CondorletError, match="is full"):
            pool.start(ray_host)
        (small_disk / "ballast").unlink()
        pool.start(ray_host)
        assert pool.queue("ClusterId") == ["1"]
    finally:
        pool.stop()


def test_join_and_run_say_so(small_disk, head, monkeypatch):
    head.write("job.sub", "executable = /bin/true\nqueue")
    fill(small_disk, 8 << 10)
    monkeypatch.setattr(tempfile, "tempdir", str(small_disk))
    for command in (["run", "job.sub"], ["join", "--dir", small_disk / "worker", "--key", head.key]):
        done = head.run("condorlet", *command, check=False)
        assert (done.returncode, "is full (No space left on device)" in done.stderr) == (1, True), done.stderr


def test_a_full_temporary_folder_is_passed_over_and_named_if_it_was_the_last(monkeypatch):
    def temporary_file(dir):
        if dir.as_posix() != with_room:
            raise OSError(errno.EDQUOT, os.strerror(errno.EDQUOT))
        return real(dir=dir)

    real, with_room = tempfile.TemporaryFile, "/var/tmp"
    monkeypatch.setattr(tempfile, "TemporaryFile", temporary_file)
    (chosen := short_temporary_folder()).rmdir()
    assert str(chosen.parent) == with_room
    with_room = None
    with pytest.raises(
        CondorletError, match=r"each temporary folder is full: .*/tmp \(Disk quota exceeded\)"
    ):
        short_temporary_folder()


def test_health_fails_with_the_cause_while_the_queue_cannot_be_written(small_disk, ray_host):
    pool = Pool(small_disk)
    pool.write("job.sub", "executable = /bin/true\nhold = true\nqueue")
    try:
        pool.start(ray_host)
        fill(small_disk, 0)
        assert pool.run("condor_submit", "job.sub", check=False).returncode == 1
        done = pool.run("condorlet", "health", check=False)
        assert (done.returncode, done.stderr.startswith("schedd "), "is full" in done.stderr) == (
            1,
            True,
            True,
        )
        (small_disk / "ballast").unlink()
        pool.run("condor_submit", "job.sub")
        assert pool.run("condorlet", "health").stdout == "Healthy.\n"
    finally:
        pool.stop()
