"""How a wait fails, how a pool warns, and how a test is skipped."""

import unittest

from condorlet.errors import CondorletError


class WaitTimeout(CondorletError, TimeoutError):
    """The job did not get there in time, though it still might."""


class DeadEnd(CondorletError):
    """The job cannot get there unless the test does something, so there was no point in waiting."""


class PoolWarning(UserWarning):
    """What `condorlet up` or `condor_submit` would have printed as a warning."""


class NeedsOwnPool(unittest.SkipTest):
    """The test asks for what the "htcondor" engine cannot give, such as a jump in time. pytest skips it."""

    def __init__(self, what: str) -> None:
        super().__init__(f'The "htcondor" engine cannot {what}.')
