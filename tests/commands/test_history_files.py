"""condor_history and condor_q on files, with no pool."""

import os
import threading

import pytest

from condorlet.commands.main import main
from condorlet.model import history_file


def job(cluster, proc=0, more=""):
    ad = f'ClusterId = {cluster}\nProcId = {proc}\nOwner = "ann"\nBase = {cluster}0\nSum = base + 1\n{more}'
    return f'{ad}*** Offset = 0 ClusterId = {cluster} ProcId = {proc} Owner = "ann" CompletionDate = 5\n'


def epoch(kind, run, cluster=1):
    ad = f'ClusterId = {cluster}\nProcId = 0\nRunInstanceID = {run}\nEpochAdType = "{kind}"\n'
    return f'{ad}*** {kind} ClusterId={cluster} ProcId=0 RunInstanceId={run} Owner="ann" CurrentTime=5\n'


LOG = """\
000 (002.000.000) 2026-01-02 03:00:00 Job submitted from host: <a:1>
...
000 (001.000.000) 2026-01-02 03:00:00 Job submitted from host: <a:1>
...
001 (007.000.000) 2026-01-02 03:00:01 Job executing on host: <b:2>
...
001 (001.000.000) 2026-01-02 03:00:10 Job executing on host: <b:2>
...
028 (001.000.000) 2026-01-02 03:00:10 Job ad information event triggered.
ExecuteHost = "<b:2>"
MyType = "ExecuteEvent"
Sample = "b7"
...
012 (002.000.000) 2026-01-02 03:00:20 Job was held.
\tToo large
\tCode 34 Subcode 102
...
005 (001.000.000) 2026-01-02 03:01:10 Job terminated.
\t(1) Normal termination (return value 3)
\t\tUsr 1 00:00:05, Sys 0 00:01:00  -  Total Remote Usage
...
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(command, **files):
        for name, text in files.items():
            (tmp_path / name).write_bytes(os.fsencode(text))
        run.status = main(command.split())
        out, run.errors = capsys.readouterr()
        return out.splitlines()

    return run


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        ("", "3.0 2.1 2.0 1.0"),
        ("-forwards -limit 2", "1.0 2.0"),
        ("2", "2.1 2.0"),
        ("2.0 3", "3.0 2.0"),
        ("bob", ""),
        ("bob 1", "1.0"),
        ("-constraint sum==21", "2.1 2.0"),
        ('-constraint eval("Base")==30', "3.0"),
        ("-since 2.0", "3.0 2.1"),
        ("-scanlimit 2 -constraint ProcId==0", "3.0"),
    ],
)
def test_a_history_file_is_queried_as_a_pool_is(run, flags, wanted):
    rows = run(f"history -file h {flags}", h=job(1) + job(2) + job(2, 1) + job(3))
    assert " ".join(row.split()[0] for row in rows[1:]) == wanted


@pytest.mark.parametrize("block", [1, 7, 64, 150, 1 << 20])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_records_are_whole_wherever_the_blocks_end_and_an_unfinished_one_is_left_out(
    run, monkeypatch, block, ending
):
    monkeypatch.setattr(history_file, "_BLOCK", block)
    text = "".join(job(n, more='Note = "*** x"\n\n# a comment\n') for n in range(1, 6)) + "ClusterId = 9\n"
    wanted = [f"{n}1 *** x" for n in range(1, 6)]
    assert run("history -file h -af Sum Note", h=text.replace("\n", ending)) == wanted[::-1]
    assert run("history -file h -forwards -af Sum Note") == wanted
    assert run("history -file h -long 1")[:2] == ["Base = 10", "ClusterId = 1"]


def test_a_pipe_can_be_read_backwards(run, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=[job(1) + job(2)]).start()
    assert run("history -file pipe -af ClusterId") == ["2", "1"]


def test_a_malformed_ad_is_named_and_skipped(run):
    assert run("history -file h -af Sum", h=job(1) + job(2, more="Sum = (\n") + job(3)) == ["31", "11"]
    assert "ClusterId = 2" in run.errors
    assert "Sum:" in run.errors


def test_a_search_takes_in_the_rotated_files_in_order(run):
    files = {"h": job(3), "h.20260101T000000": job(1), "h.20260102T000000": job(2), "h.backup": job(9)}
    assert run("history -search h -af ClusterId", **files) == ["3", "2", "1"]
    assert run("history -search h -forwards -af ClusterId") == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        ("", []),
        ("-epochs", ["EPOCH 1", "EPOCH 0"]),
        ("-epochs -type spawn", ["SPAWN 0"]),
        ("-transfer-history", ["OUTPUT 0", "INPUT 0"]),
        ("-transfer-history:i", ["INPUT 0"]),
    ],
)
def test_the_banner_tells_the_records_of_an_epoch_file_apart(run, flags, wanted):
    text = "".join(epoch(kind, 0) for kind in ("SPAWN", "INPUT", "OUTPUT", "EPOCH")) + epoch("EPOCH", 1)
    assert run(f"history -file e {flags} -af EpochAdType RunInstanceID", e=text) == wanted


def test_a_folder_of_epoch_files_is_read_by_job(run):
    files = {f"job.runs.{n}.0.ads": epoch("EPOCH", 0, n) for n in (9, 10)}
    assert run("history -epochs -directory -search . -af ClusterId", **files) == ["10", "9"]


def test_jobs_are_pieced_together_from_their_user_log(run):
    names = "JobStatus ExitCode RemoteWallClockTime RemoteUserCpu Sample ExecuteHost HoldReasonCode MyType"
    assert run(f"history -userlog log -af:j {names}", log=LOG) == [
        "1.0 4 3 60.0 86405.0 b7 undefined undefined Job",
        "2.0 5 undefined 0.0 0.0 undefined undefined 34 Job",
    ]
    assert run("q -userlog log -hold -af HoldReason") == ["Too large"]
    assert run("q -userlog log")[-2].startswith("Total for query: 2 jobs; 1 completed, 0 removed, 0 idle")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("history -file absent", "Cannot read the history file absent"),
        ("history -search absent", "Cannot read the history file absent"),
        ("history -file h -userlog h", "only one of"),
        ("history -file h -constraint (", "constraint"),
        ("history -file h -transfer-history", "no table"),
        ("history -type ALL", "needs -file"),
        ("q -userlog h -analyze", "do not go together"),
    ],
)
def test_a_mistake_is_explained(run, command, message):
    assert (run(command, h=job(1)), run.status) == ([], 1)
    assert message in run.errors
