"""Ray's settings, its start on loopback, the way into another's cluster, and the actors that host daemons.

Of `pool` it imports `daemons`, `membership` and `folder`. Commands use `settings`, which loads no Ray.
"""
