"""Files go to the spool with the submit, and come back with condor_transfer_data."""

import os
import shutil

import pytest

from support.pools import COMPLETED, RUNNING
from support.proxies import proxy_text

IDLE_JOB = "executable = /bin/true\ntransfer_executable = false\nrequirements = false\nlog = job.log\n"


def shell(script, *lines, count=1):
    return "\n".join([f"shell = {script}", "log = job.log", *lines, f"queue {count}"])


def test_a_job_runs_from_the_spool_and_its_output_comes_back_to_where_the_file_says(lab, ann):
    ann.write(
        "job.sh", "#!/bin/sh\ncat - tables/deep/t flat\necho e$1 >&2\necho $1 > r\nmkdir d\necho p > d/p\n"
    )
    ann.write("in/stdin", "one\n")
    ann.write("in/tables/deep/t", "two\n")
    ann.write("in/more/flat", "three\n")
    ann.write(
        "job.sub",
        """
        executable = job.sh
        arguments = $(Process)
        input = in/stdin
        transfer_input_files = in/tables, in/more/
        transfer_output_files = r, d
        transfer_output_remaps = "r = results/$(Process).txt"
        output = logs/$(Process).out
        error = $(Process).err
        log = job.log
        queue 2
        """,
    )
    done = ann.run("condor_submit", "-spool", "-terse", "job.sub")
    cluster = int(done.stdout.split(".")[0])
    shutil.rmtree(ann.work / "in")
    assert ann.run("condor_wait", "job.log").stdout == "All jobs done.\n"
    assert ann.queue("JobStatus Owner", cluster) == ["4 ann"] * 2
    assert ann.files() == ["job.log", "job.sh", "job.sub"]

    done = ann.run("condor_transfer_data", cluster)
    assert (done.stdout, done.stderr) == ("Fetching data files...\n", "")
    assert ann.read("logs/1.out") == ["one", "two", "three"]
    assert [ann.read(name) for name in ("1.err", "results/0.txt", "results/1.txt", "d/p")] == [
        ["e1"], ["0"], ["1"], ["p"]
    ]  # fmt: skip
    assert sorted(ann.events().split()) == ["000", "000", "001", "001", "005", "005"]
    assert ann.finish(cluster, "JobStatus StageOutFinish>0", jobs=2) == ["4 true"] * 2
    ann.until(lambda: not lab.spooled_files())


def test_a_proxy_is_spooled_and_manifests_and_failure_files_reach_the_output_directory(ann):
    ann.write("proxy", proxy_text(4102444800))
    lines = ("output_directory = run$(Process)", "manifest = true", "x509userproxy = proxy", "output = o")
    failing = ('+FailureFiles = "d"', "success_exit_code = 0", "max_retries = 0")
    script = "mkdir d; cp $X509_USER_PROXY d/seen; echo >r; exit $(Process)"
    cluster = ann.submit(shell(script, *lines, *failing, count=2))
    ann.run("condor_wait", "job.log")
    ann.run("condor_transfer_data", cluster)
    manifest = [f"run0/{cluster}_0_manifest/{name}" for name in ("environment", "in", "out")]
    returned = [name for name in ann.files() if name.startswith("run")]
    assert returned == [*manifest, "run0/o", "run0/r", "run1/d/seen", "run1/o"]
    assert ann.read("run1/d/seen") == ann.read("proxy")


@pytest.mark.parametrize("name", ["OutputDirectory", "FailureFiles", "ManifestDir"])
def test_nothing_is_fetched_to_where_an_edit_says(ann, name):
    cluster = ann.submit(shell("echo >r"))
    ann.reach(cluster, COMPLETED)
    ann.run("condor_qedit", cluster, name, '"elsewhere"')
    assert "its paths have changed" in ann.run("condor_transfer_data", cluster, check=False).stderr


def test_hold_cannot_go_with_the_spool_flag(ann):
    ann.write("job.sub", shell("true", "hold = true"))
    done = ann.run("condor_submit", "-spool", "job.sub", check=False)
    assert (done.returncode, ann.queue("ClusterId")) == (1, [])
    assert "hold = true: cannot go with -spool" in done.stderr


