"""Questions that are answered on the simulated pool: those of `check`, `--fit`, `replay` and `tune`.

It may import `pool.simulation`, `pool.control` and the layers below `pool`. It runs no job's program.
"""
