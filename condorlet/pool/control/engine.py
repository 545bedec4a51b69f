"""What the testing kit needs of a running pool, whether its daemons are Ray actors or a simulation."""

from collections.abc import Iterator, Mapping
from typing import Protocol

from condorlet.client.client import Client
from condorlet.proto.common_pb2 import Conditions


class Pacer(Protocol):
    """How an engine has its daemons keep up with pool time."""

    def apply(self, conditions: Conditions) -> None:
        """Give every daemon the conditions."""

    def rounds(self) -> Iterator[None]:
        """Have the daemons do all that is due, until they are at rest. Yields after each round of work."""

    def next_offset(self) -> float:
        """After `rounds`, the offset at which some daemon's next timer is due; infinity if there is none."""


class Engine(Protocol):
    client: Client

    @property
    def pacer(self) -> Pacer: ...

    def daemons(self) -> Mapping[str, str]:
        """The address of each daemon that is meant to be running, by name."""

    def conditions(self) -> Conditions: ...

    def remember(self, conditions: Conditions) -> None:
        """Store the conditions for `conditions`, and for any daemon that starts from now on."""

    def now(self) -> float:
        """Pool time."""

    def liveness_time(self) -> float:
        """Seconds on a clock that no jump moves."""

    def pause(self, seconds: float, *, if_quiet: float = 0) -> None:
        """Let time pass at its own pace, on both clocks. The call may return sooner if a job has changed.

        While no job has an event, it may go on for up to `if_quiet` seconds in all.
        """

    def kill(self, daemon: str) -> None:
        """End a daemon with no warning. Returns once the daemon is back."""

    def add_node(self, config: str = "") -> str:
        """Start another node, with these settings of its own. Returns its name once it is advertised."""

    def amend(self, node: str, config: str) -> None:
        """Add these lines, which start with the node's name, to what it reads when it next starts."""

    def lose_node(self, node: str) -> None:
        """End a node for good, with no warning. Returns once the schedd and the collector know of it."""

    def close(self) -> None: ...
