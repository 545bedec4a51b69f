"""`validate()` finds nothing in a sound schedd, and names each index that has gone wrong."""

import pytest

from support.schedd import job, with_schedd


def a_count_is_off(state):
    state.queue.counts.by_status[1] += 1


def an_ad_is_changed_and_not_stored(state):
    next(iter(state.queue.jobs.values())).ad["Unstored"] = 1


def an_attempt_is_changed_and_not_stored(state):
    next(iter(state.dispatcher.running.values())).attempt.hard = True


def an_idle_job_is_forgotten(state):
    state.queue.idle.discard(next(job for job in state.queue.jobs.values() if job.attempt is None))


def a_timer_is_lost(state):
    next(iter(state.queue.jobs.values())).check_at = 5.0


def a_claim_loses_its_job(state):
    next(iter(state.dispatcher.pool_claims().values())).job = None


def a_match_is_counted_twice(state):
    next(iter(state.queue.idle.autoclusters.values())).promised += 1


@pytest.mark.parametrize(
    ("spoil", "named"),
    [
        (a_count_is_off, "the counts by status"),
        (an_ad_is_changed_and_not_stored, "has the ad"),
        (an_attempt_is_changed_and_not_stored, "hard=True"),
        (an_idle_job_is_forgotten, "not among the idle jobs"),
        (a_timer_is_lost, "has no timer"),
        (a_claim_loses_its_job, "the claims' jobs"),
        (a_match_is_counted_twice, "counts 1 matches"),
    ],
)
def test_each_inconsistency_is_named(tmp_path, consistent_schedd, spoil, named):
    @with_schedd()
    async def scenario(schedd):
        await schedd.submit(job(count=2))
        await schedd.run()
        await schedd.demand()
        service = schedd.services["schedd"].schedd
        assert (service.validate(), consistent_schedd) == ([], [])
        spoil(service._journal.state)
        assert [named in fault for fault in service.validate()] == [True]

    scenario(tmp_path=tmp_path)
    consistent_schedd.clear()
