"""A shared pool's read-only status page, and its metrics for Prometheus. See docs/monitoring.md."""
