"""The shadow: the user's side of the jobs that a person submits with a token.

It is one process for each login. It runs as that person, on their machine, and only ever calls outwards.
docs/lab/results.md has the rules.

__main__     the process: it connects, and connects again
rounds       one poll of the schedd after another, until no job is left
courier      puts output in place, and then appends to the user logs, each item once
lost_jobs    ends the user logs of jobs that the pool has lost
streams      streamed output
local_jobs   a startd for the person's DAG managers and other jobs of the scheduler and local universes

Commands start it, and write its record, through `client.shadow_folder` and `client.spooling`.
"""
