"""The functions that PRINTAS can name. Each gives what a column shows, or None if the value is missing."""

import math
import os
import re
from collections.abc import Callable
from typing import NamedTuple

from condorlet.classad import UNDEFINED, ClassAd, Value, unparse
from condorlet.commands.output.tables import date, duration
from condorlet.lang.codes import JobStatus, Universe

Shown = str | int | float | None


class Call(NamedTuple):
    """What a function is given."""

    value: Value
    """That of the column's expression."""
    ad: ClassAd
    now: float
    is_narrow: bool = False
    """Whether the column has a fixed width of less than ten."""

    def text(self, name: str = "") -> str | None:
        """The value, or else the named attribute, if it is a string."""
        value = self.ad.evaluate(name, None, self.now) if name else self.value
        return value if isinstance(value, str) else None

    def number(self, name: str = "") -> float | None:
        value = self.ad.evaluate(name, None, self.now) if name else self.value
        return value if isinstance(value, int | float) and math.isfinite(value) else None


class Function(NamedTuple):
    render: Callable[[Call], Shown]
    reads: str = ""
    """The attributes that it reads besides the column's value."""
    template: str | None = None
    is_final: bool = False
    """Whether it only words the value. Then no PRINTF applies, and headings do not allow for its width."""


_STATES = {"Owner": "O", "Unclaimed": "U", "Matched": "M", "Claimed": "C", "Preempting": "P"}
_STATES |= {"Shutdown": "S", "Delete": "X", "Backfill": "F", "Drained": "D"}
_ACTIVITIES = {"Idle": "i", "Busy": "b", "Retiring": "r", "Vacating": "v", "Suspended": "s"}
_ACTIVITIES |= {"Benchmarking": "e", "Killing": "k"}
_STATUS_LETTERS = dict(enumerate("IRXCH>S", 1))
_STATUS_WORDS = dict(enumerate(("Idle", "Running", "Removed", "Complet", "Held", "XFerOut", "Suspend"), 1))
_GRID_WORDS = dict(enumerate(("IDLE", "RUNNING", "REMOVED", "COMPLETED", "HELD", "XFER_OUT", "SUSPENDED"), 1))
_FACTORY_MODES = {-1: "Errs", 0: "Norm", 1: "Held", 2: "Done", 3: "Gone"}
_UNIVERSES = {int(each): each.name if len(each.name) < 4 else each.name.title() for each in Universe}
_TRANSFERS = {"TransferringInput": "in", "TransferringOutput": "out", "TransferQueued": "queued"}


def _of_number(words: Callable[[float], str], template: str | None = None) -> Function:
    return Function(lambda call: None if (n := call.number()) is None else words(n), "", template, True)


def _readable(unit: int) -> Function:
    def render(call: Call) -> str:
        if (amount := call.number()) is None or isinstance(amount, bool):
            return " " * 8
        amount, power = amount * unit, 0
        while amount > 1024 and power < 4:
            amount, power = amount / 1024, power + 1
        return f"{amount:.1f} {('B ', 'KB', 'MB', 'GB', 'TB')[power]}"

    return Function(render, is_final=True)


def _from_last_heard(sign: int, template: str) -> Function:
    def render(call: Call) -> Shown:
        heard = call.number("LastHeardFrom")
        return None if heard is None else int(heard) + sign * int(call.number() or 0)

    return Function(render, "LastHeardFrom", template)


def _activity_code(call: Call) -> Shown:
    if (given := call.text() or "") in _ACTIVITIES:
        return _STATES.get(call.ad.string("State"), "#") + _ACTIVITIES[given]
    return _STATES[given] + _ACTIVITIES.get(call.ad.string("Activity"), "#") if given in _STATES else None


def _activity_time(call: Call) -> Shown:
    now = call.number("MyCurrentTime") or call.number("LastHeardFrom")
    return None if now is None else max(int(now) - int(call.number() or 0), 0)


def _batch_name(call: Call) -> Shown:
    if (name := call.text("JobBatchName")) is not None:
        return name
    if call.ad.integer("JobUniverse") == Universe.SCHEDULER:
        return f"DAG: {call.ad.integer('ClusterId')}"
    return (node := _node_name(call)) and f"NODE: {node}"


def _node_name(call: Call) -> str | None:
    return call.text("DAGNodeName") if "DAGManJobId" in call.ad else None


def _transfers(call: Call) -> Shown:
    active = ",".join(word for name, word in _TRANSFERS.items() if call.ad.boolean(name))
    return active and f" transfer={active}"


