"""condor_who: the state of the daemons on this machine, as a table or as the master's ad of readiness."""

import os
import sys
import time
from collections import Counter
from typing import NamedTuple

from condorlet.classad import ClassAd, is_true, unparse
from condorlet.client.environment import pool_config, selected_folder
from condorlet.client.folder import PoolFolder
from condorlet.client.folder.manifest import read_manifest
from condorlet.client.master import daemon_table
from condorlet.commands.options.flags import Arguments, Flag, Usage
from condorlet.lang.config.values import to_expr
from condorlet.pool.supervisor.shutdown import read_record
from condorlet.runtime.clock import wall_time

USAGE = Usage(
    "condor_who",
    "-daemons | -quick | -wait[:<seconds>] <expression>",
    [
        Flag("dae|mons", "", "A table of the daemons, with their process ids and addresses"),
        Flag("quic|kdaemons", "", "The ad that says which daemons are ready"),
        Flag(
            "wait|-for-ready", "<expression>", "That ad, once this is true of it; 60 s at most", options="*"
        ),
        Flag("diag|nostic v|erbose", "", "Accepted; it adds nothing"),
    ],
    lacking="addr|ess log|dir pid al|lpids l|ong snap|shot stat|istics w|ide f|ormat af aaf print-format",
)

_STATES = {"running": "Alive", "restarting": "Dead", "off": "Hold"}
_COUNTS = {"Alive": "Alive", "Dead": "Dead", "Hold": "Hold", "Hung": "Hung", "Startup": "WaitForStartup"}
_LONGEST_WAIT = 60.0
_POLL_INTERVAL = 0.05


class _Daemon(NamedTuple):
    word: str
    state: str
    pid: int = 0
    address: str = ""


def main(argv: list[str]) -> int:
    arguments = USAGE.parse_flags(argv)
    if "wait-for-ready" in arguments:
        _print_ad(_awaited(arguments))
    elif "quickdaemons" in arguments:
        _print_ad(_readiness(_daemons()))
    elif "daemons" in arguments:
        _print_table(_daemons())
    else:
        raise USAGE.error("give -daemons, -quick or -wait. For the jobs that run here, use `condor_q -run`")
    return 0


def _daemons() -> list[_Daemon]:
    """The master first. There is none unless the selected pool runs on this machine."""
    folder = selected_folder()
    if (
        folder is None
        or not folder.is_running()
        or folder.other_host()
        or not (record := read_record(folder))
    ):
        return []
    return [_Daemon("MASTER", "Alive", record.pid), *_children(folder)]


def _children(folder: PoolFolder) -> list[_Daemon]:
    words = {name: word for word, name in read_manifest(folder).daemons.items()}
    if (table := daemon_table(folder)) is None:
        return [_Daemon(word, "WaitForStartup") for word in words.values()]
    return [
        _Daemon(
            words.get(name, name.upper()), _STATES[each["state"]], each["pid"] or 0, f"<{each['address']}>"
        )
        for each in table["daemons"]
        if (name := each["name"]) in words or each["state"] != "off"
    ]


def _readiness(daemons: list[_Daemon]) -> ClassAd:
    ad, states = ClassAd(), Counter(daemon.state for daemon in daemons)
    for word, state, pid, address in daemons:
        ad.update({word: state, f"{word}_PID": pid})
        if state == "Alive" and address:
            ad[f"{word}_Addr"] = address
        if state == "Alive" and word not in ("MASTER", "COLLECTOR", "NEGOTIATOR", "SCHEDD"):
            ad[f"{word}_State"] = "Ready"
    if daemons:
        ad.update({f"Num{name}": states[state] for name, state in _COUNTS.items()})
        ad.update({"NumDaemons": len(daemons), "IsReady": states.keys() <= {"Alive", "Hold"}})
    return ad


def _awaited(arguments: Arguments) -> ClassAd:
    """The ad once the expression is true of it, or else as it is when the time is up."""
    condition = to_expr("-wait", arguments.value("wait-for-ready") or "", None)
    given = arguments.last("wait-for-ready")
    seconds = given.options if given else ""
    if seconds and not seconds.isdecimal():
        raise USAGE.error(f'-wait takes whole seconds after its colon, not "{seconds}"')
    deadline = time.monotonic() + (int(seconds) if seconds else _LONGEST_WAIT)
    while True:
        ad = _readiness(_daemons())
        if (len(ad) and is_true(condition.evaluate(ad, None, wall_time()))) or time.monotonic() >= deadline:
            return ad
        time.sleep(_POLL_INTERVAL)


def _print_ad(ad: ClassAd) -> None:
    for name in sorted(ad, key=str.lower):
        print(f"{name} = {unparse(ad[name])}")


def _print_table(daemons: list[_Daemon]) -> None:
    row = "{:<12} {:<6} {:<6} {:<6} {:<6} {:<24} {}".format
    headings = ("Daemon", "Alive", "PID", "PPID", "Exit", "Addr", "Executable")
    print(f'\nLOG directory "{pool_config().get("LOG") or ""}"\n')
    print(row(*headings), row(*("-" * len(heading) for heading in headings)), sep="\n")
    for word, state, pid, address in sorted(daemons):
        if state == "Alive":
            print(
                row(word.title(), "yes", pid, _parent(pid), "no", address or "no", os.fspath(sys.executable))
            )
        else:
            print(row(word.title(), "no", "no", "no", 0 if state == "Hold" else "no", address, "").rstrip())


def _parent(pid: int) -> int | str:
    import psutil

    try:
        return psutil.Process(pid).ppid()
    except psutil.Error:
        return "no"
