"""-print-format: HTCondor's language for the tables of condor_q, condor_history and condor_status.

`language` reads a file into a `PrintFormat`, `functions` has what PRINTAS can name, and `printing` makes the
lines. `queue` has what only condor_q does.
"""
