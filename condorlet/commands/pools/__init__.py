"""The commands that start, stop, inspect and steer a pool."""
