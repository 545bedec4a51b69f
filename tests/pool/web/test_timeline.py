import pytest

from condorlet.pool.web.timeline import lay_out
from condorlet.testing import Evicted, Exit, Pool, Runs, Uses

BACKOFF = {
    "executable": "/bin/true",
    "request_memory": "ifThenElse(NumJobStarts == 0, 2048, 4096)",
    "periodic_release": "time() - EnteredCurrentStatus >= 3000",
}


@pytest.fixture
def pool():
    with Pool(engine="simulated") as pool:
        yield pool


def drawn(job, pool):
    """By attempt: each bar's kind, and where it starts and ends, to the nearest percent."""
    return [
        (
            lane.attempt and lane.attempt.number,
            [(bar.kind, round(bar.left), round(bar.left + bar.width)) for bar in lane.bars if bar.width > 1],
        )
        for lane in lay_out(job.story, pool.now).lanes
    ]


def test_a_wait_is_drawn_in_the_lane_of_the_attempt_that_it_leads_to(pool):
    (job,) = pool.submit(BACKOFF, outcomes=[Runs(seconds=1000, then=Uses(memory="3G")), Runs(seconds=1000)])
    pool.advance(seconds=2000)
    assert drawn(job, pool) == [(1, [("failed", 0, 50)]), (None, [("held", 50, 100)])]
    pool.advance(hours=5)
    assert drawn(job, pool) == [(1, [("failed", 0, 20)]), (2, [("held", 20, 80), ("succeeded", 80, 100)])]


def test_a_running_attempt_reaches_the_present(pool):
    (job,) = pool.submit(BACKOFF, outcomes=[Runs(seconds=100, then=Evicted()), Runs(seconds=9000)])
    pool.advance(seconds=400)
    assert drawn(job, pool) == [(1, [("failed", 0, 25)]), (2, [("running", 25, 100)])]


def test_the_briefest_run_is_visible_and_within_the_axis(pool):
    (job,) = pool.submit({"executable": "/bin/true", "hold": "true"}, outcomes=[Exit(0)])
    pool.advance(days=400)
    job.release()
    job.wait()
    timeline = lay_out(job.story, pool.now)
    last = timeline.lanes[0].bars[-1]
    assert (last.kind, last.width > 0, last.left + last.width) == ("succeeded", True, 100)
    assert [label for _, label in timeline.ticks] == ["0s", "128d", "256d", "384d"]
