"""Tab completion: what is offered, and that each shell's script passes it on."""

import shutil
import subprocess

import pytest

from condorlet.commands.main import COMMANDS, main
from condorlet.commands.shell.completion import completions
from support.pools import clean_environment


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("condorlet hist", ["history"]),
        ("condorlet help hist", ["history"]),
        ("condor_q -hold", ["-hold", "-hold-codes", "-holdcodes"]),
        ("/some/bin/condor_q 12 --nob", ["--nobatch"]),
        ("condorlet q -nob", ["-nobatch"]),
        ("condorlet check --j", ["--json"]),
        ("condor_watch_q -g ", ["batch", "log", "cluster"]),
        ("condorlet completion z", ["zsh"]),
        ("condor_submit jo", []),
        ("condor_q -goodp", []),
        ("condor_q -- -nob", []),
        ("condorlet nothing -", []),
    ],
)
def test_what_is_offered(line, expected):
    assert list(completions(line.split(" "))) == expected


def test_every_command_offers_its_flags():
    assert [
        each.name for each in COMMANDS if "--help" not in completions(["condorlet", each.name, "--h"])
    ] == []


@pytest.mark.parametrize(
    ("shell", "program", "expected"),
    [
        (
            "bash",
            'COMP_WORDS=(condor_q "\\$(touch ran)" -nob) COMP_CWORD=2; complete -p condor_q >/dev/null &&'
            ' _condorlet condor_q -nob; echo "${COMPREPLY[@]}"',
            "-nobatch\n",
        ),
        (
            "zsh",
            "_describe() { print -l -- ${(P)2} }; words=(condor_q '$(touch ran)' -nob) CURRENT=3 PREFIX=-nob;"
            " $_comps[condor_q]",
            "-nobatch:A line for each job\n",
        ),
        ("fish", "complete --do-complete 'condor_q (touch ran) -nob'", "-nobatch\tA line for each job\n"),
    ],
)
def test_a_shell_gets_the_completions_and_runs_nothing_from_the_line(
    shell, program, expected, tmp_path, capsys
):
    if not (path := shutil.which(shell)):
        pytest.skip(f"{shell} is not installed")
    assert main(["completion", shell]) == 0
    (tmp_path / "condor_q").touch(0o755)
    environ = clean_environment() | {"HOME": str(tmp_path), "PATH": f"{tmp_path}:/usr/bin:/bin"}
    script = capsys.readouterr().out + program
    done = subprocess.run([path, "-c", script], cwd=tmp_path, env=environ, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == (expected, "")
    assert not (tmp_path / "ran").exists()
