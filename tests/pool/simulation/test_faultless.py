"""The pool that replays run on leaves out calls, records and ads. It must decide as any other does."""

from random import Random

import pytest

from condorlet.classad import decode
from condorlet.errors import CondorletError
from condorlet.lang.codes import JobStatus
from condorlet.model.outcomes import Runs
from condorlet.negotiator.snapshot import Slot
from condorlet.proto import services
from condorlet.proto.negotiator_pb2 import AccountsRequest
from condorlet.proto.schedd_pb2 import JobEvent
from condorlet.startd.node import Node
from support.simulated import Simulated

GROUPS = "GROUP_NAMES = a, b\nGROUP_QUOTA_a = 10\nGROUP_QUOTA_b = 6\nGROUP_ACCEPT_SURPLUS = true\n"
RETRY = "retry_request_memory = 9G\n"


def placements(config, seed, faultless):
    """Plays a crowded day of small and large jobs. Returns where and when each attempt began."""
    draw, placed = Random(seed), []
    with Simulated(config, 2, faultless=faultless) as pool:
        began = pool.now()
        pool.watch(
            lambda events: placed.extend(
                (key, event.attempt, event.address, event.time - began)
                for key, event in events
                if event.kind == JobEvent.PLACED
            )
        )
        for number in range(80):
            pool.run_to(began + 30 * number)
            cpus, group = draw.choice((1, 1, 1, 1, 1, 1, 2, 6, 8)), draw.choice("ab")
            lines = f"request_cpus = {cpus}\nrequest_memory = {draw.choice('248')}G\n{RETRY}"
            lines += f"accounting_group = {group}" if "GROUP" in config else ""
            description = pool.describe(lines, owner=f"{group}nn")
            pool.client.submit(description, [Runs(seconds=draw.uniform(50, 700), memory="3G")])
        pool.run_to(began + 86400)
        assert not pool.queue()
    return sorted(placed)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("config", ["", GROUPS], ids=["users", "groups"])
def test_every_attempt_begins_where_and_when_it_would_with_every_ad_sent(config, seed, monkeypatch):
    quick = placements(config, seed, True)
    monkeypatch.setattr(Slot, "divides_plainly", False)
    thorough = placements(config, seed, True)
    assert len(quick) > 70
    assert [row[:3] for row in quick] == [row[:3] for row in thorough]
    assert [row[3] for row in quick] == pytest.approx([row[3] for row in thorough], abs=1)


@pytest.mark.parametrize("seed", range(3))
def test_every_attempt_begins_where_and_when_it_would_over_a_network(seed):
    quick, thorough = placements("", seed, True), placements("", seed, False)
    assert [row[:3] for row in quick] == [row[:3] for row in thorough]
    assert [row[3] for row in quick] == pytest.approx([row[3] for row in thorough], abs=1)


def test_a_claim_that_no_ad_shows_is_charged_for():
    with Simulated(faultless=True) as pool:
        pool.run_to(pool.now())
        pool.client.submit(pool.describe("request_cpus = 3"), [Runs(hours=1)])
        pool.run_to(pool.now() + 9000)
        (page,) = pool.client.connect(services.BlockingNegotiator, "negotiator").accounts(AccountsRequest())
        usage = {
            ad["Name"]: ad["WeightedAccumulatedUsage"] for ad in (decode(each.json) for each in page.ads)
        }
        assert usage["ann@localhost"] == pytest.approx(3 * 3600, abs=5)


def test_each_daemon_keeps_its_own_user_maps():
    maps = "SCHEDD_CLASSAD_USER_MAP_NAMES = m\nCLASSAD_USER_MAPDATA_m = * ann physics\n"
    transform = 'JOB_TRANSFORM_NAMES = T\nJOB_TRANSFORM_T = EVALSET Field userMap("m", Owner)\n'
    with Simulated(maps + transform, faultless=True) as pool:
        assert pool.values(pool.submit("", Runs(hours=1)), "Field") == ["physics"]


def test_no_daemon_can_be_killed():
    with Simulated(faultless=True) as pool, pytest.raises(CondorletError, match="faultless"):
        pool.kill("schedd")


@pytest.mark.parametrize("faultless", [True, False])
def test_a_job_that_a_node_has_refused_is_offered_again_within_a_jump(faultless):
    """The negotiator fills all eight cpus at once, and the startd closes the slot after the sixth job."""
    with Simulated("IS_OWNER = Cpus < 3\nCLAIM_WORKLIFE = 0", faultless=faultless) as pool:
        began = pool.now()
        pool.client.submit(pool.describe(count=8), [Runs(hours=1)])
        pool.run_to(began + 3000)
        assert [job["JobStatus"] for job in pool.queue()].count(JobStatus.IDLE) == 2
        pool.run_to(began + 7210)
        assert not pool.queue()


def test_a_match_that_is_always_refused_is_tried_ever_more_rarely_in_a_jump(monkeypatch):
    refusals = []
    monkeypatch.setattr(Node, "_start", lambda node, start: refusals.append(node._refuse(start, "no")))
    with Simulated(faultless=True) as pool:
        pool.submit("", Runs(hours=1))
        pool.run_to(pool.now() + 30 * 86400)
    assert 20 < len(refusals) < 60
