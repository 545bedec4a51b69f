"""JOB_TRANSFORM in both syntaxes."""

import pytest

from condorlet.classad import UNDEFINED, ClassAd, parse
from condorlet.errors import InputError
from condorlet.lang.config import from_text
from condorlet.lang.config.transforms import load_transforms, parse_transform

CLUSTER = {"Owner": "bob", "M": 3, "X": parse("M + 1"), "RequestA": 1, "RequestB": 2, "JobUniverse": 5}


def difference(text, config="", **attributes):
    """What the transform changes; None stands for a deleted attribute."""
    cluster = ClassAd(CLUSTER | attributes)
    before = cluster.items()
    job = ClassAd({"ProcId": 0}, parent=cluster)
    changed = parse_transform("T", text, from_text(config)).apply(job, now=1000)
    assert cluster.items() == before
    differing = {name for name in {*job, *cluster} if job.get(name) != cluster.get(name)}
    assert differing - {"ProcId"} == set(changed)
    return {name: job.get(name) for name in changed}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("NAME site\nset Y = M * 2\nTRANSFORM", {"Y": parse("M * 2")}),
        ("SET M 3", {}),
        ("DEFAULT M 9\nDEFAULT Y 9", {"Y": 9}),
        ("EVALSET M X * 1.5\nEVALSET Y Nope\nEVALSET Z time()", {"M": 6.0, "Y": UNDEFINED, "Z": 1000}),
        ("COPY X Y\nCOPY Nope Z", {"Y": parse("M + 1")}),
        ("RENAME M N", {"M": None, "N": 3}),
        ("DELETE M\nDELETE Nope", {"M": None}),
        (r"COPY /^request(.*)/ Orig\1", {"OrigA": 1, "OrigB": 2}),
        (r"RENAME /questB/ N\0x", {"RequestB": None, "NquestBx": 2}),
        ("DELETE /^Request/", {"RequestA": None, "RequestB": None}),
        ("SET Y 1\nREQUIREMENTS M > 5", {}),
        ("REQUIREMENTS Nope > 5\nSET Y 1", {}),
        ("REQUIREMENTS M < 5\nUNIVERSE vanilla\nSET Y 1", {"Y": 1}),
        ("UNIVERSE local\nSET Y 1", {}),
        ('SET Y "$(MY.Owner)|$(MY.X)|$(MY.Nope)"', {"Y": "bob|M + 1|"}),
        ("SET X ($(MY.X)) * 2", {"X": parse("(M + 1) * 2")}),
        ("t = $(MY.M)0\nSET M 4\nSET Y $(t)", {"M": 4, "Y": 40}),
        ('EVALMACRO s strcat("q", Owner)\nSET Y "$(s)"\nSET Z $EVAL(X)', {"Y": "qbob", "Z": 4}),
        ("if defined MY.Nope\nSET Y 1\nelif M > 2\nSET Y 2\nelse\nSET Y 3\nendif", {"Y": 2}),
        ("SET Y $(MY.Nope) *\nSET Z 1", {"Z": 1}),
    ],
)
def test_native_commands(text, expected):
    assert difference(text) == expected


def test_config_macros_are_seen_and_temporary_ones_last_for_one_job():
    transform = parse_transform("T", "N = $(N) + 1\nEVALSET Y $(N)", from_text("N = $(HOUR)"))
    jobs = [ClassAd(), ClassAd()]
    assert [transform.apply(job, 0) for job in jobs] == [["Y"], ["Y"]]
    assert [job["Y"] for job in jobs] == [3601, 3601]


def test_a_jobs_text_is_never_read_as_macros():
    assert difference('SET Y "$(MY.Note)"', "Secret = x", Note="$(Secret) $$(A)") == {"Y": "$(Secret) $$(A)"}


def test_the_bracketed_form_copies_then_deletes_then_sets_then_evaluates():
    text = """[ eval_set_Z = M + Y; set_M = $(N); delete_X = true; set_Y = Old; copy_M = "Old";
                Requirements = TARGET.Owner == "bob"; ]"""
    assert difference(text, "N = 10") == {"Old": 3, "X": None, "M": 10, "Y": parse("Old"), "Z": 13}
    assert difference(text, "N = 10", Owner="ann") == {}


def test_transforms_load_in_the_order_named():
    config = from_text(
        "JOB_TRANSFORM_NAMES = B, Absent A\nJOB_TRANSFORM_A = SET a 1\nJOB_TRANSFORM_B = SET b 1"
    )
    assert [transform.name for transform in load_transforms(config)] == ["B", "A"]


@pytest.mark.parametrize(
    ("text", "changes", "warning"),
    [
        ("SET Y (\nSET Z 1", {"Z": 1}, "That line is skipped"),
        ("REQUIREMENTS M < $(HOUR)\nSET Z 1", {}, "macros are not expanded in REQUIREMENTS"),
        ("REQUIREMENTS = false\nSET Z 1", {"Z": 1}, "only defines a macro"),
    ],
)
def test_a_slip_that_htcondor_passes_over_has_the_same_effect_and_a_warning(text, changes, warning):
    assert difference(text) == changes
    assert warning in parse_transform("T", text, from_text("")).warnings[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("STE X $(Y)", "not a transform command"),
        ("SET X", "needs a value"),
        ("SET 1x 1", "needs the name of an attribute"),
        ("COPY X", "to copy to"),
        ("DELETE /(/", "not a regular expression"),
        ("if true\nSET X 1", 'has no "endif"'),
        ("[ copy_X = Y ]", "in quotes"),
        ("[ set_X = ]", "not a valid expression"),
    ],
)
def test_a_malformed_transform_is_refused_before_any_job_comes(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_transform("T", text, from_text(""))


def test_a_condition_with_no_answer_refuses_the_job():
    with pytest.raises(InputError, match='"if Nope > 0" is undefined for this job'):
        difference("if Nope > 0\nSET Y 1\nendif")
