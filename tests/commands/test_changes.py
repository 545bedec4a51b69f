"""The commands that change jobs and nodes. The expected reports are HTCondor's."""

import socket
import subprocess

import pytest

from condorlet.client.environment import user_name
from support.pools import CONDORLET, HELD, IDLE, REMOVED, RUNNING
from support.threaded import threaded_pool

STUCK = "executable = /bin/true\nrequirements = false\n"
WAITS = """
    #!/bin/sh
    echo first
    echo trouble >&2
    echo noted >notes
    until [ -e @WORK@/go ]; do sleep 0.02; done
    echo last
    until [ -e @WORK@/stop ]; do sleep 0.02; done
"""


@pytest.fixture(scope="module")
def shared_pool(tmp_path_factory):
    with threaded_pool(tmp_path_factory.mktemp("changes"), nodes=2) as pool:
        pool.write("job.sh", WAITS)
        yield pool


@pytest.fixture
def pool(shared_pool):
    yield shared_pool
    shared_pool.run("condor_rm", "-all", check=False)
    shared_pool.until(lambda: not shared_pool.queue("ProcId"))
    for name in ("go", "stop"):
        (shared_pool.work / name).unlink(missing_ok=True)


def said(pool, *argv):
    done = pool.run(*argv, check=False)
    return done.returncode, done.stdout.strip(), done.stderr.strip()


def start(pool, node="node1"):
    files = "output = out\nerror = err\nshould_transfer_files = YES"
    cluster = pool.submit(f'executable = job.sh\n{files}\nrequirements = Machine == "{node}"\nqueue')
    await_start(pool, cluster, 1)
    return cluster


def await_start(pool, cluster, number):
    pool.until(lambda: pool.queue("JobStatus NumJobStarts", cluster) == [f"{RUNNING} {number}"])


def test_each_job_id_gets_a_line(pool):
    c = pool.submit(STUCK + "queue 2")
    assert said(pool, "condor_hold", f"{c}.0", f"{c}.7") == (0, f"Job {c}.0 held", f"Job {c}.7 not found")
    assert said(pool, "condor_hold", f"{c}.0") == (1, "", f"Job {c}.0 already held")
    assert said(pool, "condor_release", f"{c}.1") == (1, "", f"Job {c}.1 not held to be released")
    assert said(pool, "condor_vacate_job", f"{c}.1") == (1, "", f"Job {c}.1 not running to be vacated")
    assert said(pool, "condor_release", f"{c}.0") == (0, f"Job {c}.0 released", "")
    assert said(pool, "condor_rm", f"{c}.0") == (0, f"Job {c}.0 marked for removal", "")


def test_clusters_owners_and_constraints_get_one_line(pool):
    c, me = pool.submit(STUCK + "queue 2"), user_name()
    assert said(pool, "condor_hold", c) == (0, f"All jobs in cluster {c} have been held", "")
    assert said(pool, "condor_hold", c) == (1, "", f"Couldn't find/hold all jobs in cluster {c}")
    assert said(pool, "condor_release", me) == (0, f'All jobs of user "{me}" have been released', "")
    assert said(pool, "condor_rm", "-const", "ProcId==1")[1] == (
        "All jobs matching constraint (ProcId==1) have been marked for removal"
    )
    assert said(pool, "condor_rm", "-all") == (0, "All jobs have been marked for removal", "")
    pool.finish(c, jobs=2)
    assert said(pool, "condor_rm", "-all") == (0, "", "condor_rm:0:There are no jobs in the queue")


def test_a_constraint_narrows_the_clusters_that_are_named(pool):
    first, second = (pool.submit(STUCK + "queue 2") for _ in range(2))
    assert said(pool, "condor_hold", first, "-const", "ProcId==1")[1] == (
        f"All jobs matching constraint ((ProcId==1) && (ClusterId == {first})) have been held"
    )
    assert pool.queue("JobStatus", first, second) == [str(status) for status in (IDLE, HELD, IDLE, IDLE)]


