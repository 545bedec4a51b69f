"""With a login and nothing more, results come back as on an access point."""

import os

import pytest

from support import people
from support.pools import COMPLETED, HELD, REMOVED

FILES = "output = out\nerror = err\nlog = job.log\n"


def finished(person, cluster, jobs=1):
    """Wait until the cluster's results wait on the head."""
    person.until(lambda: person.queue("ResultsWaiting", cluster) == ["true"] * jobs)


def test_results_are_in_place_when_the_log_says_so_and_the_job_is_completed(ann):
    for run in ("first", "second"):
        ann.write("job.sub", f"shell = echo {run}; echo {run} > r\n{FILES}queue")
        assert "spool" not in ann.run("condor_submit", "job.sub").stderr
        ann.run("condor_wait", "job.log")
        assert (ann.read("out"), ann.read("r")) == ([run], [run])
    assert ann.events() == "000 001 005 000 001 005"
    cluster = int(ann.read("job.log")[0][5:8]) + 1
    assert ann.finish(cluster, "JobStatus LastJobStatus ResultsWaiting") == ["4 2 undefined"]
    assert ann.run("condor_transfer_data", f"{cluster}.0").stderr == ""
    assert "delivered" in ann.run("condorlet", "story", f"{cluster}.0").stdout


def test_the_shadow_ends_with_its_last_job_and_starts_with_the_next(ann):
    ann.finish(ann.submit("shell = true\nqueue"))
    ann.until(lambda: not ann.has_shadow())
    ann.run("condor_q")
    assert not ann.has_shadow()
    assert ann.finish(ann.submit("shell = true\nqueue")) == ["4"]


def test_a_job_is_not_completed_while_its_results_wait(lab, away):
    cluster = away.submit(f"shell = echo hi\n{FILES}queue")
    finished(away, cluster)
    assert away.queue("JobStatus TransferringOutput RemoteHost") == ["2 true undefined"]
    assert (away.events(), away.read("out")) == ("000", None)
    lab.restart("schedd")
    away.wake()
    assert away.finish(cluster, "JobStatus NumJobStarts") == ["4 1"]
    assert (away.events(), away.read("out")) == ("000 001 005", ["hi"])


@pytest.mark.parametrize(
    "line",
    ["periodic_remove = JobStatus == 4 || CompletionDate > 0", "leave_in_queue = false", "+Unwanted = true"],
)
def test_no_rule_and_no_plain_removal_deletes_results_that_wait(away, line):
    cluster = away.submit(f"shell = echo hi\n{FILES}{line}\nqueue")
    finished(away, cluster)
    for which in (f"{cluster}.0", cluster, "-all"):
        assert "-forcex with its number would delete them" in away.fails("condor_rm", which)
    away.fails("condor_hold", cluster)
    away.run("condor_qedit", cluster, "PeriodicRemove", "ResultsWaiting")
    assert "cannot be edited" in away.fails("condor_qedit", cluster, "ResultsWaiting", "false")
    away.wake()
    assert (away.finish(cluster), away.read("out")) == (["4"], ["hi"])


def test_forcex_deletes_results_that_wait_and_the_log_says_aborted(away):
    finished(away, cluster := away.submit(f"shell = echo hi\n{FILES}queue"))
    away.run("condor_rm", "-forcex", cluster)
    away.wake()
    away.run("condor_wait", "job.log")
    assert (away.finish(cluster), away.read("out"), away.events()) == (["3"], None, "000 001 009")


def test_tidying_the_queue_with_forcex_deletes_no_results(lab, away):
    finished(away, done := away.submit("shell = echo done\noutput = done\nqueue"))
    removed = away.submit("shell = echo why; exit 3\noutput = why\nperiodic_remove = ExitCode == 3\nqueue")
    away.reach(removed, REMOVED)
    for person in (away, lab.head):
        for which in (["-all"], ["ann"], ["-constraint", "JobStatus >= 2"]):
            refused = person.run("condor_rm", "-forcex", *which, check=False)
            assert (refused.returncode, "2 job(s) have finished" in refused.stderr) == (1, True)
    away.wake()
    assert (away.finish(done), away.finish(removed)) == (["4"], ["3"])
    assert (away.read("done"), away.read("why")) == (["done"], ["why"])


