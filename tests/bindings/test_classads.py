"""`classad2`: each test that takes `classad` runs on HTCondor's wheel and on our stand-in."""

import copy
import io
import json
import os
import pickle
from datetime import UTC, datetime

import pytest

from support.wheel import real

AD = r"""[ Size = 1; a = "x\n"; Sum = Size + 2; Mixed = {1, "a", Size, {2}}; Plain = {1, 2}; None = {};
    Inner = [x = 1; y = Size]; Empty = []; u = undefined; e = error; r = 1.5; Minus = -1; Round = (1);
    Since = absTime("2020-01-01T02:00:00+02:00"); Span = relTime(60);
    Open = foo + TARGET.q + MY.Size + Sum ]"""


def described(value):
    """With its type, in words that are the same for both packages."""
    if isinstance(value, list):
        return [described(member) for member in value]
    return type(value).__name__, repr(value)


@pytest.mark.parametrize(
    "look",
    [
        list,
        len,
        repr,
        str,
        lambda ad: ad.printOld(),
        lambda ad: json.loads(ad.printJson()),
        lambda ad: described(list(ad.values())),
        lambda ad: described([ad.eval(name) for name in ad]),
        lambda ad: [(str(ad.lookup(name)), repr(ad.lookup(name))) for name in ad],
        lambda ad: [repr(ad.lookup(name).simplify(ad)) for name in ("Sum", "Mixed", "Open", "Inner")],
        lambda ad: [
            (ad.internalRefs(ad.lookup(n)), ad.externalRefs(ad.lookup(n))) for n in ("Open", "Sum", "r")
        ],
    ],
)
def test_an_ad_reads_and_prints_as_the_wheels_does(ours, look):
    assert look(ours.classad.ClassAd(AD)) == look(real("classad2").ClassAd(AD))


@pytest.mark.parametrize(
    "text",
    [
        "Size + 2",
        "Size + 2 + foo",
        "foo",
        "u",
        "MY.Size",
        "Open",
        "(foo > Sum) && Size == 1",
        "Size == 2 && foo",
        "Size == 1 || foo",
        "Size == 1 && Sum == 3",
        "Size == 1 ? foo : bar",
        "foo ? Size : bar",
        "strcat(foo, a, Size + 1)",
        "strcat(a, Size + 1)",
        "{foo, Size}",
        "TARGET.Memory >= Sum * 1024",
        "!foo",
    ],
)
def test_flatten_works_out_what_the_wheels_does(ours, text):
    ours, theirs = (
        each.ClassAd(AD).flatten(each.ExprTree(text)) for each in (ours.classad, real("classad2"))
    )
    assert described(ours) == described(theirs)


def test_an_ad_is_a_mapping_with_names_in_any_case(classad):
    ad = classad.ClassAd({"Owner": "ann", "N": 1})
    ad["OWNER"] = "bob"
    ad.update(more=2.5)
    del ad["n"]
    assert (dict(ad), "owner" in ad, ad.get("n")) == ({"more": 2.5, "Owner": "bob"}, True, None)
    for use in (ad.__getitem__, ad.__delitem__, ad.eval, ad.lookup):
        with pytest.raises(KeyError):
            use("n")
    with pytest.raises(TypeError):
        ad[1]
    assert not classad.ClassAd()


def test_python_values_go_in_and_come_out(classad):
    moment = datetime(2020, 1, 1, tzinfo=UTC)
    values = {"b": True, "t": moment, "s": "1 + 1", "e": classad.Value.Error, "l": [1, ["x"]]}
    ad = classad.ClassAd({**values, "none": None, "pair": (1, 2), "raw": b"x", "ad": {"x": [{"y": 1}]}})
    assert {name: ad[name] for name in values} == values
    assert (ad["none"], ad["pair"], ad["raw"]) == (classad.Value.Undefined, [1, 2], "x")
    assert ad["ad"]["x"][0]["y"] == 1


def test_a_nested_ad_is_copied_on_the_way_in_and_out(classad):
    inner = classad.ClassAd({"x": 1})
    ad = classad.ClassAd({"inner": inner})
    inner["x"] = 2
    ad["inner"]["x"] = 3
    assert ad["inner"]["x"] == 1


def test_ads_are_equal_by_names_and_typed_values(classad):
    ad = classad.ClassAd("[a = 1; b = a + 1]")
    assert ad == classad.ClassAd("[B = a + 1; A = 1]")
    assert ad != classad.ClassAd("[a = 1.0; b = a + 1]")
    assert classad.ClassAd({"a": 1}) != {"a": 1}
    assert ad == pickle.loads(pickle.dumps(ad)) == copy.deepcopy(ad)
    twin = copy.copy(ad)
    twin["a"] = 2
    assert ad["a"] == 1


