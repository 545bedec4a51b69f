"""The ways in which a call fails, whatever carries it."""

from condorlet.errors import CondorletError


class RpcError(CondorletError):
    """The call failed. Raised as such, it is a fault in the daemon that was called."""


class Unavailable(RpcError):
    """No answer came. The call may or may not have taken effect; it is safe to repeat."""


class Refused(RpcError):
    """The daemon understood, changed nothing, and says why in words meant for the user."""


class Forbidden(Refused):
    """The caller is known, and may not do this."""


class Denied(RpcError):
    """The caller showed no token that the pool accepts."""
