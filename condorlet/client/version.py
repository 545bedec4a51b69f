"""The version and platform lines that condor_version and `htcondor2.version` give."""

import os

from condorlet import HTCONDOR_VERSION, __version__

_RELEASE_DATE = "2026-09-24"
"""The date of HTCONDOR_VERSION. Programs that parse the version line expect one after the number."""


def version_text() -> str:
    return (
        f"$CondorVersion: {HTCONDOR_VERSION} {_RELEASE_DATE} BuildID: condorlet-{__version__} $\n"
        f"$CondorPlatform: {arch()}-{opsys()} $"
    )


def arch() -> str:
    return os.uname().machine.upper()


def opsys() -> str:
    import platform

    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return "Linux"
    return "_".join(filter(None, [release["ID"].capitalize(), release.get("VERSION_ID")]))
