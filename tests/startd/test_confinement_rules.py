"""What a node decides about confinement. tests/lab/test_confinement.py shows that it holds."""

import asyncio
import json
import os
import pwd
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from condorlet.classad import ClassAd, is_true, parse
from condorlet.errors import InputError
from condorlet.lang.config import from_text
from condorlet.startd.confinement import host, means
from condorlet.startd.confinement.devices import Devices
from condorlet.startd.launch.shared_pool import shared_pool_launcher
from condorlet.startd.slots.confinement import read_confinement
from condorlet.startd.starter import landlock, view
from condorlet.startd.starter.identity import Account
from condorlet.startd.starter.spares import Spares
from support.local import LocalPool


@pytest.fixture
def choose(tmp_path, monkeypatch):
    """Chooses on a machine whose bubblewrap fails, with that version of Landlock."""
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: no user namespaces' >&2; exit 1\n")
    (tmp_path / "bwrap").chmod(0o755)

    def choose(version, config="", account=None):
        monkeypatch.setattr(means.landlock, "version", lambda: version)
        return means.choose(from_text(config), {"PATH": str(tmp_path)}, account)

    return choose


@pytest.mark.parametrize("version", [0, 2, 5])
def test_with_no_means_only_root_or_a_trusting_group_goes_on(choose, version):
    with pytest.raises(InputError, match=r"(?s)no user namespaces.*Install bubblewrap.*CONFINEMENT = none"):
        choose(version)
    assert choose(version, "CONDORLET_CONFINEMENT = none").name == "none"
    assert choose(version, account=Account(60706, 60706, True)).name == (
        "accounts" if version < 3 else "landlock"
    )


@pytest.mark.parametrize(("version", "closed"), [(6, True), (9, False)])
def test_a_node_says_if_its_landlock_leaves_jobs_no_unix_sockets(choose, version, closed):
    chosen = choose(version)
    assert (chosen.name, "Unix sockets" in chosen.summary) == ("landlock", closed)


def test_landlock_without_sockets_does_not_do_for_an_account_that_a_service_names(choose, monkeypatch):
    monkeypatch.setattr(pwd, "getpwuid", lambda _: pwd.struct_passwd(("from-ldap", "", 1, 1, "", "/", "")))
    with pytest.raises(InputError, match=r"(?s)account's name.*Install bubblewrap"):
        choose(8)
    assert choose(9).name == "landlock"


UNDER_LANDLOCK = """
import os, sys
from condorlet.startd.starter import landlock, messages, spawning, view
version, folder, *argv = sys.argv[1:]
landlock.version = lambda: int(version)
command = messages.Command(argv, {}, "/", "", "", "")
confinement = messages.Confinement({"/": view.READ, folder: view.HIDDEN}, "/", [], {})
os.waitpid(spawning.start_confined(command, confinement, (0, 1, 2), None).pid, 0)
"""
RUN_PLAINLY = "import subprocess, sys; subprocess.run(sys.argv[1:])"
TRIES = """
import ctypes, json, os, pwd, resource, sys
from socket import *
folder, parent, libc = sys.argv[1], os.getppid(), ctypes.CDLL(None)
def succeed(result):
    if result < 0:
        raise OSError
def works(attempt):
    try:
        attempt()
    except (OSError, ValueError):
        return False
    return True
tries = {
    "connect": lambda: socket(AF_UNIX).connect(f"{folder}/stream"),
    "connect to an abstract name": lambda: socket(AF_UNIX).connect(f"\\0{folder}"),
    "send from a pair": lambda: socketpair(type=SOCK_DGRAM)[0].sendto(b"x", f"{folder}/datagram"),
    "send from a raw pair": lambda: socketpair(type=SOCK_RAW)[0].sendto(b"x", f"{folder}/datagram"),
    "signal": lambda: os.kill(parent, 0),
    "renice": lambda: os.setpriority(os.PRIO_PROCESS, parent, 19),
    "reschedule": lambda: os.sched_setscheduler(parent, os.SCHED_BATCH, os.sched_param(0)),
    "limit": lambda: resource.prlimit(parent, resource.RLIMIT_CORE, (0, 0)),
    "drop its mark": lambda: resource.setrlimit(10, (1, 1)),
    "System V": lambda: succeed(libc.shmctl(0, 14, ctypes.create_string_buffer(256))),
    "own pair": socketpair,
    "own priority": lambda: os.nice(1),
    "own limits": lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0)),
    "own name": lambda: pwd.getpwuid(0),
    "own port": lambda: create_server(("127.0.0.1", 0)),
}
print(json.dumps({name: works(attempt) for name, attempt in tries.items()}))
"""


