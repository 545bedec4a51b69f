"""Outcomes that a test's function gives. A node asks for each over a Unix socket, and a thread answers."""

import contextlib
import inspect
import os
import socket
import tempfile
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from condorlet.classad import ClassAd, decode, encode
from condorlet.errors import CondorletError, InputError
from condorlet.model import outcomes
from condorlet.model.outcomes import Asks, BadOutcome, Outcome
from condorlet.testing.ads import PlainAd

OutcomeFunction = Callable[[Mapping[str, Any], int, str], Outcome]
"""Is given a job's ad, the number of its attempt and its node's name."""
Outcomes = Iterable[Outcome] | OutcomeFunction

_LONGEST_FOLDER = 60
"""A socket's whole path has room for about 100 bytes."""


def is_function(given: object) -> bool:
    return callable(given) and not (isinstance(given, type | Iterable))


class OutcomeFunctions:
    """One pool's functions. The socket is in a folder that only this user can enter."""

    def __init__(self) -> None:
        self._functions: list[OutcomeFunction] = []
        self._failure: BaseException | None = None
        short = None if len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_FOLDER else "/tmp"
        self._folder = tempfile.TemporaryDirectory(prefix="condorlet-ask-", dir=short)
        self._path = os.path.join(self._folder.name, "socket")
        self._listener = socket.create_server(self._path, family=socket.AF_UNIX)
        self._is_closed = False
        self._thread = threading.Thread(target=self._serve, name="outcome functions", daemon=True)
        self._thread.start()

    def add(self, function: OutcomeFunction) -> Asks:
        try:
            inspect.signature(function).bind({}, 1, "")
        except (TypeError, ValueError):
            raise InputError(
                None, "A function of outcomes takes three arguments.", "Write: lambda job, attempt, node: ..."
            ) from None
        self._functions.append(function)
        return Asks(self._path, len(self._functions) - 1)

    def check(self) -> None:
        """Raise what a function has raised since the last call."""
        __tracebackhide__ = True
        if threading.current_thread() is self._thread:
            raise CondorletError("A function of outcomes cannot use the pool, which is waiting for it.")
        failure, self._failure = self._failure, None
        if failure:
            raise failure

    def close(self) -> None:
        self._is_closed = True
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as waker:
            waker.connect(self._path)
        self._folder.cleanup()

    def _serve(self) -> None:
        with self._listener:
            while not self._is_closed:
                node, _ = self._listener.accept()
                with node, contextlib.suppress(OSError, CondorletError), node.makefile("rb") as question:
                    if text := question.read():
                        node.sendall(encode(self._answer(decode(text.decode()))).encode())

    def _answer(self, question: ClassAd) -> ClassAd:
        answer = ClassAd()
        try:
            job = PlainAd(decode(question.string("Job")), question.number("Now"))
            function = self._functions[question.integer("Function")]
            outcome = function(job, question.integer("Attempt"), question.string("Node"))
            if not isinstance(outcome, Outcome):
                raise BadOutcome(
                    f"For job {job['ClusterId']}.{job['ProcId']} the function returned {outcome!r}. "
                    "It must return one outcome, such as Exit(0)."
                )
            outcomes.script(answer, [outcome])
        except BaseException as error:  # pytest.fail raises no Exception
            self._failure = self._failure or error
            answer["Failure"] = repr(error)
        return answer
