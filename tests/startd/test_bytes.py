"""Bytes that are not UTF-8 reach the job, and come back from the node, as they were."""

import os

from condorlet.proto.common_pb2 import JobId
from condorlet.proto.startd_pb2 import DrainRequest, TailRequest
from condorlet.proto.text import from_field, to_field
from support.startd import on_node, until

RAW = b"caf\xe9-\xc3\xbc"
"""A Latin-1 letter and a UTF-8 one."""
TEXT = os.fsdecode(RAW)


@on_node(real=True)
async def test_they_reach_a_jobs_arguments_environment_folder_and_ad(rig):
    (home := rig.folder / TEXT).mkdir()
    script = 'printf "%s\\n" "$1" "$WORD" "${PWD##*/}"; grep -a ^Note "$_CONDOR_JOB_AD"'
    job = {"Arguments": TEXT, "Environment": f"WORD={TEXT}", "Iwd": str(home), "Out": TEXT, "Note": TEXT}
    await (await rig.script(script, **job)).ended()
    assert (home / TEXT).read_bytes().splitlines() == [RAW, RAW, RAW, b'Note = "%b"' % RAW]


@on_node(real=True)
async def test_they_come_back_in_the_reason_that_a_job_cannot_start(rig):
    ended = await (await rig.start(Cmd=f"/no/{TEXT}")).ended()
    assert f"Failed to execute '/no/{TEXT}'" in from_field(ended.failed.reason)


@on_node(real=True)
async def test_they_name_a_file_for_tail(rig):
    run = await rig.script('echo note >"$TMPDIR/$1"; touch ready; exec sleep 600', Arguments=TEXT)
    await until((rig.folder / "ready").exists)
    request = TailRequest(job=JobId(cluster=1, proc=run.number), file=to_field(TEXT), max_bytes=9)
    assert (await rig.startd.tail(request)).data == b"note\n"


@on_node()
async def test_they_stay_in_the_reason_for_a_drain(rig):
    run = await rig.start()
    await rig.startd.drain(DrainRequest(speed=DrainRequest.FAST, reason=to_field(TEXT)))
    assert (await run.ended()).evicted.reason == "Startd was draining"
    assert (await rig.shows("slot1", "Draining")).string("DrainReason") == TEXT