def test_the_output_of_a_job_that_a_rule_removes_as_it_exits_still_arrives(away):
    cluster = away.submit(f"shell = echo why >&2; exit 3\n{FILES}periodic_remove = ExitCode == 3\nqueue")
    away.reach(cluster, REMOVED)
    away.wake()
    assert (away.finish(cluster), away.read("err")) == (["3"], ["why"])


def test_removing_a_held_job_keeps_the_output_that_it_has_sent(lab, away):
    cluster = away.submit(f"shell = echo why >&2; exit 3\n{FILES}on_exit_hold = true\nqueue")
    away.reach(cluster, HELD)
    lab.head.run("condor_rm", cluster)
    lab.restart("schedd")
    away.wake()
    assert (away.finish(cluster), away.read("err"), away.events()[-7:]) == (["3"], ["why"], "012 009")


def test_a_removed_jobs_output_that_cannot_be_written_waits_to_be_fetched(away):
    cluster = away.submit(f"shell = echo why; exit 3\n{FILES}periodic_remove = ExitCode == 3\nqueue")
    away.reach(cluster, REMOVED)
    (away.work / "out").mkdir()
    away.wake()
    away.until(lambda: "Is a directory" in away.queue("DeliveryError", cluster)[0])
    assert "condor_transfer_data" in away.run("condorlet", "story", f"{cluster}.0").stdout
    away.until(lambda: not away.has_shadow())
    (away.work / "out").rmdir()
    away.run("condor_transfer_data", cluster)
    assert (away.finish(cluster), away.read("out")) == (["3"], ["why"])
    away.until(lambda: away.events().endswith("009"))


def test_a_held_jobs_output_is_there_when_the_log_tells_of_the_hold(ann):
    ann.submit(f"shell = echo why >&2; exit 3\n{FILES}on_exit_hold = true\nqueue")
    ann.until(lambda: ann.events().endswith("012"))
    assert ann.read("err") == ["why"]


def test_an_earlier_attempts_output_does_not_come_again_but_is_the_next_ones_input(ann):
    script = "echo x >> tries; [ `wc -l < tries` = 2 ]"
    ann.write("tries", "")
    going_on = ann.submit(
        f"shell = {script}\ntransfer_input_files = tries\non_exit_hold = ExitCode > 0\nqueue"
    )
    script = "[ -e @WORK@/go ] || { echo old > r; exit 1; }"
    afresh = ann.submit(f"shell = {script}\nshould_transfer_files = YES\non_exit_hold = ExitCode > 0\nqueue")
    ann.until(lambda: ann.queue("JobStatus OutputWaiting") == ["5 undefined"] * 2)
    for name in ("r", "go"):
        ann.write(name, "mine")
    ann.run("condor_release", "-all")
    assert ann.finish(going_on) == ann.finish(afresh) == ["4"]
    assert (ann.read("r"), ann.read("tries")) == (["mine"], ["x", "x"])


def test_retries_go_on_while_the_machine_sleeps(away):
    finished(away, cluster := away.submit(f"shell = echo try; exit 1\n{FILES}max_retries = 2\nqueue"))
    away.wake()
    assert away.finish(cluster, "NumJobStarts") == ["3"]
    assert away.events() == "000 001 004 001 004 001 005"


def test_waiting_results_arrive_oldest_first(away):
    for run in "abc":
        finished(away, cluster := away.submit(f"shell = echo {run}\noutput = out\nqueue"))
    away.wake()
    away.finish(cluster)
    assert (away.read("out"), away.files()) == (["c"], ["job.sub", "out"])


def test_a_late_result_does_not_replace_a_newer_file(away):
    finished(away, cluster := away.submit("shell = echo old\noutput = out\nqueue"))
    away.run("condor_q")
    away.write("out", "mine")
    away.wake()
    away.finish(cluster)
    assert (away.read("out"), away.read(f"out.{cluster}.0")) == (["mine"], ["old"])


def test_a_result_that_is_released_late_does_not_replace_a_newer_runs(away):
    finished(away, old := away.submit("shell = echo old\noutput = out\nqueue"))
    (away.work / "out").mkdir()
    away.wake()
    away.reach(old, HELD)
    (away.work / "out").rmdir()
    away.finish(away.submit("shell = echo new\noutput = out\nqueue"))
    away.run("condor_release", old)
    assert (away.finish(old), away.read("out"), away.read(f"out.{old}.0")) == (["4"], ["new"], ["old"])