@pytest.mark.parametrize("version", [None, 6, 8, 9])
def test_under_each_landlock_a_job_cannot_reach_its_accounts_sockets_or_processes(tmp_path, version):
    if landlock.version() < (version or 0):
        pytest.skip(f"needs Landlock {version}")
    confined = ["-c", UNDER_LANDLOCK, str(version), tmp_path] if version else ["-c", RUN_PLAINLY]
    with (
        socket.create_server(f"{tmp_path}/stream", family=socket.AF_UNIX),
        socket.create_server(f"\0{tmp_path}", family=socket.AF_UNIX),
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagrams,
    ):
        datagrams.bind(f"{tmp_path}/datagram")
        command = [sys.executable, *confined, os.path.realpath(sys.executable), "-Ic", TRIES, tmp_path]
        tried = json.loads(subprocess.check_output(command, stdin=subprocess.DEVNULL))
    assert tried == {name: not version or name.startswith("own") for name in tried}


WEAKER = """
import json, os, sys
folder, worked = sys.argv[1], []
file = f"{folder}/secret"
tries = {
    "mode": lambda: os.chmod(file, 0o666),
    "group": lambda: os.chown(file, -1, os.getgid()),
    "times": lambda: os.utime(file, (1, 1)),
    "size": lambda: os.stat(file),
    "link's target": lambda: os.readlink(f"{folder}/link"),
    "CPUs": lambda: os.sched_setaffinity(os.getppid(), os.sched_getaffinity(os.getppid())),
    "read": lambda: open(file),
    "write": lambda: open(file, "a"),
    "truncate": lambda: os.truncate(file, 0),
    "list": lambda: os.listdir(folder),
    "delete": lambda: os.unlink(file),
}
for name, attempt in tries.items():
    try:
        attempt()
        worked.append(name)
    except OSError:
        pass
print(json.dumps(worked))
"""


def test_under_landlock_a_job_can_do_only_what_the_manual_admits_with_a_hidden_file(tmp_path):
    if landlock.version() < 6:
        pytest.skip("needs Landlock 6")
    (tmp_path / "secret").touch(0o600)
    (tmp_path / "link").symlink_to("secret")
    job = [os.path.realpath(sys.executable), "-Ic", WEAKER, tmp_path]
    command = [sys.executable, "-c", UNDER_LANDLOCK, "6", tmp_path, *job]
    worked = json.loads(subprocess.check_output(command, stdin=subprocess.DEVNULL))
    assert worked == ["mode", "group", "times", "size", "link's target", "CPUs"]


def test_a_misspelt_means_is_refused(choose):
    with pytest.raises(InputError, match="no means of confinement"):
        choose(9, "CONDORLET_CONFINEMENT = off")


@pytest.mark.parametrize("word", ["data", "/", "/data:w"])
def test_a_bad_folder_is_refused_with_its_place(word):
    with pytest.raises(InputError, match=f'node.conf:1: .*"{word}"'):
        read_confinement(from_text(f"CONDORLET_JOB_FOLDERS = /opt, {word}", "node.conf"))


