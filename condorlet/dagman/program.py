"""condor_dagman from its start to its exit code: the DAG's lock, an earlier run's remains, and failures."""

import contextlib
import logging
import math
import os
from collections.abc import Sequence
from pathlib import Path

from condorlet.classad import ClassAd
from condorlet.dagman import reports
from condorlet.dagman.locking import locked, own_run, still_queued, still_queued_error
from condorlet.dagman.manager import Manager, ManagerContext, nodes_log_of
from condorlet.dagman.recovery import remove_earlier_jobs
from condorlet.dagman.schedd_calls import ScheddCalls
from condorlet.errors import CondorletError
from condorlet.lang.dag.options import Options, read_arguments
from condorlet.lang.text import words
from condorlet.model.dag.journal import read_journal
from condorlet.model.dag.progress import REMOVED, DagStatus
from condorlet.proto.common_pb2 import JobId

_log = logging.getLogger(__name__)


async def manage(job: ClassAd, arguments: Sequence[str], context: ManagerContext) -> int:
    """Run the DAG of the manager's own job, and return its exit code.

    If it cannot go on with a DAG that is under way, as when a disk is full, it has its job held.
    """
    options, cluster = read_arguments(arguments), job.integer("ClusterId")
    own_id = JobId(cluster=cluster, proc=job.integer("ProcId"))
    schedd = ScheddCalls(context.schedd, context.node_jobs, own_id, job.string("Owner"), context.spooler)
    now, cwd = (await schedd.follow((), {}, 0)).now, Path(job.string("Iwd"))
    is_under_way = job.integer("JobRunCount") > 1
    log, lock, journal = (cwd / options.file(suffix) for suffix in ("dagman.out", "lock", "journal"))
    try:
        # -force has deleted any earlier lock file, so a later start can only find its own.
        was_left = lock.exists() and not (options.force and is_under_way)
        with locked(lock):
            record = read_journal(journal)
            if own := own_run(record, job, journal):
                is_under_way = True
                record = own = read_journal(journal, await schedd.live_nodes())
            is_under_way = own is not None
            is_removed = False
            is_unfinished = record is not None and not (own or record.end)
            if record and not own:
                if is_unfinished and await schedd.finds(still_queued(record.header)):
                    raise still_queued_error(record.header)
                earlier_log = nodes_log_of(record, options, cwd)
                only_of = 0 if earlier_log == cwd / options.file("nodes.log") else record.header.cluster
                now, is_removed = await remove_earlier_jobs(schedd, job, earlier_log, only_of, log, now)
            # As in HTCondor, the lock file of a manager that never ended has the next one recover.
            has_start = options.do_rescue_from or options.rescue_file or options.save_file
            if was_left and is_unfinished and not has_start:
                options = options._replace(do_recovery=True)
            if is_removed:
                code = REMOVED.exit_code  # and the next manager finds the files as this one did
            else:
                manager = Manager(job, options, context, schedd, record, own is not None, now)
                is_under_way = True
                code = await manager.run()
                now = manager.now
            if not (is_removed and was_left):
                lock.unlink(missing_ok=True)
    except Exception as error:
        # Even a bug of ours must not end the job: its nodes would run on with no one to follow them.
        cause = str(error) if isinstance(error, CondorletError | OSError) else repr(error)
        if cause != str(error):
            _log.exception("the manager of DAG %d failed", cluster)
        with contextlib.suppress(OSError):
            reports.add_to_log(log, now, [f"ERROR: {cause}"])
        is_held = is_under_way or not isinstance(error, CondorletError)
        code = await (
            _hold_self(schedd, cluster, cause) if is_held else _report_error(schedd, options, cause)
        )
    with contextlib.suppress(OSError):
        name = f"condor_scheduniv_exec.{cluster}.{job.integer('ProcId')} (condor_DAGMAN) pid {os.getpid()}"
        reports.add_to_log(log, now, [f"**** {name} EXITING WITH STATUS {code}"])
    return code


async def _report_error(schedd: ScheddCalls, options: Options, cause: str) -> int:
    schedd.publisher.could_not_start(options.dags, cause)
    await schedd.report_end({"DAG_Status": int(DagStatus.ERROR)})
    return 1


async def _hold_self(schedd: ScheddCalls, cluster: int, cause: str) -> int:
    """Hold the manager's own job, which ends it. If the job was removed instead, remove the nodes' jobs."""
    await schedd.hold_manager(f"The DAG's manager cannot go on: {' '.join(words(cause))}")
    while not (await schedd.follow((), {}, math.inf)).removed:
        pass
    await schedd.remove_all(f"DAGManJobId =?= {cluster}", f"DAG Abort: {REMOVED.why}.")
    return REMOVED.exit_code
