"""The commands that need no running pool: `run`, `check` and `eval`."""
