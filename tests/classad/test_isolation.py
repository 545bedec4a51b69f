"""What one ad holds never changes another's values, and a cluster of runaways is still cheap."""

import itertools
import time
from collections import OrderedDict

import pytest

from condorlet.classad import ERROR, UNDEFINED, ClassAd, evaluator, next_change, parse
from condorlet.classad.functions import search
from condorlet.classad.limits import SEARCH_SECONDS
from support.classad.oracle import plain

RUNAWAY = "^(a|aa)+$"
MATCHES = parse("regexp(Pattern, Name)")


@pytest.fixture
def timeouts(monkeypatch):
    """The time allowed to each search made. One whose subject ends in "!" uses it up, on a fake clock."""
    allowed, clock, real = [], [0.0], search._compile

    class Timed:
        def __init__(self, *arguments):
            self._real = real(*arguments)
            self.pattern, self.flags = self._real.pattern, self._real.flags

        def search(self, subject, start, timeout, **options):
            allowed.append(timeout)
            if subject.endswith(b"!"):
                clock[0] += timeout
                raise TimeoutError
            if subject == b"on a busy machine" and timeout < 3 * allowed[0]:
                clock[0] += timeout / 4
                raise TimeoutError
            return self._real.search(subject, start, **options)

    monkeypatch.setattr(search, "_compile", Timed)
    monkeypatch.setattr(search, "_patterns", search._Patterns())
    monkeypatch.setattr(search, "_timed_out", OrderedDict())
    monkeypatch.setattr(time, "thread_time", lambda: clock[0])
    return allowed


def matches(pattern, name):
    return evaluator.interpret(
        MATCHES, "", ClassAd({"Pattern": pattern, "Name": name}), None, evaluator.EvalState(0)
    )


def test_a_search_gets_the_same_time_whatever_other_jobs_have_searched(timeouts):
    assert (matches(RUNAWAY, "aaa"), matches("^b", "aaa")) == (True, False)
    before = timeouts.copy()
    for job in range(30):
        assert matches(RUNAWAY, f"{job}!") is matches(f"{RUNAWAY}|{job}", "a!") is ERROR
    assert (matches(RUNAWAY, "aaa"), matches("^b", "aaa")) == (True, False)
    assert timeouts[-2:] == before


def test_a_cluster_makes_each_runaway_search_once_and_briefly(timeouts):
    for _, job in itertools.product(range(2), range(5000)):
        assert matches(RUNAWAY, f"{job}!") is ERROR
    assert len(timeouts) == 5000
    assert max(timeouts) < 1.1 * SEARCH_SECONDS


def test_the_work_of_other_threads_and_processes_does_not_end_a_search(timeouts):
    assert matches("busy", "on a busy machine") is True


@pytest.mark.parametrize(
    "call", ["regexp(P, S)", "regexpMember(P, {S})", 'regexpMember(P, {S, "a"})', 'replace(P, S, "")']
)
def test_a_runaway_search_fails_its_own_call_as_in_htcondor(oracle, call):
    ad = f'[ P = "{RUNAWAY}"; S = "{"a" * 60}!" ]'
    text = f"{{{call}, 1}}"
    assert plain(parse(text).evaluate(parse(ad).evaluate())) == oracle.ask("value", text, ad, "[]")


def test_a_search_of_a_long_text_gets_longer():
    assert matches("(a|b)*c$", "ab" * 50_000 + "c") is True


def test_a_value_does_not_depend_on_which_patterns_others_have_compiled(timeouts):
    ad = ClassAd({"Patterns": [f"[{'x' * 15_000}{n}]" for n in range(8)]})
    expr = parse(" || ".join(f'regexp(Patterns[{n}], "y")' for n in range(8)))
    first = expr.evaluate(ad)
    assert [matches(pattern, "y") for pattern in ad["Patterns"]] == [False] * 8
    assert first is expr.evaluate(ad) is ERROR


def doubling(levels, last):
    return ClassAd(
        {f"Twice{n}": parse(f"Twice{n + 1} + Twice{n + 1}") for n in range(levels)}
        | {f"Twice{levels}": parse(last)}
    )


def test_one_jobs_runaway_does_not_limit_an_expression_that_others_share():
    start, large = parse("TARGET.Twice0 > 0"), doubling(13, "1")
    assert start.evaluate(None, large) is True
    assert start.evaluate(None, doubling(40, "1")) is ERROR
    assert start.evaluate(None, large) is True


@pytest.mark.parametrize("last", ["ProcId + time()", "random(2)", "Twice0"])
def test_an_exponential_expression_is_cheap_for_every_job_of_a_cluster(monkeypatch, last):
    cluster = doubling(40, last)
    calls, real = [], evaluator.bare_name
    monkeypatch.setattr(evaluator, "bare_name", lambda *where: calls.append(1) or real(*where))
    for proc in range(3):
        assert ClassAd({"ProcId": proc}, cluster).evaluate("Twice0") is ERROR
    assert len(calls) < 3 * 5000


def test_an_attribute_that_is_read_twice_may_have_two_values():
    ad = doubling(13, "1")
    ad.update({"Draw": parse("random(1.0)"), "Ping": parse("Pong ?: 1"), "Pong": parse("Ping ?: 2")})
    ad.update({"Loop": parse("Loop"), "Late": parse("time() > 50")})
    assert parse("{Twice0, Draw == Draw, Ping, Pong, Loop}").evaluate(ad) == [8192, False, 2, 1, UNDEFINED]
    assert next_change(parse("Twice0 > 0 && {Late}[0]"), ad, None, 0) is None
