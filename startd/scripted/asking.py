"""Asks a test's function what an attempt does. `condorlet.testing.functions` answers."""

import socket

from condorlet.classad import ClassAd, decode, encode
from condorlet.model import outcomes
from condorlet.startd.launch.launcher import Launch

_PATIENCE = 60.0


def ask(asks: outcomes.Asks, launch: Launch, node: str, attempt: int) -> outcomes.Outcome:
    """Raises BadOutcome. It blocks the node, so that the pool cannot seem at rest meanwhile."""
    job = launch.job.flattened()
    job.update({f"{name}Provisioned": amount for name, amount in launch.slot.size.items()})
    question = ClassAd({"Function": asks.function, "Job": encode(job), "Attempt": attempt, "Node": node})
    question["Now"] = launch.clock.now()
    try:
        with socket.socket(socket.AF_UNIX) as test:
            test.settimeout(_PATIENCE)
            test.connect(asks.socket)
            test.sendall(encode(question).encode())
            test.shutdown(socket.SHUT_WR)
            with test.makefile("rb") as reply:
                answer = decode(reply.read().decode() or "{}")
    except OSError as error:
        raise outcomes.BadOutcome(f"The test's function of outcomes does not answer: {error}") from None
    if not outcomes.is_scripted(answer):
        raise outcomes.BadOutcome(f"The test's function of outcomes failed: {answer.string('Failure')}")
    return outcomes.script_of(answer)[0]
