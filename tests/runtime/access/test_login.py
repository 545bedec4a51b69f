"""Logging in, and how a command finds its pool and its token."""

import contextlib
import fcntl
import json
import os
import pty
import socket
import stat
import subprocess
import sys
import termios
import threading

import jwt
import pytest

from condorlet.client import remote
from condorlet.client.folder import PoolFolder
from condorlet.errors import CondorletError
from condorlet.pool.daemons.ports import HeldPort
from condorlet.proto import services
from condorlet.proto.common_pb2 import Empty
from condorlet.runtime.clock import wall_time
from condorlet.runtime.rpc import blocking
from condorlet.runtime.rpc.callers import Level
from condorlet.runtime.rpc.errors import Unavailable
from condorlet.runtime.rpc.security import Credentials
from condorlet.runtime.security.addresses import HeadAddress
from support.access import ADMINISTRATOR
from support.pools import until

HTCONDORS = jwt.encode(
    {"iss": "cm.example.org", "sub": "ann@example.org", "jti": "1", "iat": 1},
    "k" * 32,
    headers={"kid": "POOL"},
)


def who(person, *flags, **variables):
    """The name, and the head."""
    words = person.out("condorlet", "whoami", *flags, **variables).replace(",", "").split()
    return words[0], words[words.index("at") + 1]


def test_a_login_keeps_its_token_private_and_selects_the_pool(door, ann):
    token = door.token("ann")
    said = ann.login(token.text)
    assert f"Logged in to {door.address} as ann (READ, WRITE)." in said
    (file,) = ann.tokens.iterdir()
    assert file.read_text() == token.text + "\n"
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (file, ann.tokens, ann.login_folder)]
    assert modes == [0o600, 0o700, 0o700]
    assert not any(token.text in path.read_text() for path in ann.login_folder.rglob("*") if path.is_file())
    assert who(ann) == ("ann", door.address)
    assert ann.out("condor_config_val", "COLLECTOR_HOST") == door.address + "\n"


def test_the_commands_go_on_path_with_no_pool_on_the_machine(door, ann):
    ann.login(door.token("root", ADMINISTRATOR).text)
    script = ann.out("condorlet", "env") + "condor_token_create -identity bob"
    done = subprocess.run(["sh", "-c", script], env=ann.env, capture_output=True, text=True, check=True)
    assert door.authority.verify(done.stdout.strip()).name == "bob"


@pytest.mark.parametrize(
    "dress",
    [
        lambda text: f"\ufeff  {text}\r\n",
        lambda text: "\n".join(text[start : start + 72] for start in range(0, len(text), 72)),
        lambda text: f"# for the lab\n{HTCONDORS}\n{text}\n",
    ],
    ids=["from Windows", "wrapped by mail", "among other lines"],
)
def test_a_token_is_read_from_a_file_however_it_came(door, ann, dress):
    (ann.home / "token").write_text(dress(door.token("ann").text))
    assert "as ann" in ann.out("condorlet", "login", "token")


def test_a_terminal_does_not_show_the_token(door, ann):
    token = door.token("ann").text
    ours, theirs = pty.openpty()
    argv = [sys.executable, "-m", "condorlet", "login"]
    with subprocess.Popen(
        argv, stdin=theirs, stdout=theirs, stderr=theirs, env=ann.env, start_new_session=True
    ) as process:
        screen = os.read(ours, 1000)
        until(lambda: not termios.tcgetattr(theirs)[3] & termios.ECHO)
        os.close(theirs)
        os.write(ours, token.encode() + b"\n")
        with contextlib.suppress(OSError):
            while more := os.read(ours, 1000):
                screen += more
    os.close(ours)
    assert (process.returncode, b"Logged in" in screen, token[-20:].encode() in screen) == (0, True, False)