@pytest.mark.parametrize(
    "argv",
    [[], [""], ["-constraint", ""], ["-all", "99"], ['" || true || "'], ["9" * 30], ["-reason", "why"]],
)
def test_a_slip_of_the_hand_removes_nothing(pool, argv):
    cluster = pool.submit(STUCK + "queue")
    assert said(pool, "condor_rm", *argv)[:2] == (1, "")
    assert pool.queue("JobStatus", cluster) == [str(IDLE)]


def test_a_hold_records_its_reason_and_subcode(pool):
    cluster = pool.submit(STUCK + "queue")
    pool.run("condor_hold", cluster, "-reason", "why", "-subcode", 7)
    assert pool.queue("HoldReason HoldReasonCode HoldReasonSubCode") == [f"why (by user {user_name()}) 1 7"]


def test_forcex_drops_only_jobs_that_are_already_removed(pool):
    c = pool.submit(STUCK + "leave_in_queue = true\nqueue")
    assert said(pool, "condor_rm", "-f", f"{c}.0")[2] == f"Job {c}.0 not in `X' state to be forcibly removed"
    pool.run("condor_rm", c)
    pool.reach(c, REMOVED)
    assert said(pool, "condor_rm", "-f", f"{c}.0")[1] == f"Job {c}.0 removed locally (remote state unknown)"
    assert pool.queue("ProcId") == []


@pytest.mark.parametrize(
    ("argv", "values"),
    [
        (["{c}", "A", "2", "B", '"x y"'], ["2 x y", "2 x y"]),
        (["{c}.1", "A=1 + 1", "B", "A == 2"], ["undefined undefined", "2 true"]),
        (["{c}", "A", "-5", "B", "-A"], ["-5 5", "-5 5"]),
        (["-constraint", "ProcId == 0", "A", "1", "B=2"], ["1 2", "undefined undefined"]),
        ([user_name(), "-const", "ProcId == 0", "A=1", "B=2"], ["1 2", "undefined undefined"]),
        (["-jobids", "{c}.0,{c}.1", "-owner", user_name(), "A=1", "B=2"], ["1 2", "1 2"]),
        (["{c}", "-edits", "edits.ad"], ["7 8", "7 8"]),
    ],
)
def test_qedit_sets_attributes(pool, argv, values):
    pool.write("edits.ad", "A = 7\nB = A + 1\n")
    cluster = pool.submit(STUCK + "queue 2")
    count = sum("undefined" not in row for row in values)
    report = "\n".join(f'Set attribute "{name}" for {count} matching jobs.' for name in "AB")
    assert said(pool, "condor_qedit", *(word.format(c=cluster) for word in argv)) == (0, report, "")
    assert pool.queue("A B") == values


@pytest.mark.parametrize(
    ("argv", "complaint"),
    [
        (["A=1"], "name the jobs"),
        (["{c}", "A=1", "B"], "B needs a value"),
        (["{c}", "A=1", "B", "1 +"], "illegal value for B"),
        (["{c}", "A=1", "a b", "1"], '"a b" is not an attribute name'),
        (["{c}", "A=1", "ProcId=5"], "ProcId"),
        (["{c}", "-owner", "nobody else", "A=1"], "no job in the queue matches"),
    ],
)
def test_a_bad_edit_changes_nothing(pool, argv, complaint):
    cluster = pool.submit(STUCK + "queue")
    status, out, err = said(pool, "condor_qedit", *(word.format(c=cluster) for word in argv))
    assert (status, out, pool.queue("A")) == (1, "", ["undefined"])
    assert complaint in err


def test_a_dry_run_only_counts(pool):
    cluster = pool.submit(STUCK + "queue 2")
    assert (
        said(pool, "condor_qedit", "-dry-run", cluster, "A=1")[1]
        == 'Can Set attribute "A" for 2 matching jobs.'
    )
    assert pool.queue("A") == ["undefined"] * 2


