"""condor_reschedule: have the negotiator begin a cycle."""

from condorlet.commands.options.flags import VERSION_FLAG, Flag, Usage, debug_flag
from condorlet.commands.options.selection import NAME_FLAG, POOL_FLAG, check_name, named_pool

USAGE = Usage(
    "condor_reschedule",
    "[options] [<schedd>]",
    [Flag("a|ll", "", "Every schedd: a pool has one"), NAME_FLAG, POOL_FLAG, VERSION_FLAG, debug_flag()],
    lacking="addr c|onstraint annex-name annex-slots",
)


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    client = named_pool(arguments)
    for name in arguments.words:
        check_name(client, "schedd", name)
    client.reschedule()
    names = arguments.words + arguments.values("name")
    if "all" in arguments:
        names = [ad.string("Name") for ad in client.ads("Scheduler", projection=["Name"])]
    print(f'Sent "Reschedule" command to {f"schedd {names[0]}" if names else "local schedd"}')
    return 0