def test_a_token_on_the_command_line_is_refused_and_not_repeated(door, ann):
    token = door.token("ann").text
    for argv in (["login", token], ["login", f"--pool={token}"], ["q", "-pool", token], ["revoke", token]):
        assert token[-20:].lower() not in ann.refused("condorlet", *argv).lower()
    assert door.shown == []


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda door: "", "not a condorlet token"),
        (lambda door: door.token("ann").text[:300], "or not all of one"),
        (lambda door: door.token("ann").text[:-1], "or not all of one"),
        (lambda door: door.token("ann").text[:-9] + "A" * 9, "not a token of this pool"),
        (lambda door: HTCONDORS, "HTCondor's own tokens do not work"),
        (lambda door: door.token("join", Level.JOIN).text, "Give it to `condorlet join`"),
        (lambda door: f"{door.token('ann').text}\n{door.token('bob').text}", "it holds 2 tokens"),
    ],
)
def test_a_bad_token_leaves_nothing_behind(door, ann, make, complaint):
    assert complaint in ann.refused("condorlet", "login", stdin=make(door))
    assert list(ann.home.iterdir()) == []


@pytest.mark.parametrize("word", ["lab1.example.org", "."])
def test_a_word_that_is_no_file_is_told_what_login_takes(ann, word):
    complaint = ann.refused("condorlet", "login", word)
    assert complaint.startswith(f"{word}: cannot read the token")
    assert "the file that holds your token" in complaint


@pytest.mark.parametrize("step", [1, 2, 3], ids=["schedd", "negotiator", "status page"])
def test_a_later_port_of_the_head_is_named_as_such(lab, ann, step):
    token = lab.run("condor_token_create", "-identity", "ann").stdout
    head = HeadAddress.parse(lab.address)
    wrong = str(head._replace(port=head.port + step))
    assert "one of the head's later ports" in ann.refused("condorlet", "login", "--pool", wrong, stdin=token)
    ann.login(token)
    assert "Give the first of its four" in ann.refused("condor_q", "-pool", wrong)


