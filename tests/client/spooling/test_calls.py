"""The schedd's guards against calls that no command or startd of ours would make."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from condorlet.classad import ClassAd, encode, parse
from condorlet.classad.sizes import MAX_AD
from condorlet.errors import CondorletError
from condorlet.lang.submit.rules.files import _UNTIL_FETCHED
from condorlet.model import outcomes
from condorlet.model.transfer.spooled import input_name
from condorlet.proto import services
from condorlet.proto.claims_pb2 import Chirp, Interruption
from condorlet.proto.common_pb2 import Ad, Empty, JobId
from condorlet.proto.internal.files_pb2 import Caller, FilePart, Piece, StorePart, StreamChunk
from condorlet.proto.internal.spool_pb2 import SpooledJobs, SpoolPart
from condorlet.proto.schedd_pb2 import ActRequest, Selection, SubmitPart
from condorlet.runtime.rpc.callers import calling_as
from condorlet.runtime.rpc.errors import Forbidden, Refused, Unavailable
from condorlet.runtime.rpc.streams import each_of
from support.people import ANN, BOB, BOSS, NODE1, NODE2
from support.schedd import job, with_schedd
from support.transfer import contents

BASICS = {"JobStatus": 1, "Owner": "ann", "Iwd": "/home/ann", "Requirements": True}


def jobs_part(cluster, shared=None, own=None, count=1, **fields):
    jobs = [Ad(json=encode(ClassAd({"ProcId": proc, **(own or {})}))) for proc in range(count)]
    return SubmitPart(
        cluster=cluster, shared=Ad(json=encode(ClassAd(BASICS | (shared or {})))), jobs=jobs, **fields
    )


def files(*names, data=b"data"):
    return FilePart(pieces=[Piece(name=name.encode(), data=data, mode=0o644) for name in names], last=True)


def messages(cluster, shared=None, own=None, names=None):
    sent = files(*(names or [f"{cluster}/{input_name('/home/ann/in')}"]))
    ends = SubmitPart(cluster=cluster, last=True)
    return [SpoolPart(jobs=jobs_part(cluster, shared, own)), SpoolPart(files=sent), SpoolPart(jobs=ends)]


async def new_cluster(schedd):
    return (await schedd.schedd.new_cluster(Empty())).cluster


async def send(schedd, parts):
    await schedd.connect(services.Spool, "schedd").submit(
        parts if hasattr(parts, "__aiter__") else each_of(parts)
    )


async def spool(schedd, caller=ANN, **contents):
    with calling_as(caller):
        await send(schedd, messages(cluster := await new_cluster(schedd), **contents))
    return cluster


def kept(schedd):
    return {
        name: text
        for name, text in contents(schedd.root / "daemons/schedd/spool").items()
        if name != "version"
    }


async def store(schedd, part, **filled_in):
    (attempt,) = schedd.attempts
    caller = Caller(attempt=attempt, filled_in={name: text.encode() for name, text in filled_in.items()})
    request = each_of([StorePart(caller=caller, part=part)])
    return (await schedd.connect(services.Files, "schedd").store_output(request)).failure.detail


# Submits


@pytest.mark.parametrize("where", ["shared", "own"])
@with_schedd()
async def test_who_a_job_belongs_to_comes_from_the_token(schedd, where):
    forged = {"OWNER": "bob", "User": parse('"bob@" + "test"'), "GlobalJobId": "x", "QDate": 1}
    await spool(schedd, **{where: forged | {"JobIsSpooled": False, "AuthTokenSubject": "bob"}})
    await schedd.restart()
    *names, id = await schedd.values("Owner User JobIsSpooled AuthTokenSubject QDate>1 GlobalJobId")
    assert names == ["ann", "ann@test", True, "ann", True] and "#1.0#" in id
    assert [each.submitter for each in (await schedd.demand()).autoclusters] == ["ann@test"]


@with_schedd()
async def test_only_an_administrator_submits_without_spooling(schedd):
    with calling_as(ANN), pytest.raises(Refused, match="condor_submit -spool"):
        await schedd.submit(job("+JobIsSpooled = true"))
    with calling_as(BOSS):
        cluster = await schedd.submit(job("+JobIsSpooled = true"), owner="ann")
    assert await schedd.values("Owner isUndefined(JobIsSpooled)", cluster) == ["boss", True]
    assert schedd.events() == "000"


@with_schedd()
async def test_a_person_cannot_edit_a_job_of_theirs_that_uses_the_heads_files(schedd):
    await schedd.submit(job(), owner="ann")
    with calling_as(ANN):
        with pytest.raises(Refused, match="only an administrator may edit it"):
            await schedd.edit(1, UserLog='"/anywhere"')
        await schedd.act("REMOVE", 1)
    assert schedd.events() == "000 009"


@pytest.mark.parametrize(
    "name", ["Owner", "user", "JobIsSpooled", "JobUniverse", "ScriptedOutcomes", "GlobalJobId"]
)
@with_schedd()
async def test_what_was_checked_at_submit_cannot_be_edited(schedd, name):
    await spool(schedd)
    with calling_as(ANN), pytest.raises(Refused, match=f"{name} cannot be edited"):
        await schedd.edit(1, **{name: "7"})


def script_ending_in(last):
    outcomes.script(ad := ClassAd(), [outcomes.Exit(1), last])
    return ad[outcomes.ATTRIBUTE]


@pytest.mark.parametrize("where", ["shared", "own"])
@pytest.mark.parametrize(
    ("attributes", "said"),
    [
        ({"JobUniverse": 7}, "vanilla universe"),
        ({"JobUniverse": parse("NumJobStarts ? 12 : 5")}, "vanilla universe"),
        (
            {"ScriptedOutcomes": script_ending_in(outcomes.Work(seconds=1, then=outcomes.NodeLost()))},
            "crash a node",
        ),
        ({"ScriptedOutcomes": script_ending_in(outcomes.Asks("absent", 0))}, "call a function"),
        ({"ScriptedOutcomes": parse("Later")}, "plain text"),
        ({"TransformOnEvict": "x", "TransformBody_x": "include : /etc/passwd"}, "plain edits"),
        ({"TransformOnEvict": "x", "TransformBody_x": "SET Seen $ENV(HOME)"}, "plain edits"),
    ],
)
@with_schedd()
async def test_what_only_an_administrator_may_ask_for_is_refused(schedd, where, attributes, said):
    with pytest.raises(Refused, match=said):
        await spool(schedd, **{where: attributes})
    assert (await schedd.queue(), kept(schedd)) == ([], {})


@with_schedd()
async def test_a_jobs_own_transforms_change_its_requests_and_nothing_guarded(schedd):
    edits = 'SET RequestMemory 99\x1eSET Owner "bob"\x1eSET AccountingGroup "bob"\x1eSET JobUniverse 7'
    await spool(schedd, shared={"TransformOnEvict": "a", "TransformBody_a": edits, "JobUniverse": 5})
    with calling_as(ANN):
        command = f"include command : touch {schedd.work}/ran"
        await schedd.edit(1, TransformOnEvict='"b a"', TransformBody_b=f'"{command}"')
    await schedd.run()
    await schedd.end(failed=Interruption(code=21))
    names = "RequestMemory Owner isUndefined(AccountingGroup) JobUniverse"
    assert await schedd.values(names) == [99, "ann", True, 5]
    assert not (schedd.work / "ran").exists()


@with_schedd()
async def test_a_cluster_id_is_for_whoever_reserved_it_even_after_a_restart(schedd):
    with calling_as(ANN):
        cluster = await new_cluster(schedd)
    await schedd.restart()
    for _ in ("reserved", "queued"):
        with calling_as(BOB), pytest.raises(Refused, match="someone else's"):
            await send(schedd, messages(cluster))
        with calling_as(ANN):
            await send(schedd, messages(cluster))
    with calling_as(BOB), pytest.raises(Refused, match="must come from NewCluster"):
        await send(schedd, messages(cluster + 1))
    assert await schedd.values("Owner") == ["ann"]


@with_schedd("CONDORLET_MAX_SPOOL_MB_PER_OWNER = 1")
async def test_a_repeated_submit_changes_nothing_and_needs_no_room(schedd):
    await spool(schedd)
    before, again = kept(schedd), messages(1)
    again[1].files.pieces[0].data = bytes(2 << 20)
    with calling_as(ANN):
        await send(schedd, again)
    assert kept(schedd) == before != {} and len(await schedd.queue()) == 1


@with_schedd()
async def test_two_tries_of_a_submit_at_once_leave_one_job_with_its_input(schedd):
    with calling_as(ANN):
        cluster = await new_cluster(schedd)
        tries = await asyncio.gather(*(send(schedd, messages(cluster)) for _ in "ab"), return_exceptions=True)
    assert None in tries and all(each is None or isinstance(each, Unavailable) for each in tries)
    assert list(kept(schedd).values()) == ["data"] and len(await schedd.queue()) == 1


@with_schedd("MAX_JOBS_SUBMITTED = 0")
async def test_a_submit_that_is_cut_off_or_refused_at_its_end_leaves_no_files(schedd):
    with calling_as(ANN), pytest.raises(Unavailable):
        await send(schedd, messages(await new_cluster(schedd))[:-1])
    with pytest.raises(Refused, match="MAX_JOBS_SUBMITTED"):
        await spool(schedd)
    assert kept(schedd) == {}


@with_schedd()
async def test_jobs_that_an_abandoned_try_stored_do_not_join_a_smaller_one(schedd):
    with calling_as(ANN):
        cluster = await new_cluster(schedd)
        with pytest.raises(Unavailable):
            await send(schedd, [SpoolPart(jobs=jobs_part(cluster, count=2000))])
        await send(schedd, messages(cluster))
    await schedd.restart()
    assert len(await schedd.queue()) == 1


@pytest.mark.parametrize("name", ["../../x", "/tmp/x", "1/../../x", "1/" + "d/" * 2100 + "x"])
@with_schedd()
async def test_a_name_that_is_not_inside_the_spool_refuses_the_submit(schedd, name):
    with pytest.raises(Refused, match="Failed to spool"):
        await spool(schedd, names=[name])
    assert (await schedd.queue(), kept(schedd)) == ([], {})


@with_schedd()
async def test_a_submit_cannot_add_files_to_another_cluster(schedd):
    await spool(schedd)
    before = kept(schedd)
    await spool(schedd, BOB, names=["1/input/x", "1/0/x"])
    assert kept(schedd) == before


@with_schedd("CONDORLET_MAX_SPOOL_MB_PER_OWNER = 1")
async def test_empty_files_count_against_the_share(schedd):
    with pytest.raises(Refused, match="CONDORLET_MAX_SPOOL_MB_PER_OWNER"):
        await spool(schedd, names=[f"1/d/{number}" for number in range(300)])


@with_schedd()
async def test_a_reason_cannot_name_someone_else(schedd):
    await spool(schedd)
    request = ActRequest(action="HOLD", selection=Selection(clusters=[1]), reason="why (by user boss)")
    with calling_as(ANN):
        assert [page async for page in schedd.schedd.act(request)]
    assert await schedd.values("HoldReason") == ["why (by user ann)"]


async def chirp(schedd, **values):
    with calling_as(NODE1):
        await schedd.sync(schedd.report(chirp=Chirp(values=Ad(json=encode(ClassAd(values))))))
    return [name for name, value in values.items() if (await schedd.job()).get(name) == value]


@with_schedd()
async def test_chirp_sets_only_what_the_owner_could(schedd):
    await spool(schedd, shared={"WantIOProxy": True})
    await schedd.run()
    guarded = {"Owner": "bob", "AccountingGroup": "g.bob", "JobIsSpooled": False, "JobUniverse": 7}
    assert await chirp(schedd, Stage=1, **guarded) == ["Stage"]
    kept = [await chirp(schedd, **{name: "x" * (MAX_AD * 2 // 3)}) for name in "AB"]
    assert kept == [["A"], []]


@with_schedd()
async def test_chirp_cannot_grow_a_spooled_log_without_end(schedd):
    await spool(schedd, shared={"WantIOProxy": True, "UserLog": "log"})
    await schedd.run()
    with calling_as(NODE1):
        await schedd.sync(*(schedd.report(chirp=Chirp(note=b"x" * 1000)) for _ in range(1100)))
    with closing(sqlite3.connect(schedd.root / "daemons/schedd/queue.sqlite")) as database:
        log = b"".join(text for (text,) in database.execute("SELECT text FROM spooled_logs"))
    assert 900 < log.count(b"x" * 1000) < 1000
    assert log.count(b"the rest is left out") == 1


@with_schedd()
async def test_chirp_sets_only_delayed_names_unless_the_job_asked_for_more(schedd):
    await spool(schedd)
    await schedd.run()
    assert await chirp(schedd, Stage=1, WantIOProxy=True, ChirpA=2) == ["ChirpA"]


@with_schedd()
async def test_a_worker_cannot_chirp_new_paths_for_a_job_that_uses_the_heads_files(schedd):
    await schedd.submit(job("want_io_proxy = true"))
    await schedd.run()
    assert await chirp(schedd, TransferInput="secret", UserLog="elsewhere", ChirpA=2) == ["ChirpA"]


# The way back


@with_schedd("CONDORLET_MAX_HISTORY_JOBS = 1")
async def test_a_job_stays_ten_days_unfetched_and_its_log_lasts_as_long_as_its_history(schedd):
    await spool(schedd, shared={"LeaveJobInQueue": parse(_UNTIL_FETCHED), "UserLog": "log"})
    service, ids = schedd.connect(services.Spool, "schedd"), SpooledJobs(jobs=[JobId(cluster=1)])
    await schedd.run()
    await service.fetched(ids)  # Too early to count.
    await schedd.exit(0)
    with calling_as(BOB), pytest.raises(Refused, match="Permission denied"):
        await service.fetched(ids)
    assert await schedd.values("isUndefined(StageOutFinish)") == [True]
    with calling_as(BOB), pytest.raises(Refused, match="Permission denied"):
        await anext(service.fetch(ids))
    await schedd.advance(863_999)
    assert len(await schedd.queue()) == 1
    await schedd.advance(1)
    await schedd.until(lambda: not kept(schedd))

    with closing(sqlite3.connect(schedd.root / "daemons/schedd/queue.sqlite")) as database:
        assert database.execute("SELECT 1 FROM spooled_logs").fetchall()
        await schedd.act("REMOVE", await spool(schedd))
        assert not database.execute("SELECT 1 FROM spooled_logs").fetchall()


@with_schedd()
async def test_a_spool_of_a_later_layout_is_left_alone(schedd):
    await spool(schedd)
    await schedd.stop("schedd")
    (schedd.root / "daemons/schedd/spool/version").write_text("3\n")
    with pytest.raises(CondorletError, match="newer condorlet"):
        await schedd.start("schedd")
    assert kept(schedd)


# Nodes


@with_schedd()
async def test_a_node_speaks_only_for_itself(schedd):
    await spool(schedd, shared={"Out": "out", "StreamOut": True})
    with calling_as(NODE1):
        await schedd.run()
    (attempt,) = schedd.attempts
    service, mine = schedd.services["schedd"].interfaces()[services.Files], Caller(attempt=attempt)
    with calling_as(NODE2):
        for call in (
            lambda: schedd.services["schedd"].interfaces()[services.Schedd].sync(schedd.request()),
            lambda: anext(service.fetch_input(mine)),
            lambda: service.store_output(each_of([StorePart(caller=mine, part=files("x"))])),
            lambda: service.write_stream(StreamChunk(caller=mine, name="_condor_stdout")),
        ):
            with pytest.raises(Forbidden, match="node2 cannot speak for the node node1"):
                await call()
        request = schedd.request(schedd.report(ended={"exited": {"code": 0}}))
        request.node, request.incarnation = "node2", 9
        await schedd.schedd.sync(request)
    assert await schedd.values("JobStatus") == [2]


@with_schedd()
async def test_a_node_records_only_what_a_match_gives(schedd):
    await schedd.submit(job())
    await schedd.match()
    with calling_as(NODE1):
        await schedd.sync()
        report = schedd.accepted()
        report.accepted.slot += "\n...\n005 (001.000.000)"
        with pytest.raises(Refused, match="malformed"):
            await schedd.sync(report)
        report.accepted.slot = "slot1@node1"
        recorded = {"Owner": "bob", "Cmd": "/etc/passwd", "MATCH_X": 1, "AssignedGPUs": "g"}
        report.accepted.recorded.json = encode(ClassAd(recorded))
        await schedd.sync(report)
    assert await schedd.values("Owner Cmd MATCH_X AssignedGPUs") == ["ann", "/bin/true", 1, "g"]


@pytest.mark.parametrize(
    ("filled_in", "lands"),
    [("mint/out", "mint/out"), ("{}/out", "$$(X)/out"), ("/out", "$$(X)/out"), ("../out", "$$(X)/out")],
)
@with_schedd()
async def test_a_worker_fills_in_a_word_of_a_path_and_no_more(schedd, filled_in, lands):
    await schedd.submit(job("output = $$(X)/out"))
    await schedd.run()
    with calling_as(NODE1):
        assert not await store(schedd, files("_condor_stdout"), Out=filled_in.format(schedd.root))
    assert schedd.read(lands) == ["data"]


@with_schedd()
async def test_a_node_cannot_name_output_outside_a_spooled_jobs_folder(schedd):
    await spool(schedd, shared={"TransferOutput": "."})
    await schedd.run()
    before = kept(schedd)
    with calling_as(NODE1):
        assert "not a path inside the sandbox" in await store(schedd, files("../input/x", "/x", "d/ok"))
    assert kept(schedd) == before | {"jobs/1/0/d/ok": "data"}
