"""Compiles patterns and searches with them, on the `regex` package, within limits of size and time."""

from __future__ import annotations

import time
from collections import OrderedDict
from typing import TYPE_CHECKING, Final

from condorlet.classad.functions.pcre import BadPattern, translate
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

_STEPS_PER_PATTERN: Final = 20
_LEAST_SHARE: Final = 0.8
_MAX_REMEMBERED: Final = 65_536

# Hashes of the searches that ran out of time, each of its pattern and subject together, oldest first.
_timed_out: OrderedDict[int, None] = OrderedDict()


class SearchTimeout(LimitExceeded):
    """One search has run out of time. As at PCRE's match limit, only that function call need fail."""


class _Patterns(dict[tuple[str, str], tuple["regex.Pattern[bytes] | None", int]]):
    """A cache of compiled patterns and their sizes, by text and options. It is emptied when it is full."""

    _held = 0

    def __missing__(self, key: tuple[str, str]) -> tuple[regex.Pattern[bytes] | None, int]:
        pattern, letters = key
        try:
            source, size = translate(to_bytes(pattern), letters)
        except BadPattern:
            source, size = None, 0
        self._held += len(pattern) + size + 100
        if self._held > 20 * MAX_PATTERN:
            self.clear()
            self._held = len(pattern) + size
        entry = self[key] = None if source is None else _compile(source, letters), max(len(pattern), size)
        return entry


_patterns: Final = _Patterns()


def _compile(source: bytes, letters: str) -> regex.Pattern[bytes] | None:
    import regex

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
            # The package's clock also runs while other threads and processes do, which must not count.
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
