"""Toil, unpatched, on our stand-in for version 1 of the bindings."""

# Runs the example, and stops it before it binds or connects a socket beyond loopback.
ON_LOOPBACK = """
import sys

def refuse(event, arguments):
    if event in ("socket.bind", "socket.connect") and isinstance(arguments[1], tuple):
        if arguments[1][0] not in ("127.0.0.1", "::1"):
            raise SystemExit(f"{event} {arguments[1]}")

sys.addaudithook(refuse)
import fit
fit.main()
"""


def test_a_job_that_outgrows_its_memory_is_retried_with_double(condor_pool, run_example):
    lines = run_example("toil", "-c", ON_LOOPBACK)
    assert lines[-1] == "megabytes: 300"
    assert any("HTCondor job 1 was held" in line and "256" in line for line in lines)
    for job in condor_pool.jobs:
        # Each has leave_in_queue, and Toil removes it once it has read how it ended.
        job.wait()
    assert [[(each.memory, each.ending) for each in job.attempts] for job in condor_pool.jobs] == [
        [(256, "held")],
        [(512, "completed")],
    ]