def test_results_that_are_fetched_by_hand_are_still_logged_once(away):
    finished(away, cluster := away.submit(f"shell = echo hi\n{FILES}queue"))
    away.run("condor_transfer_data", cluster)
    assert (away.finish(cluster), away.read("out")) == (["4"], ["hi"])
    away.wake()
    away.until(lambda: not away.has_shadow())
    assert (away.events(), away.files()) == ("000 001 005", ["err", "job.log", "job.sub", "out"])


def test_fetching_by_hand_goes_oldest_first_and_never_over_a_newer_run(ann):
    slow = ann.submit("shell = echo last\noutput = out\nrequirements = MY.Go\nqueue", "-spool")
    ann.reach(ann.submit("shell = echo first\noutput = out\nqueue", "-spool"), COMPLETED)
    ann.run("condor_qedit", slow, "Go", "true")
    ann.reach(slow, COMPLETED)
    ann.run("condor_transfer_data", "-all")
    assert (ann.read("out"), ann.files()) == (["last"], ["job.sub", "out"])

    ann.reach(old := ann.submit("shell = echo old\noutput = out\nqueue", "-spool"), COMPLETED)
    ann.finish(ann.submit("shell = echo new\noutput = out\nqueue"))
    assert "out is newer" in ann.run("condor_transfer_data", "-all").stderr
    assert (ann.read("out"), ann.read(f"out.{old}.0")) == (["new"], ["old"])


def test_streamed_output_grows_in_one_file_while_the_job_runs(ann, tmp_path):
    ann.write("out", "an earlier run's\n" * 5)
    wait = f"until [ -e {tmp_path}/go ]; do sleep 0.02; done"
    cluster = ann.submit(f"shell = echo one; {wait}; echo two\n{FILES}stream_output = true\nqueue")
    ann.until(lambda: ann.read("out") == ["one"])
    with (ann.work / "out").open() as followed:
        (tmp_path / "go").touch()
        ann.finish(cluster)
        assert followed.read() == "one\ntwo\n"


def test_output_that_cannot_be_written_holds_the_job_and_a_release_delivers_it(away):
    finished(away, cluster := away.submit(f"shell = echo hi\n{FILES}periodic_remove = JobStatus == 5\nqueue"))
    (away.work / "out").mkdir()
    away.wake()
    assert away.reach(cluster, HELD, "HoldReasonCode HoldReasonSubCode") == ["12 21"]
    away.fails("condor_rm", cluster)
    (away.work / "out").rmdir()
    away.run("condor_release", cluster)
    assert (away.finish(cluster, "JobStatus NumJobStarts"), away.read("out")) == (["4 1"], ["hi"])
    assert away.events() == "000 001 012 013 005"


def test_a_log_that_cannot_be_written_holds_the_idle_jobs(away):
    (away.work / "logs").mkdir()
    cluster = away.submit("shell = true\nlog = logs/log\nhold = true\nrequirements = false\nqueue")
    (away.work / "logs").rename(away.work / "moved")
    away.run("condor_release", cluster)
    away.wake()
    assert away.reach(cluster, HELD, "HoldReasonCode") == ["22"]


def test_a_full_share_makes_new_jobs_wait_and_discards_nothing(lab, away, tmp_path):
    finished(away, big := away.submit("shell = head -c 3000000 /dev/zero\noutput = big\nqueue"))
    away.write("job.sub", "shell = true\nqueue")
    assert "fills your share" in away.run("condor_submit", "job.sub").stderr
    bob = lab.person(tmp_path / "bob", people.BOB)
    bob.finish(bob.submit("shell = true\nqueue"))
    assert away.queue("JobStatus JobRunCount", big + 1) == ["1 undefined"]
    assert "share of the spool" in away.run("condor_q", "-better-analyze", f"{big + 1}.0").stdout
    assert "waits on the head" in away.run("condorlet", "story", f"{big}.0").stdout
    away.wake()
    assert (away.finish(big + 1), (away.work / "big").stat().st_size) == (["4"], 3000000)


def test_output_that_has_been_fetched_does_not_count(lab, ann):
    job = "shell = head -c 3000000 /dev/zero\noutput = big\nleave_in_queue = JobStatus == 4\nqueue"
    ann.reach(cluster := ann.submit(job, "-spool"), COMPLETED)
    ann.run("condor_transfer_data", cluster)
    ann.reach(ann.submit(job), COMPLETED)
    lab.restart("schedd")
    assert ann.finish(ann.submit("shell = true\nqueue")) == ["4"]


