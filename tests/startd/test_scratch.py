"""A scratch folder passes to the next job with its two ad files, and with nothing else of the last job."""

import os
import struct
import subprocess
import sys

import pytest

from condorlet.classad import ClassAd
from condorlet.startd.launch import scratch
from condorlet.startd.launch.scratch import AdWriter, SpareFolders
from support.startd import on_node


def test_an_ad_is_written_over_the_last_jobs_and_leaves_none_of_it(tmp_path):
    spares, writer = SpareFolders(), AdWriter()
    spares.make(first := tmp_path / "dir_1")
    writer.write(f"{first}/.job.ad", ClassAd({"Arguments": "long " * 50, "ProcId": 1}))
    with open(first / ".job.ad") as earlier:
        assert spares.keep(first)
        spares.make(second := tmp_path / "dir_2")
        writer.write(f"{second}/.job.ad", ClassAd({"ProcId": 2}))
        assert os.path.samestat(os.fstat(earlier.fileno()), (second / ".job.ad").stat())
    assert (second / ".job.ad").read_text() == "ProcId = 2\n"


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_ad_is_never_written_through_a_link(tmp_path, link):
    (theirs := tmp_path / "theirs").write_text("precious")
    theirs.chmod(0o644)
    link(theirs, tmp_path / ".job.ad")
    AdWriter().write(f"{tmp_path}/.job.ad", ClassAd({"ProcId": 2}))
    assert (theirs.read_text(), (tmp_path / ".job.ad").read_text()) == ("precious", "ProcId = 2\n")


def test_an_ad_file_that_a_job_made_unreadable_is_replaced(tmp_path):
    (path := tmp_path / ".job.ad").touch(0o200)
    AdWriter().write(str(path), ClassAd({"ProcId": 2}))
    assert path.stat().st_mode & 0o400


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_a_folder_with_something_else_under_an_ads_name_is_not_passed_on(tmp_path, make):
    spares = SpareFolders()
    spares.make(folder := tmp_path / "dir_1")
    make(folder / ".job.ad")
    assert not spares.keep(folder)


def test_a_folder_with_a_default_acl_is_not_passed_on(tmp_path):
    spares = SpareFolders()
    spares.make(folder := tmp_path / "dir_1")
    no_rights = struct.pack("<I" + "HHi" * 3, 2, 1, 0, -1, 4, 0, -1, 32, 0, -1)
    try:
        os.setxattr(folder, "system.posix_acl_default", no_rights)
    except OSError:
        pytest.skip("this file system has no ACLs")
    assert not spares.keep(folder)


def test_space_that_a_file_holds_past_its_end_is_not_freed_on_the_event_loop(tmp_path):
    (file := tmp_path / "reserved").touch()
    assert scratch._is_small(tmp_path)
    if subprocess.run(["fallocate", "--keep-size", "--length", "1M", file]).returncode:
        pytest.skip("this file system cannot reserve space")
    assert not scratch._is_small(tmp_path)


def test_an_attribute_that_the_job_hides_is_left_out(tmp_path):
    job = ClassAd({"ProcId": 2}, ClassAd({"HoldReason": "no", "Cmd": "a"}))
    job.discard("HoldReason")
    AdWriter().write(f"{tmp_path}/.job.ad", job)
    assert (tmp_path / ".job.ad").read_text() == 'Cmd = "a"\nProcId = 2\n'


@on_node(real=True)
async def test_a_scratch_folder_of_any_depth_is_measured_and_removed(rig):
    script = """
        import os
        os.chdir(os.environ["TMPDIR"])
        for _ in range(2500):
            os.mkdir("d")
            os.chdir("d")
        open("last", "wb").write(bytes(7 << 10))
    """
    ended = await (await rig.script(script, sys.executable)).ended()
    assert (ended.exited.code, ended.usage.disk_kib) == (0, 7)
    assert not os.listdir(rig.folder / "execute")
