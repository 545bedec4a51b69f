"""A node's PRE, POST and HOLD scripts: their macros, and running them or playing their outcomes."""

import asyncio
import contextlib
import heapq
import itertools
import math
import os
import signal
import subprocess
import threading
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from condorlet.dagman.scripted import NodeScripts
from condorlet.dagman.state import DagState
from condorlet.lang.dag.graph import Node, When
from condorlet.model.dag.progress import JOB_REMOVED, ending

_CANNOT_RUN = 127
_NOOP_ID = "0.2147483647"


class Ended(NamedTuple):
    node: Node
    when: When
    result: int
    note: str = ""
    """How to word the script's end, if its result alone does not say."""


def script_words(dag: DagState, node: Node, when: When, manager: int) -> list[str]:
    """A script's command line, with macros expanded. As in HTCondor, each is a whole word, in any case."""
    state, stages = dag.progress[node.name], dag.stages
    macros: dict[str, object] = {
        **dict.fromkeys(("$JOB", "$NODE"), node.name),
        # As in HTCondor, this tells a POST script that a submit which failed is not retried.
        "$RETRY": node.retries if state.was_refused else state.retry,
        "$MAX_RETRIES": node.retries,
        "$DAGID": manager,
        "$DAG_STATUS": int(dag.status),
        "$NODE_COUNT": stages.total(),
        **{f"${stage.upper()}_COUNT": stages[stage] for stage in ("queued", "done", "failed", "futile")},
    }
    if when == "POST":
        codes: Counter[int] = Counter({0: 1} if node.noop else {})
        for result, count in state.exit_codes:
            codes[max(result, -1)] += count * (result != JOB_REMOVED)
        job = f"{state.cluster}.{state.jobs - 1}" if state.cluster else _NOOP_ID if node.noop else "-1.-1"
        macros |= {
            "$RETURN": state.job_return,
            "$PRE_SCRIPT_RETURN": state.pre_return,
            "$SUCCESS": state.job_return == 0,
            "$JOBID": job,
            "$CLUSTERID": job.partition(".")[0],
            "$JOB_COUNT": state.jobs,
            "$JOB_ABORT_COUNT": dict(state.exit_codes).get(JOB_REMOVED, 0),
            "$EXIT_CODES": ",".join(map(str, sorted(+codes))),
            "$EXIT_CODE_COUNTS": ",".join(f"{code}:{count}" for code, count in sorted((+codes).items())),
        }
    program, *arguments = node.scripts[when].words
    return [program, *(str(macros.get(word.upper(), word)) for word in arguments)]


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
        seconds, result = self._scripts.for_script(node, when, dag.progress[node.name])
        note = ""
        if not self._scripts.has_outcomes(node, when):
            note = f"was not run, and is assumed to exit with {result}"
            note += f" since the job {ending(dag.progress[node.name].job_return)}" * bool(result)
        heapq.heappush(self._playing, (now + seconds, next(self._order), Ended(node, when, result, note)))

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
        self._ended: list[Ended] = []

    def start(self, dag: DagState, node: Node, when: When, now: float) -> None:
        program, *arguments = script_words(dag, node, when, self._manager)
        folder = self._cwd / node.folder
        file, streams = node.scripts[when].debug or (os.devnull, "ALL")
        try:
            with open(folder / file, "ab", buffering=0) as output:
                output.write(
                    os.fsencode(f"*** Node={node.name} Type={when} Cmd='{' '.join([program, *arguments])}'\n")
                )
                process = subprocess.Popen(
                    [str(folder / program), *arguments],
                    cwd=folder,
                    env=self._environ,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL if streams == "STDERR" else output,
                    stderr=subprocess.DEVNULL if streams == "STDOUT" else output,
                    process_group=0,
                )
        except OSError as error:
            self._report(
                Ended(node, when, _CANNOT_RUN, f"could not be run ({error.filename}: {error.strerror})")
            )
            return
        self._running[process] = node, when
        loop = asyncio.get_running_loop()

        def wait() -> None:
            process.wait()
            with contextlib.suppress(RuntimeError):  # the manager has ended
                loop.call_soon_threadsafe(self._exited, process)

        threading.Thread(target=wait, daemon=True).start()

    def ended(self, now: float) -> list[Ended]:
        ended, self._ended = self._ended, []
        self.has_ended.clear()
        return ended

    def kill_unwanted(self, dag: DagState) -> None:
        for process, (node, when) in self._running.items():
            if process.returncode is None and not dag.awaits(node, when):
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    def _exited(self, process: "subprocess.Popen[bytes]") -> None:
        self._report(Ended(*self._running.pop(process), process.returncode))

    def _report(self, ended: Ended) -> None:
        self._ended.append(ended)
        self.has_ended.set()
