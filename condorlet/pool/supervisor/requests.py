"""The argument of the control channel's START, whose result is the list of the start's warnings."""

from typing import NamedTuple


class StartRequest(NamedTuple):
    folder: str
    environ: dict[str, str]
    """The command's environment, for the configuration's _CONDOR_ overrides and $ENV()."""
    disposable: bool
    """Whether the pool's folder is removed when the pool stops."""
    open_files: int
    """The command's soft limit, which is the one for jobs."""
