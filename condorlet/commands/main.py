"""The `condorlet` program: finds a command in the table, runs it, and turns its failures into messages."""

import atexit
import codecs
import gc
import importlib
import io
import os
import signal
import sys
from typing import NamedTuple

from condorlet import __version__
from condorlet.client import one_reading
from condorlet.client.command_names import HTCONDOR_COMMANDS
from condorlet.client.own_environment import undo_coercion
from condorlet.errors import CondorletError


class Subcommand(NamedTuple):
    """A row of the table of commands."""

    package: str
    name: str
    """The subcommand, and the module in `package` that has its `main`."""
    summary: str

    @property
    def htcondor_name(self) -> str:
        """Empty for a command that is condorlet's own."""
        return next((theirs for theirs, ours in HTCONDOR_COMMANDS.items() if ours == self.name), "")

    @property
    def module(self) -> str:
        return f"condorlet.commands.{self.package}.{self.name}"


COMMANDS = (
    Subcommand("pools", "up", "Start a pool or a shared pool's head, or resume the one in a folder"),
    Subcommand("pools", "down", "Stop a pool, a head or a worker"),
    Subcommand("pools", "join", "Make this machine a worker of a shared pool"),
    Subcommand("pools", "forget", "Tell a shared pool that a node is gone for good"),
    Subcommand("pools", "backup", "Write a pool's queue, spool, tokens and settings to one file"),
    Subcommand("pools", "restore", "Put a backup into a pool's folder"),
    Subcommand("pools", "health", "Check that the daemons in a folder answer and can start jobs"),
    Subcommand("standalone", "run", "Run one submit file or DAG on a throwaway pool"),
    Subcommand("standalone", "check", "Find the mistakes in a submit file or DAG, with no pool"),
    Subcommand("standalone", "replay", "Show what other policies would have cost on a history's jobs"),
    Subcommand("standalone", "tune", "Find the memory and disk requests that suit a history's jobs best"),
    Subcommand("pools", "ps", "List a pool's daemons"),
    Subcommand("pools", "env", "Print the shell lines that put the condor_* commands on PATH"),
    Subcommand("shell", "completion", "Print the script that gives bash, zsh or fish tab completion"),
    Subcommand("access", "login", "Use a shared pool from this machine, with a token"),
    Subcommand("access", "logout", "Delete your login's token"),
    Subcommand("access", "whoami", "Show which pool the commands go to, and as whom"),
    Subcommand("access", "tokens", "List the tokens that a shared pool has given out"),
    Subcommand("access", "revoke", "End tokens that a shared pool has given out"),
    Subcommand("pools", "logs", "Show the daemons' logs"),
    Subcommand("jobs", "story", "Show a job's attempts, and the rule behind each event"),
    Subcommand("jobs", "outbox", "List what waits on a head for people's machines, or discard it"),
    Subcommand("pools", "advance", "Move a pool's clock ahead"),
    Subcommand("pools", "fault", "Kill a daemon, evict a job, or add, drain, lose or cut off a node"),
    Subcommand("jobs", "submit", "Queue the jobs of a submit file"),
    Subcommand("jobs", "run_command", "Run a shell command as a job, and print its output"),
    Subcommand("jobs", "submit_dag", "Queue a workflow of jobs"),
    Subcommand("jobs", "dagman", "Manage one workflow; condor_submit_dag queues it"),
    Subcommand("standalone", "dag_checker", "List the mistakes in DAG files, with no pool"),
    Subcommand("jobs", "q", "Show the jobs in the queue"),
    Subcommand("jobs", "watch_q", "Follow jobs' progress"),
    Subcommand("jobs", "wait", "Wait for the jobs in a user log to end"),
    Subcommand("jobs", "tail", "Show a running job's output"),
    Subcommand("jobs", "ssh_to_job", "Open a shell, or run one command, inside a running job"),
    Subcommand("jobs", "transfer_data", "Fetch the output of spooled jobs"),
    Subcommand("jobs", "history", "Show the jobs that have left the queue"),
    Subcommand("standalone", "userlog", "Sum up the time used and lost by the runs in user logs"),
    Subcommand("jobs", "rm", "Remove jobs"),
    Subcommand("jobs", "hold", "Put jobs on hold"),
    Subcommand("jobs", "release", "Release held jobs"),
    Subcommand("jobs", "vacate_job", "Evict running jobs, so that they start again"),
    Subcommand("jobs", "suspend", "Stop running jobs where they are"),
    Subcommand("jobs", "continue", "Let suspended jobs go on"),
    Subcommand("jobs", "qedit", "Change jobs' attributes"),
    Subcommand("jobs", "prio", "Change jobs' priority"),
    Subcommand("jobs", "chirp", "From a running job, set its attributes or write in its log"),
    Subcommand("daemons", "status", "Show the slots and daemons"),
    Subcommand("daemons", "userprio", "Show and set users' priorities"),
    Subcommand("daemons", "vacate", "Evict the jobs on a node or in a slot"),
    Subcommand("daemons", "drain", "Empty a node and keep new jobs off it"),
    Subcommand("daemons", "reschedule", "Have the negotiator begin a cycle"),
    Subcommand("daemons", "reconfig", "Make the daemons read their configuration again"),
    Subcommand("master", "master", "Start the pool that CONDOR_CONFIG describes"),
    Subcommand("master", "off", "Stop daemons, or with -master the pool"),
    Subcommand("master", "on", "Start the daemons that are off"),
    Subcommand("master", "restart", "Stop daemons and start them again"),
    Subcommand("master", "who", "Show the state of this machine's daemons"),
    Subcommand("access", "token_create", "Make a token for a shared pool"),
    Subcommand("access", "token_list", "Show the tokens that you hold"),
    Subcommand("daemons", "config_val", "Show configuration values"),
    Subcommand("daemons", "version", "Show the HTCondor version that is followed"),
    Subcommand("standalone", "eval", "Evaluate ClassAd expressions"),
)


