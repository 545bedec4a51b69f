import importlib
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from condorlet import HTCONDOR_VERSION, __version__
from condorlet.client.environment import pool_config
from condorlet.commands.main import COMMANDS, main
from support.pools import clean_environment

CONDORLET = [sys.executable, "-m", "condorlet"]
SUBMITTED = "000 (001.000.000) 2026-01-02 03:04:05 Job submitted from host: <127.0.0.1:1>\n...\n"


@pytest.fixture(autouse=True)
def no_pool(tmp_path, monkeypatch):
    monkeypatch.delenv("CONDOR_CONFIG", raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.name)
def test_every_command_has_help_and_is_in_the_overview(command, capsys):
    assert main([command.name, "--help"]) == 0
    assert capsys.readouterr().out.startswith("Usage: ")
    assert main(["--help"]) == 0
    assert command.summary in capsys.readouterr().out


@pytest.mark.parametrize("command", [c for c in COMMANDS if c.htcondor_name], ids=lambda c: c.name)
def test_the_manual_has_every_flag(command):
    pages = Path(__file__).parents[2] / "docs/commands"
    shared = (pages / "README.md").read_text().partition("\n## Differences")[0]
    sections = [
        text for page in ("jobs.md", "pool.md") for text in (pages / page).read_text().split("\n## `")[1:]
    ]
    (section,) = (
        text for text in sections if command.htcondor_name in re.findall(r"\w+", text.split("\n")[0])
    )
    flags = importlib.import_module(command.module).USAGE.flags
    documented = re.findall(r"[` ]-(?:no-)?([\w-]+)", shared + section)
    assert [flag.name for flag in flags if flag.name.removeprefix("no-") not in documented] == []


def test_no_command_refuses_debug_which_cannot_change_a_result():
    usages = [importlib.import_module(command.module).USAGE for command in COMMANDS]
    assert [each.command for each in usages if "debug" in (flag.name for flag in each.lacking)] == []
    assert main(["classad_eval", "-debug", "1"]) == 0


def test_versions(capsys):
    assert main(["--version"]) == main(["condor_version"]) == 0
    ours, version, platform = capsys.readouterr().out.splitlines()
    assert ours == f"condorlet {__version__}"
    assert re.fullmatch(rf"\$CondorVersion: {HTCONDOR_VERSION} \d{{4}}-\d\d-\d\d .*\$", version)
    assert re.fullmatch(r"\$CondorPlatform: \w+-\S+ \$", platform)


def test_a_misspelt_command_gets_a_suggestion(capsys):
    assert main(["histroy"]) == 1
    assert "Did you mean `condorlet history`?" in capsys.readouterr().err


@pytest.mark.parametrize("argv", [["q"], ["status"], ["history"], ["rm", "1"], ["drain", "node1"]])
def test_with_no_pool_a_command_says_how_to_start_one(argv, capsys):
    assert main(argv) == 1
    assert "Start one with: condorlet up" in capsys.readouterr().err


def test_a_plain_config_file_is_read_with_no_pool(tmp_path, monkeypatch):
    (tmp_path / "site.conf").write_text("ANSWER = 6 * 7\n")
    monkeypatch.setenv("CONDOR_CONFIG", str(tmp_path / "site.conf"))
    assert pool_config().integer("ANSWER") == 42


def test_bytes_that_are_not_utf8_pass_through_in_any_locale():
    env = {**clean_environment(), "PYTHONIOENCODING": "ascii:strict"}
    done = subprocess.run([*CONDORLET, "wait", b"caf\xe9.log"], capture_output=True, env=env)
    assert (done.returncode, b"Traceback" in done.stderr) == (1, False)
    assert done.stderr.startswith(b"Couldn't open caf")


def test_an_owner_whose_name_is_not_utf8_is_refused(capsys):
    assert main(["q", os.fsdecode(b"caf\xe9")]) == 1
    assert "not UTF-8" in capsys.readouterr().err


def test_a_closed_pipe_ends_a_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*CONDORLET, "version"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (128 + signal.SIGPIPE, b"")


def redirected(redirection, *arguments):
    done = subprocess.run(
        ["sh", "-c", f'"$@" {redirection}', "sh", *CONDORLET, *arguments], capture_output=True
    )
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize("command", ["submit -dry-run - -", "replay -", "q -jobads - -af ClusterId"])
def test_a_closed_input_is_an_empty_one(command):
    assert redirected("<&-", *command.split()) == redirected("</dev/null", *command.split())


def test_an_error_stays_out_of_the_output_when_stderr_is_closed():
    assert redirected("2>&-", "q", "-bogus") == (1, b"", b"")


def test_a_full_disk_is_reported():
    with open("/dev/full", "w") as full:
        done = subprocess.run([*CONDORLET, "version"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (1, "condorlet: No space left on device\n")


def test_ctrl_c_ends_a_command_quietly(tmp_path):
    (tmp_path / "log").write_bytes(SUBMITTED.encode().replace(b"host", b"h\xf4te"))
    script = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); import condorlet.__main__"
    )
    argv = [sys.executable, "-c", script, "wait", "-echo", tmp_path / "log"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert b"h\xf4te" in process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert (process.communicate()[1], process.returncode) == (b"", 128 + signal.SIGINT)


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        ("q", "ray rich regex psutil condorlet.lang.config condorlet.lang.submit"),
        ("wait", "grpc google condorlet.classad"),
    ],
)
def test_commands_import_only_what_they_need(command, unwanted):
    also = "condorlet.client.client" if command == "q" else "sys"
    script = f"import sys, condorlet.commands.jobs.{command}, {also}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert set(loaded.split()) & set(unwanted.split()) == set()


@pytest.mark.parametrize(
    ("word", "meant"),
    [
        ("stop", "down"),
        ("shutdown", "down"),
        ("start", "up"),
        ("queue", "q"),
        ("condor_histroy", "history"),
    ],
)
def test_an_unknown_command_suggests_the_one_that_is_meant(word, meant, capsys):
    assert main([word]) == 1
    assert f"Did you mean `condorlet {meant}`?" in capsys.readouterr().err


def test_the_overview_s_summaries_line_up_in_each_list(capsys):
    main(["--help"])
    lines = capsys.readouterr().out.splitlines()
    starts = {
        (bool(c.htcondor_name), line.find(c.summary)) for c in COMMANDS for line in lines if c.summary in line
    }
    assert len(starts) == 2


def test_run_defines_macros_for_a_submit_file_and_refuses_them_for_a_dag(tmp_path, capsys):
    (tmp_path / "job.sub").write_text("error : the word is $(word)\n")
    assert main(["run", str(tmp_path / "job.sub"), "word=red"]) == 1
    assert "the word is red" in capsys.readouterr().err
    assert main(["run", "flow.dag", "word=red"]) == 1
    assert "with VARS" in capsys.readouterr().err
