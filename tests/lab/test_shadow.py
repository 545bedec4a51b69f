"""Two people work from their own machines and only submit. No process on any host runs as root."""

import re
import time
from collections import Counter

import pytest

from support.lab import until
from support.unprivileged import Unprivileged

pytestmark = pytest.mark.timeout(900)

JOBS, CUT_OFF = 200, 60
SWEEP = f"""
shell = sleep 0.5; echo $(Process) `cat name` > result.$(Process); echo done $(Process)
transfer_input_files = name
output = out.$(Process)
log = sweep.log
queue {JOBS}
"""
DAG = """
JOB first first.sub
JOB left middle.sub
JOB right middle.sub
JOB last last.sub
PARENT first CHILD left right
PARENT left right CHILD last
SCRIPT POST last report
"""
FILES = {
    "sweep.sub": SWEEP,
    "flow.dag": DAG,
    "first.sub": "shell = cp name start\ntransfer_input_files = name\npriority = 1\nqueue",
    "middle.sub": "shell = echo $(JOB) `cat start` > $(JOB)\ntransfer_input_files = start\nqueue",
    "last.sub": "shell = cat left right\ntransfer_input_files = left, right\noutput = both\nqueue",
    "report": "#!/bin/sh\necho `id -u` `uname -n` `cat both` > reported\n",
}


def shadow_of(person):
    return [each for each in person.host.processes() if "condorlet.shadow" in each.info["cmdline"]]


def test_every_result_arrives_once_through_a_partition_a_killed_shadow_and_a_restart(lab, figure):
    names = ("head", "worker", "ann", "bob")
    head, worker, ann, bob = (Unprivileged(lab.host(name), 61500 + n) for n, name in enumerate(names))
    head.run("condorlet", "up", "--head", "--address", "head")
    worker.write("node.conf", "NUM_CPUS = 4\nMEMORY = 4096\n")
    worker.write("join.key", head.read(".local/state/condorlet/pool/secrets/join.key"))
    worker.run("condorlet", "join", "head", "--key", "join.key", "--config", "node.conf")
    for person in (ann, bob):
        token = head.run("condorlet", "token_create", "-identity", person.host.name).stdout
        person.run("condorlet", "login", input=token)
        for name, text in {**FILES, "name": person.host.name}.items():
            person.write(name, text)

    began = time.monotonic()
    for person in (ann, bob):
        person.run(
            "sh", "-ec", 'eval "$(condorlet env)"; condor_submit sweep.sub; condor_submit_dag flow.dag'
        )

    def ends(person, log="sweep.log"):
        return re.findall(r"(?m)^005 \(\d+\.(\d+)", person.read(log))

    def has_results_for_its_log(person):
        return all(person.read(f"out.{int(proc)}") for proc in ends(person))

    until(lambda: len(ends(ann)) >= 10 and ends(ann, "flow.dag.nodes.log"), "ann's first results")
    with lab.partitioned(ann.host):
        cut = time.monotonic()
        (shadow,) = (each for each in shadow_of(ann) if each.info["name"] != "sh")
        shadow.kill()
        head.run("condorlet", "down")
        head.run("condorlet", "up")
        while time.monotonic() < cut + CUT_OFF:
            assert has_results_for_its_log(bob)
            time.sleep(1)
        waiting = len(
            head.run("condorlet", "q", "ann", "-constraint", "ResultsWaiting", "-af", "ProcId").stdout.split()
        )
        assert waiting and len(ends(ann)) < JOBS
        commands = ("sleep", "unshare", "nsenter")
        roots = [p.info for h in lab.hosts.values() for p in h.processes() if not p.info["uids"].real]
        assert [each for each in roots if each["name"] not in commands] == []

    # Nobody types anything more.
    for person in (ann, bob):
        until(
            lambda person=person: has_results_for_its_log(person) and not shadow_of(person), "the work to end"
        )
    took = time.monotonic() - began
    for person in (ann, bob):
        name = person.host.name
        for proc in range(JOBS):
            assert (person.read(f"out.{proc}"), person.read(f"result.{proc}")) == (
                f"done {proc}\n",
                f"{proc} {name}\n",
            )
        events = Counter(re.findall(r"(?m)^00[015] \(\d+\.\d+", person.read("sweep.log")))
        assert (len(events), set(events.values())) == (3 * JOBS, {1})
        assert len(ends(person, "flow.dag.nodes.log")) == 4
        assert person.read("reported") == f"{person.uid} {name} left {name} right {name}\n"
        assert [
            path.name for path in person.home.iterdir() if re.search(r"\.\d+\.\d+$|^\.condorlet-", path.name)
        ] == []
        history = person.run("condorlet", "history", name, "-af", "JobStatus", "ExitCode").stdout
        assert history == "4 0\n" * (JOBS + 5)
    assert head.run("condorlet", "q", "-allusers", "-af", "ProcId").stdout == ""
    assert [name for name, host in lab.hosts.items() if host.strays()] == []
    assert ann.host.listeners() == bob.host.listeners() == []
    figure(
        f"two people's {2 * (JOBS + 5)} jobs, one cut off for {CUT_OFF} s with {waiting} results waiting, "
        f"her shadow killed and the head restarted: {took:.0f} s, each result once"
    )
