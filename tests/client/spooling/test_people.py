"""What one person's commands can do to another's jobs, and to the head's files."""

import re

import pytest

from support.pools import COMPLETED, HELD

IDLE_JOB = "shell = true\nrequirements = false\n"


@pytest.mark.parametrize(
    ("command", "verb"),
    [("rm", "remove"), ("hold", "hold"), ("release", "release"), ("vacate_job", "vacate")],
)
def test_only_the_owner_acts_on_a_job(ann, bob, command, verb):
    cluster = ann.submit(IDLE_JOB + "queue")
    command = f"condor_{command}"
    assert f"Permission denied to {verb} job {cluster}.0\n" in bob.fails(command, f"{cluster}.0")
    for name in (cluster, "ann"):
        assert f"Permission denied to {verb} the jobs of cluster {cluster}" in bob.fails(command, name)
    assert ann.queue("JobStatus") == ["1"]


def test_all_and_constraints_mean_ones_own_jobs_the_late_ones_too(ann, bob):
    hers = ann.submit(IDLE_JOB + "max_materialize = 1\nqueue 2")
    bob.submit(IDLE_JOB + "queue")
    bob.run("condor_qedit", "-constraint", "true", "Label", "1")
    bob.run("condor_hold", "-constraint", "true")
    assert bob.queue("Owner JobStatus Label") == ["ann 1 undefined", "bob 5 1"]
    bob.run("condor_rm", "-all")
    assert "Permission denied" in bob.fails("condor_rm", hers)
    assert "Permission denied" in bob.fails("condor_qedit", hers, "Label", "1")
    assert "Permission denied" in bob.fails("condor_prio", "-p", "3", hers)
    ann.run("condor_rm", f"{hers}.0")
    assert ann.queue("ProcId Label JobPrio") == ["1 undefined 0"]


def test_the_totals_have_a_line_for_a_person_who_is_shown_their_own_jobs(ann, bob, boss):
    cluster = ann.submit(IDLE_JOB + "queue 2\nhold = true\nqueue")
    bob.submit(IDLE_JOB + "queue")

    def totals(person, *flags):
        return ", ".join(re.findall(r"Total for (.*) jobs;", person.run("condor_q", *flags).stdout))

    assert totals(ann) == totals(ann, "-totals") == "query: 3, ann: 3, all users: 4"
    assert totals(ann, "-hold") == totals(ann, "-limit", "1") == "query: 1, ann: 3, all users: 4"
    assert totals(ann, "-allusers") == totals(boss) == "query: 4, all users: 4"
    assert totals(ann, cluster) == totals(ann, "ann") == "query: 3, all users: 4"


def test_the_reason_names_who_did_it(ann, boss):
    cluster = ann.submit(IDLE_JOB + "queue")
    boss.run("condor_hold", "-reason", "too hot", cluster)
    assert ann.queue("HoldReason") == ["too hot (by user boss)"]
    ann.run("condor_release", cluster)
    boss.run("condor_rm", cluster)
    assert ann.finish(cluster, "ReleaseReason RemoveReason") == [
        "via condor_release (by user ann) via condor_rm (by user boss)"
    ]


def test_an_environment_is_seen_only_by_its_owner_and_administrators(ann, bob, boss):
    lines = 'environment = "KEY=hunter2.$$(Flavour)$(Process)"\nperiodic_hold = Environment == "x"\n'
    cluster = ann.submit("shell = true\n" + lines + "queue 2")
    ann.reach(cluster, COMPLETED)
    ann.run("condor_qedit", cluster, "Environment", '"KEY=hunter2"', "LeaveJobInQueue", "ProcId == 0")
    guess = 'regexp("hunter", Environment) || regexp("hunter", eval("MATCH_EXP_" + "Environment"))'
    looks = [
        ("condor_q", "-allusers", "-long"),
        ("condor_q", "-allusers", "-af", "Environment"),
        ("condor_history", cluster, "-long"),
        ("condor_history", "-epochs", cluster, "-long"),
        ("condorlet", "story", f"{cluster}.0"),
    ]
    for look in looks:
        assert ["hunter2" in person.run(*look).stdout for person in (ann, boss, bob)] == [True, True, False]
    assert (ann.queue("ProcId", "-constraint", guess), bob.queue("ProcId", "-constraint", guess)) == (
        ["0"],
        [],
    )
    assert bob.run("condor_history", cluster, "-since", guess, "-af", "ProcId").stdout == "1\n"
    assert "Permission denied" not in bob.fails("condor_hold", cluster, "-constraint", guess)


def test_an_analysis_does_not_show_another_persons_environment(ann, bob):
    cluster = ann.submit('shell = true\nenvironment = "KEY=hunter2"\nrequirements = Environment == ""\nqueue')
    look = ("condor_q", "-better-analyze", f"{cluster}.0")
    assert ["hunter2" in person.run(*look).stdout for person in (ann, bob)] == [True, False]


