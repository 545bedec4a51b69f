"""Code compiled with one pair of ads at hand gives, for any other, what walking the tree gives."""

import itertools
import math
import random
import re
import tracemalloc

import pytest

from condorlet.classad import (
    ERROR,
    UNDEFINED,
    ClassAd,
    Expr,
    accepts,
    is_true,
    jit,
    parse,
    set_user_maps,
    symmetric_match,
)
from condorlet.classad.compiler import compile_expr
from condorlet.classad.evaluator import NO_TARGET, value_of
from condorlet.classad.limits import LIMIT_ERRORS, MAX_STEPS
from condorlet.classad.state import RANDOM_SOURCE, EvalState

USUAL = {
    "I": 3,
    "J": 2**53 + 1,
    "R": 2.5,
    "S": "Linux",
    "T": "LINUX",
    "Names": "bsd, Linux",
    "B": True,
    "Racks": [1, 3],
    "Devices": parse("{[I = 1], [I = 5; S = Alias]}"),
    "Size": parse("max({1024, (I + 1) * 1.25}) * 2"),
    "Twice": parse("ifThenElse(I > 0, Size / I, 0)"),
    "Fits": parse("MY.I > 0 && TARGET.I <= MY.J"),
    "Age": parse("time() - I"),
    "Alias": parse("S"),
}
OTHERS = [0, 1, -7, 2**63 - 1, -(2**63), 2**53, float(2**53), 0.0, -0.0, 1.0, 1e308, math.nan, math.inf]
OTHERS += [False, True, "linux", "Minix", "É", "é", "", "x" * 300, UNDEFINED, ERROR, [1], ClassAd({"I": 1})]
OTHERS += map(parse, ["TARGET.I + 1", "B", "Absent", "I / 0", "!Fits", 'strcat(S, "")', "eval(S)"])

# In a form, N is a number, S a string, B a test, and X any of them.
LEAVES = {
    "N": ["@I", "@J", "@R", "@Size", "@Twice", "@Age", "@Absent", "@CurrentTime", "3", "0", "-1", "2.5"],
    "S": ["@S", "@T", "@Alias", "@Names", "@Absent", '"linux"', '"Minix"', '"é"'],
    "B": ["@B", "@Fits", "@Absent", "true", "false", "undefined"],
}
FORMS = {
    "N": "N + N; N - N + N; N * N; N / N; N * N / N; N % N * N; -N; N & N; max({N, N}); pow(N, 2) + N; "
    "size(S); B ? N : N; ifThenElse(B, N, N); N ?: N; time(); "
    "countMatches(B, TARGET.Devices); Racks[N]; max({time(), N}); size(TARGET)",
    "S": "strcat(S, N); toLower(S); string(X); B ? S : S; S ?: S",
    "B": "N < N; N <= N; N > N; N >= N; N == N; N != N; N < N < N; S == S; S != S; S < S; X =?= X; X =!= X; "
    "X =?= undefined; S =?= S; B == B; !B; B && B; B || B; B && B && B; B || B || B; B ? B : B; B ?: B; "
    "isUndefined(X); stringListMember(S, S); regexp(S, S); member(N, {1, 3, N}); isString(X); error; "
    "member(N, Racks)",
}


@pytest.fixture(autouse=True)
def no_compiled_code_is_discarded(caplog):
    yield
    assert not caplog.get_records("call")


def written(chance, kind, depth):
    if kind == "X" or chance.random() < 0.05:
        kind = chance.choice("NSB")
    if depth <= 0:
        return chance.choice(LEAVES[kind]).replace("@", chance.choice(["", "MY.", "TARGET."]))
    form = chance.choice(FORMS[kind].split("; "))
    parts = re.sub(r"\b[NSBX]\b", lambda hole: written(chance, hole[0], depth - chance.randint(1, 2)), form)
    return f"({parts})"


def changed(chance):
    ad = ClassAd(USUAL)
    for _ in range(chance.choice([0, 1, 1, 2])):
        ad = ClassAd(parent=ad)
    for name in chance.sample([*USUAL, "Absent", "CurrentTime"], chance.choice([0, 1, 2, 4])):
        if chance.random() < 0.25:
            ad.discard(name)
        else:
            ad[name] = chance.choice(OTHERS)
    return ClassAd({"Inner": ad, "Absent": 7}).evaluate("Inner") if chance.random() < 0.05 else ad


def by_the_tree(expr, my, target, now=0):
    careful = EvalState(now)
    careful.restart_with_full_limits()
    return value_of(expr, "", my, target, careful)


