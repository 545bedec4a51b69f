"""EVENT_LOG has every job's events once, in files of a bounded size."""

import asyncio
import re

import pytest

from condorlet.lang.config import from_text
from condorlet.schedd.userlog.event_log import EventLog
from condorlet.testing import Exit, Pool
from support.schedd import START, LoneSchedd
from support.wheel import real

EVENTS = [b"000 (001.%03d.000) 01/15 08:00:00 Job submitted from host: <a>\n...\n" % n for n in range(30)]


def event_log(tmp_path, config=""):
    return EventLog(from_text(f"EVENT_LOG = {tmp_path}/all\n{config}"))


def procs(*paths):
    return [int(proc) for path in paths for proc in re.findall(r"(?m)^000 \(001\.(\d+)", path.read_text())]


def play(tmp_path, config):
    async def main():
        async with LoneSchedd(tmp_path, config) as schedd:
            await schedd.submit("executable = /bin/true\nqueue 2")
            await schedd.run()
            await schedd.exit(0)
            await schedd.restart()
            assert await schedd.values("JobStatus") == [4]

    asyncio.run(main())


def test_jobs_with_no_log_of_their_own_are_logged_as_htcondor_reads_it(tmp_path):
    play(tmp_path, f"EVENT_LOG = {tmp_path}/all\nEVENT_LOG_JOB_AD_INFORMATION_ATTRS = Owner, Absent")
    events = list(real("htcondor2").JobEventLog(str(tmp_path / "all")).events(stop_after=0))
    assert [int(event.type) for event in events] == [8, 0, 28, 0, 28, 1, 28, 5, 28]
    assert (events[-1]["Owner"], events[-1]["ReturnValue"], "Absent" in events[-1]) == ("ann", 0, False)


def test_an_event_log_that_cannot_be_written_stops_no_job(tmp_path, caplog):
    play(tmp_path, f"EVENT_LOG = {tmp_path}/absent/all")
    assert caplog.text.count("cannot write EVENT_LOG") <= 2  # once for each start of the schedd
    assert "absent/all" in caplog.text


def test_files_rotate_between_events_and_their_headers_chain(tmp_path):
    event_log(tmp_path, "EVENT_LOG_MAX_SIZE = 600\nEVENT_LOG_MAX_ROTATIONS = 2").append(
        b"".join(EVENTS), START, may_repeat=False
    )
    files = [tmp_path / name for name in ("all.2", "all.1", "all")]
    assert set(tmp_path.iterdir()) == set(files)
    assert procs(*files) == list(range(15, 30))
    size = files[0].stat().st_size
    assert 600 < size <= 600 + len(EVENTS[0])
    headers = [re.search(r"sequence=(\d+) size=(\d+) \S+ offset=(\d+)", each.read_text()) for each in files]
    assert [tuple(map(int, each.groups())) for each in headers] == [
        (4, size, 3 * size),
        (5, size, 4 * size),
        (6, 0, 5 * size),
    ]


@pytest.mark.parametrize(
    ("config", "names"),
    [
        ("EVENT_LOG_MAX_SIZE = 600", {"all", "all.old"}),
        ("EVENT_LOG_MAX_SIZE = -1\nMAX_EVENT_LOG = 600", {"all", "all.old"}),
        ("EVENT_LOG_MAX_SIZE = 0", {"all"}),
        ("EVENT_LOG_MAX_SIZE = 600\nEVENT_LOG_MAX_ROTATIONS = 0", {"all"}),
    ],
)
def test_the_knobs_decide_which_files_there_are(tmp_path, config, names):
    event_log(tmp_path, config).append(b"".join(EVENTS), START, may_repeat=False)
    assert {path.name for path in tmp_path.iterdir()} == names


@pytest.mark.parametrize("torn", [0, 20])
@pytest.mark.parametrize("written", [0, 1, 5, 6, 12])
def test_after_a_crash_only_the_missing_events_are_written(tmp_path, written, torn):
    log = event_log(tmp_path, "EVENT_LOG_MAX_SIZE = 600\nEVENT_LOG_MAX_ROTATIONS = 9")
    log.append(b"".join(EVENTS[: 2 + written]) + EVENTS[2 + written][:torn], START, may_repeat=False)
    log.append(b"".join(EVENTS[2:20]), START, may_repeat=True)
    files = sorted(tmp_path.iterdir(), reverse=True)
    assert [each for path in files for each in path.read_bytes().partition(b"...\n")[2].splitlines(True)] == (
        b"".join(EVENTS[:20]).splitlines(True)
    )


@pytest.mark.parametrize(
    ("config", "written"),
    [
        ("LOG = {0}\nEVENT_LOG = $(LOG)/all", []),
        ("LOCAL_DIR = {0}\nSCHEDD.EVENT_LOG = $(LOCAL_DIR)/all", []),
        ("LOCAL_DIR = /dev\ninclude : $(LOCAL_DIR)/null\nEVENT_LOG = {0}/all", ["all"]),
    ],
)
def test_a_simulated_pool_keeps_out_of_the_folders_of_the_site_whose_config_it_has(tmp_path, config, written):
    with Pool(engine="simulated", config=config.format(tmp_path)) as pool:
        pool.submit("executable = x\nqueue", outcomes=[Exit(0)])
    assert [path.name for path in tmp_path.iterdir()] == written
