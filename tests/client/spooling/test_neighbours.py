"""One person's job, or one node's report, must not stop the pool for the others."""

import pytest

from condorlet.classad import AbsTime, ClassAd, encode, excess_in, parse
from condorlet.proto import services
from condorlet.proto.claims_pb2 import Interruption
from condorlet.proto.common_pb2 import Ad, Empty
from condorlet.proto.internal.spool_pb2 import SpoolPart
from condorlet.proto.schedd_pb2 import SubmitPart
from condorlet.runtime.rpc.callers import THE_POOL, calling_as
from condorlet.runtime.rpc.errors import Refused, Unavailable
from condorlet.runtime.rpc.streams import each_of
from condorlet.schedd.requests.followers import _Follower
from support.people import ANN, BOB, NODE1
from support.pools import COMPLETED, HELD
from support.schedd import job, with_schedd

MILLION = "x" * 1_000_000
BASICS = {"JobStatus": 1, "Owner": "ann", "Iwd": "/home/ann", "Requirements": True}
LARGE = f'+Seed = "{"," * 1000}"\n+Large = strcat({"Seed, " * 299}Seed)\n'


async def spool(schedd, caller=ANN, shared=(), own=()):
    with calling_as(caller):
        cluster = (await schedd.schedd.new_cluster(Empty())).cluster
        shared, own = (
            Ad(json=encode(ClassAd(each))) for each in (BASICS | dict(shared), {"ProcId": 0, **dict(own)})
        )
        part = SubmitPart(cluster=cluster, shared=shared, jobs=[own], last=True)
        await schedd.connect(services.Spool, "schedd").submit(each_of([SpoolPart(jobs=part)]))


def nested(depth, width=1):
    value = 1
    for _ in range(depth):
        value = [value] * width
    return value


@pytest.mark.parametrize("where", ["shared", "own"])
@pytest.mark.parametrize(
    ("attributes", "said"),
    [
        ({"JobPrio": 2**63}, "JobPrio holds an integer of more than 64 bits"),
        ({"When": ClassAd({"t": AbsTime(10**30)})}, "When holds an integer"),
        ({"Deep": nested(60)}, "more than 50 deep"),
        ({"RequestA": MILLION, "RequestB": MILLION}, "more than 2,000,000 characters"),
        ({"AccountingGroup": "g" * 200 + ".ann"}, "at most 200 printable"),
        ({"TransformOnEvict": "x", "TransformBody_x": "COPY /(.*)/ Old\\1"}, "a few plain edits"),
        ({"TransformOnEvict": "x", "TransformBody_x": "SET A 1\x1e" * 21}, "a few plain edits"),
    ],
)
@with_schedd()
async def test_an_ad_that_daemons_could_not_pass_on_is_refused(schedd, where, attributes, said):
    with pytest.raises(Refused, match=said):
        await spool(schedd, **{where: attributes})
    await spool(schedd, BOB)
    assert [each.submitter for each in (await schedd.demand()).autoclusters] == ["bob@test"]


def test_a_list_that_holds_one_value_many_times_is_weighed_without_being_walked():
    assert "characters" in excess_in([("Wide", nested(40, width=2))], 1000)
    assert excess_in([("Fine", nested(5, width=2)), ("Least", -(2**63)), ("E", parse("a + b"))], 1000) == ""


@with_schedd()
async def test_edits_cannot_add_up_to_such_an_ad(schedd):
    await spool(schedd)
    with calling_as(ANN):
        for _ in range(2):
            await schedd.edit(1, A=f'"{MILLION}"')
        with pytest.raises(Refused, match=r"too large.*before job 1\.0"):
            await schedd.edit(1, B=f'"{MILLION}"')
    assert await schedd.values("size(A) isUndefined(B)") == [len(MILLION), True]


@with_schedd()
async def test_nor_can_a_jobs_own_transform(schedd):
    body = "SET RequestMemory 99\x1eCOPY A B\x1eCOPY A C"
    await spool(schedd, shared={"A": MILLION, "TransformOnEvict": "a", "TransformBody_a": body})
    await schedd.run()
    await schedd.end(failed=Interruption(code=21))
    assert await schedd.values("isUndefined(RequestMemory) isUndefined(C)") == [True, True]


