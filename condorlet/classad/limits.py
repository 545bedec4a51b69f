"""Bounds that keep any expression from hanging or crashing a daemon. docs/classads.md explains each."""

from typing import Final

MAX_TEXT: Final = 4 << 20
"""Characters in one expression."""
MAX_TOKENS: Final = 100_000
MAX_NESTING: Final = 200
"""Levels of the syntax tree. A run of operators of one precedence is a single level."""

MAX_STEPS: Final = 200_000
"""Work in one evaluation. A step is a syntax node, a list item or CHARACTERS_PER_STEP characters."""
CHARACTERS_PER_STEP: Final = 64
MAX_DEPTH: Final = 400
"""Levels of all the expressions that are being evaluated at once, one inside another."""
MAX_STRING: Final = 4 << 20

MAX_AD: Final = 2_000_000
"""Characters in an ad from a person or a node, so that the messages that carry it stay within theirs."""

MAX_PATTERN: Final = 20_000
"""Characters in a regular expression, with its counted repeats written out."""
STEPS_PER_PATTERN_CHARACTER: Final = 2
PATTERN_SECONDS: Final = 0.25
"""Processor time that one evaluation may spend on searches with regular expressions."""
SEARCH_SECONDS: Final = 0.01
SEARCH_SECONDS_PER_BYTE: Final = 0.000_025
"""Processor time for one search: SEARCH_SECONDS, and this for each byte of its pattern and its subject."""


class LimitExceeded(Exception):
    """Abandons a whole evaluation, whose value is then ERROR."""


LIMIT_ERRORS: Final = (LimitExceeded, RecursionError, OverflowError)
"""The exceptions that mean a limit was passed. The last two arise when
the caller's stack is already deep, or an ad was given a vast Python integer."""