@pytest.mark.parametrize(
    ("config", "job", "needs_bubblewrap"),
    [
        ("", {}, False),
        ("", {"WantJobNetworking": False}, True),
        ("MOUNT_UNDER_SCRATCH = /tmp,/dev/shm", {"WantJobNetworking": True}, False),
        ('MOUNT_UNDER_SCRATCH = "/tmp,/scratch"', {}, True),
        ('MOUNT_UNDER_SCRATCH = ifThenElse(Owner =?= "ann", "/scratch", "")', {}, True),
    ],
)
def test_a_slot_turns_away_what_its_means_cannot_give(config, job, needs_bubblewrap):
    def matches(name):
        requirements = parse(f"true{read_confinement(from_text(config)).requirements(name)}")
        return is_true(requirements.evaluate(ClassAd({"CondorletConfinement": name}), ClassAd(job)))

    assert [matches(name) for name in ("", "bubblewrap", "landlock")] == [True, True, not needs_bubblewrap]


def test_a_job_gets_the_files_of_its_own_gpus(tmp_path):
    (tmp_path / "dev").mkdir()
    for name in ("nvidiactl", "nvidia0", "nvidia1"):
        (tmp_path / "dev" / name).touch()
    for bus, uuid, minor in (
        ("0000:01:00.0", "GPU-6a96bd13-70bc", 1),
        ("0000:02:00.0", "GPU-c4a646d7-aa14", 0),
    ):
        (folder := tmp_path / "proc/driver/nvidia/gpus" / bus).mkdir(parents=True)
        (folder / "information").write_text(
            f"Model: \t\t A100\nGPU UUID: \t {uuid}\nDevice Minor: \t {minor}\n"
        )
    devices = Devices(tmp_path)
    assert devices.of_gpus([]) == []
    assert devices.of_gpus(["GPU-6a96bd13"]) == ["/dev/nvidia1", "/dev/nvidiactl"]
    assert devices.of_gpus(["CUDA0"]) == ["/dev/nvidia1", "/dev/nvidiactl"]
    assert devices.by_uuid(["1"]) == ["GPU-c4a646d7-aa14"]
    assert sorted(devices.of_gpus(["MIG-1"])) == ["/dev/nvidia0", "/dev/nvidia1", "/dev/nvidiactl"]


def test_an_accounts_folder_is_shown_only_as_far_as_its_private_files_are_known(tmp_path, monkeypatch):
    monkeypatch.setattr(host, "_MOST_OWN_ENTRIES", 20)
    monkeypatch.setattr(host, "_MOST_HIDDEN", 3)
    files = {"deep/a/b/c/d/e/key": 0o600, "deep/data": 0o644}
    files |= {f"large/{n}": 0o644 for n in range(21)} | {f"mixed/keys/{n}": 0o600 for n in range(5)}
    for name, mode in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
        (tmp_path / name).chmod(mode)
    for folder in filter(Path.is_dir, tmp_path.rglob("*")):
        folder.chmod(0o755)
    private, whole = host.private_files(str(tmp_path), ())
    assert private == {f"{tmp_path}/deep/a/b/c/d/e/key", f"{tmp_path}/mixed/keys"}
    assert whole == [f"{tmp_path}/large", f"{tmp_path}/mixed/keys"]


def test_a_stream_is_opened_only_within_the_view_and_is_never_a_folder(tmp_path):
    (own := tmp_path.resolve() / "own").mkdir()
    (tmp_path / "key").write_text("secret")
    (own / "link").symlink_to(tmp_path / "key")
    table = {"/": view.HIDDEN, str(own): view.WRITE}
    os.close(view.open_within(table, f"{own}/new", os.O_WRONLY | os.O_CREAT))
    with pytest.raises(PermissionError):
        view.open_within(table, f"{own}/link", os.O_WRONLY | os.O_TRUNC)
    with pytest.raises(IsADirectoryError):
        view.open_within(table, str(own), os.O_RDONLY)
    assert (tmp_path / "key").read_text() == "secret"


def test_only_the_jobs_that_the_affinity_knob_names_are_bound_to_their_cores(tmp_path):
    async def main():
        async with LocalPool(tmp_path, "ASSIGN_CPU_AFFINITY = ProcId == 0") as pool:
            lines = "executable = /usr/bin/env\narguments = -i /usr/bin/nproc\noutput = $(Process)\nqueue 2"
            await pool.finish(await pool.submit(lines))
            return pool.read("0") + pool.read("1")

    assert asyncio.run(main()) == ["1", str(len(os.sched_getaffinity(0)))]


