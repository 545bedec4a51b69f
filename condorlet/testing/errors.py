"""How a wait fails, and how a pool warns."""

from condorlet.errors import CondorletError


class WaitTimeout(CondorletError, TimeoutError):
    """The job did not get there in time, though it still might."""


class DeadEnd(CondorletError):
    """The job cannot get there unless the test does something, so there was no point in waiting."""


class PoolWarning(UserWarning):
    """What `condorlet up` or `condor_submit` would have printed as a warning."""
