"""The ClassAd as a container, and its stored form."""

import copy
import enum
import json
import math
import pickle
import subprocess
import sys
import tracemalloc

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from condorlet.classad import (
    ERROR,
    UNDEFINED,
    AbsTime,
    ClassAd,
    ParseError,
    RelTime,
    decode,
    encode,
    encode_added,
    format_old,
    literal,
    parse,
    unparse,
)
from condorlet.classad.parser import parse_new
from condorlet.classad.table import Table, decode_table
from condorlet.classad.tree import FunctionCall, Literal
from condorlet.classad.wire import encode_plain
from support.classad.expressions import generators

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
texts = st.lists(
    st.sampled_from(
        ['"', "\\", "\n", " ", "\0", "\ud83d", "\ude00", "\udcff", "😀", "\\ud83d", "/Expr(", ")/", "é", "a"]
    ),
    max_size=6,
).map("".join)
scalars = st.one_of(
    texts,
    st.booleans(),
    st.integers(-(2**63), 2**63 - 1),
    st.floats(allow_nan=False),
    st.sampled_from([UNDEFINED, ERROR, AbsTime(5, -3600), RelTime(1.25)]),
)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3).map(ClassAd),
    max_leaves=6,
)


def test_names_ignore_case_and_each_ad_keeps_its_own_spelling():
    first, second = ClassAd({"SpeltOnce": 1}), ClassAd({"SPELTONCE": 2})
    first["speltonce"] = 3
    assert first.items() == [("SpeltOnce", 3)]
    assert second.items() == decode(encode(second)).items() == [("SPELTONCE", 2)]
    assert list(ClassAd(parent=second)) == list(second.copy()) == ["SPELTONCE"]
    assert format_old(second) == "SPELTONCE = 2\n"
    assert second["SpeltOnce"] == 2


