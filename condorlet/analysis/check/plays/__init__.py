"""The checks that read what happened to a job when it was played."""
