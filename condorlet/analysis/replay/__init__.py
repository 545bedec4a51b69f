"""Replays a history of jobs on the simulated pool, to find what a policy would have cost.

`history` reads the `jobs`. `replaying` pairs `policies` with `sites`, `workers` has each pair played by
`playing`, and `costs` counts. `tuning` finds the best `ladders`, and proves them by a replay.
See docs/testing/replay.md.
"""

from condorlet.analysis.replay.costs import Cost, PolicyCost
from condorlet.analysis.replay.replaying import Replay, replay
from condorlet.analysis.replay.tuning import Ladder, Tuning, tune

__all__ = ["Cost", "Ladder", "PolicyCost", "Replay", "Tuning", "replay", "tune"]
