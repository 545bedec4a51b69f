"""The enums of `htcondor2`, with HTCondor's values. Code may name one that no call here takes."""

from enum import IntEnum, IntFlag
from typing import TYPE_CHECKING

from condorlet.lang import codes
from condorlet.model.userlog import event_types

if TYPE_CHECKING:
    JobStatus = codes.JobStatus
    JobEventType = event_types.JobEventType
    FileTransferEventType = event_types.FileTransferEventType
else:
    # Copies, since these will name `htcondor2` as their module, and the daemons' own must not.
    JobStatus, JobEventType, FileTransferEventType = (
        IntEnum(kind.__name__, {member.name: member.value for member in kind}, module=__name__)
        for kind in (codes.JobStatus, event_types.JobEventType, event_types.FileTransferEventType)
    )


class AdType(IntEnum):
    """The kinds of ad that a collector holds."""

    Startd = 0
    Schedd = 1
    Master = 2
    StartdPrivate = 5
    Submitter = 6
    Collector = 7
    License = 8
    Any = 10
    Negotiator = 13
    HAD = 14
    Generic = 15
    Credd = 16
    Grid = 19
    Placementd = 20
    Defrag = 22
    Accounting = 23
    Slot = 24
    StartDaemon = 25

    @staticmethod
    def from_MyType(my_type: str) -> "AdType | None":
        return next((kind for kind in reversed(AdType) if MY_TYPES.get(kind) == my_type), None)


MY_TYPES = {kind: kind.name for kind in AdType if kind is not AdType.Defrag} | {
    AdType.Startd: "Machine",
    AdType.Schedd: "Scheduler",
    AdType.Master: "DaemonMaster",
    AdType.StartdPrivate: "MachinePrivate",
    AdType.Credd: "CredD",
    AdType.Placementd: "PlacementD",
    AdType.Slot: "Machine",
    AdType.StartDaemon: "StartD",
}
"""The MyType of each kind's ads."""


class CommonFilesEventType(IntEnum):
    """The stages of a transfer of files that jobs share."""

    TransferQueued = 1
    TransferStarted = 2
    TransferFinished = 3
    WaitStarted = 4
    WaitFinished = 5


class CompletionType(IntEnum):
    """What a machine does once it is drained."""

    Nothing = 0
    Resume = 1
    Exit = 2
    Restart = 3
    Reconfig = 4


class CredType(IntEnum):
    """The kinds of credential."""

    Password = 36
    Kerberos = 32
    OAuth = 40


class DaemonCommand(IntEnum):
    """What a daemon can be told to do."""

    DaemonOn = 469
    DaemonOff = 467
    DaemonOffFast = 468
    DaemonOffPeaceful = 469
    DaemonsOn = 483
    DaemonsOff = 454
    DaemonsOffFast = 461
    DaemonsOffPeaceful = 484
    OffFast = 60006
    OffForce = 60042
    OffGraceful = 60005
    OffPeaceful = 60015
    Reconfig = 60004
    Restart = 453
    RestartPeaceful = 485
    SetForceShutdown = 60041
    SetPeacefulShutdown = 60016


class DaemonType(IntEnum):
    """The kinds of daemon."""

    none = 0
    Any = 1
    Master = 2
    Schedd = 3
    Startd = 4
    Collector = 5
    Negotiator = 6
    Credd = 13
    Placementd = 15
    HAD = 17
    Generic = 18


class DrainType(IntEnum):
    """How long a drain waits for jobs."""

    Graceful = 0
    Quick = 10
    Fast = 20


class HistorySrc(IntEnum):
    """The kinds of history."""

    ScheddJob = 0
    StartdJob = 1
    JobEpoch = 2
    Daemon = 3


class JobAction(IntEnum):
    """What `Schedd.act` does."""

    Hold = 1
    Release = 2
    Remove = 3
    RemoveX = 4
    Vacate = 5
    VacateFast = 6
    Suspend = 8
    Continue = 9


class LogLevel(IntEnum):
    """The categories and options of HTCondor's debug log."""

    Always = 0
    Error = 1
    Status = 2
    Job = 4
    Machine = 5
    Config = 6
    Protocol = 7
    Priv = 8
    DaemonCore = 9
    Verbose = 10
    Security = 11
    Network = 14
    Hostname = 22
    Audit = 24
    Terse = 0
    FullDebug = 1 << 10
    SubSecond = 1 << 26
    Timestamp = 1 << 27
    PID = 1 << 28
    NoHeader = 1 << 31


class QueryOpt(IntFlag):
    """The options of `Schedd.query`."""

    Default = 0
    AutoCluster = 1
    GroupBy = 2
    DefaultMyJobsOnly = 4
    SummaryOnly = 8
    IncludeClusterAd = 16
    IncludeJobsetAds = 32


class SubmitMethod(IntEnum):
    """The values of a job's JobSubmitMethod."""

    CondorSubmit = 0
    DAGMan = 1
    PythonBindings = 2
    HTCondorJobSubmit = 3
    HTCondorDagSubmit = 4
    HTCondorJobSetSubmit = 5
    UserSet = 100
    MinReserved = 0
    MaxReserved = 100


class SubsystemType(IntEnum):
    """The roles in which a program reads the configuration."""

    Master = 1
    Collector = 2
    Negotiator = 3
    Schedd = 4
    Shadow = 5
    Startd = 6
    Starter = 7
    GAHP = 8
    Dagman = 9
    SharedPort = 10
    Daemon = 11
    Tool = 12
    Submit = 13
    Job = 14
    Auto = 15


class TransactionFlag(IntFlag):
    """The options of `Schedd.edit`. Here every edit is durable, whatever they say."""

    Default = 0
    NonDurable = 1
    SetDirty = 4
    ShouldLog = 8


class VacateType(IntEnum):
    """How long a job has to leave its slot."""

    Graceful = 0
    Fast = 1
