"""A resident serves only callers that have just its own rights and its own view of the machine."""

import contextlib
import os
import shutil
import socket

import pytest

from condorlet.commands.resident import keyring, launcher
from condorlet.startd.starter import landlock
from support.residents import before_exec

NO_NEW_PRIVILEGES = "from condorlet.startd.starter import identity; identity.forbid_new_privileges()\n"
LANDLOCK = (
    NO_NEW_PRIVILEGES + "from condorlet.startd.starter import landlock, view\n"
    "landlock.restrict({'/': view.WRITE})"
)
SECCOMP = (
    NO_NEW_PRIVILEGES + "from condorlet.startd.starter import seccomp; seccomp.install(seccomp.for_owner())"
)
KEYRING = "from condorlet.commands.resident import keyring as k; k._call(k._KEYCTL, 1, 0)\n"
"""Joins a new session keyring, as `keyctl session` and AFS's `pagsh` do."""
OTHERS = {
    "session keyring": before_exec(KEYRING),
    "mount namespace": ["unshare", "--mount"],
    "network namespace": ["unshare", "--net"],
    "user namespace": ["unshare", "--map-root-user"],
    "pid namespace": ["unshare", "--pid", "--fork", "--mount-proc"],
    "groups": ["setpriv", "--groups", "4242"],
    "capabilities": ["setpriv", "--bounding-set", "-dac_override"],
    "no new privileges": ["setpriv", "--no-new-privs"],
    "priority": ["nice", "-n", "1"],
    "disk priority": ["ionice", "-c", "3"],
    "limit": ["prlimit", "--nofile=500"],
    "tracer": ["strace", "-o", "/dev/null"],
    "seccomp": before_exec(SECCOMP),
}
CLIENT = """
import marshal, socket
from condorlet.commands.resident import launcher
call = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
os.chdir(sys.argv[1])
call.connect(sys.argv[2])
greeting = call.recv(64).split()
if greeting[:1] == [b"ready"]:
    try:
        os.write(os.open(f"/proc/{int(greeting[1])}/fd/{int(greeting[2])}", os.O_WRONLY), b"x")
    except PermissionError:
        pass
    request = marshal.dumps((["version"], launcher.given_environ(), [0, 1, 2]))
    keys = [os.open(launcher.KEYS, os.O_RDONLY)] if os.path.exists(launcher.KEYS) else []
    socket.send_fds(call, [request], [os.open(".", os.O_PATH), 0, 1, 2, *keys])
    call.recv(64), call.recv(64)
sys.exit()
"""


def is_run_for_a_client(scripts, name, *wrapper):
    """Whether the resident runs a command for a client that makes none of the launcher's own checks."""
    done = scripts.run(*wrapper, *before_exec(CLIENT), scripts.folder.residents, name)
    assert (done.returncode, done.stderr) == (0, b"")
    return b"CondorVersion" in done.stdout


def name_of(scripts):
    return scripts.resident().cmdline()[-1]


def test_a_client_with_the_same_rights_is_served(scripts):
    assert is_run_for_a_client(scripts, name_of(scripts))


@pytest.mark.parametrize("difference", OTHERS)
def test_a_caller_that_differs_runs_its_command_itself(scripts, difference):
    wrapper = OTHERS[difference]
    is_ignored = difference == "capabilities" and os.geteuid() != 0  # setpriv does not say so
    is_ignored |= difference == "session keyring" and not keyring._own_keys()  # a container hides them
    if is_ignored or not shutil.which(wrapper[0]) or scripts.run(*wrapper, "true").returncode:
        pytest.skip(f"this account cannot make such a caller with {wrapper[0]}")
    assert not is_run_for_a_client(scripts, name_of(scripts), *wrapper)
    assert not scripts.is_served(*wrapper)


