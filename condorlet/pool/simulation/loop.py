"""Virtual time, and the processes that run on it.

Each process is an event loop of its own, so a task or a timer plainly belongs to one, and dies with it.
One scheduler runs them all, a callback at a time, and moves time on only when none is ready.
"""

from __future__ import annotations

import asyncio
import contextvars
import heapq
import itertools
import logging
import math
import sys
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

log = logging.getLogger(__name__)

T = TypeVar("T")
_Condition = Callable[[], object]

_MOST_CANCELS = 20
"""A dead process's task that outlasts this many cancels is left to the garbage collector."""


@dataclass(slots=True, eq=False)
class _Handle:
    """Stands in for asyncio's Handle and TimerHandle."""

    process: Process
    due: float
    callback: Callable[..., object] | None
    arguments: tuple[Any, ...]
    context: contextvars.Context | None

    def cancel(self) -> None:
        self.callback, self.arguments = None, ()

    def when(self) -> float:
        return self.due


class Scheduler:
    def __init__(self) -> None:
        self.time = 0.0
        self.context = contextvars.Context()
        """What the processes see of context variables: never those of whoever drives them."""
        self.ready: deque[_Handle] = deque()
        self.dying: list[Process] = []
        self._timers: list[tuple[float, int, _Handle]] = []
        self._order = itertools.count()
        self._sweep_at = 64
        self._running = False

    def spawn(self, name: str, records: list[logging.LogRecord]) -> Process:
        return Process(self, name, records)  # type: ignore[abstract]

    def later(self, call: _Handle) -> _Handle:
        if call.process.alive and call.due < math.inf:
            timers = self._timers
            if len(timers) >= self._sweep_at:
                # A jump cancels timers far faster than liveness time reaches them.
                timers[:] = [entry for entry in timers if entry[2].callback is not None]
                heapq.heapify(timers)
                self._sweep_at = 2 * len(timers) + 64
            heapq.heappush(timers, (call.due, next(self._order), call))
        return call

    def run(self, seconds: float = math.inf, until: _Condition | None = None, *, eager: bool = True) -> None:
        """Let that much time pass, or stop once `until` holds: at once, or else before time would move."""
        if self._running:
            raise RuntimeError("A simulated pool can be driven by only one caller at a time.")
        # The processes take the place of any other event loop.
        outer, hooks = asyncio._get_running_loop(), sys.get_asyncgen_hooks()
        task = asyncio.current_task(outer) if outer else None
        if outer and task:
            asyncio._leave_task(outer, task)
        sys.set_asyncgen_hooks(None, None)
        self._running = True
        try:
            self._run(self.time + seconds, until, until if eager else None)
        finally:
            self._running = False
            sys.set_asyncgen_hooks(*hooks)
            asyncio._set_running_loop(outer)
            if outer and task:
                asyncio._enter_task(outer, task)

    def _run(self, end: float, until: _Condition | None, stop_now: _Condition | None) -> None:
        ready, dying, current = self.ready, self.dying, None
        while True:
            if dying:
                self._unwind(current := dying.pop(0))
            elif stop_now and stop_now():
                return
            elif ready:
                call = ready.popleft()
                if call.process is not current:
                    asyncio._set_running_loop(current := call.process)
                self._run_call(call)
            elif (until and until()) or not self._move_on(end):
                return

    def call_in(self, process: Process, function: Callable[..., T], *arguments: object) -> T:
        """Call a function as that process, now. Only while the scheduler does not `run`."""
        outer = asyncio._get_running_loop()
        asyncio._set_running_loop(process)
        try:
            return process.context.run(function, *arguments)
        finally:
            asyncio._set_running_loop(outer)

    def _move_on(self, end: float) -> bool:
        """Go to the next timer's moment. False if there is none by the `end`."""
        timers = self._timers
        while timers and (timers[0][2].callback is None or not timers[0][2].process.alive):
            heapq.heappop(timers)
        if not timers or timers[0][0] > end:
            if end == math.inf:
                raise RuntimeError("The simulation waits for something that can never happen.")
            self.time = end
            return False
        self.time = max(self.time, timers[0][0])
        while timers and timers[0][0] <= self.time:
            if (call := heapq.heappop(timers)[2]).process.alive:
                self.ready.append(call)
        return True

    def _run_call(self, call: _Handle) -> None:
        # Only tasks and futures pass a context. They alone go on in a dead process, to unwind.
        if call.callback is None or not (call.process.alive or call.context is not None):
            return
        try:
            context = call.process.context if call.context is None else call.context
            context.run(call.callback, *call.arguments)
        except (Exception, asyncio.CancelledError) as error:
            call.process.call_exception_handler({"message": "a callback failed", "exception": error})

    def _unwind(self, process: Process) -> None:
        """Unwind a dead process's tasks now, since no seed decides when the garbage collector would."""
        asyncio._set_running_loop(process)
        for _ in range(_MOST_CANCELS):
            for task in list(process.tasks):
                task.cancel()
            while own := [call for call in self.ready if call.process is process]:
                others = [call for call in self.ready if call.process is not process]
                self.ready.clear()
                self.ready.extend(others)
                for call in own:
                    self._run_call(call)
            if not process.tasks:
                return


