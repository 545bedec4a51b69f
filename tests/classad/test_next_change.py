"""When a policy's value can next change."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from condorlet.classad import ClassAd, next_change, parse, parse_ads
from condorlet.classad.operators import truth

NOW = 1000
WINDOW = 150
[JOB] = parse_ads(
    "JobStatus = 1\nEntered = 990\nTries = 3\nHalf = 0.5\n"
    "Age = time() - Entered\nLate = Age > 40\nLoop = Loop + time()"
)
[SLOT] = parse_ads("Since = 1020\nIdle = CurrentTime - Since\nPatience = TARGET.Tries * 10")


@pytest.mark.parametrize(
    ("text", "when"),
    [
        ("JobStatus == 5 && time() - Entered > 60", math.inf),
        ("time() - Entered > 60 && JobStatus == 5", math.inf),
        ("JobStatus == 1 && time() - Entered > 60", 1051),
        ("CurrentTime - Entered >= 72 * 3600", 990 + 72 * 3600),
        ("Age / 3600 > 2", 990 + 3 * 3600),
        ("Age / 3600.0 > 2", 990 + 7201),
        ("Age > 60 * pow(2, Tries)", 1471),
        ("Age > 5", math.inf),
        ("Age == 20", 1010),
        ("Age == 10", 1001),
        ("Age > 100 && Age > 200", 1191),
        ("Age > 100 && Age < 50", math.inf),
        ("time() - Missing > 60", math.inf),
        ("Idle > TARGET.Patience", 1051),
        ("ifThenElse(Late, Missing, false)", 1031),
        ("Age > 100 && 500.0 / Age < 0.1", 5991),
        ("min({Age, 500}) > 600", math.inf),
        ("int(Age / 60.0) >= 2", 1110),
        ("10 / (Idle * 0.0) < 22", 1020),
        ("Loop > 5", math.inf),
        ("Late && random(2) == 0", 1031),
        ('eval("JobStatus") == 1', math.inf),
        ("time() % 60 == 0", None),
        ("random(2) == 0", None),
        ('formatTime(time(), "%H") == "03"', None),
        ('eval("time()") > 2000', None),
    ],
)
def test_policies(text, when):
    assert next_change(parse(text), JOB, SLOT, NOW + 0.7) == when


def test_a_plain_value_never_changes():
    assert next_change(True, ClassAd(), None, NOW) == math.inf


def number(random, depth, wild):
    """Text for a number that moves with the clock."""
    steady = random.choice(
        [
            "1",
            "2",
            "3",
            "7",
            "-2",
            "-5",
            "10",
            "30",
            "0",
            "0.0",
            "2.5",
            "-0.25",
            "Tries",
            "Half",
            "true",
            "Missing",
            "TARGET.Patience",
        ]
    )
    if depth == 0:
        return random.choice(
            ["Age", "Idle", "(time() - 1030)", "(1050 - CurrentTime)", "MY.Age", "TARGET.Idle"]
        )
    inner = number(random, depth - 1, wild)
    shapes = [
        "({0} + {1})",
        "({0} - {1})",
        "({1} - {0})",
        "({0} * {1})",
        "({1} * {0})",
        "({0} / {1})",
        "-{0}",
    ]
    shapes += ["(Late ? {0} : {1})", "({0} ?: {1})"]
    if wild:
        shapes += [
            "({1} / {0})",
            "({0} + {2})",
            "({0} - {2})",
            "({0} * {2})",
            "({0} % 7)",
            "round({0})",
            "int({0})",
        ]
        shapes += [
            "min({{{0}, {1}}})",
            "max({{{0}, {2}}})",
            "real({0})",
            "({0} * 400000000000000000)",
            "{{{0}}}[0]",
        ]
    return random.choice(shapes).format(inner, steady, number(random, 0, wild))


def condition(random, depth, wild):
    if depth == 0:
        moving = number(random, random.randrange(4), wild)
        bound = random.choice(
            [str(random.randint(-60, 120)), "20.5", "Tries", "Missing", '"text"'][: random.choice([1, 5])]
        )
        if wild and random.randrange(3) == 0:
            bound = number(random, 1, wild)
        operator = random.choice(["<", "<=", ">", ">=", "==", "!=", "=?=", "=!="])
        return random.choice([f"{moving} {operator} {bound}", f"{bound} {operator} {moving}", moving])
    parts = [condition(random, random.randrange(depth), wild) for _ in range(3)]
    shapes = [
        "({} && {})",
        "({} || {})",
        "!({})",
        "({} ? {} : {})",
        "ifThenElse({}, {}, {})",
        "(Missing || {})",
    ]
    return random.choice([*shapes, "(JobStatus == 5 && {})", "isUndefined({})"]).format(*parts)


def first_change(expr):
    before = truth(expr.evaluate(JOB, SLOT, NOW))
    seconds = range(NOW + 1, NOW + WINDOW)
    return next((at for at in seconds if truth(expr.evaluate(JOB, SLOT, at)) is not before), NOW + WINDOW)


seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


@seeded
@given(st.randoms(use_true_random=True))
def test_it_is_exact_for_the_forms_that_policies_use(random):
    expr = parse(condition(random, random.randrange(3), wild=False))
    when = next_change(expr, JOB, SLOT, NOW)
    assert when is not None, expr
    assert min(when, NOW + WINDOW) == first_change(expr), expr
    if when < math.inf:
        assert truth(expr.evaluate(JOB, SLOT, when - 1)) is not truth(expr.evaluate(JOB, SLOT, when)), expr


@seeded
@given(st.randoms(use_true_random=True))
def test_it_is_never_late_for_any_form(random):
    expr = parse(condition(random, random.randrange(3), wild=True))
    when = next_change(expr, JOB, SLOT, NOW)
    assert when is None or NOW < min(when, NOW + WINDOW) <= first_change(expr), expr
