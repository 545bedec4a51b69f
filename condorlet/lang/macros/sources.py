"""The files and commands that `include` and `queue from` read."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, NamedTuple

from condorlet.errors import InputError, Place
from condorlet.lang.macros.decoding import read_pieces, read_stream, read_text
from condorlet.lang.macros.limits import MAX_COMMAND_SECONDS
from condorlet.lang.text import as_bytes


class Output(NamedTuple):
    """What a command printed. `status` is None if it could not be started; `text` then says why."""

    text: str
    status: int | None


class Sources:
    """Reads each file and runs each command once, so that a second reading sees what the first saw."""

    def __init__(self) -> None:
        self._files: dict[Path, str] = {}
        self._outputs: dict[str, Output] = {}
        self._listings: dict[Path, list[str]] = {}

    def exists(self, path: Path) -> bool:
        return path in self._files or path in self._listings or os.path.exists(path)

    def listing(self, folder: Path) -> list[str]:
        """The names of the folder's files, sorted. Raises OSError."""
        if folder not in self._listings:
            self._listings[folder] = sorted(entry.name for entry in folder.iterdir() if entry.is_file())
        return self._listings[folder]

    def file(self, path: Path, place: Place | None, name: str = "") -> str:
        if path not in self._files:
            self._files[path] = read_text(path, place, name)
        return self._files[path]

    def items(self, path: Path, place: Place, name: str) -> Iterable[str]:
        """The text of the file of `queue from`, in pieces, so that a long one can be refused part way."""
        return read_pieces(path, place, name)

    def output(
        self, command: str, place: Place | None, folder: Path | None, environ: Mapping[str, str]
    ) -> Output:
        if command not in self._outputs:
            self._outputs[command] = _run(command, place, folder, environ)
        return self._outputs[command]

    def keep(self, path: Path, text: str, place: Place) -> None:
        """Store a command's output for `include command into`, whole or not at all."""
        partial = Path(f"{path}.{os.getpid()}.tmp")
        try:
            partial.write_bytes(as_bytes(text))
            partial.replace(path)
        except OSError as error:
            raise InputError(place, f"cannot write {path}: {error.strerror}") from None


def _run(command: str, place: Place | None, folder: Path | None, environ: Mapping[str, str]) -> Output:
    """Run a command for its output. As in HTCondor, there is no shell."""
    import shlex
    import signal
    import subprocess
    import threading
    from contextlib import suppress

    try:
        process = subprocess.Popen(
            shlex.split(command) or [""],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            cwd=folder,
            env=environ,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        return Output(str(getattr(error, "strerror", error)), None)

    def end() -> None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)

    deadline = threading.Timer(MAX_COMMAND_SECONDS, end)
    with process:
        assert process.stdout is not None
        deadline.start()
        try:
            text = _printed(process.stdout, command, place)
            status = process.wait()
        finally:
            deadline.cancel()
            if process.returncode is None:
                end()
    if status == -signal.SIGKILL:
        raise InputError(place, f'"{command}" was killed; a command may take {MAX_COMMAND_SECONDS} seconds')
    return Output(text, status)


def _printed(stream: IO[bytes], command: str, place: Place | None) -> str:
    try:
        return read_stream(stream, command)
    except InputError as error:
        raise InputError(place, f'cannot use what "{command}" prints: {error.cause}') from None
