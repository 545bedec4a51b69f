"""The commands that need no running pool.

`run` starts a pool of its own. `check`, `replay` and `tune` simulate one through `condorlet.analysis`.
`eval`, `userlog` and `dag_checker` read expressions, user logs and DAGs.
"""
