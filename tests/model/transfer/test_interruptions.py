"""Transfers that are cut off, repeated, outlived or large."""

import asyncio
import errno
import filecmp
import os
import random
import subprocess
import sys
import threading
import tracemalloc

import pytest

from condorlet.model.transfer import disk
from condorlet.proto.internal.files_pb2 import FilePart, Piece, StorePart
from condorlet.runtime.rpc.callers import THE_POOL, calling_as
from condorlet.runtime.rpc.errors import Refused, Unavailable
from condorlet.runtime.rpc.streams import each_of
from condorlet.schedd.files import service
from condorlet.startd.files import TransferFailed, calls
from support.transfer import SUCCESS, Watched, contents, until, write

THREE_PARTS = {"a": "new", "b": "x" * (5 << 19)}


async def finished_job(rig, on_part=None, **attributes):
    """Its files are yet to be stored."""
    write(rig.iwd, {"a": "old"})
    files = Watched(rig.files, on_part)
    sandbox = rig.sandbox(rig.job(**attributes), files)
    await sandbox.fetch_input()
    write(rig.scratch, THREE_PARTS)
    return sandbox, files


async def test_nothing_appears_before_all_has_arrived_and_a_cancelled_store_leaves_nothing(rig):
    async def stall(count):
        if count == 2:
            await asyncio.Future()

    sandbox, _ = await finished_job(rig, stall)
    storing = asyncio.create_task(sandbox.store_output(SUCCESS))
    await until(lambda: len(list(rig.iwd.glob(".condorlet-*"))) == 2)
    assert (rig.iwd / "a").read_text() == "old"
    storing.cancel()
    await asyncio.wait([storing])
    await until(lambda: not rig.leftovers())
    assert contents(rig.iwd) == {"a": "old"}


async def test_a_stream_that_ends_early_delivers_nothing_and_a_whole_one_may_be_repeated(rig):
    sandbox, files = await finished_job(rig)
    await sandbox.store_output(SUCCESS)
    write(rig.iwd, {"a": "old"})
    with pytest.raises(Unavailable):
        await rig.files.store_output(each_of(files.parts[:-1]))
    assert (rig.iwd / "a").read_text() == "old"
    await asyncio.gather(*(rig.files.store_output(each_of(files.parts)) for _ in range(2)))
    assert contents(rig.iwd) == THREE_PARTS


@pytest.mark.parametrize("when", [0, 1, 2])
@pytest.mark.parametrize("exit", [SUCCESS, None])
async def test_an_attempt_that_is_or_goes_stale_writes_nothing(rig, when, exit):
    async def go_stale(count):
        if count == when:
            await until(lambda: not when or rig.leftovers())
            rig.live.clear()

    sandbox, _ = await finished_job(rig, go_stale, WhenToTransferOutput="ON_EXIT_OR_EVICT")
    with pytest.raises(TransferFailed, match="attempt 1 is over"):
        await sandbox.store_output(exit)
    assert (contents(rig.iwd), contents(rig.spool)) == ({"a": "old"}, {})


async def test_an_attempt_that_goes_stale_while_its_last_part_is_synced_writes_nothing(rig, monkeypatch):
    monkeypatch.setattr(disk, "sync", lambda path: rig.live.clear())
    with pytest.raises(TransferFailed, match="is over"):
        await rig.run_job({"a": "1"})
    assert contents(rig.iwd) == {}


@pytest.mark.parametrize("rig", ["grpc"], indirect=True)
async def test_an_upload_that_is_refused_halfway_is_never_taken_for_a_fault_of_the_schedd(rig):
    message = StorePart(part=FilePart(pieces=[Piece(data=bytes(1 << 20))]))
    for _ in range(150):
        with pytest.raises((Refused, Unavailable)):
            await rig.files.store_output(each_of([message] * 100))


async def test_a_stale_attempt_streams_nothing(rig):
    sandbox = await rig.start(Out="o", StreamOut=True)
    sandbox.stdout.write_text("late")
    rig.live.clear()
    await sandbox.store_output(None)
    assert contents(rig.iwd) == {"o": ""}


async def test_a_file_that_shrinks_as_it_is_sent_is_not_delivered(rig):
    async def shrink(count):
        os.truncate(rig.scratch / "b", 0)

    sandbox, _ = await finished_job(rig, shrink)
    with pytest.raises(TransferFailed, match="shrank") as caught:
        await sandbox.store_output(SUCCESS)
    assert (caught.value.subcode, contents(rig.iwd)) == (errno.EIO, {"a": "new"})


