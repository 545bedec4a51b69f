"""Keeps two managers from using one DAG's files.

While a manager runs, its lock keeps others off. While it is held or idle, the journal's header does.
"""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from condorlet.classad import ClassAd, unparse
from condorlet.errors import InputError
from condorlet.model.dag.journal import Header, RunRecord
from condorlet.proto.common_pb2 import Query
from condorlet.proto.schedd_pb2 import JobQuery, Selection

_WAY_OUT = "Wait for it, or end it with condor_rm."


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold the DAG's lock, which ends with the process, however that ends. The holder may delete the file."""
    while True:
        with open(path, "a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(None, f"This DAG is running: its manager holds {path}.", _WAY_OUT) from None
            # A lock on a file that its last holder has just deleted would keep no one off.
            if os.fstat(file.fileno()).st_nlink:
                yield
                return


def still_queued(manager: Header) -> JobQuery:
    """A query that finds that manager's job, if it could run again."""
    constraint = f"GlobalJobId =?= {unparse(manager.manager)} && JobStatus != 3 && JobStatus != 4"
    query = Query(constraint=constraint, projection=["ClusterId"])
    return JobQuery(selection=Selection(clusters=[manager.cluster]), query=query)


def still_queued_error(manager: Header) -> InputError:
    return InputError(None, f"This DAG's manager, job {manager.cluster}.0, is still in the queue.", _WAY_OUT)


def own_run(record: RunRecord | None, job: ClassAd, path: Path) -> RunRecord | None:
    """The record, if this manager is to go on with it. One that is requeued after its exit begins anew."""
    if record is None or record.header.manager != job.string("GlobalJobId"):
        if "DAG_NodesTotal" in job:  # which a manager reports only once it has a journal
            cause = f"{path} has been deleted or replaced, so it cannot tell which nodes have run."
            raise InputError(None, cause, "Put the file back, or remove this job and submit the DAG again.")
        return None
    has_exited = record.end is not None and job.integer("NumJobCompletions") > record.end.completions
    return None if has_exited and not job.boolean("ExitBySignal") else record
