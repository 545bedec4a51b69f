"""condorlet's stand-in for HTCondor's `htcondor2`."""

from importlib import import_module as _import_module

from condorlet.bindings.collector import Collector
from condorlet.bindings.enums import (
    AdType,
    CommonFilesEventType,
    CompletionType,
    CredType,
    DaemonCommand,
    DaemonType,
    DrainType,
    HistorySrc,
    JobAction,
    LogLevel,
    QueryOpt,
    SubmitMethod,
    SubsystemType,
    TransactionFlag,
    VacateType,
)
from condorlet.bindings.errors import HTCondorException
from condorlet.bindings.event_log import JobEvent, JobEventLog
from condorlet.bindings.lacking import absent as _absent
from condorlet.bindings.schedd import Schedd, SubmitResult
from condorlet.bindings.settings import (
    disable_debug,
    enable_debug,
    enable_log,
    param,
    platform,
    reload_config,
    version,
)
from condorlet.bindings.submit import Submit
from condorlet.lang.codes import JobStatus
from condorlet.model.userlog.event_types import FileTransferEventType, JobEventType

classad = _import_module("classad2")

AdTypes = AdType
CredTypes = CredType
DaemonCommands = DaemonCommand
DaemonTypes = DaemonType
DrainTypes = DrainType
QueryOpts = QueryOpt
TransactionFlags = TransactionFlag

__all__ = [
    "AdType",
    "AdTypes",
    "Collector",
    "CommonFilesEventType",
    "CompletionType",
    "CredType",
    "CredTypes",
    "DaemonCommand",
    "DaemonCommands",
    "DaemonType",
    "DaemonTypes",
    "DrainType",
    "DrainTypes",
    "FileTransferEventType",
    "HTCondorException",
    "HistorySrc",
    "JobAction",
    "JobEvent",
    "JobEventLog",
    "JobEventType",
    "JobStatus",
    "LogLevel",
    "QueryOpt",
    "QueryOpts",
    "Schedd",
    "Submit",
    "SubmitMethod",
    "SubmitResult",
    "SubsystemType",
    "TransactionFlag",
    "TransactionFlags",
    "VacateType",
    "classad",
    "disable_debug",
    "enable_debug",
    "enable_log",
    "param",
    "platform",
    "reload_config",
    "version",
]


def __getattr__(name: str) -> object:
    raise _absent("htcondor2", name)