def test_prio_sets_and_steps_each_jobs_own_priority(pool):
    c = pool.submit(STUCK + "queue 3")
    for argv in (["-p", "5", f"{c}.0"], ["+2", c], ["-3", f"{c}.1"]):
        assert said(pool, "condor_prio", *argv) == (0, "", "")
    assert pool.queue("JobPrio") == ["7", "-1", "2"]
    assert said(pool, "condor_prio", "-p", "-4", f"{c}.9") == (
        1,
        "",
        f"Couldn't retrieve current priority for {c}.9.",
    )
    assert pool.queue("JobPrio") == ["7", "-1", "2"]


def test_vacated_jobs_start_again(pool):
    c = start(pool)
    assert said(pool, "condor_vacate_job", "-fast", f"{c}.0")[1] == f"Job {c}.0 fast-vacated"
    await_start(pool, c, 2)
    assert said(pool, "condor_vacate", "node1")[1] == 'Sent "Vacate-All-Claims" command to startd node1'
    await_start(pool, c, 3)
    pool.run("condor_vacate", "-fast", *pool.queue("RemoteHost"))
    await_start(pool, c, 4)
    assert len(said(pool, "condor_vacate", "-all")[1].splitlines()) == 2
    await_start(pool, c, 5)


@pytest.mark.parametrize(
    ("argv", "complaint"),
    [
        (["condor_vacate"], "several nodes"),
        (["condor_vacate", "node9"], "The pool's nodes are: node1, node2"),
        (["condor_drain", "schedd"], "Can't find address for startd schedd"),
        (["condor_reconfig", "-daemon", "credd"], 'no daemon "credd"'),
        (["condor_tail", "999.0"], "No such job: 999.0"),
    ],
)
def test_what_the_pool_lacks_is_named(pool, argv, complaint):
    status, _, err = said(pool, *argv)
    assert status == 1
    assert complaint in err


def test_a_drained_node_takes_jobs_again_once_that_is_cancelled(pool):
    cluster = start(pool, "node2")
    pool.run("condor_drain", "-fast", "-reason", "new disk", "node2")
    pool.reach(cluster, IDLE)
    pool.until(lambda: pool.status("Machine State DrainReason", "Draining") == ["node2 Drained new disk"])
    assert said(pool, "condor_drain", "-cancel", "node2")[1] == "Sent request to cancel draining on node2"
    await_start(pool, cluster, 2)


def test_reconfig_reaches_the_daemons_named_and_reports_a_bad_file(pool):
    original = pool.config.read_text()
    pool.config.write_text(original + "Rack = 7\nSTARTD_ATTRS = Rack\n")
    assert said(pool, "condor_reconfig", "node2")[1] == 'Sent "Reconfig" command to startd node2'
    pool.until(lambda: pool.status("Machine", "PartitionableSlot && Rack == 7") == ["node2"])
    pool.config.write_text(original + "START = 1 +\n")
    status, _, err = said(pool, "condor_reconfig")
    pool.config.write_text(original)
    assert status == 1
    assert "node1, node2 kept the old settings" in err
    assert said(pool, "condor_reconfig") == (0, 'Sent "Reconfig" command to local master', "")


def test_tail_reads_a_running_jobs_files(pool):
    job = f"{start(pool)}.0"
    pool.until(lambda: said(pool, "condor_tail", "-no-stdout", job, "notes")[1] == "noted")
    assert said(pool, "condor_tail", "-stderr", job)[1] == "first\ntrouble"
    assert said(pool, "condor_tail", "-maxbytes", 3, job)[1] == "st"
    pool.run("condor_hold", job)
    assert said(pool, "condor_tail", job) == (1, "", f"Job {job} is not running.")


def test_tail_says_why_it_waits_for_a_job_that_is_getting_its_input(pool):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/data"
        job = pool.submit(f"shell = true\nshould_transfer_files = YES\ntransfer_input_files = {url}\nqueue")
        pool.reach(job, RUNNING)
        argv = [*CONDORLET, "tail", f"{job}.0"]
        with subprocess.Popen(argv, env=pool.env, stderr=subprocess.PIPE, text=True) as process:
            try:
                assert process.stderr.readline() == f"Waiting: job {job}.0 is still getting its input.\n"
            finally:
                pool.run("condor_rm", job)
            assert process.wait() == 1


