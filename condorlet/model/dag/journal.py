"""A DAG's journal: each change of each node with its cause, written before the manager acts on it.

It is a line of JSON for its header, and then one for each batch of changes. A manager that starts again
recovers from it, and `condorlet story` reads each node's history from it.
"""

import json
import os
from collections.abc import Sequence, Set
from pathlib import Path
from typing import Any, NamedTuple

from condorlet.errors import InputError, Place
from condorlet.model.dag.progress import Halt, Progress

FORMAT = 2
_AFRESH = "To start the DAG afresh, give condor_submit_dag -force."

_BLANK = Progress()


class Header(NamedTuple):
    manager: str
    """The GlobalJobId of the manager's job."""
    cluster: int
    parent: int
    """The manager's DAGManJobId; 0 unless it runs a sub-DAG."""
    rescue: int
    """The number of the rescue file that the run started from; 0 for none."""
    subdags: Sequence[str]
    """The nodes whose jobs are managers, with journals of their own."""
    nodes_log: str = ""
    """The path of the nodes' log. If there is none, the log is in its usual place."""


class End(NamedTuple):
    exit_code: int
    completions: int
    """The manager's NumJobCompletions before it exits."""


class RunRecord(NamedTuple):
    """All that a journal holds."""

    header: Header
    steps: dict[str, list[tuple[float, Progress]]]
    halt: Halt | None
    rescue: int
    """The number of the rescue file that the run writes; 0 for none so far."""
    end: End | None
    size: int
    """The journal's length in bytes, less a last line that a crash tore."""

    def latest(self) -> dict[str, Progress]:
        return {name: steps[-1][1] for name, steps in self.steps.items()}


def read_journal(path: Path, live: Set[tuple[str, int]] = frozenset()) -> RunRecord | None:
    """Read a journal; None if there is none yet.

    `live` has the nodes and clusters of the run's jobs that have not ended. If the journal tells of such a
    job's end, the queue has been restored from a backup, and the journal is read only up to there.
    """
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        return None
    lines = data.split(b"\n")[:-1]
    return _record(path, lines, live) if lines else None


def _record(path: Path, lines: list[bytes], live: Set[tuple[str, int]]) -> RunRecord:
    last_queued: dict[tuple[str, int], int] = {}
    """For each live job, how many of its node's steps lead up to its last in the queue."""
    step_lines: dict[str, list[int]] = {name: [] for name, _ in live}
    steps: dict[str, list[tuple[float, Progress]]] = {}
    halt = end = None
    rescue, number = 0, 1
    try:
        first = json.loads(lines[0])
        if (version := first.pop("format")) != FORMAT:
            cause = f"this journal has format {version}, and this condorlet knows format {FORMAT}"
            raise InputError(Place(str(path)), cause, "Upgrade condorlet." if version > FORMAT else _AFRESH)
        header = Header(**first)
        for number, line in enumerate(lines[1:], 2):
            batch = json.loads(line)
            for name, fields in batch["nodes"]:
                steps.setdefault(name, []).append((batch["time"], state := _progress(fields)))
                if name in step_lines:
                    step_lines[name].append(number)
                    if state.shown == "queued" and (name, state.cluster) in live:
                        last_queued[name, state.cluster] = len(steps[name])
            halt = Halt(*batch["halt"]) if "halt" in batch else halt
            rescue = batch.get("rescue", rescue)
            if "end" in batch:
                end = End(*batch["end"])
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(Place(str(path), number), "this is not a line of a DAG's journal", _AFRESH) from None
    if ahead := [step_lines[name][n] for (name, _), n in last_queued.items() if n < len(steps[name])]:
        return _record(path, lines[: min(ahead) - 1], frozenset())
    return RunRecord(header, steps, halt, rescue, end, sum(map(len, lines)) + len(lines))


def _progress(fields: dict[str, Any]) -> Progress:
    state = Progress(**fields)
    pre, job, post = state.turns
    codes = tuple((a, b) for a, b in state.exit_codes)
    return state._replace(turns=(pre, job, post), exit_codes=codes, exit_list=tuple(state.exit_list))


class DagJournal:
    """Writes a journal. One that is not `durable` outlives its process, but perhaps not a power cut."""

    def __init__(self, path: Path, *, durable: bool) -> None:
        self._path = path
        self._durable = durable
        self._halt: Halt | None = None

    def begin(
        self, header: Header, now: float, changes: Sequence[tuple[str, Progress]], halt: Halt | None
    ) -> None:
        """Replaces any earlier journal, all at once."""
        temporary = self._path.with_name(f"{self._path.name}.new")
        batch = _batch(now, changes) | ({"halt": halt} if halt else {})
        self._write(temporary, "w", {"format": FORMAT, **header._asdict()}, batch)
        self._halt = halt
        temporary.replace(self._path)
        if self._durable:
            folder = os.open(self._path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    def resume(self, record: RunRecord) -> None:
        os.truncate(self._path, record.size)
        self._halt = record.halt

    def add(
        self,
        now: float,
        changes: Sequence[tuple[str, Progress]],
        halt: Halt | None,
        *,
        rescue: int = 0,
        end: End | None = None,
    ) -> None:
        given = {"halt": halt != self._halt and halt, "rescue": rescue, "end": end}
        more = {key: value for key, value in given.items() if value}
        if changes or more:
            self._write(self._path, "a", _batch(now, changes) | more)
            self._halt = halt

    def _write(self, path: Path, mode: str, *lines: object) -> None:
        with open(path, mode, encoding="ascii") as file:
            file.write("".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines))
            if self._durable:
                file.flush()
                os.fsync(file.fileno())


def _batch(now: float, changes: Sequence[tuple[str, Progress]]) -> dict[str, object]:
    def changed_fields(state: Progress) -> dict[str, object]:
        return {
            key: own for key, own, usual in zip(state._fields, state, _BLANK, strict=True) if own != usual
        }

    return {"time": round(now, 3), "nodes": [(name, changed_fields(state)) for name, state in changes]}