def _condor_platform(call: Call) -> Shown:
    found = re.match(r"\S* +([^ .$]*)", call.text() or "")
    return found and re.sub(r"(?<=WINDOWS)_.*", "", re.sub("^X", "x", found[1]).replace("-", "_"))


def _condor_version(call: Call) -> Shown:
    pattern = r"\S* +(\S+)(?: +(?:\d{4}-\d\d-\d\d|\S+ +\S+ +\S+))? *(?:B\S* +)?([^-$ ]*)"
    found = re.match(pattern, call.text() or "")
    return found and (f"{found[1]}.{found[2]}" if found[2] and not call.is_narrow else found[1])


def _grid_job_id(call: Call) -> Shown:
    if (text := call.text("GridJobId")) is None:
        return None
    address = text.rpartition(" ")[2].split("://", 1)[-1]
    return address[max(address.find("/"), 0) :]


def _grid_resource(call: Call) -> Shown:
    if (text := call.text("GridResource")) is None:
        return None
    kind, address, *manager = text.split(" ") if " " in text else ("globus", text)
    host = re.split("[:/]", address.split("://", 1)[-1])[0]
    if kind == "ec2":
        return f"ec2 {call.text('EC2RemoteVirtualMachineName') or host}"
    return f"{kind}->{'/'.join(manager) or address.partition('jobmanager-')[2] or '[?]'} {host}"


def _grid_status(call: Call) -> Shown:
    if (number := call.number("GridJobStatus")) is None:
        return call.text("GridJobStatus")
    return _GRID_WORDS.get(int(number), str(int(number)))


def _job_command(call: Call) -> Shown:
    program = call.text("Cmd")
    arguments = next((each for each in map(call.text, ("Args", "Arguments")) if each is not None), None)
    return program if program is None or arguments is None else f"{program} {arguments}"


def _job_description(call: Call) -> Shown:
    if (program := call.text("Cmd")) is None:
        return None
    if description := call.text("MATCH_EXP_JobDescription") or call.text("JobDescription"):
        return f"({description})"
    return " ".join(filter(None, [os.path.basename(program), call.text("Arguments") or call.text("Args")]))


def _factory_mode(call: Call) -> Shown:
    if (mode := call.number()) is None:
        return "" if call.value is UNDEFINED else "????"
    return _FACTORY_MODES.get(int(mode), "Unk")


def _job_id(call: Call) -> Shown:
    if "ClusterId" not in call.ad:
        return call.text("JobId")
    return f"{call.ad.integer('ClusterId')}.{call.ad.integer('ProcId', -1)}"


def _job_status(call: Call) -> str | None:
    if (status := call.number("JobStatus")) is None:
        return None
    queued = "q" if call.ad.boolean("TransferQueued") else " "
    if status == JobStatus.TRANSFERRING_OUTPUT or call.ad.boolean("TransferringOutput"):
        return f"{queued}>"
    return (
        f"<{queued}" if call.ad.boolean("TransferringInput") else f"{_STATUS_LETTERS.get(int(status), '?')} "
    )


def _members(call: Call) -> list[str] | None:
    """The items of a list or of a string list. Those that are no strings are given as they are written."""
    if isinstance(call.value, str):
        return re.findall(r"[^,\s]+", call.value)
    if isinstance(call.value, list):
        return [item if isinstance(item, str) else unparse(item) for item in call.value]
    return None


def _strings_from_list(call: Call) -> Shown:
    if not isinstance(call.value, list):
        return None
    return ", ".join(item for item in call.value if isinstance(item, str))


def _memory_usage(call: Call) -> Shown:
    if (megabytes := call.number("MemoryUsage")) is not None:
        return float(int(megabytes))
    return None if (kilobytes := call.number("ImageSize")) is None else kilobytes / 1024


def _platform(call: Call) -> Shown:
    system = call.text("OpSysShortName" if call.text("OpSys") == "WINDOWS" else "OpSysAndVer")
    arch = call.ad.string("Arch")
    return system and {"X86_64": "x64", "X86": "x86"}.get(arch, arch) + f"/{system}"


def _remote_host(call: Call) -> Shown:
    if call.ad.integer("JobUniverse") == Universe.GRID:
        return call.text("EC2RemoteVirtualMachineName") or call.text("GridResource")
    return call.text("RemoteHost")


_COMMAND = "Cmd Args Arguments JobDescription MATCH_EXP_JobDescription"
_STATUS = " ".join(["JobStatus", *_TRANSFERS])
_HOSTS = "JobUniverse RemoteHost EC2RemoteVirtualMachineName GridResource"

