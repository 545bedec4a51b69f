"""From a job's ad to what goes where."""

import errno

import pytest

from condorlet.classad import ClassAd, parse
from condorlet.model.owner_accounts import uses_sandbox
from condorlet.model.transfer.faults import Fault
from condorlet.model.transfer.match_time import with_filled_in
from condorlet.model.transfer.plan import STDERR, STDOUT, Destination, Plan
from condorlet.model.transfer.remaps import parse_remaps


def plan(**attributes):
    return Plan(ClassAd({"Iwd": "/iwd"} | attributes))


@pytest.mark.parametrize(
    ("should", "domain", "expected"),
    [("YES", "a", True), ("NO", "b", False), ("IF_NEEDED", "A", False), ("if_needed", "b", True)],
)
def test_a_sandbox_is_used_when_asked_for_or_across_domains(should, domain, expected):
    job = ClassAd({"ShouldTransferFiles": should, "FileSystemDomain": "a"})
    assert uses_sandbox(job, ClassAd({"FileSystemDomain": domain})) is expected


@pytest.mark.parametrize(
    ("entry", "path", "plain", "preserved"),
    [
        ("a/b c", "/iwd/a/b c", "b c", "a/b c"),
        ("a/b/", "/iwd/a/b/", "", "a/b"),
        ("./a//b", "/iwd/./a//b", "b", "a/b"),
        (".", "/iwd/.", "", ""),
        ("/x/y", "/x/y", "y", "y"),
        ("/x/y/", "/x/y/", "", ""),
        ("file:///x/a%20b", "/x/a b", "a b", "a b"),
    ],
)
def test_an_entry_arrives_under_its_last_name_unless_paths_are_preserved(entry, path, plain, preserved):
    for preserve, name in [(False, plain), (True, preserved)]:
        [source] = plan(TransferInput=f" {entry} ,", PreserveRelativePaths=preserve).inputs()
        assert (source.path, source.name) == (path, name)


def test_a_file_named_twice_is_sent_once_and_the_executable_comes_last():
    sources = plan(Cmd="/iwd/run", In="a", TransferInput="run, a, b").inputs()
    assert [source.name for source in sources] == ["b", "a", "run"]


@pytest.mark.parametrize("url", ["file://elsewhere/a", "file://"])
def test_only_local_file_urls_are_taken(url):
    with pytest.raises(Fault, match="the only URL that can stand here") as caught:
        plan(TransferInput=url).inputs()
    assert caught.value.subcode == errno.EPROTONOSUPPORT


def test_remaps_honour_escapes_and_skip_what_is_no_rule():
    text = r" a\;b = c\=d ;; e = f g; junk; e = late; h = i=j; k\\ = l\m; d/ = x"
    assert parse_remaps(text) == {"a;b": "c=d", "e": "f g", "h": "i=j", "k\\": "l\\m", "d": "x"}


@pytest.mark.parametrize(
    ("listed", "remaps", "name", "named", "below"),
    [
        (None, "", "a", "/iwd/", ("a",)),
        (None, "a = /x/b", "a", "/x/b", ()),
        (None, "a = file:///x/b", "a", "/x/b", ()),
        (None, "a = b; b = c", "a", "/iwd/c", ()),
        (None, "a = b; b = a", "a", "/iwd/a", ()),
        (None, "a = a/1", "a", "/iwd/a/1", ()),
        ("p/y", "p/y = wrong; y = k/y", "y", "/iwd/k/y", ()),
        ("d", "", "d/s/x", "/iwd/d", ("s", "x")),
        ("d", "d = ../e", "d/s/x", "/iwd/../e", ("s", "x")),
        ("d", "d = /", "d/x", "/", ("x",)),
        ("d", "d = e; d/s = f", "d/s/x", "/iwd/f", ("x",)),
        ("d/", "", "s/x", "/iwd/", ("s", "x")),
    ],
)
def test_a_destination_tells_what_the_submit_file_names_from_what_the_sandbox_chose(
    listed, remaps, name, named, below
):
    job = plan(TransferOutputRemaps=remaps, **({} if listed is None else {"TransferOutput": listed}))
    found = job.destination(name)
    assert (found.named.replace("//", "/"), found.below) == (named, below)


@pytest.mark.parametrize("listed", [{}, {"TransferOutput": "d, a"}, {"TransferOutput": "d/"}])
@pytest.mark.parametrize("name", ["../a", "/a", "d/../../a", "d//a", "d/.", "..", "", "a\0"])
def test_a_name_that_is_no_plain_relative_path_has_no_destination(listed, name):
    with pytest.raises(Fault, match="not a path inside the sandbox"):
        plan(**listed).destination(name)


@pytest.mark.parametrize(
    ("listed", "name"), [({}, "d/a"), ({"TransferOutput": "d"}, "dd"), ({"TransferOutput": ""}, "a")]
)
def test_a_name_that_the_job_does_not_list_has_no_destination(listed, name):
    with pytest.raises(Fault, match="not among the job's output"):
        plan(**listed).destination(name)


def test_output_destination_takes_all_but_standard_output():
    job = plan(OutputDestination="file:///x", Out="logs/o", Err="e", TransferOutputRemaps="e = f")
    assert job.destination("a").path == "/x/a"
    assert job.destination(STDOUT) == Destination("/iwd/logs/o")
    assert job.destination(STDERR) == Destination("/iwd/f")


def test_a_size_limit_is_an_expression_and_a_negative_one_is_none():
    assert plan(MaxTransferInputMB=parse("2 * Base"), Base=3).input_limit.megabytes == 6
    assert plan(MaxTransferOutputMB=-1).output_limit is None


@pytest.mark.parametrize(
    ("template", "claimed", "taken"),
    [
        ("out.$$(Name)", "out.node1", True),
        ("../$$([f(1)])/$$(A:b).txt", "../x/y.txt", True),
        ("out.$$(Name)", "other.node1", False),
        ("a$$(Name)a", "a", False),
        ("logs/$$(Name)", "logs/../../x", False),
        ("out", "out2", False),
    ],
)
def test_the_startd_may_fill_in_only_what_the_submit_file_left_open(template, claimed, taken):
    job = with_filled_in(ClassAd({"Out": template}), {"Out": claimed.encode()})
    assert job["Out"] == (claimed if taken else template)
