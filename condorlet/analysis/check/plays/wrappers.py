"""Tells whether a job's executable is a shell script that outlives its program, and so hides its signal."""

import os
import re

from condorlet.classad import ClassAd
from condorlet.errors import CondorletError
from condorlet.lang.submit.arguments import job_arguments

_SHELL = r"(?:ba|da|z|k|t?c|a)?sh"
_LONGEST_READ = 1 << 16
_STRING_OR_COMMENT = re.compile(r"""("(?:[^"\\]|\\.)*+"|'[^']*+')|(?<!\S)#.*""")
_LEADING = re.compile(r"(?:\s+|(?:if|then|else|elif|while|until|do|time)\s|[!{(]|\w+=\S*)*+")
_NO_PROGRAM = frozenset(
    """: . [ [[ } ) alias case cat cd chmod cp date declare done echo esac exit export false fi for hostname
    local ls mkdir module mv printf pwd read return rm set shift shopt sleep source test touch trap true
    ulimit umask unset""".split()  # noqa: SIM905
)


def hides_signals(job: ClassAd, submit_file: str) -> bool | None:
    """Whether the executable hides its program's signal; None for a shell script that is not here."""
    path = job.string("Cmd")

    def located(name: str) -> str:
        """Where submit would look; or else beside the file, which may be checked from another folder."""
        usual = os.path.join(job.string("Iwd"), name)
        beside = os.path.join(os.path.dirname(submit_file), os.path.relpath(usual))
        return usual if os.path.exists(usual) else beside

    if not re.fullmatch(_SHELL, os.path.basename(path)):
        return _file_hides_signals(located(path), is_for_a_shell=False)
    try:
        words = job_arguments(job)
    except CondorletError:
        return None
    operand = next((word for word in words if not word.startswith("-")), "")
    if any(re.fullmatch(r"-[a-z]*c", word) for word in words):
        # A shell that is given one command becomes that command.
        return len(_commands(operand)) > 1 and _runs_a_child(operand)
    return _file_hides_signals(located(operand), is_for_a_shell=True)


def _file_hides_signals(path: str, is_for_a_shell: bool) -> bool | None:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return None if is_for_a_shell or re.search(rf"\.{_SHELL}$", path) else False
    with open(path, "rb") as file:
        text = file.read(_LONGEST_READ).decode(errors="replace")
    is_script = is_for_a_shell or re.match(rf"#![^\n]*[/ ]{_SHELL}\b", text)
    return bool(is_script) and _runs_a_child(text)


def _commands(script: str) -> list[list[str]]:
    bare = _STRING_OR_COMMENT.sub(lambda found: "quoted" if found[1] else "", script.replace("\\\n", " "))
    parts = re.split(r"[\n;|]|&&", bare)
    return [words for part in parts if (words := _LEADING.sub("", part, count=1).split())]


def _runs_a_child(script: str) -> bool:
    commands = _commands(script)
    for first, *rest in commands:
        # `exec >log` only redirects; `kill -9 $$` passes a signal on.
        if (first == "exec" and rest and not re.match(r"\d*[<>&]", rest[0])) or (
            first == "kill" and "$$" in rest
        ):
            return False
    return any(words[0] not in (*_NO_PROGRAM, "exec") for words in commands)
