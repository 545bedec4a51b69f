"""Parsing, its errors, and files of ads."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from condorlet.classad import (
    ClassAd,
    ParseError,
    conjuncts,
    decode,
    format_json,
    format_new,
    format_old,
    format_xml,
    parse,
    parse_ads,
)
from condorlet.classad.tree import Chain, Unary


@pytest.mark.parametrize(
    ("text", "offset", "cause"),
    [
        ("", 0, "expected a value, but found the end of the expression"),
        ("Memory >", 8, "expected a value after '>', but found the end"),
        ("(a && b", 7, "expected an operator or ')' after 'b'"),
        ("a ? b", 5, "the ':' that goes with '?'"),
        ('Owner = "x"', 6, "to compare, write '=='"),
        ("a AND b", 2, "write '&&'"),
        ("$(X) + 1", 0, "a macro was not expanded"),
        ("a &&\u00a0b", 4, "U+00A0 (no-break space); write a plain space"),
        ("a == \u201cx\u201d", 5, "U+201C (left double quotation mark)"),
        ('a == "x\u201d', 7, "U+201D (right double quotation mark) does not close it"),
        (
            'a == "x\u201d || a == "y"',
            7,
            'U+201D (right double quotation mark) does not close it: write a plain "',
        ),
        ("a >\u20031", 3, "(em space); write a plain space"),
        ("a \u2265 1", 2, "write '>='"),
        ("a == \udc93x\udc94", 5, '(left double quotation mark in Windows-1252); write a plain "'),
        ("a ?: !b", 5, "put brackets round it"),
        ('absTime("soon")', 8, "is not a time"),
        ("a \u2013 1", 2, "(en dash); write a plain -"),
        ("a\u200b", 1, "(zero width space); it is invisible"),
        ("a \udca0", 2, "the byte 0xA0, which is not UTF-8"),
        ('"abc', 0, "is never closed"),
        ("1 /* two", 2, "never closed"),
        ("Memory > 4GB", 9, "cannot have units"),
        ("007", 0, "cannot start with 0"),
        ("9223372036854775808", 0, "does not fit in a 64-bit integer"),
        ("[a = 1 b = 2]", 7, "expected an operator, ';' or ']'"),
    ],
)
def test_an_error_says_where_and_why(text, offset, cause):
    with pytest.raises(ParseError) as caught:
        parse(text)
    assert cause in caught.value.cause
    assert caught.value.offset == offset


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(
    st.lists(st.sampled_from([*"\"'\\()[]{}?:.,;=-1eax \n\udc80é", "/*", "*/", "//", "is", "&&"])).map(
        "".join
    )
)
def test_any_text_parses_or_gives_a_printable_parse_error(text):
    for read in (parse, parse_ads, decode):
        try:
            read(text)
        except ParseError as error:
            assert 0 <= error.offset <= len(text)
            assert str(error).encode()


def test_elvis_binds_tighter_than_comparison():
    request = parse("(NumJobStarts?:0 == 0) ? 2048 : 8192")
    assert [request.evaluate(ClassAd({"NumJobStarts": starts})) for starts in (0, 1)] == [2048, 8192]


def test_a_queue_may_hold_what_the_parser_no_longer_takes():
    ad = decode(r'{"A": {"expr": "B ?: !false"}, "T": {"expr": "absTime(\"soon\")"}}')
    assert (ad.evaluate("A"), str(ad["A"]), str(ad.evaluate("T"))) == (True, "B ?: ( !false)", "error")


def test_comments_and_quoted_names():
    assert parse("'a b' /* one */ + 'true' // two").evaluate(ClassAd({"a b": 1, "true": 2})) == 3


def test_trees_are_equal_by_structure():
    assert parse("a+F(1)") == parse("A + f( 1 )")
    assert hash(parse("a+F(1)")) == hash(parse("A + f( 1 )"))
    assert (
        len({parse(text) for text in ("1", "1.0", "true", '"1"', "(1)", "a - b", "a + b", '"A"', '"a"')}) == 9
    )


def test_a_tree_built_by_hand_prints_with_the_brackets_it_needs():
    either = parse("a || b")
    assert str(Chain((either, Unary("!", either)), ("&&",))) == "(a || b) &&  !(a || b)"


def test_conjuncts_go_through_brackets_but_not_through_or():
    terms = conjuncts(parse("((a && (b > 1)) && (c || d && e)) && f"))
    assert list(map(str, terms)) == ["a", "b > 1", "c || d && e", "f"]


ADS = [
    ClassAd({"b": parse('x + "q"'), "A": [1, 2.5], "odd name": "a\\b"}),
    ClassAd({"C": ClassAd({"d": True})}),
]


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(map(format_old, ADS)),
        "\ufeff# note\r\n" + "***\r\n".join(format_old(ad).replace("\n", "\r\n") for ad in ADS),
        "".join(map(format_new, ADS)),
        "// note\n{" + ",".join(map(format_new, ADS)) + "}",
        "[\n" + ",\n".join(map(format_json, ADS)) + "]",
        "\n".join(map(format_json, ADS)),
    ],
)
def test_the_form_of_a_file_is_detected(text):
    assert parse_ads(text) == ADS


@pytest.mark.parametrize(
    ("text", "offset"),
    [("A = 1\nB = +\n", 11), ("A = 1\nB 2", 8), ("[a=1] [b=]", 9), ("[a=1", 4), ('{"a": }', 6)],
)
def test_an_error_in_a_file_has_its_offset_in_the_file(text, offset):
    with pytest.raises(ParseError) as caught:
        parse_ads(text)
    assert caught.value.offset == offset


def test_the_old_form_is_sorted_without_regard_to_case():
    ad = ClassAd({"B": 1.0, "ab": False, "A_c": "x"}, parent=ClassAd({"_i": parse("!x")}))
    assert format_old(ad) == '_i =  !x\nA_c = "x"\nab = false\nB = 1.0\n'


def test_xml_is_as_condor_status_prints_it():
    [ad] = parse_ads(
        'B = "a\\b\\"<&"\nC = {1, 2.5, x}\nD = [a = 1]\nE = x < 2 && "a"\nG = true\nH = undefined'
    )
    assert format_xml(ad).splitlines() == [
        "<c>",
        r'    <a n="B"><s>a\\b"&lt;&amp;</s></a>',
        '    <a n="C"><l><i>1</i><r>2.500000000000000E+00</r><e>x</e></l></a>',
        '    <a n="D"><c>',
        '        <a n="a"><i>1</i></a>',
        "    </c></a>",
        '    <a n="E"><e>x &lt; 2 &amp;&amp; "a"</e></a>',
        '    <a n="G"><b v="t"/></a>',
        '    <a n="H"><un/></a>',
        "</c>",
    ]
