"""Why a job is idle, for `condor_q -analyze`, by the same tests that matching makes.

`analyzer` tries the job against each slot, `clauses` splits Requirements, `verdicts` words the reason,
`advice` suggests an edit and `report` assembles the reply. They read a finished plan, and do no I/O.
"""
