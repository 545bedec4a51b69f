"""A lab whose hosts share Unix accounts and a disk: a head without root, root's worker, and an outsider.

Root's worker cannot override permissions, so the disk treats it as NFS does under root_squash.
"""

import os
import re

import pytest

from support.account import Account
from support.lab import PRIVATE, Lab, until
from support.members import DISK, UIDS, Member, furnish

DOMAINS = "UID_DOMAIN = lab.example\nFILESYSTEM_DOMAIN = lab.example\n"
SQUASHED = ("setpriv", "--bounding-set=-dac_override,-dac_read_search,-fowner")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Lab(folder := tmp_path_factory.mktemp("site")) as lab:
        (disk := folder / "disk").mkdir()
        (disk / "project").mkdir()
        os.chown(disk / "project", 0, 6001)
        (disk / "project").chmod(0o070)
        head, inside = lab.host("head"), lab.host("inside")
        furnish(head, disk)
        furnish(inside, disk, without=["new"])
        people = {name: Member(head, disk, name) for name in UIDS}
        (disk / "lab.conf").write_text(f"{DOMAINS}CONDORLET_LOGIN_GROUPS = lab\nNUM_CPUS = 2\n")
        head.run("install", "-d", "-o", "pool", "/run/condorlet")
        up = ("--head", "--address", "head", "--config", f"{DISK}/lab.conf", "--dir", f"{DISK}/pool/pool")
        people["pool"].run("condorlet", "up", *up, timeout=400)
        key = (disk / "pool/pool/secrets/join.key").read_text()
        join = (
            "condorlet",
            "join",
            "--key",
            "-",
            "--config",
            f"{DISK}/lab.conf",
            "--dir",
            f"{PRIVATE}/home/pool",
        )
        inside.run(*SQUASHED, *join, input=key, timeout=400)
        for name in ("ann", "bob", "new"):
            assert "run by the account pool" in people[name].run("condorlet", "login", "--local").stdout
        until(lambda: "inside" in people["ann"].run("condorlet", "status").stdout, "the worker", every=1)
        yield lab, disk, people, key


def test_a_job_runs_in_place_as_its_submitter(site):
    lab, disk, people, _ = site
    ann = people["ann"]
    script = f"""id -un; id -Gn; echo $HOME $PWD $(umask); echo made > made; ls {DISK}/bob || echo closed
        bash -c 'ulimit -x 5'; (setsid sleep 4321 &); sleep 0.5"""
    lines = f"error = {DISK}/project/job.err"
    assert ann.output(script, lines) == ["ann", "ann lab project", f"{DISK}/ann {DISK}/ann 0007", "closed"]
    for file in (ann.home / "made", disk / "project/job.err"):
        assert (file.stat().st_uid, file.stat().st_mode & 0o777) == (ann.uid, 0o660)
    assert "cannot modify limit" in (disk / "project/job.err").read_text()
    assert not [each for each in lab.hosts["inside"].processes() if "4321" in each.info["cmdline"]]
    assert not [each for each in (disk / "pool/pool/daemons/schedd/spool").glob("*/**/*") if each.is_file()]


def test_a_dag_and_its_logs_go_through_the_shadow_while_its_jobs_stay_in_place(site):
    ann = site[2]["ann"]
    node = "shell = (/usr/bin/id -un; /usr/bin/pwd; umask) >> trail\nlog = node.log\nqueue"
    ann.run("sh", "-c", "cat > node.sub", input=node)
    ann.run("sh", "-c", "cat > two.dag", input="JOB a node.sub\nJOB b node.sub\nPARENT a CHILD b\n")
    said = ann.run("sh", "-c", "umask 077; condorlet submit_dag two.dag").stdout
    assert ann.ended(re.search(r"cluster (\d+)", said)[1])["ExitCode"] == 0
    assert (ann.home / "trail").read_text().split() == ["ann", f"{DISK}/ann", "0077"] * 2
    log = ann.home / "node.log"
    assert log.stat().st_uid == ann.uid and log.read_text().count("Job terminated") == 2


def test_a_session_has_its_jobs_account_folder_and_network(site):
    ann, bob = site[2]["ann"], site[2]["bob"]
    job = str(ann.submit("sleep 600", "+WantJobNetworking = false"))
    enter = ("condorlet", "ssh_to_job", "-auto-retry", job)
    seen = ann.run(*enter, "-tt", "id -Gn; pwd; grep -c : /proc/net/dev").stdout
    assert seen.splitlines() == ["ann lab project", f"{DISK}/ann", "1"]
    assert "only its owner may enter it" in bob.run(*enter, "true", check=False).stderr
    ann.run("condorlet", "rm", job)


def test_the_limits_hold(site):
    ann = site[2]["ann"]
    assert ann.output("cat /proc/net/dev | grep -c :", "+WantJobNetworking = false") == ["1"]
    held = ann.ended(ann.submit("head -c 400M /dev/zero | sort -S 1G; sleep 100"))
    assert held["JobStatus"] == 5 and "memory" in held["HoldReason"]


def test_a_job_opens_only_what_its_account_may(site):
    bob = site[2]["bob"]
    held = bob.ended(bob.submit("true", f'+Out = "{DISK}/project/bobs"'))
    assert "Permission denied" in held["HoldReason"]


def test_a_job_whose_account_the_worker_lacks_is_held(site):
    new = site[2]["new"]
    assert new.ended(new.submit("true"))["HoldReason"].endswith("on inside, there is no account new")


def test_a_job_that_asks_for_a_transfer_has_a_sandbox_and_still_its_account(site):
    user, folder = site[2]["ann"].output("id -un; pwd", "should_transfer_files = YES")
    assert user == "ann" and "condorlet-execute" in folder


def test_on_a_worker_outside_the_domain_a_job_has_a_sandbox_and_no_account(site):
    lab, _, people, key = site
    ann, outside = people["ann"], Account(lab.host("outside"))
    outside.condorlet("join", "--key", "-", input=key)
    try:
        until(lambda: "outside" in ann.run("condorlet", "status").stdout, "the worker", every=1)
        uid, folder = ann.output("id -u; pwd", 'requirements = Machine == "outside"')
        assert int(uid) > 60000 and "condorlet-execute" in folder
        assert ann.output("pwd", 'requirements = Machine == "inside"') == [f"{DISK}/ann"]
        assert ann.output("pwd", 'should_transfer_files = NO\nrank = Machine == "outside"') == [f"{DISK}/ann"]
    finally:
        outside.condorlet("down")


def test_only_people_in_the_group_log_in_and_only_while_they_are(site):
    lab, _, people, _ = site
    head, login = lab.hosts["head"], ("condorlet", "login", "--local")
    assert "eve is not in the Unix group lab" in people["eve"].run(*login, check=False).stderr
    assert "root is a system account" in head.run(*login, check=False).stderr
    groups = (head.folder / "group").read_text()
    (head.folder / "group").write_text(groups.replace("ann,bob", "ann"))
    try:
        said = until(lambda: people["bob"].run("condorlet", "q", check=False).stderr, "the refusal")
        assert "bob is no longer in a Unix group" in said
        people["ann"].run("condorlet", "q")
    finally:
        (head.folder / "group").write_text(groups)
    until(lambda: not people["bob"].run("condorlet", "q", check=False).returncode, "bob's return")
