"""The commands in the manual's pages about a shared pool, taken from the Markdown and typed on several hosts.

In a block, a comment that begins "# On" says which host the next lines are for, and what was copied there.
"""

import re
import shutil
import stat
from pathlib import Path

import pytest

from support.lab import PRIVATE, until
from support.manual import ROOT, SHARED_POOL_PAGES, block, blocks
from support.members import DISK, Member, furnish

pytestmark = pytest.mark.timeout(600)

RUN = {
    "five minutes": ("docs/lab/README.md", "condorlet up --head"),
    "lost token": ("docs/lab/README.md", "condorlet revoke"),
    "forget": ("docs/lab/README.md", "condorlet forget"),
    "tokens": ("docs/lab/security.md", "-lifetime"),
    "spooling": ("docs/files.md", "condor_transfer_data"),
    "shared disk": ("docs/lab/shared-disk.md", "condorlet up --head"),
    "metrics": ("docs/lab/monitoring.md", "curl"),
    "readme": ("README.md", "condorlet up --head"),
}
NOT_RUN = {
    ("docs/lab/ray-cluster.md", "--ray-address auto"): "test_existing_ray.py runs it on a Ray cluster",
    ("docs/lab/ray-cluster.md", "RAY_health_check"): "test_existing_ray.py starts its cluster with these",
    ("docs/lab/deploy.md", "docker compose up"): "needs Docker; test_compose.py runs the services' commands",
    ("docs/lab/deploy.md", "docker build"): "needs Docker; test_compose.py builds the image with podman",
    ("docs/lab/deploy.md", "python3 -m venv"): "needs a package index, and these hosts have no route out",
    ("docs/lab/deploy.md", "--now condorlet-head"): "needs systemd; test_systemd.py runs its commands",
    ("docs/lab/deploy.md", "--now condorlet-worker"): "needs systemd; test_systemd.py runs its commands",
    ("docs/lab/deploy.md", "kubectl apply"): "needs Kubernetes; test_kuberay.py runs the pods' commands",
    ("docs/lab/upkeep.md", "condorlet backup"): "test_upkeep.py runs it, and restores the backup",
    ("docs/lab/deploy.md", "make test-lab"): "it is what runs this test",
}

HEAD = "lab1.example.org"
PLACES = {"the head": [HEAD], "each worker": ["lab2", "lab3"], "ann's": ["ann"], "bob's": ["bob"]}
ENV = 'eval "$(condorlet env)"\n'
SHELL = ("bash", "-e", "-o", "pipefail", "-c")


class Reader:
    """Types what the manual says, in a shell on each host that stops at the first command to fail."""

    def __init__(self, lab):
        self.lab = lab
        self._has_commands = set()

    def host(self, name):
        return self.lab.hosts.get(name) or self.lab.host(name)

    def file(self, host, name):
        return self.host(host).folder / "home" / name.removeprefix("~/").removeprefix(f"{PRIVATE}/home/")

    def copy(self, name, source, target):
        shutil.copy(self.file(source, name), self.file(target, Path(name).name))

    def type(self, host, lines):
        """What they print. As in one long session, the commands stay on PATH once they were put there."""
        script = ENV * (host in self._has_commands) + lines
        if ENV in lines:
            self._has_commands.add(host)
        return self.host(host).run(*SHELL, script, timeout=300).stdout

    def follow(self, name, places=PLACES):
        """What each host printed."""
        before, *parts = re.split(r"(?m)^(?=# On )", text_of(name))
        assert not before, f"nothing says where to type {before!r}"
        printed = {}
        for part in parts:
            heading = part.splitlines()[0]
            (hosts,) = [hosts for place, hosts in places.items() if heading.startswith(f"# On {place}")]
            for host in hosts:
                for file in re.findall(r"a copy of (\S+)", heading):
                    self.copy(file, HEAD, host)
                printed[host] = printed.get(host, "") + self.type(host, part)
        return printed


def text_of(name):
    return block(*RUN[name]).text


@pytest.fixture
def reader(lab):
    yield Reader(lab)
    assert [name for name, host in lab.hosts.items() if host.strays()] == []


@pytest.fixture
def begun(reader):
    """What the first block printed. The other pages take its pool for granted."""
    return reader.follow("five minutes")


def test_every_block_of_commands_is_run_or_has_its_reason():
    pages = {*SHARED_POOL_PAGES, "docs/files.md"}
    commands = [each for page in pages for each in blocks(page) if each.is_code]
    known = [block(page, words) for page, words in (*RUN.values(), *NOT_RUN) if page in pages]
    assert sorted(map(str, known)) == sorted(map(str, commands))
    for name in re.findall(r"test_\w+\.py", " ".join(NOT_RUN.values())):
        assert (ROOT / "tests/lab" / name).exists()


