"""The "htcondor" engine: a test's jobs on whichever pool the condor_* commands reach.

    session     one test's use of the pool: it submits, looks and acts
    commands    runs the condor_* commands, and reads what they print
    workspace   the test's files, and the process that removes its jobs however the test ends
    player      the shell script that plays scripted outcomes on an execute node
    events      a job's events, from its user log
    outlook     whether a job is at rest, or at a dead end
    dags        submits a DAG, and reads how its nodes stand
    dag_files   the copy of a DAG that is submitted

It knows the pool only through those commands and the user log. See docs/testing/real-pool.md.
"""

from condorlet.testing.htcondor.dags import SubmittedDags
from condorlet.testing.htcondor.session import Session

__all__ = ["Session", "SubmittedDags"]
