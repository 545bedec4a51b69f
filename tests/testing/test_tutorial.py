"""The tutorial's files and commands work as they are written."""

import re
import shlex
from pathlib import Path

from support.pools import clean_environment, run_in_process

TUTORIAL = (Path(__file__).parents[2] / "docs/tutorial.md").read_text()


def test_the_tutorial_s_steps_give_what_it_shows(pytester):
    """A block under a file's name replaces or extends that file. A console block is run, and compared."""
    steps = re.findall(
        r"(?:^(Add to )?`(\S+)`:\n\n)?^```(\w*)\n(.*?)^```", TUTORIAL, re.MULTILINE | re.DOTALL
    )
    commands = []
    for extends, name, language, text in steps:
        if name:
            with open(name, "a" if extends else "w") as file:
                file.write(text)
        elif language == "console":
            command, *shown = text.splitlines()
            commands.append(argv := shlex.split(command.removeprefix("$ ")))
            if argv[0] == "pytest":
                printed = pytester.runpytest_subprocess(*argv[1:]).stdout.str()
            else:
                printed = run_in_process(argv, pytester.path, clean_environment()).stdout
            printed = " ".join(printed.split())
            assert [line for line in shown if line != "..." and " ".join(line.split()) not in printed] == []
    assert len(commands) >= 3