@pytest.mark.parametrize("is_worker", [False, True])
def test_a_login_offers_the_way_back_to_a_running_pool_but_not_to_a_worker(door, ann, is_worker):
    own = PoolFolder(ann.login_folder.with_name("pool"))
    own.run.mkdir(parents=True)
    if is_worker:
        own.secrets.mkdir()
        (own.secrets / "node.token").touch()
    with own.lock.open("wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert ("not to your own pool" in ann.login(door.token("ann").text)) != is_worker


def test_a_refused_connection_is_told_without_grpcs_preamble():
    with contextlib.closing(HeldPort()) as port, pytest.raises(Unavailable) as raised:
        blocking.connect(services.BlockingAccess, port.address, Credentials("secret")).who_am_i(Empty())
    assert str(raised.value).startswith(f"no answer from {port.address}: ")
    assert "refused" in str(raised.value)
    assert "failed to connect" not in str(raised.value).lower()


@pytest.mark.parametrize("command", ["q", "whoami"])
def test_someone_with_no_pool_and_no_login_is_told_of_both(ann, command):
    complaint = ann.refused("condorlet", command)
    assert ("condorlet up" in complaint, "condorlet login" in complaint) == (True, True)


@pytest.mark.parametrize("command", ["up", "join", "down", "ps", "logs", "health"])
def test_a_command_for_this_machines_daemons_says_so_in_a_logins_shell(door, ann, command):
    ann.login(door.token("ann").text)
    complaint = ann.refused("condorlet", command, CONDOR_CONFIG=str(ann.login_folder / "condor_config"))
    assert "selects your login" in complaint
    assert f"--dir {ann.login_folder.with_name('pool')}" in complaint


def test_a_token_is_never_shown_to_another_pool(door, other_door, ann):
    token = door.token("ann").text
    assert "was not sent" in ann.refused("condorlet", "login", "--pool", other_door.address, stdin=token)
    ann.keep("lab", token)
    complaint = ann.refused("condor_q", "-pool", other_door.address)
    assert "not the head of a pool that you have a token for" in complaint
    assert f"are for {door.address}" in complaint
    assert other_door.shown == []


def test_each_pool_gets_its_own_token_out_of_many(door, other_door, ann):
    first, second, spent = door.token("ann"), other_door.token("annie"), door.token("old")
    door.authority.revoke(spent.id)
    ann.keep("a", "# a comment", HTCONDORS, "rubbish", door.token("join", Level.JOIN).text, spent.text)
    ann.keep("b", second.text, first.text)
    ann.keep("a~", door.token("backup").text)
    (ann.tokens / "binary").write_bytes(bytes(range(256)))
    (ann.tokens / "folder").mkdir()
    os.mkfifo(ann.tokens / "pipe")
    assert who(ann, "--pool", door.address) == ("ann", door.address)
    # By a name that no token has, so that only the certificate can tell.
    alias = other_door.address.replace("127.0.0.1", "[::ffff:127.0.0.1]")
    assert who(ann, "--pool", alias) == ("annie", str(HeadAddress.parse(alias)))
    assert (set(door.shown), set(other_door.shown)) == ({spent.text, first.text}, {second.text})


def test_a_host_alone_takes_its_port_from_the_token(door, ann):
    ann.keep("lab", door.token("ann").text)
    assert who(ann, "--pool", "127.0.0.1") == ("ann", door.address)


def test_an_ended_token_says_what_to_do_and_is_never_swapped_for_someone_elses(door, ann, monkeypatch):
    ann.keep("a token made for bob", door.token("bob").text)
    token = door.token("ann", lifetime=3600)
    assert ", until " in ann.login(token.text)
    assert who(ann)[0] == "ann"
    monkeypatch.setattr("condorlet.runtime.security.authority.wall_time", lambda: wall_time() + 4000)
    complaint = ann.refused("condor_q")
    assert "the token of ann has expired" in complaint
    assert "a new token" in complaint
    renewed = door.token("ann")
    ann.keep("renewed", renewed.text)
    assert who(ann)[0] == "ann"
    door.authority.revoke(renewed.id)
    assert "has been revoked" in ann.refused("condor_q")


def test_with_no_token_nothing_is_called(door, ann):
    ann.keep("htcondor", HTCONDORS)
    complaint = ann.refused("condor_status", "-pool", door.address)
    assert f"no token for the pool at {door.address}" in complaint
    assert "condorlet login" in complaint
    assert door.shown == []


def test_the_flag_beats_the_variables_which_beat_the_config_which_beats_the_login(door, other_door, ann):
    here, there = ("ann", door.address), ("annie", other_door.address)
    ann.keep("other", other_door.token("annie").text)
    ann.login(door.token("ann").text)
    (ann.home / "site.conf").write_text(f"CM = {other_door.address}\nCONDOR_HOST = $(CM)\n")
    config = {"CONDOR_CONFIG": str(ann.home / "site.conf")}
    assert who(ann) == here
    assert who(ann, **config) == there
    assert who(ann, **config, _CONDOR_CONDOR_HOST=door.address) == here
    assert who(ann, _condor_COLLECTOR_HOST=f"<{other_door.address}?sock=collector>, spare") == there
    assert who(ann, "--pool", door.address, _CONDOR_COLLECTOR_HOST=other_door.address) == here
    assert who(ann, CONDOR_CONFIG="ONLY_ENV", _CONDOR_CONDOR_HOST=other_door.address) == there


@pytest.mark.parametrize("text", ["", "ANSWER = 42", "use ROLE : Personal", None])
def test_a_config_that_names_no_head_selects_no_pool(door, ann, text):
    ann.login(door.token("ann").text)
    if text is not None:
        (ann.home / "site.conf").write_text(text + "\n")
    complaint = ann.refused("condor_q", CONDOR_CONFIG=str(ann.home / "site.conf"))
    assert "not the condor_config of a condorlet pool" in complaint


def test_of_a_default_pool_and_a_login_the_later_is_used_even_while_it_is_down(door, ann):
    own = ann.login_folder.with_name("pool")
    own.mkdir(mode=0o700, parents=True)
    (own / "pool.json").write_text(json.dumps({"format": 1, "nodes": 1, "config": None, "generation": 1}))
    ann.login(door.token("ann").text)
    assert who(ann) == ("ann", door.address)
    assert str(ann.login_folder) in ann.out("condorlet", "env")

    os.utime(own / "pool.json", (wall_time() + 1,) * 2)
    complaint = ann.refused("condor_rm", "-all")
    assert "No pool is running" in complaint
    assert "condorlet env --login" in complaint
    assert str(own) in ann.out("condorlet", "env")
    assert str(ann.login_folder) in ann.out("condorlet", "env", "--login")
    assert who(ann, CONDOR_CONFIG=str(ann.login_folder / "condor_config")) == ("ann", door.address)

    pinned = {"CONDOR_CONFIG": str(own / "condor_config")}
    assert "condorlet env --login" in ann.out("condorlet", "login", stdin=door.token("ann").text, **pinned)

    (own / "secrets").mkdir()
    (own / "secrets/node.token").touch()
    os.utime(own / "pool.json", (wall_time() + 1,) * 2)
    assert who(ann) == ("ann", door.address), "a worker's folder is no rival"


def test_a_new_login_replaces_the_same_pools_token_and_keeps_anothers(door, other_door, ann):
    ann.login(door.token("ann").text)
    with (ann.login_folder / "condor_config").open("a") as config:
        config.write("MINE = kept\n")
    ann.login(door.token("anne").text)
    assert len(list(ann.tokens.iterdir())) == 1
    assert f"Your token for {door.address} stays" in ann.login(other_door.token("annie").text)
    assert (who(ann)[0], who(ann, "--pool", door.address)[0]) == ("annie", "anne")
    assert ann.out("condor_config_val", "MINE") == "kept\n"


def test_two_logins_can_stand_side_by_side(door, ann):
    ann.login(door.token("ann").text)
    assert "condorlet env --dir" in ann.login(door.token("root", ADMINISTRATOR).text, "--dir", "as root")
    config = ann.home / "as root/condor_config"
    assert str(config) in ann.out("condorlet", "env", "--dir", "as root")
    assert (who(ann)[0], who(ann, CONDOR_CONFIG=str(config))[0]) == ("ann", "root")
    assert who(ann, "--dir", "as root")[0] == "root"
    ann.out("condorlet", "logout", CONDOR_CONFIG=str(config))
    ann.out("condorlet", "login", stdin=door.token("boss").text, CONDOR_CONFIG=str(config))
    assert (who(ann)[0], who(ann, CONDOR_CONFIG=str(config))[0]) == ("ann", "boss")
    assert "is not empty" in ann.refused("condorlet", "login", "--dir", ".", stdin=door.token("ann").text)


def test_the_token_folder_can_be_another(door, ann):
    elsewhere = ann.home / "my $(tokens)"
    variable = {"_CONDOR_SEC_TOKEN_DIRECTORY": str(elsewhere).replace("$", "$(DOLLAR)")}
    ann.out("condorlet", "login", stdin=door.token("ann").text, **variable)
    assert not ann.tokens.exists()
    assert who(ann)[0] == "ann"
    assert f"File: {elsewhere}/" in ann.out("condor_token_list")


def test_logging_out_deletes_that_token_alone(door, ann):
    ann.keep("htcondor", HTCONDORS)
    ann.login(door.token("ann").text)
    assert "Logged out" in ann.out("condorlet", "logout")
    assert [file.name for file in ann.tokens.iterdir()] == ["htcondor"]
    assert "No pool is running" in ann.refused("condor_q")
    assert "You have logged out" in ann.refused(
        "condor_q", CONDOR_CONFIG=str(ann.login_folder / "condor_config")
    )
    assert "not logged in" in ann.refused("condorlet", "env", "--login")
    assert ann.out("condorlet", "logout") == "You are not logged in.\n"
    ann.login(door.token("ann").text)
    assert who(ann)[0] == "ann"


def test_a_login_whose_token_file_is_gone_is_told_to_log_in(door, ann):
    ann.login(door.token("ann").text)
    next(ann.tokens.iterdir()).unlink()
    assert "condorlet login" in ann.refused("condor_q")


def test_the_first_format_of_a_login_is_read_and_a_newer_one_refused(door, ann):
    ann.keep("mine", door.token("ann").text)
    ann.login_folder.mkdir(parents=True)
    (ann.login_folder / "condor_config").write_text(f"CONDOR_HOST = {door.address}\n")
    record = ann.login_folder / "login.json"
    record.write_text(f'{{"format": 1, "head": "{door.address}", "token_file": "{ann.tokens}/mine"}}')
    assert who(ann) == ("ann", door.address)
    record.write_text('{"format": 2}')
    assert "a newer condorlet made this login" in ann.refused("condor_q")
    record.write_text("[")
    assert "login.json: this file is damaged" in ann.refused("condor_q")


def test_a_port_that_nothing_listens_on_is_reported_without_waiting(door, ann, monkeypatch):
    ann.keep("lab", door.token("ann").text)
    monkeypatch.setattr(remote, "_PAUSE", None)  # any wait would fail
    with contextlib.closing(HeldPort()) as port:
        assert f"{port.address}: nothing listens there" in ann.refused("condor_q", "-pool", port.address)


def test_a_silent_port_is_given_up_on(door, ann, monkeypatch):
    ann.keep("lab", door.token("ann").text)
    monkeypatch.setattr(remote, "_ANSWER_TIMEOUT", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1]
        complaint = ann.refused("condor_q", "-pool", f"127.0.0.1:{port}")
    assert "no answer came" in complaint
    assert f"ports {port} to {port + 2}" in complaint


def test_a_server_of_another_kind_is_named_as_such(door, ann):
    ann.keep("lab", door.token("ann").text)
    with socket.create_server(("127.0.0.1", 0)) as server:

        def answer():
            with server.accept()[0] as connection:
                connection.sendall(b"HTTP/1.0 400 Bad Request\r\n\r\n")

        threading.Thread(target=answer, daemon=True).start()
        assert "not a condorlet head" in ann.refused(
            "condor_q", "-pool", "{}:{}".format(*server.getsockname())
        )


def test_a_name_that_is_unknown_or_slow_to_look_up_is_reported(door, ann, monkeypatch):
    ann.keep("lab", door.token("ann").text)
    over = threading.Event()

    def look_up(host, *_):
        if host == "slow.invalid":
            over.wait()
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    assert 'cannot look up "haed.invalid" (Name or' in ann.refused("condor_q", "-pool", "haed.invalid")
    monkeypatch.setattr(remote, "_ANSWER_TIMEOUT", 0.05)
    assert "the name server does not answer" in ann.refused("condor_q", "-pool", "slow.invalid")
    over.set()


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("Head.Example.org", "head.example.org:9618"),
        ("head:1234", "head:1234"),
        ("head:9618?sock=collector", "head:9618"),
        ("<10.0.0.1:7?addrs=10.0.0.1-7>", "10.0.0.1:7"),
        ("fd00::1", "[fd00::1]:9618"),
        ("[fd00::1]:7", "[fd00::1]:7"),
    ],
)
def test_an_address_is_read_as_htcondor_writes_it(text, meant):
    assert str(HeadAddress.parse(text)) == meant


@pytest.mark.parametrize(
    "text", ["", ":1", "a:", "a:0", "a:65534", "a:b", "unix:/run/x", "https://a", "[a]:1"]
)
def test_what_is_no_address_is_refused(text):
    with pytest.raises(CondorletError, match="is not the address of a pool"):
        HeadAddress.parse(text)
