"""Moves a running pool's time and injects faults, in the same way on Ray and on the simulated pool."""
