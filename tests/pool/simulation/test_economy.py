"""Work that the daemons leave out, and that nobody may miss."""

import asyncio
from collections import Counter

import pytest

from condorlet.classad import ClassAd, decode, encode, encode_flat, parse
from condorlet.model.outcomes import Exit, Held, Runs
from condorlet.proto.schedd_pb2 import ActRequest, JobEvent, Selection
from condorlet.runtime.daemon import advertiser
from condorlet.startd.scripted import runtime
from support.simulated import Simulated

HOURLY = "periodic_release = NumJobStarts < 5 && time() - EnteredCurrentStatus >= 3600"


def requests_in(pool):
    """From now on: the source and method of each."""
    network, sent = pool.simulation.network, []
    usual = network.delays

    def delays(message):
        if not message.is_reply:
            sent.append((message.source, message.method))
        return usual(message)

    network.delays = delays
    return sent


def test_the_schedds_totals_are_sent_once_for_a_jump_and_are_right_after_it():
    with Simulated() as pool:
        job = pool.submit(HOURLY, *[Held(13)] * 4, Exit(0))
        assert [ad["TotalHeldJobs"] for ad in pool.client.ads("Scheduler")] == [1]
        sent = requests_in(pool)
        pool.advance(5 * 3600)
        assert pool.kinds(job).count("RELEASED") == 4
        assert sent.count(("schedd", "update")) == 1
        assert [ad["TotalJobAds"] for ad in pool.client.ads("Scheduler")] == [0]


def test_a_waiting_job_gets_the_slot_of_one_that_was_held_at_once():
    with Simulated("NUM_CPUS = 1") as pool:
        cluster = pool.submit("request_memory = 100 + 1000 * $(Process)", Held(13), count=3)
        assert [pool.ad(cluster, proc)["JobStatus"] for proc in range(3)] == [5, 5, 5]


def test_changes_that_come_to_nothing_do_not_put_off_the_heartbeat():
    with Simulated() as pool:
        node = pool.hosts["node1"]
        startd = pool.simulation.network.listeners["node1"].interfaces.values()
        its_own = next(each._node.advertiser for each in startd if hasattr(each, "_node"))
        sent = requests_in(pool)
        for _ in range(10):
            node.process.call_soon(its_own.changed)
            pool.pause(1)
        assert sent.count(("node1", "update")) == 3


def test_a_timer_that_a_jump_brought_nearer_fires_at_its_moment():
    with Simulated() as pool:
        job = pool.submit("", Runs(seconds=3600))
        pool.advance(3598)
        assert pool.values(job, "JobStatus") == [2]
        pool.pause(2.5)
        assert pool.values(job, "JobStatus") == [4]


def test_an_ad_is_a_copy_only_if_it_would_be_sent_the_same():
    rule = parse("a + 1")
    values = [1, 1.0, True, "1", 0.0, -0.0, "a", "A", [1], [1.0], [1, 1], [], rule]
    for i, one in enumerate(values):
        for j, other in enumerate(values):
            assert ClassAd({"X": one}).is_copy_of(ClassAd({"X": other})) == (i == j)
    assert not ClassAd({"X": 1}).is_copy_of(ClassAd({"Y": 1}))


def test_short_jobs_that_began_together_report_their_ends_in_one_request():
    with Simulated("NUM_CPUS = 4") as pool:
        jobs = [pool.submit("hold = true", Runs(seconds=n / 500)) for n in (1, 2, 3, 4)]
        release = ActRequest(action="RELEASE", selection=Selection(clusters=jobs))
        sent = requests_in(pool)
        list(pool.client.schedd.act(release))
        pool.pause(0.1)
        assert [pool.values(job, "JobStatus") for job in jobs] == [[4]] * 4
        # One takes the orders, and one tells of the ends.
        assert sent.count(("node1", "sync")) == 2


def test_a_job_that_runs_on_does_not_hold_back_the_end_of_another():
    with Simulated("NUM_CPUS = 2") as pool:
        jobs = [pool.submit("hold = true", Runs(seconds=seconds)) for seconds in (0.002, 3600)]
        list(pool.client.schedd.act(ActRequest(action="RELEASE", selection=Selection(clusters=jobs))))
        pool.pause(0.04)
        assert pool.values(jobs[0], "JobStatus") == [4]


