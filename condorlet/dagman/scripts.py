"""A node's PRE, POST and HOLD scripts: their macros, and running them or playing their outcomes."""

import asyncio
import contextlib
import heapq
import itertools
import math
import os
import shutil
import signal
import subprocess
import tempfile
import threading
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import IO, NamedTuple

from condorlet.dagman.nodes_log import NOOP_ID
from condorlet.dagman.scripted import NodeScripts
from condorlet.dagman.state import DagState
from condorlet.lang.dag.graph import Node, When
from condorlet.model.dag.progress import JOB_REMOVED, ending

_CANNOT_RUN = 1

_Output = tuple[Path, str, IO[bytes]]
"""For a script with DEBUG: the file to append to, its command line, and its output so far."""


class Ended(NamedTuple):
    node: Node
    when: When
    result: int
    note: str = ""
    """How to word the script's end, if its result alone does not say."""


def script_words(dag: DagState, node: Node, when: When, manager: int) -> list[str]:
    """A script's command line, with macros expanded. As in HTCondor, each is a whole word, in any case."""
    state, stages = dag.progress[node.name], dag.shown
    macros: dict[str, object] = {
        **dict.fromkeys(("$JOB", "$NODE"), node.name),
        # As in HTCondor, this tells a POST script that a submit which failed is not retried.
        "$RETRY": node.retries if state.was_refused else state.retry,
        "$MAX_RETRIES": max(node.retries, state.retry),
        "$DAGID": manager,
        "$DAG_STATUS": int(dag.status),
        "$NODE_COUNT": stages.total(),
        **{f"${stage.upper()}_COUNT": stages[stage] for stage in ("queued", "done", "failed", "futile")},
    }
    if when != "PRE":
        macros |= _job_macros(dag, node, when)
    return [str(macros.get(word.upper(), word)) for word in node.scripts[when].words]


def _job_macros(dag: DagState, node: Node, when: When) -> dict[str, object]:
    """The macros that tell of a node's jobs. A HOLD script gets them as they stand."""
    state = dag.progress[node.name]
    results = state.exit_list or tuple(result for result, count in state.exit_codes for _ in range(count))
    job = f"{state.cluster}.{state.jobs - 1}" if state.cluster else "-1.-1"
    if queued := dag.in_queue.get(state.cluster):
        results = queued.results()
    elif node.noop and not state.job_return:
        results, job = (0,), NOOP_ID
    listed = ["" if result == JOB_REMOVED else str(max(result, -1)) for result in results]
    codes = sorted(Counter(map(int, filter(None, listed))).items())
    return {
        "$RETURN": state.job_return if when == "POST" else -1,
        "$PRE_SCRIPT_RETURN": state.pre_return if when == "POST" else -1,
        "$SUCCESS": state.was_refused or not state.have_jobs_failed,
        "$JOBID": job,
        "$CLUSTERID": job.partition(".")[0],
        "$JOB_COUNT": state.jobs,
        "$JOB_ABORT_COUNT": listed.count(""),
        "$EXIT_CODES": ",".join(str(code) for code, _ in codes),
        "$EXIT_CODE_COUNTS": ",".join(f"{code}:{count}" for code, count in codes),
        "$EXIT_CODE_LIST": ",".join(listed).lstrip(","),
    }


class PlayedScripts:
    """Plays scripts' scripted outcomes. They take pool time, and start no process."""

    def __init__(self, scripts: NodeScripts) -> None:
        self.has_ended = asyncio.Event()
        """Never set, since played scripts end at `wake_at`."""
        self._scripts = scripts
        self._order = itertools.count()
        self._playing: list[tuple[float, int, Ended]] = []

    @property
    def wake_at(self) -> float:
        return self._playing[0][0] if self._playing else math.inf

    def start(self, dag: DagState, node: Node, when: When, now: float) -> None:
        seconds, ended = self._play(dag, node, when, now)
        heapq.heappush(self._playing, (now + seconds, next(self._order), ended))

    def _play(self, dag: DagState, node: Node, when: When, now: float) -> tuple[float, Ended]:
        seconds, result = self._scripts.for_script(node, when, dag.progress[node.name])
        note = ""
        if not self._scripts.has_outcomes(node, when):
            note = f"was not run, and is assumed to exit with {result}"
            note += f" since the job {ending(dag.progress[node.name].job_return)}" * bool(result)
        return seconds, Ended(node, when, result, note)

    def ended(self, now: float) -> list[Ended]:
        ended = []
        while self.wake_at <= now:
            ended.append(heapq.heappop(self._playing)[2])
        return ended

    def kill_unwanted(self, dag: DagState) -> None:
        self._playing = sorted(
            (due if dag.awaits(end.node, end.when) else 0.0, order, end) for due, order, end in self._playing
        )


