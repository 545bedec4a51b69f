"""A user's bytes reach the job's ad as they are, and a pasted character that breaks a line is named."""

import os

import pytest

from condorlet.errors import InputError
from condorlet.lang.text import as_bytes
from support.submitting import describe, jobs_in

NAMES = [
    "Screenshot at 9.41.00\u202fAM.png".encode(),
    "\u00a0edges\u3000".encode(),
    "the \u201cbig\u201d run".encode(),
    "\u201cquoted\u201d".encode(),
    "mark\u200e\u2028\x85".encode(),
    b"Jos\xe9 M\xc3\xbcller",
]


def described(folder, text):
    (folder / "job.sub").write_bytes(b"executable = /bin/cat\n" + text + b"\n")
    return describe(folder / "job.sub", folder, environ=os.environ)


def test_a_latin_1_byte_in_a_comment_changes_nothing_else(tmp_path):
    (job,) = jobs_in(described(tmp_path, b"# Jos\xe9\narguments = M\xc3\xbcller Jos\xe9\nqueue"))
    assert as_bytes(job["Args"]) == b"M\xc3\xbcller Jos\xe9"


@pytest.mark.parametrize("source", [b"from list", b"from cat list |", b"matching files in/*"])
def test_items_name_the_same_files_without_a_warning(tmp_path, source):
    (tmp_path / "in").mkdir()
    paths = [b"in/" + name for name in NAMES]
    for path in paths:
        (tmp_path / os.fsdecode(path)).touch()
    (tmp_path / "list").write_bytes(b"\n".join(paths))
    text = b"skip_filechecks = false\ninput = $(f)\ntransfer_input_files = $(f), list\nqueue f " + source
    description = described(tmp_path, text)
    found = {as_bytes(job["In"]): as_bytes(job["TransferInput"]) for job in jobs_in(description)}
    assert (found, description.warnings) == ({path: path + b",list" for path in paths}, [])


@pytest.mark.parametrize("name", NAMES)
def test_a_field_of_an_item_is_kept(tmp_path, name):
    (tmp_path / "list").write_bytes(b"a;b\n" + name + b" ; " + name + b"\n")
    (job,) = jobs_in(described(tmp_path, b"input = $(a)\noutput = $Fnx(b)\nqueue from table(sep=;) list"))
    assert (as_bytes(job["In"]), as_bytes(job["Out"])) == (name, name)


def test_only_ascii_spaces_separate_items(tmp_path):
    jobs = jobs_in(described(tmp_path, "input = $(f)\nqueue f in (9\u202fAM b)".encode()))
    assert [job["In"] for job in jobs] == ["9\u202fAM", "b"]


def test_a_file_whose_every_space_was_pasted_gives_the_clean_jobs(tmp_path):
    text = "arguments = -n $(n)\nrequest_memory = 2 GB\nqueue n in (1, 2)"
    description = described(tmp_path, text.replace(" ", "\u00a0").encode())
    jobs = [(job["Args"], job["RequestMemory"]) for job in jobs_in(description)]
    assert jobs == [("-n 1", 2048), ("-n 2", 2048)]
    assert ["NO-BREAK SPACE" in warning for warning in description.warnings] == [True]


@pytest.mark.parametrize(
    "line",
    [
        "request_memory = 2~GB",
        "universe = vanilla~",
        "executable = /bin/cat~",
        "hold = ~true",
        "+Site = \u201cx\u201d",
        "queue 2~",
        "queue x in (a b)~",
        "queue x from list~",
        "if 1~>~0\nendif",
    ],
)
def test_a_pasted_character_that_spoils_a_value_is_named(tmp_path, line):
    (tmp_path / "list").write_text("a\n")
    with pytest.raises(InputError, match=r"(?s)job.sub:2: .*(U\+00A0|U\+201C|\\xa0)"):
        jobs_in(described(tmp_path, line.replace("~", "\u00a0").encode() + b"\nqueue"))
