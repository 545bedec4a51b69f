"""Each form of history gives the same jobs, and a faulty one gives its place."""

import json
import lzma
from pathlib import Path

import pytest

from condorlet.analysis.replay.history import read_history
from condorlet.testing import InputError, replay
from support.threaded import threaded_pool

# What HTCondor 25.14 printed of five jobs. Two had request_memory = 128MB and retry_request_memory = 256MB,
# 512MB; one had the ladder for older pools, from 128 to 384; one was held at 128 and removed; one never ran.
HTCONDOR = json.loads(lzma.decompress(Path(__file__).with_name("htcondor.json.xz").read_bytes()))
TABLE = "user,submit_time,cores,memory,disk,wall_time\nann,2026-01-05 10:00:00,2,1575,86,1591.5\n"
ARRIVAL = 1_767_607_200


def figures(history):
    return [(job.arrival, job.memory, job.disk, job.seconds) for job in history.jobs]


@pytest.mark.parametrize("form", ["history-json", "history-jsonl", "history-long", "log"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_htcondor_s_own_records_give_the_last_attempt_and_the_exact_peak(write, form, encoding):
    text = HTCONDOR[form] if encoding == "utf-8" else HTCONDOR[form].replace("\n", "\r\n")
    history = read_history(write("history", text.encode(encoding)))
    retried = 220 if form == "log" else 209  # a log's last figure is rounded for a job that ran before
    assert [(job.memory, job.seconds) for job in history.jobs] == [(59, 8), (310, 9), (retried, 9), (210, 2)]
    assert (history.left_out, history.at_limit) == ({"never ran": 1}, 1)


@pytest.mark.parametrize(("form", "slots"), [("history-json", "status-json"), ("log", "status-long")])
def test_the_recorded_requests_climb_as_they_did_on_htcondor(write, form, slots):
    result = replay(write("history", HTCONDOR[form]), machines=write("machines", HTCONDOR[slots]))
    assert (result.recorded.completed, result.recorded.held) == (3, 1)
    assert result.recorded.memory_slots == {128: 4, 256: 1, 384: 1, 512: 1}
    assert (result.pool.nodes, result.pool.cpus, result.pool.memory_gb) == (1, 4, 16)


def test_a_table_of_summed_times_says_so(write):
    history = read_history(write("history", HTCONDOR["table"]))
    assert sorted(job.seconds for job in history.jobs) == [2, 8, 11, 12]
    assert any("the sum of all attempts" in note for note in history.notes)


@pytest.mark.parametrize(("seconds", "is_noted"), [(0, True), (1, False)])
def test_a_history_that_took_no_time_says_so(write, seconds, is_noted):
    history = read_history(write("history", f"memory,wall_time\n277,0\n5,{seconds}\n"))
    assert any("All its run times are 0" in note for note in history.notes) == is_noted


def test_a_pool_s_folder_and_its_history_give_the_same_jobs(tmp_path, write):
    script = json.dumps('[["Uses",{"memory":300}]]')
    with threaded_pool(tmp_path / "pool") as pool:
        lines = f"executable = /bin/true\n+ScriptedOutcomes = {script}\nrequest_memory = 128, 512\n"
        pool.finish(pool.submit(f"{lines}queue"))
        pool.submit(f"{lines}requirements = false\nqueue")
        printed = read_history(write("history.json", pool.run("condor_history", "-json").stdout))
        running = read_history(pool.folder.path)
    before = sorted(pool.folder.state_of("schedd").iterdir())
    stopped = read_history(pool.folder.path)
    assert sorted(pool.folder.state_of("schedd").iterdir()) == before
    assert figures(printed) == figures(running) == figures(stopped)
    assert (stopped.jobs[0].memory, stopped.left_out) == (300, {"not finished": 1})
    assert (stopped.jobs[0].ad["RequestMemory"], printed.jobs[0].ad["RequestMemory"]) == (128, 512)
    assert "Only the last request is recorded for 1 of the jobs" in printed.notes[0]


@pytest.mark.parametrize(
    ("job", "reason"),
    [
        ({"JobUniverse": 7}, "took no slot, as with a DAG's manager"),
        ({"JobStatus": 2}, "not finished"),
        ({"JobStatus": 3, "NumJobStarts": 0}, "never ran"),
        ({"JobStatus": 3}, "removed before the end"),
        ({"JobStatus": 3, "LastJobStatus": 2, "LastHoldReasonCode": 34}, "removed before the end"),
        ({"JobStatus": 5, "HoldReasonCode": 12}, "held before the end"),
        ({"MemoryUsage": None}, "no memory use recorded"),
        ({"LastRemoteWallClockTime": None}, "no run time recorded"),
        (
            {"LastRemoteWallClockTime": None, "RemoteWallClockTime": 90, "NumJobStarts": 2},
            "only the sum of several runs' times recorded",
        ),
        ({"MemoryUsage": 1e300}, "an impossible size, time or date"),
        ({"GlobalJobId": "first"}, "listed twice"),
    ],
)
def test_a_job_that_cannot_be_replayed_is_counted_with_its_reason(history, job, reason):
    read = read_history(history({"GlobalJobId": "first"}, job))
    assert (len(read.jobs), read.left_out, read.at_limit) == (1, {reason: 1}, 0)


@pytest.mark.parametrize(
    ("job", "memory", "disk"),
    [
        ({"JobStatus": 5, "HoldReasonCode": 34, "MemoryProvisioned": 1152}, 1153, 0),
        ({"JobStatus": 3, "LastHoldReasonCode": 34, "LastHoldReasonSubCode": 102}, 1025, 0),
        ({"JobStatus": 3, "VacateReasonCode": 34, "VacateReasonSubCode": 104, "DiskProvisioned": 9}, 500, 10),
        ({"JobStatus": 3, "MemoryUsage": 2000}, 2000, 0),
        ({"ExitCode": 137, "MemoryUsage": 1024}, 1025, 0),
    ],
)
def test_a_job_stopped_at_its_limit_needs_more_than_it_had(history, job, memory, disk):
    read = read_history(history(job))
    assert (read.at_limit, read.jobs[0].memory, read.jobs[0].disk) == (1, memory, disk)


@pytest.mark.parametrize(
    "times",
    [
        {"LastRemoteWallClockTime": 60},
        {"LastRemoteWallClockTime": 70, "CommittedSuspensionTime": 10},
        {"JobCurrentStartDate": 1_800_000_000, "CompletionDate": 1_800_000_060},
        {"CommittedTime": 60},
        {"RemoteWallClockTime": 60, "NumJobStarts": 1},
    ],
)
def test_the_run_time_is_that_of_the_last_attempt(history, times):
    job = {"LastRemoteWallClockTime": None, "RemoteWallClockTime": 500, "NumJobStarts": 3, **times}
    assert read_history(history(job)).jobs[0].seconds == 60


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace(",", "\t"),
        "sep=;\n" + TABLE.replace(",", ";").replace("1591.5", "1.591,5"),
        f"January's jobs,,\n\n{TABLE},,,\n",
        TABLE.replace("1575", '"1,575"'),
        TABLE.replace("1575", "1575 MB").replace("1591.5", "00:26:31.5"),
        TABLE.replace("memory", "Peak Memory (KB)").replace("1575", "1612800"),
        TABLE.replace("wall_time", "runtime_min").replace("1591.5", "26.525"),
        TABLE.replace("disk", "DiskUsage").replace("86", "88064"),
        TABLE.replace("2026-01-05 10:00:00", "2026-01-05T11:00:00+01:00"),
        TABLE.replace("2026-01-05 10:00:00", "5.1.2026 10:00"),
        TABLE.replace("2026-01-05 10:00:00", "1/5/2026 10:00 AM") + "bob,1/31/2026,1,,1,1\n",
        TABLE.replace("2026-01-05 10:00:00", str(ARRIVAL)) + "Total,,2,1575,86,1591.5\n",
    ],
)
def test_a_table_is_read_as_people_save_it(write, text):
    history = read_history(write("jobs.csv", text))
    assert figures(history) == [(ARRIVAL, 1575, 86 * 1024, pytest.approx(1591.5))]
    assert (history.jobs[0].ad["Owner"], history.jobs[0].ad["RequestCpus"]) == ("ann", 2)


