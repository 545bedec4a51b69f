"""What `condorlet replay` and `condorlet tune` share: their flags, and the progress of a long run."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from condorlet.commands.options.flags import Arguments, Flag

POOL = (
    Flag("n|odes", "<count>", "How many nodes the pool has; by default, enough for the busiest moment"),
    Flag("m|achines", "<file>", "The pool's machines, from condor_status -json or -long"),
    Flag(
        "f|ail-at", "<part>", "When a slot that is too small fails a job: from 0, at once, to 1, at its end"
    ),
)
JSON = Flag("j|son", "", "Print JSON")

_QUIET_AT_FIRST = 2.0
_LINE_EVERY = 15.0
"""Seconds between the lines of progress where there is no terminal to draw on."""


def history_of(arguments: Arguments, *, takes_policies: bool = False) -> str:
    """The first word. Where there are policies, their macros may follow it."""
    if not arguments.words:
        raise arguments.usage.error("name a history, such as the output of condor_history -json")
    history, *others = arguments.words
    if any("=" not in word or not takes_policies for word in others):
        policies = ", and put --policy before each policy" if takes_policies else ""
        raise arguments.usage.error(f"name one history (join several with cat){policies}")
    return history


def fail_at(arguments: Arguments) -> float:
    part = arguments.number("fail-at", minimum=0)
    if part is not None and part > 1:
        raise arguments.usage.error(f"--fail-at is a part of the run time, from 0 to 1, not {part:g}")
    return 1.0 if part is None else part


@contextlib.contextmanager
def progress() -> Iterator[Callable[[int, int], None]]:
    """A function to tell how many jobs have been played, out of how many. Only a long run shows that."""
    is_terminal, due, has_drawn = sys.stderr.isatty(), time.monotonic() + _QUIET_AT_FIRST, False

    def show(done: int, total: int) -> None:
        nonlocal due, has_drawn
        if (now := time.monotonic()) >= due:
            due, has_drawn = now + (0.1 if is_terminal else _LINE_EVERY), is_terminal
            line = f"Replaying: {100 * done // total}%, {done:,} of {total:,} jobs"
            print(
                f"\r{line}" if is_terminal else line,
                end="" if is_terminal else "\n",
                file=sys.stderr,
                flush=True,
            )

    try:
        yield show
    finally:
        if has_drawn:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
