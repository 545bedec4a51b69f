"""Questions that are answered on the simulated pool: those of `condorlet check`, and of `--fit`.

It may import `pool.simulation`, `pool.control` and the layers below `pool`. It starts no process.
"""