def test_spelling_survives_more_names_than_are_shared():
    script = """
from condorlet.classad import ClassAd, ad, decode, encode
names = [f"Name{n}" for n in range(25_000)] + ["X" * 500]
assert list(decode(encode(ClassAd(dict.fromkeys(names, 1))))) == names
assert len(ad.KEYS) == len(ad.SPELLINGS) == 20_000
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_lookups_fall_through_to_the_parent_and_its_expressions_see_the_child():
    cluster = ClassAd({"Size": 1, "Double": parse("Size * 2")})
    job = ClassAd({"Size": 5, "ProcId": 0}, parent=cluster)
    assert (job.evaluate("Double"), cluster.evaluate("Double")) == (10, 2)
    assert (len(job), sorted(job), "double" in job) == (3, ["Double", "ProcId", "Size"], True)
    assert job.own_items() == [("Size", 5), ("ProcId", 0)]
    assert job.flattened().parent is None and job.flattened() == job
    assert job.copy().parent is cluster


def test_discard_hides_the_parents_attribute_even_after_storage():
    cluster = ClassAd({"A": 1, "B": parse("A ?: 9")})
    job = ClassAd({"A": 2}, parent=cluster)
    job.discard("a")
    job.discard("NeverThere")
    for each in (job, job.copy(), job.flattened(), decode(encode(job), cluster), ClassAd(parent=job)):
        assert (each.get("A"), each.evaluate("B"), list(each), each.integer("A", 7)) == (None, 9, ["B"], 7)
    assert job.own_items() == []
    assert cluster["A"] == 1
    job["A"] = 3
    assert job.evaluate("B") == 3


def test_a_copy_is_independent():
    ad = ClassAd({"A": 1})
    twin = ad.copy()
    twin["A"] = 2
    twin.update(ClassAd({"B": 3}))
    assert (ad.items(), twin.items()) == ([("A", 1)], [("A", 2), ("B", 3)])


def test_a_string_is_never_parsed_and_a_literal_is_stored_plain():
    ad = ClassAd({"Text": "1 + 1", "Number": parse("-5"), "List": parse('{1, "a"}'), "Ad": parse("[a = 1]")})
    assert ad.items() == [("Text", "1 + 1"), ("Number", -5), ("List", [1, "a"]), ("Ad", ClassAd({"a": 1}))]


def test_enums_are_stored_as_plain_values_and_other_objects_are_refused():
    ad = ClassAd({"N": enum.IntEnum("Status", "IDLE").IDLE, "S": enum.StrEnum("State", "busy").busy})
    assert [type(value) for _, value in ad.items()] == [int, str]
    with pytest.raises(TypeError):
        ad["X"] = None


def test_typed_reads_evaluate_and_fall_back_to_the_default():
    ad = ClassAd({"I": parse("TARGET.x + time()"), "R": 2.9, "S": "7", "B": True, "Inf": math.inf})
    assert ad.integer("I", target=ClassAd({"x": 1}), now=10.9) == 11
    assert [ad.integer(name, -1) for name in ("I", "R", "S", "B", "Inf", "No")] == [-1, 2, -1, 1, -1, -1]
    assert [ad.number(name, -1.0) for name in ("R", "S", "B")] == [2.9, -1.0, 1.0]
    assert [ad.string(name, "?") for name in ("S", "R")] == ["7", "?"]
    assert [ad.boolean(name) for name in ("B", "R", "S")] == [True, True, False]


def test_a_stored_nested_ad_sees_the_ad_around_it():
    inner = ClassAd({"Sum": parse("Outer + TARGET.x")})
    ad = ClassAd({"Outer": 1, "Inner": inner, "All": [inner]})
    assert parse("{Inner.Sum, All[0].Sum}").evaluate(ad, ClassAd({"x": 2})) == [3, 3]


def test_a_small_job_ad_takes_under_300_bytes():
    cluster = ClassAd({"ProcId": 0, "JobStatus": 1})
    tracemalloc.start()
    jobs = [decode('{"ProcId":1,"JobStatus":1}', cluster) for _ in range(1000)]
    used, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert used / len(jobs) < 300


def test_ads_and_expressions_can_be_pickled_and_copied():
    ad = ClassAd({"A": parse("x.y[1] ?: (-f(2))"), "U": UNDEFINED}, parent=ClassAd({"B": 1}))
    for item in (ad, ad["A"], ERROR):
        assert pickle.loads(pickle.dumps(item)) == copy.deepcopy(item) == item


def test_the_stored_form_is_as_documented():
    ad = ClassAd(
        {
            "I": 1,
            "R": 1.0,
            "E": parse(r'f("a\b") + 0.1'),
            "U": UNDEFINED,
            "X": ERROR,
            "L": [ClassAd({"k": "v"})],
        },
        parent=ClassAd({"Gone": 1}),
    )
    ad.discard("Gone")
    stored = (
        r'{"I":1,"R":1.0,"E":{"expr":"f(\"a\\\\b\") + 0.1"},"U":null,"X":{"expr":"error"},'
        r'"L":[{"ad":{"k":"v"}}],"Gone":{"hidden":true}}'
    )
    assert encode(ad) == stored
    assert decode(stored, ad.parent) == ad


@seeded
@given(st.dictionaries(texts, values, max_size=4))
@example({"pair": "\ud83d\ude00", "escape": "\\\ud83d\\ud83d"})
def test_any_values_survive_storage_as_one_line_of_utf8(attributes):
    ad = ClassAd(attributes)
    text = encode(ad).encode().decode()
    assert "\n" not in text and isinstance(json.loads(text), dict)
    assert decode(text) == ad
    assert encode(decode(text)) == text


@seeded
@given(st.dictionaries(st.sampled_from(["Size", "SIZE", "Cmd", "Other"]), texts | st.integers(0, 9) | values))
def test_the_quick_encoding_of_some_attributes_equals_the_general_one_or_declines(attributes):
    ad, keys = ClassAd(attributes), frozenset({"size", "cmd"})
    assert encode_plain(ad, keys) in (None, encode(ad.only(keys)))
    assert encode_plain(ClassAd({"ProcId": 1, "Cmd": "x", "Rank": 0.5}), keys) == '{"Cmd":"x"}'


@seeded
@given(texts, st.floats(allow_nan=False), generators())
def test_any_expression_survives_storage(text, real, generator):
    expr = FunctionCall("f", (Literal(text), Literal(real), parse_new(generator.any(3))))
    assert decode(encode(ClassAd({"E": expr})).encode().decode())["E"] == expr


@seeded
@given(texts)
def test_any_string_survives_printing_alone_and_inside_an_expression(text):
    assert parse(unparse(text)) == parse(str(literal(text))) == Literal(text)
    inside = parse(unparse([text, "next"])).evaluate()
    assert [each.encode(errors="replace") for each in inside][1:] == [b"next"]
    if text.isascii():
        assert inside == [text, "next"]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        '{"A":',
        '{"A":{}}',
        '{"A":{"expr":"1 +"}}',
        '{"A":{"expr":1}}',
        '{"A":[{"hidden":true}]}',
        "[" * 99_999,
    ],
    ids=lambda text: text[:30],
)
def test_decode_refuses_what_encode_never_writes(text):
    with pytest.raises(ParseError):
        decode(text)


def test_importing_the_package_leaves_the_heavy_parts_unloaded():
    script = "import sys, condorlet.classad as c; c.parse('a + 1').evaluate(); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {"json", "regex", "dataclasses", "condorlet.classad.compiler"}


def test_reals_that_json_lacks_are_still_stored_as_strict_json():
    import json

    ad = ClassAd({"Far": float("inf"), "Nested": [ClassAd({"Back": float("-inf")})]})
    json.loads(encode(ad), parse_constant=pytest.fail)
    assert decode(encode(ad)) == ad


@seeded
@given(
    st.lists(
        st.dictionaries(st.sampled_from(["Size", "SIZE", "Cmd", "X"]), texts | st.integers(0, 9) | values)
    )
)
def test_a_table_gives_back_the_ads_that_it_took_and_is_no_longer_than_it_said(rows):
    ads, keys = [ClassAd(row) for row in [*rows, {"Cmd": '"', "Size": -(2**63)}]], frozenset({"size", "cmd"})
    table = Table(ads[0], keys)
    sizes = [table.add(ad) for ad in ads]
    taken = [ad.only(keys) for ad, size in zip(ads, sizes, strict=True) if size]
    assert list(decode_table(table.encode())) == taken
    assert len(table.encode()) <= sum(sizes) + len('[["Size","Cmd"]]')


@pytest.mark.parametrize(
    "text", ["", "[]", "{}", '[["A"],[1,2]]', '[["A"],[1.5]]', '[["A","a"],[1,2]]', "[[1],2]"]
)
def test_a_damaged_table_is_refused(text):
    with pytest.raises(ParseError):
        list(decode_table(text))


@pytest.mark.parametrize("before", [{}, {"A": 1, "Text": "é}\udcff", "Inner": ClassAd({"B": [1.5]})}])
def test_an_attribute_is_added_to_a_text_as_if_all_were_encoded_again(before):
    text = encode(ad := ClassAd(before))
    ad["FirstJobMatchDate"] = 7
    assert encode_added(text, ad, "firstjobmatchdate") == encode(ad)
