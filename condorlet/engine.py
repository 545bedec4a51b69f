"""What the testing kit needs of a running pool, whether its daemons are Ray actors or a simulation."""

from typing import Protocol

from condorlet.steering import Steerable


class Engine(Steerable, Protocol):
    def now(self) -> float:
        """Pool time."""

    def pause(self, seconds: float) -> None:
        """Let time pass at its own pace, on both clocks. It may return sooner if a job has changed."""

    def kill(self, daemon: str) -> None:
        """End a daemon with no warning. Returns once it is back."""

    def add_node(self, config: str = "") -> str:
        """Start another node, with these settings of its own. Returns its name once it is advertised."""

    def lose_node(self, node: str) -> None:
        """End a node for good, with no warning. Returns once the schedd and the collector know of it."""

    def close(self) -> None: ...
