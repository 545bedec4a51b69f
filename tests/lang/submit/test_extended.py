"""EXTENDED_SUBMIT_COMMANDS. The expected values are HTCondor's."""

import pytest

from condorlet.classad import unparse
from condorlet.errors import InputError
from condorlet.lang.config import from_text
from condorlet.lang.config.problems import find_problems

SITE = """
EXTENDED_SUBMIT_COMMANDS @=end
    LongJob = true
    Project = "string"
    # a comment
    Fruit = "a,b"
    Recipe = "Filename"
    Count = 0
    Offset = -1
    Want = a + b
    Gone = true
    Gone = undefined
    accounting_group_user = error
@end
"""


@pytest.mark.parametrize(
    ("lines", "attribute", "value"),
    [
        ("longjob = 1 == 1", "LongJob", "true"),
        ('project = "a b"', "Project", '"a b"'),
        ("project = x$(Process)", "Project", '"x1"'),
        ("project = a\n+Project = 1", "Project", "1"),
        ("fruit = a b, c", "Fruit", '"a,b,c"'),
        ("initialdir = /usr\nrecipe = x", "Recipe", '"/usr/x"'),
        ("count = 2 * 3", "Count", "6"),
        ("offset = -4", "Offset", "-4"),
        ("want = x + 1", "Want", "x + 1"),
    ],
)
def test_a_command_is_read_as_its_example_says(submit, lines, attribute, value):
    jobs, warnings = submit(f"{lines}\nqueue 2", SITE)
    assert (unparse(jobs[-1][attribute]), warnings) == (value, [])
    assert attribute in list(jobs[-1])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("longjob = yes", "must be true or false"),
        ("count = -1", "must not be negative"),
        ("offset = x", "must be an integer"),
        ("want = x y", "not a ClassAd expression"),
        ("accounting_group_user = a", "has been disabled by the administrator"),
    ],
)
def test_a_value_of_another_kind_is_refused(submit, line, cause):
    with pytest.raises(InputError, match=f"job.sub:2: {line}: {cause}"):
        submit(f"{line}\nqueue", SITE)


def test_undefined_takes_a_command_back(submit):
    (job,), (warning,) = submit("gone = true\nqueue", SITE)
    assert "Gone" not in job
    assert "was unused" in warning


def test_a_malformed_line_ends_the_list_and_is_named(submit):
    site = "EXTENDED_SUBMIT_COMMANDS @=end\nA = true\nB = ((\nC = true\n@end"
    (job,), _ = submit("a = 1\nc = 1\nqueue", site)
    assert (job.get("A"), job.get("C")) == (True, None)
    (problem,) = find_problems(from_text(site, "f"))
    assert problem.startswith('f:1: EXTENDED_SUBMIT_COMMANDS is ignored from "B = ((" on.')
