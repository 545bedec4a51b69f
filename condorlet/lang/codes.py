"""HTCondor's numbers for job states, universes, and the reasons of holds and evictions."""

from enum import IntEnum


class JobStatus(IntEnum):
    """The values of a job's JobStatus. This is also `htcondor2.JobStatus`."""

    IDLE = 1
    RUNNING = 2
    REMOVED = 3
    COMPLETED = 4
    HELD = 5
    TRANSFERRING_OUTPUT = 6
    SUSPENDED = 7


class Universe(IntEnum):
    """The values of JobUniverse."""

    STANDARD = 1
    VANILLA = 5
    SCHEDULER = 7
    MPI = 8
    GRID = 9
    JAVA = 10
    PARALLEL = 11
    LOCAL = 12
    VM = 13

    @property
    def runs_here(self) -> bool:
        return self in (Universe.VANILLA, Universe.SCHEDULER, Universe.LOCAL)

    @property
    def is_obsolete(self) -> bool:
        return self in (Universe.STANDARD, Universe.MPI)


CONTAINER_UNIVERSES = ("container", "docker")
UNIVERSES = {each.name.lower(): each for each in Universe} | dict.fromkeys(
    CONTAINER_UNIVERSES, Universe.VANILLA
)
"""Each universe by its name in a submit file."""


class Reason(IntEnum):
    """HoldReasonCode and VacateReasonCode. The names key NumHoldsByReason and NumVacatesByReason."""

    Unspecified = 0
    UserRequest = 1
    JobPolicy = 3
    JobPolicyUndefined = 5
    FailedToCreateProcess = 6
    UnableToOpenOutput = 7
    UnableToOpenInput = 8
    UnableToOpenOutputStream = 9
    UnableToOpenInputStream = 10
    TransferOutputError = 12
    TransferInputError = 13
    IwdError = 14
    SubmittedOnHold = 15
    MissedDeferredExecutionTime = 20
    StartdHeldJob = 21
    UnableToInitUserLog = 22
    FailedToAccessUserAccount = 23
    InvalidCronSettings = 25
    SystemPolicy = 26
    SystemPolicyUndefined = 27
    MaxTransferInputSizeExceeded = 32
    MaxTransferOutputSizeExceeded = 33
    JobOutOfResources = 34
    InvalidDockerImage = 35
    FailedToCheckpoint = 36
    SingularityTestFailed = 45
    JobDurationExceeded = 46
    JobExecuteExceeded = 47
    JobPolicyVacate = 1000
    SystemPolicyVacate = 1001
    ShadowException = 1002
    JobNotStarted = 1003
    UserVacateJob = 1004
    JobShouldRequeue = 1005
    FailedToActivateClaim = 1006
    StarterError = 1007
    ReconnectFailed = 1008
    ClaimDeactivated = 1009
    StartdVacateCommand = 1010
    StartdPreemptExpression = 1011
    StartdException = 1012
    StartdShutdown = 1013
    StartdDraining = 1014
    StartdPreemptingClaimRank = 1018
    StartdPreemptingClaimUserPrio = 1019
    ScheddVacate = 1022
    JobRemoved = 1023
    ScratchDirError = 1024
    SuccessfulCheckpoint = 1025


def means_hold(code: int, subcode: int) -> bool:
    """Whether a job that its node gives up on with these codes is held. Otherwise it runs again."""
    return code < Reason.JobPolicyVacate and subcode > -Reason.JobPolicyVacate


class Overuse(IntEnum):
    """The subcodes that say which resource a job used too much of."""

    MEMORY = 102
    DISK = 104