@with_schedd()
async def test_a_job_whose_ad_grows_too_large_in_any_other_way_is_held(schedd):
    names = [f"N{number}" for number in range(11)]
    schedd.slot.update(dict.fromkeys(names, parse("TARGET.A")))
    await spool(schedd, shared={"A": MILLION, "JobMachineAttrs": " ".join(names)})
    with pytest.raises(Unavailable, match="grown past"):
        await schedd.run()
    await spool(schedd, BOB)
    status, reason = await schedd.values("JobStatus HoldReason")
    assert status == HELD and "its ad has grown past 8,000,000 characters" in reason
    assert [each.submitter for each in (await schedd.demand()).autoclusters] == ["bob@test"]


@with_schedd()
async def test_a_spooled_job_cannot_shorten_the_time_for_which_its_node_may_stall(schedd):
    await spool(schedd, shared={"JobLeaseDuration": 0.01})
    await schedd.match()
    assert [start.lease for start in (await schedd.sync()).start] == [20]


@with_schedd()
async def test_a_person_cannot_choose_where_the_heads_own_account_fetches_to(schedd):
    await spool(schedd, THE_POOL)
    with calling_as(ANN), pytest.raises(Refused, match="only an administrator may edit it"):
        await schedd.edit(1, Iwd='"/elsewhere"')


@with_schedd()
async def test_a_node_reports_no_time_or_number_that_the_schedd_cannot_hold(schedd):
    await spool(schedd)
    await schedd.match()
    with calling_as(NODE1):
        await schedd.sync()
        sound = schedd.accepted()
        vast = encode(ClassAd({"SlotID": 10**400, "MATCH_X": 10**400}))
        for change in ({"time": 1e300}, {"accepted": {"slot_ad": {"json": vast}}}):
            (report := type(sound)()).CopyFrom(sound)
            report.MergeFrom(type(sound)(**change))
            with pytest.raises(Refused, match="malformed"):
                await schedd.sync(report)
        sound.accepted.recorded.json = vast
        await schedd.sync(sound)
    assert await schedd.values("JobStatus isUndefined(MATCH_X)") == [2, True]


@with_schedd()
async def test_a_dags_manager_is_not_told_of_a_spooled_job_that_names_it(schedd):
    followers = schedd.services["schedd"].schedd.followers
    followers._followers[7] = follower = _Follower(1, "")
    await spool(schedd, shared={"DAGManJobId": 7, "JobStatus": HELD})
    await schedd.submit(job("+DAGManJobId = 7", "hold = true"))
    assert [news.job.cluster for news in follower.news.values()] == [2]


def test_a_match_that_would_fill_in_too_much_holds_that_job(ann):
    cluster = ann.submit(f'shell = true\n{LARGE}+Wide = "{"$$([Large])" * 8}"\nqueue')
    assert "more than 2,000,000 characters" in ann.reach(cluster, HELD, "HoldReason")[0]
    ann.reach(ann.submit("shell = true\nqueue"), COMPLETED)


def test_a_jobs_large_values_stay_out_of_its_slots_ad(lab, ann):
    rounded_past_64_bits = f"+ExecutableSize = {2**63 - 1}\nrequest_memory = 1\nrequest_disk = 1"
    ann.submit(f"shell = sleep 600\n{LARGE}+ConcurrencyLimits = Large\n{rounded_past_64_bits}\nqueue")
    lab.head.until(lambda: lab.head.status("JobId", "JobId isnt undefined"))
    assert lab.head.status("ConcurrencyLimits ExecutableSize", "JobId isnt undefined") == [
        "undefined undefined"
    ]


def test_a_hold_reason_does_not_quote_the_environment(ann):
    cluster = ann.submit('shell = true\n+Environment = "KEY= hunter2"\nqueue')
    (reason,) = ann.reach(cluster, HELD, "HoldReason")
    assert "not NAME=value" in reason and "hunter2" not in reason


def test_someone_elses_text_neither_steers_the_terminal_nor_adds_a_row(ann, bob):
    ann.submit("shell = true\nhold = true\nqueue")
    ann.run("condor_qedit", "ann", "JobBatchName", '"a\x1b[2Jb\rbob"')
    assert "a?[2Jb?bob" in bob.run("condor_q", "-allusers").stdout
