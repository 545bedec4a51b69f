"""HTCondor's own JobEventLog reads what we write."""

from condorlet.proto.claims_pb2 import Exit, Interruption, Resumed, Suspended, Transfer, Usage
from support.schedd import job, with_schedd
from support.wheel import real

htcondor2 = real("htcondor2")


def read(schedd):
    return list(htcondor2.JobEventLog(str(schedd.work / "job.log")).events(stop_after=0))


@with_schedd()
async def test_every_kind_of_event_is_read_back_with_its_values(schedd):
    await schedd.submit(job("max_retries = 5", "request_memory = 2000", "max_materialize = 1"))
    await schedd.run()
    await schedd.sync(
        schedd.report(transfer=Transfer(finished=True)),
        schedd.report(usage=Usage(resident_kib=4096, image_kib=90000)),
        schedd.report(suspended=Suspended()),
        schedd.report(resumed=Resumed()),
    )
    await schedd.restart()
    await schedd.end(exited=Exit(signal=11))
    await schedd.run()
    await schedd.end(failed=Interruption(reason="too much", code=34, subcode=102))
    await schedd.act("RELEASE", 1)
    await schedd.run()
    schedd.incarnation, schedd.claims, schedd.attempts = 2, [], {}
    await schedd.sync()
    await schedd.run()
    await schedd.end(exited=Exit(code=0), usage=Usage(resident_kib=5 * 1024, user_cpu=3700))
    events = read(schedd)
    assert " ".join(f"{event.type:03}" for event in events) == schedd.events()
    assert (
        schedd.events()
        == "035 000 001 040 006 010 011 022 023 004 001 021 004 012 013 001 022 024 001 006 005 036"
    )
    requeued, held, done = events[9], events[13], events[-2]
    assert (events[2]["SlotName"], events[4]["MemoryUsage"]) == ("slot1_1@node1", 4)
    assert (requeued["TerminatedAndRequeued"], requeued["TerminatedBySignal"]) == (True, 11)
    assert (held["HoldReason"], held["HoldReasonCode"], held["HoldReasonSubCode"]) == ("too much", 34, 102)
    assert (done["ReturnValue"], done["RunRemoteUsage"]) == (0, "Usr 0 01:01:40, Sys 0 00:00:00")
    assert (done["MemoryUsage"], done["RequestMemory"], done["Memory"]) == (5, 2000, 2048)
    assert (done.cluster, done.proc, done.timestamp) == (1, 0, int(schedd.clock.now()))


@with_schedd()
async def test_a_users_text_cannot_forge_an_event(schedd):
    await schedd.submit(job("periodic_hold = Why =!= undefined", "periodic_hold_reason = Why"))
    await schedd.edit(1, Why='"a\n...\n005 (001.000.000) 2026-01-01 00:00:00 Job terminated."')
    await schedd.act("REMOVE", 1)
    assert [int(event.type) for event in read(schedd)] == [0, 12, 9]
