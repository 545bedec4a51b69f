"""The attributes that HTCondor gives jobs and machines, with the kind and unit of their values."""

import difflib
import re
from collections.abc import Iterable
from enum import Enum

from condorlet.lang.codes import Reason
from condorlet.lang.submit.commands import COMMANDS


class Kind(Enum):
    NUMBER = "a number"
    STRING = "text"
    BOOLEAN = "true or false"
    LIST = "a list"


def _by_key(names: str) -> dict[str, str]:
    return {name.lower(): name for name in names.split()}


COUNTERS = _by_key("""
    NumJobStarts NumJobCompletions NumJobMatches NumShadowStarts JobRunCount NumHolds NumSystemHolds
    NumVacates NumRestarts NumShadowExceptions NumInputTransferStarts NumOutputTransferStarts
    NumVacatesPreExecution NumJobCoolDowns
""")
TALLIES = _by_key("NumHoldsByReason NumVacatesByReason NumVacatesByReasonPreExecution")
DURATIONS = _by_key("""
    RemoteWallClockTime LastRemoteWallClockTime RemoteUserCpu CumulativeRemoteUserCpu CommittedTime
    CommittedSlotTime CumulativeSlotTime ActivationDuration ActivationExecutionDuration JobDuration
""")
ALLOWANCES = _by_key("""
    RemoteSysCpu CumulativeRemoteSysCpu CumulativeSuspensionTime CommittedSuspensionTime
""")
"""Seconds that people add to or take from a duration, and which are usually few."""
DATES = _by_key("""
    QDate EnteredCurrentStatus JobStartDate JobCurrentStartDate JobCurrentStartExecutingDate JobLastStartDate
    CompletionDate ShadowBday LastMatchTime LastVacateTime LastSuspensionTime JobLastCheckpointTime
    JobCurrentStartTransferInputDate JobCurrentFinishTransferInputDate JobCurrentStartTransferOutputDate
    JobCurrentFinishTransferOutputDate JobDisconnectedDate LastRejMatchTime LastJobLeaseRenewal
    LastRemoteStatusUpdate JobFinishedHookDone StageInStart StageInFinish StageOutStart StageOutFinish
    TransferInQueued TransferInStarted TransferInFinished TransferOutQueued TransferOutStarted
    TransferOutFinished JobMaterializeDate FirstJobMatchDate LastCkptTime x509UserProxyExpiration StdoutMtime
    JobCoolDownExpiration TimerRemove
    StderrMtime GridResourceUnavailableTime GlobusResourceUnavailableTime DelegatedProxyExpiration
""")
MEBIBYTES = _by_key("RequestMemory MemoryUsage MemoryProvisioned Memory TotalMemory TransferInputSizeMB")
KIBIBYTES = _by_key("""
    RequestDisk DiskUsage DiskUsage_RAW DiskProvisioned Disk TotalDisk ImageSize ImageSize_RAW ResidentSetSize
    ResidentSetSize_RAW ProportionalSetSizeKb ProportionalSetSizeKb_RAW ExecutableSize ExecutableSize_RAW
""")
HISTORY = _by_key("""
    JobStatus LastJobStatus ExitCode ExitSignal ExitBySignal HoldReason HoldReasonCode HoldReasonSubCode
    LastHoldReason LastHoldReasonCode LastHoldReasonSubCode VacateReasonCode VacateReasonSubCode MemoryUsage
    MemoryProvisioned DiskUsage DiskProvisioned ResidentSetSize RemoteHost LastRemoteHost
""")
"""The attributes that a job has only once it has been queued."""
HISTORY |= COUNTERS | TALLIES | DURATIONS

REASONS = _by_key(
    " ".join(reason.name for reason in Reason)
    + """ GlobusGramError CorruptedCredential InvalidTransferAck DownloadFileError UploadFileError
    JobShadowMismatch InvalidTransferGoAhead HookPrepareJobFailure MissedDeferredExecutionTime
    FailedToAccessUserAccount NoCompatibleShadow InvalidCronSettings InvalidDockerImage EC2UserError
    EC2InternalError EC2AdminError EC2ConnectionProblem EC2ServerError EC2InstancePotentiallyLostError
    PreScriptFailed PostScriptFailed SingularityTestFailed HookShadowPrepareJobFailure VMError
    SpoolingInput VacateBase TransferInputErrorCedar TransferOutputErrorCedar"""
)
"""The keys of the tallies, such as NumHoldsByReason."""

