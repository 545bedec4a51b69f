"""The startd: one node's slots, its machine policy, and the jobs that run there. See docs/nodes.md.

A *slot* is a part of the node. A *claim* is a schedd's hold on a slot, and outlasts one job. An *attempt* is
one run of a job on a claim. A *preempting claim* waits for other claims, its victims, to make room.
From the bottom up:

    starter    the separate small process that spawns, measures and reaps jobs
    machine    what this machine has
    files      the execute side of file transfer
    slots      slots, their config, and the machine policy's decisions, with no I/O
    confinement  what a shared pool's jobs are confined with, and what they see
    site       the site's programs: cron jobs, inventory scripts, and asking its plug-ins what they take
    launch     how an attempt is launched: steps around a runtime
    sync       reports to the schedd, its orders, and the leases
    claims     claims and attempts, which carry out the policy's decisions
    node       admits jobs, drains, and advertises
    sessions   condor_ssh_to_job's shells and commands
    service    the RPCs
    containers runs jobs in their images
    scripted   scripted outcomes in place of processes; nothing else here imports it

It may import `runtime` and the packages below that, and no other daemon.
"""
