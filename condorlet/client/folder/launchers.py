"""The shell scripts for HTCondor's commands: in the bin/ of a pool or a login, or in one that has neither."""

import os
import shlex
import sys
import zlib
from pathlib import Path

from condorlet.client.command_names import HTCONDOR_COMMANDS
from condorlet.client.folder import PoolFolder, residents
from condorlet.errors import CondorletError
from condorlet.runtime.files import replace_file

_LAUNCHER = """\
#!/bin/sh
{selection}{hand_over}exec {python} -P {program} "$@"
"""
_SELECTION = '[ -n "$CONDOR_CONFIG" ] || export CONDOR_CONFIG={config}\n'
_HAND_OVER = """\
[ -r /proc/self/environ ] && [ -r {package}/launcher.py ] && exec {python} -I -S -c \\
  'import sys; sys.path.append(sys.argv.pop(1)); import launcher; launcher.main()' \\
  {package} {residents} {command} "$@"
"""
"""The script's next line is for other systems than Linux, and for when condorlet has moved or is older."""
_RESIDENT_PACKAGE = Path(__file__).absolute().parents[2] / "commands" / "resident"
_MAIN = "-c 'from condorlet.commands.main import main; raise SystemExit(main())'"


def write_launchers(folder: PoolFolder) -> None:
    """Write the commands that go to the folder's pool, unless CONDOR_CONFIG selects another."""
    _write(folder, _SELECTION.format(config=shlex.quote(str(folder.config))))


def allow_residents(folder: PoolFolder) -> None:
    residents.allow(folder, PoolFolder(common_folder().parent))


def common_folder() -> Path:
    """Where the commands are that select no pool of their own. Each Python environment has its folder."""
    import platformdirs

    name = f"{zlib.crc32(os.fsencode(sys.executable)):08x}"
    return platformdirs.user_state_path("condorlet") / "commands" / name / "bin"


def write_common_launchers() -> Path:
    folder = PoolFolder(common_folder().parent)
    folder.refuse_unless_fit_for_path("command")
    try:
        folder.path.mkdir(0o700, parents=True, exist_ok=True)
        folder.trusted().bin.mkdir(exist_ok=True)
    except OSError as error:
        raise CondorletError(
            f"Cannot keep HTCondor's commands in {folder.bin}: {error.strerror}.\n"
            "  Set XDG_STATE_HOME to a folder that you can write in."
        ) from None
    _write(folder, "")
    return folder.bin


def _write(folder: PoolFolder, selection: str) -> None:
    python, package, sockets = (
        shlex.quote(str(p)) for p in (sys.executable, _RESIDENT_PACKAGE, folder.residents)
    )
    programs = {name: f"{_MAIN} {command}" for name, command in HTCONDOR_COMMANDS.items()}
    for name, program in (programs | {"htcondor": "-m condorlet.bindings.cli"}).items():
        hand_over = ""
        if (command := HTCONDOR_COMMANDS.get(name)) in residents.SERVED:
            hand_over = _HAND_OVER.format(python=python, package=package, residents=sockets, command=command)
        text = _LAUNCHER.format(selection=selection, hand_over=hand_over, python=python, program=program)
        replace_file(folder.bin / name, os.fsencode(text), mode=0o700)
