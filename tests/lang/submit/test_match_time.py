import pytest

from condorlet.classad import ClassAd, parse
from condorlet.lang.submit.arguments import job_arguments
from condorlet.lang.submit.match_time import ExpansionError, expand_for_match

SLOT = ClassAd({"Index": '/data/"x" y', "Cpus": 1, "Memory": 4096, "Spare": parse("Memory + 1")})


@pytest.mark.parametrize(
    ("written", "expanded"),
    [
        ("-f $$(index) -n $$(Cpus)", '-f /data/"x" y -n 1'),
        ("$$(Spare)", "Memory + 1"),
        ("$$(Missing:a b) $$(Cpus:9) <$$(Missing:)>", "a b 1 <>"),
        ("$$([TARGET.Memory / 2]) $$([(NumJobStarts + 1) * 2]) $$([time()])", "2048 6 50"),
        ("$$([{1, 2}[1]])", "2"),
        ("$$([1.5 + 1])", "2.500000000000000E+00"),
        ("$$(DOLLARDOLLAR)(Cpus)", "$$(Cpus)"),
    ],
)
def test_references_are_filled_in(written, expanded):
    job = ClassAd({"NumJobStarts": 2}, parent=ClassAd({"Args": written}))
    changes = expand_for_match(job, SLOT, 50)
    assert changes["Args"] == changes["MATCH_EXP_Args"] == expanded


def test_what_was_read_from_the_slot_is_recorded():
    job = ClassAd({"Cmd": "run.$$(Cpus).$$(Flavour:plain)"})
    assert expand_for_match(job, SLOT, 0) == {
        "Cmd": "run.1.plain",
        "MATCH_EXP_Cmd": "run.1.plain",
        "MATCH_Cpus": 1,
        "MATCH_Flavour": "plain",
    }


def test_a_value_with_quotes_stays_inside_an_expressions_string():
    job = ClassAd({"Label": parse('strcat("$$(Index)", "!")')})
    assert expand_for_match(job, SLOT, 0)["Label"].evaluate() == '/data/"x" y!'


def test_a_later_match_starts_again_from_what_was_written():
    job = ClassAd({"Args": "$$(Cpus)", "MATCH_Cpus": 8, "MATCH_EXP_Args": "$$(Gone)"})
    assert expand_for_match(job, SLOT, 0) == {"Args": "1", "MATCH_EXP_Args": "1", "MATCH_Cpus": 1}


def test_a_job_with_no_reference_is_left_alone(submit):
    (job,), _ = submit("arguments = $$ $(DOLLAR)(x)\nqueue")
    assert expand_for_match(job, SLOT, 0) == {}


def test_the_scratch_folder_reaches_the_arguments(submit):
    (job,), _ = submit("arguments = $$(CondorScratchDir)/out\nqueue")
    job.update(expand_for_match(job, SLOT, 0))
    assert job_arguments(job, "/scratch") == ["/scratch/out"]


@pytest.mark.parametrize("inside", ["Missing", "ProcId", "[Missing + 1]", "[1 +]"])
def test_what_cannot_be_filled_in_gives_htcondors_hold_reason(inside):
    with pytest.raises(ExpansionError) as failure:
        expand_for_match(ClassAd({"ProcId": 0, "Args": f"$$({inside})"}), SLOT, 0)
    assert str(failure.value) == f"Cannot expand $$ expression ({inside})."
