"""Finds out what this machine is, in the words of HTCondor's machine ads."""

import contextlib
import os
import platform
import pwd
import re
import shutil
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from condorlet.classad import ClassAd, Expr
from condorlet.lang.config import host_limits
from condorlet.startd.machine.gpus import Device

_ARCHITECTURES = {"x86_64": "X86_64", "i686": "INTEL"}
_DISTRIBUTIONS = {"almalinux": "AlmaLinux", "amzn": "AmazonLinux", "centos": "CentOS", "rhel": "RedHat"}
_ADVERTISED_FLAGS = ("ssse3", "sse4_1", "sse4_2", "avx", "avx2", "avx512f", "avx512dq", "avx512_vnni")
_MICROARCHITECTURES = (
    {"cx16", "lahf_lm", "popcnt", "sse4_1", "sse4_2", "ssse3"},
    {"abm", "avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "movbe", "xsave"},
    {"avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"},
)

Attributes = Mapping[str, str | int | bool | Expr]


@dataclass(frozen=True)
class Machine:
    """What a machine has. A node advertises these figures where its config gives none."""

    cpus: int
    memory_mib: int
    disk_kib: int
    swap_kib: int = 0
    home: str = ""
    """The jobs' HOME."""
    attributes: Attributes = field(default_factory=dict)
    """What every slot's ad says of the machine: Arch, OpSys and the like."""
    gpus: Sequence[Device] = ()
    inventories: Mapping[str, ClassAd] = field(default_factory=dict)
    """What the site's script printed, for each resource that has one."""
    is_real: bool = False
    """False for a simulated machine, on which none of the site's programs runs."""
    changes_accounts: bool = False
    """Whether the node can run jobs under other accounts than its own."""
    probe: Callable[[], Awaitable[Attributes]] | None = None
    """Finds the attributes that take too long for a node's start to wait for them."""


def this_machine(folder: Path) -> Machine:
    """Describe this machine. Its disk is what is free where `folder` is, or would be."""
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    memory_mib = host_limits.memory_mib()
    swap_kib = int(_table("/proc/meminfo").get("SwapTotal", "0").split()[0])
    return Machine(
        cpus=host_limits.cpus(),
        memory_mib=memory_mib,
        disk_kib=shutil.disk_usage(existing).free // 1024,
        swap_kib=1024 * memory_mib + swap_kib,
        home=_home(),
        attributes=_system() | _processor(),
        is_real=True,
    )


def _table(path: str) -> dict[str, str]:
    """The first block of `name: value` lines of a file in /proc; empty where there is none, as on macOS."""
    try:
        first_block = Path(path).read_text(errors="replace").partition("\n\n")[0]
    except OSError:
        return {}
    rows = (line.partition(":") for line in first_block.splitlines())
    return {name.strip(): value.strip() for name, _, value in rows}


def _home() -> str:
    with contextlib.suppress(KeyError):
        return pwd.getpwuid(os.getuid()).pw_dir
    return ""


def _system() -> dict[str, str | int | bool]:
    release: dict[str, str] = {}
    with contextlib.suppress(OSError):
        release = platform.freedesktop_os_release()
    identifier = release.get("ID", "linux")
    name = _DISTRIBUTIONS.get(identifier, identifier.capitalize())
    major, minor, *_ = (*map(int, re.findall(r"\d+", release.get("VERSION_ID", ""))), 0, 0)
    uname = os.uname()
    architecture = _ARCHITECTURES.get(uname.machine, uname.machine)
    return {
        "Arch": architecture,
        "OpSys": "LINUX",
        "OpSysLegacy": "LINUX",
        "OpSysName": name,
        "OpSysShortName": name,
        "OpSysLongName": release.get("PRETTY_NAME", name),
        "OpSysAndVer": f"{name}{major}",
        "OpSysMajorVer": major,
        "OpSysVer": 100 * major + minor,
        "CondorPlatform": f"$CondorPlatform: {architecture}-{name}_{major} $",
        "UtsnameMachine": uname.machine,
        "UtsnameNodename": uname.nodename,
        "UtsnameRelease": uname.release,
        "UtsnameSysname": uname.sysname,
    }


def _processor() -> dict[str, str | int | bool]:
    info = _table("/proc/cpuinfo")
    flags = set(info.get("flags", "").split())
    found: dict[str, str | int | bool] = {f"has_{flag}": True for flag in _ADVERTISED_FLAGS if flag in flags}
    for attribute, label in (("CpuFamily", "cpu family"), ("CpuModelNumber", "model")):
        if info.get(label, "").isdigit():
            found[attribute] = int(info[label])
    if os.uname().machine == "x86_64":
        level = next((n for n, needs in enumerate(_MICROARCHITECTURES, 1) if not needs <= flags), 4)
        found["Microarch"] = f"x86_64-v{level}"
    return found
