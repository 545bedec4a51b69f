"""Where the stand-ins for htcondor2 and classad2 are, and how another process comes to import them."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path

FOLDER = str(Path(__file__).absolute().parents[1] / "bindings" / "path")
"""The folder that holds those packages, and their older namesakes."""


def shell_lines(environ: Mapping[str, str]) -> list[str]:
    """The shell lines that put the folder first on PYTHONPATH, unless it already is."""
    if environ.get("PYTHONPATH", "").split(os.pathsep)[0] == FOLDER:
        return []
    return [f'export PYTHONPATH={shlex.quote(FOLDER)}"${{PYTHONPATH:+:$PYTHONPATH}}";']


def with_bindings(environ: Mapping[str, str]) -> dict[str, str]:
    return {**environ, "PYTHONPATH": os.pathsep.join(filter(None, [FOLDER, environ.get("PYTHONPATH")]))}
