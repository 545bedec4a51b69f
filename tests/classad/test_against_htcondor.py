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
from condorlet.classad.jit import count_use
from condorlet.classad.limits import LIMIT_ERRORS, MAX_STEPS
from condorlet.classad.parser import parse_new
from condorlet.classad.printer import NEW
from condorlet.classad.state import EvalState
from support.classad.expressions import FUNCTIONS, MY, OPERATORS, TARGET, generators
from support.classad.oracle import NO_ANSWER, plain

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
        code = compile_expr(expr, my, target, count_use)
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
    "text",
    [
        "1K",
        "2.5G",
        "4GB",
        "1.",
        "1e",
        "09 + 1",
        "0x10 + 1",
        "{1,}",
        "1 2",
        "a.",
        "f(,)",
        "x ?: !y",
        "x ?: -y",
        'absTime("junk")',
        'relTime("junk")',
    ],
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


@pytest.mark.parametrize(
    "text",
    [
        "{string({1 + 1}), strcat({i, s}), string({i, {s}}[1])}",
        "{unparse(l), unparse(n)}",
        ".i",
        "nowhere ?: -1",
        'relTime(strcat("1:", "05"))',
        'absTime(strcat("2020", "-01-02"))',
        'absTime("2020-01-02", 0)',
        "evalInEachContext(a, ads)",
        "countMatches(MY.a, ads)",
        "countMatches(a, {[a = 1]})",
    ],
)
def test_htcondors_surprising_values_are_ours_too(oracle, text):
    agree(oracle, text)


PATTERNS = r"""
    \v \V+ [\v] [\h\e]+ [^\H] \R+ \C \cJ \o{141} \x9 [\x{61}] \x{0061} \x{100} (a)\g1 (a)\g{-1} (a|b)\g<1>+
    (?'n'a)\k'n' (?<n>a)(?<n>b) (?<=a+)b (?<=a|bc)b (?<=a{2})b (?<=a(?=b+))b [:alpha:] [[:<:]]b [a-\d] [\w-.]+
    [\w.-]+ [\w\-.]+ [a-c-\d]+ [-\w]+ []a]+ [\A] \ma a\M \u0061 \N{U+41} \N{2} (?r)a (?a)a (?i:A)a (?-i)a
    (?m)^$ (?m)^b (?i)[[:upper:]]+ (a|b)(?1) (?P<n>a)(?P=n) (?(?=a)a|b) a\Kb a{e<=1}
"""


@pytest.mark.parametrize("pattern", PATTERNS.split())
def test_a_pattern_means_what_it_does_to_pcre_or_is_refused_as_there(oracle, pattern):
    subjects = ["aab-c.d", "x\r\n\udc85b\t\x1b b\n"]
    agree(
        oracle,
        "{"
        + ", ".join(rf'regexps({NEW.string(pattern)}, {NEW.string(each)}, "<\\0>")' for each in subjects)
        + "}",
    )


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
        ('{1} =?= split("1")', "error"),
        ("relTime(100000) * 100000", "relTime 10000000000.0"),
        ("random(0)", "error"),
        ('split("a b").x', ["error", "error"]),
        ('unresolved(far, "x*")', "true"),
    ],
)
def test_deliberate_differences(oracle, text, value):
    assert ours(text) == value
    assert oracle.ask("value", text, MY, TARGET) != value
