"""Values that a machine's attribute might take, to make a test of it come out as wanted."""

import contextlib
import itertools
import math
import re
from collections.abc import Iterable, Iterator

from condorlet.classad import UNDEFINED, Value

_TOKEN = re.compile(r"(?s)\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*\]|\(\?[a-z]+\)|\((?:\?(?:[:=!]|<[=!]))?|.")
_REPEAT = re.compile(r"(?:([*?])|\+|\{(\d{1,3})(?:,\d*)?\})[?+]?")
_CLASSES = {"[:digit:]": "0-9", "[:alpha:]": "a-zA-Z", "[:alnum:]": "a-zA-Z0-9", "[:space:]": " "}
_CHARACTERS = "x1X-_. " + "".join(map(chr, range(33, 127)))
_MOST_TEXTS, _DEEPEST = 16, 20
_OTHER = "other"


def guesses(seen: Iterable[Value], present: Value, *, is_timed: bool, is_denial: bool) -> Iterator[Value]:
    """The likeliest first. `seen` are the values in the test; it `is_timed` if it reads the clock.

    It `is_denial` if it asks for anything but some value.
    """
    values = [each for value in seen for each in (value if isinstance(value, list) else [value])]
    yield from [_OTHER] * (is_denial and any(isinstance(value, str) for value in values))
    for value in values:
        if isinstance(value, str):
            yield from _texts(value, present)
        elif isinstance(value, bool):
            yield from (value, not value)
        elif isinstance(value, int | float) and math.isfinite(value):
            # A deadline that is only just far enough would have passed before the job is matched.
            yield from [2 * value] * is_timed
            near = [value + 1, value - 1, round(value + 0.1, 6), round(value - 0.1, 6)]
            yield from (value, *(near[2:] + near[:2] if isinstance(value, float) else near))
    is_counted = any(type(value) in (int, float) for value in values)
    yield from () if is_counted else (True, False)
    yield _OTHER
    yield from (0, *(1 << power for power in range(44)))
    yield [*(present if isinstance(present, list) else []), *(v for v in values if isinstance(v, str))]
    yield []
    yield UNDEFINED


def _texts(text: str, present: Value) -> Iterator[Value]:
    """The text, a member of it as a list, a match for it as a pattern, and each added to what is there."""
    plain = [text] if re.fullmatch(r"[\w .,:/@-]*", text) else []
    texts = [*plain, *re.findall(r"[^\s,;]+", text) * bool(plain), *matches(text), text]
    yield from texts
    if isinstance(present, str):
        yield from (joined for each in texts for joined in (f"{present},{each}", f"{each},{present}"))
    if re.fullmatch(r"\d{1,9}", text):
        yield int(text)
    yield f"{text}1"


def matches(pattern: str) -> list[str]:
    """Short texts that the regular expression is likely to match, one for each of its first alternatives."""
    return _alternatives(pattern, 0, 0)[0]


def _alternatives(pattern: str, at: int, depth: int) -> tuple[list[str], int]:
    """The texts for the pattern from `at` to the end of its group, and where that is."""
    found: list[str] = []
    texts = [""]
    while (token := _TOKEN.match(pattern, at)) and depth < _DEEPEST:
        word, at = token[0], token.end()
        if word == ")":
            break
        if word == "|":
            found, texts = found + texts, [""]
            continue
        if word[0] == "(" and word[-1] != ")":
            parts, at = _alternatives(pattern, at, depth + 1)
            parts = [""] if word[-1] == "!" else parts
        else:
            parts = [_character(word)]
        if repeat := _REPEAT.match(pattern, at):
            at, times = repeat.end(), 0 if repeat[1] else int(repeat[2] or 1)
            parts = [(part * times)[:1000] for part in parts]
        texts = list(map("".join, itertools.islice(itertools.product(texts, parts), _MOST_TEXTS)))
    return (found + texts)[:_MOST_TEXTS], at


def _character(token: str) -> str:
    if token[0] not in "\\[":
        return "" if token[0] in "^$(" else token
    for name, members in _CLASSES.items():
        token = token.replace(name, members)
    with contextlib.suppress(re.error):
        test = re.compile(token[0] + token[1:].replace("[", r"\[") if token[0] == "[" else token)
        return next(filter(test.fullmatch, _CHARACTERS), "")
    return ""
