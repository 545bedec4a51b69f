"""condorlet completion: tab completion for bash, zsh and fish, from the commands' own tables of flags.

The script that it prints holds no flags. At each Tab the shell asks `--words`, so a saved script stays right.
"""

import importlib
import os
import shlex
import sys

from condorlet.client.command_names import HTCONDOR_COMMANDS
from condorlet.commands.main import COMMANDS
from condorlet.commands.options.flags import Flag, Usage

USAGE = Usage(
    "condorlet completion",
    "<bash|zsh|fish>",
    [Flag("words", "", "Print the completions of the last word after --, as the scripts ask it to")],
)

_SCRIPTS = {
    "bash": """\
_condorlet() {{
    local line
    COMPREPLY=()
    while IFS= read -r line; do
        COMPREPLY+=("${{line%%$'\\t'*}}")
    done < <({ask} "${{COMP_WORDS[@]:0:COMP_CWORD}}" "$2" 2>/dev/null)
}}
complete -o default -F _condorlet {names}""",
    "zsh": """\
_condorlet() {{
    local -a found
    found=(${{(f)"$({ask} "${{(@)words[1,CURRENT-1]}}" "$PREFIX" 2>/dev/null)"}})
    found=(${{found/$'\\t'/:}})
    if (( $#found )); then _describe condorlet found; else _files; fi
}}
(( $+functions[compdef] )) || {{ autoload -Uz compinit && compinit }}
compdef _condorlet {names}""",
    "fish": """\
function __condorlet
    set -l word (commandline --current-token --cut-at-cursor)
    {ask} (commandline --current-process --tokenize --cut-at-cursor) "$word" 2>/dev/null
end
for name in {names}
    complete --command $name --arguments '(__condorlet)'
end""",
}


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    if "words" in arguments:
        for word, meaning in completions(arguments.words).items():
            print(f"{word}\t{meaning}".rstrip())
    elif len(arguments.words) == 1 and (script := _SCRIPTS.get(arguments.words[0])):
        # -P, since a Tab must not import whatever the current folder holds.
        ask = shlex.join([sys.executable, "-P", "-m", "condorlet", "completion", "--words", "--"])
        print(script.format(ask=ask, names=" ".join(["condorlet", *HTCONDOR_COMMANDS])))
    else:
        raise USAGE.error("name one shell: bash, zsh or fish")
    return 0


def completions(line: list[str]) -> dict[str, str]:
    """What the line's last word may become, each with its meaning. With none, the shell offers files."""
    if len(line) < 2:
        return {}
    program, *before, word = line
    if (name := os.path.basename(program)) not in HTCONDOR_COMMANDS:
        if before in ([], ["help"]):
            return _beginning_with(word, {command.name: command.summary for command in COMMANDS})
        name, *before = before
    for command in COMMANDS:
        if name in (command.name, command.htcondor_name) and name:
            return _beginning_with(
                word, _choices(importlib.import_module(command.module).USAGE, before, word)
            )
    return {}


def _choices(usage: Usage, before: list[str], word: str) -> dict[str, str]:
    if "--" in before:
        return {}
    if word.startswith("-"):
        return {
            f"--{name}" if word.startswith("--") else usage.dashed(name): flag.summary
            for flag in usage.flags
            for name in flag.spellings.replace("|", "").split()
        }
    if usage is USAGE:
        return dict.fromkeys(_SCRIPTS, "")
    flag = usage.flag_for(before[-1]) if before else None
    choices = flag.takes.strip("<>").split("|") if flag else []
    return dict.fromkeys(choices, "") if len(choices) > 1 and all(map(str.isalpha, choices)) else {}


def _beginning_with(word: str, choices: dict[str, str]) -> dict[str, str]:
    return {choice: meaning for choice, meaning in choices.items() if choice.startswith(word)}
