"""The public names of `htcondor2`."""

from condorlet.bindings.collector import Collector
from condorlet.bindings.daemons import RemoteParam, ping, send_command
from condorlet.bindings.dagman import DAGMan
from condorlet.bindings.enums import (
    AdType,
    CommonFilesEventType,
    CompletionType,
    CredType,
    DaemonCommand,
    DaemonType,
    DrainType,
    FileTransferEventType,
    HistorySrc,
    JobAction,
    JobEventType,
    JobStatus,
    LogLevel,
    QueryOpt,
    SubmitMethod,
    SubsystemType,
    TransactionFlag,
    VacateType,
)
from condorlet.bindings.errors import HTCondorException
from condorlet.bindings.event_log import JobEvent, JobEventLog
from condorlet.bindings.negotiator import Negotiator
from condorlet.bindings.schedd import Schedd, SubmitResult
from condorlet.bindings.settings import (
    disable_debug,
    enable_debug,
    enable_log,
    load_a_config_usermap_file,
    log,
    param,
    platform,
    reload_config,
    reload_config_usermaps,
    set_subsystem,
    version,
)
from condorlet.bindings.startd import Startd
from condorlet.bindings.submit import Submit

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
    "DAGMan",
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
    "Negotiator",
    "QueryOpt",
    "QueryOpts",
    "RemoteParam",
    "Schedd",
    "Startd",
    "Submit",
    "SubmitMethod",
    "SubmitResult",
    "SubsystemType",
    "TransactionFlag",
    "TransactionFlags",
    "VacateType",
    "disable_debug",
    "enable_debug",
    "enable_log",
    "load_a_config_usermap_file",
    "log",
    "param",
    "ping",
    "platform",
    "reload_config",
    "reload_config_usermaps",
    "send_command",
    "set_subsystem",
    "version",
]
