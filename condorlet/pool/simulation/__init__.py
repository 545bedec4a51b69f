"""The simulated pool: the real services in one process, on virtual time and an in-memory network.

Of `pool` it imports `daemons` and `control`. It uses no Ray, socket or thread.
"""

from condorlet.pool.simulation.engine import SimulatedEngine

__all__ = ["SimulatedEngine"]
