r"""How a user's text travels in a message's string field, which can hold only valid UTF-8.

A byte that is not UTF-8, such as 0xE9, is written `\udce9`. A backslash that could be mistaken for the
start of such an escape is written `\u005c`. All other text is as the user wrote it.
"""

import re
from typing import TYPE_CHECKING

from condorlet.proto import common_pb2

if TYPE_CHECKING:
    from condorlet.lang.submit.origins import Origin

_ESCAPE = r"u(d[89a-f][0-9a-f]{2}|005c)"
_TO_ESCAPE = re.compile(rf"[\ud800-\udfff]|\\(?={_ESCAPE})")
_ESCAPED = re.compile(r"\\u(dc[89a-f][0-9a-f]|005c)")


def to_field(text: str) -> str:
    return _TO_ESCAPE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def from_field(text: str) -> str:
    """The text that `to_field` was given. Half of a UTF-16 pair stands for no byte, and stays escaped."""
    return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), text)


def origin_message(origin: "Origin") -> common_pb2.Origin:
    attribute, clause, source = map(to_field, (origin.attribute, origin.clause, origin.source))
    return common_pb2.Origin(attribute=attribute, clause=clause, source=source, first_proc=origin.first_proc)
