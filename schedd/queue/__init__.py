"""The job queue: its jobs' life cycle and policy, and the indexes over them. It does no I/O.

job_queue, lifecycle             the jobs, and the table of their changes of status
policy, policy_timers, backlog   which rule fires, and when each job is next evaluated
eviction_transforms              a job's own transforms, at an eviction
factories                        late materialization
start_times                      cron schedules, cool-downs and pauses between starts
deliveries                       a finished job whose output waits for a shadow
frozen, group_rights             which attributes may not change, and who may use an accounting group
idle, idle_local, counts         the indexes: autoclusters, jobs that run beside the schedd, and totals
"""
