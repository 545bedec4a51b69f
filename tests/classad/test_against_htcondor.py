"""Our engine and HTCondor's own library, given the same input."""

import contextlib
import json

import pytest
from hypothesis import given, settings

from condorlet import HTCONDOR_VERSION
from condorlet.classad import (
    ClassAd,
    ParseError,
    format_json,
    format_new,
    format_old,
    parse_ads,
    symmetric_match,
    unparse,
)
from condorlet.classad.compiler import compile_expr
from condorlet.classad.evaluator import NO_TARGET, value_of
from condorlet.classad.limits import LIMIT_ERRORS, MAX_STEPS
from condorlet.classad.parser import parse_new
from condorlet.classad.printer import NEW
from condorlet.classad.state import EvalState
from support.classad_expressions import FUNCTIONS, MY, OPERATORS, TARGET, generators
from support.classad_oracle import NO_ANSWER, plain

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)
[my], [target] = parse_ads(MY), parse_ads(TARGET)


def ours(text):
    return plain(parse_new(text).evaluate(my, target))


def agree(oracle, text):
    assert ours(text) == oracle.ask("value", text, MY, TARGET), text


def test_the_oracle_is_of_the_version_we_follow(oracle):
    *_, version = oracle.ask("origin")
    assert version.split(".")[:2] == HTCONDOR_VERSION.split(".")[:2]


@seeded
@given(generators())
def test_expressions_have_the_same_value(oracle, generator):
    for depth in (0, 1, 2, 3, 4) * 10:
        agree(oracle, generator.any(depth))


@seeded
@given(generators())
def test_every_function_gives_the_same_value(oracle, generator):
    for function in FUNCTIONS:
        agree(oracle, generator.call(1, function))


@pytest.mark.parametrize("operator", sorted(set(OPERATORS)))
def test_an_operator_treats_every_pair_of_types_the_same(oracle, operator):
    values = [
        "0",
        "7",
        "-2",
        "9223372036854775807",
        "0.0",
        "-2.5",
        "true",
        "false",
        '"a"',
        '"A"',
        "undefined",
        "error",
        "l",
        "n",
    ]
    for left in values:
        agree(oracle, "{" + ", ".join(f"{left} {operator} {right}" for right in values) + "}")


@seeded
@given(generators())
def test_compiled_code_gives_what_the_tree_gives_even_for_other_ads(generator):
    child = ClassAd({"i": 4.5, "both": parse_new("t + 1")}, parent=my)
    child.discard("e")
    for text in [generator.any(3) for _ in range(12)]:
        if any(name in text for name in ("loop", "ping", "pong")):
            continue
        expr = parse_new(text)
        code = compile_expr(expr, my, target)
        for sides in ((my, target), (target, my), (child, target), (ClassAd(parent=child), None)):
            careful = EvalState(0)
            careful.restart_with_full_limits()
            expected = plain(value_of(expr, "", *sides, careful))
            with contextlib.suppress(*LIMIT_ERRORS):
                assert not code or plain(code(sides[0], sides[1] or NO_TARGET, 0, MAX_STEPS)) == expected, (
                    text
                )


@seeded
@given(generators())
def test_ads_print_the_same_in_each_form_and_each_reads_the_others(oracle, generator):
    for _ in range(8):
        expr = generator.any(3)
        # HTCondor reformats the first as it parses, and cannot read back its old form of the second.
        if 'Time("' in expr or r'\\"' in expr:
            continue
        text = f"[ a = {expr}; b = {generator.scalar()} ]"
        [ad] = parse_ads(text)
        theirs = oracle.ask("forms", text)
        assert format_old(ad) == theirs["old"]
        assert format_new(ad) == theirs["new"] + "\n"
        assert format_json(ad) == theirs["json"]
        assert NEW.text(parse_ads(theirs["new"])[0]) == theirs["new"]
        assert json.loads(format_json(parse_ads(theirs["json"])[0])) == json.loads(theirs["json"])
        assert format_old(parse_ads(theirs["old"])[0]) == theirs["old"]


@pytest.mark.parametrize(
    "text",
    [r'"a\b"', r'"a\\b"', r'"C:\"', r'"a\\"', r'"say \"hi\""', r'"a\\"b"', r'regexp("\d+\.x", y)', '"é"'],
)
def test_old_dialect_strings_keep_their_backslashes(oracle, text):
    assert unparse(parse_ads(f"A = {text}")[0]["A"]) == text.replace(", ", ",")
    assert NEW.text(parse_ads(f"A = {text}")[0]) == oracle.ask("read", f"A = {text}", "Old")


@seeded
@given(generators())
def test_matches_agree(oracle, generator):
    for _ in range(5):
        first = MY.replace("[", f"[ Requirements = ({generator.any(2)}) =!= error;", 1)
        second = TARGET.replace("[", f"[ Requirements = ({generator.any(1)}) ?: t > 5;", 1)
        assert symmetric_match(*parse_ads(first + second)) == oracle.ask("match", first, second), (
            first,
            second,
        )


@pytest.mark.parametrize(
    "text", ["1K", "2.5G", "4GB", "1.", "1e", "09 + 1", "0x10 + 1", "{1,}", "1 2", "a.", "f(,)"]
)
def test_both_refuse(oracle, text):
    assert oracle.ask("value", text, MY, TARGET) == NO_ANSWER
    with pytest.raises(ParseError):
        parse_new(text)


@pytest.mark.parametrize(
    "text",
    [
        "unparse(nowhere)",
        "unresolved(nowhere)",
        'regexp("(", "a")',
        "f(1)",
        "time(1)",
        'regexpMember("(", {"a"})',
        'stringList_regexpMember("(", "a")',
        'unresolved(far, "(")',
    ],
)
def test_what_is_missing_or_malformed_gives_the_same_value(oracle, text):
    agree(oracle, text)


def test_a_jobs_gpu_constraint_is_asked_of_each_of_the_slots_gpus(oracle):
    job = "[ RequireGPUs = Capability >= Least; Least = 7.5 ]"
    slot = "[ AvailableGPUs = {G1, G2}; G1 = [ Capability = 8.0 ]; G2 = [ Capability = 7.0 ] ]"
    for text in (
        "countMatches(MY.RequireGPUs, TARGET.AvailableGPUs)",
        "countMatches(RequireGPUs, AvailableGPUs)",
    ):
        assert (
            plain(parse_new(text).evaluate(*parse_ads(job + slot)))
            == oracle.ask("value", text, job, slot)
            == "1"
        )


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("string({1 + 1})", '"{ 2 }"'),
        ("unparse(l)", '"{ 1,2,3 }"'),
        ("nowhere ?: !b", "false"),
        (".i", "3"),
        ('relTime(strcat("1:", "05"))', "real 65.0"),
        ('absTime(strcat("2020", "-01-02"))', "absTime 1577923200"),
        ("relTime(100000) * 100000", "relTime 10000000000.0"),
        ("random(0)", "error"),
        ('split("a b").x', ["error", "error"]),
        ('unresolved(far, "x*")', "true"),
        ("evalInEachContext(a, ads)", ["1", "2", "undefined"]),
    ],
)
def test_deliberate_differences(oracle, text, value):
    assert ours(text) == value
    assert oracle.ask("value", text, MY, TARGET) != value