class RealScripts:
    """Runs scripts as processes, each in its node's folder and with the manager's environment."""

    wake_at = math.inf

    def __init__(self, cwd: Path, environ: Mapping[str, str], manager: int) -> None:
        self.has_ended = asyncio.Event()
        """Set while `ended` has something to give."""
        self._cwd = cwd
        self._environ = environ
        self._manager = manager
        self._running: dict[subprocess.Popen[bytes], tuple[Node, When]] = {}
        self._outputs: dict[subprocess.Popen[bytes], _Output] = {}
        self._ended: list[tuple[Ended, subprocess.Popen[bytes] | None]] = []

    def start(self, dag: DagState, node: Node, when: When, now: float) -> None:
        words = script_words(dag, node, when, self._manager)
        try:
            process, output = spawn(words, self._cwd / node.folder, self._environ, node.scripts[when].debug)
        except OSError as error:
            self._report(cannot_run(node, when, error))
            return
        self._running[process] = node, when
        if output:
            self._outputs[process] = output
        loop = asyncio.get_running_loop()

        def wait() -> None:
            process.wait()
            with contextlib.suppress(RuntimeError):  # the manager has ended
                loop.call_soon_threadsafe(self._exited, process)

        threading.Thread(target=wait, daemon=True).start()

    def ended(self, now: float) -> list[Ended]:
        ended, self._ended = self._ended, []
        self.has_ended.clear()
        for end, process in ended:
            if process in self._outputs:
                append_output(end, *self._outputs.pop(process), now)
        return [end for end, _ in ended]

    def kill_unwanted(self, dag: DagState) -> None:
        for process, (node, when) in self._running.items():
            if process.returncode is None and not dag.awaits(node, when):
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    def _exited(self, process: "subprocess.Popen[bytes]") -> None:
        self._report(Ended(*self._running.pop(process), process.returncode), process)

    def _report(self, ended: Ended, process: "subprocess.Popen[bytes] | None" = None) -> None:
        self._ended.append((ended, process))
        self.has_ended.set()


def spawn(
    words: list[str], folder: Path, environ: Mapping[str, str], debug: tuple[str, str] | None
) -> tuple["subprocess.Popen[bytes]", _Output | None]:
    """Start a script, in a process group of its own. Raises OSError."""
    file, streams = debug or ("", "")
    output = tempfile.TemporaryFile() if file else None  # noqa: SIM115
    try:
        process = subprocess.Popen(
            [str(folder / words[0]), *words[1:]],
            cwd=folder,
            env=environ,
            stdin=subprocess.DEVNULL,
            stdout=output if streams in ("STDOUT", "ALL") else subprocess.DEVNULL,
            stderr=output if streams in ("STDERR", "ALL") else subprocess.DEVNULL,
            process_group=0,
        )
    except OSError:
        if output:
            output.close()
        raise
    return process, (folder / file, " ".join(words), output) if output else None


def cannot_run(node: Node, when: When, error: OSError) -> Ended:
    return Ended(node, when, _CANNOT_RUN, f"could not be run ({error.filename}: {error.strerror})")


def append_output(end: Ended, file: Path, command: str, output: IO[bytes], now: float) -> None:
    """Add a script's output to its DEBUG file. As in HTCondor, a failure to write it fails nothing."""
    result = f"Signal={-end.result}" if end.result < 0 else f"ExitCode={end.result}"
    head = f"*** Node={end.node.name} Type={end.when} {result} Completion={int(now)} Cmd='{command}'\n"
    with output, contextlib.suppress(OSError), open(file, "ab") as debug:
        debug.write(os.fsencode(head))
        output.seek(0)
        shutil.copyfileobj(output, debug)