class Process(asyncio.AbstractEventLoop):
    """An event loop with tasks and timers only: it has no sockets, threads or signals."""

    def __init__(self, scheduler: Scheduler, name: str, records: list[logging.LogRecord]) -> None:
        self.name = name
        self.records = records
        """Where the warnings and errors that it logs are kept."""
        self.context = scheduler.context.copy()
        self.alive = True
        self.tasks: dict[asyncio.Future[Any], None] = {}
        self._scheduler = scheduler

    def kill(self) -> None:
        """End the process: none of its timers fires and none of its tasks goes on. It may kill itself."""
        if self.alive:
            self.alive = False
            self._scheduler.dying.append(self)

    def time(self) -> float:
        return self._scheduler.time

    def call_soon(  # type: ignore[override]
        self, callback: Any, *args: Any, context: Any = None
    ) -> Any:
        call = _Handle(self, 0.0, callback, args, context)
        self._scheduler.ready.append(call)
        return call

    def call_later(  # type: ignore[override]
        self, delay: float, callback: Any, *args: Any, context: Any = None
    ) -> Any:
        return self._scheduler.later(_Handle(self, self._scheduler.time + delay, callback, args, context))

    def call_at(  # type: ignore[override]
        self, when: float, callback: Any, *args: Any, context: Any = None
    ) -> Any:
        return self._scheduler.later(_Handle(self, when, callback, args, context))

    def create_future(self) -> asyncio.Future[Any]:
        return asyncio.Future(loop=self)

    def create_task(self, coro: Any, *, name: str | None = None, **_: Any) -> asyncio.Task[Any]:
        context = self.context
        task = asyncio.Task(coro, loop=self, name=name, context=context)
        self.tasks[task] = None
        task.add_done_callback(self._task_ended, context=context)
        if not self.alive:
            task.cancel()
        return task

    def _task_ended(self, task: asyncio.Future[Any]) -> None:
        del self.tasks[task]
        # What interrupts the caller, as pytest's timeout does, must not end in a task. `exception()` would
        # silence asyncio's report of an error that nobody awaits.
        error = task._exception
        if error is not None and not isinstance(error, Exception | KeyboardInterrupt | SystemExit):
            raise error

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        if self.alive:
            log.error("%s: %s", self.name, context["message"], exc_info=context.get("exception"))

    def get_debug(self) -> bool:
        return False

    def is_running(self) -> bool:
        return True

    def is_closed(self) -> bool:
        return False


class _LogCapture(logging.Handler):
    """Keeps what a simulated process logs, which would otherwise land on stderr."""

    def emit(self, record: logging.LogRecord) -> None:
        process = asyncio._get_running_loop()
        if isinstance(process, Process):
            if process.alive:
                record.processName = process.name
                process.records.append(record)
        elif logging.lastResort and not logging.getLogger().handlers:
            logging.lastResort.handle(record)


logging.getLogger("condorlet").addHandler(_LogCapture(logging.WARNING))
