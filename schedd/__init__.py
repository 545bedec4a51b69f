"""The schedd: the durable job queue, job policy, claims and the user log.

Whatever it stores changes only inside `state.journal.Journal.change`. A change gives `effects.Effects`: the
journal writes the rows, and then `upkeep` wakes daemons and moves timers. From the bottom up:

    job, effects   the records, and what a change asks for
    userlog        events as text, and writing each once
    queue          the jobs' life cycle and policy, with no I/O
    claims         matches, claims and attempts, with no I/O
    state          the store, the journal, and the check that all of it agrees
    requests       submits, actions, edits and queries
    files          file transfer and the spool
    upkeep         timers, and waking other daemons
    metrics        the figures for the status page
    service        the RPCs

It may import `runtime` and the packages below that, and no other daemon.
"""