@pytest.mark.parametrize("rig", ["grpc"], indirect=True)
async def test_a_store_waits_out_a_schedd_that_restarts_under_it(rig):
    async def stop(count):
        if count == 1 and files.calls == ["store"]:
            await until(rig.leftovers)
            await rig.stop_schedd()

    sandbox, files = await finished_job(rig, stop)
    storing = asyncio.create_task(sandbox.store_output(SUCCESS))
    await until(lambda: len(files.calls) >= 3)
    await rig.start_schedd()
    await storing
    assert (contents(rig.iwd), sandbox.bytes_out) == (THREE_PARTS, 3 + (5 << 19))


@pytest.mark.parametrize("trouble", ["error", "early end", "silence"])
async def test_a_fetch_that_is_cut_off_is_made_again(rig, monkeypatch, trouble):
    class Flaky:
        failed = False
        progress = staticmethod(rig.files.progress)

        async def fetch_input(self, request):
            async for part in rig.files.fetch_input(request):
                yield part
                if not self.failed:
                    self.failed = True
                    if trouble == "error":
                        raise Unavailable("gone")
                    if trouble == "silence":
                        await asyncio.Future()
                    return

    monkeypatch.setattr(calls, "STALL_TIMEOUT", 0.1)
    write(rig.iwd, THREE_PARTS)
    sandbox = rig.sandbox(rig.job(TransferInput="a, b"), Flaky())
    await sandbox.fetch_input()
    assert (contents(rig.scratch), sandbox.bytes_in) == (THREE_PARTS, 3 + (5 << 19))


async def test_the_schedd_gives_up_a_sender_that_has_gone_quiet(rig, monkeypatch):
    sandbox, files = await finished_job(rig)
    await sandbox.store_output(SUCCESS)

    async def stalled():
        yield files.parts[0]
        await asyncio.Future()

    monkeypatch.setattr(service, "SILENCE", 0.05)
    with calling_as(THE_POOL), pytest.raises(Unavailable):
        await rig.service.store_output(stalled())


CRASH = """
import asyncio, os, pathlib, sys
from condorlet.classad import ClassAd
from condorlet.proto.internal.files_pb2 import FilePart, Piece, StorePart
from condorlet.runtime.rpc.callers import THE_POOL, call_always_as
from condorlet.schedd.files import FileService

async def parts():
    yield StorePart(checkpoint=int(sys.argv[1]), part=FilePart(pieces=[Piece(name=b"a", data=b"new")]))
    os._exit(9)

call_always_as(THE_POOL)
job = ClassAd({"Iwd": os.path.abspath("iwd")})
asyncio.run(FileService(pathlib.Path("spool").absolute(), lambda attempt: job).store_output(parts()))
"""


@pytest.mark.parametrize("rig", ["direct"], indirect=True)
@pytest.mark.parametrize("checkpoint", ["0", "1"])
async def test_a_restarted_schedd_removes_what_its_crash_left_and_nothing_else(rig, checkpoint):
    write(rig.iwd, {"a": "old", ".condorlet": "the user's"})
    assert subprocess.run([sys.executable, "-c", CRASH, checkpoint], cwd=rig.root).returncode == 9
    assert rig.leftovers()
    await rig.start_schedd()
    assert contents(rig.root) == {"iwd/a": "old", "iwd/.condorlet": "the user's"}


async def test_a_large_file_passes_both_ways_in_bounded_memory(rig):
    block = random.Random(1).randbytes((1 << 20) + 1)
    with (rig.iwd / "big").open("wb") as file:
        file.writelines([block] * 48)
    tracemalloc.start()
    try:
        await rig.run_job({}, TransferInput="big", TransferOutput="big", TransferOutputRemaps="big = back")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert filecmp.cmp(rig.iwd / "big", rig.iwd / "back", shallow=False)
    assert peak < 16 << 20


async def test_a_slow_disk_holds_the_sender_back_and_stalls_no_other_job(rig, monkeypatch):
    entered, release, write_all = threading.Event(), threading.Event(), disk.write_all

    def slow(descriptor, data, offset):
        if len(data) > 1000:
            entered.set()
            release.wait(60)
        write_all(descriptor, data, offset)

    monkeypatch.setattr(disk, "write_all", slow)
    files, job = Watched(rig.files), rig.job()
    sandbox = rig.sandbox(job, files)
    await sandbox.fetch_input()
    with (rig.scratch / "big").open("wb") as file:
        file.truncate(256 << 20)
    storing = asyncio.create_task(sandbox.store_output(SUCCESS))
    try:
        await until(entered.is_set)
        for proc in range(10):
            await rig.run_job({"small": str(proc)}, ProcId=proc)
        assert (rig.iwd / "small").read_text() == "9"
        assert len(files.parts) < 32
    finally:
        release.set()
    with pytest.raises(TransferFailed, match="is over"):
        await storing
