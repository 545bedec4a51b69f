"""What comes back from the sandbox, and where it lands."""

import errno
import os

import pytest

from condorlet.proto.claims_pb2 import Exit
from condorlet.proto.internal.files_pb2 import Caller, FilePart, Piece, StorePart
from condorlet.runtime.rpc.streams import each_of
from condorlet.startd.files import TransferFailed
from support.transfer import SUCCESS, Watched, contents, write

STANDARD = {"_condor_stdout": "out", "_condor_stderr": "err"}


async def failure(rig, makes, **attributes):
    with pytest.raises(TransferFailed) as caught:
        await rig.run_job(makes, **attributes)
    return caught.value


async def test_by_default_new_and_changed_top_level_files_come_back(rig):
    write(rig.iwd, {"in/same": "1", "in/changed": "1", "in/run": "1"})
    sandbox = await rig.start(
        TransferInput="in/", Cmd="in/run", TransferExecutable=True, UserLog="/x/job.log"
    )
    write(rig.scratch, dict.fromkeys(["changed", "run", ".new", "d/deep", ".job.ad", "job.log"], "2"))
    for name, target in {"link": "d/deep", "folder_link": "d", "dangling": "nowhere"}.items():
        (rig.scratch / name).symlink_to(target)
    os.mkfifo(rig.scratch / "pipe")
    await sandbox.store_output(SUCCESS)
    assert sorted(os.listdir(rig.iwd)) == [".new", "changed", "in", "link"]
    assert contents(rig.iwd)["link"] == "2"


async def test_only_listed_files_come_back_with_their_modes(rig):
    sandbox = await rig.start(TransferOutput="a/b/x, c/, e/f, empty")
    write(rig.scratch, {"a/b/x": "1", "c/d/y": "2", "e/f/z": "3", "junk": "4"})
    (rig.scratch / "empty").mkdir(0o750)
    (rig.scratch / "a/b/x").chmod(0o4751)
    await sandbox.store_output(SUCCESS)
    assert contents(rig.iwd) == {"x": "1", "d/y": "2", "f/z": "3"}
    assert [(rig.iwd / name).stat().st_mode & 0o7777 for name in ("empty", "x")] == [0o750, 0o751]


async def test_an_empty_list_brings_back_standard_output_alone(rig):
    await rig.run_job(STANDARD | {"a": "1"}, TransferOutput="", Out="logs/o", Err="e")
    assert contents(rig.iwd) == {"logs/o": "out", "e": "err"}


async def test_listing_the_whole_sandbox_leaves_the_pools_files_out(rig):
    await rig.run_job(STANDARD | {"d/a": "1", ".job.ad": ""}, TransferOutput=".", Out="o")
    assert contents(rig.iwd) == {"o": "out", "d/a": "1"}


async def test_relative_paths_are_preserved_on_request(rig):
    await rig.run_job({"p/q/x": "1", "r/s/y": "2"}, TransferOutput="p/q/x, r/s/", PreserveRelativePaths=True)
    assert contents(rig.iwd) == {"p/q/x": "1", "r/s/y": "2"}


async def test_remaps_move_files_and_folders_and_make_the_folders_they_need(rig):
    remaps = rf"d = k/dd; a\;b = {rig.iwd}/n/e/w; junk = /dev/null; u = file://{rig.iwd}/url; o = k/o"
    makes = STANDARD | {"d/s/x": "1", "a;b": "2", "junk": "3", "u": "4"}
    await rig.run_job(makes, TransferOutput="d, a;b, junk, u", TransferOutputRemaps=remaps, Out="o")
    assert contents(rig.iwd) == {"k/dd/s/x": "1", "n/e/w": "2", "url": "4", "k/o": "out"}
    assert not os.path.isfile("/dev/null")


async def test_output_and_error_that_name_one_file_share_it(rig):
    sandbox = await rig.run_job({"_condor_stdout": "both"}, Out="o", Err=f"{rig.iwd}/./o")
    assert sandbox.stdout == sandbox.stderr
    assert contents(rig.iwd) == {"o": "both"}


async def test_standard_output_that_is_not_transferred_is_an_ordinary_file_of_the_sandbox(rig):
    sandbox = await rig.run_job({"o": "1"}, Out="logs/o", TransferOut=False, TransferOutput="")
    assert (sandbox.stdout, contents(rig.iwd)) == (rig.scratch / "o", {})


async def test_odd_names_survive_both_ways(rig):
    names = dict.fromkeys((" a b ", "new\nline", os.fsdecode(b"\xff\xfe"), "é,;=*", "n" * 255), "1")
    write(rig.iwd / "in", names)
    await rig.run_job({}, TransferInput="in", TransferOutput="in", TransferOutputRemaps="in = out\udcff")
    assert contents(rig.iwd / "out\udcff") == names


async def test_a_hold_reason_is_one_printable_line(rig):
    held = await failure(rig, {}, TransferOutput="a\nb\udcff")
    assert "/a\\nb\udcff: (errno 2)" in held.reason


