"""Sound files come out clean, and faulty ones with just the findings that are marked in them."""

from pathlib import Path

import pytest

from condorlet.analysis.check.findings import Code
from support.checking import check, located, read_cases

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
SOUND, FAULTY = (list(read_cases(HERE / name)) for name in ("sound.txt", "faulty.txt"))
EXAMPLES = sorted((ROOT / "examples").rglob("*.sub"))


def run(case):
    for name, text in case.files.items():
        Path(name).write_text(text)
    return check("job.sub", *["--config", "site.conf"] * ("site.conf" in case.files))


@pytest.mark.parametrize("case", SOUND, ids=lambda case: case.name)
def test_a_sound_file_is_clean(case):
    status, result = run(case)
    assert (status, result["findings"]) == (0, [])


@pytest.mark.parametrize("case", FAULTY, ids=lambda case: case.name)
def test_a_mistake_is_found_at_its_line_with_a_fix(case):
    status, result = run(case)
    assert located(result["findings"]) == case.expected, result["findings"]
    assert status == 1
    assert all(finding["message"] and finding["fix"] for finding in result["findings"])


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_the_examples_are_clean(example):
    assert check(example)[1]["findings"] == []


def test_every_code_is_documented_and_has_a_case():
    page = (ROOT / "docs/testing/check.md").read_text()
    assert [code for code in Code if f"| `{code}` |" not in page] == []
    cased = {code for case in FAULTY for _, _, code in case.expected}
    assert set(Code) - cased == {Code.UNREADABLE, Code.ASSUMED, Code.WARNING}


def test_the_release_offered_for_a_growing_disk_request_picks_disk_holds():
    Path("job.sub").write_text("executable = fit\nrequest_disk = 1048576 * (NumJobStarts + 1)\nqueue\n")
    (finding,) = check("job.sub")[1]["findings"]
    assert "HoldReasonCode == 34 && HoldReasonSubCode == 104 &&" in finding["fix"]
