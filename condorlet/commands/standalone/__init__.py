"""The commands that need no running pool: `run`, `check`, `eval` and the readers of logs and DAGs.

`run` starts a pool of its own, and `check` simulates one through `condorlet.analysis`.
"""
