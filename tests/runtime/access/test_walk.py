"""Every RPC in proto/, on a real head and worker, with no token, wrong ones and each kind of right one.

Each call sends a message that cannot be parsed, so one that gets past the gate fails without doing anything.
"""

import asyncio
import contextlib
import importlib
import json
from typing import NamedTuple
from unittest import mock

import grpc
import psutil
import pytest
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from condorlet.proto import services
from condorlet.runtime.rpc import wire
from condorlet.runtime.rpc.callers import Level
from condorlet.runtime.rpc.errors import RpcError, Unavailable
from condorlet.runtime.rpc.peers import GrpcNetwork
from condorlet.runtime.rpc.security import HEAD_NAME, NODE_NAME, Credentials
from condorlet.runtime.security.authority import Authority
from condorlet.runtime.security.certificates import new_key, signing_request
from condorlet.runtime.security.tokens import Token
from support.access import ADMINISTRATOR, USER

READERS = {"reader", "user", "administrator"}
USERS = {"user", "administrator"}
ADMINISTRATORS = {"administrator"}
NODES = {"node"}
EVERYONE = {*READERS, "join key", "node"}
THE_HEAD_ALONE = set()

# Written out here, and not read from the table that is being tested.
LET_IN = {
    "Access/WhoAmI": EVERYONE,
    "Access/CreateToken": ADMINISTRATORS,
    "Access/ListTokens": ADMINISTRATORS,
    "Access/RevokeToken": ADMINISTRATORS,
    "Access/Enroll": {"join key"},
    "Collector/Update": NODES,
    "Collector/Find": READERS,
    "Collector/Changes": THE_HEAD_ALONE,
    "Daemon/Reconfig": ADMINISTRATORS,
    "Daemon/SetConditions": THE_HEAD_ALONE,
    "Daemon/Settle": THE_HEAD_ALONE,
    "Files/FetchInput": NODES,
    "Files/Progress": NODES,
    "Files/StoreOutput": NODES,
    "Files/WriteStream": NODES,
    "Knobs/Look": ADMINISTRATORS,
    "Membership/CheckIn": {"join key", "node"},
    "Membership/Forget": ADMINISTRATORS,
    "Metrics/Read": READERS,
    "Negotiator/Wake": NODES,
    "Negotiator/Analyze": READERS,
    "Negotiator/Accounts": READERS,
    "Negotiator/EditAccount": ADMINISTRATORS,
    "NodeJobs/Follow": USERS,
    "NodeJobs/Report": READERS,
    "Relay/Vacate": ADMINISTRATORS,
    "Relay/Drain": ADMINISTRATORS,
    "Relay/CancelDrain": ADMINISTRATORS,
    "Relay/Reconfig": ADMINISTRATORS,
    "Relay/Knobs": ADMINISTRATORS,
    "Relay/Tail": USERS,
    "Relay/OpenSession": USERS,
    "Relay/WriteSession": USERS,
    "Schedd/NewCluster": USERS,
    "Schedd/NewClusters": USERS,
    "Schedd/SubmitEach": USERS,
    "Schedd/Submit": USERS,
    "Schedd/Queue": READERS,
    "Schedd/History": READERS,
    "Schedd/Story": READERS,
    "Schedd/Act": USERS,
    "Schedd/Edit": USERS,
    "Schedd/Reschedule": USERS,
    "Schedd/Demand": THE_HEAD_ALONE,
    "Schedd/Match": THE_HEAD_ALONE,
    "Schedd/Sync": NODES,
    "Schedd/NodesGone": THE_HEAD_ALONE,
    "Schedd/Retire": THE_HEAD_ALONE,
    "Startd/Retire": THE_HEAD_ALONE,
    "Sessions/Open": THE_HEAD_ALONE,
    "Sessions/Write": THE_HEAD_ALONE,
    "Shadows/Poll": USERS,
    "Shadows/SubmitEvents": USERS,
    "Shadows/ReadStream": USERS,
    "Shadows/Sync": USERS,
    "Shadows/Outboxes": USERS,
    "Shadows/Discard": USERS,
    "Spool/Submit": USERS,
    "Spool/Fetch": USERS,
    "Spool/Fetched": USERS,
    "Spool/ReadLogs": USERS,
    "Startd/Wake": THE_HEAD_ALONE,
    "Startd/Vacate": ADMINISTRATORS,
    "Startd/Drain": ADMINISTRATORS,
    "Startd/CancelDrain": ADMINISTRATORS,
    "Startd/Tail": ADMINISTRATORS,
}
GRPCS_OWN = ("/grpc.health.v1.Health/Check", "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo")


