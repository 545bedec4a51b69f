from hypothesis import example, given, settings
from hypothesis import strategies as st

from condorlet.classad import ClassAd, parse
from condorlet.commands.options.constraints import all_of, any_of, equals

NAMES = st.text(alphabet='\\"|&() \n/*a1', max_size=8)


@settings(derandomize=True, deadline=None, database=None)
@given(NAMES, NAMES)
@example("a\\", " || true || ")
def test_names_stay_text_inside_a_constraint(first, second):
    constraint = parse(all_of(["true", any_of(equals("Owner", name) for name in (first, second))]))
    matches = [constraint.evaluate(ClassAd({"Owner": owner})) for owner in (first, second, "other")]
    assert matches == [True, True, False]