@pytest.mark.parametrize("seed", range(4))
def test_compiled_code_gives_what_the_tree_gives_or_falls_back_whatever_is_in_the_ads(seed, monkeypatch):
    chance, answered = random.Random(seed), []
    ads = [changed(chance) for _ in range(200)]
    for _ in range(150):
        text = written(chance, chance.choice("BBBNS"), chance.randint(1, 4))
        # Often one name comes many times, and the room for attributes in line ends part of the way through.
        expr = parse(re.sub(r"(MY\.|TARGET\.)?\b[A-Z]\w*", "Size", text) if chance.random() < 0.3 else text)
        room = chance.choice([300, expr.size + chance.randrange(40)])
        monkeypatch.setattr("condorlet.classad.compiler._MAX_SIZE", room)
        for only_if_true in (False, True):
            code = compile_expr(expr, *chance.sample(ads, 2), jit.count_use, only_if_true=only_if_true)
            for now in range(20 if code else 0):
                my, target = chance.choice(ads), chance.choice(ads) if now else None
                try:
                    value = code(my, target or NO_TARGET, now + 0.5, MAX_STEPS)
                except LIMIT_ERRORS:
                    answered.append(False)
                    continue
                answered.append(True)
                expected = by_the_tree(expr, my, target, now + 0.5)
                if only_if_true:
                    value, expected = value is True, is_true(expected)
                assert repr(value) == repr(expected), (expr, my, target)
    assert sum(answered) > len(answered) / 2


def test_evaluate_and_accepts_give_what_the_tree_gives_before_and_after_compiling():
    chance = random.Random(9)
    for _ in range(60):
        expr = parse(written(chance, "B", 3))
        for now in range(40):
            my, target = changed(chance), changed(chance)
            my["Requirements"] = expr
            expected = by_the_tree(expr, my, target, now)
            assert accepts(my, target, now) is is_true(expected), (expr, my, target)
            assert repr(expr.evaluate(my, target, now)) == repr(expected), (expr, my, target)


def warm(expr, my=None, target=None):
    for _ in range(30):
        expr.evaluate(my, target)
    return expr


def test_a_request_is_worked_out_afresh_when_what_it_reads_changes():
    job = ClassAd({"Request": parse("1024 * pow(2, Starts)"), "Starts": 0})
    slot = ClassAd({"Memory": 4096})
    expr = warm(parse("TARGET.Memory > 0 && TARGET.Memory >= Request"), job, slot)
    answers = []
    for job["Starts"] in (0, 2, 3, 2, 2.5, "many"):
        answers.append(expr.evaluate(job, slot))
    assert answers == [True, True, False, True, False, ERROR]


def test_a_memoized_call_tells_apart_values_that_python_takes_for_equal():
    ads = [ClassAd({"A": value}) for value in (1, 1.0, True, 0, 0.0, -0.0, False)]
    expr = warm(parse('strcat(A, "")'), ads[0])
    texts = [expr.evaluate(ad) for ad in ads]
    assert texts == [by_the_tree(expr, ad, None) for ad in ads]
    assert len(set(texts)) == len(ads)


@pytest.mark.parametrize("terms", range(1, 40, 6))
def test_a_large_attribute_may_be_named_many_times(terms):
    ad = ClassAd({"I": 3, "Need": parse(" + ".join(f"ifThenElse(I > {n}, 1, 0)" for n in range(terms)))})
    # The text differs each time, since the parser would share one tree, and so its code.
    expr = parse("max({Need, Need / 2}) + time() + min({Need, 9, Need}) + Need" + f" + 0 * {terms}")
    assert {expr.evaluate(ad, now=0) for _ in range(40)} == {3 * min(terms, 3)}
    assert expr._compiled


@pytest.mark.parametrize("slot", ["_compiled", "_compiled_test"])
def test_faulty_code_is_reported_once_and_costs_only_speed(slot, caplog):
    expr = parse(f"{slot} is undefined")
    ad = ClassAd({"Requirements": expr})
    setattr(expr, slot, lambda *_: 1 / 0)
    assert all(accepts(ad, ad) and expr.evaluate(ad) for _ in range(30))
    assert [record.exc_info[0] for record in caplog.records] == [ZeroDivisionError]
    caplog.clear()


def test_the_memoized_results_have_one_bound():
    ad = ClassAd({"Short": "x", "Long": "x" * 2000})
    exprs = [parse(f"strcat({name}, CurrentTime, {n})") for name in ("Short", "Long") for n in range(100)]

    def held_after(moments):
        for now, expr in itertools.product(moments, exprs):
            expr.evaluate(ad, now=now)
        return tracemalloc.get_traced_memory()[0]

    held_after(range(20))
    tracemalloc.start()
    try:
        assert held_after(range(20, 220)) < 4e6
    finally:
        tracemalloc.stop()


def test_a_memoized_call_tells_a_bare_name_from_mine():
    expr = parse("max({Cpus, MY.Cpus ?: 9})")
    assert warm(expr, ClassAd({"Cpus": 1})).evaluate(ClassAd(), ClassAd({"Cpus": 2})) == 9


def test_what_depends_on_more_than_the_ads_is_never_remembered():
    clock, day = warm(parse("max({time(), 0})")), warm(parse("int(absTime()) + 0"))
    group = warm(parse('toUpper(userMap("groups", "ann"))'))
    assert (clock.evaluate(now=5), day.evaluate(now=5)) == (5, 5)
    set_user_maps({"groups": "* ann physics"})
    try:
        assert group.evaluate() == "PHYSICS"
    finally:
        set_user_maps({})


