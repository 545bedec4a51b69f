"""Output that meets files, links and folders that are there already, as HTCondor 25.14 treats them."""

import errno
import os
import pwd
import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from condorlet.classad import ClassAd
from condorlet.model.transfer import disk
from condorlet.model.transfer.delivery import Delivery, Trust
from condorlet.model.transfer.plan import Plan
from condorlet.proto.internal.files_pb2 import FilePart, Piece
from condorlet.runtime.rpc.callers import Caller, Level, calling_as
from condorlet.runtime.rpc.errors import Unavailable
from condorlet.startd.files import TransferFailed
from support.transfer import SUCCESS, Watched, contents, write

NOBODY = 65534
direct = pytest.mark.parametrize("rig", ["direct"], indirect=True)
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another account")


async def held(rig, makes, **attributes):
    with pytest.raises(TransferFailed) as caught:
        await rig.run_job(makes, **attributes)
    return caught.value.code, caught.value.subcode


@pytest.mark.parametrize(
    ("made", "attributes"),
    [
        ("kept", {}),
        ("kept", {"TransferOutput": "kept, other"}),
        ("a", {"TransferOutputRemaps": "a = kept"}),
        ("_condor_stdout", {"Out": "kept"}),
        ("_condor_stderr", {"Err": "kept"}),
        ("link", {}),
    ],
)
async def test_a_read_only_file_is_kept_and_the_job_is_held(rig, made, attributes):
    write(rig.iwd, {"kept": "old"})
    (rig.iwd / "kept").chmod(0o444)
    (rig.iwd / "link").symlink_to("kept")
    assert await held(rig, {made: "new", "other": "new"}, **attributes) == (12, errno.EACCES)
    assert contents(rig.iwd) == {"kept": "old", "other": "new"}
    assert (rig.iwd / "link").is_symlink()


async def test_a_read_only_file_is_not_emptied_for_streaming(rig):
    write(rig.iwd, {"o": "old"})
    (rig.iwd / "o").chmod(0o444)
    assert await held(rig, {}, Out="o", StreamOut=True) == (9, 0)
    assert contents(rig.iwd) == {"o": "old"}


async def test_a_repeat_is_not_held_for_the_read_only_file_that_it_delivered_itself(rig):
    class AnswerLost(Watched):
        async def store_output(self, request):
            reply = await super().store_output(request)
            if self.calls == ["store"]:
                raise Unavailable("lost")
            return reply

    async def run(files):
        sandbox = rig.sandbox(rig.job(), files)
        await sandbox.fetch_input()
        write(rig.scratch, {"a": "1"})
        (rig.scratch / "a").chmod(0o444)
        await sandbox.store_output(SUCCESS)

    await run(AnswerLost(rig.files))
    assert contents(rig.iwd) == {"a": "1"}
    with pytest.raises(TransferFailed, match="Permission denied"):
        await run(rig.files)


@pytest.mark.parametrize("new", ["", "n", "much longer than before"])
async def test_hard_links_and_symbolic_links_show_the_new_text(rig, new):
    write(rig.root, {"iwd/a": "old", "far/b": "old"})
    os.link(rig.iwd / "a", rig.root / "far/twin")
    (rig.iwd / "b").symlink_to("../far/b")
    (rig.iwd / "d").symlink_to("../far")
    await rig.run_job({"a": new, "b": new, "d/c": new}, TransferOutput=".")
    assert contents(rig.root / "far") == dict.fromkeys(("twin", "b", "c"), new)


async def test_a_file_keeps_its_extended_attributes(rig):
    write(rig.iwd, {"a": "old"})
    try:
        os.setxattr(rig.iwd / "a", "user.origin", b"lab")
    except OSError:
        pytest.skip("this file system has no extended attributes")
    await rig.run_job({"a": "new"})
    assert (contents(rig.iwd), os.getxattr(rig.iwd / "a", "user.origin")) == ({"a": "new"}, b"lab")


async def test_a_link_that_leads_nowhere_holds_the_job(rig):
    (rig.iwd / "a").symlink_to("nowhere")
    assert await held(rig, {"a": "1"}) == (12, errno.ENOENT)
    assert os.listdir(rig.iwd) == ["a"]


@direct
@pytest.mark.parametrize("made", ["d/a", "d/sub/a"])
async def test_a_worker_of_a_shared_pool_writes_through_no_link_that_the_submit_file_leaves_out(rig, made):
    write(rig.root, {"far/a": "old"})
    (rig.iwd / "d").mkdir()
    (rig.iwd / "d/a").symlink_to("../../far/a")
    (rig.iwd / "d/sub").symlink_to("../../far")
    rig.service._node_of = lambda attempt: "worker"
    with calling_as(Caller("worker", Level.NODE)):
        assert await held(rig, {made: "new", "d/b": "new"}, TransferOutput="d") == (12, errno.ELOOP)
    assert (contents(rig.root / "far"), contents(rig.iwd)) == ({"a": "old"}, {"d/b": "new"})


async def test_a_full_disk_leaves_a_file_that_is_written_in_place_as_it_was(rig, monkeypatch):
    write(rig.iwd, {"a": "old"})
    os.link(rig.iwd / "a", rig.root / "twin")
    write_all = disk.write_all

    def full(descriptor, data, offset):
        write_all(descriptor, data, offset)
        if os.fstat(descriptor).st_nlink == 2:
            raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(disk, "write_all", full)
    assert await held(rig, {"a": "longer"}) == (12, errno.ENOSPC)
    assert contents(rig.iwd) == {"a": "old"}


