"""What every side must read alike: a job's terms and resources, its story, its files and its user log.

    job_terms, resources   facts read from a job's ad; what a job takes from a slot, after rounding
    outcomes               scripted outcomes; `script_turns` says how far a job has got in them
    query                  constraints and projections
    causes, story, dag     why a rule fired; what happened to a job; what happened in a DAG
    columns                the layout of tables
    transfer, userlog      file transfer; reading the user log
    history_file           reading the history of a real HTCondor pool
    chirp, owner_accounts  what a job may do through condor_chirp; when it runs as its submitter

Daemons, commands and the kit all use it. It may import `classad`, `lang` and `proto`, and makes no RPC.
"""