def test_a_table_s_arrivals_may_count_from_nought(write):
    history = read_history(write("jobs.csv", "arrival,memory,time\n60,1,0\n0,2,5\n"))
    assert figures(history) == [(0, 2, 0, 5), (60, 1, 0, 0)]


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("", "h: this is no history"),
        ("name,memory\na,1\n", "h: this is no history"),
        ("memory,wall_time\n", "h: it has no job that can be replayed"),
        ("memory,wall_time\n,1\n", "Left out: 1: no memory use recorded"),
        ("memory,wall_time\n1,1\nlots,2\n", 'h:3: memory is "lots", which is no size'),
        ("memory,wall_time\n1,-2\n", 'h:2: wall_time is "-2", which is no length of time'),
        ("memory,wall_time\n1,575,2\n", "h:2: this row has 3 cells, and the header has 2"),
        ("memory;wall_time\n1.575;2\n", 'h:2: "1.575" may be a fraction or be in thousands'),
        ("memory;wall_time\n1;2,5\n1;2.5\n", 'h:3: "2.5" has another decimal mark than "2,5"'),
        ("memory,rss,wall_time\n1,1,1\n", 'h:1: the columns "memory" and "rss" say the same thing'),
        (TABLE.replace("2026-01-05", "05/01/2026"), "h:2: .* may have the day or the month first"),
        (TABLE.replace("2026-01-05 10:00:00", "46027.4"), "h:2: .* a spreadsheet's count of days"),
        ('[\n{"MemoryUsage": 1,\n', "h:3: bad JSON"),
        ('[\n{},\n{"RequestMemory": "\\/Expr(1 +)\\/"}]', "h:3: in the ad that starts here, RequestMemory"),
        ("Owner = 1\nRequestMemory = 1 +\n", "h:2: not a ClassAd expression"),
        ("Owner = 1\n\nnonsense\n", "h:3: expected 'Name = value'"),
        (
            "000 (001.000.000) 2026-13-01 00:00:00 Job submitted\n...\n",
            "h:1: An event has an impossible date",
        ),
        (b"\x1f\x8b\x08\0", "h: this is not a text file"),
        ('<?xml version="1.0"?>', "h: ads in XML cannot be read"),
    ],
)
def test_a_faulty_history_is_refused_with_its_place(write, text, error):
    with pytest.raises(InputError, match=error):
        read_history(write("h", text))


def test_a_folder_that_is_no_pool_s_is_refused(tmp_path):
    with pytest.raises(InputError, match="this folder has no job queue"):
        read_history(tmp_path)
