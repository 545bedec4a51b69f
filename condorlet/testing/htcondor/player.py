"""The shell script that plays a job's scripted outcomes, and the submit commands that put it in place.

It needs only sh, sleep, dd and rm on the execute node. It really exits, runs and uses memory, and the pool
decides what follows. So an outcome that is the node's doing, such as an eviction, cannot be played.
"""

import math
import re
import signal
from collections.abc import Iterator, Sequence
from pathlib import Path

from condorlet.lang.codes import Overuse, Reason
from condorlet.model.outcomes import (
    Evicted,
    Exit,
    Held,
    Outcome,
    Overuses,
    Runs,
    Signal,
    Trap,
    Uses,
    Work,
    ending,
    stages,
)
from condorlet.testing.errors import NeedsOwnPool

NO_INPUT = Held(Reason.TransferInputError, 2)
NO_OUTPUT = Held(Reason.TransferOutputError, 2)
"""The holds for a file that is missing, which are played by leaving one out."""

_MOST_DISK_KIB = 1 << 20
_NOT_FATAL = ("SIGCHLD", "SIGURG", "SIGWINCH", "SIGCONT", "SIGSTOP", "SIGTSTP", "SIGTTIN", "SIGTTOU")
_SOFT_SIGNALS = "HUP INT QUIT USR1 USR2 ALRM TERM TSTP XCPU"
_OUTPUT = "condorlet-output"
_OWN_FILES = (
    *("shell", "transfer_executable", "input", "error", "transfer_input_files", "transfer_output_files"),
    *("transfer_output_remaps", "transfer_checkpoint_files", "output_destination", "checkpoint_destination"),
    "output_directory",
)
_NEEDS = re.compile(
    r"(?im)^[ \t]*(universe|(?:container|docker)_image|use_(?:oauth_services|scitokens?|x509userproxy)"
    r"|x509userproxy|scitokens_file|transfer_plugins|(?:\+|my\.)SingularityImage)[ \t]*=[ \t]*(\S*)"
)

