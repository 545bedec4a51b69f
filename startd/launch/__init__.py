"""How one attempt of a job is launched: an ordered list of steps around a runtime.

    launcher          the interfaces, and `Launch`, which runs the steps
    steps             the steps that every runtime shares: input, output, the command, checkpoints
    environment       a job's command line and environment
    processes         the launcher and the runtime for real processes on this host
    scratch           scratch folders, and the steps that make, fill and measure them
    chirp             each job's port for condor_chirp, which `chirp_requests` answers
    confining         the step that gives a shared pool's job its account and its confinement
    affinity          the step that binds a job to cores
    extras            the step for an X.509 proxy and a manifest
    plugins           the steps' transfers to and from URLs
    deferral          waits for a job's start time
    wrapper           the step for the site's USER_JOB_WRAPPER
    sessions          condor_ssh_to_job's commands in a job, with their `session_streams`
    failures          the hold for a command that did not start
    starter_client    keeps a starter running, through `starter_process`
    shared_pool       what a shared pool's node adds: GPUs, and as root `accounts` and `execute_folder`

It may import `confinement`, `slots`, `files`, `machine` and `starter`.
It knows nothing of claims, or of scripted outcomes.
"""
