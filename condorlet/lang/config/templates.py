"""What `use CATEGORY : template` stands for. Each sets the knobs that HTCondor's template sets."""

from textwrap import dedent

from condorlet.lang.config.defaults import DEFAULTS


def _needs(template: str, count: int, arguments: str) -> str:
    return f"if ! $({count}?)\n  error : use {template} needs these arguments: {arguments}\nendif\n"


def _lacking(template: str, reason: str) -> str:
    return f"warning : use {template} is ignored: {reason}."


def _preempt_and_hold(name: str, variable: str, test: str, subcode: int, reason: str) -> dict[str, str]:
    """The two templates for a job that uses more of something than its slot has."""
    return {
        f"PREEMPT_IF_{name}": f"{test}\nuse POLICY : PREEMPT_IF({variable})",
        f"HOLD_IF_{name}": f"{test}\nHOLD_REASON_{variable} = {reason}\nuse POLICY : WANT_HOLD_IF("
        f"{variable}, $(HOLD_SUBCODE_{variable}:{subcode}), $(HOLD_REASON_{variable}))",
    }


def _prefixed(prefix: str, lines: str) -> str:
    return "".join(f"{prefix}{line}\n" for line in dedent(lines).strip().splitlines())


_TOO_LONG = '(JobState == "Running") && ((time() - JobCurrentStartDate) > $(MAX_JOB_RUNTIME))'
_NO_CRON = "condorlet runs only the cron jobs that STARTD_CRON_JOBLIST names"

_OWNED_DESKTOP = """
    KILL = False
    MaxJobRetirementTime = 0
    CLAIM_WORKLIFE =
    IS_OWNER = (START =?= False)
"""
_EVICTING_DESKTOP = f"""
    WANT_SUSPEND = False
    WANT_VACATE = True
    SUSPEND = False
    CONTINUE = True
    {_OWNED_DESKTOP}
"""
_OWNERS_LOAD = """
    NonCondorLoadAvg = (LoadAvg - CondorLoadAvg)
    CpuBusy = ($(NonCondorLoadAvg) >= $(HighLoad))
    CpuIdle = ($(NonCondorLoadAvg) <= $(BackgroundLoad))
"""
# Nodes report no load from an owner, so CpuBusy never holds and needs no latch.
_LOAD_TIMER = """
    CpuBusyTimer = IfThenElse(CpuBusyValue is 1, time() - CpuBusyTime, 0)
"""
_SUSPENDING_DESKTOP = """
    START = ((KeyboardIdle > $(StartIdleTime)) && ($(CpuIdle) || (State != "Unclaimed" && State != "Owner")))
    WANT_SUSPEND = ($(SmallJob) || $(KeyboardNotBusy) || $(IsVanilla)) && ($(SUSPEND))
    SUSPEND = ($(KeyboardBusy) || (($(CpuBusyTimer) > 120) && $(ActivationTimer) > 90))
    CONTINUE = ($(CpuIdle) && ($(ActivityTimer) > 10) && (KeyboardIdle > $(ContinueIdleTime)))
    PREEMPT = (($(SuspendedTooLong)) || (SUSPEND && (WANT_SUSPEND == False)))
    WANT_VACATE = $(ActivationTimer) > 600 || $(IsVanilla)
"""
_DESKTOP_MACROS = f"""
    if ! defined PolicyExprFragments
      use FEATURE : POLICY_EXPR_FRAGMENTS
    endif
    SuspendedTooLong = (Activity == "Suspended") && ($(ActivityTimer) > $(MaxSuspendTime))
    {_LOAD_TIMER}
"""
_NEVER_EVICT = """
    START = True
    WANT_SUSPEND = False
    SUSPEND = False
    CONTINUE = True
    PREEMPT = False
    WANT_VACATE = True
    KILL = False
    PREEMPTION_REQUIREMENTS = False
    CLAIM_WORKLIFE = 1200
"""
_FROM_UWCS = (
    "START WANT_SUSPEND SUSPEND CONTINUE PREEMPT WANT_VACATE KILL MaxJobRetirementTime CLAIM_WORKLIFE "
    "PREEMPTION_REQUIREMENTS PREEMPTION_RANK NEGOTIATOR_PRE_JOB_RANK NEGOTIATOR_POST_JOB_RANK"
)

