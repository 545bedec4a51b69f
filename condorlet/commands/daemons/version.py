"""condor_version: the HTCondor release that condorlet follows."""

import os

from condorlet import HTCONDOR_VERSION, __version__
from condorlet.commands.options.flags import Flag, Usage

VERSION_FLAG = Flag("v|ersion", "", "Show the version and exit")

USAGE = Usage(
    "condor_version",
    "[options]",
    [Flag("a|rch", "", "Only the architecture"), Flag("o|psys", "", "Only the operating system")],
    lacking="s|yscall",
)

_RELEASE_DATE = "2026-09-24"
"""That of HTCONDOR_VERSION. Programs that parse the version line expect a date after the number."""


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    if arguments.words:
        raise USAGE.error(f'unexpected argument "{arguments.words[0]}"')
    parts = [part() for flag, part in (("arch", _arch), ("opsys", _opsys)) if flag in arguments]
    print("\n".join(parts) or version_text())
    return 0


def version_text() -> str:
    return (
        f"$CondorVersion: {HTCONDOR_VERSION} {_RELEASE_DATE} BuildID: condorlet-{__version__} $\n"
        f"$CondorPlatform: {_arch()}-{_opsys()} $"
    )


def _arch() -> str:
    return os.uname().machine.upper()


def _opsys() -> str:
    import platform

    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return "Linux"
    return "_".join(filter(None, [release["ID"].capitalize(), release.get("VERSION_ID")]))
