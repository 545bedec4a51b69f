"""What a command and its supervisor say over the tether, the socket that is the supervisor's stdin.

START comes with two descriptors: the pool folder's lock, and a socket. That socket carries a StartRequest
one way and a StartReply back, in JSON. The tether's end stops every pool, unless
DETACH came first.
"""

from typing import NamedTuple

START = b"s"
DETACH = b"d"


class StartRequest(NamedTuple):
    folder: str
    environ: dict[str, str]
    """For the configuration's _CONDOR_ overrides and $ENV()."""
    disposable: bool
    open_files: int
    """The command's soft limit, which is the one for jobs."""


class StartReply(NamedTuple):
    failure: str
    """Empty if the pool is up."""
    warnings: list[str]
