"""The supervisor, the process that hosts Ray and keeps a pool's daemons alive. It may import all of `pool`.

In a command's process, with no Ray, `launch` starts one, `shutdown` stops one or sweeps up after it, and
`foreground` waits for one. In the supervisor, `program` is the main program, `running` has what all pools
share, `local`, `head`, `worker` and `cluster_head` are the kinds of pool, and `master` restarts daemons.
`switching` stops them for condor_off and condor_restart, and `peaceful` lets the running jobs finish first.
"""
