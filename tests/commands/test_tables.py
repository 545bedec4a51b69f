"""The expected tables are what HTCondor printed for the same ads, but for the padding of a few cells."""

import time
from collections import Counter

import pytest

from condorlet.classad import ClassAd, parse
from condorlet.commands.daemons.status import in_order
from condorlet.commands.output import job_tables
from condorlet.commands.output.batches import batch_table
from condorlet.commands.output.slot_tables import VIEWS
from condorlet.commands.output.tables import date, duration, streamed_table, table

NOW = 1700100000


@pytest.fixture(autouse=True)
def in_utc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


def job(cluster, proc, status, **more):
    shared = {"Owner": "ann", "Cmd": "/bin/sleep", "JobUniverse": 5, "ImageSize": 100, "TotalSubmitProcs": 3}
    times = {
        "QDate": 1700000000 + cluster * 3600,
        "EnteredCurrentStatus": 1700050000,
        "RemoteWallClockTime": 100.0,
    }
    return ClassAd({"ClusterId": cluster, "ProcId": proc, "JobStatus": status, **shared, **times, **more})


LONG_NAME = {"Owner": "a_very_long_user_name", "ShadowBday": NOW - 1000, "TotalSubmitProcs": 2}
JOBS = [
    job(1, 1, 2, ShadowBday=NOW - 1000, RemoteHost="slot1_1@node1", MemoryUsage=1234, Args="x y"),
    job(1, 2, 1, LastRemoteHost="slot1@node2", JobPrio=-12, RequestCpus=1, RequestMemory=parse("2 * 1024")),
    job(2, 0, 5, JobBatchName="sweep", HoldReason="Too big", HoldReasonCode=34, HoldReasonSubCode=102),
    job(2, 2, 3, JobBatchName="sweep"),
    job(3, 0, 4, JobBatchName="sweep", TotalSubmitProcs=1, CompletionDate=1700060000),
    job(4, 0, 6, ImageSize=123456789, **LONG_NAME),
    job(4, 1, 7, **LONG_NAME),
    job(12345, 1000, 2, TransferringInput=True, JobDescription="my desc", JobPrio=1000),
]


def queue_table(columns, jobs):
    return table([job_tables.id_column(jobs), job_tables.OWNER, *columns], jobs, NOW)


def batches(jobs):
    return batch_table(jobs, Counter(job["ClusterId"] for job in JOBS))


def test_the_run_time_of_a_finished_job_does_not_grow_while_its_results_wait():
    ad = job(1, 0, 2, ResultsWaiting=True, JobCurrentStartDate=NOW - 86400, LastRemoteWallClockTime=4.0)
    assert queue_table([job_tables.RUN_TIME], [ad])[1].split()[-1] == "0+00:00:04"


def test_a_line_for_each_job():
    assert queue_table(job_tables.standard_columns(job_tables.RUN_TIME), JOBS) == [
        " ID        OWNER            SUBMITTED     RUN_TIME ST PRI      SIZE CMD",
        "    1.1    ann            11/14 23:13   0+00:16:40 R  0      1234.0 sleep x y",
        "    1.2    ann            11/14 23:13   0+00:00:00 I  -12       0.1 sleep",
        "    2.0    ann            11/15 00:13   0+00:00:00 H  0         0.1 sleep",
        "    2.2    ann            11/15 00:13   0+00:00:00 X  0         0.1 sleep",
        "    3.0    ann            11/15 01:13   0+00:00:00 C  0         0.1 sleep",
        "    4.0    a_very_long_us 11/15 02:13   0+00:16:40  > 0    120563.3 sleep",
        "    4.1    a_very_long_us 11/15 02:13   0+00:16:40 S  0         0.1 sleep",
        "12345.1000 ann             4/12 07:13   0+00:00:00 <  1000      0.1 (my desc)",
    ]


def test_held_running_and_idle_jobs_have_their_own_columns():
    assert queue_table(job_tables.HELD_COLUMNS, JOBS[2:3]) == [
        " ID      OWNER          HELD_SINCE  CODE/SUB HOLD_REASON",
        "   2.0   ann            11/15 12:06   34/102 Too big",
    ]
    assert queue_table(job_tables.running_columns(job_tables.RUN_TIME), JOBS[:1]) == [
        " ID      OWNER            SUBMITTED     RUN_TIME HOST(S)",
        "   1.1   ann            11/14 23:13   0+00:16:40 slot1_1@node1",
    ]
    assert queue_table(job_tables.IDLE_COLUMNS, JOBS[1:2]) == [
        " ID      OWNER          UNIVERSE  CPUS MEMORY STARTS LAST_HOST",
        "   1.2   ann            Vanilla      1   2048      0 slot1@node2",
    ]


