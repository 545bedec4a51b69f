"""Plays trials side by side, one to a process.

These are new interpreters: a fork is unsafe beside gRPC's threads, and multiprocessing would import the
caller's main module again.
"""

from __future__ import annotations

import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from functools import partial

from condorlet.analysis.replay.costs import PolicyCost
from condorlet.analysis.replay.playing import Trial, play
from condorlet.errors import CondorletError

Progress = Callable[[int, int], None]
"""Is told how many jobs have been played so far, and how many are to be, over all the trials."""

_WORTH_A_PROCESS = 500
"""With fewer jobs than this, a trial is over before another interpreter has started."""


def play_all(trials: Sequence[Trial], progress: Progress, workers: int | None = None) -> list[PolicyCost]:
    if workers is None:
        is_long = max(len(trial.jobs) for trial in trials) >= _WORTH_A_PROCESS
        workers = _cores() if is_long else 1

    played, total, lock = [0] * len(trials), sum(len(trial.jobs) for trial in trials), threading.Lock()

    def report(index: int, ended: int) -> None:
        with lock:
            played[index] = ended
            progress(sum(played), total)

    if min(workers, len(trials)) == 1:
        return [play(trial, partial(report, index)) for index, trial in enumerate(trials)]
    processes: list[subprocess.Popen[bytes]] = []
    is_over = threading.Event()

    def in_a_process(index: int) -> PolicyCost:
        with lock:
            if is_over.is_set():
                raise CancelledError
            processes.append(process := _start())
        with process:
            return _converse(process, trials[index], partial(report, index))

    with ThreadPoolExecutor(workers) as threads:
        try:
            futures = [threads.submit(in_a_process, index) for index in range(len(trials))]
            for future in as_completed(futures):
                future.result()
            return [future.result() for future in futures]
        finally:
            with lock:
                is_over.set()
                for process in processes:
                    process.kill()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _start() -> subprocess.Popen[bytes]:
    environ = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    # In a session of its own, Ctrl-C reaches only the caller. If that is killed, the next report ends it.
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=environ,
        start_new_session=True,
    )


def _converse(process: subprocess.Popen[bytes], trial: Trial, report: Callable[[int], None]) -> PolicyCost:
    assert process.stdin and process.stdout
    try:
        with process.stdin:
            pickle.dump(trial, process.stdin)
        while isinstance(answer := pickle.load(process.stdout), int):
            report(answer)
    except (EOFError, BrokenPipeError, pickle.UnpicklingError):
        raise CondorletError(
            f"The replay of {trial.name} ended early, with status {process.wait()}."
        ) from None
    if not isinstance(answer, PolicyCost):
        raise answer
    return answer


def serve() -> None:
    """A worker's whole life: a trial comes in, and its progress and its cost or its error go out."""

    def say(message: object) -> None:
        pickle.dump(message, sys.stdout.buffer)
        sys.stdout.flush()

    gc.set_threshold(100_000)  # as in a command
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        say(play(pickle.load(sys.stdin.buffer), say))
    except CondorletError as error:
        say(error)
