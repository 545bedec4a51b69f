"""A string's bytes come out of every form and function as they went in, whether or not they are UTF-8."""

import pytest

from condorlet.classad import (
    ClassAd,
    ParseError,
    decode,
    encode,
    format_json,
    format_new,
    format_old,
    format_xml,
    parse,
    parse_ads,
    set_user_maps,
)
from condorlet.classad.parser import parse_new
from condorlet.classad.printer import NEW
from support.classad.oracle import plain

TEXTS = [
    "caf\udce9 \xfc",
    "\xa0a\u2003b\u2028c\x85",
    "\u201cquoted\u201d",
    "\ufeff\U0001f600\udcc3",
    "a\x1c\x0b\x7f",
    "\u212a\u0130\xdf",
    "/Expr(1 + 1)/",
]
CALLS = r"""{
    size(S), toUpper(S), toLower(S), substr(S, 1, 3), strcat(S, S), string({S}), strcmp(S, "z"), string(N),
    split(S), split(S, "\302\240"), split(S, "\274"), stringListSize(S), stringListSize(S, "\200\303"),
    stringListMember(S, S), stringListsIntersect(S, "a", "\342\240"), listToArgs({S}, 1), argsToList(S),
    mergeEnvironment("\360\237\230\200=1 \365=2"), regexps("^..", S, "\\0"), formatTime(0, S)
}"""


@pytest.mark.parametrize("text", TEXTS, ids=ascii)
def test_each_form_gives_back_the_same_bytes(text):
    ad = ClassAd({"Plain": text, "Inside": parse(f'strcat("{text}")'), "List": [text], text: 1})
    for [back] in (
        *(parse_ads(form(ad)) for form in (format_old, format_new, format_json)),
        [decode(encode(ad))],
    ):
        assert back == ad
        assert back.evaluate("Inside") == back["Plain"] == text
    assert f'Plain = "{text}"\n' in format_old(ad)
    assert f"<s>{NEW.string(text)[1:-1]}</s>" in format_xml(ad)


@pytest.mark.parametrize("text", TEXTS, ids=ascii)
def test_the_functions_treat_the_bytes_as_htcondor_does(oracle, text):
    ad = f"[ S = {NEW.string(text)}; N = [ '{NEW.string(text)[1:-1]}' = 1 ] ]"
    assert plain(parse_new(CALLS).evaluate(*parse_ads(ad))) == oracle.ask("value", CALLS, ad, "[]")


def test_json_escapes_control_characters_as_htcondor_does(oracle):
    ad = r'[ A = "\013\034\\u001c" ]'
    assert format_json(*parse_ads(ad)) == oracle.ask("forms", ad)["json"]


@pytest.mark.parametrize("text", [r'"\303" "\251"', '"\udcc3\\251"', r'strcat("\303", "\251")'], ids=ascii)
def test_the_two_halves_of_a_character_are_that_character(text):
    assert parse_new(f'{text} =?= "\xe9"').evaluate() is True


@pytest.mark.parametrize(
    "text", ["A = 1\n\xa0\nB = 2", "A\xa0= 1", "[A = 1]\xa0[B = 2]", '{"A":\xa01}'], ids=ascii
)
def test_a_no_break_space_in_a_file_of_ads_is_named(text):
    with pytest.raises(ParseError, match=r"no-break space\); write a plain space") as caught:
        parse_ads(text)
    assert text[caught.value.offset] == "\xa0"


def test_an_unusual_space_in_a_user_map_is_part_of_the_name():
    set_user_maps({"groups": "* ann\xa0lee a\u2028b\r\n"})
    try:
        assert parse('userMap("groups", "ann\xa0lee")').evaluate() == "a\u2028b"
    finally:
        set_user_maps({})
