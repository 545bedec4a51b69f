"""Runs HTCondor's PCRE patterns on the `regex` package, within limits of size and time."""

from __future__ import annotations

import re
import time
from typing import TYPE_CHECKING, Final

from condorlet.classad.limits import MAX_PATTERN, PATTERN_SECONDS, LimitExceeded
from condorlet.classad.state import EvalState
from condorlet.classad.values import to_bytes

if TYPE_CHECKING:
    import regex

_PIECE: Final = rb"""(?sx)
    (?P<comment>\(\?\#[^)]*+\)?|\\E)
  | \{(?P<least>\d++)(?:,\d*+)?\}
  | \\x\{(?P<hex>[0-9a-fA-F]{1,2})\}
  | \\(?:k[<{']|g\{)(?P<group>\w++)[>}']
  | \\[pP]\{\^?\w++\} | \\x[0-9a-fA-F]{2} | \\\d{1,3} | \\[cpP]. | \\.
  | \(\?[\w^&=>+-]*+\) | \(\*[\w:]++\)
  | (?P<opener>\((?:\?(?:P?<\w++>|<[=!]|[\w^-]*+:|[=!>|]|\(\w++\))?)?)
  | \[\^?+\]?+(?:\[:\^?[a-z]++:\]|\\.|[^\]])*+\]?
  | .
"""
_REWRITTEN: Final = {
    b"{": rb"\{",  # or `regex` would read a{e<=1} as fuzzy matching
    rb"\z": rb"\Z",
    rb"\Z": rb"(?=\n?\Z)",
    rb"\e": rb"\x1b",
    rb"\h": rb"[ \t\xa0]",
    rb"\H": rb"[^ \t\xa0]",
    rb"\N": rb"[^\n]",
}
# The package prepares a literal run in cubic time, heedless of any timeout, so long runs are broken up.
_LONGEST_LITERAL: Final = 64
_NOTHING: Final = b"(?!(?!))"
_MAX_REMEMBERED: Final = 4096
_RUNAWAYS_BEFORE_WARY: Final = 8
_SECONDS_ON_PROBATION: Final = 0.005

# Hashes of the searches that ran out of time, and of their patterns.
_runaways: set[int] = set()


def _translate(pattern: bytes, extended: bool) -> tuple[bytes, int] | None:
    """The pattern in the `regex` package's syntax, and its size; None if compiling it would take too long.

    That package writes counted repeats out, so ((a{99}){99}){99} would become a million nodes.
    """
    pieces = []
    sizes = [0]  # of each group that is open
    last = atoms = 0
    product = 1
    pattern = re.sub(rb"(?s)\\Q(.*?)(?:\\E|\Z)|\\.", _unquote, pattern)
    for match in re.finditer(_PIECE, pattern):
        piece = match[0]
        if match["comment"]:
            continue
        if match["least"]:
            count = max(int(match["least"].lstrip(b"0")[:9] or 1), 1)
            # One more copy is kept for the part of a range beyond its least count.
            count += b"," in piece
            sizes[-1] += last * (count - 1)
            last *= count
            product = min(product * count, MAX_PATTERN + 1)
        elif match["opener"]:
            sizes.append(0)
        elif piece == b")" and len(sizes) > 1:
            last = sizes.pop() + 1
            sizes[-1] += last
        elif piece == b"+":
            sizes[-1] += last
            last *= 2
            product = min(product * 2, MAX_PATTERN + 1)
        elif piece not in (b"?", b"*"):
            last = len(piece)
            sizes[-1] += last
            atoms += 1
            if atoms > _LONGEST_LITERAL and not (piece.isspace() or piece == b"#"):
                pieces.append(_NOTHING)
                atoms = 0
        if sizes[-1] > MAX_PATTERN:
            return None
        pieces.append(_rewrite(match))
    # Comments and spaces can hide what a repeat applies to, so assume the worst.
    if (extended or re.search(rb"\(\?[\w^-]*x", pattern)) and product * len(pattern) > 10 * MAX_PATTERN:
        return None
    return None if sum(sizes) > MAX_PATTERN else (b"".join(pieces), sum(sizes))


def _unquote(match: re.Match[bytes]) -> bytes:
    return match[0] if match[1] is None else re.escape(match[1])


def _rewrite(match: re.Match[bytes]) -> bytes:
    if match["hex"]:
        return rb"\x" + match["hex"].zfill(2)
    if match["group"]:
        return rb"\g<" + match["group"] + b">"
    return _REWRITTEN.get(match[0], match[0])


class _Patterns(dict[tuple[str, str], "regex.Pattern[bytes] | None"]):
    """Compiled patterns by their text and options. It starts afresh when their sizes add up to too much."""

    _held = 0

    def __missing__(self, key: tuple[str, str]) -> regex.Pattern[bytes] | None:
        pattern, letters = key
        source, size = _translate(to_bytes(pattern), "x" in letters) or (None, 0)
        self._held += len(pattern) + size + 100
        if self._held > 20 * MAX_PATTERN:
            self.clear()
            self._held = len(pattern) + size
        compiled = self[key] = None if source is None else _compile(source, letters)
        return compiled


_patterns: Final = _Patterns()


def _compile(source: bytes, letters: str) -> regex.Pattern[bytes] | None:
    import regex

    if "i" in letters:
        source = re.sub(rb"\[:(?:upper|lower):\]", b"[:alpha:]", source)
    flags = sum({"i": regex.I, "m": regex.M, "s": regex.S, "x": regex.X}[letter] for letter in letters)
    try:
        return regex.compile(source, flags | regex.V0, cache_pattern=False)
    except Exception:  # Besides its own error, the package raises several built-in ones for odd patterns.
        return None


def compile_pattern(state: EvalState, pattern: str, options: str) -> regex.Pattern[bytes] | None:
    """The pattern with the options i, m, s and x applied; None if it is malformed or too large."""
    key = pattern, options and "".join([letter for letter in "imsx" if letter in options])
    if key in _patterns or len(pattern) > MAX_PATTERN:
        return _patterns.get(key)
    if state.pattern_seconds <= 0:
        raise LimitExceeded
    started = time.thread_time()
    compiled = _patterns[key]
    # A long list of alternatives may take longer to compile than all searches may, and must still work.
    state.pattern_seconds -= min(time.thread_time() - started, PATTERN_SECONDS / 4)
    return compiled


def search(
    state: EvalState, pattern: regex.Pattern[bytes], subject: bytes, start: int = 0
) -> regex.Match[bytes] | None:
    """The first match from `start` on. Running out of time ends the whole evaluation."""
    state.charge(4)
    offender = hash((pattern.pattern, pattern.flags))
    attempt = hash((offender, subject))
    if attempt in _runaways or state.pattern_seconds <= 0:
        raise LimitExceeded
    # A pattern that ran away on one machine's name will do so on the next thousand.
    # And where many have run away, as when each job of a cluster has its own, so will the next.
    wary = offender in _runaways or len(_runaways) > 2 * _RUNAWAYS_BEFORE_WARY
    seconds = _SECONDS_ON_PROBATION if wary else PATTERN_SECONDS
    started = time.thread_time()
    try:
        return pattern.search(subject, start, concurrent=False, timeout=seconds)
    except (TimeoutError, MemoryError):
        if len(_runaways) > _MAX_REMEMBERED:
            _runaways.difference_update(list(_runaways)[: _MAX_REMEMBERED // 2])
        _runaways.update((offender, attempt))
        raise LimitExceeded from None
    finally:
        state.pattern_seconds -= time.thread_time() - started
