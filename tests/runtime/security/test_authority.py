import json
import pickle

import pytest

from condorlet.errors import CondorletError, InputError
from condorlet.runtime.rpc.callers import THE_POOL, Caller, Level
from condorlet.runtime.rpc.errors import Denied
from condorlet.runtime.rpc.security import Certified
from condorlet.runtime.security import authority as authority_module
from condorlet.runtime.security.authority import Authority
from condorlet.runtime.security.certificates import new_key, signing_request
from condorlet.runtime.security.members import HeadSecurity, NodeSecurity
from condorlet.runtime.security.tokens import Token

USER = Level.READ | Level.WRITE


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "secrets"


@pytest.fixture
def authority(folder):
    return Authority.create(folder, "head.example:9618")


def test_a_token_carries_all_that_its_holder_needs(authority):
    token = Token.parse(f"\n{authority.issue('ann', USER).text}\r\n")
    assert (token.name, token.levels, token.head) == ("ann", USER, "head.example:9618")
    assert token.authority == authority.certificate
    assert authority.verify(token.text) == Caller("ann", USER)
    assert token.text not in repr(token) + repr(token.to_head())


def test_another_process_sees_a_revocation_at_once(authority, folder):
    token, other = authority.issue("ann", USER), Authority(folder)
    other.verify(token.text)
    authority.revoke(token.id)
    with pytest.raises(Denied, match="revoked"):
        other.verify(token.text)


def test_a_token_expires(authority, monkeypatch):
    token = authority.issue("ann", USER, 60)
    authority.verify(token.text)
    monkeypatch.setattr(authority_module, "wall_time", lambda: token.expires)
    with pytest.raises(Denied, match="expired"):
        authority.verify(token.text)


def test_nothing_but_its_own_tokens_is_accepted(authority, tmp_path):
    ann, root = (authority.issue(name, USER).text.split(".") for name in ("ann", "root"))
    foreign = Authority.create(tmp_path / "other", "head.example:9618").issue("ann", USER).text
    spliced = ".".join([ann[0], root[1], ann[2]])
    for text in ("", "a.b.c", "é", foreign, spliced, f"{ann[0]}.{ann[1]}.", authority.token_for_node("x:1")):
        with pytest.raises(Denied):
            authority.verify(text)


def test_secrets_outlast_a_restart_and_follow_the_heads_address(authority, folder):
    ann, key = authority.issue("ann", USER), Token.parse((folder / "join.key").read_text())
    again = Authority.create(folder, "[fd00::1]:9000")
    assert [again.verify(token.text).name for token in (ann, key)] == ["ann", "join"]
    assert Token.parse((folder / "join.key").read_text()).head == "[fd00::1]:9000"
    assert {path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())} == {0}


def test_a_revoked_join_key_is_replaced_at_the_next_start(authority, folder):
    authority.revoke(Token.parse((folder / "join.key").read_text()).id)
    again = Authority.create(folder, "head.example:9618")
    assert again.verify((folder / "join.key").read_text().strip()).levels == Level.JOIN


def test_a_nodes_name_belongs_to_its_key(authority):
    first, second = signing_request(new_key()), signing_request(new_key())
    token, _ = authority.enroll("gpu", first, exact=True)
    assert authority.enroll("gpu", first, exact=True)[0].id == token.id
    with pytest.raises(CondorletError, match="Another machine has joined as GPU"):
        authority.enroll("GPU", second, exact=True)
    assert authority.enroll("gpu", second, exact=False)[0].name == "gpu-2"
    authority.revoke(token.id)
    assert authority.enroll("gpu", signing_request(new_key()), exact=True)[0].name == "gpu"


@pytest.mark.parametrize("name", ["", "schedd", "Collector", "../x", "a b", "a\n"])
def test_a_node_cannot_have_an_awkward_name(authority, name):
    with pytest.raises(CondorletError, match="cannot be a node's name"):
        authority.enroll(name, signing_request(new_key()), exact=False)


def test_what_the_head_shows_to_one_node_is_good_for_no_other(authority, folder):
    head = pickle.loads(pickle.dumps(HeadSecurity(folder, "s3cret", frozenset({"head:1"}))))
    token, certificate = authority.enroll("a", signing_request(key := new_key()), exact=True)
    node = NodeSecurity(token.text, Certified(key, certificate), "a:1", "own")
    assert node.caller(head.credentials_for("a:1").token) == THE_POOL
    admin = authority.issue("boss", Level.ADMINISTRATOR)
    for shown in (head.credentials_for("b:1").token, token.text, admin.text, "s3cret", ""):
        with pytest.raises(Denied):
            node.caller(shown)
    with pytest.raises(Denied):
        head.caller(head.credentials_for("a:1").token)


def test_a_newer_register_is_refused(authority, folder):
    (folder / "tokens.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(InputError, match="a newer condorlet wrote this"):
        Authority(folder).issued()
