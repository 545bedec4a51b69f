"""Rewrite condorlet/bindings/knobs.conf, the types and defaults that `htcondor2.param` shows.

    CONDOR_CONFIG=/dev/null condor_config_val -dump -default | list_knob_types.py

The types are those of HTCondor's wheel, which must be installed. Defaults that name HTCondor's own files and
programs are left out, since a pool of ours has none of them.
"""

import os
import re
import sys
from importlib import import_module
from pathlib import Path

from condorlet.client.command_names import HTCONDOR_COMMANDS
from condorlet.lang.config import from_text

_TARGET = Path(__file__).parents[1] / "condorlet/bindings/knobs.conf"
_KINDS = {bool: "bool", int: "int", float: "double", str: "string"}
_OF_ONE_BUILD = (
    "ADD_WINDOWS_FIREWALL_EXCEPTION",
    "ANNEX_GAHP",
    "CONDOR_BUILD_PLATFORM",
    "PYTHON3_MODULE_SUFFIX",
    "PYTHON3_VERSION_MINOR",
)
_PLACE = re.compile(
    r"^/|\$\((\w+_(DIR|DIRECTORY|LOG|FILE)|S?BIN|LIB|LIBEXEC|ETC|LOG|SPOOL|EXECUTE|LOCK|RUN|SHARE|TILDE)\)",
    re.I,
)


def _is_elsewhere(default: str) -> bool:
    return bool(_PLACE.search(default)) and default.removeprefix("$(BIN)/") not in HTCONDOR_COMMANDS


def main(dump: str) -> None:
    os.environ["CONDOR_CONFIG"] = os.devnull
    param, ours = import_module("htcondor2").param, set(map(str.lower, from_text("").names()))
    sections: dict[str, list[str]] = {kind: [] for kind in _KINDS.values()}
    for name, default in re.findall(r"(?m)^(\w+) = ?(.*)$", dump):
        kind = _KINDS[type(param.get(name, ""))]
        is_wanted = default and not (name.lower() in ours or _is_elsewhere(default))
        if name not in _OF_ONE_BUILD and (kind != "string" or is_wanted):
            sections[kind].append(f"{name} = {default}".rstrip() + "\n")
    parts = [
        "# HTCondor's knobs by type, with their defaults. scripts/list_knob_types.py writes this file.\n"
    ]
    _TARGET.write_text("\n".join(parts + [f"[{kind}]\n{''.join(lines)}" for kind, lines in sections.items()]))


if __name__ == "__main__":
    if sys.stdin.isatty():
        sys.exit(__doc__)
    main(sys.stdin.read())
