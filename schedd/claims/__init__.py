"""The schedd's side of matchmaking and of running jobs: claims, attempts and the nodes' reports."""
