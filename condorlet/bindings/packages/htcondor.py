"""The public names of `htcondor`, version 1."""

from condorlet.bindings.enums import (
    AdType,
    CredType,
    DaemonCommand,
    DaemonType,
    DrainType,
    FileTransferEventType,
    JobAction,
    JobEventType,
    JobStatus,
    LogLevel,
    QueryOpt,
    SubsystemType,
    TransactionFlag,
    VacateType,
)
from condorlet.bindings.errors import HTCondorException
from condorlet.bindings.event_log import JobEvent
from condorlet.bindings.schedd import SubmitResult
from condorlet.bindings.settings import (
    enable_debug,
    enable_log,
    log,
    param,
    platform,
    reload_config,
    set_subsystem,
    version,
)
from condorlet.bindings.version1.daemons import (
    Collector,
    JobEventLog,
    Negotiator,
    RemoteParam,
    SecMan,
    Startd,
    send_command,
)
from condorlet.bindings.version1.errors import (
    HTCondorEnumError,
    HTCondorInternalError,
    HTCondorIOError,
    HTCondorLocateError,
    HTCondorReplyError,
    HTCondorTypeError,
    HTCondorValueError,
)
from condorlet.bindings.version1.schedd import Schedd, Submit, Transaction

AdTypes = AdType
CredTypes = CredType
DaemonCommands = DaemonCommand
DaemonTypes = DaemonType
DrainTypes = DrainType
QueryOpts = QueryOpt
TransactionFlags = TransactionFlag
VacateTypes = VacateType

__all__ = [
    "AdTypes",
    "Collector",
    "CredTypes",
    "DaemonCommands",
    "DaemonTypes",
    "DrainTypes",
    "FileTransferEventType",
    "HTCondorEnumError",
    "HTCondorException",
    "HTCondorIOError",
    "HTCondorInternalError",
    "HTCondorLocateError",
    "HTCondorReplyError",
    "HTCondorTypeError",
    "HTCondorValueError",
    "JobAction",
    "JobEvent",
    "JobEventLog",
    "JobEventType",
    "JobStatus",
    "LogLevel",
    "Negotiator",
    "QueryOpts",
    "RemoteParam",
    "Schedd",
    "SecMan",
    "Startd",
    "Submit",
    "SubmitResult",
    "SubsystemType",
    "Transaction",
    "TransactionFlags",
    "VacateTypes",
    "enable_debug",
    "enable_log",
    "log",
    "param",
    "platform",
    "reload_config",
    "send_command",
    "set_subsystem",
    "version",
]
