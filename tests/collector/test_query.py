"""Constraints and projections."""

import pytest

from condorlet.classad import ClassAd, decode, encode, parse
from condorlet.model.query import AdFilter, projected
from condorlet.proto.common_pb2 import Query


@pytest.mark.parametrize(
    ("constraint", "expected"),
    [("", True), (" ", True), ("A", True), ("A > 2", False), ("Missing", False), ("time() == 7", True)],
)
def test_only_a_true_constraint_selects(constraint, expected):
    assert AdFilter(Query(constraint=constraint)).matches(ClassAd({"A": 2}), 7) is expected


def test_a_projection_brings_what_it_refers_to_in_each_ad():
    wanted = AdFilter(Query(projection=["A"]))
    shared = ClassAd({"A": parse("B + TARGET.X"), "C": parse("A"), "D": 1})
    assert wanted.names_for(ClassAd({"B": parse("MY.C")}, shared)) == {"a", "b", "c"}
    assert wanted.names_for(ClassAd({"B": 1}, shared)) == {"a", "b"}
    assert wanted.names_for(ClassAd({"B": parse('eval("D")')}, shared)) is None
    assert AdFilter(Query()).names_for(shared) is None


def test_a_projected_ad_has_only_its_own_attributes_and_keeps_hiding_its_parents():
    shared = ClassAd({"A": 1, "Gone": 2})
    ad = ClassAd({"B": 3, "C": 4}, shared)
    ad.discard("Gone")
    small = projected(ad, frozenset({"a", "b", "gone"}))
    assert small.own_items() == [("B", 3)]
    assert dict(decode(encode(small), shared).items()) == {"A": 1, "B": 3}
