"""Hosts the daemons, as Ray actors or in a simulation. It may import the daemons and all that they import.

Each subfolder imports only those below it:

- `backup`: saving a pool to one file, and restoring it.
- `supervisor`: the process that keeps a pool's daemons alive, and how commands start and stop it.
- `ray`, `simulation` and `web`: the two hosts of daemons, and a head's status page.
- `daemons` and `control`: how a daemon is put together and served, and how tests move time and inject faults.
- `membership`: how heads and workers are set up, and how workers join.
- `folder`: a pool folder's lock, configuration and control socket.

Commands import parts of this package, so only `ray` and the supervisor's own process may load Ray.
"""
