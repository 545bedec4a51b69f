"""The pool's condor_config: the pool's own values around the user's file, then whatever was appended."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Mapping
from pathlib import Path

from condorlet.client.folder import PoolFolder
from condorlet.client.folder.manifest import LOCAL, Manifest, read_manifest
from condorlet.client.folder.path_knobs import as_value, default_knobs, fixed_knobs, lines
from condorlet.errors import CondorletError, InputError, Place
from condorlet.lang.config import Config, load
from condorlet.lang.macros import escaped
from condorlet.runtime.files import replace_file

_END = b"# condorlet rewrites the lines above. Lines added below are kept; condor_reconfig applies them.\n"

_HEAD = """\
# Set CONDOR_CONFIG to this file to select this pool.
{domains}
{defaults}{include}
{fixed}"""
_ONE_MACHINE = """\
UID_DOMAIN = {domain}
FILESYSTEM_DOMAIN = {domain}"""
# A node's domains are its name. That has no dot, so not even a namesake seems to share our files.
_MANY_MACHINES = """\
if ! $(IsStartd)
  UID_DOMAIN = {name}
  FILESYSTEM_DOMAIN = {name}.{role}
endif"""


def adopt_config(folder: PoolFolder, file: Path) -> str:
    """Keep a copy of the user's file, for the day it is gone. Returns the path to read it from."""
    refuse_unless_includable(file)
    try:
        content = file.read_bytes()
    except OSError as error:
        raise InputError(Place(str(file)), f"cannot read this configuration: {error.strerror}.") from None
    replace_file(folder.config_copy, content)
    # A pipe can be read only once, and /dev/stdin is another file in every process.
    lasting = file.is_file() and not os.path.abspath(file).startswith(("/dev/fd/", "/dev/stdin", "/proc/"))
    return os.path.abspath(file) if lasting else str(folder.config_copy)


def write_config(folder: PoolFolder, manifest: Manifest) -> None:
    """Bring the generated lines up to date. If the user's file is gone, they name the pool's copy of it."""
    include = ""
    if (source := manifest.config) is not None:
        file = source if os.path.exists(source) else str(folder.config_copy)
        include = f"CONFIG_ROOT = {as_value(os.path.dirname(source))}\ninclude : {escaped(file)}"
    # The commands of a pool of condor_master read only the user's file, and so have HTCondor's default.
    domain = os.uname().nodename if manifest.is_of_master else "localhost"
    domains = _ONE_MACHINE if manifest.role == LOCAL else _MANY_MACHINES
    text = _HEAD.format(
        domains=domains.format(domain=domain, **manifest._asdict()),
        defaults=lines(default_knobs(folder.bin, manifest)),
        include=include,
        fixed=lines(fixed_knobs(folder, manifest)),
    )
    head = os.fsencode(text) + _END
    present = folder.config.read_bytes() if folder.config.exists() else b""
    if not present.startswith(head):
        replace_file(folder.config, head + present.split(_END, 1)[-1])


def append_config(folder: PoolFolder, text: str) -> None:
    with folder.config.open("ab") as file:
        file.write(text.encode(errors="surrogateescape"))


def load_config(folder: PoolFolder, environ: Mapping[str, str]) -> Config:
    """The pool's configuration as its files stand now."""
    write_config(folder, read_manifest(folder))
    return load(folder.config, environ)


def refresh_copy(folder: PoolFolder) -> None:
    """Copy the user's file again, once it has proved good. The copy is a fallback, so this fails quietly."""
    with contextlib.suppress(CondorletError):
        if source := read_manifest(folder).config:
            adopt_config(folder, Path(source))


def refuse_unless_includable(file: Path) -> None:
    """Raises for a path that `include` would read as another, or as a command."""
    if re.search(r"[\n\r]|[ \t\f\v\\|]$", path := os.path.abspath(file)):
        raise CondorletError(
            f"No configuration can include {path!r}: it has a line break, or ends in a space, \\ or |.\n"
            "  Rename the file, or give a link to it."
        )
