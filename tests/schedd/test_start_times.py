"""Deferral, cron schedules and pauses between starts, on the simulated pool."""

import time
from datetime import datetime

import pytest

from condorlet.classad import ClassAd
from condorlet.lang import cron
from condorlet.testing import DeadEnd, Exit, PoolWarning, Runs

pytestmark = pytest.mark.condor_pool(engine="simulated")

UNIVERSES = pytest.mark.parametrize("universe", ["vanilla", "local"])


def submit(pool, outcome=Exit(0), **commands):  # noqa: B008
    (job,) = pool.submit({"executable": "x", **commands}, outcomes=[outcome])
    return job


def starts(job):
    return [int(event.time) for event in job.story.events if event.kind == "executing"]


@UNIVERSES
def test_a_deferred_job_gets_its_slot_ten_minutes_ahead_and_starts_on_the_second(condor_pool, universe):
    when = int(condor_pool.now) + 3600
    job = submit(condor_pool, deferral_time=when, universe=universe)
    assert "It is matched 10m before that." in job.explain()
    condor_pool.advance(minutes=49)
    assert job.status == "idle"
    condor_pool.advance(minutes=2)
    assert (job.status, job.ad["NumJobStarts"]) == ("running", 0)
    assert "deferred: it waits in its slot until" in job.explain()
    condor_pool.kill("schedd")
    condor_pool.advance(hours=1)
    job.wait()
    assert starts(job) == [when]


@pytest.mark.condor_pool(config="SCHEDD_INTERVAL = 1")
@UNIVERSES
def test_a_short_prep_time_is_not_slept_through(condor_pool, universe):
    when = int(condor_pool.now) + 1000
    job = submit(condor_pool, deferral_time=when, deferral_prep_time=2, universe=universe)
    condor_pool.advance(hours=1)
    assert (int(job.attempts[0].started), starts(job)) == (when - 3, [when])


def test_a_late_job_starts_within_its_window_and_idles_after_it(condor_pool):
    past = int(condor_pool.now) - 100
    assert submit(condor_pool, deferral_time=past, deferral_window=200).status == "completed"
    missed = submit(condor_pool, deferral_time=past, deferral_window=50)
    with pytest.raises(DeadEnd, match="It has missed its DeferralTime"):
        missed.wait()
    missed.edit(DeferralTime=past + 110)
    missed.wait()
    assert starts(missed) == [past + 110]


@pytest.mark.parametrize("when", ["time() - 100", "0", "Missing"])
@pytest.mark.parametrize(("universe", "started"), [("vanilla", 1), ("local", 0)])
def test_a_job_that_reaches_its_slot_too_late_is_held(condor_pool, when, universe, started):
    job = submit(condor_pool, deferral_time=when, universe=universe, **{"+Requirements": "true"})
    assert job.ad["HoldReason"] == "Job missed deferred execution time"
    assert (job.ad["HoldReasonCode"], job.ad["NumJobStarts"]) == (20, started)


def test_a_start_time_as_an_attribute_needs_its_window_and_prep_time(condor_pool):
    when = {"+DeferralTime": int(condor_pool.now) + 30}
    with pytest.raises(DeadEnd, match=r"needs \+DeferralWindow and \+DeferralPrepTime too"):
        submit(condor_pool, **when).wait()
    job = submit(condor_pool, **when, **{"+DeferralWindow": 0, "+DeferralPrepTime": 0})
    job.wait()
    assert starts(job) == [when["+DeferralTime"]]


def test_a_waiting_job_leaves_its_slot_at_once_when_held(condor_pool):
    job = submit(condor_pool, deferral_time="QDate + 200")
    job.hold()
    assert [attempt.ending for attempt in job.attempts] == ["held"]
    job.release()
    condor_pool.advance(minutes=5)
    assert starts(job) == [job.ad["QDate"] + 200]


@pytest.mark.condor_pool(config="WANT_SUSPEND = true\nSUSPEND = true\nCONTINUE = false")
def test_the_machine_leaves_a_job_that_has_not_started_to_wait(condor_pool):
    job = submit(condor_pool, Runs(hours=1), deferral_time="QDate + 200")
    condor_pool.advance(minutes=5)
    assert (starts(job), job.status) == ([job.ad["QDate"] + 200], "suspended")


@UNIVERSES
def test_a_cron_job_runs_once_at_each_of_its_times(condor_pool, universe):
    job = submit(condor_pool, cron_minute="*/15", cron_window=120, on_exit_remove=False, universe=universe)
    first = job.ad["DeferralTime"]
    condor_pool.advance(seconds=first + 1000 - condor_pool.now)
    condor_pool.kill("schedd")
    condor_pool.advance(hours=1)
    assert time.localtime(first)[4:6] in [(0, 0), (15, 0), (30, 0), (45, 0)]
    assert starts(job) == [first + 900 * turn for turn in range(6)]
    assert 'deferred: its schedule "*/15 * * * *" is next due at' in job.explain()


