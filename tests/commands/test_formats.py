"""The expected texts are what HTCondor's condor_q printed for the same ads, unless a test says otherwise."""

import pytest

from condorlet.classad import ClassAd, parse
from condorlet.commands.jobs.q import USAGE
from condorlet.commands.output.formats import chosen_format
from condorlet.errors import CondorletError

CLUSTER = ClassAd({"ClusterId": 3, "Label": "a b", "R": 2.5, "L": [1, "a"], "Twice": parse("R * 2")})
JOBS = [ClassAd({"ProcId": proc}, CLUSTER) for proc in (0, 1)]


def form(*argv):
    return chosen_format(USAGE.parse(argv), ["ClusterId", "ProcId"])


def printed(*argv, ads=JOBS):
    return "".join(form(*argv).text(ads, 1000))


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ("", "a b 2.5\n"),
        ("t", "a b\t2.5\n"),
        (",V", '"a b", 2.5\n'),
        ("n", "a b\n 2.5\n"),
        ("g", "\na b2.5\n"),
        ("l", "Label = a b R = 2.5\n"),
        ("jl,", "ID = 3.0, Label = a b, R = 2.5\n"),
        ("jlng", "\nID = 3.0\nLabel = a b\nR = 2.5\n"),
        ("lrng", '\nLabel = "a b"\nR = 2.5\n'),
    ],
)
def test_autoformat_options(options, text):
    assert printed(f"-af:{options}", "Label", "R", ads=JOBS[:1]) == text


def test_autoformat_shows_every_kind_of_value():
    texts = ["L", "Twice", "Nope", "1/0", "true", "R/3", "1e20", "[a=1]", "CurrentTime"]
    expected = '{ 1,"a" } 5.0 undefined error true 0.8333333333333334 1E+20 [ a = 1 ] 1000\n'
    assert printed("-af", *texts, ads=JOBS[:1]) == expected


def test_raw_values_are_not_evaluated():
    assert printed("-af:r", "Twice", "Nope", "R+1", ads=JOBS[:1]) == "R * 2 undefined R + 1\n"


def test_headings_stand_over_their_columns_even_with_no_ads():
    assert printed("-af:jh", "ProcId", "Label") == (
        " ID      ProcId Label\n   3.0   0      a b  \n   3.1   1      a b  \n"
    )
    assert printed("-af:h", "A", "B", ads=[]) == "A B\n"


@pytest.mark.parametrize(
    ("template", "expression", "text"),
    [
        ("[%d]", "R", "[2]"),
        ("[%5.1f]", "ProcId", "[  0.0]"),
        ("[%s]", "ProcId", "[0]"),
        ("[%s]", "Twice", "[R * 2]"),
        ("[%s]", "L", '[{ 1,"a" }]'),
        ("[%s]", "Nope", ""),
        ("[%s]", "true", ""),
        ("[%d]", "Label", ""),
        ("[%d]", "Nope", ""),
        ("[%d]", "true", "[1]"),
        ("[%v]", "Nope", "[undefined]"),
        ("[%-6v]", "Label", "[a b   ]"),
        ("[%V]", "Label", '["a b"]'),
        ("[%R]", "Label", '["a b"]'),
        ("[%x]", "255", "[ff]"),
        ("[%ld%%]", "3", "[3%]"),
        ("[%05d]", "3", "[00003]"),
        ("[%.1s]", "Label", "[a]"),
        ("[%c]", "65", "[A]"),
        ("[%e]", "R", "[2.500000e+00]"),
        ("%T", "3700", "  0+01:01:40"),
        ("plain", "Nope", "plain"),
        (r"\t%d\n", "ProcId", "\t0\n"),
    ],
)
def test_format_conversions(template, expression, text):
    assert printed("-format", template, expression, ads=JOBS[:1]) == text


def test_formats_and_autoformats_make_one_record():
    assert (
        printed("-af", "Label", "-af:V", "Label", "-format", "%d!", "ProcId", ads=JOBS[:1])
        == 'a b "a b" 0!\n'
    )


@pytest.mark.parametrize(
    ("flag", "text"),
    [
        ("-long", 'Label = "a b"\nProcId = 0\n\nLabel = "a b"\nProcId = 1\n\n'),
        ("-jsonl", '{"Label": "a b","ProcId": 0}\n{"Label": "a b","ProcId": 1}\n'),
        ("-long:new", '{\n[ Label = "a b"; ProcId = 0 ]\n,\n[ Label = "a b"; ProcId = 1 ]\n}\n'),
        (
            "-json",
            '[\n{\n  "Label": "a b",\n  "ProcId": 0\n}\n,\n{\n  "Label": "a b",\n  "ProcId": 1\n}\n]\n',
        ),
    ],
)
def test_whole_ads_keep_only_the_attributes_asked_for(flag, text):
    assert printed(flag, "-attributes", "label,ProcId, Nope") == text


def test_no_ads_are_nothing_in_json_and_an_empty_document_in_xml():
    assert printed("-json", ads=[]) == ""
    assert printed("-xml", ads=[]).endswith('"classads.dtd">\n<classads>\n</classads>\n')


def test_autoformat_chooses_the_attributes_of_whole_ads():
    assert printed("-long", "-af", "Label", ads=JOBS[:1]) == 'ClusterId = 3\nLabel = "a b"\nProcId = 0\n\n'


def test_only_the_attributes_that_are_read_are_asked_for():
    assert form("-af", "R * 2", "-format", "%s", "Label").projection == ["label", "r"]
    assert form("-af", "1").projection == ["ClusterId", "ProcId"]
    assert form("-af", "R", 'eval("Label")').projection == []


@pytest.mark.parametrize(
    ("argv", "complaint"),
    [
        (["-af", "R +"], 'cannot parse "R \\+"'),
        (["-af:z", "R"], 'no option "z"'),
        (["-long:yaml"], 'no form "yaml"'),
    ],
)
def test_a_bad_form_is_refused(argv, complaint):
    with pytest.raises(CondorletError, match=complaint):
        form(*argv)
