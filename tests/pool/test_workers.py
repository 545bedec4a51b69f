"""A head and workers on loopback: joining, leaving, returning, and the restart of either side."""

import os
import shutil
import signal

import psutil
import pytest

from support.pools import COMPLETED, IDLE, RUNNING

WHEN_ASKED = """
#!/bin/sh
trap '{}' TERM
echo began
while :; do sleep 0.1; done
"""
SLEEPER = "executable = /bin/sleep\narguments = 600\nlog = job.log\nqueue"
UNTIL_TOLD = """
#!/bin/sh
trap 'echo finished; exit 0' USR1
echo $0
while :; do sleep 0.1; done
"""


def runs_on(head, cluster, node):
    where = f'JobStatus == {RUNNING} && regexp("@{node}$", RemoteHost) && NumJobStarts == NumShadowStarts'
    head.until(lambda: head.queue("ProcId", cluster, "-constraint", where))


def first_line(head, cluster):
    head.until(lambda: head.queue("NumJobStarts", cluster) == ["1"])
    return head.until(lambda: head.run("condor_tail", f"{cluster}.0", check=False).stdout).split()[0]


def process_of(script):
    """The process that runs a job's script. The pid that a confined job sees is not the machine's."""
    found = [
        each for each in psutil.process_iter(["cmdline", "ppid"]) if script in (each.info["cmdline"] or ())
    ]
    (first,) = (each for each in found if each.info["ppid"] not in [other.pid for other in found])
    return first


def test_a_worker_joins_with_the_printed_command_and_runs_a_job_with_its_files(head):
    said = head.up().stdout
    assert f"condorlet join {head.address} --key join.key" in said
    assert head.key.read_text().strip() not in said
    worker = head.worker("MEMORY = 3000")
    done = worker.launch(
        "join", head.address, "--key", "-", "--config", worker.config, stdin=head.key.read_text()
    )
    name = worker.manifest()["name"]
    assert (f"as {name} in the pool at {head.address}" in done.stdout, done.stderr) == (True, "")
    assert head.status("Machine FileSystemDomain UidDomain Memory") == [f"{name} {name} {name} 3000"]

    head.write("in.txt", "from the head\n")
    head.write("job.sh", "#!/bin/sh\ncat in.txt > made.txt; pwd")
    cluster = head.submit("executable = job.sh\ntransfer_input_files = in.txt\noutput = out\nqueue")
    assert head.finish(cluster, "JobStatus ExitCode") == [f"{COMPLETED} 0"]
    assert (head.read("made.txt"), head.read("out") != [str(head.work)]) == (["from the head"], True)

    assert list(worker.daemons()) == [name]
    assert f"{name} starts on 127.0.0.1" in worker.run("condorlet", "logs", name).stdout
    assert str(worker.folder.config) in worker.run("condorlet", "env").stdout
    for member in (head, worker):
        assert member.run("condorlet", "health", "--connected").stdout == "Healthy.\n"
        for steering in (["advance", "1h"], ["fault", "kill", "schedd"]):
            assert "Steering is for tests" in member.run("condorlet", *steering, check=False).stderr

    namesake = head.worker()
    namesake.launch("join", "--key", head.key)
    assert head.status("Machine") == [name, f"{name}-2"]


@pytest.mark.parametrize(
    ("reaction", "seconds", "output"),
    [("echo asked; exit 1", 60, ["began", "asked"]), ("", 1, ["began"])],
    ids=["obedient", "stubborn"],
)
def test_a_worker_that_leaves_signals_its_job_which_moves_at_once_and_it_returns_with_no_key(
    head, reaction, seconds, output
):
    first = head.join("first", f"SHUTDOWN_GRACEFUL_TIMEOUT = {seconds}")
    head.write("job.sh", WHEN_ASKED.format(reaction))
    cluster = head.submit("executable = job.sh\noutput = out\nstream_output = true\nlog = job.log\nqueue")
    head.until(lambda: head.read("out") == ["began"])
    first.stop()
    assert head.read("out") == output
    assert (head.queue("JobStatus", cluster), head.status("Machine")) == ([str(IDLE)], [])
    assert head.events() == "000 001 004"
    first.launch("join")
    runs_on(head, cluster, "first")