def test_the_account_of_a_pool_spools_only_when_asked_and_says_nothing(lab):
    head = lab.head
    head.write("job.sub", shell("echo hi", "output = out"))
    done = head.run("condor_submit", "-terse", "-spool", "job.sub")
    assert done.stderr == ""
    head.run("condor_watch_q", "-exit", "all,done")
    assert head.read("out") is None
    head.run("condor_transfer_data", "-all")
    assert head.read("out") == ["hi"]

    plain = head.submit(IDLE_JOB + "queue")
    assert "was not spooled" in head.run("condor_transfer_data", plain, check=False).stderr


def test_a_file_that_jobs_share_is_kept_once(lab, ann):
    ann.write("shared", "s")
    for number in range(3):
        ann.write(f"own{number}", str(number))
    ann.submit(IDLE_JOB + "transfer_input_files = shared, own$(Process)\nqueue 3")
    assert sorted(path.read_text() for path in lab.spooled_files()) == ["0", "1", "2", "s"]


def test_a_file_larger_than_a_part_arrives_whole_both_ways(ann):
    (ann.work / "big").write_bytes(data := os.urandom(1_500_000))
    cluster = ann.submit(shell("cp big copy", "transfer_input_files = big"))
    ann.run("condor_wait", "job.log")
    ann.run("condor_transfer_data", cluster)
    assert (ann.work / "copy").read_bytes() == data


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ("absent", "absent: (errno 2)"),
        ("folder", "pipes, sockets and devices"),
        ("$$(Flavour)", "could be any file"),
        ("x.$$(Flavour)", "no file here fits"),
    ],
)
def test_input_that_cannot_be_sent_queues_nothing_and_leaves_nothing(lab, ann, entry, said):
    (ann.work / "folder").mkdir()
    (ann.work / "folder/a").write_bytes(bytes(1_200_000))
    os.mkfifo(ann.work / "folder/pipe")
    ann.write("job.sub", IDLE_JOB + f"transfer_input_files = {entry}\nqueue")
    assert said in ann.fails("condor_submit", "job.sub")
    assert ann.queue("ProcId") == []
    ann.until(lambda: not lab.spooled_files())


def test_the_match_chooses_among_spooled_files_and_names_the_output(ann):
    ann.write("taste.mint", "fresh\n")
    ann.write("taste.lime", "sour\n")
    cluster = ann.submit(
        shell("cat taste.*", "transfer_input_files = taste.$$(Flavour)", "output = $$(Flavour).out")
    )
    ann.run("condor_wait", "job.log")
    ann.run("condor_transfer_data", cluster)
    assert ann.read("mint.out") == ["fresh"]


def test_a_retry_gets_the_input_as_the_try_before_left_it(ann):
    ann.write("tries", "")
    ann.write("state/first", "")
    script = "echo x >> tries; n=`wc -l < tries`; touch state/$n; ls state; test $n = 3"
    lists = [f"transfer_{way}_files = tries, state" for way in ("input", "output")]
    cluster = ann.submit(shell(script, *lists, "output = out", "max_retries = 4"))
    assert ann.reach(cluster, COMPLETED, "NumJobStarts ExitCode") == ["3 0"]
    ann.run("condor_transfer_data", cluster)
    assert (ann.read("tries"), ann.read("out")) == (["x"] * 3, ["1", "2", "3", "first"])


def test_a_checkpoint_and_streamed_output_outlast_an_eviction_and_a_restart(lab, ann):
    script = "[ -e saved ] || { echo a; echo b > saved; exit 85; }; [ -e @WORK@/go ] || sleep 600; cat saved"
    cluster = ann.submit(shell(script, "checkpoint_exit_code = 85", "output = out", "stream_output = true"))
    ann.until(lambda: ann.queue("CheckpointNumber", cluster) == ["0"])
    assert "have not completed" in ann.run("condor_transfer_data", cluster).stderr
    assert (ann.read("out"), ann.queue("JobStatus", cluster)) == (["a"], [str(RUNNING)])
    ann.run("condor_hold", cluster)
    lab.restart("schedd")
    ann.write("go", "")
    ann.run("condor_release", cluster)
    ann.run("condor_wait", "job.log")
    ann.run("condor_transfer_data", cluster)
    assert ann.read("out") == ["a", "b"]


