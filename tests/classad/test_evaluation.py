"""What HTCondor's library cannot judge for us: the clock, compiled code, user maps and analysis of names."""

import pytest

from condorlet.classad import (
    ERROR,
    UNDEFINED,
    AbsTime,
    ClassAd,
    References,
    parse,
    parse_ads,
    references,
    set_user_maps,
    symmetric_match,
    values_read,
)


def test_every_clock_function_reads_the_time_it_is_handed():
    expr = parse(
        "{time(), CurrentTime, TARGET.CurrentTime, int(absTime()), formatTime() == formatTime(time())}"
    )
    assert expr.evaluate(ClassAd(), ClassAd(), now=86400.9) == [86400, 86400, 86400, 86400, True]
    assert parse("absTime(time(), 60)").evaluate(now=5) == AbsTime(5, 60)


def test_random_stays_in_its_range():
    assert {parse("random(3)").evaluate() for _ in range(300)} == {0, 1, 2}
    assert all(0 <= parse("random(0.5)").evaluate() < 0.5 for _ in range(50))


def test_a_match_follows_changes_to_the_ads_after_it_has_been_compiled():
    cluster, slot = parse_ads(
        "Requirements = TARGET.Memory >= RequestMemory\nRequestMemory = Starts == 0 ? 2048 : 8192\n"
        "Starts = 0\n\n"
        "Requirements = START\nSTART = RequestMemory < 9000\nMemory = 4096"
    )
    job = ClassAd(parent=cluster)
    assert all(symmetric_match(job, slot) for _ in range(50))
    assert job["Requirements"]._compiled_test is not None
    job["Starts"] = 1
    assert not symmetric_match(job, slot)
    job["RequestMemory"] = parse("Starts * 100")
    assert symmetric_match(job, slot)
    job["RequestMemory"] = parse("RequestMemory + 1")
    assert not symmetric_match(job, slot)
    assert not symmetric_match(ClassAd(), slot)


@pytest.fixture
def groups():
    set_user_maps({"Groups": "# user groups\n* alice physics,chemistry\n* /^(b.*)@lab$/i lab_\\1\n"})
    yield
    set_user_maps({})


@pytest.mark.parametrize(
    ("arguments", "value"),
    [
        ('"alice"', "physics,chemistry"),
        ('"alice", "CHEMISTRY"', "chemistry"),
        ('"alice", "art"', "physics"),
        ('"alice", undefined', "physics"),
        ('"Bob@LAB"', "lab_Bob"),
        ('"eve"', UNDEFINED),
        ('"eve", "art", "none"', "none"),
    ],
)
def test_user_map(groups, arguments, value):
    assert parse(f'userMap("groups", {arguments})').evaluate() == value


def test_references_follow_the_ads_own_expressions():
    [job] = parse_ads("Request = Base * MY.Tries + TARGET.Extra + Request\nBase = 1\nUnused = Other")
    assert references(parse("Memory >= Request"), job) == References(
        frozenset({"memory", "request", "base", "tries"}), frozenset({"memory", "extra"}), False, False
    )
    assert references(5, job) == References(frozenset(), frozenset(), False, False)


def test_references_reach_into_lists_and_nested_ads():
    job = ClassAd({"All": [ClassAd({"x": parse("TARGET.Deep")})]})
    assert references(parse('size(All) + TARGET["Named"]'), job).target == {"deep", "named"}


@pytest.mark.parametrize(
    ("text", "volatile", "opaque"),
    [
        ("Age > 5", True, False),
        ("TARGET.CurrentTime", True, False),
        ("random(2)", True, False),
        ("formatTime()", True, False),
        ("formatTime(5)", False, False),
        ('eval("x")', False, True),
        ("TARGET[name]", False, True),
        ("size(MY)", False, True),
        ("list[n]", False, False),
    ],
)
def test_references_say_when_names_are_not_the_whole_story(text, volatile, opaque):
    assert references(parse(text), ClassAd({"Age": parse("time() - QDate")}))[2:] == (volatile, opaque)


def test_values_read_lists_each_reference_as_spelt():
    job = ClassAd({"Request": parse("2 * 4"), "Holds": ClassAd({"Memory": 1}), "Bad": parse("1 / 0")})
    expr = parse("TARGET.memory >= Request && request > Holds.Memory && f(Nope, Bad, CurrentTime)")
    assert list(values_read(expr, job, ClassAd({"Memory": 4}), now=9).items()) == [
        ("TARGET.memory", 4),
        ("Request", 8),
        ("Holds.Memory", 1),
        ("Nope", UNDEFINED),
        ("Bad", ERROR),
        ("CurrentTime", 9),
    ]