def test_tail_follows_until_the_job_ends(pool):
    argv = [*CONDORLET, "tail", "-f", f"{start(pool)}.0"]
    with subprocess.Popen(argv, env=pool.env, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "first\n"
        pool.write("go", "")
        assert process.stdout.readline() == "last\n"
        pool.write("stop", "")
        assert (process.communicate()[0], process.returncode) == ("", 0)


def test_wait_straight_after_a_submit_sees_the_job(pool):
    for number in range(10):
        pool.submit(STUCK + f"log = fresh{number}.log\nqueue")
        assert said(pool, "condor_wait", "-wait", 0, f"fresh{number}.log") == (1, "Time expired.", "")


def test_a_string_that_no_encoding_can_hold_is_still_printed(pool):
    pool.write("odd.json", '{"Odd": "a\\ud800"}')
    cluster = pool.submit(STUCK + "queue")
    pool.run("condor_qedit", cluster, "-edits", "odd.json")
    done = subprocess.run([*CONDORLET, "q", "-af", "Odd"], env=pool.env, capture_output=True)
    assert (done.returncode, done.stderr, done.stdout[:1]) == (0, b"", b"a")


def test_watch_q_follows_the_logs_of_the_jobs_in_the_queue(pool):
    pool.finish(pool.submit("executable = /bin/true\nlog = watched.log\nqueue"))
    unlogged = pool.submit(STUCK + "queue")
    pool.submit(STUCK + "log = watched.log\nbatch_name = sweep\nqueue 2")
    status, out, err = said(pool, "condor_watch_q", "-exit", "all,idle,3")
    assert (status, out.splitlines()[1].split()[:5]) == (3, ["sweep", "2", "-", "-", "2"])
    assert f"Cluster {unlogged} does not have a job event log file" in err


def test_acting_on_many_jobs_in_an_empty_queue_is_no_failure(pool):
    for argv in (["-all"], ["5"], [user_name()], ["-held", "5.0"], ["-constraint", "JobStatus == 5"]):
        assert said(pool, "condor_rm", *argv) == (0, "", "condor_rm:0:There are no jobs in the queue")
    assert said(pool, "condor_rm", "5.0") == (1, "", "Job 5.0 not found")


def test_held_narrows_every_way_to_name_jobs(pool):
    held, idle = pool.submit(STUCK + "hold = true\nqueue 2"), pool.submit(STUCK + "queue")
    assert said(pool, "condor_rm", "-held", idle) == (
        1,
        "",
        f"Couldn't find/remove all held jobs in cluster {idle}",
    )
    named = f"held jobs matching constraint ((ClusterId == {held} && ProcId == 0))"
    assert said(pool, "condor_rm", "-held", f"{held}.0")[1] == f"All {named} have been marked for removal"
    assert said(pool, "condor_rm", "-held") == (0, "All held jobs have been marked for removal", "")
    assert pool.queue("ClusterId") == [str(idle)]


def test_a_real_job_is_suspended_and_continued(pool):
    c = start(pool)
    assert said(pool, "condor_continue", f"{c}.0") == (1, "", f"Job {c}.0 not running to be continued")
    assert said(pool, "condor_suspend", c) == (0, f"All jobs in cluster {c} have been suspended", "")
    pool.reach(c, 7)
    for name in ("go", "stop"):
        pool.write(name, "")
    assert said(pool, "condor_reschedule") == (0, 'Sent "Reschedule" command to local schedd', "")
    assert said(pool, "condor_continue", f"{c}.0") == (0, f"Job {c}.0 continued", "")
    assert pool.finish(c, "ExitCode TotalSuspensions") == ["0 1"]


def test_a_malformed_start_drains_nothing(pool):
    status, _, err = said(pool, "condor_drain", "-start", "1 +", "node2")
    assert (status, "-start is not a valid expression" in err) == (1, True)
    assert pool.status("Machine", "Draining") == []
