"""The shell scripts in the bin/ of a pool folder or a login folder, one for each of HTCondor's commands."""

import os
import shlex
import sys

from condorlet.client.command_names import HTCONDOR_COMMANDS
from condorlet.client.folder import PoolFolder
from condorlet.runtime.files import replace_file

_LAUNCHER = """\
#!/bin/sh
[ -n "$CONDOR_CONFIG" ] || export CONDOR_CONFIG={config}
exec {python} -P {program} "$@"
"""
_MAIN = "-c 'from condorlet.commands.main import main; raise SystemExit(main())'"


def write_launchers(folder: PoolFolder) -> None:
    programs = {name: f"{_MAIN} {command}" for name, command in HTCONDOR_COMMANDS.items()}
    for name, program in (programs | {"htcondor": "-m condorlet.bindings.cli"}).items():
        text = _LAUNCHER.format(
            config=shlex.quote(str(folder.config)), python=shlex.quote(sys.executable), program=program
        )
        replace_file(folder.bin / name, os.fsencode(text), mode=0o700)
