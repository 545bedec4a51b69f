"""The commands that need no running pool: `run`, `check` and `eval`.

`run` starts a pool of its own, and `check` simulates one through `condorlet.analysis`.
"""