def test_jobs_on_workers_outlive_the_head_and_a_worker_starts_while_it_is_down(head):
    busy, late = head.join("busy"), head.join("late", "START = false")
    head.write("job.sh", UNTIL_TOLD)
    cluster = head.submit("executable = job.sh\noutput = out\nlog = job.log\nqueue")
    job = process_of(script := first_line(head, cluster))
    late.stop()
    head.stop()

    assert "Cannot reach the head" in late.launch("join").stderr
    assert "out of touch" in late.run("condorlet", "health").stdout
    assert late.run("condorlet", "health", "--connected", check=False).returncode == 1
    job.send_signal(signal.SIGUSR1)

    assert f"is up at {head.address}" in head.launch("up").stdout
    assert head.finish(cluster, "JobStatus NumJobStarts") == [f"{COMPLETED} 1"]
    assert head.read("out") == [script, "finished"]
    head.until(lambda: set(head.status("Machine")) == {"busy", "late"})
    for worker in (busy, late):
        worker.until(lambda: not worker.run("condorlet", "health", "--connected", check=False).returncode)  # noqa: B023


def test_a_forgotten_nodes_jobs_rerun_at_once_and_its_name_can_go_to_a_new_machine(head):
    lost = head.join("lab1")
    runs_on(head, cluster := head.submit(SLEEPER), "lab1")
    assert "still answers" in head.run("condorlet", "forget", "lab1", check=False).stderr
    assert "The nodes: lab1." in head.run("condorlet", "forget", "lab2", check=False).stderr

    os.kill(pid := lost.daemons()["lab1"]["pid"], signal.SIGSTOP)
    try:
        head.run("condorlet", "forget", "LAB1")
        assert (head.queue("JobStatus", cluster), head.status("Machine")) == ([str(IDLE)], [])
    finally:
        os.kill(pid, signal.SIGCONT)
    head.until(lambda: not lost.folder.is_running())
    for command in (["health"], ["join"]):
        done = lost.run("condorlet", *command, check=False)
        assert (done.returncode, "has been revoked" in done.stderr, "--key" in done.stderr) == (1, True, True)

    head.join("lab1")
    runs_on(head, cluster, "lab1")
    assert "joins anew" in lost.launch("join", "--key", head.key).stderr
    assert set(head.status("Machine")) == {"lab1", "lab1-2"}


def test_the_heads_own_nodes_are_enrolled_and_one_that_it_drops_loses_its_token(start_head):
    head = start_head(nodes=2)

    def enrolled():
        return sorted(each.name for each in head.authority().issued() if each.key and not each.revoked)

    assert head.status("Machine FileSystemDomain") == ["node1 node1", "node2 node2"]
    assert enrolled() == ["node1", "node2"]
    assert head.finish(head.submit("executable = /bin/true\nqueue"), "ExitCode") == ["0"]
    head.stop()
    head.launch("up", "--nodes", "1")
    assert (head.status("Machine"), enrolled()) == (["node1"], ["node1"])


@pytest.mark.parametrize("host", ["::1", "localhost"])
def test_a_head_may_have_an_ipv6_address_or_a_name(start_head, host):
    if host == "::1" and not os.path.exists("/proc/net/if_inet6"):
        pytest.skip("this machine has no IPv6")
    head = start_head(host=host)
    head.join("near")
    assert head.finish(head.submit("executable = /bin/true\nqueue"), "ExitCode") == ["0"]


def copy_of(head, worker):
    """A folder as a backup or a machine's image would have it."""
    copy = head.worker()
    shutil.copytree(worker.folder.path, copy.folder.path, ignore=shutil.ignore_patterns("run", "daemons"))
    return copy


def test_a_worker_that_is_restored_from_an_old_backup_is_used_again(head):
    worker = head.join("lab1")
    backup = copy_of(head, worker)
    for _ in range(2):
        worker.stop()
        worker.launch("join")
    runs_on(head, cluster := head.submit(SLEEPER), "lab1")
    worker.stop()

    backup.launch("join")
    assert backup.manifest()["generation"] > worker.manifest()["generation"]
    runs_on(head, cluster, "lab1")


def test_a_worker_kills_its_job_and_stops_when_a_copy_takes_its_place_while_the_head_is_down(head):
    original = head.join("lab1")
    head.write("job.sh", UNTIL_TOLD)
    cluster = head.submit("executable = job.sh\noutput = out\nqueue")
    job = process_of(first_line(head, cluster))
    head.stop()
    (copy := copy_of(head, original)).launch("join")
    head.launch("up")

    head.until(lambda: not original.folder.is_running())
    assert "must be a copy" in original.run("condorlet", "health", check=False).stderr
    assert not job.is_running()
    head.until(lambda: head.queue("NumJobStarts", cluster) == ["2"])
    assert copy.run("condorlet", "health").returncode == 0
