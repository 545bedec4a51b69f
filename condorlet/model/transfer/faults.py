"""Trouble with one file, on either side of a transfer."""

import errno
import os
import re

from condorlet.errors import CondorletError
from condorlet.model.causes import printable
from condorlet.proto.internal.files_pb2 import Failure
from condorlet.proto.text import from_field

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class Fault(CondorletError):
    """A failure with one file. `subcode` is an errno or 0; `code` is the hold code, or 0 for the default."""

    def __init__(self, detail: str, subcode: int, code: int = 0) -> None:
        # A hold reason is one line of the user log, whatever the file is called.
        super().__init__(_CONTROLS.sub(lambda found: ascii(found[0])[1:-1], detail))
        self.subcode = subcode
        self.code = code

    def message(self) -> Failure:
        return Failure(detail=printable(str(self)), subcode=self.subcode, code=self.code)


def fault_in(failure: Failure) -> Fault:
    """The Fault of which this is the message."""
    return Fault(from_field(failure.detail), failure.subcode, failure.code)


FILE_ERRORS = (OSError, ValueError)
"""What a file operation may raise. A ValueError comes of a name that no file can have."""


def fault_of(doing: str, path: str, error: Exception, code: int = 0) -> Fault:
    number = getattr(error, "errno", None) or errno.EINVAL
    cause = getattr(error, "strerror", None) or str(error)
    return Fault(f"{doing} {path}: (errno {number}) {cause}", number, code)


def os_error(number: int, remark: str = "") -> OSError:
    return OSError(number, f"{os.strerror(number)}; {remark}" if remark else os.strerror(number))
