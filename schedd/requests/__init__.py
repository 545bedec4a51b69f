"""What people and DAG managers ask of the schedd: submits, actions, edits and queries.

intake, admission      a submit, and the site's transforms and checks
actions, turns         remove, hold, release, vacate and edit, a turn of jobs to each commit
pages, stories         queries of the queue and the history
followers              news of nodes' jobs, for DAG managers
batches, dag_reports   a manager's submits of many nodes in one call, and its reports of them
chirps                 what a running job asks through condor_chirp
quota, os_users        each owner's share of the queue; which tokens stand for a Unix account
permissions, privacy   what a caller may write, and may see
"""