_ROLE = {
    "CentralManager": "DAEMON_LIST = $(DAEMON_LIST) COLLECTOR NEGOTIATOR",
    "Execute": "DAEMON_LIST = $(DAEMON_LIST) STARTD",
    "Submit": "DAEMON_LIST = $(DAEMON_LIST) SCHEDD",
    "Personal": """
        CONDOR_HOST = 127.0.0.1
        COLLECTOR_HOST = $(CONDOR_HOST):0
        DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR STARTD SCHEDD
    """,
    "get_htcondor_central_manager": "use ROLE : CentralManager",
    "get_htcondor_execute": "use ROLE : Execute",
    "get_htcondor_submit": "use ROLE : Submit",
}

_POLICY = {
    "ALWAYS_RUN_JOBS": f"""
    {_NEVER_EVICT}
    NEGOTIATOR_CONSIDER_PREEMPTION = False
    MaxJobRetirementTime = 2147483647
    """,
    "PREEMPT_IF": _needs("POLICY : PREEMPT_IF", 1, "the name of a macro that holds the condition")
    + """
    if defined PREEMPT
      PREEMPT = $($(1)) || $(PREEMPT)
    else
      PREEMPT = $($(1))
    endif
    if defined WANT_SUSPEND
      WANT_SUSPEND = $($(1)) =!= true && $(WANT_SUSPEND)
    else
      WANT_SUSPEND = $($(1)) =!= true
    endif
    MaxJobRetirementTime = ifThenElse($($(1)), -1, $(MaxJobRetirementTime:0))
    """,
    "WANT_HOLD_IF": _needs("POLICY : WANT_HOLD_IF", 3, "the name of a condition, a subcode, a reason")
    + """
    use POLICY : PREEMPT_IF($(1))
    if defined WANT_HOLD
      WANT_HOLD = (JobUniverse != 1 && $($(1))) || $(WANT_HOLD)
    else
      WANT_HOLD = (JobUniverse != 1 && $($(1)))
    endif
    WANT_HOLD_SUBCODE = ifThenElse($($(1)), $(2), $(WANT_HOLD_SUBCODE:UNDEFINED))
    WANT_HOLD_REASON = ifThenElse($($(1)), "$(3+)", $(WANT_HOLD_REASON:UNDEFINED))
    """,
    **_preempt_and_hold(
        "MEMORY_EXCEEDED",
        "MEMORY_EXCEEDED",
        "MEMORY_EXCEEDED = (JobUniverse != 13 && MemoryUsage =!= UNDEFINED && MemoryUsage > Memory)",
        102,
        "memory usage exceeded request_memory",
    ),
    **_preempt_and_hold(
        "DISK_EXCEEDED",
        "DISK_EXCEEDED",
        "DISK_EXCEEDED = (JobUniverse != 13 && DiskUsage =!= UNDEFINED && DiskUsage > Disk)",
        104,
        "disk usage exceeded allocated disk",
    ),
    **_preempt_and_hold(
        "CPUS_EXCEEDED",
        "CPU_EXCEEDED",
        "CPU_EXCEEDED = ((CpusUsage ?: 0) > Cpus + 0.8)",
        101,
        "CPU usage exceeded request_cpus",
    ),
    **_preempt_and_hold(
        "RUNTIME_EXCEEDS",
        "RUNTIME_EXCEEDS",
        f"MAX_JOB_RUNTIME = $(1:24*3600)\nRUNTIME_EXCEEDS = {_TOO_LONG}",
        103,
        "runtime exceeded maximum ($(MAX_JOB_RUNTIME) seconds)",
    ),
    # HTCondor estimates CpusUsage from the load average. A busy slot here has the job's measured figure.
    "STARTD_PUBLISH_CpusUsage": "",
    "LIMIT_JOB_RUNTIMES": """
        MAX_JOB_RUNTIME = $(1:24*3600)
        MaxJobRetirementTime = $(MAX_JOB_RUNTIME)+120
        PREEMPT = (Activity == "Busy") && ((time() - EnteredCurrentActivity) > $(MAX_JOB_RUNTIME))
    """,
    "DESKTOP": _DESKTOP_MACROS + _SUSPENDING_DESKTOP + _OWNED_DESKTOP,
    "UWCS_DESKTOP": "use FEATURE : UWCS_DESKTOP_POLICY_VALUES\nIS_OWNER = (START =?= False)\n"
    + "".join(f"{knob} = $(UWCS_{knob})\n" for knob in _FROM_UWCS.split()),
    "DESKTOP_HOURS": f"""
    use FEATURE : POLICY_HOURS_TO_START($(1+))
    START = $(RunJobsHours)
    PREEMPT = $(NoJobsHours)
    {_OWNERS_LOAD}{_EVICTING_DESKTOP}
    """,
    "DESKTOP_IDLE": f"""
    if $(1?)
      use FEATURE : POLICY_HOURS_TO_START($(1+))
    endif
    PreemptKeyboardIdleTime = 60
    PreemptCpuBusyTime = 120
    START = (KeyboardIdle > $(StartIdleTime)) && $(CpuIdle)
    PREEMPT = (KeyboardIdle < $(PreemptKeyboardIdleTime)) || ($(CpuBusyTimer) > $(PreemptCpuBusyTime))
    if defined RunJobsHours
      START = ($(START)) || ($(RunJobsHours))
    endif
    if defined NoJobsHours
      PREEMPT = ($(PREEMPT)) && ($(NoJobsHours))
    endif
    {_OWNERS_LOAD}{_LOAD_TIMER}{_EVICTING_DESKTOP}
    """,
}

