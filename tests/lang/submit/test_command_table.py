"""Every one of HTCondor's submit commands has a class, and its truth values are read as it reads them."""

from pathlib import Path

import pytest

from condorlet.errors import InputError
from condorlet.lang.submit.commands import BOOLEANS, COMMANDS, find_command, main_name, why_unused

NOT_COMMANDS = {"queue", "cluster", "process", "submit_file", "remote_*", "require_*"}
"""A statement, built-in macros, and prefixes of names that are listed in full."""
BY_PREFIX = {"request_*", "transform_body_*"}


def test_each_of_htcondors_submit_commands_is_classed():
    names = set((Path(__file__).parent / "htcondor_commands.txt").read_text().split())
    assert len(names) > 290
    samples = [name.replace("*", "x") for name in sorted(names - NOT_COMMANDS - BY_PREFIX)]
    assert [name for name in samples if not (find_command(main_name(name)) or why_unused(name))] == []
    assert [name for name in COMMANDS if why_unused(name)] == []


@pytest.mark.parametrize(
    ("line", "hint"),
    [("machine_count = 4", "the parallel universe"), ("request_gpu_memory = 4", "gpus_minimum_memory")],
)
def test_a_command_that_no_job_here_reads_is_named_with_the_reason(submit, line, hint):
    (job,), (warning,) = submit(f"{line}\nqueue")
    assert f"'{line}' was unused" in warning
    assert hint in warning
    assert "gpu_memory" not in str(job["Requirements"])


@pytest.mark.parametrize("word", ["yes", "true", "t", "2", "undefined", "no", "0"])
def test_the_executable_is_transferred_unless_the_word_starts_with_an_f(submit, word):
    (job,), warnings = submit(f"transfer_executable = {word}\nqueue")
    assert "TransferExecutable" not in job
    assert ["counts as true" in warning for warning in warnings] == [True] * (word in ("no", "0"))
    assert submit("transfer_executable = F\nqueue")[0][0]["TransferExecutable"] is False


def test_the_executable_cannot_be_transferred_without_file_transfer(submit):
    with pytest.raises(InputError, match="transfer_executable = true: should_transfer_files is NO"):
        submit("should_transfer_files = NO\ntransfer_executable = true\nqueue")


@pytest.mark.parametrize("command", [*sorted(BOOLEANS), "hold", "nice_user", "preserve_relative_paths"])
def test_any_other_truth_value_is_no_plain_word(submit, command):
    with pytest.raises(InputError, match=f"{command} = no: must be true or false"):
        submit(f"{command} = no\nqueue")


def test_file_checks_can_be_warnings(submit):
    _, (warning,) = submit("skip_filechecks = warn\ninput = absent\nqueue")
    assert warning.startswith("job.sub:3: input = absent: cannot read ")
    with pytest.raises(InputError, match="skip_filechecks = yes: must be true or false"):
        submit("skip_filechecks = yes\nqueue")