def test_a_cron_job_passes_over_the_times_at_which_it_runs_or_has_no_slot(condor_pool):
    job = submit(condor_pool, Runs(minutes=20), cron_minute="*/15", on_exit_remove=False)
    first = job.ad["DeferralTime"]
    condor_pool.advance(seconds=first + 3100 - condor_pool.now)
    condor_pool.drain("node1")
    condor_pool.advance(seconds=first + 5500 - condor_pool.now)
    condor_pool.cancel_drain("node1")
    condor_pool.advance(minutes=15)
    assert starts(job) == [first, first + 1800, first + 6300]
    assert job.explain().count("deferred: it had no slot at") == 1


def test_a_cron_job_s_story_loses_its_old_waits_with_its_old_attempts(condor_pool, monkeypatch):
    monkeypatch.setattr("condorlet.schedd.state.store.KEPT_ATTEMPTS", 10)
    job = submit(condor_pool, cron_minute="*", cron_window=30, on_exit_remove=False, max_idle=1)
    condor_pool.advance(minutes=105)
    kinds = [event.kind for event in job.story.events]
    assert kinds[0] == "submitted"
    assert kinds.count("deferred") == 2 * kinds.count("placed") < 40


def test_dates_from_the_future_in_a_cron_job_s_ad_do_not_stall_the_schedd(condor_pool):
    dates = {"+JobCurrentStartDate": 2**62, "+EnteredCurrentStatus": 2**62}
    job = submit(condor_pool, cron_minute="*", requirements="false", **dates)
    condor_pool.advance(minutes=5)
    assert 0 < job.ad["DeferralTime"] + 1 - condor_pool.now <= 61


@pytest.mark.parametrize(
    ("text", "reason"),
    [("x", "Invalid parameter value 'x' for CronMinute"), ("5-3", "Invalid cron attribute: 5-3")],
)
def test_a_schedule_that_names_no_time_holds_the_job(condor_pool, text, reason):
    with pytest.warns(PoolWarning, match="cron_minute names no time"):
        job = submit(condor_pool, cron_minute=text)
    assert (job.ad["HoldReasonCode"], job.ad["HoldReason"]) == (
        25,
        f"Invalid cron schedule parameters: {reason}",
    )
    job.edit(CronMinute='"7"')
    job.release()
    assert time.localtime(job.ad["DeferralTime"]).tm_min == 7


@pytest.mark.parametrize(
    ("fields", "due"),
    [
        ("* * * * *", "2027-03-10 12:01"),
        ("1-30/7 5 * * *", "2027-03-11 05:07"),
        ("75 3 * * *", "2027-03-11 03:00"),
        ("0 12 * * *", "2027-03-11 12:00"),
        ("0 0 * * 7", "2027-03-14 00:00"),
        ("0 0 12 * 1", "2027-03-12 00:00"),
        ("0 0 20 * 1", "2027-03-15 00:00"),
        ("0 0 31 4,7 *", "2027-07-31 00:00"),
        ("0 0 29 2 *", "2028-02-29 00:00"),
        ("0 0 * * */2", "2027-03-11 00:00"),
    ],
)
def test_the_next_time_of_a_schedule(fields, due):
    job = ClassAd(dict(zip([field.attribute for field in cron.FIELDS], fields.split(), strict=True)))
    wednesday_noon = datetime(2027, 3, 10, 12).timestamp()
    assert cron.schedule_of(job).after(wednesday_noon) == datetime.fromisoformat(due).timestamp()


def test_a_date_that_never_comes_is_refused():
    with pytest.raises(cron.BadSchedule):
        cron.schedule_of(ClassAd({"CronDayOfMonth": "30", "CronMonth": "2"})).after(0)


def gaps(pool, outcome=Runs(days=1), **commands):  # noqa: B008
    jobs = pool.submit({"executable": "x", "queue": 4, **commands}, outcomes=[outcome])
    pool.advance(hours=1)
    return [round(job.attempts[0].started - jobs[0].attempts[0].started) for job in jobs]


@pytest.mark.parametrize(
    ("commands", "expected"),
    [
        ({"next_job_start_delay": 30}, [0, 30, 60, 90]),
        ({"next_job_start_delay": 30, "universe": "local"}, [0, 30, 60, 90]),
        ({"next_job_start_delay": 30, "universe": "scheduler"}, [0, 0, 0, 0]),
        ({"+NextJobStartDelay": "ProcId == 1 ? 9999 : 0"}, [0, 0, 600, 600]),
    ],
)
def test_a_job_delays_the_next_start(condor_pool, commands, expected):
    assert gaps(condor_pool, **commands) == expected


@pytest.mark.condor_pool(config="NUM_CPUS = 1")
def test_a_reused_claim_does_not_wait(condor_pool):
    assert gaps(condor_pool, Runs(seconds=1), next_job_start_delay=30) == [0, 1, 2, 3]


@pytest.mark.condor_pool(config="JOB_START_COUNT = 2\nJOB_START_DELAY = 10")
def test_the_site_starts_jobs_in_bursts(condor_pool):
    assert gaps(condor_pool) == [0, 0, 10, 10]
