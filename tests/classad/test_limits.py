"""No expression hangs or crashes whoever evaluates it."""

import math
import sys

import pytest

from condorlet.classad import (
    ERROR,
    UNDEFINED,
    ClassAd,
    ParseError,
    decode,
    encode,
    excess_in,
    format_json,
    format_new,
    format_old,
    format_xml,
    next_change,
    parse,
    parse_ads,
    references,
    symmetric_match,
    values_read,
)
from condorlet.classad.limits import MAX_NESTING, MAX_TEXT, MAX_TOKENS

NESTINGS = [
    ("(", ")"),
    ("{", "}"),
    ("[a=", "]"),
    ("string(", ")"),
    ("!", ""),
    ("x ? 1 : ", ""),
    ("x ?: ", ""),
]
NESTINGS += [("", ".a"), ("", "[0]"), ("ifThenElse(true,", ",0)")]


def tower(step, base, levels=60):
    """An ad in which each attribute is `step` applied to the one before. Its top is Top."""
    ad = ClassAd({"A0": parse(base), "Top": parse(f"A{levels}")})
    ad.update({f"A{level + 1}": parse(step.replace("@", f"A{level}")) for level in range(levels)})
    return ad


def short(value):
    return str(value)[:40]


@pytest.mark.parametrize(("before", "after"), NESTINGS)
def test_deep_nesting_is_refused(before, after):
    with pytest.raises(ParseError, match="nested more than"):
        parse(before * 5000 + "x" + after * 5000)


@pytest.mark.parametrize("core", ["x", "true"])
@pytest.mark.parametrize(("before", "after"), NESTINGS)
def test_whatever_is_accepted_can_be_stored_printed_and_evaluated(before, after, core):
    levels = MAX_NESTING - 1
    ad = ClassAd({"E": parse(before * levels + core + after * levels)})
    assert encode(decode(encode(ad))) == encode(ad)
    assert all(form(ad) for form in (format_old, format_new, format_json, format_xml))
    assert not references(ad["E"], ad).opaque
    assert (ad.evaluate("E") is ERROR) == (core == "true" and before == "")


def test_huge_text_is_refused():
    with pytest.raises(ParseError, match="longer than"):
        parse('"' + "x" * MAX_TEXT + '"')
    with pytest.raises(ParseError, match="parts"):
        parse("1+" * MAX_TOKENS + "1")
    with pytest.raises(ParseError):
        parse_ads('{"a":' * 5000 + "1" + "}" * 5000)


def test_json_and_the_expression_in_it_share_one_limit_on_nesting():
    def nested(levels):
        return '{"a":' + "[" * 100 + r'"\/Expr(' + "!" * levels + r'x)\/"' + "]" * 100 + "}"

    [ad] = parse_ads(nested(MAX_NESTING - 101))
    assert decode(encode(ad)) == ad
    with pytest.raises(ParseError, match="nested more than"):
        parse_ads(nested(MAX_NESTING - 100))


def test_an_encoded_ad_with_a_vast_number_or_depth_is_refused_on_arrival():
    with pytest.raises(ParseError, match="too long a number"):
        decode('{"a":{"reltime":' + "9" * 400 + "}}")
    assert "64 bits" in excess_in(decode('{"a":' + "9" * 400 + "}").items())
    assert "deep" in excess_in(decode('{"a":' + "[" * 300 + "]" * 300 + "}").items())


def test_text_that_grows_in_storage_is_still_read_back():
    ad = ClassAd({"E": parse('size("' + "\\" * (MAX_TEXT - 20) + ' ")')})
    assert decode(encode(ad)).evaluate("E") == MAX_TEXT - 19


def test_a_site_list_of_thousands_of_alternatives_works():
    expr = parse(" || ".join(f'(TARGET.Owner == "user{n}")' for n in range(8000)))
    assert [expr.evaluate(None, ClassAd({"Owner": name})) for name in ("user7999", "nobody")] == [True, False]
    assert decode(encode(ClassAd({"E": expr})))["E"] == expr
    pattern = "|".join(f"user{n}" for n in range(1500))
    assert parse(f'regexp("^({pattern})$", "user1499")').evaluate() is True


