"""Reads what a file includes, but runs no command and writes no file: a check must be safe on any file."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from condorlet.analysis.check.findings import Code, Finding, note
from condorlet.errors import Place
from condorlet.lang.macros.sources import Output, Sources


class InertSources(Sources):
    def __init__(self) -> None:
        super().__init__()
        self.texts: dict[str, str] = {}
        """The files read, by the name that places give them."""
        self.notes: dict[Place, Finding] = {}

    def file(self, path: Path, place: Place | None, name: str = "") -> str:
        text = self.texts[name or str(path)] = super().file(path, place, name)
        return text

    def items(self, path: Path, place: Place, name: str) -> Iterable[str]:
        if name != "-" and os.path.isfile(path):
            return super().items(path, place, name)
        self.notes[place] = note(Code.ASSUMED, place, f"{name} is not here, so one job stands for its items.")
        return ()

    def output(
        self, command: str, place: Place | None, folder: Path | None, environ: Mapping[str, str]
    ) -> Output:
        if place is not None:
            message = f'"{command}" is not run, so the check goes without what it would print.'
            self.notes[place] = note(Code.ASSUMED, place, message, "To have it count, save that in a file.")
        return Output("", 0)

    def keep(self, path: Path, text: str, place: Place) -> None:
        self._files[path] = text