FUNCTIONS = {
    "ACTIVITY_CODE": Function(_activity_code, "State Activity"),
    "ACTIVITY_TIME": Function(_activity_time, "MyCurrentTime LastHeardFrom", "%T"),
    "BATCH_NAME": Function(_batch_name, "JobBatchName JobUniverse ClusterId DAGManJobId DAGNodeName"),
    "BUFFER_IO_MISC": Function(_transfers, _STATUS),
    "CONDOR_PLATFORM": Function(_condor_platform),
    "CONDOR_VERSION": Function(_condor_version),
    "DAG_OWNER": Function(
        lambda call: _node_name(call) or call.text("Owner"), "Owner DAGManJobId DAGNodeName"
    ),
    "DATE": _of_number(date),
    "DUE_DATE": _from_last_heard(1, "%Y"),
    "ELAPSED_TIME": _from_last_heard(-1, "%T"),
    "GRID_JOB_ID": Function(_grid_job_id, "GridJobId"),
    "GRID_RESOURCE": Function(_grid_resource, _HOSTS),
    "GRID_STATUS": Function(_grid_status, "GridJobStatus"),
    "JOB_COMMAND": Function(_job_command, _COMMAND),
    "JOB_DESCRIPTION": Function(_job_description, _COMMAND),
    "JOB_FACTORY_MODE": Function(_factory_mode, is_final=True),
    "JOB_ID": Function(_job_id, "ClusterId ProcId JobId"),
    "JOB_STATUS": Function(_job_status, _STATUS),
    "JOB_STATUS_RAW": _of_number(lambda status: _STATUS_WORDS.get(int(status), "Unk").ljust(7)),
    "JOB_UNIVERSE": _of_number(lambda universe: _UNIVERSES.get(int(universe), "Unknown")),
    "LOAD_AVG": _of_number("{:.3f}".format),
    "MEMBER_COUNT": Function(
        lambda call: None if (items := _members(call)) is None else len(items), "", "%d"
    ),
    "MEMORY_USAGE": Function(_memory_usage, "MemoryUsage ImageSize", "%.1f"),
    "OWNER": Function(lambda call: call.text("Owner"), "Owner"),
    "PLATFORM": Function(_platform, "OpSys OpSysAndVer OpSysShortName Arch"),
    "QDATE": _of_number(date, "%Y"),
    "READABLE_BYTES": _readable(1),
    "READABLE_KB": _readable(1 << 10),
    "READABLE_MB": _readable(1 << 20),
    "REMOTE_HOST": Function(_remote_host, _HOSTS),
    "RUNTIME": _of_number(duration),
    "STRINGS_FROM_LIST": Function(_strings_from_list),
    "TIME": _of_number(duration),
    "UNIQUE": Function(
        lambda call: None if (items := _members(call)) is None else ", ".join(sorted(set(items)))
    ),
}


def queue_functions(time_flag: str, shows_nodes: bool) -> dict[str, Function]:
    """condor_q's own functions. `time_flag` is cputime, cumulative-time or empty; `shows_nodes` is -dag."""

    def cpu_time(call: Call) -> Shown:
        if (cpu := call.number("RemoteUserCpu")) is None or time_flag == "cputime":
            return cpu
        job, status = call.ad, call.ad.integer("JobStatus")
        earlier = job.number("RemoteWallClockTime") if time_flag == "cumulative-time" else 0.0
        if job.boolean("ResultsWaiting"):
            return earlier or job.number("LastRemoteWallClockTime")
        if status in (JobStatus.RUNNING, JobStatus.TRANSFERRING_OUTPUT, JobStatus.SUSPENDED):
            began = job.number("ShadowBday") or job.number("JobCurrentStartDate")
            return earlier + (max(call.now - began, 0) if began else 0)
        rests = status in (JobStatus.IDLE, JobStatus.HELD) and time_flag != "cumulative-time"
        return job.number("LastRemoteWallClockTime") if rests else earlier

    def job_status(call: Call) -> Shown:
        letters = _job_status(call)
        return (
            f"{letters[0]}c" if letters and call.ad.integer("JobCoolDownExpiration") > call.now else letters
        )

    times = (
        "RemoteUserCpu JobStatus ShadowBday JobCurrentStartDate RemoteWallClockTime LastRemoteWallClockTime"
        " ResultsWaiting"
    )
    return {
        "CPU_TIME": Function(cpu_time, times, "%T"),
        "DAG_OWNER": FUNCTIONS["DAG_OWNER" if shows_nodes else "OWNER"],
        "JOB_STATUS": Function(job_status, f"{_STATUS} JobCoolDownExpiration"),
    }
