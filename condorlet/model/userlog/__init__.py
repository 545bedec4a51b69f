"""Reads HTCondor's user log, for condor_wait, condor_watch_q, the bindings' JobEventLog and DAGMan.

    reader        splits a growing file into events
    event_ads     reads an event's text into attributes
    job_ads       pieces jobs' ads together from their events
    event_types   the events' numbers

It may import `lang` and `classad`, and touches no file but the log. The schedd's `userlog` writes the logs.
"""
