"""The simulated pool: the real services in one process, on virtual time and an in-memory network."""

from condorlet.pool.simulation.engine import SimulatedEngine

__all__ = ["SimulatedEngine"]