def test_the_end_of_a_longer_job_waits_for_no_other():
    with Simulated("NUM_CPUS = 2") as pool:
        first = pool.submit("", Runs(seconds=1))
        pool.pause(0.995)
        pool.submit("", Runs(seconds=3600))
        pool.pause(0.006)
        assert pool.values(first, "JobStatus") == [4]


def test_a_stream_of_short_jobs_is_advertised_every_two_seconds_and_its_end_at_once():
    with Simulated("NUM_CPUS = 1") as pool:
        pool.submit("", Runs(seconds=0.25), count=100)
        pool.pause(4)
        sent = requests_in(pool)
        pool.pause(20)
        assert sent.count(("node1", "update")) == sent.count(("schedd", "update")) == 10
        pool.pause(1.1)
        assert not pool.queue()
        assert [slot["State"] for slot in pool.client.ads("Machine")] == ["Unclaimed"]


def test_an_idle_pool_renews_the_ads_that_no_match_needs_less_often():
    with Simulated() as pool:
        pool.pause(1)
        sent = requests_in(pool)
        pool.pause(90)
        renewals = Counter(source for source, method in sent if method == "update")
        assert renewals == {"node1": 30, "schedd": 10, "negotiator": 10}


def test_a_new_job_on_a_full_node_has_only_its_slot_and_the_parent_encoded(monkeypatch):
    with Simulated("NUM_CPUS = 21") as pool:
        for _ in range(2):
            pool.submit("", Runs(seconds=3600), count=10)
        pool.pause(4)
        encoded, compared, is_copy_of = set(), [], ClassAd.is_copy_of
        monkeypatch.setattr(
            advertiser, "encode_flat", lambda ad, root: encoded.add(ad["Name"]) or encode_flat(ad, root)
        )
        monkeypatch.setattr(ClassAd, "is_copy_of", lambda ad, old: compared.append(ad) or is_copy_of(ad, old))
        sent = requests_in(pool)
        pool.submit("", Runs(seconds=3600))
        assert {name for name in encoded if name.startswith("slot")} == {"slot1@node1", "slot1_21@node1"}
        shared = [ad for ad in compared if "start" in ad.own_keys()]
        assert 0 < len(shared) <= sent.count(("node1", "update")) + 1


def test_running_jobs_report_after_a_jump_only_once_someone_looks():
    with Simulated() as pool:
        job = pool.submit("", Runs(days=1))
        sent = requests_in(pool)
        for _ in range(5):
            pool.advance(600)
        assert not sent
        assert pool.values(job, "RemoteUserCpu") == [pytest.approx(3000, abs=1)]


@pytest.mark.parametrize(
    ("config", "updates"), [("", 0), ("PREEMPTION_REQUIREMENTS = true", 5), ("RANK = Foo", 5)]
)
def test_in_a_jump_a_claims_next_job_is_advertised_only_if_it_could_be_preempted(config, updates):
    with Simulated(f"NUM_CPUS = 1\n{config}") as pool:
        cluster = pool.submit("", Runs(seconds=100), count=9)
        sent = requests_in(pool)
        pool.run_to(pool.now() + 550)
        assert sent.count(("node1", "update")) == updates
        pool.advance(0)
        assert [ad["JobId"] for ad in pool.client.ads("Machine", "DynamicSlot")] == [f"{cluster}.5"]


def test_while_no_job_waits_the_negotiator_leaves_the_slots_changes_at_the_collector():
    with Simulated() as pool:
        sent = requests_in(pool)
        for _ in range(3):
            pool.submit("", Runs(seconds=1))
            pool.pause(2)
        assert sent.count(("negotiator", "match")) == 3
        assert sent.count(("collector", "wake")) == 3
        assert sent.count(("negotiator", "changes")) == 2  # nothing had changed before the first job


def test_a_claim_that_ends_within_a_moment_is_never_advertised_and_any_other_before_its_start_is_told():
    with Simulated() as pool:
        pool.pause(0.5)
        sent = requests_in(pool)
        pool.client.submit(pool.describe(), [Exit(0)])
        pool.pause(1)
        assert len(pool.history()) == 1
        assert ("node1", "update") not in sent
        sent.clear()
        pool.client.submit(pool.describe(), [Runs(hours=1)])
        pool.pause(0.1)
        assert [method for source, method in sent if source == "node1"] == ["sync", "update", "sync"]