@pytest.mark.parametrize("then", ["", "k._call(k._KEYCTL, 3, -3)"], ids=["live", "revoked"])
def test_a_resident_with_a_keyring_of_its_own_serves_no_caller_with_other_keys(fresh, then):
    ticket = before_exec(KEYRING + "k._call(k._ADD_KEY, b'user', b'a\\nticket', b'.', 1, -3)")
    if fresh.run(*ticket, "grep", "-q", "ticket", launcher.KEYS).returncode:
        pytest.skip("this machine hides the kernel's keys")
    script = 'while set -- $(exec condor_config_val PID READER); [ "$1" = "$2" ]; do :; done'
    probing = {"CONDOR_CONFIG": str(fresh.probe)}
    if then:  # whether it serves its own session depends on the keys of others
        script = f'until ls "{fresh.folder.residents}" | grep -qv lock; do condor_version; done'
    assert not fresh.run(*before_exec(KEYRING + then), "sh", "-c", script, env=probing).returncode
    assert not fresh.is_served(*ticket)


@pytest.mark.parametrize("fact", ["cgroup", "root", "attr/current", "sessionid"])
def test_the_context_has_what_a_test_cannot_change(monkeypatch, fact):
    before, read, stat = launcher.context("self"), launcher.read, os.stat
    changed = f"/proc/self/{fact}"
    monkeypatch.setattr(launcher, "read", lambda path: b"other" if path == changed else read(path))
    monkeypatch.setattr(launcher.posix, "stat", lambda path: stat("/proc" if path == changed else path))
    assert launcher.context("self") != before


@pytest.mark.skipif(not landlock.version(), reason="the kernel has no Landlock")
@pytest.mark.parametrize("is_resident_confined", [False, True])
def test_landlock_is_noticed_though_proc_does_not_show_it(fresh, is_resident_confined):
    free, confined = before_exec(NO_NEW_PRIVILEGES), before_exec(LANDLOCK)
    if is_resident_confined:
        script = 'until ls "$0" | grep -qv lock; do condor_version; done'
        assert not fresh.run(*confined, "sh", "-c", script, fresh.folder.residents).returncode
    else:
        fresh.warm(*free)
    name, caller = name_of(fresh), free if is_resident_confined else confined
    assert not fresh.is_served(*caller)
    assert [path.stem for path in fresh.folder.residents.glob("*.lock")] == [name], "it found that resident"
    if not is_resident_confined:
        assert not is_run_for_a_client(fresh, name, *confined)


def test_a_request_is_not_taken_from_a_caller_that_has_not_opened_the_pipe(scripts):
    client = CLIENT.replace("os.write(", "(")
    done = scripts.run(*before_exec(client), scripts.folder.residents, name_of(scripts))
    assert (done.returncode, done.stdout) == (0, b"")


def test_a_link_that_has_come_to_lead_to_another_private_folder_is_not_followed(fresh):
    (private := fresh.work / "private").mkdir(0o700)
    fresh.folder.residents.rmdir()
    fresh.folder.residents.symlink_to(private)
    assert not fresh.is_served()
    assert not list(private.iterdir())
    fresh.folder.residents.unlink()


def test_a_jobs_commands_stay_in_the_job(scripts):
    assert not scripts.is_served(env={"_CONDOR_JOB_AD": "/nowhere/.job.ad"})


@contextlib.contextmanager
def as_user(uid):
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(0)


as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")


@as_root
def test_another_user_is_not_let_in_even_if_the_socket_is_open_to_all(fresh):
    fresh.warm()
    sockets, name = fresh.folder.residents, name_of(fresh)
    assert [path.stat().st_mode & 0o77 for path in (sockets, sockets / name)] == [0, 0]
    for path in (sockets, sockets / name):
        path.chmod(0o777)
    with contextlib.chdir(sockets), socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as call:
        with as_user(4242):
            call.connect(name)
        assert not call.recv(64).startswith(launcher.READY)
    assert not fresh.is_served(), "a folder that others can write in is not used"


@as_root
def test_another_users_socket_is_told_nothing(fresh):
    fresh.is_served()
    (lock,) = fresh.folder.residents.iterdir()
    with contextlib.chdir(lock.parent), socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(lock.stem)
        with as_user(4242):
            listener.listen()
        with fresh.start("condor_version") as command, listener.accept()[0] as connection:
            with contextlib.suppress(BrokenPipeError):
                connection.send(b"ready %d 1" % os.getpid())
            assert b"CondorVersion" in command.communicate()[0]
            with contextlib.suppress(ConnectionResetError):
                assert connection.recv(64) == b""
