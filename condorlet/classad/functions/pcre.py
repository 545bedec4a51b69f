"""Translates HTCondor's PCRE patterns into the syntax of the `regex` package.

That package accepts much that PCRE refuses, and gives some escapes another meaning. Such a pattern is
refused or rewritten here, so that one which works in condorlet does the same in HTCondor.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Final

from condorlet.classad.limits import MAX_PATTERN

_BYTE: Final = rb"\\x\{[0-9a-fA-F]++\} | \\x[0-9a-fA-F]{0,2} | \\o\{[0-7]++\} | \\c[ -~]"
_ESCAPE: Final = _BYTE + rb" | \\[pP]\{\^?\w++\} | \\\d{1,3} | \\[pP]. | \\."
_POSIX_CLASS: Final = rb"\[:\^?[a-z]++:\]"
_CLASS_MEMBER: Final = rb"(?sx) %b | %b | ." % (_POSIX_CLASS, _ESCAPE)
_PIECE: Final = rb"""(?sx)
    (?P<comment>\(\?\#[^)]*+\)?|\\E)
  | \{(?P<least>\d++)(?:,(?P<most>\d*+))?\}
  | \\(?:k[<{']|g\{)(?P<group>-?\w++)[>}'] | \\g(?P<number>-?\d++)
  | \\g[<'](?P<called>[-+]?\w++)[>']
  | \\N\{(?!\d) | %b
  | \[\[:[<>]:\]\] | \(\?(?:R|[-+]?\d++|(?:&|P[=>])\w++)\) | \(\*[\w:]++\)
  | \(\?(?P<flags>[\w^-]*+)(?:\)|(?P<scoped>:))
  | (?P<opener>\((?:\?(?:(?:P?<|')(?P<name>\w++)[>']|<[=!]|[=!>|]|\(\w++\))?)?)
  | (?P<bracket>\[\^?+)(?P<members>\]?+(?:%b|\\c.|\\.|[^\]])*+)(?P<closed>\]?)
  | .
""" % (_ESCAPE, _POSIX_CLASS)
_REWRITTEN_IN_CLASS: Final = {
    rb"\e": rb"\x1b",
    rb"\h": rb"\t\x20\xa0",
    rb"\H": rb"\x00-\x08\n-\x1f!-\x9f\xa1-\xff",
    rb"\v": rb"\n-\r\x85",
    rb"\V": rb"\x00-\t\x0e-\x84\x86-\xff",
}
_REWRITTEN: Final = {escape: b"[%b]" % members for escape, members in _REWRITTEN_IN_CLASS.items()} | {
    b"{": rb"\{",  # or `regex` would read a{e<=1} as fuzzy matching
    rb"\z": rb"\Z",
    rb"\Z": rb"(?=\n?\Z)",
    rb"\C": rb"(?s:.)",
    rb"\N": rb"[^\n]",
    rb"\R": rb"(?>\r\n|[\n-\r\x85])",
    b"[[:<:]]": rb"\m",
    b"[[:>:]]": rb"\M",
}
_LETTERS_IN_CLASS: Final = b"abdDfnrsStwW"
_LETTERS: Final = _LETTERS_IN_CLASS + b"ABGKX"
"""The letters that mean the same after a backslash in PCRE and in `regex`."""
_SET_OF_BYTES: Final = rb"\\[dDhHpPsSvVwW]|\[:"
# The package prepares a literal run in cubic time, heedless of any timeout, so long runs are broken up.
_LONGEST_LITERAL: Final = 64
_NOTHING: Final = b"(?!(?!))"


class BadPattern(Exception):
    """A pattern that PCRE refuses, that cannot be translated, or that would take too long to compile."""


@dataclass
class _Group:
    """A group that is open: its size so far, and whether it is part of a lookbehind."""

    size: int = 0
    looks_behind: bool = False


def translate(pattern: bytes, options: str) -> tuple[bytes, int]:
    """The pattern in the `regex` package's syntax, and its size with counted repeats written out.

    That package does write them out, so ((a{99}){99}){99} would become a million nodes.
    """
    pattern = re.sub(rb"(?s)\\Q(.*?)(?:\\E|\Z)|\\.", _unquote, pattern)
    options += b"".join(re.findall(rb"\(\?([imsx]++)", pattern)).decode()
    pieces = []
    groups = [_Group()]
    captures: list[bytes | None] = []
    last = atoms = 0
    product = 1
    for match in re.finditer(_PIECE, pattern):
        piece, group = match[0], groups[-1]
        if match["comment"]:
            continue
        if group.looks_behind and (
            piece in (b"?", b"*", b"+") or match["most"] not in (None, match["least"])
        ):
            raise BadPattern
        if match["least"] or piece == b"+":
            count = max(int((match["least"] or b"1").lstrip(b"0")[:9] or 1), 1)
            # One more copy is kept for the part of a range beyond its least count.
            count += piece == b"+" or b"," in piece
            group.size += last * (count - 1)
            last *= count
            product = min(product * count, MAX_PATTERN + 1)
        elif match["opener"] or match["scoped"]:
            inherited = group.looks_behind and piece not in (b"(?=", b"(?!")
            groups.append(_Group(looks_behind=inherited or piece in (b"(?<=", b"(?<!")))
            if match["name"] and match["name"] in captures and b"(?|" not in pattern:
                raise BadPattern
            if match["name"] or piece == b"(":
                captures.append(match["name"])
        elif piece == b")" and len(groups) > 1:
            last = groups.pop().size + 1
            groups[-1].size += last
        elif piece not in (b"?", b"*"):
            last = len(piece)
            group.size += last
            atoms += 1
            if atoms > _LONGEST_LITERAL and not (piece.isspace() or piece == b"#"):
                pieces.append(_NOTHING)
                atoms = 0
        if groups[-1].size > MAX_PATTERN:
            raise BadPattern
        pieces.append(_rewrite(match, options, len(captures)))
    size = sum(group.size for group in groups)
    # Comments and spaces can hide what a repeat applies to, so assume the worst.
    if size > MAX_PATTERN or ("x" in options and product * len(pattern) > 10 * MAX_PATTERN):
        raise BadPattern
    return b"".join(pieces), size


def _unquote(match: re.Match[bytes]) -> bytes:
    return match[0] if match[1] is None else re.escape(match[1])


def _rewrite(match: re.Match[bytes], options: str, captures: int) -> bytes:
    """The translation of one piece of a pattern, which comes after this many capturing groups."""
    piece = match[0]
    if group := match["group"] or match["number"]:
        if re.fullmatch(rb"-\d{1,5}", group):
            group = b"%d" % (captures + 1 + int(group))
        return rb"\g<%b>" % group
    if called := match["called"]:
        return (b"(?%b)" if called.lstrip(b"+-").isdigit() else b"(?&%b)") % called
    if match["name"]:
        return b"(?P<%b>" % match["name"]
    if match["flags"] and (match["flags"].strip(b"imsx-") or b"xx" in piece):
        raise BadPattern
    if match["bracket"]:
        if re.fullmatch(_POSIX_CLASS, piece):
            raise BadPattern
        return match["bracket"] + _class_members(match["members"], "i" in options) + match["closed"]
    if piece == b"^" and "m" in options:
        return rb"(?:\A|^(?!\Z))"  # To PCRE, no line starts after a final newline.
    return _REWRITTEN.get(piece) or _escape(piece, _LETTERS)


def _class_members(text: bytes, caseless: bool) -> bytes:
    """The translation of what stands between the brackets of a character class."""
    members: list[bytes] = re.findall(_CLASS_MEMBER, text)
    index = 0
    while index + 2 < len(members):
        low, dash, high = members[index : index + 3]
        if dash == b"-" and (re.match(_SET_OF_BYTES, low) or re.match(_SET_OF_BYTES, high)):
            raise BadPattern  # as in [\w-.]
        index += 3 if dash == b"-" else 1
    if caseless:
        members = [re.sub(rb"(?<=[:^])(?:upper|lower)", b"alpha", member) for member in members]
    return b"".join([_REWRITTEN_IN_CLASS.get(each) or _escape(each, _LETTERS_IN_CLASS) for each in members])


def _escape(piece: bytes, letters: bytes) -> bytes:
    """The translation of a piece that may be a backslash and a letter, of which `letters` need none."""
    letter = piece[1:2]
    if piece[:1] != b"\\" or not letter.isalpha() or letter in letters + b"pP":
        return piece
    if not re.fullmatch(b"(?x)" + _BYTE, piece):
        raise BadPattern
    digits = piece[2:].strip(b"{}") or b"0"
    code = piece.upper()[2] ^ 0x40 if letter == b"c" else int(digits, 16 if letter == b"x" else 8)
    if code > 0xFF:
        raise BadPattern
    return rb"\x%02x" % code
