"""A small HTCondor pool that installs with pip and needs no root."""

__version__ = "0.2.0"

HTCONDOR_VERSION = "25.14.1"
"""The HTCondor release whose behaviour we follow, and which `if version >= ...` compares with."""

__all__ = ["Pool", "__version__"]

TYPE_CHECKING = False  # type checkers know the name; importing `typing` would slow every command
if TYPE_CHECKING:
    from condorlet.testing import Pool
else:

    def __getattr__(name):
        if name != "Pool":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from condorlet.testing import Pool

        return Pool
