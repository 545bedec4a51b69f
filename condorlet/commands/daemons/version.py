"""condor_version: the HTCondor release that condorlet follows."""

from condorlet.client.version import arch, opsys, version_text
from condorlet.commands.options.flags import Flag, Usage

USAGE = Usage(
    "condor_version",
    "[options]",
    [Flag("a|rch", "", "Only the architecture"), Flag("o|psys", "", "Only the operating system")],
    lacking="s|yscall",
)


def main(argv: list[str]) -> int:
    arguments = USAGE.parse_flags(argv)
    parts = [part() for flag, part in (("arch", arch), ("opsys", opsys)) if flag in arguments]
    print("\n".join(parts) or version_text())
    return 0
