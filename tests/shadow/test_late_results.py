"""Results that arrive after something has changed: a newer file, or an edit of the job."""

import os
import time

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
