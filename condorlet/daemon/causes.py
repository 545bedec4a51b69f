"""Records why a rule fired, so that it can be explained later."""

from condorlet.classad import ClassAd, Expr, unparse, values_read
from condorlet.proto.common_pb2 import Cause

_LONGEST = 2000


def printable(text: str, longest: int = _LONGEST) -> str:
    """A user's text made fit for a message's string field: valid UTF-8, of bounded length."""
    text = text if len(text) <= longest else text[:longest] + "..."
    return text.encode(errors="backslashreplace").decode()


def because(daemon: str, rule: str, expr: Expr, my: ClassAd, target: ClassAd | None, now: float) -> Cause:
    values = {
        printable(name): printable(unparse(v)) for name, v in values_read(expr, my, target, now).items()
    }
    return Cause(daemon=daemon, rule=printable(rule), expression=printable(str(expr)), values=values)
