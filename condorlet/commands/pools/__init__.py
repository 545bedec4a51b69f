"""The commands that start, stop, inspect and control a pool, through `condorlet.pool`. They load no Ray."""
