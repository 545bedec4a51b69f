"""Finds a pool and calls it, for the commands, the bindings, the testing kit, the checker and DAGMan.

    connect, routes, remote       make a `Client` for the selected pool, or for a head at an address
    client, requests, retry       the typed calls, the messages that they send, and their retries
    environment, logins, folder   which pool is selected, and the files of a pool folder or a login
    diagnosis, nodes              why a job stands as it does; calls to a node's startd
    sessions                      a terminal or a command in a running job
    spooling, followed_log        jobs' files and user logs, where the pool cannot reach them
    shadow_folder, shared_disk    starting a login's shadow; whether its jobs can use their files in place
    master, remote_knobs          turning a pool's daemons off and on; a remote daemon's configuration
    chirp                         a running job's calls to its node
    one_reading                   has a command read the user's own configuration once

It may import `runtime` and the packages below that. It imports no daemon, nothing of `pool` and no Ray, and
this file imports nothing, so that a command loads only what it uses.
"""
