"""The commands that start, stop, inspect and control a pool."""
