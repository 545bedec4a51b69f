"""Questions that are answered on the simulated pool, such as those of `condorlet check`.

It may import `pool.simulation`, `pool.control` and the layers below `pool`. It starts no process.
"""
