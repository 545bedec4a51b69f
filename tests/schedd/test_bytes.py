"""Reasons keep the bytes that their authors wrote, although a message's string holds only UTF-8."""

import os

from hypothesis import given
from hypothesis import strategies as st

from condorlet.lang.text import as_bytes
from condorlet.model.story import tell
from condorlet.proto.schedd_pb2 import ActRequest, JobEvent, Selection
from condorlet.proto.text import from_field, to_field
from support.schedd import job, with_schedd

PIECES = [b"\\", b"u", b"dce9", b"005c", b"d800", b"\xe9", b"\xff", "é".encode(), b"a"]


@given(st.lists(st.sampled_from(PIECES)).map(b"".join))
def test_any_bytes_cross_a_string_field_unchanged(data):
    event = JobEvent(reason=to_field(os.fsdecode(data)))
    assert as_bytes(from_field(JobEvent.FromString(event.SerializeToString()).reason)) == data


def test_half_of_a_utf16_pair_is_written_as_an_escape():
    assert as_bytes("\ud83d\udce9") == b"\\ud83d\xe9"


@with_schedd()
async def test_a_reason_reaches_the_ad_the_story_and_the_log_also_after_a_restart(schedd):
    await schedd.submit(job('periodic_hold = NumHolds =!= 1\nperiodic_hold_reason = "caf\udce9\u2028"'))
    assert await schedd.values("HoldReason") == ["caf\udce9\u2028"]
    request = ActRequest(
        action="RELEASE", selection=Selection(clusters=[1]), reason=to_field("\udcfc \\udcfc")
    )
    assert [page async for page in schedd.schedd.act(request)]
    await schedd.restart()
    reasons = [event.reason for event in tell(await schedd.story(1)).events[1:]]
    assert (
        reasons
        == await schedd.values("LastHoldReason ReleaseReason")
        == ["caf\udce9\u2028", "\udcfc \\udcfc"]
    )
    log = (schedd.work / "job.log").read_bytes()
    assert b"\tcaf\xe9\xe2\x80\xa8\n" in log and b"\t\xfc \\udcfc\n" in log