def test_an_explicit_spool_waits_to_be_fetched(ann):
    ann.reach(cluster := ann.submit(f"shell = echo hi\n{FILES}queue", "-spool"), COMPLETED)
    assert (ann.read("out"), ann.has_shadow()) == (None, False)
    ann.run("condor_transfer_data", cluster)
    assert (ann.finish(cluster), ann.read("out")) == (["4"], ["hi"])


def test_paths_come_from_the_submit_file_and_ones_own_edits_never_from_the_head(lab, ann, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    cluster = ann.submit(f"shell = echo o; echo e >&2; echo r > r\n{FILES}hold = true\nqueue")
    edits = {"Iwd": "", "Out": "/o", "DAGManNodesLog": "/d"}
    lab.head.run("condor_qedit", cluster, *(f'{name}="{elsewhere}{last}"' for name, last in edits.items()))
    lab.head.run("condor_qedit", cluster, f'TransferOutputRemaps="r={elsewhere}/r"')
    ann.run("condor_qedit", cluster, "Err", '"mine"')
    ann.run("condor_release", cluster)
    ann.finish(cluster)
    assert (ann.files(), os.listdir(elsewhere)) == (["job.log", "job.sub", "mine", "out", "r"], [])


def test_a_name_from_the_match_is_filled_in(ann):
    ann.finish(ann.submit("shell = echo hi\noutput = out.$$(Flavour)\nqueue"))
    assert ann.read("out.mint") == ["hi"]


def test_a_link_that_the_submit_file_does_not_name_is_not_followed(ann, tmp_path):
    (target := tmp_path / "target").write_text("mine")
    (ann.work / "r").symlink_to(target)
    cluster = ann.submit("shell = echo theirs > r\nqueue")
    assert (ann.reach(cluster, HELD, "HoldReasonSubCode"), target.read_text()) == (["40"], "mine")


def test_each_machine_of_one_person_gets_only_its_own_jobs(lab, away, tmp_path):
    desktop = lab.person(tmp_path / "desktop", people.ANN)
    finished(away, cluster := away.submit(f"shell = echo laptop\n{FILES}queue"))
    desktop.finish(desktop.submit(f"shell = echo desktop\n{FILES}queue"))
    assert (desktop.read("out"), away.read("out")) == (["desktop"], None)
    desktop.run("condor_transfer_data", "-into", "rescued", cluster)
    assert (desktop.finish(cluster), desktop.read(f"rescued/{cluster}.0/_condor_stdout")) == (
        ["4"],
        ["laptop"],
    )


@pytest.mark.parametrize("who", ["login", "spool", "head"])
def test_a_dot_file_is_replaced_only_if_the_submit_file_names_it(lab, ann, who):
    person, flags = lab.head if who == "head" else ann, ["-spool"] * (who == "spool")
    person.write(".profile", "mine")
    person.write(".ssh/config", "mine")

    def run(lines):
        cluster = person.submit(f"should_transfer_files = YES\n{lines}\nqueue", *flags)
        if flags:
            person.reach(cluster, COMPLETED)
            person.run("condor_transfer_data", cluster)
        assert person.finish(cluster) == ["4"]

    run("shell = echo x > .profile; echo x > .new")
    run("shell = mkdir -p d/.ssh; echo x > d/.ssh/keys; echo x > d/.profile\ntransfer_output_files = d/")
    assert [person.read(name) for name in (".profile", ".new", ".ssh/keys")] == [["mine"], ["x"], None]
    run("shell = echo asked > .profile\ntransfer_output_files = .profile")
    assert person.read(".profile") == ["asked"]


def test_every_job_of_a_factory_is_logged_once(ann):
    ann.submit(f"shell = true\n{FILES}max_materialize = 2\nqueue 5")
    ann.run("condor_wait", "job.log")
    assert sorted(ann.events().split()) == [*["000"] * 5, *["001"] * 5, *["005"] * 5, "035", "036"]
    assert ann.files() == ["err", "job.log", "job.sub", "out"]


def test_condor_run_prints_the_output_and_brings_back_the_files(ann):
    ann.write("data", "b\na\n")
    done = ann.run(
        "condor_run", "-a", "transfer_input_files = data", "sort data | tee sorted; exit 3", check=False
    )
    assert (done.returncode, done.stdout, done.stderr) == (3, "a\nb\n", "")
    assert ann.read("sorted") == ["a", "b"]
    assert list(ann.work.glob(".condor_*")) == []
