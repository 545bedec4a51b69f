"""Finds job attributes that are asked for while the file is read, in an `if` or as a macro.

Submit refuses some of these. Others it lets pass: `if defined NumJobStarts` is false, `$(NumHolds)` is empty.
"""

import re
from collections.abc import Iterator, Sequence

from condorlet.analysis.check.attributes import COUNTERS, HISTORY
from condorlet.analysis.check.findings import Code, Finding
from condorlet.lang.macros import Line

_ASSIGNMENT = re.compile(r"(?:\+|my\.)?(\w+)\s*=(.*)", re.IGNORECASE | re.DOTALL)
_CONDITION = re.compile(r"(?:el)?if\s+(?:!?\s*defined\s+(?:my\.)?(\w+)|(.*))", re.IGNORECASE)
_MACRO = re.compile(r"(?<!\$)\$\((?:my\.)?(\w+)[:)]", re.IGNORECASE)
_EVALUATED = re.compile(r"\$(?:INT|REAL|EVAL|CHOICE)\(([^,)]*)")


def check(lines: Sequence[Line]) -> Iterator[Finding]:
    written = {found[1].lower(): found[2] for text, _ in lines if (found := _ASSIGNMENT.fullmatch(text))}
    for text, _ in lines:
        if text.lower().startswith("queue"):
            written |= dict.fromkeys(re.findall(r"\w+", text.lower()), "")
    for text, place in lines:
        if attribute := next(_asked_for(text, written), None):
            yield Finding(
                Code.NO_JOB_YET,
                place,
                f'"{attribute}" is a job attribute, and no job exists yet while this file is read.',
                f"Name it in an expression, with no if and no $(): ifThenElse({attribute} > 0, ..., ...). "
                f"In a string, write $$([{attribute}]).",
            )


def _asked_for(text: str, written: dict[str, str]) -> Iterator[str]:
    evaluated, named = _EVALUATED.findall(text), _MACRO.findall(text)
    if condition := _CONDITION.fullmatch(text):
        evaluated.append(condition[2] or "")
        named.append(condition[1] or "")
    for name in named:
        # A DAG may well pass a macro called exitcode, but hardly one spelt as the attribute is.
        if name.lower() not in written and (name in HISTORY.values() or name.lower() in COUNTERS):
            yield HISTORY[name.lower()]
    seen = set()
    while evaluated:
        for word in re.findall(r"\w+", evaluated.pop().lower()):
            if word in HISTORY and word not in written:
                yield HISTORY[word]
            elif word in written and word not in seen:
                seen.add(word)
                evaluated.append(written[word])
