"""Which jobs run as their submitter's account and in place. tests/lab has the real accounts."""

import os

import pytest

from condorlet.classad import ClassAd, encode, parse
from condorlet.client.shared_disk import in_place
from condorlet.lang.config import from_text
from condorlet.lang.submit.ad_builder import InPlace
from condorlet.model.owner_accounts import forfeits_account, runs_as_owner, uses_sandbox
from condorlet.model.transfer.faults import Fault
from condorlet.model.transfer.plan import Plan
from condorlet.proto import services
from condorlet.proto.claims_pb2 import Chirp
from condorlet.proto.common_pb2 import Ad, Empty
from condorlet.proto.internal.spool_pb2 import PollRequest, ShadowSubmit
from condorlet.proto.schedd_pb2 import SharedDisk
from condorlet.runtime.rpc.callers import calling_as
from condorlet.runtime.rpc.errors import Refused
from condorlet.runtime.security.unix_accounts import NoPerson, Person
from condorlet.startd.slots.confinement import shares_accounts
from support.people import ANN, BOB, NODE1
from support.schedd import with_schedd

INSIDE = {"RunsJobsAsOwner": True, "UidDomain": "Lab", "FileSystemDomain": "lab"}
CLUSTER = {"Owner": "ann", "User": "ann@lab", "OsUser": "ann", "JobIsSpooled": True}


@pytest.fixture(autouse=True)
def uids(monkeypatch):
    """The head's people."""
    known = {"ann": os.geteuid() + 1}

    def named(name):
        if name not in known:
            raise NoPerson(name)
        return Person(name, known[name], 1, frozenset({1}), "/")

    monkeypatch.setattr("condorlet.schedd.requests.os_users.person_named", named)
    return known


async def os_user(schedd, caller, shared=None):
    with calling_as(caller):
        is_told = (await schedd.schedd.new_cluster(Empty())).HasField("shared_disk")
    name = (await schedd.job(await schedd.spool(caller, shared))).get("OsUser")
    assert is_told == (name is not None)
    return name


@with_schedd("SYSTEM_SECURE_JOB_ATTRS =")
async def test_only_a_token_for_a_person_of_the_domain_stands_for_an_account(schedd, uids):
    assert await os_user(schedd, ANN) == await os_user(schedd, ANN._replace(domain="TEST")) == "ann"
    assert await os_user(schedd, ANN._replace(domain="elsewhere"), {"OsUser": "ann"}) is None
    assert await os_user(schedd, BOB, {"OsUser": "bob"}) is None
    uids["ann"] = os.geteuid()
    assert await os_user(schedd, ANN) is None


@with_schedd("FILESYSTEM_DOMAIN = lab1.head")
async def test_a_head_with_its_default_domain_vouches_for_nobody(schedd):
    assert await os_user(schedd, ANN) is None


@with_schedd()
async def test_neither_a_namesake_nor_a_worker_can_steer_a_job_that_has_an_account(schedd):
    cluster = await schedd.spool(ANN, {"WantIOProxy": True})
    with (
        calling_as(ANN._replace(domain="elsewhere")),
        pytest.raises(Refused, match="runs as the Unix account"),
    ):
        await schedd.edit(cluster, Cmd='"/bin/evil"')
    with calling_as(ANN):
        await schedd.edit(cluster, Cmd='"/bin/own"')
    await schedd.run()
    values = Ad(json=encode(ClassAd({"Cmd": "/bin/evil", "ChirpStage": 2})))
    with calling_as(NODE1):
        await schedd.sync(schedd.report(chirp=Chirp(values=values)))
    assert await schedd.values("Cmd ChirpStage") == ["/bin/own", 2]


@pytest.mark.parametrize(
    ("first", "keeps_account"),
    [({}, True), ({"UidDomain": "other"}, False), ({"RunsJobsAsOwner": False}, False)],
)
@with_schedd()
async def test_a_job_that_has_run_outside_the_domain_never_gets_the_account(schedd, first, keeps_account):
    inside = INSIDE | {"UidDomain": "test"}
    schedd.slot.update(inside | first)
    await schedd.spool(ANN, {"OnExitRemove": False, "ShouldTransferFiles": "YES"})
    await schedd.run()
    await schedd.exit(0)
    await schedd.restart()
    job = await schedd.job()
    assert runs_as_owner(ClassAd({}, job.flattened()), ClassAd(inside)) == keeps_account