_JOB_NUMBERS = """
    ClusterId ProcId JobStatus LastJobStatus JobUniverse JobPrio ExitCode ExitSignal ExitStatus HoldReasonCode
    HoldReasonSubCode LastHoldReasonCode LastHoldReasonSubCode VacateReasonCode VacateReasonSubCode
    RequestCpus RequestGPUs RequestMemory RequestDisk CpusProvisioned GPUsProvisioned MemoryProvisioned
    DiskProvisioned MemoryUsage CpusUsage GPUsUsage GPUsAverageUsage GPUsMemoryUsage DiskUsage DiskUsage_RAW
    ImageSize ImageSize_RAW ResidentSetSize ResidentSetSize_RAW ProportionalSetSizeKb
    ProportionalSetSizeKb_RAW ExecutableSize ExecutableSize_RAW TransferInputSizeMB JobMaxRetries
    JobSuccessExitCode SuccessCheckpointExitCode SuccessCheckpointExitSignal CheckpointNumber NumCkpts
    NumJobReconnects NumPids TotalSuspensions TotalSubmitProcs BytesSent BytesRecvd BlockReads BlockWrites
    BlockReadKbytes BlockWriteKbytes RecentBlockReads RecentBlockWrites RecentBlockReadKbytes
    RecentBlockWriteKbytes NetworkIn NetworkOut IOWait LocalUserCpu LocalSysCpu CumulativeTransferTime
    ActivationSetupDuration ActivationTeardownDuration CurrentHosts MinHosts MaxHosts OrigMaxHosts
    JobLeaseDuration JobNotification JobSubmitMethod RemoteSlotID ScratchDirFileCount AutoClusterId
    DAGManJobId DAGManNodeRetry DAG_Status DeferralTime DeferralWindow DeferralPrepTime CurrentTime ServerTime
    InitialWaitDuration JobCurrentReconnectAttempt TotalJobReconnectAttempts JobStatusOnRelease JobPid
    GlobusStatus NumGlobusSubmits GPUsMinCapability GPUsMaxCapability GPUsMinMemory GPUsMinRuntime
    ScheddInterval
    PreJobPrio1 PreJobPrio2 PostJobPrio1 PostJobPrio2 SubmitterUserPrio SubmitterUserResourcesInUse
    SubmitterGroupQuota SubmitterGroupResourcesInUse StatsLifetimeStarter RecentStatsLifetimeStarter
"""
_JOB_STRINGS = """
    Owner User OsUser Cmd Args Arguments Env Environment Iwd In Out Err UserLog GlobalJobId HoldReason
    LastHoldReason ReleaseReason LastReleaseReason RemoveReason VacateReason RequeueReason ExitReason
    RemoteHost LastRemoteHost RemotePool LastRemotePool StartdIpAddr StartdPrincipal PublicClaimId
    LastPublicClaimId LastRejMatchReason AccountingGroup AcctGroup AcctGroupUser ConcurrencyLimits
    FileSystemDomain ShouldTransferFiles WhenToTransferOutput TransferInput TransferOutput DAGParentNodeNames
    DAGManNodesLog ContainerImage DockerImage GridResource GridJobId GridJobStatus CondorVersion
    MyType TargetType JobSubmitFile KillSig AssignedGPUs SubmitterGroup SubmitterNegotiatingGroup ProjectName
    x509userproxy x509userproxysubject x509UserProxyVOName x509UserProxyFirstFQAN x509UserProxyFQAN
    x509UserProxyEmail AuthTokenSubject AuthTokenIssuer AuthTokenGroups AuthTokenScopes AuthTokenId
    SubmitVersion CondorPlatform CronMinute CronHour CronDayOfMonth CronMonth CronDayOfWeek
"""
_JOB_BOOLEANS = """
    ExitBySignal JobCoreDumped NiceUser TransferringInput TransferringOutput TransferQueued TransferExecutable
    TerminationPending WantDocker WantContainer WantCheckpoint WantFTOnCheckpoint WantGracefulRemoval
    DataflowJobSkipped
    WantIOProxy StreamOut StreamErr InteractiveJob SuccessCheckpointExitBySignal ExecuteDirWasEncrypted
"""
_JOB_OTHERS = """
    Requirements Rank RequireGPUs OnExitHold OnExitRemove TransferInputStats TransferOutputStats
    TransferInputFileCounts
    PeriodicRemoveReason PeriodicReleaseReason OnExitRemoveReason
"""
_MACHINE_NUMBERS = """
    Memory Disk Cpus GPUs TotalMemory TotalDisk TotalCpus TotalGPUs TotalSlots TotalSlotCpus TotalSlotMemory
    TotalSlotDisk TotalSlotGPUs VirtualMemory TotalVirtualMemory DetectedCpus DetectedMemory SlotID SlotTypeID
    SlotWeight KFlops Mips LoadAvg TotalLoadAvg CondorLoadAvg KeyboardIdle ConsoleIdle ClockDay ClockMin
    OpSysMajorVer OpSysVer CpuFamily CpuModelNumber CpuCacheSize CUDACapability CUDAGlobalMemoryMb
    CUDADriverVersion CUDARuntimeVersion CUDAMaxSupportedVersion CUDAComputeUnits CUDACoresPerCU CUDAClockMhz
    EnteredCurrentState EnteredCurrentActivity MyCurrentTime DaemonStartTime CurrentRank NumDynamicSlots
"""
_MACHINE_STRINGS = """
    Machine Name Arch OpSys OpSysAndVer OpSysName OpSysShortName OpSysLongName OpSysLegacy Microarch UidDomain
    FileSystemDomain CondorVersion CondorPlatform State Activity SlotType MyAddress CUDADeviceName
    HasFileTransferPluginMethods UtsnameNodename UtsnameMachine UtsnameRelease UtsnameSysname UtsnameVersion
    SingularityVersion DockerVersion JavaVersion JavaVendor RemoteOwner RemoteUser
"""
_MACHINE_OTHERS = """
    HasFileTransfer HasSelfCheckpointTransfers HasDocker HasSingularity HasContainer HasSIF HasJava HasVM
    HasMPI HasDockerURL HasSandboxImage HasUserNamespaces PartitionableSlot DynamicSlot AvailableGPUs Offline
    has_avx has_avx2 has_avx512f has_avx512dq has_avx512_vnni has_sse4_1 has_sse4_2 has_ssse3 HasJobDeferral
"""

