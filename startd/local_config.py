"""The config of a startd for the scheduler and local universes: the schedd's own, or a shadow's."""

from condorlet.lang.config import Config, from_text

# The pool's machine policy is for its nodes. Here every job fits, and nothing limits or preempts one.
# As in HTCondor, a scheduler universe job is not killed for being slow to leave: it may be a DAG's manager
# that runs its FINAL node.
_CONFIG = """
NUM_CPUS = 100000
MEMORY = 100000
DISK = 100000
CGROUP_MEMORY_LIMIT_POLICY = none
STARTD_ENFORCE_DISK_LIMITS = false
STARTER_NUM_THREADS_ENV_VARS =
STARTER_SETS_HOME_ENV = false
CLAIM_WORKLIFE = 0
MachineMaxVacateTime = TARGET.JobUniverse == 7 ? 2000000000 : 600
"""


def local_config(wrapper: str = "") -> Config:
    return from_text(_CONFIG).with_values({"USER_JOB_WRAPPER": wrapper}).scoped("STARTD")
