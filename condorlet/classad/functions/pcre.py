"""Runs HTCondor's PCRE patterns on the `regex` package, within limits of size and time."""

from __future__ import annotations

import re
import time
from collections import OrderedDict
from typing import TYPE_CHECKING, Final

from condorlet.classad.limits import (
    MAX_PATTERN,
    PATTERN_SECONDS,
    SEARCH_SECONDS,
    SEARCH_SECONDS_PER_BYTE,
    STEPS_PER_PATTERN_CHARACTER,
    LimitExceeded,
)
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
_STEPS_PER_PATTERN: Final = 20
_LEAST_SHARE: Final = 0.8
_MAX_REMEMBERED: Final = 65_536

# Hashes of the searches that ran out of time, each of its pattern and subject together, oldest first.
_timed_out: OrderedDict[int, None] = OrderedDict()


class SearchTimeout(LimitExceeded):
    """One search has run out of time. As at PCRE's match limit, only that function call need fail."""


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


class _Patterns(dict[tuple[str, str], tuple["regex.Pattern[bytes] | None", int]]):
    """A cache of compiled patterns and their sizes, by text and options. It is emptied when it is full."""

    _held = 0

    def __missing__(self, key: tuple[str, str]) -> tuple[regex.Pattern[bytes] | None, int]:
        pattern, letters = key
        source, size = _translate(to_bytes(pattern), "x" in letters) or (None, 0)
        self._held += len(pattern) + size + 100
        if self._held > 20 * MAX_PATTERN:
            self.clear()
            self._held = len(pattern) + size
        entry = self[key] = None if source is None else _compile(source, letters), max(len(pattern), size)
        return entry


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


def compile_pattern(state: EvalState | None, pattern: str, options: str) -> regex.Pattern[bytes] | None:
    """The pattern with the options i, m, s and x applied; None if it is malformed or too large.

    An evaluation is charged once for each pattern, cached or not, since other ads decide what is cached.
    A pattern from the pool's configuration comes with no state, and is free.
    """
    if len(pattern) > MAX_PATTERN:
        return None
    key = pattern, options and "".join([letter for letter in "imsx" if letter in options])
    compiled, size = _patterns[key]
    if state is not None:
        state.patterns = state.patterns or set()
        if key not in state.patterns:
            state.patterns.add(key)
            state.charge(_STEPS_PER_PATTERN + STEPS_PER_PATTERN_CHARACTER * size)
    return compiled


def search(
    state: EvalState, pattern: regex.Pattern[bytes], subject: bytes, start: int = 0
) -> regex.Match[bytes] | None:
    """The first match from `start` on.

    The time allowed depends only on this pattern and subject, so no other ad can change the result. It is
    short enough that a cluster of thousands can each use it up, and a search that has is not made again.
    """
    state.charge(4)
    if state.pattern_seconds <= 0:
        raise LimitExceeded
    length = len(pattern.pattern) + len(subject)
    allowed = min(SEARCH_SECONDS + SEARCH_SECONDS_PER_BYTE * length, PATTERN_SECONDS)
    attempt = hash((pattern.pattern, pattern.flags, subject, start))
    timeout = allowed
    while attempt not in _timed_out:
        started = time.thread_time()
        try:
            match = pattern.search(subject, start, concurrent=False, timeout=timeout)
        except TimeoutError:
            # The package's clock counts the processor time of every thread, and only this one's may count.
            if time.thread_time() - started < _LEAST_SHARE * allowed:
                timeout *= 2
                continue
        except MemoryError:
            pass
        else:
            state.pattern_seconds -= time.thread_time() - started
            return match
        _timed_out[attempt] = None
        if len(_timed_out) > _MAX_REMEMBERED:
            _timed_out.popitem(last=False)
    state.pattern_seconds -= allowed
    raise SearchTimeout
