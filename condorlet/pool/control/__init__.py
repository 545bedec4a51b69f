"""Moves a running pool's time and injects faults, in the same way on Ray and on the simulated pool.

It reaches daemons only through the client and the control channel, and imports neither them nor Ray.
"""
