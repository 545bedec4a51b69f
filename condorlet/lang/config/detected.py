"""The macros that describe this host and process. Each is worked out when first read, with no network."""

import contextlib
import os
import re
from collections.abc import Callable, Mapping
from functools import cache

from condorlet import HTCONDOR_VERSION
from condorlet.lang.config import host_limits

_ARCHITECTURES = {"x86_64": "X86_64", "i686": "INTEL", "i386": "INTEL"}
_DISTRIBUTIONS = {
    "almalinux": "AlmaLinux",
    "amzn": "AmazonLinux",
    "centos": "CentOS",
    "opensuse-leap": "openSUSE",
    "rhel": "RedHat",
    "sles": "SLES",
}


@cache
def _os_release() -> dict[str, str]:
    try:
        with open("/etc/os-release", encoding="utf-8", errors="replace") as file:
            return dict(re.findall(r'(?m)^(\w+)="?(.*?)"?$', file.read()))
    except OSError:
        return {}


def _distribution() -> str:
    name = _os_release().get("ID")
    return _DISTRIBUTIONS.get(name, name.capitalize()) if name else "LINUX"


def _os_version() -> tuple[int, int]:
    major, minor, *_ = [*re.findall(r"\d+", _os_release().get("VERSION_ID", "")), 0, 0]
    return int(major), int(minor)


def _architecture() -> str:
    return _ARCHITECTURES.get(os.uname().machine, os.uname().machine)


def _physical_cpus() -> int:
    import psutil

    with contextlib.suppress(OSError):  # as where /proc is not mounted
        return min(psutil.cpu_count(logical=False) or host_limits.cpus(), host_limits.cpus())
    return host_limits.cpus()


def _username() -> str:
    import pwd

    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return str(os.getuid())


def cpus_limit(environ: Mapping[str, str]) -> str:
    """DETECTED_CPUS_LIMIT: fewer than the host has, when the pool itself runs inside a batch job."""
    caps = [environ.get(name, "") for name in ("OMP_THREAD_LIMIT", "SLURM_CPUS_ON_NODE")]
    lower = [
        int(cap) for cap in caps if re.fullmatch("[0-9]{1,6}", cap) and 0 < int(cap) < host_limits.cpus()
    ]
    return str(min(lower)) if lower else "$(DETECTED_CPUS)"


_DETECTORS: dict[str, Callable[[], object]] = {
    "ARCH": _architecture,
    "CONDOR_VERSION": lambda: HTCONDOR_VERSION,
    "CondorPlatform": lambda: f"$CondorPlatform: {_architecture()}-{_distribution()}_{_os_version()[0]} $",
    "DETECTED_CORES": host_limits.cpus,
    "DETECTED_CPUS": host_limits.cpus,
    "DETECTED_MEMORY": host_limits.memory_mib,
    "DETECTED_PHYSICAL_CPUS": _physical_cpus,
    "FULL_HOSTNAME": lambda: os.uname().nodename,
    "HOSTNAME": lambda: os.uname().nodename.partition(".")[0],
    "OPSYSANDVER": lambda: f"{_distribution()}{_os_version()[0] or ''}",
    "OPSYSLONGNAME": lambda: _os_release().get("PRETTY_NAME", "Linux").partition(" (")[0],
    "OPSYSMAJORVER": lambda: _os_version()[0],
    "OPSYSNAME": _distribution,
    "OPSYSSHORTNAME": _distribution,
    "OPSYSVER": lambda: _os_version()[0] * 100 + _os_version()[1],
    "PID": os.getpid,
    "PPID": os.getppid,
    "REAL_GID": os.getgid,
    "REAL_UID": os.getuid,
    "UNAME_ARCH": lambda: os.uname().machine,
    "UNAME_OPSYS": lambda: os.uname().sysname,
    "USERNAME": _username,
    "UTSNAME_MACHINE": lambda: os.uname().machine,
    "UTSNAME_NODENAME": lambda: os.uname().nodename,
    "UTSNAME_RELEASE": lambda: os.uname().release,
    "UTSNAME_SYSNAME": lambda: os.uname().sysname,
    "UTSNAME_VERSION": lambda: os.uname().version,
}
DETECTED = {name.lower(): (name, detect) for name, detect in _DETECTORS.items()}


def describe_process(pid: int, parent: int) -> None:
    """Have PID and PPID be those of another process, for which this one runs a command."""
    DETECTED.update(pid=("PID", lambda: pid), ppid=("PPID", lambda: parent))
