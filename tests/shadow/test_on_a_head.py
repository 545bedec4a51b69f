"""A real token, a real shadow, and the DAG managers that it runs."""

import re
import shutil
import textwrap

import pytest

from support.access import USER, Person
from support.pools import Pool
from support.residents import has_ended


class Login(Pool):
    """A person who has logged in to a head, with the commands of a `Pool`."""

    def __init__(self, head, home):
        person = Person(home)
        person.login(head.authority().issue("ann", USER).text)
        self.home, self.work, self.env = home, home / "work", person.env
        self.shadow = person.shadow
        self.work.mkdir()

    def submit_dag(self, text):
        self.write("flow.dag", textwrap.dedent(text))
        return int(re.search(r"cluster (\d+)", self.run("condor_submit_dag", "flow.dag").stdout)[1])


@pytest.fixture
def ann(head, tmp_path):
    head.join("alpha", "FILESYSTEM_DOMAIN = elsewhere")
    yield (person := Login(head, tmp_path / "ann"))
    print(*(log.read_text()[:3000] for log in person.home.rglob("shadow.log")))


def test_a_dag_runs_from_a_login_through_a_hold_a_killed_shadow_and_a_restart(head, ann):
    ann.write("note", '#!/bin/sh\necho "$1" `cat $2` >> @WORK@/notes\n')
    ann.write("a.sub", "shell = echo A > a\nqueue")
    ann.write("b.sub", "shell = cat a a > b\ntransfer_input_files = a\nrequirements = MY.Go\nqueue")
    ann.write("inner.dag", "JOB c a.sub\n")
    manager = ann.submit_dag(
        """
        JOB a a.sub
        JOB b b.sub
        SUBDAG EXTERNAL inner inner.dag
        SCRIPT POST a note after-a a
        SCRIPT POST b note after-b b
        PARENT a CHILD b
        PARENT b CHILD inner
        """
    )

    def runs(count):
        ann.until(lambda: ann.queue("JobStatus NumJobStarts", manager) == [f"2 {count}"])

    ann.until(lambda: ann.queue("DAGNodeName", "-constraint", 'DAGNodeName == "b"'))
    assert "|-b" in ann.run("condor_q", "-dag", "-nobatch").stdout
    ann.shadow()[-1].kill()  # Its keeper starts it again.
    runs(2)
    ann.run("condor_hold", manager)
    ann.until(lambda: "012" in ann.events("flow.dag.dagman.log"))
    for process in ann.shadow():
        process.kill()
    ann.until(lambda: not ann.shadow())
    ann.run("condor_release", manager)  # And so does any command.
    runs(3)
    head.crash("schedd")
    ann.run("condor_qedit", "-constraint", 'DAGNodeName == "b"', "Go", "true")

    ann.run("condor_wait", "flow.dag.dagman.log")
    assert ann.read("notes") == ["after-a A", "after-b A A"]
    assert ann.finish(manager, "JobStatus ExitCode NumJobStarts") == ["4 0 3"]
    nodes = ann.run("condor_history", "-af", "DAGNodeName", "JobStatus").stdout.splitlines()
    assert sorted(nodes) == ["a 4", "b 4", "c 4", "inner 4", "undefined 4"]
    assert ann.events("flow.dag.nodes.log").count("005") == 3
    ann.until(lambda: not ann.shadow())


def test_the_head_cannot_choose_what_runs_here_and_removing_a_dag_removes_its_nodes(head, ann):
    local = ann.submit("universe = local\nshell = echo mine\noutput = out\nhold = true\nqueue")
    head.run("condor_qedit", local, "Arguments=\"-c 'touch theirs'\"", 'Cmd="/bin/false"', 'Out="theirs"')
    edits = "REQUIREMENTS Move\nSET JobUniverse 12\nSET Requirements true"
    head.config.write_text(f"JOB_TRANSFORM_NAMES = Here\nJOB_TRANSFORM_Here @=end\n{edits}\n@end\n")
    head.run("condor_reconfig")
    moved = ann.submit("shell = touch @WORK@/theirs\n+Move = true\nqueue")
    ann.run("condor_release", local)
    assert (ann.finish(local, "ExitCode"), ann.read("out")) == (["0"], ["mine"])
    assert "not submitted from this machine for" in ann.reach(moved, 5, "HoldReason")[0]
    assert ann.read("theirs") is None

    ann.write("idle.sub", "shell = true\nrequirements = false\nqueue")
    manager = ann.submit_dag("JOB a idle.sub\n")
    ann.until(lambda: ann.queue("JobStatus", manager + 1))
    ann.run("condor_rm", manager)
    assert ann.finish(manager) == ann.finish(manager + 1) == ["3"]
    assert ann.read("flow.dag.rescue001")


def test_waiting_on_a_log_brings_the_shadow_back_as_after_a_reboot(head, ann):
    cluster = ann.submit("shell = echo hi\noutput = out\nlog = job.log\nhold = true\nqueue")
    for process in ann.until(lambda: len(both := ann.shadow()) == 2 and both):
        process.kill()
    ann.until(lambda: not ann.shadow())
    head.run("condor_release", cluster)
    head.until(lambda: head.queue("ResultsWaiting", cluster) == ["true"])
    ann.run("condor_wait", "job.log")
    assert ann.read("out") == ["hi"]


def test_removing_a_dag_keeps_a_nodes_result_that_could_not_be_written(ann):
    ann.write("a.sub", "shell = echo A > a\nqueue")
    (ann.work / "a").mkdir()
    manager = ann.submit_dag("JOB a a.sub\n")
    ann.until(lambda: ann.queue("JobStatus", manager + 1) == ["5"])
    ann.run("condor_rm", manager)
    assert ann.finish(manager) == ["3"]
    (ann.work / "a").rmdir()
    ann.run("condor_release", manager + 1)
    assert (ann.finish(manager + 1), ann.read("a")) == (["4"], ["A"])


@pytest.mark.parametrize("deleted", [".local/state/condorlet", ".condor"], ids=["folder", "token"])
def test_a_shadow_that_waits_for_its_head_ends_when_its_folder_or_token_is_deleted(head, tmp_path, deleted):
    ann = Login(head, tmp_path / "ann")
    ann.submit("shell = true\nhold = true\nqueue")
    processes = ann.until(lambda: len(found := ann.shadow()) == 2 and found)
    head.stop()
    ann.until(lambda: "Trying again" in next(ann.home.rglob("shadow.log")).read_text())
    shutil.rmtree(ann.home / deleted)
    ann.until(lambda: all(map(has_ended, processes)))
