"""A real pool, or one machine's part of it: the daemons as Ray actors.

In a command's process, with no Ray:

- `host` starts a supervisor process and asks it to run pools; `shutdown` stops one, or sweeps up after it.
  `foreground` stays with one until it stops.
- `layout`, `configuration`, `conditions` and `enrolment` own what is in the pool folder.
- `heading` and `joining` make a folder a head's or a worker's. `contact` is a worker's way to its head.
- `preflight` refuses a malformed configuration before Ray starts, and `machine` a machine that is unfit.
- `engine` steers a running pool for tests, and gives its supervisor `orders`.

In the supervisor, which can run several pools, one after another or at once:

- `supervisor` is its main program, and `ray_node` starts Ray.
- `keeper` keeps daemons alive. `running` has the course of any pool's life, and `local`, `head`, `worker` and
  `cluster_head` say what each kind consists of.
- `folder_watch` notices that a pool's folder has gone.
- `cluster` and `cluster_nodes` deal with a Ray that is not ours.

In Ray's workers:

- `actor` and `cluster_actor` are the Ray actors, and `serving` runs one daemon's service in one.
- `roster` answers workers, beside a head's collector.
"""
