"""Records why a rule fired, so that it can be explained later."""

from condorlet.classad import ClassAd, Expr, unparse, values_read
from condorlet.proto.common_pb2 import Cause
from condorlet.proto.text import to_field

_LONGEST = 2000


def printable(text: str, longest: int = _LONGEST) -> str:
    """A user's text made fit for a message's string field: valid UTF-8, of bounded length.

    Whoever shows it or puts it in an ad gets the user's bytes back with `proto.text.from_field`.
    """
    return to_field(text if len(text) <= longest else text[:longest] + "...")


def because(daemon: str, rule: str, expr: Expr, my: ClassAd, target: ClassAd | None, now: float) -> Cause:
    values = {
        printable(name): printable(unparse(v)) for name, v in values_read(expr, my, target, now).items()
    }
    return Cause(daemon=daemon, rule=printable(rule), expression=printable(str(expr)), values=values)
