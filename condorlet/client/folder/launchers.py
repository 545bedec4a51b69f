"""The shell scripts in the bin/ of a pool folder or a login folder, one for each condor_* command."""

import os
import shlex
import sys

from condorlet.client.command_names import HTCONDOR_COMMANDS
from condorlet.client.folder import PoolFolder
from condorlet.runtime.files import replace_file

_LAUNCHER = """\
#!/bin/sh
[ -n "$CONDOR_CONFIG" ] || export CONDOR_CONFIG={config}
exec {python} -P -c 'from condorlet.commands.main import main; raise SystemExit(main())' {command} "$@"
"""


def write_launchers(folder: PoolFolder) -> None:
    for name, command in HTCONDOR_COMMANDS.items():
        text = _LAUNCHER.format(
            config=shlex.quote(str(folder.config)), python=shlex.quote(sys.executable), command=command
        )
        replace_file(folder.bin / name, os.fsencode(text), mode=0o700)
