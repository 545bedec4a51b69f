"""What condor_on, condor_off and condor_restart share: their flags, and the daemons that those select."""

from typing import NamedTuple

from condorlet.client import master
from condorlet.client.environment import selected_folder
from condorlet.client.folder import NoPool, PoolFolder
from condorlet.commands.options.flags import VERSION_FLAG, Arguments, Flag, Usage, debug_flag
from condorlet.errors import CondorletError
from condorlet.runtime.roles import CENTRAL_DAEMONS, is_node

MANNERS = [
    Flag("g|raceful", "", "Allow running jobs their retirement and vacate times (the default)"),
    Flag("f|ast", "", "Kill running jobs at once"),
    Flag("pe|aceful", "", "Let running jobs finish"),
]
_KINDS = ("master", "startd", *CENTRAL_DAEMONS)


def usage(command: str, manners: list[Flag]) -> Usage:
    return Usage(
        command,
        "[options] [<node>]...",
        [
            *manners,
            Flag("da|emon su|bsystem", "<name>", "Only this daemon, as DAEMON_LIST names it"),
            Flag("m|aster", "", "The master, which is the pool's supervisor"),
            Flag("sc|hedd", "", "The schedd"),
            Flag("st|artd", "", "The nodes; under condor_master, the one that is STARTD"),
            Flag("ne|gotiator", "", "The negotiator"),
            Flag("col|lector", "", "The collector"),
            Flag("n|ame", "<node>", "Only this node; the same as naming it"),
            Flag("al|l", "", "Every machine of the pool, which is this one"),
            VERSION_FLAG,
            debug_flag("de|bug"),
        ],
        lacking="ad|dr an|nex-name con|straint dr|ain ex|ec force|-graceful k|bdd po|ol",
    )


class Target(NamedTuple):
    folder: PoolFolder
    word: str
    """The daemon as the flags name it; empty if they name none."""
    daemons: list[str]


def target(arguments: Arguments) -> Target:
    """Raises NoPool, in HTCondor's words first, unless the selected pool runs on this machine."""
    try:
        if (folder := selected_folder()) is None:
            raise NoPool("No pool that CONDOR_CONFIG describes runs on this machine.")
        master.await_start(folder)
        everyone = master.all_daemons(folder)
    except NoPool as error:
        raise NoPool(f"Can't find address for local master\n{error}") from None
    if "all" in arguments and folder.endpoints().authority:
        raise CondorletError("An order reaches only this machine of a shared pool.\n  Leave out -all.")
    word = (arguments.value("daemon") or arguments.which(*_KINDS) or "").lower()
    daemons = everyone if word in ("", "master") else master.daemons_called(folder, word)
    if names := [name.rpartition("@")[2].lower() for name in arguments.words + arguments.values("name")]:
        if stray := [name for name in names if not (name in everyone and is_node(name))]:
            raise CondorletError(f"Can't find address for master {stray[0]}")
        # A node stands for its startd, unless it is the only one or a flag asks for another daemon.
        if sum(map(is_node, everyone)) > 1 and word in ("", "master", "startd"):
            return Target(folder, "startd", names)
    return Target(folder, word, daemons)


def manner(arguments: Arguments) -> str:
    return arguments.which("graceful", "fast", "peaceful") or "graceful"


def suffix(manner: str) -> str:
    """What the manner adds to the name of HTCondor's command."""
    return "" if manner == "graceful" else f"-{manner.title()}"
