"""The collector: keeps the ads that daemons send until they expire, and answers queries about them.

`store` holds the ads and does no I/O. `service` answers the RPCs and wakes the negotiator when a slot
changes, `bounds` checks what a node sends, and `relay` forwards users' calls to nodes. The package imports no
other daemon, and writes nothing to disk.
"""