_FEATURE = {
    "PartitionableSlot": """
        SLOT_TYPE_$(1:1) = $(2+:100%)
        SLOT_TYPE_$(1:1)_PARTITIONABLE = true
        NUM_SLOTS_TYPE_$(1:1) = 1
    """,
    "StaticSlots": """
        SLOT_TYPE_$(1:1) = $(3+)
        SLOT_TYPE_$(1:1)_PARTITIONABLE = false
        NUM_SLOTS_TYPE_$(1:1) = $(2:$(NUM_CPUS))
    """,
    "GPUs": "MACHINE_RESOURCE_INVENTORY_GPUs = $(LIBEXEC)/condor_gpu_discovery $(1) -properties",
    "GPUsMonitor": "",
    "JobsHaveInstanceIDs": "SYSTEM_JOB_MACHINE_ATTRS = $(SYSTEM_JOB_MACHINE_ATTRS) CloudInstanceID",
    "POLICY_EXPR_FRAGMENTS": f"""
    PolicyExprFragments = 1
    KeyboardBusy = (KeyboardIdle < $(MINUTE))
    KeyboardNotBusy = ($(KeyboardBusy) == False)
    ConsoleBusy = (ConsoleIdle < $(MINUTE))
    {_OWNERS_LOAD}
    JustCPU = ($(CpuBusy) && $(KeyboardNotBusy))
    MachineBusy = ($(CpuBusy) || $(KeyboardBusy))
    ActivationTimer = ifThenElse(JobStart =!= UNDEFINED, (time() - JobStart), 0)
    LastCkpt = (time() - LastPeriodicCheckpoint)
    """,
    "POLICY_HOURS_TO_START": """
        WorkdayBeginHour = $(1:8)
        WorkdayEndHour = $(2:12+5)
        WorkdayBeginMinuteStartJobs = ($(WorkdayBeginHour))*60 - 29.5
        WorkdayBeginMinuteStopJobs = ($(WorkdayBeginHour))*60 - 9.5
        WorkdayEndMinute = ($(WorkdayEndHour))*60 + 0.5
        RunJobsHours = ClockMin < $INT(WorkdayBeginMinuteStartJobs) || ClockMin > $INT(WorkdayEndMinute)
        NoJobsHours = ClockMin > $INT(WorkdayBeginMinuteStopJobs) && ClockMin < $INT(WorkdayEndMinute)
        if $(3?)
          WorkweekFirstDay = $(3)
          WorkweekLastDay = $(4:5)
          IsWeekend = ClockDay < $INT(WorkweekFirstDay) || ClockDay > $INT(WorkweekLastDay)
          IsWorkday = ClockDay >= $INT(WorkweekFirstDay) && ClockDay <= $INT(WorkweekLastDay)
          RunJobsHours = $(IsWeekend) || $(RunJobsHours)
          NoJobsHours = $(IsWorkday) && $(NoJobsHours)
        endif
        RunJobsHours = ($(RunJobsHours))
        NoJobsHours = ($(NoJobsHours))
    """,
    "TESTINGMODE_POLICY_VALUES": _prefixed("TESTINGMODE_", _NEVER_EVICT) + "TESTINGMODE_PREEMPTION_RANK = 0",
    "UWCS_DESKTOP_POLICY_VALUES": _DESKTOP_MACROS
    + _prefixed("UWCS_", _SUSPENDING_DESKTOP)
    + """
    UWCS_KILL = false
    UWCS_MaxJobRetirementTime = 0
    UWCS_PREEMPTION_REQUIREMENTS = ((SubmitterGroup =?= RemoteGroup) && ($(StateTimer) > $(HOUR)) \\
      && (RemoteUserPrio > TARGET.SubmitterUserPrio * 1.2)) || (MY.NiceUser == True)
    """
    + "".join(
        f"UWCS_{knob} = {DEFAULTS[knob.lower()][1]}\n"
        for knob in ("PREEMPTION_RANK", "NEGOTIATOR_PRE_JOB_RANK", "NEGOTIATOR_POST_JOB_RANK")
    ),
    "ScheddUsermapFile": _needs("FEATURE : ScheddUsermapFile", 2, "the map's name, and its file")
    + """
        SCHEDD_CLASSAD_USER_MAP_NAMES = $(SCHEDD_CLASSAD_USER_MAP_NAMES) $(1)
        CLASSAD_USER_MAPFILE_$(1) = $(2)
    """,
    "SetJobAttrFromUsermap": _needs(
        "FEATURE : SetJobAttrFromUsermap", 3, "the attribute to set, the one to look up, and the map's name"
    )
    + """
        if $(4?)
          use FEATURE : ScheddUsermapFile($(3), $(4))
        endif
        JOB_TRANSFORM_NAMES = $(JOB_TRANSFORM_NAMES) Set$(1)
        JOB_TRANSFORM_Set$(1) = EVALSET $(1) userMap("$(3)", $(2), $(1))
        SUBMIT_REQUIREMENT_NAMES = $(SUBMIT_REQUIREMENT_NAMES) Require$(1)
        SUBMIT_REQUIREMENT_Require$(1) = $(1) isnt undefined
        SUBMIT_REQUIREMENT_Require$(1)_REASON = strcat("The map $(3) has no $(1) for ", $(2) ?: "undefined")
    """,
    "AssignAccountingGroup": _needs("FEATURE : AssignAccountingGroup", 1, "the map's file")
    + dedent("""
        use FEATURE : ScheddUsermapFile(AssignAccountingGroup, $(1))
        JOB_TRANSFORM_NAMES = $(JOB_TRANSFORM_NAMES) AssignAccountingGroup
        JOB_TRANSFORM_AssignAccountingGroup @=rules
          COPY Owner AcctGroupUser
          COPY AcctGroup RequestedAcctGroup
          EVALSET AcctGroup userMap("AssignAccountingGroup", AcctGroupUser, AcctGroup)
          EVALSET AccountingGroup join(".", AcctGroup, AcctGroupUser)
        @rules
        IMMUTABLE_JOB_ATTRS = $(IMMUTABLE_JOB_ATTRS) AcctGroup AcctGroupUser AccountingGroup
        if $(2:True)
          SUBMIT_REQUIREMENT_NAMES = $(SUBMIT_REQUIREMENT_NAMES) CheckRequestedGroup
          SUBMIT_REQUIREMENT_CheckRequestedGroup = RequestedAcctGroup is undefined \\
            || RequestedAcctGroup == AcctGroup
          SUBMIT_REQUIREMENT_CheckRequestedGroup_REASON = \\
            strcat(Owner, " may not use the accounting group ", RequestedAcctGroup)
        endif
        SUBMIT_REQUIREMENT_NAMES = $(SUBMIT_REQUIREMENT_NAMES) AssignAccountingGroup
        SUBMIT_REQUIREMENT_AssignAccountingGroup = AcctGroup isnt undefined && AccountingGroup isnt undefined
        SUBMIT_REQUIREMENT_AssignAccountingGroup_REASON = strcat(Owner, " is in no accounting group")
    """),
    **{
        name: _lacking(f"FEATURE : {name}", _NO_CRON)
        for mode in ("OneShot", "Periodic", "Continuous")
        for name in (f"StartdCron{mode}", f"ScheddCron{mode}", f"{mode}CronHook")
    },
}

_SECURITY = dict.fromkeys(
    (
        "FIPS",
        "HOST_BASED",
        "STRONG",
        "USER_BASED",
        "WITH_AUTHENTICATION",
        "get_htcondor_idtokens",
        "recommended",
        "recommended_v9_0",
        "recommended_v24_0",
    ),
    "# Nothing to set: every call to a pool needs that pool's secret.",
)

TEMPLATES = {"ROLE": _ROLE, "FEATURE": _FEATURE, "POLICY": _POLICY, "SECURITY": _SECURITY}


def find_template(category: str, name: str) -> str | None:
    """The template's text. With no name, an empty text if the category exists."""
    templates = TEMPLATES.get(category.upper())
    if templates is None or not name:
        return None if templates is None else ""
    return next((text for spelling, text in templates.items() if spelling.lower() == name.lower()), None)
