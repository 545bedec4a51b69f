"""Making, listing and revoking tokens."""

import json
import stat

import pytest

from condorlet.runtime.rpc.callers import Caller, Level
from condorlet.runtime.rpc.errors import Denied
from condorlet.runtime.security.certificates import new_key, signing_request
from condorlet.runtime.security.tokens import Token
from support.access import ADMINISTRATOR, USER, Person


@pytest.fixture
def root(door, tmp_path):
    root = Person(tmp_path / "root")
    root.login(door.token("root", ADMINISTRATOR).text)
    return root


def create(person, *flags):
    return Token.parse(person.out("condor_token_create", *flags))


def states(person, *flags):
    listed = json.loads(person.out("condorlet", "tokens", "--json", *flags))["tokens"]
    return [(each["identity"], each["state"]) for each in listed]


@pytest.mark.parametrize(
    ("flags", "caller"),
    [
        ("-identity ann", Caller("ann", USER)),
        ("-identity ann@lab.example.org", Caller("ann", USER, "lab.example.org")),
        ("-identity ann -authz read", Caller("ann", Level.READ)),
        ("-identity ann -authz WRITE", Caller("ann", USER)),
        ("-identity ann -authz ADMINISTRATOR", Caller("ann", ADMINISTRATOR)),
        ("-identity ann -authz READ -authz JOIN,READ", Caller("ann", Level.READ | Level.JOIN)),
        ("-authz JOIN -lifetime 1h", Caller("join", Level.JOIN)),
    ],
)
def test_a_token_has_the_name_and_levels_asked_for(door, root, flags, caller):
    assert door.authority.verify(create(root, *flags.split()).text) == caller


@pytest.mark.parametrize(("text", "seconds"), [("90", 90), ("2d", 172800), ("-1", None)])
def test_a_lifetime_is_in_seconds_or_has_a_unit(root, text, seconds):
    token = create(root, "-identity", "ann", "-lifetime", text)
    assert (
        token.expires is None if seconds is None else token.expires - token.issued in (seconds, seconds + 1)
    )


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ([], "with -identity"),
        (["-identity", "../ann"], "cannot be an identity"),
        (["-identity", "ann@"], "cannot be an identity"),
        (["-identity", "ann", "-authz", "NODE"], "-authz takes one of"),
        (["-identity", "ann", "-authz", ""], "-authz takes one of"),
        (["-identity", "ann", "-authz", "ADVERTISE_STARTD"], "-authz JOIN"),
        (["-identity", "ann", "-lifetime", "0"], "could never be used"),
        (["-identity", "ann", "-lifetime", "9" * 400], "at most 100 years"),
        (["-identity", "ann", "-lifetime", "soon"], "not a length of time"),
        (["-identity", "ann", "-token", "../x"], "plain name"),
        (["-identity", "ann", "-file", "."], "exists"),
        (["-identity", "ann", "-file", "no/such/folder"], "Cannot write"),
        (["-identity", "Root"], "could not be told from root"),
    ],
)
def test_a_bad_request_leaves_no_good_token(root, flags, complaint):
    assert complaint in root.refused("condor_token_create", *flags)
    assert states(root) == [("join", "good"), ("root", "good")]


def test_two_domains_cannot_share_an_owner(root):
    for identity in ("ann@here", "ann@HERE", "ann"):
        create(root, "-identity", identity)
    assert "could not be told from ann@here" in root.refused("condor_token_create", "-identity", "ann@there")


def test_a_stored_token_is_private_listed_without_its_signature_and_never_overwritten(root):
    assert root.out("condor_token_create", "-identity", "ann@lab", "-token", "ann") == ""
    file = root.tokens / "ann"
    token = Token.parse(file.read_text())
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    claims = f'"iss":"{token.head}","jti":"{token.id}","scope":"condor:/READ condor:/WRITE","sub":"ann@lab"'
    line = f'Header: {{"alg":"ES256","typ":"JWT"}} Payload: {{"iat":{token.issued},{claims}}} File: {file}\n'
    assert root.out("condor_token_list", "-file", file) == line
    assert root.out("condor_token_list").startswith(line)
    assert "exists" in root.refused("condor_token_create", "-identity", "bob", "-token", "ann")
    assert root.out("condorlet", "whoami").startswith("root ")
    assert "No such file" in root.refused("condor_token_list", "-dir", "nowhere")


def test_tokens_are_revoked_by_id_or_by_identity(door, root):
    first, _, _ = (create(root, "-identity", name) for name in ("ann", "bob", "bob@lab"))
    door.authority.enroll("gpu1", signing_request(new_key()), exact=True)
    assert root.out("condorlet", "revoke", first.id) == f"Revoked token {first.id} of ann (READ, WRITE).\n"
    with pytest.raises(Denied, match="revoked"):
        door.authority.verify(first.text)
    assert "revoked before" in root.out("condorlet", "revoke", first.id)
    assert root.out("condorlet", "revoke", "--identity", "bob", "--identity", "gpu1").count("Revoked") == 3
    assert states(root) == [("join", "good"), ("root", "good")]
    assert states(root, "--all")[2:] == [(name, "revoked") for name in ("ann", "bob", "bob@lab", "gpu1")]
    assert root.out("condorlet", "tokens").splitlines()[2].split()[1:3] == [
        "root",
        "READ,WRITE,ADMINISTRATOR",
    ]


def test_one_wrong_name_revokes_nothing(root):
    token = create(root, "-identity", "ann")
    assert "Nothing was revoked" in root.refused("condorlet", "revoke", token.id, "--identity", "anne")
    assert ("ann", "good") in states(root)


def test_a_name_in_the_place_of_an_id_is_shown_the_flag(door, root):
    door.token("ann")
    assert "condorlet revoke --identity ann" in root.refused("condorlet", "revoke", "ann")
    assert "--identity" not in root.refused("condorlet", "revoke", "anne")


def test_an_administrator_can_revoke_all_of_their_own_tokens(door, root):
    create(root, "-identity", "root")
    assert root.out("condorlet", "revoke", "--identity", "root").count("Revoked") == 2
    assert [each.name for each in door.authority.issued() if not each.revoked] == ["join"]


@pytest.mark.parametrize(
    "argv", [["token_create", "-identity", "x"], ["tokens"], ["revoke", "--identity", "x"]]
)
def test_a_user_has_no_say_over_tokens(door, ann, argv):
    ann.login(door.token("ann").text)
    assert "this needs ADMINISTRATOR, which ann's token lacks" in ann.refused("condorlet", *argv)
