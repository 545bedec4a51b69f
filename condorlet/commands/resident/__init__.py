"""Runs the short commands without starting Python's imports anew. See docs/architecture.md.

    launcher    what a condor_* script runs: hands the command to a resident, or else runs it alone
    __main__    starts a resident
    server      the resident: keeps a spare worker, and reports how each worker has ended
    worker      a fork of the resident that runs one command after another
    caller      checks one launcher, takes on its state, and gives that up again
    keyring     whether the caller has the same session keyring
    preloading  what the resident imports, and whether those files have changed since

`condorlet.client.folder.residents` has the folder of their sockets, and stops them.
"""