def test_a_job_of_the_heads_own_account_forfeits_it_only_on_a_shared_pools_outside_worker():
    job = ClassAd({}, ClassAd({"Owner": "ann", "User": "ann@lab", "ShouldTransferFiles": "YES"}))
    shared = {"CondorletConfinement": "landlock"}
    assert [forfeits_account(job, ClassAd(slot)) for slot in ({}, shared, shared | INSIDE)] == [
        False,
        True,
        False,
    ]


@pytest.mark.parametrize("name", ["fit.sh", "job.log", ".job.ad"])
def test_a_worker_cannot_return_the_executable_or_the_log_unless_they_are_listed(name):
    job = {"Iwd": "/home/ann", "Cmd": "/home/ann/fit.sh", "UserLog": "/home/ann/job.log"}
    with pytest.raises(Fault, match="not among the job's output"):
        Plan(ClassAd(job)).destination(name)
    assert Plan(ClassAd(job | {"TransferOutput": name})).destination(name).path == f"/home/ann/{name}"


@pytest.mark.parametrize(("transfer", "streams"), [("NO", []), ("YES", ["_condor_stdout"])])
@with_schedd()
async def test_after_a_restart_the_shadow_leaves_alone_what_a_job_streams_in_place(schedd, transfer, streams):
    schedd.slot.update(INSIDE | {"UidDomain": "test"})
    job = {"Out": "out", "StreamOut": True, "ShouldTransferFiles": transfer}
    await schedd.spool(ANN, job, ShadowSubmit(shadow="a", submit="1"))
    await schedd.run()
    await schedd.restart()
    with calling_as(ANN):
        reply = await schedd.connect(services.Shadows, "schedd").poll(PollRequest(shadow="a"))
    assert [stream.name for stream in reply.streams] == streams


@pytest.mark.parametrize(
    ("cluster", "own", "slot", "as_owner", "sandbox"),
    [
        ({}, {}, {}, True, False),
        ({}, {"ShouldTransferFiles": "YES"}, {}, True, True),
        ({}, {}, {"FileSystemDomain": "other"}, True, True),
        ({}, {}, {"UidDomain": "other"}, False, True),
        ({}, {"User": "ann@other"}, {"UidDomain": "other"}, False, True),
        ({}, {"ShouldTransferFiles": "NO"}, {"RunsJobsAsOwner": False}, False, True),
        ({}, {"RunAsOwner": False}, {}, False, True),
        ({"OsUser": "bob"}, {"OsUser": "ann"}, {}, False, True),
        ({"OsUser": parse("Owner")}, {}, {}, False, True),
        ({"OsUser": "", "JobIsSpooled": False}, {}, {}, True, False),
    ],
)
def test_a_node_goes_by_what_the_schedd_gave_the_cluster(cluster, own, slot, as_owner, sandbox):
    shared = ClassAd({"ShouldTransferFiles": "IF_NEEDED", "FileSystemDomain": "lab", **CLUSTER, **cluster})
    job, machine = ClassAd(own, shared), ClassAd(INSIDE | slot)
    assert (runs_as_owner(job, machine), uses_sandbox(job, machine)) == (as_owner, sandbox)


def test_a_node_shares_accounts_only_if_it_is_given_both_domains():
    both = "UID_DOMAIN = lab\nFILESYSTEM_DOMAIN = lab\n"
    assert shares_accounts(from_text(both))
    for text in ("", *both.splitlines(), f"{both}STARTER_ALLOW_RUNAS_OWNER = false"):
        assert not shares_accounts(from_text(text))


@pytest.mark.parametrize(
    ("machine", "nodes", "on_every_node"),
    [
        ("FULL_HOSTNAME = head", [INSIDE], True),
        ("FILESYSTEM_DOMAIN = LAB", [INSIDE, INSIDE | {"RunsJobsAsOwner": False}], False),
        ("FILESYSTEM_DOMAIN = lab", [], False),
        ("FULL_HOSTNAME = laptop", [INSIDE], None),
    ],
)
def test_a_submit_finds_whether_its_machine_and_the_nodes_have_the_disk(machine, nodes, on_every_node):
    disk = SharedDisk(uid_domain="lab", filesystem_domain="lab", head="head")
    os.umask(umask := os.umask(0o022))
    wanted = None if on_every_node is None else InPlace("lab", "lab", on_every_node, umask)
    assert in_place(lambda *_: map(ClassAd, nodes), disk, from_text(machine)) == wanted
