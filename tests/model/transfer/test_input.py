"""Filling the sandbox."""

import errno
import os
import subprocess

import pytest

from condorlet.classad import ClassAd
from condorlet.lang.submit.match_time import expand_for_match
from condorlet.proto.internal.files_pb2 import FilePart, Piece
from condorlet.runtime.rpc.streams import each_of
from condorlet.startd.files import Sandbox, TransferFailed
from support.transfer import SUCCESS, Watched, contents, write


async def failure(rig, **attributes):
    with pytest.raises(TransferFailed) as caught:
        await rig.start(**attributes)
    return caught.value


async def test_a_small_job_runs_from_its_sandbox_with_two_calls(rig):
    write(rig.iwd, {"bin/job.sh": "#!/bin/sh\ncat\n", "sub/in": "hello"})
    files = Watched(rig.files)
    job = rig.job(
        Cmd=str(rig.iwd / "bin/job.sh"), TransferExecutable=True, In="sub/in", Out="o", Err="/dev/null"
    )
    sandbox = rig.sandbox(job, files)
    await sandbox.fetch_input()
    assert (sandbox.executable, sandbox.stderr) == (rig.scratch / "job.sh", None)
    with sandbox.stdin.open() as stdin, sandbox.stdout.open("a") as stdout:
        subprocess.run([sandbox.executable], stdin=stdin, stdout=stdout, check=True)
    await sandbox.store_output(SUCCESS)
    assert contents(rig.iwd).keys() == {"bin/job.sh", "sub/in", "o"}
    assert (rig.iwd / "o").read_text() == "hello"
    assert (files.calls, sandbox.bytes_in, sandbox.bytes_out) == (["fetch", "store"], 19, 5)


async def test_a_job_with_nothing_to_transfer_makes_no_call(rig):
    files = Watched(rig.files)
    sandbox = rig.sandbox(rig.job(In="/dev/null", Out="/dev/null"), files)
    await sandbox.fetch_input()
    await sandbox.stream_output()
    await sandbox.store_output(SUCCESS)
    assert (files.calls, str(sandbox.executable), sandbox.stdin) == ([], "/bin/true", None)


async def test_a_folder_comes_whole_and_a_trailing_slash_brings_its_contents(rig):
    write(rig.iwd, {"d/s/a": "1", "flat/s/b": "2", "x/c": "3", "y/c": "4"})
    (rig.iwd / "d/empty").mkdir(0o750)
    (rig.iwd / "d/s/a").chmod(0o4604)
    await rig.start(TransferInput="d, flat/, x/c, y/c")
    assert contents(rig.scratch) == {"d/s/a": "1", "s/b": "2", "c": "4"}
    assert [(rig.scratch / name).stat().st_mode & 0o7777 for name in ("d/empty", "d/s/a")] == [0o750, 0o604]


async def test_relative_paths_are_preserved_on_request(rig):
    write(rig.iwd, {"a/b/x": "1", "c/d/y": "2", "e/z": "3"})
    await rig.start(TransferInput=f"a/b/x, c/d/, {rig.iwd}/e/z", PreserveRelativePaths=True)
    assert contents(rig.scratch) == {"a/b/x": "1", "c/d/y": "2", "z": "3"}


async def test_a_preserved_path_may_not_climb_out_of_the_sandbox(rig):
    write(rig.root, {"up": "1"})
    before = (rig.root / "up").stat().st_ino, (rig.root / "up").stat().st_ctime_ns
    held = await failure(rig, TransferInput="../up", PreserveRelativePaths=True)
    assert (held.code, held.subcode) == (13, errno.EPERM)
    assert ((rig.root / "up").stat().st_ino, (rig.root / "up").stat().st_ctime_ns) == before


async def test_a_link_to_a_file_arrives_as_the_file(rig):
    write(rig.iwd, {"f": "1", "real/g": "2"})
    (rig.iwd / "real/inner").symlink_to("../f")
    (rig.iwd / "link").symlink_to("f")
    (rig.iwd / "folder").symlink_to("real")
    await rig.start(TransferInput="link, folder/")
    assert contents(rig.scratch) == {"link": "1", "g": "2", "inner": "1"}


