"""`htcondor2.DAGMan`."""

import secrets
from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

from condorlet import classad as own
from condorlet.bindings import backend
from condorlet.bindings.ads import ClassAd
from condorlet.bindings.errors import Unsupported, require
from condorlet.client.client import Client
from condorlet.errors import CondorletError
from condorlet.lang.codes import JobStatus, Universe
from condorlet.lang.dag.settings import LIMIT_ATTRIBUTES
from condorlet.model.dag import commands
from condorlet.model.job_terms import is_dag_manager
from condorlet.proto.common_pb2 import JobId
from condorlet.proto.schedd_pb2 import JobQuery, Selection

_LIMITS = {"max_nodes" if field == "max_jobs" else field: name for field, name in LIMIT_ATTRIBUTES.items()}
_TIMEOUT, _PAUSE = 30.0, 0.05


class DAGMan:
    """The manager of the DAG with this cluster id, in the selected pool.

    As in HTCondor, a call that fails returns its reason and raises nothing.
    """

    Command = commands.Command

    class Failure(IntEnum):
        """HTCondor's own codes. No call returns one."""

        OPEN_SOCKET = 1
        SEND_PAYLOAD = 2
        GET_RESULT = 3
        NO_ID = 4
        CONNECT_SCHEDD = 5
        GET_CONTACT = 6
        DENIED = 7

    class ContactInfo(NamedTuple):
        """How HTCondor's bindings reach a manager. Here commands go through the schedd."""

        addr: str
        secret: str

    def __init__(self, dag_id: int) -> None:
        require(dag_id, int, "dag_id")
        self._dag_id = dag_id

    @property
    def dag_id(self) -> int:
        return self._dag_id

    def halt(self, reason: str | None = None, pause: bool | None = None) -> tuple[bool, str]:
        """Halt the DAG as its halt file would. With `pause`, the manager does nothing until `resume`."""
        answer = self._tell(commands.Command.HALT, {"IsPause": bool(pause), "HaltReason": str(reason or "")})
        done = f"{'Paused' if pause else 'Halted'} DAG {self._dag_id}"
        return (False, answer) if isinstance(answer, str) else (True, done)

    def resume(self) -> tuple[bool, str]:
        answer = self._tell(commands.Command.RESUME, {})
        return (False, answer) if isinstance(answer, str) else (True, f"Resumed DAG {self._dag_id}")

    def throttle(self, **kwargs: int | None) -> ClassAd | str:
        """Set `max_nodes`, `max_idle`, `max_pre`, `max_post` or `max_hold`. Returns the limits in force."""
        if kwargs.get("max_submits") is not None:
            raise Unsupported("max_submits in htcondor2.DAGMan.throttle")
        given = {
            name: max(int(most), 0) for key, name in _LIMITS.items() if (most := kwargs.get(key)) is not None
        }
        if not given:
            return "No valid throttle specified"
        if isinstance(answer := self._tell(commands.Command.SET_THROTTLES, given), str):
            return answer
        return ClassAd({name: answer.integer(name) for name in _LIMITS.values()})

    def _tell(self, kind: commands.Command, details: Mapping[str, int | str]) -> own.ClassAd | str:
        """The manager's ad once it has obeyed, or else why it has not."""
        pool = backend.current()
        command = own.ClassAd({"Id": secrets.token_hex(8), "DagCommand": int(kind), **details})
        try:
            return _deliver(pool, pool.client(pool.target()), self._dag_id, command)
        except CondorletError as error:
            return str(error)


def _deliver(pool: backend.Backend, client: Client, cluster: int, command: own.ClassAd) -> own.ClassAd:
    if not 0 < cluster < 2**31:
        raise CondorletError("Job not in queue")
    job_id, deadline = JobId(cluster=cluster), pool.liveness_time() + _TIMEOUT
    manager, is_sent = Selection(jobs=[job_id]), False
    while pool.liveness_time() < deadline:
        # The command may end the DAG, and then the answer is in the history.
        query = JobQuery(selection=manager)
        job = next(iter(client.query_all(query) or (client.history(query) if is_sent else ())), None)
        if job is not None and (
            job.string(commands.ANSWERED) == command["Id"] or (is_sent and _is_followed(job, command))
        ):
            return job
        if reason := _out_of_reach(job):
            break
        if is_sent:
            pool.pause(_PAUSE)
        # One command at a time, so that none is written over before the manager has seen it.
        free = f"{commands.COMMAND} is undefined || {commands.COMMAND}.Id =?= {commands.ANSWERED}"
        is_sent = is_sent or bool(client.edit(own.ClassAd({commands.COMMAND: command}), manager, free))
        if is_sent:
            pool.settle()
        else:
            pool.pause(_PAUSE)
    else:
        reason = f"The manager of DAG {cluster} did not answer within {_TIMEOUT:g} seconds"
    if is_sent:  # Take it back, or the manager would obey it at some later start.
        ours = f"{commands.COMMAND}.Id =?= {own.unparse(command['Id'])}"
        client.edit(own.ClassAd({commands.COMMAND: own.UNDEFINED}), Selection(clusters=[cluster]), ours)
    raise CondorletError(reason)


def _is_followed(job: own.ClassAd, command: own.ClassAd) -> bool:
    """Whether another command has come since, which it can only once this one is answered."""
    latest = job.evaluate(commands.COMMAND)
    return not isinstance(latest, own.ClassAd) or latest.string("Id") != command["Id"]


def _out_of_reach(job: own.ClassAd | None) -> str:
    if job is None:
        return "Job not in queue"
    if job.integer("JobUniverse") != Universe.SCHEDULER:
        return "Specified job is not scheduler universe"
    if job.integer("JobStatus") != JobStatus.RUNNING:
        return "Job is not currently running"
    return "" if is_dag_manager(job) else "Specified job is not a DAG's manager"
