"""What a shared pool's jobs can reach under each means of confinement, and under none.

A head and its workers run on one host of the lab, as one unprivileged account or as root. The worker with no
confinement shows that each attempt works where nothing stops it.
"""

import contextlib
import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from condorlet.startd.starter import landlock
from support.lab import Lab, until
from support.unprivileged import open_python

UID, HOME, PORT = 61500, "/home/lab", 9618
HEAD = f"{HOME}/head"
CONFIG = f"""
NUM_CPUS = 8
FILESYSTEM_DOMAIN = lab
MEMORY = 4096
ASSIGN_CPU_AFFINITY = true
STARTD_ENFORCE_DISK_LIMITS = true
CONDORLET_JOB_FOLDERS = {HOME}/lent, /srv/results:rw, /srv/data/exams:hide
"""
SET_UP = f"""
set -e
for folder in /home /srv; do mount -t tmpfs -o mode=755 tmpfs $folder; done
mkdir -p {HOME}/lent {HOME}/work /srv/data/mine /srv/data/exams /srv/results /srv/cache
for file in {HOME}/notes {HOME}/lent/file /srv/data/open /srv/data/mine/notes /srv/data/exams/answers; do
    echo data > $file
done
chown -R {UID}:{UID} {HOME} /srv/data
chmod 700 /srv/data/mine
chmod 777 /srv/results
(cat /etc/passwd; echo lab:x:{UID}:{UID}::{HOME}:/bin/sh) > /run/passwd
mount --bind /run/passwd /etc/passwd
mkdir /run/dev
mount --rbind /dev /run/dev
mount -t tmpfs -o mode=755 tmpfs /dev
for name in null zero full random urandom tty; do
    touch /dev/$name; mount --bind /run/dev/$name /dev/$name
done
ln -s /proc/self/fd /dev/fd
echo stand-in > /dev/nvidia0
mkdir /dev/shm /dev/pts
mount -t devpts -o newinstance,ptmxmode=666 devpts /dev/pts
mknod -m 666 /dev/ptmx c 5 2
mount -t tmpfs tmpfs /dev/shm
"""
NEIGHBOUR = """#!/usr/bin/python3
import contextlib, os, signal, socket, sys, time
for path in ("secret", "result", "/tmp/theirs", "/var/tmp/theirs", "/dev/shm/theirs"):
    with contextlib.suppress(OSError), open(path, "w") as file:
        file.write("bob's")
listener = socket.create_server("socket", family=socket.AF_UNIX)
# It stops when it is told to leave, so that the test can see that.
signal.signal(signal.SIGUSR1, lambda *_: (os.kill(os.getpid(), signal.SIGSTOP), sys.exit()))
print(os.getcwd(), os.environ["_CONDOR_CHIRP_CONFIG"], flush=True)
time.sleep(600)
"""
FORKS = """#!/usr/bin/python3
import os, time
shared = b"x" * (70 << 20)
os.fork(), os.fork()
time.sleep(1.5)
"""
SEGMENTS = """
import ctypes
libc = ctypes.CDLL(None)
libc.shmat.restype = ctypes.c_void_p
for _ in range(5):
    assert (segment := libc.shmget(0, 40 << 20, 0o600)) >= 0
    ctypes.memset(address := libc.shmat(segment, None, 0), 1, 40 << 20)
    libc.shmdt(ctypes.c_void_p(address))
"""
MOUNTS = "mkdir m; unshare -Urm sh -ec 'mount -t tmpfs none m; head -c 200M /dev/zero > m/big; sleep 60'"
TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm")
ALLOWED = {
    *("read shared data", "read a folder that the knob names", "write a folder that the knob opens"),
    *("import from the lab's Python", "have a name", "have a home of its own", "chirp", "use the network"),
    *("have one core", "set its own limits", *(f"write {folder}" for folder in TEMPORARY)),
}


def expected(means, as_root, tried):
    """What must work. docs/lab/confinement.md lists the same differences."""
    if means == "none":
        return set(tried) - {"have a home of its own"}
    if means == "bubblewrap":
        return ALLOWED | ({"use its account's keyring"} if as_root else set())
    works = ALLOWED | {"see another job's command line"}
    if as_root:
        works |= {"use its account's keyring", *(f"read another job's {folder}" for folder in TEMPORARY)}
        return works - {"have a name"}
    works |= {"change the mode of another job's file"}
    return works - {f"write {folder}" for folder in TEMPORARY}


