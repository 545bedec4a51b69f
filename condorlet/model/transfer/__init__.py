"""What the schedd and the startd share of file transfer.

`plan` and `remaps` say what goes where, from the job's ad alone. `packing` reads files into the parts of a
stream and `unpacking` writes them out again; both block, and are run through `disk.in_thread`.
Commands use them too for spooled jobs, whose files the spool knows by the names in `spooled`.
"""
