"""A real pool: the daemons as Ray actors on this machine.

In a command's process, with no Ray:

- `host` starts a supervisor process and asks it to run pools; `shutdown` stops one, or sweeps up after it.
- `layout`, `configuration` and `conditions` own what is in the pool folder.
- `preflight` refuses a malformed configuration before Ray starts.
- `engine` steers a running pool for tests, and gives its supervisor `orders`.

In the supervisor, which can run several pools, one after another or at once:

- `supervisor` is its main program, `ray_node` starts Ray, and `running` keeps one pool's daemons alive.

In Ray's workers:

- `actor` is the Ray actor, and `serving` runs one daemon's service in it.
"""