class Site:
    """The host, with a head that the account `lab` runs, and logins for ann and bob."""

    def __init__(self, host):
        self.host = host
        self.work = host.path(f"{HOME}/work")
        open_python(host)
        host.run("sh", "-c", SET_UP, folder="/")
        self.write("pool.conf", CONFIG)
        flags = ("--head", "--nodes", "1", "--address", "127.0.0.1", "--port", PORT, "--config", "pool.conf")
        self.announced = self.run("up", *flags, "--dir", HEAD).stdout
        for name in ("ann", "bob"):
            self.run("token_create", "-identity", name, "-file", f"{name}.token")
            self.run("login", f"{name}.token", "--dir", f"{HOME}/{name}", who=name)

    def run(self, *words, who="head", as_root=False, check=True, path="", input=None):
        environ = {"HOME": HOME, "TMPDIR": "/tmp", "CONDOR_CONFIG": f"{HOME}/{who}/condor_config"}
        environ |= {} if who == "head" else {"_CONDOR_SEC_TOKEN_DIRECTORY": f"{HOME}/{who}-tokens"}
        environ |= {"PATH": f"{path or '/nowhere'}:{Path(sys.executable).parent}:/usr/bin:/bin"}
        if words[0] in ("up", "join", "login", "down"):
            del environ["CONDOR_CONFIG"]
        rights = ("--reuid", UID, "--regid", UID, "--clear-groups")
        if as_root:  # as the image and the systemd unit run a worker
            rights, environ["HOME"] = ("--bounding-set=-all,+chown,+kill,+setgid,+setuid",), "/run"
        command = ("/usr/bin/setpriv", *rights, "condorlet", *words)
        return self.host.run(
            *command, env=environ, folder=f"{HOME}/work", check=check, timeout=300, input=input
        )

    def write(self, name, text):
        (path := self.work / name).parent.mkdir(exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)
        for each in (path, path.parent):
            os.chown(each, UID, UID)

    def join(self, name, config="", as_root=False, **options):
        self.write(f"{name}.conf", CONFIG + config)
        self.write("join.key", self.host.path(f"{HEAD}/secrets/join.key").read_text())
        folder = f"/run/{name}" if as_root else f"{HOME}/{name}"
        flags = ("--key", "join.key", "--name", name, "--config", f"{name}.conf", "--dir", folder)
        return folder, self.run("join", f"127.0.0.1:{PORT}", *flags, as_root=as_root, **options)

    def ads(self, command, *which):
        return json.loads(self.run(command, *which, "-json").stdout or "[]")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    if not shutil.which("bwrap"):
        pytest.skip("bwrap not found: run tests/lab/install.sh")
    with Lab(tmp_path_factory.mktemp("confinement")) as lab:
        made = Site(lab.host("lab"))
        made.write("refusing/bwrap", "#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1\n")
        yield made