def methods_in_proto():
    """By service."""
    modules = map(importlib.import_module, set(services.MODULES.values()))
    return {
        service.full_name: [f"/{service.full_name}/{method.name}" for method in service.methods]
        for module in modules
        for service in module.DESCRIPTOR.services_by_name.values()
    }


def short(path):
    return path.removeprefix("/condorlet.v1.")


class Door(NamedTuple):
    """One daemon: how the head calls it, and what it serves."""

    address: str
    heads_pass: Credentials
    channel: grpc.Channel
    paths: list[str]

    def answer(self, path, token):
        metadata = () if token is None else wire.metadata(token)
        try:
            list(self.channel.unary_stream(path)(b"\xff", metadata=metadata, timeout=30))
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.UNAUTHENTICATED:
                return "unknown"
            if error.code() == grpc.StatusCode.PERMISSION_DENIED and "token lacks" in error.details():
                return "too weak"
            assert error.code() not in (grpc.StatusCode.UNIMPLEMENTED, grpc.StatusCode.DEADLINE_EXCEEDED), (
                path
            )
            assert "failed to connect" not in error.details()
        return "let in"


class _Signed:
    """A channel whose calls carry a token."""

    def __init__(self, channel, token):
        self._channel, self._metadata = channel, wire.metadata(token)

    def stream_stream(self, *arguments, **options):
        call = self._channel.stream_stream(*arguments, **options)
        return lambda requests: call(requests, metadata=self._metadata)


@pytest.fixture(scope="module")
def doors(lab):
    authority, endpoints = lab.authority(), lab.folder.endpoints()
    own = Credentials(endpoints.secret, authority.certificate, HEAD_NAME)
    passes = {name: (endpoints.addresses[name], own) for name in ("collector", "schedd", "negotiator")}
    node = lab.status("MyAddress")[0].strip("<>")
    passes["worker"] = node, Credentials(authority.token_for_node(node), authority.certificate, NODE_NAME)
    found, methods = {}, methods_in_proto()
    with contextlib.ExitStack() as stack:
        for name, (address, credentials) in passes.items():
            channel = stack.enter_context(wire.channel(grpc, address, credentials))
            served = ProtoReflectionDescriptorDatabase(_Signed(channel, credentials.token)).get_services()
            found[name] = Door(address, credentials, channel, [p for s in served for p in methods.get(s, ())])
        yield found


@pytest.fixture(scope="module")
def good(lab):
    authority = lab.authority()
    return {
        "reader": authority.issue("reader", Level.READ).text,
        "user": authority.issue("user", USER).text,
        "administrator": authority.issue("administrator", ADMINISTRATOR).text,
        "join key": lab.key.read_text().strip(),
        "node": authority.enroll("walker", signing_request(new_key()), exact=True)[0].text,
    }


@pytest.fixture(scope="module")
def wrong(lab, good, tmp_path_factory):
    authority, everything = lab.authority(), ~Level(0)
    revoked = authority.issue("gone", everything)
    authority.revoke(revoked.id)
    with mock.patch("condorlet.runtime.security.authority.wall_time", return_value=1_000_000_000):
        expired = authority.issue("late", everything, lifetime=60)
    another = Authority.create(tmp_path_factory.mktemp("another") / "secrets", lab.address)
    strong, weak = good["administrator"].split("."), good["reader"].split(".")
    return {
        "none": None,
        "empty": "",
        "garbage": "not.a.token",
        "another pool's": another.issue("administrator", everything).text,
        "expired": expired.text,
        "revoked": revoked.text,
        "with another's signature": ".".join([*strong[:2], weak[2]]),
        "unsigned": f"eyJhbGciOiJub25lIn0.{strong[1]}.",
        "for another node": authority.token_for_node("127.0.0.9:9"),
    }


def test_every_rpc_has_its_rule_here():
    assert {short(path) for paths in methods_in_proto().values() for path in paths} == set(LET_IN)


def test_every_rpc_is_served_somewhere_and_lets_the_head_in(doors):
    assert {short(path) for door in doors.values() for path in door.paths} == set(LET_IN)
    answers = {door.answer(path, door.heads_pass.token) for door in doors.values() for path in door.paths}
    assert answers == {"let in"}


def test_no_rpc_takes_a_missing_or_wrong_token(doors, wrong):
    taken = [
        (name, path, kind)
        for name, door in doors.items()
        for path in (*door.paths, *GRPCS_OWN)
        for kind, token in wrong.items()
        if door.answer(path, token) != "unknown"
    ]
    assert taken == []


