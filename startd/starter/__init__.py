"""The starter: the small process that spawns, measures and reaps all of a startd's jobs.

`program` is its main loop, and `messages` is what it and the startd say to each other. `marks` tells which
job a process belongs to, `meter` measures a job, and `identity` takes on a job's account. `spawning`
makes a job's process, and confines it to its `view` with `bubblewrap` and `mounts`, or `landlock`
and `seccomp`; `owner` sets apart a job that runs as its submitter.
`sessions` and `entering` put a session of condor_ssh_to_job into a running job.
`shared_memory` and `temporary` measure what a job keeps outside its processes.

It imports only the standard library, and little of that, so that it stays small and starts quickly.
"""