_NUMBERS = _by_key(_JOB_NUMBERS) | COUNTERS | DURATIONS | ALLOWANCES | DATES
_OF_COMMANDS = " ".join(command.attribute for command in COMMANDS.values())
OF_JOBS = _NUMBERS | TALLIES | _by_key(f"{_JOB_STRINGS} {_JOB_BOOLEANS} {_JOB_OTHERS} {_OF_COMMANDS}")
OF_MACHINES = _by_key(f"{_MACHINE_NUMBERS} {_MACHINE_STRINGS} {_MACHINE_OTHERS}")
KINDS = {
    **dict.fromkeys(_NUMBERS | _by_key(_MACHINE_NUMBERS), Kind.NUMBER),
    **dict.fromkeys(_by_key(_JOB_STRINGS + _MACHINE_STRINGS), Kind.STRING),
    **dict.fromkeys(_by_key(_JOB_BOOLEANS), Kind.BOOLEAN),
}

MACHINE_ATTR = re.compile(r"machineattr(\w+?)(\d{1,9})", re.IGNORECASE)
_SET_WHILE_RUNNING = re.compile(r"(match_|chirp|lastmatchname|machineattr|orig|dag_|retryrequest)\w*")


def is_job_attribute(key: str) -> bool:
    return key in OF_JOBS or bool(_SET_WHILE_RUNNING.fullmatch(key))


def closest(name: str, candidates: Iterable[str], likeness: float = 0.8) -> str | None:
    """The candidate that `name` may be a misspelling of."""
    spellings = {candidate.lower(): candidate for candidate in candidates}
    found = difflib.get_close_matches(name.lower(), spellings, n=1, cutoff=likeness)
    return spellings[found[0]] if found else None
