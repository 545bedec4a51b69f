"""A shared pool's read-only status page, and its metrics for Prometheus. See docs/lab/monitoring.md.

It reads the pool only through RPCs, and imports no daemon and no other part of `pool`.
"""
