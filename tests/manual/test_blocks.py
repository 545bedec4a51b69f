"""Every command and program in the manual is run: here, by a test that is named here, or by CI itself.

A page is followed from top to bottom. A block under "`name`:" is that file, and one under "Add to `name`:"
extends it. Each `sh` command must succeed, and each `console` command must print what is shown.
"""

import contextlib
import re
import subprocess

import pytest
import yaml

from support.following import Reader, first_missing, steps
from support.manual import PAGES, ROOT, SHARED_POOL_PAGES, blocks

OWN_PAGES = [page for page in PAGES if page not in SHARED_POOL_PAGES]

# By a command's opening words.
RUN_ELSEWHERE = {
    "condor_history -json": (
        "tests/analysis/replay/test_histories.py::test_a_pool_s_folder_and_its_history_give_the_same_jobs"
    ),
    "condor_ssh_to_job": (
        "tests/commands/test_ssh_to_job.py::"
        "test_a_command_has_the_jobs_folder_and_environment_and_its_own_streams_and_status"
    ),
    "condorlet up --head": (
        "tests/lab/test_manual.py::"
        "test_the_readmes_head_prints_the_command_that_joins_a_worker_and_forgets_it_when_gone"
    ),
}
NOT_RUN = {
    "python3 -m venv": "It downloads the dependencies. `make test` installs the same way.",
    "pip install": "It downloads the dependencies. tests/test_packaging.py builds what it would install.",
    "make bench": "It takes minutes and a second install. tests/test_benchmarks.py runs parts of it.",
}

# The reader's own files, which a page names and does not show.
THEIR_FILES = {
    "job.sub": "shell = true\nlog = job.log\nqueue\n",
    "fit.sub": (ROOT / "tests/testing/fit.sub").read_text(),
    "site.conf": "NUM_CPUS = 2\n",
}
# What a page says that the reader has done.
_A_POOL = ["condorlet up", 'eval "$(condorlet env)"']
BEFOREHAND = {
    "docs/commands/README.md": [*_A_POOL, "condor_submit job.sub leave_in_queue=true"],
    "docs/commands/jobs.md": [*_A_POOL, "condor_submit job.sub leave_in_queue=true"],
    "docs/commands/pool.md": ['eval "$(condorlet env)"'],
    "docs/tutorial.md": _A_POOL,  # in place of the site's
    "docs/dags.md": ["cd examples/dag"],
    "docs/files.md": [*_A_POOL, *["condor_submit hold=true shell=true -queue 1"] * 11],  # its job is 12
}


def code_of(page):
    return [block for block in blocks(page) if block.is_code]


def commands_of(page):
    return [command for block in code_of(page) if block.language != "python" for command, _ in steps(block)]


def is_run_here(command):
    by_ci = [line.strip() for line in (ROOT / ".ci/run").read_text().splitlines()]
    return not command.startswith((*RUN_ELSEWHERE, *NOT_RUN)) and command not in by_ci


def unmade(command):
    """In place of `make TARGET`, the target's own commands, with the environment that is here already."""
    if not command.startswith("make "):
        return [command]
    dry = ["make", "--dry-run", "--no-print-directory", "VENV=.venv", "--old-file=.venv/.product"]
    recipe = subprocess.check_output([*dry, *command.split()[1:]], cwd=ROOT, text=True)
    return recipe.replace(".venv/bin/", "").splitlines()


@pytest.fixture
def reader(request, tmp_path):
    with contextlib.closing(Reader(tmp_path, lambda: request.getfixturevalue("ray_host"))) as reader:
        yield reader


@pytest.mark.parametrize("page", [page for page in OWN_PAGES if code_of(page)])
def test_a_reader_can_follow(page, reader):
    for name, text in THEIR_FILES.items():
        reader.write(name, text)
    for command in BEFOREHAND.get(page, ()):
        reader.follow(command)
    unrun = []
    for block in blocks(page):
        if block.file:
            reader.write(block.file, block.text, extends=block.extends)
            unrun += [block] * block.is_code
        elif block.language == "python":
            reader.follow_python(block.text)
        elif block.is_code:
            assert block.language in ("sh", "console"), f"{block}: nothing runs {block.language}"
            for command, shown in steps(block):
                for each in unmade(command) if is_run_here(command) else ():
                    reader.follow(each, shown)
                    unrun = [file for file in unrun if not runs(each, file.file)]
    assert not unrun, f"{unrun[0]}: no later command runs {unrun[0].file}"


def runs(command, file):
    return file in command.split() or (command.startswith("pytest") and file.startswith("test_"))


@pytest.mark.parametrize("page", PAGES)
def test_no_plain_block_hides_a_session_at_a_prompt(page):
    assert [str(b) for b in blocks(page) if not b.is_code and re.search(r"(?m)^(\$|>>>) ", b.text)] == []


@pytest.mark.parametrize("page", PAGES)
def test_every_fence_is_one_that_the_reader_of_blocks_finds(page):
    assert len(re.findall(r"(?m)^[ >]*(?:```|~~~)", (ROOT / page).read_text())) == 2 * len(blocks(page))


def test_the_workflow_s_commands_are_those_that_its_page_runs():
    (workflow,) = (
        yaml.safe_load(block.text) for block in blocks("docs/testing/ci.md") if block.language == "yaml"
    )
    commands = {step["run"] for step in workflow["jobs"]["test"]["steps"] if "run" in step}
    assert commands
    assert commands <= set(commands_of("docs/testing/ci.md"))


@pytest.mark.parametrize("words", [*RUN_ELSEWHERE, *NOT_RUN])
def test_each_exception_is_still_needed(words):
    assert any(command.startswith(words) for page in OWN_PAGES for command in commands_of(page))


@pytest.mark.parametrize("test", RUN_ELSEWHERE.values())
def test_the_tests_that_are_named_exist(test):
    file, name = test.split("::")
    assert f"\ndef {name}(" in (ROOT / file).read_text()


def test_the_shared_pool_s_pages_have_a_test_of_their_own():
    assert "SHARED_POOL_PAGES" in (ROOT / "tests/lab/test_manual.py").read_text()


@pytest.mark.parametrize(
    ("command", "shown"),
    [("false", None), ("condorlet q", None), ("condor_version", None), ("echo a", ["b"]), ("false", [])],
)
def test_a_command_that_fails_or_is_not_on_path_or_prints_otherwise_is_caught(command, shown, reader):
    with pytest.raises(AssertionError):
        reader.follow(command, shown)


def test_what_is_shown_must_come_in_its_order():
    assert first_missing(["a  b", "...", "d"], "a b\nc\nd\n") is None
    assert first_missing(["d", "a b"], "a b\nc\nd\n") == "a b"