_HEAD = """\
#!/bin/sh
# Written by condorlet.testing. It plays a test's scripted outcomes in place of the job's program.
PATH=/usr/bin:/bin:$PATH
ulimit -c 0
untrap() { trap 'trap - INT; kill -INT $$' INT; } # or else a shell waits for its child
untrap
turn=0 floor=0 restarts=0 saved=0 memory=512 cpus=1 success=0 checkpoint= signal= files= helpers=
[ -r "$_CONDOR_JOB_AD" ] && while read -r name _ value; do
    case $name in
    NumJobStarts) turn=$((turn + value)) ;;
    CondorletFirstTurn) turn=$((turn + value)) floor=$value ;;
    ShouldTransferFiles) files=$value ;;
    SuccessCheckpointExitSignal) signal=$value ;;
    SuccessCheckpointExitCode) checkpoint=$value ;;
    JobSuccessExitCode) success=$value ;;
    ClusterId) cluster=$value ;;
    ProcId) proc=$value ;;
    esac
done <"$_CONDOR_JOB_AD"
[ -r "$_CONDOR_MACHINE_AD" ] && while read -r name _ value; do
    case $name in Memory) memory=$value ;; Cpus) cpus=$value ;; esac
done <"$_CONDOR_MACHINE_AD"

# A restart from a checkpoint takes a turn too. The count is kept beside this file: in the sandbox,
# where it is part of the checkpoint, or else on the shared file system.
case $0 in */*) count=${0%/*} ;; *) count=. ;; esac
count=$count/condorlet-restarts.$cluster.$proc
[ -r "$count" ] && read -r restarts floor saved <"$count"
now=$((turn + restarts))
filler=${_CONDOR_SCRATCH_DIR:-${count%/*}}/condorlet-filler.$cluster.$proc

# record TURN: the next start plays that turn, if it has this file.
record() { echo $(($1 - turn)) "$1" "$saved" >"$count"; }
# again TURN CODE: a turn that ends in a checkpoint is played until it gets there.
again() { [ "$2" != "$checkpoint" ] || [ "$1" -lt "$floor" ] || [ "$1" -ge "$now" ] || now=$1; }
# save: write the work so far. A job that may or may not share a file system cannot count on one.
save() {
    saved=$worked
    [ "$files" = '"IF_NEEDED"' ] || record "$now"
}
# work SECONDS EVERY
work() {
    worked=$saved since=0
    while [ "$worked" -lt "$1" ]; do
        if [ "$since" -ge "$2" ]; then
            since=0
            save
            [ -z "$checkpoint$signal" ] || record "$now"
            [ -z "$signal" ] || kill -"$signal" $$
            [ -z "$checkpoint" ] || exit "$checkpoint"
        fi
        sleep 1 &
        wait $!
        worked=$((worked + 1)) since=$((since + 1))
    done
    pass 0
}
# hold KIB SECONDS: dd keeps its buffer for as long as nothing reads it. Never more than twice the slot.
hold() {
    left=$(($1 < 2048 * memory ? $1 : 2048 * memory))
    while [ "$left" -gt 0 ]; do
        block=$((left < 1048576 ? left : 1048576)) left=$((left - block))
        dd if=/dev/zero bs="${block}k" count=1 2>/dev/null | sleep "$2" &
        helpers="$helpers $!"
    done
}
burn() {
    left=$(($1 < cpus ? $1 : cpus))
    while [ $((left -= 1)) -ge 0 ]; do
        while kill -0 $$ 2>/dev/null; do :; done &
        helpers="$helpers $!"
    done
}
pass() {
    sleep "$1" &
    wait $!
    [ -z "$helpers" ] || kill $helpers 2>/dev/null
    helpers=
}
# use KIB: for long enough to be measured or, if the slot is too small, to be stopped.
# Without cgroups, HTCondor may look at a job only once a minute.
use() {
    seconds=$(($1 > 1024 * memory ? 150 : 3 + $1 / 1048576))
    hold "$1" $((seconds + 1))
    pass $seconds
}
fill() { dd if=/dev/zero of="$filler" bs=1024k count="$1" 2>/dev/null; }
tidy() {
    [ ! -e "$filler" ] || rm -f "$filler"
    [ ! -e "$count" ] || [ -e "${count%/*}/events.log" ] || rm -f "$count"
}
finish() {
    tidy
    [ "$1" != "$checkpoint" ] || record $((now + 1))
    exit "$1"
}
"""


def without_needs(description: str) -> dict[str, str]:
    """The commands that spare a scripted job the image and the credentials that its description asks for."""
    commands: dict[str, str] = {}
    for name, value in _NEEDS.findall(description):
        if name.lower() == "universe":
            commands |= {"universe": "vanilla"} if value.lower() in ("docker", "container") else {}
        elif name[0] == "+" or "." in name:
            commands[f"MY.{name.lstrip('+').rpartition('.')[2]}"] = "undefined"
        else:
            commands[name] = ""
    return commands


def install(folder: Path, script: Sequence[Outcome]) -> dict[str, str]:
    """Write the player into the folder. Returns the submit commands that run it in place of the program."""
    played = [outcome for outcome in script if outcome != NO_INPUT] or [Exit(0)]
    turns = [*map(str, range(len(played) - 1)), "*"]
    lines = [f": >{_OUTPUT}"] * _loses_output(script) + ["echo played"]
    for number, each in enumerate(played[:-1]):
        if any(isinstance(stage, Work) for stage in stages(each)):
            raise NeedsOwnPool("play Work, unless it is the last outcome")
        if isinstance(each, Runs) and isinstance(end := ending(each), Exit):
            lines.append(f"again {number} {end.code}")
    lines.append("case $now in")
    lines += (f"{turn}) {'; '.join(_steps(each))} ;;" for turn, each in zip(turns, played, strict=True))
    (player := folder / "player.sh").write_text(_HEAD + "\n".join([*lines, "esac", ""]))
    player.chmod(0o755)
    commands = dict.fromkeys(_OWN_FILES, "") | {"executable": str(player)}
    commands["output"] = f"{folder}/output.$(Cluster).$(Process)"
    if needs_transfer(script):
        commands["should_transfer_files"] = "YES"
    if _loses_output(script):
        commands["transfer_output_files"] = _OUTPUT
        commands["transfer_output_remaps"] = f'"{_OUTPUT} = {folder / _OUTPUT}"'
    if NO_INPUT in script:
        (folder / "present").touch()
        turn = "(NumJobStarts ?: 0) + (NumVacatesByReason.TransferInputError ?: 0)"
        fails = (
            f"{turn} {'>=' if n == len(script) - 1 else '=='} {n}"
            for n, outcome in enumerate(script)
            if outcome == NO_INPUT
        )
        commands["transfer_input_files"] = f'{folder}/$$([{" || ".join(fails)} ? "absent" : "present"])'
    return commands


