"""A job that asks for what condorlet lacks is refused by name, unless going without changes nothing."""

import pytest

from condorlet.classad import ClassAd
from condorlet.errors import InputError
from condorlet.lang.config import from_text
from condorlet.lang.config.problems import find_problems
from condorlet.lang.config.unsupported import UNSUPPORTED, Concern
from condorlet.lang.submit.rules.refusals import refuse_attributes

SPELLINGS = [
    (name, feature)
    for feature in UNSUPPORTED
    for command, attribute in feature.pairs()
    for name in (command, attribute and f"+{attribute}")
    if name
]


@pytest.mark.parametrize(("name", "feature"), SPELLINGS, ids=[name for name, _ in SPELLINGS])
def test_each_command_and_attribute_is_refused_unless_it_concerns_a_program_that_never_runs(
    submit, name, feature
):
    lines = f"{name} = {'false' if feature.usual else 1}\nqueue"
    with pytest.raises(InputError) as caught:
        submit(lines)
    assert str(caught.value).startswith(f"job.sub:2: {name} = ")
    assert feature.cause in str(caught.value)
    if feature.concern is Concern.PROGRAM:
        assert submit(lines, scripted=True)[1] == []
    else:
        with pytest.raises(InputError):
            submit(lines, scripted=True)


@pytest.mark.parametrize(
    "lines",
    [
        "checkpoint_destination = file:///results",
        '+ContainerServiceNames = "web"',
        "MY.lastmatchlistlength = time() + 60",
        "LastMatchListLength = 5",
        "encrypt_execute_directory = 1",
        "log_xml = True",
        "match_list_length = $(Process) == 2",
        "output = osdf:///b",
        "executable = https://example.invalid/a",
    ],
)
def test_as_people_write_it(submit, lines):
    with pytest.raises(InputError, match=r"job.sub:2: .*: condorlet "):
        submit(f"{lines}\nqueue")


def test_a_later_job_alone_may_be_the_one_that_asks(submit):
    with pytest.raises(InputError, match=r"match_list_length = true: .*\(in job 2, where skip = true\)"):
        submit("match_list_length = $(skip)\nqueue skip in (false, false, true)")


@pytest.mark.parametrize(
    "lines",
    [
        "match_list_length = false",
        "log_xml = False",
        "want_job_networking = true",
        "want_graceful_removal = true",
        "encrypt_execute_directory = 0",
        "coresize = 0",
        "match_list_length =",
        "+LastMatchListLength = undefined",
        '+ContainerServiceNames = ""',
        "transfer_input_files = file:///etc/hostname",
    ],
)
def test_asking_for_what_happens_anyway_is_accepted_in_silence(submit, lines):
    (_,), warnings = submit(f"{lines}\nqueue")
    assert warnings == []


def test_the_knob_lets_any_image_be_left_out(submit):
    (job,), _ = submit('+SingularityImage = "a"\nqueue', "CONDORLET_RUN_CONTAINER_JOBS_ON_HOST = true")
    assert job["SingularityImage"] == "a"


def test_an_edit_may_clear_such_an_attribute_but_not_set_it():
    refuse_attributes(ClassAd({"WantParallelScheduling": False, "Other": 1}))
    with pytest.raises(InputError, match="LastMatchListLength cannot be set"):
        refuse_attributes(ClassAd({"LastMatchListLength": 5}))


@pytest.mark.parametrize(
    "config",
    [
        "SUBMIT_ATTRS = LastMatchListLength\nLastMatchListLength = 5",
        "JOB_TRANSFORM_NAMES = A\nJOB_TRANSFORM_A = SET LastMatchListLength 5",
        "JOB_TRANSFORM_NAMES = A\nJOB_TRANSFORM_A = EVALSET LastMatchListLength $(MY.QDate) + 5",
        "JOB_TRANSFORM_NAMES = A\nJOB_TRANSFORM_A = [ set_LastMatchListLength = 5 ]",
    ],
)
def test_a_sites_config_that_sets_one_is_named_once_and_stops_no_job(submit, config):
    named = [
        problem
        for problem in find_problems(from_text(config, "f"))
        if "LastMatchListLength has no effect" in problem
    ]
    assert [problem[:4] for problem in named] == ["f:2:"]
    assert len(submit("queue", config)[0]) == 1
