"""The words before a queue statement's items, and item lists that are too long."""

import pytest

from condorlet.errors import InputError
from condorlet.lang.macros.sources import Sources
from condorlet.lang.submit.statements import TooManyJobs
from support.submitting import describe, jobs_in


def items(folder, statement, config="", **options):
    text = f"executable = /bin/cat\narguments = $(x)\n{statement}\n"
    return [job["Args"] for job in jobs_in(describe(text, folder, config, **options))]


@pytest.mark.parametrize(
    "rest",
    [
        "in files (a b)",
        "in dirs a b",
        "in [1:] any (a b)",
        "in table (a b)",
        "from files a",
        "matching table (a b)",
        "matching files dirs (a b)",
    ],
)
def test_a_word_of_another_form_is_refused_as_in_htcondor(tmp_path, rest):
    with pytest.raises(InputError, match=r'job.sub:3: "\w+" cannot follow "\w+"'):
        items(tmp_path, f"queue x {rest}")


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ("in files", ["files"]),
        ("in files, dirs", ["files", "dirs"]),
        ("in (files a)", ["files", "a"]),
        ("matching [1:] files a b", ["b"]),
        ("matching files [1:] a b", ["b"]),
    ],
)
def test_what_only_looks_like_one_is_an_item(tmp_path, rest, expected):
    for name in "ab":
        (tmp_path / name).touch()
    assert items(tmp_path, f"queue x {rest}") == expected


def test_a_stray_word_before_a_bracket_gets_a_warning(submit):
    _, warnings = submit("arguments = $(x)\nqueue x in file (a b)")
    assert ['"file" comes before the bracket' in warning for warning in warnings] == [True]


class Counted(Sources):
    """An item file of a million lines that counts how many were asked for."""

    read = 0

    def items(self, path, place, name):
        for self.read in range(1, 1_000_001):
            yield "x\n"


@pytest.mark.parametrize(
    ("statement", "room"),
    [
        ("queue x from f", 10),
        ("queue 3 x from f", 3),
        ("queue 4\nqueue x from f", 6),
        ("queue from table f", 11),
    ],
)
def test_a_long_item_file_is_read_no_further_than_the_limit(tmp_path, statement, room):
    with pytest.raises(TooManyJobs, match="more than MAX_JOBS_PER_SUBMISSION, which is 10"):
        items(tmp_path, statement, "MAX_JOBS_PER_SUBMISSION = 10", sources=(sources := Counted()))
    assert sources.read == room + 1


@pytest.mark.parametrize(
    ("statement", "count"),
    [("queue x from [:10] f", 10), ("queue x from [-2:] f", 2), ("max_idle = 1\nqueue x from f", 11)],
)
def test_the_limit_is_on_jobs_and_not_on_lines(tmp_path, statement, count):
    (tmp_path / "f").write_text("x\n" * 11)
    assert len(items(tmp_path, statement, "MAX_JOBS_PER_SUBMISSION = 10")) == count


@pytest.mark.parametrize(("rest", "expected"), [("f", ["", "a", "a", "b", "b"]), ("[2:] f", ["", "b", "b"])])
def test_a_blank_line_repeats_the_item_before_it_as_in_htcondor(tmp_path, rest, expected):
    (tmp_path / "f").write_text("\na\n \nb\n\n")
    description = describe(f'executable = /bin/cat\n+X = "$(x)"\nqueue x from {rest}', tmp_path)
    assert [job["X"] for job in jobs_in(description)] == expected
    assert ["f:1: this line is blank" in warning for warning in description.warnings] == [True]


@pytest.mark.parametrize("call", ["$INT($(n) + 1)", "$Fn($(n))", "$EVAL(max({1, 2}))"])
def test_a_function_that_htcondor_would_cut_short_is_refused(submit, call):
    with pytest.raises(InputError, match=r"job.sub:3: HTCondor ends .* at its first closing bracket"):
        submit(f"n = 1\narguments = {call}\nqueue")
