"""HTCondor's two syntaxes each for a job's arguments and its environment.

The old syntax cannot hold white space in a word; the ad keeps it in `Args` and `Env`. The new one
is written in double quotes, protects white space with single quotes, and repeats either quote to
mean itself; the ad keeps it, less the double quotes, in `Arguments` and `Environment`.
"""

import re
from collections.abc import Iterable, Mapping

from condorlet.classad import ClassAd
from condorlet.errors import CondorletError

# What `$$(CondorScratchDir)` expands to, until the node has made the folder.
SCRATCH_MARK = "#CoNdOrScRaTcHdIr#"

_BARE_WORD = re.compile(r"[^ \t\r\n]+")
_WORD = re.compile(r"(?:[^ \t\r\n']++|'(?:[^']++|'')*+')++|'")
_SINGLE_QUOTED = re.compile(r"'((?:[^']++|'')*+)'")
_DOUBLE_QUOTED = re.compile(r'"((?:[^"]++|"")*+)"')
_NEEDS_QUOTES = re.compile(r"[ \t\r\n']+")
_BARE_DOUBLE_QUOTE = re.compile(r'(?<!\\)"')
# An old-style environment that starts with one of these uses it between its entries.
_DELIMITERS = frozenset("!#$%&*+,-/:;<>?@[\\]^`{|}~")


class QuotingError(CondorletError):
    """Arguments or an environment that follow neither syntax."""


def job_arguments(job: ClassAd, scratch: str = SCRATCH_MARK) -> list[str]:
    """The words after the executable's name; `scratch` stands in for `$$(CondorScratchDir)`."""
    new = job.evaluate("Arguments")
    words = split_words(new) if isinstance(new, str) else _BARE_WORD.findall(job.string("Args"))
    return [word.replace(SCRATCH_MARK, scratch) for word in words]


def job_environment(job: ClassAd, scratch: str = SCRATCH_MARK) -> dict[str, str]:
    """The variables that the job asked for; `scratch` stands in for `$$(CondorScratchDir)`."""
    new = job.evaluate("Environment")
    if isinstance(new, str):
        variables = _assignments(split_words(new))
    else:
        variables = _old_environment(job.string("Env"), job.string("EnvDelim", ";")[:1] or ";")
    return {name: value.replace(SCRATCH_MARK, scratch) for name, value in variables.items()}


def arguments_attribute(text: str) -> tuple[str, str]:
    """The attribute and value that a submit file's `arguments` become."""
    if text.startswith('"'):
        return "Arguments", join_words(split_words(_inside_double_quotes(text)))
    if '"' in text:
        if bare := _BARE_DOUBLE_QUOTE.search(text):
            raise QuotingError(
                f"a double quote needs a backslash before it here: {text[bare.start() :]}",
            )
        text = text.replace('\\"', '"')
    if text.isalnum():
        return "Args", text
    return ("Args", " ".join(_BARE_WORD.findall(text))) if text else ("Arguments", "")


def read_environment(text: str) -> dict[str, str]:
    """The variables in a submit file's `environment`."""
    if text.startswith('"'):
        return _assignments(split_words(_inside_double_quotes(text)))
    return _old_environment(text, ";")


def write_environment(variables: Mapping[str, str]) -> str:
    """The value of the `Environment` attribute."""
    return join_words(f"{name}={value}" for name, value in sorted(variables.items()))


def split_words(text: str) -> list[str]:
    """The words of the new syntax, as the ad keeps it."""
    if "'" not in text:
        return _BARE_WORD.findall(text)
    words = []
    for word in _WORD.finditer(text):
        if word[0] == "'":
            raise QuotingError(f"this single quote is never closed: {text[word.start() :]}")
        words.append(_SINGLE_QUOTED.sub(lambda quoted: quoted[1].replace("''", "'"), word[0]))
    return words


def join_words(words: Iterable[str]) -> str:
    """The inverse of `split_words`."""
    return " ".join([_NEEDS_QUOTES.sub(_quote, word) or "''" for word in words])


def _quote(special: re.Match[str]) -> str:
    return "'" + special[0].replace("'", "''") + "'"


def _inside_double_quotes(text: str) -> str:
    quoted = _DOUBLE_QUOTED.match(text)
    if not quoted:
        raise QuotingError("the opening double quote is never closed")
    if rest := text[quoted.end() :].strip(" \t\r\n"):
        raise QuotingError(f"text follows the closing double quote: {rest}")
    return quoted[1].replace('""', '"')


def _old_environment(text: str, delimiter: str) -> dict[str, str]:
    if text[:1] in _DELIMITERS:
        delimiter = text[0]
    entries = (entry.lstrip(" \t\r") for entry in text.replace("\n", delimiter).split(delimiter))
    return _assignments(entry for entry in entries if entry)


def _assignments(entries: Iterable[str]) -> dict[str, str]:
    variables = {}
    for entry in entries:
        name, equals, value = entry.partition("=")
        if not (name and equals):
            raise QuotingError(f'"{entry}" is not of the form NAME=value')
        variables[name] = value
    return variables
