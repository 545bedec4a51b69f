"""The schedd's side of matchmaking and of running jobs: claims, attempts and the nodes' reports.

`demand` tells the negotiator what is idle, and `avoidance` where not to try. `dispatch` keeps the claims and
their leases, and gives the nodes their orders. `node_reports` vets what a node reports, and `attempts` says
what that means for the job. `local_jobs` are those that need no negotiator.
"""
