"""Results that arrive after something has changed: a newer file, or an edit of the job."""

import errno
import os
import pkgutil
import time
from unittest import mock

import pytest

from condorlet.runtime.rpc.errors import Refused
from condorlet.schedd.requests import turns
from support.pools import HELD


def test_an_earlier_attempts_file_does_not_replace_a_newer_runs(away):
    script = "[ -e @WORK@/go ] || { echo old > r; exit 1; }"
    old = away.submit(f"shell = {script}\nshould_transfer_files = YES\non_exit_hold = ExitCode > 0\nqueue")
    away.reach(old, HELD)
    new = away.submit("shell = echo new > r\nqueue")
    away.until(lambda: away.queue("ResultsWaiting", new) == ["true"])
    away.write("go", "")
    away.run("condor_release", old)
    away.until(lambda: away.queue("ResultsWaiting", old) == ["true"])
    away.wake()
    assert away.finish(old) == away.finish(new) == ["4"]
    assert (away.read("r"), away.read(f"r.{old}.0")) == (["new"], ["old"])


def test_the_user_log_says_where_a_result_was_set_aside_before_it_ends_the_job(away):
    cluster = away.submit("shell = echo job\noutput = out\nlog = job.log\nqueue")
    away.until(lambda: away.queue("ResultsWaiting", cluster) == ["true"])
    away.write("out", "mine")
    os.utime(away.work / "out", (later := time.time() + 60, later))
    away.wake()
    away.run("condor_wait", "job.log")
    (note,) = [line for line in away.read("job.log") if line.startswith("008")]
    assert note.endswith(f"out is newer, so the job's file is {away.work}/out.{cluster}.0.")
    assert (away.events(), away.read("out")) == ("000 001 008 005", ["mine"])


def test_output_that_is_kept_for_the_next_attempt_does_not_replace_an_edit(ann):
    ann.write("tries", "")
    script = "echo x >> tries; [ `wc -l < tries` = 2 ] || { echo old > r; exit 1; }"
    cluster = ann.submit(
        f"shell = {script}\ntransfer_input_files = tries\non_exit_hold = ExitCode > 0\nqueue"
    )
    ann.until(lambda: ann.queue("JobStatus OutputWaiting") == ["5 undefined"])
    ann.write("r", "mine")
    ann.run("condor_release", cluster)
    assert (ann.finish(cluster), ann.read("r"), ann.read("tries")) == (["4"], ["mine"], ["x", "x"])


def test_a_file_that_is_dated_in_the_future_is_not_newer(ann):
    ann.write("out", "unpacked from another machine's archive")
    os.utime(ann.work / "out", (tomorrow := time.time() + 86400, tomorrow))
    ann.finish(ann.submit("shell = echo result\noutput = out\nqueue"))
    assert (ann.read("out"), ann.files()) == (["result"], ["job.sub", "out"])


def test_an_edit_reaches_the_jobs_that_a_factory_has_yet_to_make(ann):
    job = "shell = echo $(Process) > r$(Process)\nrequirements = MY.Go\nmax_materialize = 1\nqueue 2"
    cluster = ann.submit(job)
    (ann.work / "moved").mkdir()
    ann.run("condor_qedit", cluster, f'Iwd="{ann.work}/moved"', "Go=true")
    ann.finish(cluster, jobs=2)
    assert ann.files() == ["job.sub", "moved/r0", "moved/r1"]


@pytest.mark.parametrize("newer", ["", "begun\n"])
def test_a_streamed_result_that_is_released_late_is_not_added_to_a_newer_file(away, newer):
    cluster = away.submit("shell = echo begun; echo old\noutput = out\nstream_output = true\nqueue")
    away.until(lambda: away.queue("ResultsWaiting", cluster) == ["true"])
    (away.work / "out").mkdir()
    away.wake()
    away.reach(cluster, HELD)
    (away.work / "out").rmdir()
    (away.work / "out").write_text(newer)
    away.run("condor_release", cluster)
    away.finish(cluster)
    assert ((away.work / "out").read_text(), away.read(f"out.{cluster}.0")) == (newer, ["begun", "old"])