def test_an_expression_is_evaluated_between_two_ads(classad):
    job, slot = classad.ClassAd({"Wants": 2}), classad.ClassAd({"Has": 8})
    expr = classad.ExprTree("TARGET.Has / MY.Wants + (Has > 4 ? 1 : 0)")
    assert (expr.eval(job, slot), expr.eval()) == (5, classad.Value.Undefined)
    assert classad.ExprTree("1 / 0").eval() is classad.Value.Error
    assert classad.ExprTree("time()").eval() > 1_700_000_000
    assert expr == classad.ExprTree(expr) != classad.ExprTree()
    with pytest.raises(TypeError):
        expr.eval({"Wants": 2})


def test_an_expression_has_no_python_operators(classad):
    with pytest.raises(TypeError):
        classad.ExprTree("1") + 1


def test_matches_asks_the_other_ads_requirements(classad):
    job = classad.ClassAd("[Size = 4; Requirements = TARGET.Memory >= Size]")
    slot = classad.ClassAd("[Memory = 8; Requirements = TARGET.Size < 3]")
    assert (slot.matches(job), job.matches(slot), job.symmetricMatch(slot)) == (True, False, False)
    job["Size"] = 2
    assert (job.symmetricMatch(slot), job.matches(classad.ClassAd())) == (True, False)


@pytest.mark.parametrize(
    ("kind", "text"),
    [("ExprTree", "1 +"), ("ExprTree", ""), ("ClassAd", "[a = ]"), ("ClassAd", "a = 1"), ("ClassAd", "1")],
)
def test_malformed_text_raises(classad, kind, text):
    with pytest.raises(classad.ClassAdException):
        getattr(classad, kind)(text)


def test_quote_and_unquote_are_inverses(classad):
    text = 'a"b\\c\né'
    assert classad.quote(text) == r'"a\"b\\c\n\303\251"'
    assert classad.unquote(classad.quote(text)) == text
    for not_a_string in ("abc", "5"):
        with pytest.raises(ValueError):
            classad.unquote(not_a_string)


TWO_ADS = ['a = 1\nb = "]"\n\na = 2\n', '[a = 1; b = "]"]\n[\n a = 2\n]\n', '[a = 1; b = "]"] [a = 2]']


@pytest.mark.parametrize("text", TWO_ADS)
def test_the_parsers_take_text_or_a_file(classad, text, tmp_path):
    first, second = {"a": 1, "b": "]"}, {"a": 2}
    assert [dict(ad) for ad in classad.parseAds(text)] == [first, second]
    assert dict(classad.parseOne(io.StringIO(text))) == first | second
    assert dict(classad.parseNext(text)) == first
    assert (list(classad.parseAds("")), classad.parseNext(""), len(classad.parseOne(""))) == ([], None, 0)


@pytest.mark.parametrize(
    "text",
    [
        *TWO_ADS,
        '[\n{"a": 1, "b": "]"}\n,\n{\n"a": 2\n}\n]\n',
        '{[a = 1; b = "]"], [a = 2]}',
        '\n# x\n\na=1\nb="]"\n\n\na=2',
    ],
)
def test_parse_next_walks_through_a_file(ours, text, tmp_path):
    (tmp_path / "ads").write_text(text)
    with open(tmp_path / "ads") as file:
        ads = [dict(ad) for ad in iter(lambda: ours.classad.parseNext(file), None)]
    assert ads == [{"a": 1, "b": "]"}, {"a": 2}]


def test_parse_next_leaves_the_rest_of_a_pipe_unread(ours):
    reading, writing = os.pipe()
    with open(reading) as pipe, open(writing, "wb", buffering=0) as writer:
        for number in range(2):
            writer.write(b"a = %d\n\n" % number)
            assert ours.classad.parseNext(pipe)["a"] == number


def test_what_an_ad_cannot_hold_or_read_is_refused_with_its_cause(ours):
    with pytest.raises(TypeError, match="type object"):
        ours.classad.ClassAd({"a": object()})
    with pytest.raises(OverflowError, match="64-bit"):
        ours.classad.ClassAd({"a": 2**63})
    with pytest.raises(ValueError, match="a: "):
        ours.classad.parseOne("a = 1 +")
    with pytest.raises(NotImplementedError, match=r"ParserType\.XML"):
        ours.classad.parseOne("<classads/>")


@pytest.mark.parametrize(
    "text", ["a = 1\n\n# c", "a = 1\n// c\n", "[a = 1]\n# c\n", "// c\n[a = 1]\n// d", "[a = 1] /* c */"]
)
def test_a_comment_may_follow_the_last_ad(classad, text):
    assert [dict(ad) for ad in classad.parseAds(text)] == [dict(classad.parseOne(text))] == [{"a": 1}]


def test_last_error_keeps_the_cause_of_the_last_failure_to_parse(classad):
    causes = []
    for text in ("[a = 1 b = 2]", "[a = {1, 2]"):
        with pytest.raises(classad.ClassAdException):
            classad.ClassAd(text)
        classad.ExprTree("1")
        causes.append(classad.lastError())
    assert causes[0] != causes[1] and all("expected" in cause for cause in causes)
