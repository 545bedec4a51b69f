"""The wheel's `PersonalPool`, which starts a pool with `condor_master`."""

import sys
from typing import Any

from _condorlet_stand_ins import from_the_wheel

from_the_wheel(__name__)

_pool_class = sys.modules[__name__].PersonalPool
_wait_for_master = _pool_class._wait_for_master_to_terminate


def _wait_if_alive(pool: Any, *args: Any, **kwargs: Any) -> None:
    """The wheel asks for an attached master's process id after `condor_off`, but ours waits for its end."""
    if pool._condor_master_is_alive():
        _wait_for_master(pool, *args, **kwargs)


_pool_class._wait_for_master_to_terminate = _wait_if_alive