_OTHER_WORDS = {
    "start": "up",
    **dict.fromkeys(("stop", "shutdown"), "down"),
    **dict.fromkeys(("queue", "jobs"), "q"),
    **dict.fromkeys(("remove", "cancel"), "rm"),
    **dict.fromkeys(("lint", "validate", "check_dag"), "check"),
    "dag": "submit_dag",
}
"""What people call a command in HTCondor or elsewhere, where the nearest spelling would mislead them."""

_SIGNALLED = 128
"""A shell reports death by a signal as this plus the signal's number."""


def main(argv: list[str] | None = None) -> int:
    if argv is None:
        undo_coercion()
        read_bytes_as_utf8()
        _collect_garbage_rarely()
    _replace_closed_streams()
    _pass_any_bytes_through()
    try:
        try:
            with one_reading.for_a_command():
                return _dispatch(sys.argv[1:] if argv is None else argv)
        finally:
            sys.stdout.flush()
    except SystemExit as stop:
        if isinstance(stop.code, int):
            return stop.code
        raise
    except CondorletError as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _SIGNALLED + signal.SIGINT
    except BrokenPipeError:
        _drop_output()
        return _SIGNALLED + signal.SIGPIPE
    except OSError as error:
        _drop_output()
        place = f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str | bytes) else ""
        print(f"condorlet: {place}{error.strerror or error}", file=sys.stderr)
        return 1


def _dispatch(argv: list[str]) -> int:
    match argv:
        case []:
            print(_overview(), file=sys.stderr)
            return 1
        case ["help", name]:
            return _run(name, ["--help"])
        case ["help" | "-h" | "-help" | "--help", *_]:
            print(_overview())
            return 0
        case ["-V" | "-version" | "--version"]:
            print(f"condorlet {__version__}")
            return 0
    return _run(argv[0], argv[1:])


def _run(name: str, arguments: list[str]) -> int:
    name = HTCONDOR_COMMANDS.get(name, name)
    names = {command.name: command for command in COMMANDS}
    if name not in names:
        import difflib

        word = name.removeprefix("condor_")
        close = difflib.get_close_matches(_OTHER_WORDS.get(word, word), names, n=1)
        way_out = f"Did you mean `condorlet {close[0]}`?" if close else "`condorlet --help` lists them."
        raise CondorletError(f'condorlet has no command "{name}".\n  {way_out}')
    status: int = importlib.import_module(names[name].module).main(arguments)
    return status


def _overview() -> str:
    width = max(len(c.name) for c in COMMANDS)
    theirs = max(map(len, HTCONDOR_COMMANDS))
    lines = ["Usage: condorlet COMMAND [ARGUMENT...]", "", "Pools:"]
    lines += [f"  {c.name:<{width}} {c.summary}" for c in COMMANDS if not c.htcondor_name]
    lines += ["", 'HTCondor\'s commands; `eval "$(condorlet env)"` puts their usual names on PATH:']
    lines += [
        f"  {c.name:<{width}} {c.htcondor_name:<{theirs}} {c.summary}" for c in COMMANDS if c.htcondor_name
    ]
    lines += ["", "`condorlet COMMAND --help` lists a command's flags."]
    return "\n".join(lines)


def _collect_garbage_rarely() -> None:
    """Imports and ads make many objects and little garbage, and searching them slows a short command."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def read_bytes_as_utf8() -> None:
    """Start again in UTF-8 mode if need be, so that a name means the same bytes here as in every daemon."""
    if sys.getfilesystemencoding() != "utf-8" and "utf8" not in sys._xoptions:
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])


def _replace_closed_streams() -> None:
    """A standard stream that the caller has closed, as with `<&-`, acts as /dev/null."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115  (it lives as long as the process)


def _pass_any_bytes_through() -> None:
    """Ads and arguments may hold bytes that are not UTF-8. They come out as they went in, in any locale."""
    codecs.register_error("condorlet", _as_bytes)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="condorlet")


def _as_bytes(error: UnicodeError) -> tuple[str | bytes, int]:
    assert isinstance(error, UnicodeEncodeError)
    try:
        return codecs.lookup_error("surrogateescape")(error)
    except UnicodeError:
        # A lone surrogate that stands for no byte, as JSON can spell.
        return codecs.backslashreplace_errors(error)


def _drop_output() -> None:
    """Python flushes stdout once more as it exits, and would complain if that failed too."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