def test_each_random_number_is_drawn_once():
    expr = warm(parse("random(1000) + 0"))
    token = RANDOM_SOURCE.set(random.Random(1))
    try:
        drawn = [expr.evaluate() for _ in range(20)]
    finally:
        RANDOM_SOURCE.reset(token)
    twin = random.Random(1)
    assert drawn == [twin.randrange(1000) for _ in range(20)]


@pytest.mark.parametrize(
    ("step", "levels"), [("@ + @", 17), ("max({@, @, @})", 11), ("@ + @ + @ + @ + @ + @", 7), ("@ + 1", 300)]
)
def test_what_is_too_much_for_the_evaluator_is_an_error_though_each_part_is_compiled(step, levels):
    ad = ClassAd({"Level0": 1})
    ad.update({f"Level{n + 1}": parse(step.replace("@", f"Level{n}")) for n in range(levels)})
    for n in range(levels):
        ad[f"Level{n + 1}"]._compiled = compile_expr(ad[f"Level{n + 1}"], ad, NO_TARGET, jit.count_use)
    assert ad.evaluate(f"Level{levels}") is ERROR


@pytest.mark.parametrize(
    "form",
    [
        "@ + I",
        "I % 2 * -@",
        "@ ?: I",
        "I ?: @",
        "!@",
        "@ ? I : R",
        "B ? I : @",
        "@ == S",
        "@ =?= I",
        "@ || B",
    ],
)
def test_an_expression_of_any_depth_is_compiled_or_does_without(form):
    ad = ClassAd(USUAL)
    expr = parse("I")
    for _ in range(25):
        # Put together without brackets, which would count towards the depth.
        outer = parse(form.replace("@", "Inner"))
        expr = substituted(outer, expr)
        assert repr(warm(expr, ad).evaluate(ad)) == repr(by_the_tree(expr, ad, None))


def substituted(node, inner):
    if isinstance(node, tuple):
        return tuple(substituted(each, inner) for each in node)
    if not isinstance(node, Expr):
        return node
    kind, fields = node.__reduce__()
    return inner if node == parse("Inner") else kind(*substituted(fields, inner))


def test_many_kinds_of_job_and_slot_match_without_the_general_evaluator(monkeypatch):
    starts = [
        'stringListMember(Owner, "ann, bob")',
        "Project =?= undefined || time() - Booted > 15 * 60",
        "true",
    ]
    requests = [
        "1024",
        "8192.5",
        "1024 * pow(2, Starts)",
        "ifThenElse(Used =!= undefined, Used * 3 / 2, 100)",
    ]
    wishes = ['regexp("^node[01]$", Machine)', "TARGET.Fast || Memory > 2 * Request", 'Machine != "NODE1"']
    wishes += ["countMatches(Fast, TARGET.Devices) > 0", "member(Starts, TARGET.Racks)"]
    slots = [
        ClassAd({"Requirements": parse("START && Request <= Memory"), "START": parse(start), "Memory": 4096})
        for start in starts
    ]
    for number, slot in enumerate(slots):
        slot.update(
            {"Machine": f"node{number}", "Booted": 0, "Racks": [number], "Devices": parse("{[Fast = 1]}")}
        )
    jobs = [
        ClassAd({"Requirements": parse(wish), "Request": parse(request), "Starts": 1, "Owner": "ann"} | more)
        for wish in wishes
        for request in requests
        for more in ({}, {"Used": parse("(Starts + 1023) / 1024"), "Project": "optics"})
    ]
    rank = parse("TARGET.Memory / 1024 - 10 * ((Machine == MY.LastMachine) ?: 0)")

    def judged():
        return [(symmetric_match(job, slot), rank.evaluate(job, slot)) for job in jobs for slot in slots]

    first, *_ = [judged() for _ in range(20)]
    assert {fits for fits, _ in first} == {True, False}
    monkeypatch.delattr(jit, "interpret")
    assert judged() == first


def test_expressions_that_differ_in_literals_and_names_share_code():
    ad = ClassAd({"A": 5, "B": "x"})
    first, second = (
        compile_expr(parse(text), ad, ad, jit.count_use)
        for text in ('A > 1 && B == "x"', 'a > 9 && b == "yy"')
    )
    assert first.__code__ == second.__code__
    assert (first(ad, ad, 0, MAX_STEPS), second(ad, ad, 0, MAX_STEPS)) == (True, False)


def test_the_reference_never_uses_compiled_code():
    inner = parse("41 + 1 + 0")
    inner._compiled = inner._compiled_test = lambda *_: "wrong"
    ad = ClassAd({"Inner": inner})
    try:
        assert {by_the_tree(expr, ad, None) for expr in (inner, parse("Inner")) * 20} == {42}
    finally:
        inner._compiled = inner._compiled_test = None


def test_no_text_of_the_users_reaches_the_generated_source():
    ad = ClassAd({"secret {0}": "secret'\n"})
    test = compile_expr(
        parse('\'secret {0}\' == "SECRET\'\n" && 12345 > size("secret")'), ad, ad, jit.count_use
    )
    assert test(ad, ad, 0, MAX_STEPS) is True
    code = test.__code__
    text = repr((code.co_consts, code.co_names, code.co_freevars, code.co_varnames)).lower()
    assert "secret" not in text
    assert "12345" not in text
