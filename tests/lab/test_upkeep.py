"""The procedures in docs/lab/upkeep.md: an upgrade from the release, and a backup and restore."""

import io
import shutil
import subprocess
import sysconfig
import tarfile
import venv

import pytest

from support.account import FOLDER, Account, waiters
from support.manual import ROOT, block

pytestmark = pytest.mark.timeout(900)

RELEASED = "cb733cf"
PAGE = "docs/lab/upkeep.md"
ONE_CPU = "NUM_CPUS = 1\nMEMORY = 4096\n"


@pytest.fixture
def released(tmp_path):
    """The environment in which `condorlet` is the released commit's, with the libraries that are here."""
    done = subprocess.run(["git", "-C", ROOT, "archive", RELEASED], capture_output=True)
    if done.returncode:
        pytest.skip(f"this checkout's history lacks {RELEASED}")
    home = tmp_path / "released"
    venv.create(home, symlinks=True)
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as tar:
        tar.extractall(home / "source")
    (packages,) = home.glob("lib/*/site-packages")
    (packages / "released.pth").write_text(f"{home}/source\n{sysconfig.get_path('purelib')}\n")
    script = "import sys\nfrom condorlet.commands.main import main\nsys.exit(main())\n"
    (home / "bin/condorlet").write_text(f"#!{home}/bin/python\n{script}")
    (home / "bin/condorlet").chmod(0o755)
    return {"PATH": f"{home}/bin:/usr/sbin:/usr/bin:/sbin:/bin"}


def start(lab, names, env=None):
    head, *workers = (Account(lab.host(name), env) for name in ("head", *names))
    head.condorlet("up", "--head", "--address", "head")
    for worker in workers:
        worker.write("join.key", (head.home / "pool/secrets/join.key").read_text())
        worker.write("node.conf", ONE_CPU)
        worker.condorlet("join", "head", "--key", "join.key", "--config", "node.conf")
    return head, *workers


def typed(account, lines):
    """Starts lines of the manual in a shell."""
    env = {**account.env, "CONDOR_CONFIG": f"{FOLDER}/condor_config"}
    return account.host.spawn("bash", "-e", "-c", lines, env=env)


def test_an_upgrade_from_the_release_costs_no_work(lab, released):
    head, one, two = start(lab, ["one", "two"], released)
    assert head.host.run("condorlet", "--version", env=released).stdout == "condorlet 0.1.0\n"
    running = {
        each: head.submit_waiter(f'requirements = Machine == "{each.host.name}"') for each in (one, two)
    }
    queued = head.submit("executable = /bin/hostname\noutput = queued.out\nqueue")
    refused = one.host.run("condorlet", "down", "--peaceful", "--dir", FOLDER, check=False)
    assert "An earlier condorlet" in refused.stderr

    on_workers, on_the_head = block("CHANGELOG.md", "condorlet reconfig").text.split("\n\n")
    assert [typed(worker, on_workers).wait() for worker in running] == [0, 0]
    assert typed(head, on_the_head).wait() == 0
    for worker, cluster in running.items():
        head.release_waiter(cluster, worker.host)
        assert head.finish(cluster) == ["4 1"]
    for member in (one, head):
        member.condorlet("down")
        member.env = {}
    head.condorlet("up")
    two.until(lambda: "install" in two.condorlet("health", check=False).stderr, "the old worker to leave")
    two.env = {}
    assert head.rows("q", "JobStatus NumJobStarts", queued) == ["1 0"]

    for worker in (one, two):
        assert typed(worker, block("CHANGELOG.md", "sed -i").text).wait() == 0
        worker.condorlet("join")
    assert head.finish(queued) == ["4 1"]
    assert (head.home / "queued.out").read_text() in ("one\n", "two\n")
    assert head.machines() == ["one", "two"]


@pytest.mark.parametrize("stopping", ["worker", "head"])
def test_a_peaceful_stop_waits_for_the_running_job_and_starts_no_other(lab, stopping):
    head, worker = start(lab, ["worker"])
    member = head if stopping == "head" else worker
    running = head.submit_waiter()
    queued = head.submit("executable = /bin/true\nqueue")
    down = typed(member, "condorlet down --peaceful")
    member.until(lambda: "Waiting for 1 running job." in member.host.log.read_text(), "the stop to begin")
    assert (down.poll(), len(waiters(worker.host))) == (None, 1)
    head.release_waiter(running, worker.host)
    assert down.wait(120) == 0
    assert not member.is_healthy()
    assert (head.home / f"{running}.out").read_text().endswith("finished\n")
    assert (head.events(running)[-1], "004" in head.events(running)) == ("005", False)

    member.condorlet("up" if stopping == "head" else "join")
    assert head.finish(queued, "JobStatus NumJobStarts NumShadowStarts") == ["4 1 1"]


def test_a_restored_head_keeps_its_running_job_and_gives_no_number_twice(lab):
    head, worker = start(lab, ["worker"])
    running = head.submit_waiter()
    queued = head.submit("executable = /bin/true\nqueue")
    assert typed(head, block(PAGE, "condorlet backup").text).wait() == 0
    later = head.submit("executable = /bin/true\nhold = true\nqueue")
    head.host.kill()
    shutil.rmtree(head.home / "pool")
    head.host.start()

    said = head.condorlet("restore", "pool.tar.gz", "--dir", FOLDER).stdout
    assert ("Look at these tokens" in said, " worker " in said) == (True, True)
    head.condorlet("up")
    fresh = head.submit("executable = /bin/true\nqueue")
    assert int(fresh) > int(later)
    head.release_waiter(running, worker.host)
    assert [head.finish(cluster) for cluster in (running, queued, fresh)] == [["4 1"]] * 3
