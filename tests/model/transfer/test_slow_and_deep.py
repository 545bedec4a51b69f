"""Transfers on slow disks, and of folders that are nested past Python's limit on recursion."""

import asyncio
import os
import sys
import threading
from types import SimpleNamespace

import pytest

from condorlet.model.transfer import disk, packing
from condorlet.model.transfer.plan import Source
from condorlet.schedd.files import FileService
from condorlet.startd.files import calls
from support.transfer import SUCCESS, Watched, contents, until, write

FILES = {f"d/{number}": "x" for number in range(3)}
DEPTH = 250


@pytest.mark.parametrize("way", ["fetch", "store"])
@pytest.mark.parametrize(("module", "step"), [(packing, "open_plain"), (disk, "write_all")])
async def test_a_transfer_is_not_begun_again_while_either_disk_is_at_work(
    rig, monkeypatch, way, module, step
):
    """The startd's time passes only while the disk is busy: then by a whole patience at each look."""
    usual, busy, done, now = getattr(module, step), threading.Event(), threading.Event(), [0.0]

    def slow(*arguments):
        busy.set()
        done.wait(60)
        return usual(*arguments)

    async def sleep(seconds):
        await asyncio.sleep(0.001)
        now[0] += seconds * (busy.is_set() and now[0] < 3 * calls.STALL_TIMEOUT)

    files = Watched(rig.files)
    sandbox = rig.sandbox(rig.job(TransferInput="d" * (way == "fetch"), TransferOutput="d"), files)
    if way == "store":
        await sandbox.fetch_input()
    write(rig.iwd if way == "fetch" else rig.scratch, FILES)
    monkeypatch.setattr(module, step, slow)
    monkeypatch.setattr(calls, "liveness_time", lambda: now[0])
    monkeypatch.setattr(calls, "asyncio", SimpleNamespace(**vars(asyncio) | {"sleep": sleep}))
    transfer = asyncio.create_task(sandbox.fetch_input() if way == "fetch" else sandbox.store_output(SUCCESS))
    try:
        await until(lambda: now[0] >= 3 * calls.STALL_TIMEOUT and not files.asking)
    finally:
        done.set()
    await transfer
    assert (files.calls, contents(rig.scratch if way == "fetch" else rig.iwd)) == ([way], FILES)


def test_a_slow_reader_sends_what_it_has_so_that_the_receiver_does_not_give_up(tmp_path, monkeypatch):
    write(tmp_path, FILES)
    monkeypatch.setattr(packing, "PART_SECONDS", -1.0)
    parts = packing.pack([Source(str(tmp_path / "d"), "d")], None, keep_going=False)
    assert [len(part.pieces) for part in parts] == [1, 1, 1, 1]


def make_deep(top, text):
    path = str(top)
    for _ in range(DEPTH):
        os.makedirs(path := f"{path}/d", exist_ok=True)
    write(top, {"d/" * DEPTH + "f": text})


@pytest.fixture
def deep(rig, monkeypatch):
    """The file at the bottom, from the top. A lower limit on recursion spares the test a deeper tree."""
    usual = sys.getrecursionlimit()
    sys.setrecursionlimit(DEPTH - 50)
    monkeypatch.setattr(disk, "sync", lambda path: None)
    rig.leftovers = lambda: [*rig.iwd.glob(".condorlet-*"), *rig.spool.glob("unfinished/*")]
    yield "d/" * DEPTH + "f"
    sys.setrecursionlimit(usual)


@pytest.mark.parametrize("rig", ["direct"], indirect=True)
async def test_a_deep_folder_travels_both_ways_and_as_a_checkpoint(rig, deep):
    make_deep(rig.iwd, "in")
    sandbox = await rig.start(TransferInput="d", TransferOutput="d", TransferOutputRemaps="d = x/d")
    await sandbox.store_checkpoint()
    await sandbox.store_output(SUCCESS)
    assert (rig.iwd / "x" / deep).read_text() == "in"
    assert (rig.spool / "checkpoints/7.3/1" / deep).exists()
    FileService(rig.spool, rig.live.get).recover(lambda cluster, proc: False)
    assert os.listdir(rig.spool / "checkpoints") == []


@pytest.mark.parametrize("rig", ["direct"], indirect=True)
async def test_the_spool_merges_and_removes_deep_output(rig, deep):
    rig.service.spool.adopt_input(7, rig.root / "none")
    for text in ("first", "second"):
        sandbox = await rig.start(JobIsSpooled=True, TransferOutput="d", WantFTOnCheckpoint=True)
        make_deep(rig.scratch, text)
        await sandbox.store_output(SUCCESS)
    assert (rig.spool / "jobs/7/3" / deep).read_text() == "second"
    rig.service.spool.drop_cluster(7)
    assert os.listdir(rig.spool / "jobs") == []
