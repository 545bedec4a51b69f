"""What a change to the schedd's state asks of the world: rows to write, daemons to wake, timers to move."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from condorlet.classad import ClassAd
from condorlet.proto.internal.spool_pb2 import OutboxItem
from condorlet.proto.schedd_pb2 import JobEvent
from condorlet.schedd.job import Claim, Cluster, Job


class OutboxRow(NamedTuple):
    shadow: str
    job: int | None
    """The job whose output it tells of, if any."""
    item: OutboxItem


@dataclass
class Changes:
    """The rows that one commit writes."""

    counters: dict[str, int] = field(default_factory=dict)
    reserved: list[tuple[int, str]] = field(default_factory=list)
    """Cluster ids given out, each with the name of who asked."""
    clusters: list[Cluster] = field(default_factory=list)
    matched: list[Cluster] = field(default_factory=list)
    """Clusters that have had their first match, which their ad notes."""
    epochs: list[tuple[int, ClassAd]] = field(default_factory=list)
    jobs: dict[int, Job] = field(default_factory=dict)
    staged: list[Job] = field(default_factory=list)
    """Jobs of a submit that may still be under way. They count only once their cluster is stored."""
    abandoned: list[int] = field(default_factory=list)
    """Clusters whose staged jobs are to be thrown away."""
    waiting: list[Job] = field(default_factory=list)
    dropped: list[Job] = field(default_factory=list)
    """Waiting jobs that will never enter the queue."""
    left: list[Job] = field(default_factory=list)
    events: list[tuple[int, JobEvent]] = field(default_factory=list)
    announced: list[Job] = field(default_factory=list)
    """Jobs whose submit events are among the log entries. Those are not stored: QDate says it all."""
    unannounced: dict[int, int | None] = field(default_factory=dict)
    """For a cluster, the first proc whose submit event is still to be logged; None if none is left."""
    log_entries: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The text to append, by the path of the user log or by the key of a spooled one."""
    shadow_logs: list[OutboxRow] = field(default_factory=list)
    outputs: dict[int, OutboxRow] = field(default_factory=dict)
    """For the shadows' outboxes: by job, word of its latest output."""
    delivered: list[int] = field(default_factory=list)
    undelivered: list[int] = field(default_factory=list)
    """The positions of the items that shadows have delivered, and of those that they have failed to."""
    offered_again: dict[int, bool] = field(default_factory=dict)
    """By job: True to offer its failed items again, and False to delete all of its items."""
    claims: dict[str, Claim | None] = field(default_factory=dict)
    """The claims that have changed, by id. None stands for one that has ended."""
    dag_reports: list[tuple[int, int, str, bytes]] = field(default_factory=list)


@dataclass
class Effects:
    """All that follows from one transaction. None of it may be acted on before `changes` are stored."""

    changes: Changes = field(default_factory=Changes)
    wake_nodes: set[str] = field(default_factory=set)
    """The nodes that have new orders."""
    wake_negotiator: bool = False
    """A new match may have become possible."""
    wake_own_startd: bool = False
    """A job of the scheduler or local universe may be able to start."""
    node_deadlines: dict[str, float] = field(default_factory=dict)
    """For each node that was dealt with, when its silence would next mean something, on that node's clock."""
    next_policy_check: float = math.inf
    """In pool time: when the policy of some job must next be evaluated, or a wait for matches ends."""
    avoidance_ends: float = math.inf
    """In liveness time: when the negotiator may next try a node that it has been told to avoid."""
    has_backlog: bool = False
    """There is work left that needs a further commit soon."""


class Transaction:
    """Gathers the effects of the changes that will share the next commit."""

    __slots__ = ("effects",)

    def __init__(self) -> None:
        self.effects = Effects()

    def finish(self) -> Effects:
        """Hand over the effects, and begin the next transaction."""
        effects, self.effects = self.effects, Effects()
        return effects
