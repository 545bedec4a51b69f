"""Splits a DAG file into statements, and takes each apart word by word."""

import re
from collections.abc import Iterator

from condorlet.errors import InputError
from condorlet.lang.dag.graph import Inline
from condorlet.lang.macros import Line, as_typed, hint_about, logical_lines
from condorlet.lang.text import trim, words

_WORD = re.compile(r'\s*(?:"([^"]*)"(?!\S)|(\S+))', re.ASCII)
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+["]""")
_TOKEN = re.compile(rf"""\s*((?:[^\s"']|{_QUOTED.pattern})++)(?!\S)""", re.ASCII)
"""A word, of which any parts may be quoted."""
_NAME_AND_EQUALS = re.compile(r"""\s*([^\s="']+)\s*=(?=\s*[^\s=])""", re.ASCII)
_OPENS_BLOCK = re.compile(
    r"(?ai)((?:JOB|NODE|FINAL|SERVICE|PROVISIONER|SUBMIT[-_]DESCRIPTION)\s+\S+)\s+(?:\{|@=(\S+))"
)
_LARGEST = 2**31 - 1


def canonical(word: str) -> str:
    """A keyword in its standard spelling: case is ignored, and a dash stands for an underscore."""
    return word.upper().replace("-", "_")


class Statement:
    """One statement of a DAG file. Its methods consume it from left to right."""

    def __init__(self, line: Line, inline: Inline | None = None, warning: str = "") -> None:
        self.place = line.place
        self.inline = inline
        self.warning = warning
        """A warning about a pasted character, or about a backslash that is dropped."""
        self.usage = ""
        """How such a statement is written, for errors."""
        self.node = ""
        """The node that it is about, as it is written, once that has been read."""
        self._text = line.text
        self._at = 0
        self.written = self.word("a keyword")
        self.keyword = canonical(self.written)

    def __bool__(self) -> bool:
        """Whether any of it is left."""
        return self._at < len(self._text)

    def error(self, cause: str, fix: str = "") -> InputError:
        return InputError(
            self.place, cause, hint_about(self._text, fix or (self.usage and f"Write: {self.usage}"))
        )

    def word(self, what: str) -> str:
        if not (found := _WORD.match(self._text, self._at)):
            raise self.error(f"{self.written} needs {what}")
        self._at = found.end()
        return found[2] or found[1]

    def path(self, what: str) -> str:
        """A word, less its quotes."""
        if not (path := _QUOTED.sub(lambda part: _unescaped(part)[1:-1], self._token(what))):
            raise self.error(f"{self.written} needs {what}")
        return path

    def _token(self, what: str) -> str:
        if not (found := _TOKEN.match(self._text, self._at)):
            raise self.error(f"a quote is never closed, at: {self.rest(what)[:60]}")
        self._at = found.end()
        escaped = (each for part in _QUOTED.findall(found[1]) for each in re.findall(r"\\(.)", part))
        if lost := next((each for each in escaped if each not in "\\'\""), None):
            self.warning = (
                f"as in HTCondor, the backslash of \\{lost} in quotes is dropped. To keep it, double it."
            )
        return found[1]

    def option(self, *keywords: str) -> str:
        """Consume and return the next word if it is one of these keywords."""
        found = _WORD.match(self._text, self._at)
        if found and found[2] and canonical(found[2]) in keywords:
            self._at = found.end()
            return canonical(found[2])
        return ""

    def choice(self, *keywords: str) -> str:
        if chosen := self.option(*keywords):
            return chosen
        wanted = " or ".join(keywords)
        raise self.error(f'{self.written} needs {wanted}, not "{self.word(wanted)}"')

    def integer(self, what: str, least: int = -_LARGEST, most: int = _LARGEST) -> int:
        word = self.word(what)
        if not re.fullmatch(r"[-+]?[0-9]{1,18}", word):
            raise self.error(f'{what} must be a whole number, not "{word}"')
        if not least <= int(word) <= most:
            bound = f"at least {least}" if int(word) < least else f"at most {most}"
            raise self.error(f"{what} must be {bound}, not {word}")
        return int(word)

    def rest(self, what: str) -> str:
        if not self:
            raise self.error(f"{self.written} needs {what}")
        text, self._at = trim(self._text[self._at :]), len(self._text)
        return text

    def assignment(self) -> tuple[str, str]:
        """name=value. A value with spaces is in quotes, within which a backslash escapes what follows it."""
        if not (found := _NAME_AND_EQUALS.match(self._text, self._at)):
            text = self.rest('name="value"')
            fix = "A comment needs a line of its own." if text.startswith("#") else ""
            raise self.error(f'{self.written} needs name="value", at: {text[:60]}', fix)
        self._at = found.end()
        value = _QUOTED.sub(_unescaped, self._token("a value"))
        if value[0] in "\u201c\u201e\u2018\udc93\udc91":
            raise self.error(f"the value of {found[1]} starts with a curly quote, which quotes nothing")
        return found[1], value[1:-1] if value[0] in "'\"" else value

    def end(self) -> None:
        if self:
            word = self.word("")
            fix = "A comment needs a line of its own." if word.startswith("#") else ""
            raise self.error(f'"{word}" does not belong in this {self.written} line', fix)


def _unescaped(quoted: re.Match[str]) -> str:
    return re.sub(r"\\(.)", r"\1", quoted[0])


def statements(text: str, source: str) -> Iterator[Statement]:
    physical = text.split("\n")
    lines = map(as_typed, logical_lines(re.sub(r"(?m)^[ \t]*//", "#", text), source))
    for line, warning in lines:
        if not (opening := _OPENS_BLOCK.fullmatch(line.text)):
            yield Statement(line, None, warning)
            continue
        closer = f"@{opening[2]}" if opening[2] else "}"
        last = next((each for each, _ in lines if words(each.text)[:1] == [closer]), None)
        if last is None:
            raise InputError(
                line.place, "this submit description never ends", f"Close it with the line: {closer}"
            )
        body = Inline("\n".join(physical[line.place.line : last.place.line - 1]), line.place)
        yield Statement(Line(opening[1] + last.text.removeprefix(closer), line.place), body, warning)
