"""`Negotiator`, `Startd`, `ping`, `RemoteParam` and `advertise`, with the answers that HTCondor gives."""

import importlib

import pytest

from condorlet.testing import Pool, Runs


@pytest.fixture
def pool():
    config = "UID_DOMAIN = lab\nSCHEDD.SITE = schedd's\nnode2.SITE = node's"
    with (
        Pool(engine="simulated", nodes=2, config=config) as pool,
        pool.bindings(outcomes=[Runs(hours=1)] * 3),
    ):
        yield pool


@pytest.fixture
def htcondor(pool):
    return importlib.import_module("htcondor2")


def locate(htcondor, kind, name=None):
    return htcondor.Collector().locate(htcondor.DaemonType[kind], name)


def run_on_node2(htcondor):
    schedd = htcondor.Schedd()
    schedd.submit(htcondor.Submit({"executable": "x", "requirements": 'Machine == "node2"'}))
    return lambda name: schedd.query()[0].get(name)


@pytest.mark.parametrize("kind", ["Collector", "Negotiator", "Schedd", "Startd"])
def test_each_daemon_answers_a_ping_a_reconfig_and_a_query_of_its_own(htcondor, kind):
    location = locate(htcondor, kind)
    assert htcondor.ping(location)["AuthCommand"] == 60011
    reply = htcondor.ping(location["MyAddress"], "read")
    assert (reply["AuthCommand"], reply["AuthorizationSucceeded"]) == (60020, True)
    htcondor.send_command(location, htcondor.DaemonCommand.Reconfig)
    ads = htcondor.Collector(location["MyAddress"]).query(htcondor.AdType[kind], "true || false")
    assert [ad["Name"] for ad in ads] == [location["Name"]]


def test_what_cannot_be_asked_of_a_daemon_says_why(htcondor):
    schedd = locate(htcondor, "Schedd")
    with pytest.raises(htcondor.HTCondorException, match="not 'bogus'"):
        htcondor.ping(schedd, "bogus")
    with pytest.raises(htcondor.HTCondorException, match="is no daemon of the pool"):
        htcondor.ping("<127.0.0.1:1>")
    with pytest.raises(htcondor.HTCondorException, match="is no negotiator of the pool"):
        htcondor.Negotiator(schedd).getPriorities()
    with pytest.raises(ValueError, match="MyAddress"):
        htcondor.ping(htcondor.classad.ClassAd())
    with pytest.raises(NotImplementedError, match=r"DaemonCommand\.SetForceShutdown"):
        htcondor.send_command(schedd, htcondor.DaemonCommand.SetForceShutdown)


def test_remote_param_has_one_daemons_view_as_text(htcondor):
    htcondor.param["MAX_JOBS_PER_OWNER"] = "1"
    knobs = htcondor.RemoteParam(locate(htcondor, "Schedd"))
    names = ("SITE", "SUBSYSTEM", "MAX_JOBS_PER_OWNER", "ENABLE_CHIRP", "max_jobs_per_owner")
    assert list(map(knobs.get, names)) == ["schedd's", "SCHEDD", "100000", "true", None]
    assert htcondor.RemoteParam(locate(htcondor, "Startd", "node2"))["SITE"] == "node's"
    with pytest.raises(NotImplementedError, match="changes through"):
        knobs["SITE"] = "other"


def test_the_negotiator_shows_and_edits_a_users_record(htcondor):
    negotiator = htcondor.Negotiator()

    def record(*names):
        return [ad[name] for ad in negotiator.getPriorities() if ad["Name"] == "ann@lab" for name in names]

    negotiator.setFactor("ann@lab", 10)
    negotiator.setPriority("ann@lab", 3)
    negotiator.setCeiling("ann@lab", 4.5)
    negotiator.setUsage("ann@lab", 50)
    negotiator.setBeginUsage("ann@lab", 100)
    negotiator.setLastUsage("ann@lab", 200)
    assert record("PriorityFactor", "Priority", "Ceiling") == [10, pytest.approx(30), 4]
    assert record("WeightedAccumulatedUsage", "BeginUsageTime", "LastUsageTime") == [50, 100, 200]
    for reset in (lambda: negotiator.resetUsage("ann@lab"), negotiator.resetAllUsage):
        negotiator.setUsage("ann@lab", 50)
        reset()
        assert record("WeightedAccumulatedUsage") == [0]
    negotiator.deleteUser("ann@lab")
    assert record("Name") == []
    for user, factor in (("ann", 2), ("ann@lab", 0.5)):
        with pytest.raises(ValueError):
            negotiator.setFactor(user, factor)