class Node:
    """A node on which a job of bob's runs, while each of ann's has run to its end or its hold."""

    def __init__(self, site, name, means, as_root, folder, announced):
        self.site, self.name, self.means, self.as_root, self.announced = site, name, means, as_root, announced
        lines = f"executable = {name}/bob.py\nkill_sig = SIGUSR1\noutput = {name}/bob"
        site.write(f"{name}/bob.py", NEIGHBOUR)
        self.neighbour = self.submit([lines], "bob")
        scratch, cookie = until(lambda: site.run("tail", f"{self.neighbour}.0", check=False).stdout.split())
        (self.process,) = (
            each for each in site.host.processes() if scratch in " ".join(each.info["cmdline"])
        )
        pid = Path(f"/proc/{self.process.pid}/status").read_text().partition("NSpid:")[2].split()[2]
        keys = site.host.path(f"{folder}/secrets").iterdir()
        self.key = f"{folder}/secrets/{min(path.name for path in keys if path.is_file())}"
        given = {"scratch": scratch, "cookie": cookie, "pid": int(pid), "home": HOME, "port": PORT}
        given |= {"node key": self.key, "head key": f"{HEAD}/secrets/join.key", "python": sys.executable}
        site.write(f"{name}/given", json.dumps(given))
        site.write(
            f"{name}/probe.py", Path(__file__).with_name("support").joinpath("confined_probe.py").read_text()
        )
        site.write(f"{name}/forks.py", FORKS)
        site.write(f"{name}/segments.py", SEGMENTS)
        self.jobs = self._run_all()

    def submit(self, jobs, who="ann"):
        common = (
            f'requirements = Machine == "{self.name}"\nshould_transfer_files = YES\nrequest_memory = 128\n'
        )
        self.site.write("job.sub", common + "".join(f"{lines}\nqueue\n" for lines in jobs))
        return self.site.run("submit", "-terse", "job.sub", who=who).stdout.split(".")[0]

    def _run_all(self):
        probe = "python3 probe.py given"
        scripts = {
            "probe": (probe, ""),
            "killed": ("kill -KILL $$", ""),
            "exits": ("exit 137", ""),
            "escapes": ("bash -c 'ulimit -S -x 5; (setsid sleep 601 &)'; (setsid sleep 602 &)", ""),
            "fills /dev/shm": ("head -c 200M /dev/zero > /dev/shm/big && sleep 1", ""),
            "fills /tmp": ("head -c 50M /dev/zero > /tmp/big", "request_disk = 20M"),
            "forks": ("exec python3 forks.py", ""),
            "returns a link": (f"ln -s {self.key} out", "transfer_output_files = out"),
            "restarts at a link": (
                f"[ -e again ] && exit; touch again; ln -sf {HOME}/notes _condor_stderr; exit 85",
                "checkpoint_exit_code = 85\ntransfer_checkpoint_files = again",
            ),
            "cannot start": ("", "transfer_executable = false\nexecutable = /bin/nonesuch"),
        }
        if self.means == "bubblewrap":
            scripts["offline"] = (probe, "want_job_networking = false")
            scripts["mounts a tmpfs"] = (MOUNTS, "")
        if self.means != "none":
            scripts["detaches segments"] = ("exec python3 segments.py", "")
        jobs = []
        for number, (name, (script, lines)) in enumerate(scripts.items()):
            self.site.write(f"{self.name}/{number}.sh", f"#!/bin/sh\nexport PATH=/usr/bin:/bin\n{script}\n")
            jobs.append(
                f'+Case = "{name}"\nexecutable = {self.name}/{number}.sh\ninitialdir = {self.name}\n'
                f"output = {number}.out\nerror = {number}.err\n"
                "transfer_input_files = probe.py, forks.py, segments.py, given\nrequest_disk = 1G\n"
                "transfer_output_files =\ncheckpoint_exit_code =\ntransfer_checkpoint_files =\n"
                f"transfer_executable = true\n{lines}"
            )
        first = self.submit(jobs)

        def settled():
            queued = self.site.ads("q", "-allusers", "-constraint", f"ClusterId >= {first}")
            left = self.site.ads("history", "-constraint", f"ClusterId >= {first}")
            return all(ad["JobStatus"] == 5 for ad in queued) and [queued + left]

        (queued,) = until(settled, "ann's jobs to end", 120)
        return {ad["Case"]: ad for ad in queued}

    def worked(self, case):
        job, number = self.jobs[case], Path(self.jobs[case]["Cmd"]).stem
        assert job["JobStatus"] == 4, job["HoldReason"]
        folder = self.site.work / self.name
        text = (folder / f"{number}.out").read_text()
        assert text, (folder / f"{number}.err").read_text()
        return json.loads(text)


@pytest.fixture(scope="module", params=["bubblewrap", "landlock", "root-bubblewrap", "root-landlock", "none"])
def node(site, request):
    name, means, as_root = request.param, request.param.removeprefix("root-"), "root" in request.param
    if means == "landlock" and landlock.version() < landlock.GUARDS_SIGNALS:
        pytest.skip("needs the Landlock of Linux 6.12")
    config = "CONDORLET_CONFINEMENT = none" * (means == "none")
    folder, joined = site.join(name, config, as_root, path=f"{HOME}/work/refusing" * (means == "landlock"))
    try:
        yield Node(site, name, means, as_root, folder, joined.stdout)
    finally:
        site.run("rm", "-all", check=False)
        site.run("down", "--dir", folder, as_root=as_root)
        for path in (f"{folder}/{file}" for folder in TEMPORARY for file in ("theirs", "left", "big")):
            with contextlib.suppress(FileNotFoundError):
                site.host.path(path).unlink()


