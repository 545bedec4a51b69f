"""Logging in by a Unix account. The accounts are made up here; tests/lab has real ones."""

import asyncio
import grp
import os
import pwd
import socket

import pytest

from condorlet.errors import CondorletError, InputError
from condorlet.lang.config import from_text
from condorlet.pool.membership.group_login import GroupLogin
from condorlet.runtime.security import login_socket
from condorlet.runtime.security.unix_accounts import NoPerson, person_named

LAB = 5000


@pytest.fixture
def machine(monkeypatch, tmp_path_factory):
    """What the machine says of ann, who is also whoever calls the socket. A test may change it."""
    said = {"uid": 5001, "gid": 5001, "groups": [LAB]}

    def named(name):
        entry = pwd.struct_passwd(("ann", "x", said["uid"], said["gid"], "", "/home/ann", "/bin/sh"))
        return {"ann": entry}[name.lower()]

    monkeypatch.setattr(pwd, "getpwnam", named)
    monkeypatch.setattr(grp, "getgrnam", lambda name: {"lab": grp.struct_group(("lab", "x", LAB, []))}[name])
    monkeypatch.setattr(os, "getgrouplist", lambda _, gid: [gid, *said["groups"]])
    monkeypatch.setattr("condorlet.pool.membership.group_login.person_with", lambda _: person_named("ann"))
    monkeypatch.setattr("condorlet.runtime.security.authority._MEMBERSHIP_LASTS", 1e-9)
    monkeypatch.setattr(login_socket, "PARENTS", (tmp_path_factory.mktemp("run"),))
    return said


@pytest.fixture
def head(door, machine):
    """Runs a test on a thread, beside a head that lets the group lab in. The test is given `configure`."""

    async def main(test):
        loop, logins = asyncio.get_running_loop(), GroupLogin(door.authority, 9618)

        def configure(text):
            config = from_text(f"UID_DOMAIN = lab.org\n{text}")
            asyncio.run_coroutine_threadsafe(logins.configure(config), loop).result()

        try:
            await asyncio.to_thread(configure, "CONDORLET_LOGIN_GROUPS = absent, lab")
            await asyncio.to_thread(test, configure)
        finally:
            logins.close()

    return lambda test: asyncio.run(main(test))


@pytest.mark.parametrize("change", [{"uid": 0}, {"uid": 33}, {"uid": 65534}, {"gid": 0}])
def test_a_system_account_is_no_person(machine, change):
    machine["groups"].append(0)
    assert person_named("ann").groups == {5001, LAB}
    with pytest.raises(NoPerson, match="no account Ann"):
        person_named("Ann")
    machine |= change
    with pytest.raises(NoPerson, match="ann is a system account"):
        person_named("ann")


def test_a_member_logs_in_and_keeps_one_token(head, door, ann):
    def test(_configure):
        for _ in range(2):
            assert "as ann (READ, WRITE)" in ann.out("condorlet", "login", "--local")
        assert "ann" in ann.out("condorlet", "whoami")
        assert [each.name for each in door.authority.issued()] == ["join", "ann"]

    head(test)


@pytest.mark.parametrize("how", ["leaves", "another has the name", "group is dropped", "knob is unset"])
def test_the_login_ends_with_the_membership(head, machine, ann, how):
    def test(configure):
        ann.out("condorlet", "login", "--local")
        machine.update({"leaves": {"groups": []}, "another has the name": {"uid": 5002}}.get(how, {}))
        if knob := {"group is dropped": "CONDORLET_LOGIN_GROUPS = absent", "knob is unset": "#"}.get(how):
            configure(knob)
        assert "ann is no longer in a Unix group" in ann.refused("condorlet", "whoami")
        if how != "another has the name":
            said = "No head on this machine" if how == "knob is unset" else "ann is not in the Unix group"
            assert said in ann.refused("condorlet", "login", "--local")

    head(test)


def test_a_member_cannot_take_the_name_of_someone_from_elsewhere(head, door, ann):
    door.token("ann@elsewhere.org")

    def test(_configure):
        assert "could not be told from ann@elsewhere.org" in ann.refused("condorlet", "login", "--local")

    head(test)


def test_someone_from_elsewhere_cannot_be_given_a_members_name(head, door, ann):
    def test(_configure):
        ann.out("condorlet", "login", "--local")
        with pytest.raises(CondorletError, match="could not be told from ann,"):
            door.token("ann@elsewhere.org")
        door.token("ann")

    head(test)


def test_a_caller_that_has_not_read_the_challenge_gets_nothing(head):
    def test(_configure):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(login_socket.PARENTS[0] / "condorlet-login-9618/socket"))
            connection.sendall(b"\n")
            assert connection.recv(100) == b""

    head(test)


def test_the_head_uses_no_folder_that_is_a_link(head, tmp_path):
    (login_socket.PARENTS[0] / "condorlet-login-9618").symlink_to(tmp_path)
    with pytest.raises(InputError, match="CONDORLET_LOGIN_GROUPS needs the folder"):
        head(print)
