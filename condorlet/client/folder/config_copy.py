"""Reads a pool's configuration when the user's file is gone, from the copy that the pool folder keeps."""

import os
from collections.abc import Mapping
from pathlib import Path

from condorlet.client.folder import PoolFolder
from condorlet.client.folder.manifest import read_manifest
from condorlet.errors import Place
from condorlet.lang.config import Config, load
from condorlet.lang.macros.sources import Sources


def load_from_copy(file: Path, environ: Mapping[str, str]) -> Config | None:
    """Load a pool's condor_config with the copy in place of the user's file, changing no file.

    Returns None unless `file` is a pool's and the user's file is gone.
    """
    folder = PoolFolder(Path(os.path.realpath(file)).parent)
    source = read_manifest(folder).config if folder.manifest.exists() else None
    if source is None or os.path.exists(source):
        return None
    return load(file, environ, _WithCopy(Path(source), folder.config_copy))


class _WithCopy(Sources):
    """Reads the copy wherever the configuration includes the file that is gone."""

    def __init__(self, gone: Path, copy: Path) -> None:
        super().__init__()
        self._gone, self._copy = gone, copy

    def file(self, path: Path, place: Place | None, name: str = "") -> str:
        return super().file(self._copy if path == self._gone else path, place, name)