async def test_a_read_only_folder_takes_new_text_for_its_files_but_no_new_file_or_folder(rig):
    write(rig.iwd, {"a": "old"})
    rig.iwd.chmod(0o555)
    await rig.run_job({"a": "new"})
    assert await held(rig, {"b": "new"}) == (12, errno.EACCES)
    assert await held(rig, {"d/b": "new"}, TransferOutput="d") == (12, errno.EACCES)
    assert (os.listdir(rig.iwd), contents(rig.iwd)) == (["a"], {"a": "new"})
    rig.iwd.chmod(0o755)


@as_root
async def test_a_file_keeps_its_owner_and_takes_the_jobs_mode(rig):
    write(rig.iwd, {"a": "old"})
    os.chown(rig.iwd / "a", NOBODY, NOBODY)
    sandbox = await rig.start()
    write(rig.scratch, {"a": "new"})
    (rig.scratch / "a").chmod(0o751)
    await sandbox.store_output(SUCCESS)
    status = (rig.iwd / "a").stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (NOBODY, NOBODY, 0o751)


@as_root
def test_an_ordinary_account_writes_what_it_may_and_nothing_else():
    with tempfile.TemporaryDirectory() as name:
        (top := Path(name)).chmod(0o777)
        modes = {"own": 0o444, "roots": 0o644, "shared": 0o666, "shut/open": 0o666}
        write(top, dict.fromkeys(modes, "old"))
        for file, mode in modes.items():
            (top / file).chmod(mode)
        os.chown(top / "own", NOBODY, NOBODY)
        plan = Plan(ClassAd({"Iwd": name, "TransferOutput": "."}))
        delivery = Delivery(plan, Trust(follows_links=True, may_be_repeat=False), ".t", lambda: name)
        pieces = [Piece(name=file.encode(), data=b"new", mode=0o644) for file in (*modes, "shut/more")]
        os.setresuid(NOBODY, NOBODY, 0)
        try:
            delivery.write(FilePart(pieces=pieces, last=True))
            delivery.commit()
        finally:
            os.setresuid(0, 0, 0)
        assert contents(top) == {"own": "old", "roots": "old", "shared": "new", "shut/open": "new"}
        assert (delivery.fault.subcode, (top / "shared").stat().st_uid) == (errno.EACCES, 0)


@pytest.mark.parametrize(
    "attributes", [{}, {"TransferOutput": "d"}, {"TransferOutputRemaps": "a = ../results/a"}]
)
async def test_a_submit_folder_that_was_deleted_is_not_made_again(rig, attributes):
    (iwd := rig.iwd / "project/run").mkdir(parents=True)
    sandbox = await rig.start(Iwd=str(iwd), **attributes)
    write(rig.scratch, {"a": "1", "d/b": "2"})
    shutil.rmtree(iwd.parent)
    with pytest.raises(TransferFailed, match=r"initial directory .*/run is gone") as caught:
        await sandbox.store_output(SUCCESS)
    assert (caught.value.code, caught.value.subcode, os.listdir(rig.iwd)) == (12, errno.ENOENT, [])


def arrived(iwd, name):
    """A delivery of one file that lacks only its commit."""
    delivery = Delivery(
        Plan(ClassAd({"Iwd": str(iwd)})), Trust(follows_links=True, may_be_repeat=False), ".t", str
    )
    delivery.write(FilePart(pieces=[Piece(name=name.encode(), data=b"new", mode=0o644)], last=True))
    return delivery


def test_a_link_that_appears_during_the_transfer_is_not_written_through(tmp_path):
    write(tmp_path, {"iwd/other": "", "far/kept": "old"})
    delivery = arrived(tmp_path / "iwd", "a")
    (tmp_path / "iwd/a").symlink_to("../far/kept")
    delivery.commit()
    assert (contents(tmp_path / "far"), delivery.fault.subcode) == ({"kept": "old"}, errno.ELOOP)


def test_a_link_that_the_kernel_refuses_to_follow_is_not_written_through(tmp_path, monkeypatch):
    """Linux can be set to refuse a link that another account has put in a folder such as /tmp."""
    write(tmp_path, {"iwd/other": "", "far/kept": "old"})
    (link := tmp_path / "iwd/a").symlink_to("../far/kept")
    stat = os.stat

    def protected(path, **options):
        if path == str(link):
            raise PermissionError(errno.EACCES, "Permission denied")
        return stat(path, **options)

    monkeypatch.setattr(os, "stat", protected)
    (delivery := arrived(link.parent, "a")).commit()
    assert contents(tmp_path / "far") == {"kept": "old"}
    assert delivery.fault.subcode == errno.EACCES


@as_root
async def test_roots_home_takes_output_although_red_hat_ships_it_read_only(rig, monkeypatch):
    monkeypatch.setattr(pwd, "getpwuid", lambda uid: SimpleNamespace(pw_dir=str(rig.iwd)))
    rig.iwd.chmod(0o550)
    await rig.run_job({"a": "new", "d/b": "new"}, TransferOutput="a, d")
    assert contents(rig.iwd) == {"a": "new", "d/b": "new"}
