"""The lossless form in which ads are sent and stored. docs/classads.md describes it."""

import functools
import json
import math
import re
from typing import Any, Final

from condorlet.classad.ad import HIDDEN, KEYS, PLAIN, SPELLINGS, ClassAd
from condorlet.classad.lexer import ParseError
from condorlet.classad.parser import parse_stored
from condorlet.classad.printer import STORED
from condorlet.classad.tree import Expr, Literal
from condorlet.classad.values import ERROR, UNDEFINED, AbsTime, RelTime


def _tagged(item: object) -> object:
    """The JSON object that stands for an item for which JSON has no type."""
    if isinstance(item, Expr):
        if item._stored is None:
            item._stored = STORED.text(item)
        return {"expr": item._stored}
    if isinstance(item, ClassAd):
        return {"ad": item.flattened()._own()}
    if isinstance(item, AbsTime):
        return {"abstime": [item.seconds, item.offset]}
    if isinstance(item, RelTime):
        return {"reltime": item.seconds}
    return None if item is UNDEFINED else {"hidden": True} if item is HIDDEN else {"expr": "error"}


def _finite(item: Any) -> object:
    """The item with a tag in place of each real that JSON has no number for."""
    if type(item) is float and not math.isfinite(item):
        return {"real": str(item)}
    if isinstance(item, ClassAd | RelTime):
        item = _tagged(item)
    if type(item) is dict:
        return {name: _finite(each) for name, each in item.items()}
    return [_finite(each) for each in item] if type(item) is list else item


_ENCODER: Final = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, check_circular=False, separators=(",", ":"), default=_tagged
)
_DECODER: Final = json.JSONDecoder()
_AFTER_ROOT: Final = ",\t"
_LONGEST_ROOT: Final = 16_000


def encode(ad: ClassAd) -> str:
    """The ad's own attributes, as one line of text that is always valid UTF-8."""
    return _encoded(ad._own())


def encode_flat(ad: ClassAd, root: str) -> str:
    """For `decode`, the same as `encode(ad.flattened())`. `root` is its last ancestor, already encoded.

    A node's slots share most of their attributes, and this way neither end works through those each time.
    """
    fields: dict[str, object] = {}
    layer = ad
    while layer.parent is not None:
        fields, layer = layer._own() | fields, layer.parent
    own = _encoded(fields)
    if not fields or root == "{}" or '{"hidden":' in own or '{"hidden":' in root:
        return encode(ad.flattened())
    return f"{root[:-1]}{_AFTER_ROOT}{own[1:]}"


def encode_added(text: str, ad: ClassAd, key: str) -> str:
    """As `encode(ad)`, given its text from before it gained the attribute of this lower-case name."""
    added = _encoded({ad._name(key): ad._values[key]})
    return added if text == "{}" else f"{text[:-1]},{added[1:]}"


def _encoded(fields: dict[str, Any]) -> str:
    try:
        text = _ENCODER.encode(fields)
    except ValueError:
        text = _ENCODER.encode(_finite(fields))
    return text if text.isascii() else _without_surrogates(text)


def encode_plain(ad: ClassAd, keys: frozenset[str]) -> str | None:
    """As `encode(ad.only(keys))`, but quicker; None unless all values are integers or strings."""
    fields = {}
    for key, item in ad._values.items():
        if key in keys:
            if (type(item) is not int and type(item) is not str) or ad._spellings:
                return None
            fields[SPELLINGS[key]] = item
    return _encoded(fields)


def _without_surrogates(text: str) -> str:
    return re.sub("[\ud800-\udfff]", lambda match: f"\\u{ord(match[0]):x}", text)


def decode(text: str, parent: ClassAd | None = None) -> ClassAd:
    """The ad that `encode` was given."""
    if "\t" in text and (end := text.find(_AFTER_ROOT, 0, _LONGEST_ROOT)) > 0 and (root := _root(text[:end])):
        ad = root.copy()
        ad.parent = parent
        return _decoded(f"{{{text[end + len(_AFTER_ROOT) :]}", ad)
    return _decoded(text, ClassAd(None, parent))


@functools.lru_cache(maxsize=1024)
def _root(start: str) -> ClassAd | None:
    """The attributes at the start of a text, if it breaks off between two."""
    try:
        return _decoded(f"{start}}}", ClassAd())
    except ParseError:
        return None


def _decoded(text: str, ad: ClassAd) -> ClassAd:
    if "\\ud" in text:
        # JSON would join two neighbouring lone surrogates into one character.
        text = re.sub(r"\\\\|\\u(d[89a-f][0-9a-f]{2})", _unescape_surrogate, text)
    try:
        fields, end = _DECODER.raw_decode(text) if text[:1] == "{" else (None, -1)
        return _ad(fields if end == len(text) else _DECODER.decode(text), ad)
    except json.JSONDecodeError as error:
        raise ParseError(f"not an encoded ad: {error.msg}", error.pos) from None
    except (ValueError, OverflowError, RecursionError):
        raise ParseError("not an encoded ad: it is too deep or holds too long a number") from None


def _unescape_surrogate(match: re.Match[str]) -> str:
    return chr(int(match[1], 16)) if match[1] else match[0]


def _ad(fields: object, ad: ClassAd) -> ClassAd:
    """Put the fields in the ad."""
    if type(fields) is not dict:
        raise ParseError("not an encoded ad: expected a JSON object")
    values, known = ad._values, KEYS.get
    for name, item in fields.items():
        values[known(name) or ad._spell(name)] = item if type(item) in PLAIN else _untagged(item, True)
    return ad


def _untagged(item: Any, whole_attribute: bool = False) -> Any:
    if type(item) is list:
        if PLAIN.issuperset(map(type, item)):
            return item
        return [UNDEFINED if each is None else _untagged(each) for each in item]
    if type(item) is dict and len(item) == 1:
        [(tag, content)] = item.items()
        if tag == "expr" and content == "error":
            return ERROR
        if tag == "expr" and type(content) is str and whole_attribute:
            expr = parse_stored(content)
            return expr.value if isinstance(expr, Literal) else expr
        match tag, content:
            case "ad", _:
                return _ad(content, ClassAd())
            case "hidden", True if whole_attribute:
                return HIDDEN
            case "abstime", [int(seconds), int(offset)]:
                return AbsTime(seconds, offset)
            case "real", "nan" | "inf" | "-inf":
                return float(content)
            case "reltime", {"real": _}:
                return RelTime(_untagged(content))
            case "reltime", int(seconds) | float(seconds):
                return RelTime(seconds)
    if type(item) is dict:
        raise ParseError("not an encoded ad: an object stands for no kind of value")
    return UNDEFINED if item is None else item
