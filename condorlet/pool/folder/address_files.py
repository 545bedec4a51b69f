"""The files in which a pool of `condor_master` says where its daemons are, such as SCHEDD_ADDRESS_FILE."""

import contextlib
from collections.abc import Mapping
from pathlib import Path

from condorlet.client.folder.manifest import Manifest
from condorlet.client.folder.path_knobs import ADDRESS_FILES
from condorlet.client.version import version_text
from condorlet.lang.config import Config
from condorlet.runtime.files import replace_file


def write_address_files(
    config: Config, manifest: Manifest, addresses: Mapping[str, str], removal: contextlib.ExitStack
) -> None:
    """Write each with the address, the version and the platform, as HTCondor does, until `removal` closes."""
    for word, daemon in manifest.daemons.items():
        if word in ADDRESS_FILES and (name := config.get(f"{word}_ADDRESS_FILE")):
            lines = [f"<{addresses[daemon]}>", *version_text().splitlines()[:2], ""]
            replace_file(Path(name), "\n".join(lines).encode())
            removal.callback(_remove, Path(name))


def _remove(file: Path) -> None:
    with contextlib.suppress(OSError):
        file.unlink()