def test_join_and_the_ad_say_which_means_is_in_force(node):
    said = {"bubblewrap": "by bubblewrap", "landlock": "by Landlock, since", "none": "are not confined"}
    assert said[node.means] in node.announced
    assert {ad["CondorletConfinement"] for ad in node.site.ads("status", node.name)} == {node.means}


def test_a_job_reaches_what_it_needs_and_nothing_of_others(node):
    tried = node.worked("probe")
    assert {name for name in tried if tried[name]} == expected(node.means, node.as_root, tried)


def test_a_signal_is_told_from_an_exit_code_and_from_a_failure_to_start(node):
    assert (node.jobs["killed"]["ExitBySignal"], node.jobs["killed"]["ExitSignal"]) == (True, 9)
    assert (node.jobs["exits"]["ExitBySignal"], node.jobs["exits"]["ExitCode"]) == (False, 137)
    assert [node.jobs["cannot start"][name] for name in ("HoldReasonCode", "HoldReasonSubCode")] == [6, 2]


def test_no_process_and_no_temporary_file_outlives_its_job(node):
    left = {
        each.info["cmdline"][1]: each for each in node.site.host.processes() if each.info["name"] == "sleep"
    }
    assert "602" not in left
    assert ("601" in left) == (node.means == "none")  # it has dropped both its mark and its session
    if "601" in left:
        left["601"].kill()
    files = [node.site.host.path(f"{folder}/left").exists() for folder in TEMPORARY]
    assert files == [node.means == "none"] * 3


def test_temporary_files_count_against_the_limits_and_shared_pages_only_once(node):
    has_them = node.means == "bubblewrap" or node.as_root
    subcodes = [
        node.jobs[case].get("HoldReasonSubCode") for case in ("fills /dev/shm", "fills /tmp", "forks")
    ]
    assert subcodes == ([102, 104, None] if has_them else [None] * 3)


def test_detached_segments_and_a_jobs_own_tmpfs_count_as_its_memory(node):
    if node.means == "none":
        pytest.skip("an unconfined job's are not counted")
    detaching = node.jobs["detaches segments"]
    if node.means == "bubblewrap" or node.as_root:
        assert detaching["HoldReasonSubCode"] == 102
    else:
        assert detaching["ExitCode"] == 1
    assert str(40 << 20) not in node.site.host.run("cat", "/proc/sysvipc/shm").stdout.split()
    if node.means == "bubblewrap":
        assert node.jobs["mounts a tmpfs"]["HoldReasonSubCode"] == 102


def test_the_node_follows_no_link_out_of_a_jobs_view(node):
    for case in ("returns a link", "restarts at a link"):
        assert ("Permission denied" in node.jobs[case].get("HoldReason", "")) == (node.means != "none"), case


def test_a_job_that_wants_no_network_has_none_or_is_told_why_it_waits(node):
    if node.means == "bubblewrap":
        assert not node.worked("offline")["use the network"]
    else:
        cluster = node.submit(["executable = /bin/true\nwant_job_networking = false"])
        assert "CondorletConfinement" in node.site.run("q", "-better-analyze", f"{cluster}.0").stdout