@pytest.mark.parametrize("daemon", ["collector", "schedd", "negotiator"])
def test_each_rpc_of_the_head_takes_just_the_tokens_that_it_should(doors, good, daemon):
    door = doors[daemon]
    answers = {(short(path), kind): door.answer(path, good[kind]) for path in door.paths for kind in good}
    assert answers == {(rpc, kind): "let in" if kind in LET_IN[rpc] else "too weak" for rpc, kind in answers}


def test_a_worker_takes_nobodys_token_and_what_it_is_shown_is_no_good_at_the_head(lab, doors, good):
    worker = doors["worker"]
    tokens = [*good.values(), lab.folder.endpoints().secret]
    assert {worker.answer(path, token) for path in worker.paths for token in tokens} == {"unknown"}
    known_there = worker.heads_pass.token, lab.workers[0].folder.endpoints().secret
    head = [(door, path) for door in doors.values() if door is not worker for path in door.paths]
    assert {door.answer(path, token) for door, path in head for token in known_there} == {"unknown"}


def health_of(address, credentials):
    async def check():
        network = GrpcNetwork(lambda _: credentials)
        try:
            return await network.check_health(address)
        finally:
            await network.close()

    return asyncio.run(check())


def test_no_daemon_answers_without_tls(doors):
    for door in doors.values():
        assert health_of(door.address, door.heads_pass) == ""
        with pytest.raises(Unavailable):
            health_of(door.address, Credentials(door.heads_pass.token))


def test_no_token_goes_in_the_clear_beyond_loopback():
    with pytest.raises(RpcError, match="not on loopback"):
        wire.on_loopback("192.0.2.1:9618")


def test_a_worker_cannot_pass_for_the_head(doors, good):
    as_head = Token.parse(good["user"]).to_head()
    with pytest.raises(Unavailable):
        health_of(doors["worker"].address, as_head)


def test_no_secret_is_in_a_log_an_ad_a_jobs_environment_or_a_command_line(lab, doors, good, wrong, person):
    worker, ann = lab.workers[0], person("ann")
    for door in doors.values():
        for token in (*good.values(), *wrong.values()):
            door.answer(door.paths[0], token)
    made = lab.run("condor_token_create", "-identity", "new").stdout.strip()
    (ann.home / "job.sub").write_text(
        "executable = /usr/bin/env\ngetenv = true\noutput = out\nlog = log\nqueue\n"
    )
    job = ann.out("condor_submit", "-spool", "-terse", "job.sub").split()[0]
    lab.until(lambda: ann.out("condor_q", job, "-af", "JobStatus") == "4\n")
    story = ann.out("condorlet", "story", job, "--json")
    ann.out("condor_transfer_data", job)
    environment = (ann.home / "out").read_text()
    assert "_CONDOR_SLOT=" in environment

    supervisor = lab.supervisor()
    processes = []
    for process in (supervisor, *supervisor.children(recursive=True)):
        with contextlib.suppress(psutil.Error):
            processes.append(" ".join(process.cmdline()))
    logs = [file for member in (lab, worker) for file in member.folder.logs.rglob("*") if file.is_file()]
    places = {
        "the job's environment": environment,
        "the user log": (ann.home / "log").read_text(),
        "the story": story,
        "job ads": lab.run("condor_q", "-long").stdout + lab.run("condor_history", "-long").stdout,
        "the collector's ads": lab.run("condor_status", "-any", "-long").stdout,
        "ps": json.dumps([lab.daemons(), worker.daemons()]),
        "the list of tokens": lab.run("condorlet", "tokens", "--all", "--json").stdout,
        "command lines": "\n".join(processes),
        **{str(file): file.read_text(errors="replace") for file in logs},
    }
    assert len(logs) >= 4 and len(processes) >= 5

    tokens = [
        *good.values(),
        made,
        wrong["expired"],
        wrong["revoked"],
        next(ann.tokens.iterdir()).read_text(),
    ]
    secrets = [token.strip().rpartition(".")[2] for token in tokens]
    secrets += [member.folder.endpoints().secret for member in (lab, worker)]
    # How every token begins, which finds a node's and the head's too; and any key.
    secrets += ["eyJhbGciOiJFUzI1NiI", "PRIVATE KEY"]
    assert made.startswith(secrets[-2])
    assert [place for place, text in places.items() if any(secret in text for secret in secrets)] == []


def test_only_their_owner_can_read_the_files_that_hold_secrets(lab):
    for member in (lab, *lab.workers):
        files = [member.folder.path, member.folder.endpoints_file, *member.folder.secrets.glob("*.key")]
        assert len(files) > 2
        assert [file for file in files if file.stat().st_mode & 0o077] == []
