"""condor_master: start the pool that CONDOR_CONFIG describes, with its state under LOCAL_DIR."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from condorlet.client import master
from condorlet.client.environment import is_users_file
from condorlet.client.folder import PoolFolder, local_dir
from condorlet.client.folder.manifest import LOCAL, MAX_NODES, WORKER, Manifest, read_manifest
from condorlet.commands.options import pool_flags
from condorlet.commands.options.flags import Arguments, Flag, Usage
from condorlet.errors import CondorletError, InputError, Place
from condorlet.lang.config import Config
from condorlet.pool.membership import head_setup
from condorlet.pool.supervisor import foreground
from condorlet.pool.supervisor.launch import SupervisorProcess, prepare, start_unless_running
from condorlet.pool.supervisor.shutdown import stop_pool
from condorlet.runtime.rpc.control_channel import Switch

USAGE = Usage(
    "condor_master",
    "[-f] [-t] [-pidfile <file>]",
    [
        Flag("f|oreground", "", "Stay until the pool stops"),
        Flag("b|ackground", "", "Return once the pool is up (the default)"),
        Flag("t|erminal", "", "Stay, and copy the daemons' logs to standard error"),
        Flag("pi|dfile", "<file>", "Write the id of the process that SIGTERM stops the pool through"),
        Flag("c|onfig", "<file>", "Use this file in place of CONDOR_CONFIG"),
    ],
    lacking="a|ppend d|ynamic k|ill l|og local-n|ame n|ame p|ort r|unfor s|ock q|uiet",
)

_THIS_MACHINE = ("", "localhost", "127.0.0.1", "::1")


def _warn(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def main(argv: list[str]) -> int:
    arguments = USAGE.parse_flags(argv)
    if file := arguments.value("config"):
        os.environ["CONDOR_CONFIG"] = os.path.abspath(file)
    stays = arguments.which("foreground", "terminal", "background") in ("foreground", "terminal")
    folder, config, update_manifest = _chosen_pool()
    start = partial(_start, folder, config, update_manifest, arguments, stays=stays)
    with pool_flags.unwinding_on_signals():
        if start_unless_running(folder, start):
            return 0
    if config and (running := read_manifest(folder).config) != os.path.abspath(config):
        raise CondorletError(
            f"A pool is already running in {folder.path}, from {running or 'variables alone'}.\n"
            "  Stop it with `condor_off -master`, or choose another LOCAL_DIR."
        )
    _warn(f"The pool in {folder.path} is already running.")
    return 1 if stays else 0


def _chosen_pool() -> tuple[PoolFolder, Path | None, Callable[[Manifest], Manifest]]:
    """A pool's own condor_config, or none, selects that pool, as it does for `condorlet up`."""
    named = os.environ.get("CONDOR_CONFIG")
    if not (named and is_users_file(named)):
        own = PoolFolder.locate(os.environ)
        if _role(own) == WORKER:
            raise CondorletError(
                f"{own.path} is a worker's folder.\n"
                f"  Start it with: condorlet join --dir {shlex.quote(str(own.path))}"
            )
        return own, None, partial(head_setup.update_manifest, own, head_setup.UpOptions(), _warn)
    config = local_dir.load_named(named, os.environ)
    if (folder := local_dir.folder_under(config)) is None or not os.path.isabs(config.get("LOCAL_DIR") or ""):
        raise InputError(
            config.place("LOCAL_DIR") or Place(named),
            "LOCAL_DIR must be the absolute path of the folder for the pool's state.",
        )
    if (role := _role(folder.trusted())) != LOCAL:
        raise InputError(
            config.place("LOCAL_DIR") or Place(named),
            f"the pool's state would go in {folder.path}, which is a {role}'s folder.",
            "Choose another LOCAL_DIR.",
        )
    daemons, lacking = local_dir.listed_daemons(config)
    _check_daemons(config, daemons, Place(named))
    for word in lacking:
        _warn(f"WARNING: DAEMON_LIST names {word}, which condorlet lacks. The pool starts without it.")
    return (
        folder,
        None if named == "ONLY_ENV" else Path(named),
        lambda earlier: local_dir.manifest_for(daemons, earlier.generation),
    )


def _role(folder: PoolFolder) -> str:
    return read_manifest(folder).role if folder.manifest.exists() else LOCAL


def _check_daemons(config: Config, daemons: dict[str, str], file: Place) -> None:
    place = config.place("DAEMON_LIST") or file
    if not daemons:
        raise InputError(place, "DAEMON_LIST names no daemon to start.", "Add this line: use ROLE : Personal")
    if len(set(daemons.values())) < len(daemons) or len(daemons) > MAX_NODES:
        raise InputError(place, f"DAEMON_LIST must name at most {MAX_NODES} daemons, and none twice.")
    collector = (config.get("COLLECTOR_HOST") or "").partition(":")[0].lower()
    names = (*_THIS_MACHINE, *((config.get(knob) or "").lower() for knob in ("HOSTNAME", "FULL_HOSTNAME")))
    if "COLLECTOR" not in daemons and collector not in names:
        raise InputError(
            place,
            f"these daemons are to join the pool at {collector}, and condor_master starts only a local pool.",
            "To add this machine to a condorlet head, use `condorlet join`.",
        )


def _start(
    folder: PoolFolder,
    config: Path | None,
    update_manifest: Callable[[Manifest], Manifest],
    arguments: Arguments,
    *,
    stays: bool,
) -> None:
    with contextlib.ExitStack() as stack:
        with prepare(
            folder, nodes=None, config=config, environ=os.environ, warn=_warn, update_manifest=update_manifest
        ) as pool:
            if "terminal" in arguments:
                stack.enter_context(foreground.echoing_logs(folder))
            host = stack.enter_context(SupervisorProcess.for_manifest(pool.manifest))
            removal = stack.enter_context(contextlib.ExitStack())
            if pid_file := arguments.value("pidfile") or "":
                Path(pid_file).write_text(f"{os.getpid() if stays else host.record.pid}\n")
                removal.callback(Path(pid_file).unlink, missing_ok=True)
            for warning in host.start(pool):
                _warn(warning)
        if not stays:
            host.detach(pid_file)
            removal.pop_all()
            return
        _pass_signals_on(folder)
        foreground.wait_until_stopped(folder, host.record)


def _pass_signals_on(folder: PoolFolder) -> None:
    """As in HTCondor: SIGTERM stops the pool gracefully, SIGQUIT fast, and SIGHUP reconfigures it."""

    def stop(number: int, _frame: object) -> None:
        try:
            master.order(folder, Switch("exit", [], "graceful" if number == signal.SIGTERM else "fast"))
        except CondorletError:
            stop_pool(folder)

    for number in (signal.SIGTERM, signal.SIGQUIT, signal.SIGINT):
        signal.signal(number, stop)
    reconfig = [folder.bin / "condor_reconfig"]
    signal.signal(signal.SIGHUP, lambda *_: subprocess.run(reconfig, stdout=subprocess.DEVNULL))