def test_a_job_uses_a_sandbox_even_if_its_file_says_no_transfer(ann):
    ann.write("job.sub", shell("echo hi > made", "should_transfer_files = NO", "requirements = false"))
    assert "though should_transfer_files is NO" in ann.run("condor_submit", "-spool", "job.sub").stderr
    ann.run("condor_qedit", "ann", "ShouldTransferFiles", '"NO"', "Requirements", "true")
    ann.run("condor_wait", "job.log")
    assert ann.read("made") is None
    ann.run("condor_transfer_data", "-all")
    assert ann.read("made") == ["hi"]


def test_late_jobs_keep_their_input_until_the_last_has_left(ann):
    ann.write("data", "d\n")
    lines = ("transfer_input_files = data", "max_materialize = 1", "leave_in_queue = false")
    cluster = ann.submit(shell("cat data", *lines, count=3))
    ann.run("condor_wait", "job.log")
    assert ann.finish(cluster, "ExitCode", jobs=3) == ["0"] * 3


def test_a_job_that_leaves_when_fetched_outlasts_a_failed_fetch(ann):
    until_fetched = "leave_in_queue = JobStatus == 4 && StageOutFinish is undefined"
    cluster = ann.submit(shell("echo hi", "output = out", until_fetched))
    ann.reach(cluster, COMPLETED)
    (ann.work / "out").mkdir()
    assert f"Job {cluster}.0: writing to file {ann.work}/out" in ann.fails("condor_transfer_data", cluster)
    (ann.work / "out").rmdir()
    ann.run("condor_transfer_data", cluster)
    assert ann.read("out") == ["hi"]
    assert "is not in the queue" in ann.fails("condor_transfer_data", f"{cluster}.0")


def test_a_log_that_submits_share_gets_each_event_once_and_tells_of_a_removal(ann):
    first = ann.submit(shell("true"))
    ann.run("condor_wait", "job.log")
    second = ann.submit(IDLE_JOB + "queue")
    assert ann.run("condor_wait", "-wait", "0", "job.log", check=False).stdout == "Time expired.\n"
    ann.run("condor_transfer_data", "-all")
    ann.run("condor_transfer_data", second)
    ann.run("condor_rm", second)
    said = ann.run("condor_wait", "-status", "job.log").stdout.splitlines()
    assert said[-2:] == [f"{second}.0.0 aborted", "All jobs done."] and f"{first}.0.0 completed" in said
    assert ann.events() == "000 001 005 000 009"


def test_htcondor_reads_the_copy_of_a_log(ann):
    htcondor = pytest.importorskip("htcondor2")
    ann.submit(shell("true"))
    ann.run("condor_wait", "job.log")
    kinds = [int(event.type) for event in htcondor.JobEventLog(str(ann.work / "job.log")).events(0)]
    assert [kind for kind in kinds if kind not in (6, 40)] == [0, 1, 5]


def test_waiting_for_a_cluster_that_the_pool_lacks_says_so(ann):
    ann.write(
        "job.log", "000 (9999.000.000) 2026-01-01 00:00:00 Job submitted from host: <h:1?spooled=ab>\n...\n"
    )
    assert "no spooled cluster 9999" in ann.fails("condor_wait", "job.log")


def test_each_person_has_a_share_of_the_spool_which_a_restart_remembers(lab, ann, bob):
    for person in (ann, bob):
        (person.work / "big").write_bytes(bytes(3 << 20))
        person.write("big.sub", IDLE_JOB + "transfer_input_files = big\nqueue")
        person.run("condor_submit", "big.sub")
    lab.restart("schedd")
    assert "CONDORLET_MAX_SPOOL_MB_PER_OWNER = 4" in ann.fails("condor_submit", "big.sub")
    cluster = ann.submit(shell("head -c 2000000 /dev/zero > more"))
    ann.reach(cluster, COMPLETED)  # Output is never refused.

    ann.run("condor_rm", cluster - 3)
    ann.until(lambda: len(lab.spooled_files()) == 2)
    ann.run("condor_submit", "big.sub")


def test_a_schedd_that_starts_deletes_what_no_queued_job_owns(lab, ann):
    ann.write("data", "kept")
    cluster = ann.submit(IDLE_JOB + "transfer_input_files = data\nqueue")
    for stray in ("unfinished/submit.1/7/x", f"jobs/{cluster + 1}/input/x", f"jobs/{cluster}/5/x"):
        (lab.spool / stray).parent.mkdir(parents=True)
        (lab.spool / stray).write_text("stray")
    lab.restart("schedd")
    assert [path.read_text() for path in lab.spooled_files()] == ["kept"]