@pytest.mark.parametrize("exit", [SUCCESS, Exit(signal=9)])
async def test_a_missing_output_holds_the_job_and_the_rest_comes_back(rig, exit):
    held = await failure(rig, STANDARD | {"a": "1", "b": "2"}, exit=exit, TransferOutput="a, no, b", Out="o")
    assert (held.code, held.subcode) == (12, 2)
    assert held.reason == (
        "Transfer output files failure at execution point while sending files to access point. "
        "Details: 1 total failures: first failure: "
        f"reading from file {rig.scratch}/no: (errno 2) No such file or directory"
    )
    assert contents(rig.iwd) == {"a": "1", "b": "2", "o": "out"}


@pytest.mark.parametrize(
    ("exit", "back"), [(Exit(code=3), {"a", "o"}), (Exit(code=0), {"o"}), (Exit(signal=3), {"o"})]
)
async def test_on_success_keeps_a_failed_jobs_files_back(rig, exit, back):
    await rig.run_job(
        STANDARD | {"a": "1"}, exit, WhenToTransferOutput="ON_SUCCESS", JobSuccessExitCode=3, Out="o"
    )
    assert contents(rig.iwd).keys() == back


async def test_on_success_without_a_success_code_is_on_exit(rig):
    await rig.run_job({"a": "1"}, Exit(code=1), WhenToTransferOutput="ON_SUCCESS")
    assert contents(rig.iwd) == {"a": "1"}


async def test_a_file_past_the_size_limit_stays_back_and_holds_the_job(rig):
    held = await failure(rig, {"a": "1", "big": bytes(1 << 20), "z": "2"}, MaxTransferOutputMB=1)
    assert (held.code, held.subcode, contents(rig.iwd)) == (33, 0, {"a": "1", "z": "2"})


@pytest.mark.parametrize(
    ("target", "subcode"),
    [
        ("folder", errno.EISDIR),
        ("new/", errno.EISDIR),
        ("file/a", errno.ENOTDIR),
        ("pipe", errno.EINVAL),
        ("n" * 300, errno.ENAMETOOLONG),
        ("file://elsewhere/a", errno.EPROTONOSUPPORT),
    ],
)
async def test_a_place_that_cannot_take_a_file_holds_the_job_and_the_rest_comes_back(rig, target, subcode):
    write(rig.iwd, {"file": "old", "folder/f": "old"})
    os.mkfifo(rig.iwd / "pipe")
    held = await failure(rig, {"a": "1", "b": "2"}, TransferOutputRemaps=f"a = {target}")
    assert (held.code, held.subcode) == (12, subcode)
    assert "at access point while receiving" in held.reason
    assert target in held.reason
    assert contents(rig.iwd) == {"file": "old", "folder/f": "old", "b": "2"}


@pytest.mark.parametrize("call", ["pwrite", "fsync", "rename"])
@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EROFS])
async def test_a_full_or_read_only_disk_holds_the_job_and_keeps_the_old_file(rig, monkeypatch, call, number):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    write(rig.iwd, {"a": "old"})
    monkeypatch.setattr(os, call, fail)
    held = await failure(rig, {"a": bytes(3 << 19)})
    assert (held.code, held.subcode, contents(rig.iwd)) == (12, number, {"a": "old"})
    assert f"writing to file {rig.iwd}/a:" in held.reason


async def test_links_that_the_submit_file_names_are_followed(rig):
    write(rig.root, {"far/o": "old"})
    (rig.iwd / "o").symlink_to("../far/o")
    (rig.iwd / "results").symlink_to("../far")
    await rig.run_job(STANDARD | {"results/a": "1"}, Out="o", TransferOutput="results")
    assert contents(rig.root / "far") == {"o": "out", "a": "1"}


@pytest.mark.parametrize("checkpoint", [0, 1])
@pytest.mark.parametrize("name", ["../a", "d/../../../../a", "{root}/a"])
async def test_a_sender_cannot_claim_a_place_outside(rig, name, checkpoint):
    rig.sandbox(rig.job(TransferOutput="d"))
    part = FilePart(pieces=[Piece(name=name.format(root=rig.root).encode(), data=b"1")], last=True)
    message = StorePart(caller=Caller(attempt=rig.attempt), checkpoint=checkpoint, part=part)
    reply = await rig.files.store_output(each_of([message]))
    assert (reply.failure.subcode, contents(rig.root)) == (errno.EPERM, {})


async def test_an_edit_of_the_output_list_counts_while_the_job_runs(rig):
    sandbox = await rig.start(TransferOutput="a")
    write(rig.scratch, {"a": "1", "b": "2"})
    rig.live[rig.attempt]["TransferOutput"] = "b"
    await sandbox.store_output(SUCCESS)
    assert contents(rig.iwd) == {"b": "2"}


async def test_many_small_files_travel_in_few_messages(rig):
    files = Watched(rig.files)
    sandbox = rig.sandbox(rig.job(), files)
    await sandbox.fetch_input()
    made = {f"f{n}": "x" * (n % 50 == 0) for n in range(600)}
    write(rig.scratch, made)
    await sandbox.store_output(SUCCESS)
    assert (contents(rig.iwd), len(files.parts)) == (made, 3)
