"""The job queue: its jobs' life cycle and policy, and the indexes over them. It does no I/O."""
