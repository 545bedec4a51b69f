"""HTCondor's own JobEventLog reads what we write."""

from condorlet.classad import parse
from condorlet.proto.claims_pb2 import Exit, Interruption, Resumed, Started, Suspended, Transfer, Usage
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


@with_schedd()
async def test_the_table_of_resources_is_laid_out_as_htcondors(schedd):
    await schedd.submit(job("request_memory = 128", "request_disk = 1024"))
    await schedd.run()
    await schedd.advance(7)
    await schedd.end(exited=Exit(code=0), usage=Usage(resident_kib=3612, disk_kib=900, cpus=0.01))
    assert schedd.read("job.log")[-7:] == [
        "\tPartitionable Resources :    Usage  Request Allocated ",
        "\t   Cpus                 :     0.01        1         1 ",
        "\t   Disk (KB)            :   900        1024   1048576 ",
        "\t   Memory (MB)          :     4         128      2048 ",
        "\t   TimeExecute (s)      :     7                       ",
        "\t   TimeSlotBusy (s)     :     7                       ",
        "...",
    ]


@with_schedd()
async def test_chosen_attributes_follow_each_event_as_the_shadow_sees_them(schedd):
    names = "job_ad_information_attrs = Sample, Sum List,Absent, JobStatus, RemoteHost"
    await schedd.submit(job(names, '+Sample = "b7"', "+Sum = 1 + 2", "+List = {1}"))
    await schedd.edit(1, Sample='"a\n...\n005 (001.000.000) 2026-01-01 00:00:00 Job terminated."')
    await schedd.run()
    await schedd.exit(3)
    events = read(schedd)
    assert [int(event.type) for event in events] == [0, 28, 1, 28, 5, 28]
    assert (events[1]["Sample"], events[1]["Sum"], "List" in events[1]) == ("b7", 3, False)
    wanted = {"JobStatus": 2, "RemoteHost": "slot1_1@node1", "ReturnValue": 3, "TriggerEventTypeNumber": 5}
    assert {name: events[-1][name] for name in wanted} == wanted


@with_schedd()
async def test_the_execute_event_has_the_chosen_attributes_of_the_slot_and_what_they_read(schedd):
    schedd.slot["Free"] = parse("Memory - SlotID")
    await schedd.submit(job("ulog_execute_attrs = free, Absent"))
    await schedd.match()
    await schedd.sync()
    await schedd.sync(schedd.accepted(), schedd.report(started=Started(scratch="/scratch")))
    assert schedd.read("job.log")[4:-1] == [
        *('\tCondorScratchDir = "/scratch"', "\tCpus = 1", "\tDisk = 1048576"),
        *("\tFree = Memory - SlotID", "\tMemory = 2048", "\tSlotID = 1"),
    ]


@with_schedd()
async def test_notes_in_the_form_of_an_ad_displace_the_plain_ones(schedd):
    notes = ["submit_event_notes = plain", "submit_event_user_notes = mine"]
    await schedd.submit(job(*notes))
    await schedd.submit(job(*notes, "batch_name = b1", "+X = 1 + 2", "submit_event_notes_attrs = X, Absent"))
    lines = [line.strip() for line in schedd.read("job.log") if line.startswith(" ")]
    assert lines == ["plain", "mine", '[ X = 3; JobBatchName = "b1" ]', "mine"]


@with_schedd()
async def test_a_dags_log_takes_only_the_events_in_its_mask(schedd):
    await schedd.submit(
        job('+DAGManNodesLog = "nodes.log"', '+DAGManNodesMask = "0,5"', "job_ad_information_attrs = Owner")
    )
    await schedd.run()
    await schedd.exit(0)
    assert (schedd.events("nodes.log"), schedd.events()) == ("000 005", "000 028 001 028 005 028")