def test_a_circular_reference_is_undefined_as_in_htcondor():
    job, slot = parse_ads("A = B + 1\nB = A\nC = TARGET.C\nD = D ?: 5\nRequirements = C\n\nC = TARGET.C")
    for _ in range(40):
        assert [job.evaluate(name, slot) for name in "ACD"] == [UNDEFINED, UNDEFINED, 5]
        assert not symmetric_match(job, slot)


@pytest.mark.parametrize(
    ("step", "base"),
    [
        ("@ + @", "time()"),
        ("{@, @}", "1"),
        ("strcat(@, @)", '"x"'),
        ('replaceAll("x", @, "xxxxxxxx")', '"x"'),
        ("join(@, {1, 2, 3, 4, 5, 6, 7, 8, 9})", '"x"'),
        ("string(splitUserName(@))", r'"\""'),
        ("listToArgs({@})", '" "'),
        ('eval("@ + @")', "1"),
        ("countMatches(@ > 0, {[], [], []})", "1"),
    ],
)
def test_exponential_growth_is_an_error(step, base):
    ad = tower(step, base)
    assert ad.evaluate("Top") is ERROR


def test_analysis_of_an_exponential_expression_ends():
    ad = tower("@ + @", "time()")
    ad["Plain"] = 1
    assert next_change(parse("Top > 0"), ad, None, 0) == math.inf
    assert len(references(ad["Top"], ad).my) == 61
    read = values_read(parse(" + ".join(f"A{n}" for n in range(30, 60)) + " + Plain"), ad)
    assert list(read.values()) == [ERROR] * 30 + [1]


def test_a_long_chain_of_references_works_and_an_endless_one_is_an_error():
    assert tower("@ + 1", "0", levels=100).evaluate("Top") == 100
    assert tower("@ + 1", "0", levels=3000).evaluate("Top") is ERROR


def test_a_caller_whose_stack_is_nearly_full_gets_an_error_value():
    ad = tower("@ + 1", "0", levels=100)

    def descend(levels):
        return descend(levels - 1) if levels else ad.evaluate("Top")

    assert descend(sys.getrecursionlimit() - 200) is ERROR


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("pow(9, 9223372036854775807)", -(2**63)),
        ("1 << 9223372036854775807", -(2**63)),
        ('formatTime(0, "%999999999Y")', ""),
        ("isString(formatTime(9223372036854775807))", True),
        ("isString(string(absTime(1e300, 1e300)))", True),
        ('isString(string(relTime(real("nan"))))', True),
        ('substr("abc", -9223372036854775807, 9223372036854775807)', "abc"),
        ('int("' + "9" * 9000 + '")', -(2**63)),
        ("Vast * 1.5", ERROR),
    ],
    ids=short,
)
def test_extreme_numbers(text, value):
    assert parse(text).evaluate(ClassAd({"Vast": 10**400})) == value


@pytest.mark.parametrize(
    "pattern",
    [
        "(((a{999}){999}){999}){999}",
        "((a{999})(?#pause){999}){999}",
        "(?x)((a{999}) #(\n {999}) {999}",
        "(" * 40 + "a" + "){2}" * 40,
        "(" * 40 + "a" + ")+" * 40,
        "(" * 5000 + ")" * 5000,
        "a{0000000000999999999}",
        "a" * 100_000,
    ],
    ids=short,
)
def test_a_pattern_too_large_to_compile_is_an_error(pattern):
    assert parse('regexp(Pattern, "a")').evaluate(ClassAd({"Pattern": pattern})) is ERROR


@pytest.mark.parametrize("unit", ["a", "[a]", "(?:a)", r"\x61", "(?i:A)", "(?<=^|a)a{1}", r"\Qa\E"])
def test_a_long_literal_pattern_matches(unit):
    count = 8000 // len(unit)
    ad = ClassAd({"Pattern": f"^{unit * count}$", "Text": "a" * count})
    assert parse("{regexp(Pattern, Text), regexp(Pattern, substr(Text, 1))}").evaluate(ad) == [True, False]


def test_many_slow_searches_share_one_allowance():
    ad = ClassAd({"Names": ["b" * 22 + f"!{n}" for n in range(9000)]})
    assert parse('regexpMember("^(b|bb)+$", Names)').evaluate(ad) is ERROR


def test_the_cache_of_trees_lets_go_of_old_ones():
    first = parse("cached + 0")
    assert parse("cached + 0") is first
    for n in range(30):
        parse(f'"{"x" * 50_000}{n}"')
    assert parse("cached + 0") is not first