def test_only_the_owner_and_administrators_read_a_jobs_files(ann, bob, boss):
    cluster = ann.submit(
        "shell = mkdir d; echo r > d/r\ntransfer_output_files = d\noutput = out\nlog = job.log\nqueue"
    )
    ann.reach(cluster, COMPLETED)
    assert "Permission denied" in bob.fails("condor_transfer_data", "-into", "here", cluster)
    assert "No spooled job" in bob.run("condor_transfer_data", "-all").stderr
    assert "Permission denied" in bob.fails("condor_wait", ann.work / "job.log")
    assert bob.files() == []

    assert "-into <folder>" in boss.fails("condor_transfer_data", cluster)
    assert ann.read("out") is None
    boss.run("condor_transfer_data", "-into", "here", cluster)
    assert ann.queue("JobStatus StageOutFinish") == ["4 undefined"]
    assert boss.files() == [
        f"here/{cluster}.0/_condor_stdout",
        f"here/{cluster}.0/d/r",
        f"here/{cluster}.log",
    ]


@pytest.mark.parametrize(
    "edit",
    ['Iwd="{}"', 'Out="{}/x"', 'UserLog="{}/x"', 'TransferOutputRemaps="r={}/x"', 'OutputDestination="{}"'],
)
def test_whoever_changes_the_ad_on_the_head_cannot_choose_where_a_fetch_writes(lab, ann, tmp_path, edit):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    cluster = ann.submit(
        "shell = echo hi; echo r > r\noutput = out\nlog = job.log\nrequirements = false\nqueue"
    )
    lab.head.run("condor_qedit", cluster, edit.format(elsewhere), "Requirements=true")
    ann.reach(cluster, COMPLETED)
    assert "its paths have changed" in ann.fails("condor_transfer_data", cluster)
    assert "-into <folder>" in lab.head.run("condor_transfer_data", cluster, check=False).stderr
    assert list(elsewhere.iterdir()) == []


@pytest.mark.parametrize(
    "edits",
    [
        ['TransferInput="{}/secret"'],
        ['TransferInput="file://{}/secret"'],
        ['TransferInput="../../../../../../../../../..{}/secret"'],
        ['In="{}/secret"'],
        ['Cmd="{}/secret"', "TransferExecutable=true"],
        ['Iwd="{}"', 'TransferInput="secret"'],
        ['TransferInput=JobStatus == 5 ? "" : "{}/secret"'],
        ['TransferInput="$$([\\"{}/secret\\"])"'],
    ],
)
def test_the_schedd_reads_no_file_of_the_head_for_a_person(ann, tmp_path, edits):
    (tmp_path / "secret").write_text("s")
    cluster = ann.submit("shell = true\nhold = true\nqueue")
    ann.run("condor_qedit", cluster, *(edit.format(tmp_path) for edit in edits))
    ann.run("condor_release", cluster)
    (reason,) = ann.reach(cluster, HELD, "HoldReason")
    assert "secret was not among the files sent with the submit" in reason


def test_the_schedd_writes_no_file_of_the_head_for_a_person(ann, tmp_path):
    (head := tmp_path / "of-the-head").mkdir()
    cluster = ann.submit(
        "shell = echo o; echo e >&2; echo r > r; echo s > s; ln -s r link\nrequirements = false\nqueue"
    )
    paths = {"Iwd": "", "Out": "/o", "Err": "/e", "UserLog": "/l", "DAGManNodesLog": "/d"}
    edits = [f'{name}="{head}{last}"' for name, last in paths.items()]
    edits += [f'TransferOutputRemaps="r={head}/r"', "StreamErr=true", "TransferOut=true", "TransferErr=true"]
    ann.run("condor_qedit", cluster, *edits, "Requirements=true")
    ann.reach(cluster, COMPLETED)
    assert list(head.iterdir()) == []
    ann.run("condor_transfer_data", "-into", "here", cluster)
    got = {path.name: path for path in (ann.work / f"here/{cluster}.0").iterdir()}
    assert (
        sorted(got) == ["_condor_stderr", "_condor_stdout", "link", "r", "s"] and not got["link"].is_symlink()
    )


def test_a_job_is_charged_to_its_owner(ann, boss):
    ann.submit(IDLE_JOB + "nice_user = true\nqueue")
    assert ann.queue("AccountingGroup") == ["nice-user.ann"]
    for line in (
        "accounting_group_user = bob",
        '+AccountingGroup = "physics.bob"',
        "+AccountingGroup = Owner",
    ):
        ann.write("job.sub", IDLE_JOB + line + "\nqueue")
        assert "ends in your own name, ann" in ann.fails("condor_submit", "job.sub")
    assert "ends in your own name" in ann.fails("condor_qedit", "ann", "AccountingGroup", '"bob"')
    assert "may not use" in ann.fails("condor_qedit", "ann", "AccountingGroup", '"maths.ann"')
    ann.run("condor_qedit", "ann", "AccountingGroup", '"ann"')
    assert boss.queue("AccountingGroup", boss.submit(IDLE_JOB + "accounting_group_user = bob\nqueue")) == [
        "bob"
    ]


def test_the_startd_beside_the_schedd_is_not_taken_for_the_person_whose_call_woke_it(lab, boss):
    cluster = lab.head.submit("shell = true\nuniverse = local\nhold = true\nqueue")
    boss.run("condor_release", cluster)
    assert lab.head.finish(cluster, "ExitCode") == ["0"]