def run_in_bubblewrap(root, config, lines, script):
    """A job's output, on a shared pool's node."""
    pool = LocalPool(root, config)
    pool.launcher = lambda context: shared_pool_launcher(context.folder, pool.config, os.environ, pool.root)
    pool.write("job.sh", f"#!/bin/sh\n{script}\n")

    async def ended():
        return await pool.queue("JobStatus == 5") or await pool.history()

    async def main():
        async with pool:
            if not await pool.slots('CondorletConfinement == "bubblewrap"'):
                pytest.skip("needs bubblewrap")
            await pool.submit(
                f"executable = job.sh\nshould_transfer_files = YES\noutput = out\n{lines}\nqueue"
            )
            assert (await pool.until(ended))[0].get("HoldReason") is None

    asyncio.run(main())
    return pool.read("out")


@pytest.mark.parametrize("config", ["MOUNT_UNDER_SCRATCH = /dev/shm", "CONDORLET_JOB_FOLDERS = /dev/shm:rw"])
def test_under_bubblewrap_a_job_keeps_its_own_shared_memory_whatever_the_knobs_say(tmp_path, config):
    script = "touch /dev/shm/mine && stat -c %d /dev/shm; rm /dev/shm/mine"
    (device,) = run_in_bubblewrap(tmp_path, config, "", script)
    assert int(device) not in (os.stat("/dev/shm").st_dev, tmp_path.stat().st_dev)


def test_a_job_cannot_have_a_hidden_file_shown_as_a_plugins_certificate(tmp_path):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        os.chmod(folder, 0o755)
        (hidden := Path(folder, "hidden")).write_text("secret\n")
        (plugin := Path(folder, "ssl_plugin")).write_text("""#!/bin/sh\necho 'SupportedMethods = "a"'\n""")
        plugin.chmod(0o755)
        lines = f"transfer_input_files = a://h/a\nenvironment = SSL_CERT_FILE={hidden}"
        config = f"FILETRANSFER_PLUGINS = {plugin}"
        assert run_in_bubblewrap(tmp_path, config, lines, f"cat {hidden} || echo hidden") == ["hidden"]


def test_a_job_has_the_nodes_python_wherever_that_is_and_no_rights_of_roots(tmp_path):
    script = f"{sys.executable} -c 'import os, psutil; print(*os.getresuid())'\n"
    script += "awk '/^Uid/ {print $5}' /proc/self/status"
    uids = run_in_bubblewrap(tmp_path, "", "", script)
    assert len(words := " ".join(uids).split()) == 4 and len(set(words)) == 1 and words[0] != "0"


@pytest.mark.parametrize(
    "trace", ["", "touch var/tmp/a", "chmod 777 tmp", "rmdir var/tmp; ln -s ../tmp var/tmp"]
)
def test_only_untouched_temporary_folders_go_to_the_next_job(tmp_path, trace):
    first, second, spares, paths = tmp_path / "1", tmp_path / "2", Spares(), ["/tmp", "/var", "/var/tmp"]
    for folder in (second, first, *(Path(f"{first}{path}") for path in paths)):
        folder.mkdir(0o700)
    subprocess.run(trace, shell=True, cwd=first, check=True)
    assert spares.keep(str(first), paths) == spares.move_into(str(second), paths) == (not trace)
    assert ((second / "var/tmp").is_dir(), (first / "var").is_dir()) == (not trace, bool(trace))


@pytest.mark.skipif(landlock.version() < landlock.GUARDS_SIGNALS, reason="needs the Landlock of Linux 6.12")
def test_under_bubblewrap_a_job_calls_only_its_own_abstract_sockets(tmp_path):
    code = (
        f"from socket import *; own = create_server(chr(0) + '{tmp_path}/own', family=AF_UNIX)\n"
        f"for name in '/own', '': print(socket(AF_UNIX).connect_ex(chr(0) + '{tmp_path}' + name))"
    )
    with socket.create_server(f"\0{tmp_path}", family=socket.AF_UNIX):
        assert run_in_bubblewrap(tmp_path, "", "", f'{sys.executable} -c "{code}"') == ["0", "1"]
