"""Checkpoints, eviction, and streamed output."""

import asyncio
import errno
import os

import pytest

from condorlet.proto.internal.files_pb2 import Caller
from condorlet.runtime.rpc.streams import each_of
from condorlet.startd.files import TransferFailed
from support.transfer import SUCCESS, Watched, contents, until, write

CHECKPOINTING = {"SuccessCheckpointExitCode": 85, "WantFTOnCheckpoint": True, "Out": "o"}
EVICTING = {"WhenToTransferOutput": "ON_EXIT_OR_EVICT", "Out": "o"}
STREAMING = {"Out": "o", "StreamOut": True}


def say(sandbox, text):
    with sandbox.stdout.open("a") as file:
        file.write(text)


async def test_the_next_attempt_starts_from_the_last_checkpoint_and_its_output_carries_on(rig):
    write(rig.iwd, {"in/state": "0", "in/data": "d"})
    job = CHECKPOINTING | {"TransferInput": "in/", "TransferCheckpoint": "state, d"}
    first = await rig.start(**job)
    write(rig.scratch, {"state": "1", "d/old": "1", "other": "1"})
    await first.store_checkpoint()
    (rig.scratch / "d/old").rename(rig.scratch / "d/new")
    say(first, "kept ")
    await first.store_checkpoint()
    say(first, "lost ")
    await first.store_output(None)
    saved = {"state": "1", "d/new": "1", "_condor_stdout": "kept "}
    assert contents(rig.spool) == {f"checkpoints/7.3/2/{name}": text for name, text in saved.items()}
    assert os.listdir(rig.iwd) == ["in"]

    await rig.stop_schedd()
    await rig.start_schedd()
    second = await rig.start(**job)
    assert contents(rig.scratch) == saved | {"data": "d"}
    say(second, "more")
    await second.store_output(SUCCESS)
    assert contents(rig.iwd) == {"in/state": "0", "in/data": "d", "state": "1", "o": "kept more"}


async def test_restored_files_stay_in_later_checkpoints_though_unchanged(rig):
    for name in "abc":
        sandbox = await rig.start(**CHECKPOINTING)
        write(rig.scratch, {name: "1"})
        await sandbox.store_checkpoint()
    assert contents(rig.spool / "checkpoints/7.3/3").keys() == set("abc")


async def test_a_checkpoint_that_fails_leaves_the_one_before(rig):
    sandbox = await rig.start(**CHECKPOINTING, TransferCheckpoint="a, b")
    write(rig.scratch, {"a": "1", "b": "1"})
    await sandbox.store_checkpoint()
    write(rig.scratch, {"a": "2"})
    (rig.scratch / "b").unlink()
    with pytest.raises(TransferFailed, match=r"/b: \(errno 2") as caught:
        await sandbox.store_checkpoint()
    assert (caught.value.code, caught.value.subcode) == (36, -1)
    await rig.start(**CHECKPOINTING)
    assert contents(rig.scratch) == {"a": "1", "b": "1"}


async def test_a_late_repeat_of_a_checkpoint_does_not_replace_a_newer_one(rig):
    files = Watched(rig.files)
    sandbox = rig.sandbox(rig.job(**CHECKPOINTING), files)
    await sandbox.fetch_input()
    for text in "12":
        write(rig.scratch, {"a": text})
        await sandbox.store_checkpoint()
    await rig.files.store_output(each_of(files.parts[:1]))
    assert list(contents(rig.spool).values()) == ["2"]


@pytest.mark.parametrize(("erase", "carried"), [(True, {}), (False, {"_condor_stdout": "1"})])
async def test_on_exit_or_evict_saves_output_in_the_spool(rig, erase, carried):
    await rig.run_job({"a": "1", "_condor_stdout": "1"}, None, **EVICTING, EraseOutputAndErrorOnRestart=erase)
    await rig.start(**EVICTING)
    assert (contents(rig.iwd), contents(rig.scratch)) == ({}, {"a": "1"} | carried)


async def test_on_exit_or_evict_holds_a_job_whose_output_is_missing(rig):
    with pytest.raises(TransferFailed) as caught:
        await rig.run_job({}, None, **EVICTING, TransferOutput="a")
    assert (caught.value.code, caught.value.subcode) == (12, 2)


