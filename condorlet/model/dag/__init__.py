"""A DAG's run as it is recorded: each node's `progress`, the `journal` of changes, and the `story` in it."""