@pytest.mark.parametrize("entry", ["d/link", "d"])
async def test_a_link_to_a_folder_holds_the_job(rig, entry):
    (rig.iwd / "d").mkdir()
    (rig.iwd / "d/link").symlink_to(".")
    held = await failure(rig, TransferInput=entry)
    assert (held.code, held.subcode) == (13, errno.EISDIR)


@pytest.mark.parametrize("attribute", ["TransferInput", "In", "Cmd"])
async def test_a_missing_input_holds_the_job_and_names_the_file_and_the_side(rig, attribute):
    held = await failure(rig, **{attribute: "gone"}, TransferExecutable=attribute == "Cmd")
    assert (held.code, held.subcode) == (13, 2)
    assert held.reason == (
        "Transfer input files failure at access point while sending files to execution point. "
        "Details: 1 total failures: first failure: "
        f"reading from file {rig.iwd}/gone: (errno 2) No such file or directory"
    )


async def test_a_missing_initial_directory_has_its_own_code(rig):
    held = await failure(rig, Iwd=str(rig.root / "gone"), TransferInput="a")
    assert (held.code, held.subcode) == (14, 2)


@pytest.mark.parametrize("entry", ["pipe", "/dev/zero", "a\0b"])
async def test_what_is_no_file_holds_the_job_without_hanging(rig, entry):
    os.mkfifo(rig.iwd / "pipe")
    held = await failure(rig, TransferInput=entry)
    assert (held.code, held.subcode) == (13, errno.EINVAL)


async def test_a_file_url_is_read_and_any_other_needs_a_plugin(rig):
    write(rig.root, {"a b": "1"})
    await rig.start(TransferInput=f"file://{rig.root}/a%20b, /dev/null")
    assert contents(rig.scratch) == {"a b": "1", "null": ""}
    held = await failure(rig, TransferInput="osdf:///data/a")
    assert held.code == 13
    assert "no plug-in can be run for osdf:///data/a" in held.reason


async def test_input_may_reach_its_size_limit_but_not_pass_it(rig):
    write(rig.iwd, {"a": bytes(1 << 20), "b": "1"})
    await rig.start(TransferInput="a", MaxTransferInputMB=1)
    held = await failure(rig, TransferInput="a, b", MaxTransferInputMB=1)
    assert (held.code, held.subcode) == (32, 0)
    assert "max_transfer_input_mb = 1" in held.reason


async def test_a_full_scratch_disk_holds_the_job(rig, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    write(rig.iwd, {"a": "1"})
    monkeypatch.setattr(os, "pwrite", full)
    held = await failure(rig, TransferInput="a")
    assert (held.code, held.subcode) == (13, errno.ENOSPC)
    assert "at execution point while receiving" in held.reason


@pytest.mark.parametrize("name", ["../outside/a", "{outside}/a", "link/a"])
async def test_input_is_never_written_outside_the_scratch_folder(rig, name):
    outside = rig.root / "outside"
    outside.mkdir()

    class Confused:
        def fetch_input(self, request):
            return each_of([FilePart(pieces=[Piece(name=name.format(outside=outside).encode())], last=True)])

    sandbox = rig.sandbox(rig.job(TransferInput="a"), Confused())
    (rig.scratch / "link").symlink_to(outside)
    with pytest.raises(TransferFailed):
        await sandbox.fetch_input()
    assert os.listdir(outside) == []


async def test_names_filled_in_at_match_time_are_used_on_both_sides(rig):
    write(rig.iwd, {"data.LINUX": "1"})
    queued = rig.job(TransferInput="data.$$(OpSys)", Out="out.$$(OpSys)")
    rig.sandbox(queued)
    matched = queued.copy()
    matched.update(expand_for_match(queued, ClassAd({"OpSys": "LINUX"}), 0))
    sandbox = Sandbox(rig.files, rig.attempt, matched, rig.scratch)
    await sandbox.fetch_input()
    sandbox.stdout.write_text((rig.scratch / "data.LINUX").read_text())
    await sandbox.store_output(SUCCESS)
    assert contents(rig.iwd) == {"data.LINUX": "1", "out.LINUX": "1"}
