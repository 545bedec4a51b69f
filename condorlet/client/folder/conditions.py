"""conditions.json: what tests have done to a pool's clock and network, for daemons that start later."""

from __future__ import annotations

import math
from typing import NamedTuple

from condorlet.client.folder import PoolFolder
from condorlet.runtime.files import reading_versioned, write_versioned

FORMAT = 1


class Stored(NamedTuple):
    """The contents of conditions.json."""

    offset: float
    """Seconds that pool time is ahead. It outlasts `down`, or the queue's stamps would lie in the future."""
    cut_off: dict[str, str]
    """The nodes that are cut off from the network, with their addresses."""


def read_conditions(folder: PoolFolder) -> Stored:
    try:
        with reading_versioned(
            folder.conditions_file,
            FORMAT,
            if_damaged="Stop the pool and delete the file; the pool goes back to real time.",
        ) as found:
            if not 0 <= found["offset"] < math.inf:
                raise ValueError
            return Stored(float(found["offset"]), {name: str(at) for name, at in found["cut_off"].items()})
    except FileNotFoundError:
        return Stored(0.0, {})


def write_conditions(folder: PoolFolder, conditions: Stored) -> None:
    write_versioned(folder.conditions_file, FORMAT, conditions._asdict())