@pytest.mark.parametrize(
    ("config", "lines", "is_foreseen"),
    [
        ("", "", True),
        ("SLOT_WEIGHT = max({Cpus, Memory / 2000})", "", False),
        ("MACHINE_RESOURCE_GPUs = a, b", "", False),
        ("SLOT_TYPE_1 = cpus=1\nNUM_SLOTS_TYPE_1 = 2\nSLOT_TYPE_1_PARTITIONABLE = false", "", False),
        ("NEGOTIATOR_PRE_JOB_RANK = NumDynamicSlots", "", False),
        ("", "rank = size(TARGET.ChildCpus)", False),
        ("", "request_memory = 100 + random(900)", False),
    ],
)
def test_a_claim_is_advertised_in_a_replay_if_its_terms_do_not_tell_all(config, lines, is_foreseen):
    with Simulated(config) as pool:
        pool.run_to(pool.now())
        sent = requests_in(pool)
        pool.client.submit(pool.describe(lines), [Runs(hours=1)])
        pool.run_to(pool.now() + 4000)
        assert len(pool.history()) == 1
        assert sent.count(("node1", "update")) == (0 if is_foreseen else 2)


def test_a_job_gets_a_node_that_came_while_none_waited_and_one_that_comes_while_it_does():
    with Simulated("NUM_CPUS = 1") as pool:
        pool.submit("", Runs(days=1))
        pool.add_node()
        pool.add_node()
        jobs = [pool.submit("", Runs(days=1)) for _ in range(3)]
        assert [pool.values(job, "JobStatus") for job in jobs] == [[2], [2], [1]]
        pool.add_node()
        pool.pause(0.1)
        assert pool.values(jobs[2], "JobStatus") == [2]


def test_a_node_learns_that_its_jobs_may_be_preempted_even_if_the_first_cycle_places_all():
    with Simulated("START = false") as pool:
        node = pool.add_node("START = true\nRANK = Foo")
        pool.submit("on_exit_remove = false", Runs(seconds=100))
        sent = requests_in(pool)
        pool.run_to(pool.now() + 550)
        assert sent.count((node, "update")) == 5


def test_a_slots_ad_reads_the_same_whether_or_not_its_shared_part_is_known():
    root = ClassAd({"A": 1, "Rule": parse("A + B"), "Text": "a,\tb"})
    middle = ClassAd({"a": 2, "B": [1, "x"]}, root)
    hiding = ClassAd({"C": 3}, middle)
    hiding.discard("Rule")
    for ad in (root, middle, ClassAd({"B": 4.0}, middle), hiding, ClassAd({"D": 1}, root)):
        text = encode_flat(ad, encode(root))
        decode(text)["A"] = "changed by an earlier reader"
        assert encode(decode(text)) == encode(ad.flattened())
    assert decode('{"A": [1,\t2],\t"B": 3}') == ClassAd({"A": [1, 2], "B": 3})


def test_a_daemon_that_is_down_after_a_jump_fails_no_call_to_another():
    with Simulated() as pool:
        job = pool.submit("", Runs(hours=9))
        pool.advance(3600)
        pool.hosts["collector"].crash(downtime=10_000)
        assert pool.values(job, "JobStatus") == [2]


@pytest.mark.parametrize(("program", "syncs"), [(0, 1), (0.05, 3)])
def test_short_programs_share_a_request_for_their_ends_though_their_files_take_longer(
    program, syncs, monkeypatch
):
    delays = iter((0.032, 0.036, 0.04))

    async def fetch_input(_):
        await asyncio.sleep(next(delays))

    monkeypatch.setattr(runtime._Sandbox, "fetch_input", fetch_input)
    with Simulated("NUM_CPUS = 3") as pool:
        ends = []
        pool.watch(lambda events: ends.append(sum(e.kind == JobEvent.TERMINATED for _, e in events)))
        pool.client.submit(pool.describe("should_transfer_files = yes", 3), [Runs(seconds=program)])
        pool.pause(1)
        assert [count for count in ends if count] == [3 // syncs] * syncs