def test_the_negotiator_lists_the_slots_that_a_user_holds(htcondor, pool):
    job = run_on_node2(htcondor)
    (slot,) = htcondor.Negotiator().getResourceUsage(job("User"))
    assert slot["Name"].startswith("slot1_1@node2@<") and slot["StartTime"] == job("JobStartDate")


def test_a_startd_vacates_and_drains(htcondor):
    job, startd = run_on_node2(htcondor), htcondor.Startd(locate(htcondor, "Startd", "node2"))
    htcondor.Startd().vacate()
    assert job("NumJobStarts") == 1
    startd.vacateSlot(job("RemoteHost"), htcondor.VacateType.Fast)
    assert job("NumJobStarts") == 2
    request = startd.drainJobs(htcondor.DrainType.Fast, reason="repairs")
    slot = htcondor.Collector().directQuery(htcondor.DaemonType.Startd, "node2")
    assert (job("JobStatus"), slot["DrainReason"]) == (1, "repairs")
    startd.cancelDrainJobs(request)
    assert job("JobStatus") == 2
    with pytest.raises(NotImplementedError, match=r"CompletionType\.Exit"):
        startd.drainJobs(on_completion=htcondor.CompletionType.Exit)


def test_an_advertised_ad_is_replaced_invalidated_or_expires(htcondor, pool):
    collector, classad = htcondor.Collector(), htcondor.classad

    def advertise(command="UPDATE_AD_GENERIC", **attributes):
        collector.advertise([classad.ClassAd(attributes)], command)
        return {ad["Name"]: ad["V"] for ad in collector.query(constraint="V > 0")}

    advertise(MyType="Thing", Name="a", V=1)
    advertise(MyType="Generic", Name="b", V=2)
    assert advertise(MyType="Thing", Name="a", V=3) == {"a": 3, "b": 2}
    assert [ad["Name"] for ad in collector.query(htcondor.AdType.Generic)] == ["b"]
    assert advertise("INVALIDATE_ADS_GENERIC", TargetType="Thing", Name="a") == {"b": 2}
    wanted = classad.ExprTree("V == 2")
    assert advertise("INVALIDATE_ADS_GENERIC", TargetType="Generic", Requirements=wanted) == {}
    advertise(MyType="Thing", Name="a", V=4, ClassAdLifetime=20)
    for _ in range(25):
        htcondor.Schedd()._pool.pause(1)
    assert advertise(MyType="Thing", Name="c", V=5) == {"c": 5}


@pytest.mark.parametrize(
    ("ad", "command", "error", "message"),
    [
        ({"MyType": "Machine", "Name": "a"}, "UPDATE_AD_GENERIC", NotImplementedError, "type Machine"),
        ({"MyType": "Thing", "Name": "a"}, "UPDATE_STARTD_AD", NotImplementedError, "UPDATE_STARTD_AD"),
        ({"MyType": "Thing", "Name": "a"}, "NOPE", ValueError, "invalid command NOPE"),
        ({"MyType": "Thing"}, "UPDATE_AD_GENERIC", None, "MyType and Name"),
    ],
)
def test_an_ad_that_cannot_be_advertised_says_why(htcondor, ad, command, error, message):
    with pytest.raises(error or htcondor.HTCondorException, match=message):
        htcondor.Collector().advertise([htcondor.classad.ClassAd(ad)], command)
