"""The pool keeps its promises under chaos, and the harness notices when a planted bug breaks one."""

import itertools
from collections import Counter

import pytest

from condorlet.lang.codes import JobStatus
from condorlet.model.outcomes import Exit, Runs
from condorlet.proto.schedd_pb2 import JobEvent
from condorlet.schedd.queue.lifecycle import TRANSITIONS
from condorlet.schedd.state.store import Store
from condorlet.schedd.userlog import writer
from condorlet.schedd.userlog.entries import LogEntries
from condorlet.startd.node import Node
from condorlet.startd.slots.slot import Slot
from support.chaos import Chaos
from support.chaos.checks import Broken
from support.chaos.workload import Site

BATCH = 25


@pytest.mark.parametrize("first", range(0, 250, BATCH))
def test_short_runs_keep_every_promise(first):
    for seed in range(first, first + BATCH):
        Chaos(seed, small=True).run()


def test_long_runs_keep_every_promise_and_meet_every_fault():
    met = sum((Chaos(seed).run().met for seed in range(30)), Counter())
    messages = itertools.product(
        ("request", "reply"), ("dropped", "reset", "delayed", "repeated", "partitioned")
    )
    crashes = [f"{daemon} crashes at rest" for daemon in ("collector", "negotiator", "schedd", "node")]
    assert {*map(" ".join, messages), *crashes} <= set(met)
    events = ("held", "removed", "suspended", "checkpointed", "lost", "reconnected", "terminated")
    assert {f"job {event}" for event in (*events, "evicted for StartdPreemptingClaimRank")} <= set(met)


class OneCrash(Chaos):
    """A job that is retried once, on a sound network, with a crash at the nth commit point."""

    def __init__(self, nth):
        super().__init__(seed=nth)
        self.site = Site(1, "NUM_CPUS = 1\nMEMORY = 2048", {"Cpus": 1, "Memory": 2048}, 1)
        self.nth, self.points = nth, itertools.count()

    def strikes(self):
        return next(self.points) == self.nth

    def play(self):
        self.queue("max_retries = 1", [Exit(1), Runs(seconds=1)], 1, "ann")

    def heal_and_drain(self):
        super().heal_and_drain()
        assert [ad["ExitCode"] for ad in self.pool.history()] == [0]


def test_a_job_ends_once_whichever_commit_point_a_crash_comes_at():
    met = Counter()
    for nth in itertools.count():
        run = OneCrash(nth).run()
        if next(run.points) <= nth:
            break
        met += run.met
    places = ("before a commit", "after a commit", "in the user log", "after the user log")
    assert {f"schedd crashes {place}" for place in places} <= set(met)
    assert {"negotiator crashes before a commit", "negotiator crashes after a commit"} <= set(met)


def test_a_pool_that_never_comes_to_rest_fails_and_does_not_hang(monkeypatch):
    class Endless(OneCrash):
        def play(self):
            self.queue("on_exit_remove = false", [Exit(1)], 1, "ann")

    monkeypatch.setattr("support.chaos._LONGEST_TRACE", 500)
    with pytest.raises(Broken, match="never comes to rest"):
        Endless(-1).run()


def ignore_leases(monkeypatch):
    monkeypatch.setattr(Node, "expire", lambda *_: None)


def store_each_change_one_commit_late(monkeypatch):
    commit = Store.commit

    def late(store, *arguments):
        if earlier := getattr(store, "held_back", None):
            commit(store, *earlier)
        store.held_back = arguments

    monkeypatch.setattr(Store, "commit", late)


def append_again_after_a_crash(monkeypatch):
    monkeypatch.setattr(writer, "_unwritten", lambda path, entry: entry.text)


def carve_without_subtracting(monkeypatch):
    for name in ("take", "give_back"):
        monkeypatch.setattr(Slot, name, lambda *_: None)


def record_the_end_twice(monkeypatch):
    publish = LogEntries.event

    def twice(queue, job, event, logged=True):
        publish(queue, job, event, logged=logged)
        if event.kind == event.TERMINATED:
            publish(queue, job, event, logged=False)

    monkeypatch.setattr(LogEntries, "event", twice)


def leave_a_lost_job_running(monkeypatch):
    monkeypatch.setitem(TRANSITIONS, JobEvent.LOST, {status: status for status in JobStatus})


def raise_in_a_daemon(monkeypatch):
    monkeypatch.setattr(Node, "slot_measured", lambda node: node.no_such_thing)


@pytest.mark.parametrize(
    ("plant", "symptom"),
    [
        (ignore_leases, "attempts overlap|over the concurrency limit"),
        (store_each_change_one_commit_late, "acknowledged job .* is lost"),
        (append_again_after_a_crash, "user log"),
        (carve_without_subtracting, "overcommitted"),
        (record_the_end_twice, "not one final event in its record"),
        (leave_a_lost_job_running, "does not drain"),
        (raise_in_a_daemon, "no_such_thing"),
    ],
)
def test_a_planted_bug_is_caught_and_its_seed_replays_exactly(monkeypatch, consistent_schedd, plant, symptom):
    plant(monkeypatch)
    with pytest.raises(Broken, match=symptom) as first:
        for seed in range(200):
            (chaos := Chaos(seed)).run()
    assert f"benchmarks/chaos.py {seed} " in str(first.value)
    with pytest.raises(Broken) as second:
        (again := Chaos(seed)).run()
    assert (again.trace, str(second.value)) == (chaos.trace, str(first.value))
    consistent_schedd.clear()  # some of the bugs spoil the schedd's state, as they are meant to