async def test_an_eviction_before_the_input_has_arrived_keeps_the_checkpoint(rig):
    await rig.run_job({"a": "1"}, None, **EVICTING)
    await rig.sandbox(rig.job(**EVICTING)).store_output(None)
    assert list(contents(rig.spool).values()) == ["1"]


async def test_on_exit_sends_nothing_after_an_eviction(rig):
    await rig.run_job({"a": "1", "_condor_stdout": "1"}, None, Out="o")
    assert contents(rig.iwd) == contents(rig.spool) == {}


async def test_a_checkpoint_goes_when_its_job_leaves_the_queue(rig):
    for proc in range(3):
        await rig.run_job({"a": "1"}, None, **EVICTING, ProcId=proc)
    rig.service.forget(7, 0)
    await until(lambda: not (rig.spool / "checkpoints/7.0").exists())
    rig.service.recover(lambda cluster, proc: proc == 2)
    assert os.listdir(rig.spool / "checkpoints") == ["7.2"]


async def test_streamed_output_appears_while_the_job_runs(rig):
    write(rig.iwd, {"o": "from an earlier run"})
    sandbox = await rig.start(**STREAMING, Err="e")
    streaming = asyncio.create_task(sandbox.stream_output())
    say(sandbox, "one ")
    sandbox.stderr.write_text("err")
    await until(lambda: contents(rig.iwd) == {"o": "one "})
    streaming.cancel()
    say(sandbox, "x" * (2 << 20))
    await sandbox.store_output(SUCCESS)
    assert contents(rig.iwd) == {"o": "one " + "x" * (2 << 20), "e": "err"}
    assert sandbox.bytes_out == (2 << 20) + 7


@pytest.mark.parametrize(("checkpoint", "expected"), [(True, "1 2 3"), (False, "3")])
async def test_streamed_output_carries_on_only_from_a_checkpoint(rig, checkpoint, expected):
    first = await rig.start(**CHECKPOINTING | STREAMING)
    say(first, "1 ")
    if checkpoint:
        await first.store_checkpoint()
    say(first, "2 ")
    await first.store_output(None)
    await rig.run_job({"_condor_stdout": "3"}, **CHECKPOINTING | STREAMING)
    assert contents(rig.iwd) == {"o": expected}


async def test_a_late_repeat_of_the_fetch_does_not_erase_streamed_output(rig):
    await rig.run_job({"_condor_stdout": "1"}, **STREAMING)
    assert [part.last async for part in rig.files.fetch_input(Caller(attempt=rig.attempt))] == [True]
    assert contents(rig.iwd) == {"o": "1"}


@pytest.mark.parametrize("emptied", ["iwd/o", "scratch1/_condor_stdout"])
async def test_streaming_loses_nothing_when_either_file_is_emptied(rig, emptied):
    sandbox = await rig.start(**CHECKPOINTING | STREAMING)
    say(sandbox, "first ")
    await sandbox.store_checkpoint()
    (rig.root / emptied).write_text("")
    say(sandbox, "2")
    await sandbox.store_output(SUCCESS)
    assert contents(rig.iwd) == {"o": "first 2"}


@pytest.mark.parametrize("path", ["gone/o", "pipe"])
async def test_a_stream_that_cannot_be_opened_holds_the_job_before_it_runs(rig, path):
    os.mkfifo(rig.iwd / "pipe")
    with pytest.raises(TransferFailed, match=path) as caught:
        await rig.start(Out=path, StreamOut=True)
    assert (caught.value.code, caught.value.subcode) == (9, 0)


async def test_a_stream_that_breaks_holds_the_job_and_the_rest_comes_back(rig):
    sandbox = await rig.start(**STREAMING)
    (rig.iwd / "o").unlink()
    (rig.iwd / "o").mkdir()
    write(rig.scratch, {"a": "1"})
    with pytest.raises(TransferFailed) as caught:
        await sandbox.store_output(SUCCESS)
    assert (caught.value.code, caught.value.subcode, contents(rig.iwd)) == (12, errno.EISDIR, {"a": "1"})
