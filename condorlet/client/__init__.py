"""Finds a pool and calls it, for the commands, the bindings, the testing kit, the checker and DAGMan.

    connect, routes, remote       make a `Client` for the selected pool, or for a head at an address
    client, requests, retry       the typed calls, the messages that they send, and their retries
    environment, logins, folder   which pool is selected, and the files of a pool folder or a login
    diagnosis, nodes              why a job stands as it does; calls to a node's startd
    sessions                      a terminal or a command in a running job
    spooling, followed_log        jobs' files and user logs, where the pool cannot reach them

It may import `runtime` and the packages below that. It imports no daemon, nothing of `pool` and no Ray, and
this file imports nothing, so that a command loads only what it uses.
"""