@pytest.mark.parametrize("step", ["condorlet.model.transfer.disk.write_all", "os.rename"])
def test_a_new_dot_folder_whose_delivery_fails_half_way_arrives_whole_in_the_end(away, step):
    script = "mkdir -p d/.new/e; echo one > d/.new/a; echo lost > d/.new/e/b; echo two > d/plain"
    cluster = away.submit(f"shell = {script}\ntransfer_output_files = d/\nqueue")
    away.until(lambda: away.queue("ResultsWaiting", cluster) == ["true"])
    working = pkgutil.resolve_name(step)

    def full_disk(first, second, *rest):
        if second == b"lost\n" or str(second).endswith("/e/b"):
            raise OSError(errno.ENOSPC, "No space left on device")
        return working(first, second, *rest)

    with mock.patch(step, full_disk):
        away.wake()
        away.reach(cluster, HELD)
    assert sorted(os.listdir(away.work)) == ["job.sub", "plain"]
    away.run("condor_release", cluster)
    assert (away.finish(cluster), away.files()) == (["4"], [".new/a", ".new/e/b", "job.sub", "plain"])


@pytest.mark.parametrize("kept", ["", "stream_output = true"])
def test_delivered_output_does_not_count_while_the_next_attempt_runs(away, kept):
    first = "touch @WORK@/once; head -c 3000000 /dev/zero > big; exit 1"
    second = "until [ -e @WORK@/go ]; do sleep 0.02; done; echo later"
    rest = f"output = out\n{kept}\nmax_retries = 1\nqueue"
    cluster = away.submit(f"shell = [ -e @WORK@/once ] || {{ {first}; }}; {second}\n{rest}")
    away.until(lambda: away.queue("NumJobStarts", cluster) == ["2"])
    away.wake()
    away.until(lambda: away.queue("OutputWaiting", cluster) == ["undefined"])
    assert away.finish(away.submit("shell = true\nqueue")) == ["4"]
    away.write("go", "")
    assert (away.finish(cluster), away.read("out")) == (["4"], ["later"])
    assert (away.work / "big").stat().st_size == 3000000


def test_a_backups_link_to_a_streamed_file_keeps_its_text_when_the_job_starts_again(lab, away, tmp_path):
    script = "[ -e @WORK@/go ] || { echo first attempt; exit 1; }"
    lines = "output = out\nstream_output = true\non_exit_hold = ExitCode > 0"
    away.reach(cluster := away.submit(f"shell = {script}\n{lines}\nqueue"), HELD)
    os.link(lab.spool / f"jobs/{cluster}/0/_condor_stdout", saved := tmp_path / "saved")
    away.write("go", "")
    away.run("condor_release", cluster)
    away.wake()
    assert (away.finish(cluster), away.read("out"), saved.read_text()) == (["4"], [], "first attempt\n")


def test_an_edit_that_stops_part_way_moves_the_output_of_just_the_jobs_that_it_changed(ann, monkeypatch):
    cluster = ann.submit("shell = echo $(Process)\noutput = out$(Process)\nhold = true\nqueue 2")
    monkeypatch.setattr(turns, "_JOBS_PER_TURN", 1)
    with mock.patch.object(turns.permissions, "check_room", side_effect=[None, Refused("It is too large.")]):
        ann.fails("condor_qedit", cluster, "Out", '"moved"')
    assert ann.queue("Out", cluster) == ["moved", "out1"]
    ann.run("condor_qedit", f"{cluster}.1", "Out", '"later"')
    ann.run("condor_release", cluster)
    ann.finish(cluster, jobs=2)
    assert (ann.files(), ann.read("moved")) == (["job.sub", "later", "moved"], ["0"])