def test_clusters_that_share_a_name_are_one_batch():
    assert batches(JOBS[:7]) == [
        "OWNER                 BATCH_NAME    SUBMITTED   DONE   RUN    IDLE   HOLD  TOTAL JOB_IDS",
        "ann                   ID: 1       11/14 23:13      1      1      1      _      3 1.1-2",
        "ann                   sweep       11/15 00:13      1      _      _      1      4 2.0 ... 3.0",
        "a_very_long_user_name ID: 4       11/15 02:13      _      1      1      _      2 4.0-1",
    ]


def test_the_hold_column_is_left_out_only_when_jobs_are_shown_and_none_is_held():
    assert "HOLD" not in batches(JOBS[:2])[0]
    assert batches([]) == ["OWNER BATCH_NAME      SUBMITTED   DONE   RUN    IDLE   HOLD  TOTAL JOB_IDS"]


def test_queued_jobs_that_are_not_shown_do_not_count_as_done():
    assert batches(JOBS[5:6])[1].split()[-5:] == ["_", "1", "_", "2", "4.0"]


def test_totals():
    assert job_tables.totals("query", Counter(job["JobStatus"] for job in JOBS)) == (
        "Total for query: 8 jobs; 1 completed, 1 removed, 1 idle, 3 running, 1 held, 1 suspended"
    )


def test_history():
    assert list(streamed_table(job_tables.HISTORY_COLUMNS, JOBS[3:5], NOW)) == [
        " ID          OWNER            SUBMITTED   RUN_TIME   ST   COMPLETED CMD",
        "2.2          ann            11/15 00:13   0+00:01:40 X              sleep",
        "3.0          ann            11/15 01:13   0+00:01:40 C  11/15 14:53 sleep",
    ]


@pytest.mark.parametrize("absurd", [float("nan"), float("inf"), 1e300])
def test_absurd_times_are_shown_as_unknown(absurd):
    assert (date(absurd), duration(absurd)) == ("???", "[?????]")


def slot(name, state, activity, **more):
    node = {"Machine": name.partition("@")[2], "Arch": "X86_64", "OpSys": "LINUX", "OpSysAndVer": "Debian13"}
    totals = {"TotalCpus": 4.0, "TotalMemory": 16384, "TotalGPUs": 2, "TotalLoadAvg": 2.52, "LoadAvg": 0.0}
    now = {"State": state, "Activity": activity, "EnteredCurrentActivity": NOW - 6}
    return ClassAd({"Name": name, **node, **totals, **now, **more})


SLOTS = [
    slot(
        "slot1@node1.test",
        "Unclaimed",
        "Idle",
        PartitionableSlot=True,
        Cpus=3,
        Memory=16256,
        RecentJobStarts=3,
    ),
    slot("slot1_1@node1.test", "Claimed", "Busy", DynamicSlot=True, Cpus=1, Memory=128),
]


def test_slots_and_their_summary():
    assert VIEWS["slot"].table(SLOTS, NOW) + VIEWS["slot"].summary.lines(SLOTS) == [
        "Name               OpSys      Arch   State     Activity LoadAv Mem    ActvtyTime",
        "",
        "slot1@node1.test   LINUX      X86_64 Unclaimed Idle      0.000 16256  0+00:00:06",
        "slot1_1@node1.test LINUX      X86_64 Claimed   Busy      0.000   128  0+00:00:06",
        "",
        "               Total Owner Claimed Unclaimed Matched Preempting  Drain Backfill BkIdle",
        "",
        "  X86_64/LINUX     2     0       1         1       0          0      0        0      0",
        "",
        "         Total     2     0       1         1       0          0      0        0      0",
    ]


def test_the_compact_table_adds_up_a_nodes_slots():
    assert VIEWS["compact"].table(SLOTS, NOW) == [
        "Machine      Platform     Slots Cpus Gpus  TotalGb FreCpu  FreeGb  CpuLoad ST Jobs/Min MaxSlotGb",
        "",
        "node1.test   x64/Debian13     1    4    2    16.00      3    15.88    0.63 **     0.15      0.12",
    ]


def test_slots_are_in_natural_order_within_their_nodes():
    names = ["slot1@node2", "slot1_2@node2", "slot1_10@node2", "slot2@node2", "slot10@node2", "slot1@node10"]
    slots = [slot(name, "Unclaimed", "Idle") for name in reversed(names)]
    assert [ad["Name"] for ad in in_order(slots, [], NOW)] == names


def test_sorting_copes_with_values_of_mixed_types():
    ads = [ClassAd({"X": "a"}), ClassAd({"X": 10}), ClassAd(), ClassAd({"X": 9.5})]
    assert [ad.get("X") for ad in in_order(ads, [parse("X")], NOW)] == [None, 9.5, 10, "a"]
