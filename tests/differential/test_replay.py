"""The simulated pool beside HTCondor's recorded account of the generated cases."""

import copy
import lzma
import re

import pytest
from differential import cases, comparing, known, playing

pytestmark = pytest.mark.filterwarnings("ignore::condorlet.testing.PoolWarning")


@pytest.fixture(scope="module")
def recording():
    return playing.load()


def test_the_recording_is_of_the_cases_that_the_seed_makes(recording):
    made = {playing.describe(case) for site in cases.generate() for case in site}
    assert set(recording) == made
    assert len(made) >= 500
    assert [take["error"] for takes in recording.values() for take in takes if "error" in take] == []


def test_the_recording_names_no_machine():
    text = lzma.decompress(playing.RECORDING.read_bytes()).decode()
    assert set(re.findall(r"(?<![\w/])/[a-z]+", text)) <= {"/work", "/scratch", "/dev"}
    assert not re.search(r"\d+\.\d+\.\d+\.\d+", text)


def test_we_differ_from_htcondor_only_as_is_known(recording):
    unknown, seen = {}, set()
    for site in cases.generate():
        for case, ours in zip(site, playing.on_simulated(site), strict=True):
            description = playing.describe(case)
            for kind, values in comparing.differences(recording[description], ours).items():
                seen.add(entry := known.account_for(kind, description))
                if entry is None:
                    unknown.setdefault(kind, (case.name, *values))
    assert unknown == {}, "To see a case, run: python tests/differential show CASE"
    assert [entry for entry in known.KNOWN if entry not in seen] == []


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        (lambda ours: ours["ad"].update(NumJobStarts="77"), "ad NumJobStarts: differs"),
        (lambda ours: ours["ad"].update(Novel="1"), "ad Novel: extra"),
        (lambda ours: ours["ad"].pop("CommittedTime"), "ad CommittedTime: missing"),
        (lambda ours: ours["ad"].update(CommittedTime='"long"'), "ad CommittedTime: differs"),
        (lambda ours: ours["attempts"][0].update(memory=1), "attempts' memory: differs"),
        (lambda ours: ours["attempts"].pop(), "endings"),
        (
            lambda ours: ours.update(log=ours["log"].replace("Job executing", "Job on")),
            "text of 001: differs",
        ),
    ],
)
def test_the_comparison_notices(recording, change, kind):
    description = playing.describe(cases.generate(sites=1)[0][4])
    takes = recording[description][:1]
    ours = copy.deepcopy(takes[0])
    assert comparing.differences(takes, ours) == {}
    change(ours)
    assert list(comparing.differences(takes, ours)) == [kind]