def needs_transfer(script: Sequence[Outcome]) -> bool:
    return NO_INPUT in script or _loses_output(script)


def _loses_output(script: Sequence[Outcome]) -> bool:
    return NO_OUTPUT in map(ending, script)


def _steps(outcome: Outcome) -> Iterator[str]:
    match outcome:
        case Exit(code):
            yield f"finish {code}"
        case Signal(number) if all(number != signal.Signals[name] for name in _NOT_FATAL):
            yield f"tidy; kill -{number} $$; exit {128 + number}"
        case Runs(disk_kib=disk) | Work(disk_kib=disk) if disk > _MOST_DISK_KIB:
            raise NeedsOwnPool(f"play {outcome!r}: {_obstacle(Overuses('disk'))}")
        case Runs(cpus=cpus) | Work(cpus=cpus) if cpus == int(cpus) and _has_whole_seconds(outcome):
            yield from _stage(outcome)
        case Uses(memory_kib=memory, disk_kib=disk) if disk <= _MOST_DISK_KIB:
            yield from [f"fill {-(-disk // 1024)}"] * bool(disk)
            yield f"use {memory}; finish 0"
        case Overuses("memory") | Held(Reason.JobOutOfResources, Overuse.MEMORY, ""):
            yield "use $((1088 * memory + 16384)); finish 0"
        case _ if outcome == NO_OUTPUT:
            yield f"rm -f {_OUTPUT}; finish $success"  # a job that fails is forgiven its missing output
        case _:
            raise NeedsOwnPool(f"play {outcome!r}: {_obstacle(outcome)}")


def _has_whole_seconds(stage: Runs | Work) -> bool:
    return isinstance(stage, Runs) or not (stage.duration % 1 or min(stage.interval, stage.duration) % 1)


def _stage(stage: Runs | Work) -> Iterator[str]:
    seconds, trap = math.ceil(stage.duration), stage.trap
    signals = str(int(trap.signal)) if trap and trap.signal else _SOFT_SIGNALS
    if trap:
        yield f"trap '{'; '.join(_handler(trap, signals, saves=isinstance(stage, Work)))}' {signals}"
    yield from [f"fill {-(-stage.disk_kib // 1024)}"] * bool(stage.disk_kib)
    yield f"hold {stage.memory_kib} {seconds + 1}; burn {int(stage.cpus)}"
    if isinstance(stage, Work):
        yield f"work {seconds} {min(stage.interval, seconds):.0f}"
    else:
        yield f"pass {stage.duration:.3f}".rstrip("0").rstrip(".")
    if trap:
        yield f"trap - {signals}; untrap"
    yield from _steps(stage.then)


def _handler(trap: Trap, signals: str, *, saves: bool) -> Iterator[str]:
    yield f'trap "" {signals}; pass {trap.duration:.3f}' + "; save" * saves
    if isinstance(trap.then, Exit):
        yield f"exit {trap.then.code}"
    else:
        yield f"trap - {signals}; kill -{trap.then.number} $$; exit {128 + trap.then.number}"


def _obstacle(outcome: Outcome) -> str:
    match outcome:
        case Signal():
            return "no program dies of that signal"
        case Runs():
            return "it keeps only whole CPUs busy"
        case Work():
            return "it keeps only whole CPUs busy, for whole seconds"
        case Uses() | Overuses():
            return "it writes at most 1 GB on a disk that other people's jobs share"
        case Evicted():
            return "that is the node's doing. job.evict() works"
        case Held():
            return "that is the node's doing. It plays only Held(12, 2), Held(13, 2) and Held(34, 102)"
    return "it crashes no node"