def test_five_minutes_end_with_a_workers_output_on_anns_machine(reader, begun):
    (join,) = re.findall(r"condorlet join .*", begun[HEAD])
    assert f"\n{join}\n" in text_of("five minutes")
    assert stat.S_IMODE(reader.file(HEAD, "ann.token").stat().st_mode) == 0o600
    assert "slot1@lab2" in begun["ann"]
    assert reader.file("ann", "job.out").read_text() in ("lab2\n", "lab3\n")
    until(lambda: reader.type("ann", "condor_history 1 -af Owner") == "ann\n", "the job to leave the queue")


def test_a_lost_token_is_replaced_and_the_jobs_stay_with_their_owner(reader, begun):
    cluster = reader.type("ann", "condor_submit -terse job.sub hold=true").split(".")[0]
    reader.follow("lost token")
    assert "marked for removal" in reader.type("ann", f"condor_rm {cluster}")
    old = reader.host("ann").run("condorlet", "login", "ann.token", check=False)
    assert (old.returncode, "has been revoked" in old.stderr) == (1, True)


def test_a_second_person_logs_in_with_a_token_that_expires(reader, begun):
    printed = reader.follow("tokens")["bob"]
    assert "as bob (READ, WRITE), until " in printed
    assert "Total for bob: 0 jobs" in printed


def test_a_spooled_job_is_waited_for_and_leaves_once_fetched(reader, begun):
    # The page's job is number 12, so the clusters before it are used up.
    wanted = int(re.search(r"condor_transfer_data (\d+)", text_of("spooling"))[1])
    reader.file("ann", "other.sub").write_text("executable = /bin/true\nhold = true\nqueue\n")
    while int(reader.type("ann", "condor_submit -terse other.sub").split(".")[0]) < wanted - 1:
        pass
    reader.type("ann", "rm job.out job.log")
    reader.type("ann", text_of("spooling"))
    assert reader.file("ann", "job.out").read_text() in ("lab2\n", "lab3\n")
    until(lambda: not reader.type("ann", f"condor_q {wanted} -af ProcId"), "the job to leave the queue")


def test_with_accounts_and_a_shared_disk_a_job_runs_in_place_as_its_submitter(reader, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    head, worker = reader.host(HEAD), reader.host("lab2")
    for host in (head, worker):
        furnish(host, disk)
    pool, ann = Member(head, disk, "pool"), Member(head, disk, "ann")
    (disk / "lab.conf").write_text(block("docs/lab/shared-disk.md", "CONDORLET_LOGIN_GROUPS =").text)
    (ann.home / "job.sub").write_text("shell = echo `id -un` `uname -n` $PWD\noutput = out\nlog = log\nqueue")
    # These hosts have this machine's /etc.
    lines = text_of("shared disk").replace("/etc/condorlet", DISK)
    on_the_head, on_a_worker, as_a_member = lines.split("\n\n")

    pool.run(*SHELL, on_the_head, timeout=300)
    shutil.copy(pool.home / ".local/state/condorlet/pool/secrets/join.key", reader.file("lab2", "join.key"))
    reader.type("lab2", on_a_worker)
    ann.run(*SHELL, f"{as_a_member}condor_wait log", timeout=300)
    assert (ann.home / "out").read_text() == f"ann lab2 {DISK}/ann\n"


def test_curl_gets_every_daemons_metrics_with_the_files_that_prometheus_is_given(reader, begun):
    def all_are_up():
        """A scrape does not wait for a daemon that is busy. So, as Prometheus does, look again."""
        printed = reader.type(HEAD, text_of("metrics")[text_of("metrics").index("sed ") :])
        up = re.findall(r'(?m)^condorlet_up\{daemon="(\w+)"\} 1', printed)
        return sorted(up) == ["collector", "lab2", "lab3", "negotiator", "schedd"]

    assert "condorlet_up{" in reader.follow("metrics")[HEAD]
    until(all_are_up, "every daemon's metrics", every=1)
    scraping = block("docs/lab/monitoring.md", "scrape_configs").text
    assert [reader.file(HEAD, name).exists() for name in re.findall(r"_file: ([\w.]+)", scraping)] == [
        True
    ] * 2
    (target,) = re.findall(r'targets: \["(.*)"', scraping)
    assert f"https://{target}/metrics" in text_of("metrics")


def test_the_readmes_head_prints_the_command_that_joins_a_worker_and_forgets_it_when_gone(reader):
    printed = reader.type("plain", text_of("readme"))
    key, join = re.search(r"copy (\S+) to it.*\n +(condorlet join .*)", printed).groups()
    reader.copy(key, "plain", "lab7")
    assert "as lab7 in the pool" in reader.type("lab7", join)
    assert " lab7 " in reader.type("plain", "condorlet tokens")
    reader.host("lab7").kill()
    reader.follow("forget", {"the head": ["plain"]})
    assert " lab7 " not in reader.type("plain", "condorlet tokens")