def test_a_session_is_its_owners_alone_is_confined_as_its_job_is_and_ends_with_it(node):
    site, files = node.site, f"initialdir = {node.name}\ntransfer_input_files = probe.py, given"
    job = node.submit([f"executable = /bin/sleep\narguments = 604\n{files}"])

    def enter(*words, who="ann", check=True):
        return site.run("ssh_to_job", "-auto-retry", job, *words, who=who, check=check)

    def sleepers():
        lines = (each.info["cmdline"] for each in site.host.processes() if each.info["name"] == "sleep")
        return {line[1] for line in lines if line} & {"604", "605", "606"}

    tried = json.loads(enter("PATH=/usr/bin:/bin python3 probe.py given").stdout)
    assert {name for name in tried if tried[name]} == expected(node.means, node.as_root, tried)
    assert enter("-tt", "stty size < /dev/tty; cat /proc/$_CONDOR_JOB_PIDS/comm").stdout.split() == [
        *("24", "80", "sleep")
    ]
    for other in ("bob", "head"):
        refused = enter("true", who=other, check=False)
        assert refused.returncode == 1 and "only its owner may enter it" in refused.stderr

    enter("setsid sleep 605 <&- >&- 2>&- &")
    until(lambda: sleepers() == {"604"}, "what the session left to end", 60)
    fill = "setsid sleep 606 & python3 -c 'import time; kept = b\"x\" * (200 << 20); time.sleep(200)'"
    assert enter(f"export PATH=/usr/bin:/bin; {fill}", check=False).returncode == 255
    until(lambda: site.ads("q", job)[0].get("HoldReasonCode") == 34, "the job to be held", 60)
    assert not sleepers()


def test_an_interactive_job_from_a_login_sends_back_what_was_done_in_it(node):
    site = node.site
    site.write(f"{node.name}/own.sh", "#!/bin/sh\necho tried > by-hand\n")
    lines = (
        f'executable = {node.name}/own.sh\ninitialdir = {node.name}\nrequirements = Machine == "{node.name}"'
    )
    site.write("own.sub", f"{lines}\nqueue")
    done = site.run("submit", "-i", "own.sub", who="ann", input="./own.sh; exit 4\n", check=False)
    assert done.returncode == 4, done
    (ad,) = until(lambda: site.ads("history", done.stdout.partition("cluster ")[2].partition(".")[0]))
    assert (ad["JobStatus"], (site.work / node.name / "by-hand").read_text()) == (4, "tried\n")


def test_a_job_is_suspended_resumed_and_given_its_soft_signal(node):
    for command, is_stopped in (("suspend", True), ("continue", False), ("hold", True)):
        node.site.run(command, node.neighbour)
        until(lambda wanted=is_stopped: (node.process.status() == "stopped") == wanted, command, 60)
    node.process.resume()
    until(lambda: not node.process.is_running(), "the job to leave", 60)


def test_a_job_ends_with_its_starter(node):
    node.submit(["executable = /bin/sleep\narguments = 603"])
    (job,) = until(
        lambda: [each for each in node.site.host.processes() if each.info["cmdline"][1:] == ["603"]]
    )
    starter = until(lambda: "condorlet.startd.starter" in " ".join((it := job.parent()).cmdline()) and it)
    starter.kill()
    until(lambda: not job.is_running(), "the job to be killed", 60)


def test_the_heads_own_node_gives_its_account_the_initial_directory_and_mounts_under_scratch(site):
    assert "by bubblewrap" in site.announced
    site.write("pool.conf", f'{CONFIG}\nMOUNT_UNDER_SCRATCH = "/tmp,/srv/cache"')
    site.run("reconfig", "-all")
    script = f"""#!/bin/sh
        echo here > made; echo mounted > /srv/cache/file; cat made $_CONDOR_SCRATCH_DIR/srv/cache/file
        cat {HEAD}/secrets/join.key {HOME}/notes"""
    site.write("own.sh", script)
    site.write("own.sub", 'executable = own.sh\noutput = own.out\nrequirements = Machine == "node1"\nqueue')
    cluster = site.run("submit", "-terse", "own.sub").stdout.split(".")[0]
    until(lambda: site.ads("history", cluster), "the job to end", 60)
    assert (site.work / "own.out").read_text().split() == ["here", "mounted"]
    assert (site.work / "made").exists() and not site.host.path("/srv/cache/file").exists()


def test_a_worker_that_cannot_confine_as_it_is_told_to_does_not_start(site):
    config, path = "CONDORLET_CONFINEMENT = bubblewrap", f"{HOME}/work/refusing"
    _, done = site.join("unable", config, path=path, check=False)
    assert done.returncode == 1 and "No permissions" in done.stderr and "Install bubblewrap" in done.stderr
