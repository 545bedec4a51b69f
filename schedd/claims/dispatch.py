"""Claims, the nodes that they are on, and the orders for those nodes. proto/claims.proto has the protocol.

`now` is pool time. `alive` is liveness time, which each node's clock tells as it concerns that node.
"""

import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from condorlet.classad import ClassAd, decode, encode, symmetric_match
from condorlet.lang.codes import means_hold
from condorlet.model.job_terms import SHADOW_NODE, is_spooled, limits_of, requests
from condorlet.model.resources import resource_names
from condorlet.proto import claims_pb2, schedd_pb2
from condorlet.proto.claims_pb2 import Report, SyncReply, SyncRequest
from condorlet.runtime.clock import NodeClocks
from condorlet.schedd.claims.attempts import Attempts
from condorlet.schedd.claims.avoidance import Avoidance
from condorlet.schedd.effects import Transaction
from condorlet.schedd.job import Attempt, Claim, Job, JobFaultGuard
from condorlet.schedd.queue.job_queue import JobQueue
from condorlet.schedd.queue.start_times import Throttle

OWN_NODE = "schedd"
"""The startd that runs jobs beside the schedd. The negotiator is never told of its claims."""
ANSWER_WITHIN = 10.0
"""Seconds that a match waits for its startd to call."""
SILENCE = 15.0
"""Seconds without a call after which a node's jobs count as disconnected."""
LEASE_MARGIN = 5.0
"""Seconds allowed for a startd to finish killing a job whose lease has run out."""
_DEFAULT_LEASE, _LONGEST_LEASE = 2400.0, 2.0**31
_SHORTEST_SPOOLED_LEASE = 20.0
"""condor_submit's minimum. A node's shortest lease is how long its startd may stall, for all its jobs."""
_SORT_FOR_REUSE = 200
"""How many idle jobs, the newest first, to put into autoclusters before claims are reused."""
_REPLY_BYTES = 4 << 20


def is_local_node(name: str) -> bool:
    """Whether it is the startd beside the schedd, or a shadow's. Neither is one of the pool's nodes."""
    return name == OWN_NODE or name.startswith(SHADOW_NODE)


@dataclass(slots=True, eq=False)
class Node:
    name: str
    address: str
    heard: float
    claims: dict[str, Claim] = field(default_factory=dict)
    edited: dict[int, float] = field(default_factory=dict)
    """Attempts whose ads it must be sent again, each with the first request whose reply had the new one."""

    def attempts(self) -> list[tuple[Claim, Job, Attempt]]:
        return [(c, c.job, c.job.attempt) for c in self.claims.values() if c.job and c.job.attempt]

    def next_deadline(self) -> float:
        """When, on the node's clock, its silence would next mean something."""
        deadlines, patience = [], math.inf
        for claim in self.claims.values():
            if claim.job is None:
                deadlines.append(claim.matched + ANSWER_WITHIN)
            elif attempt := claim.job.attempt:
                if attempt.lease + LEASE_MARGIN < patience:
                    patience = attempt.lease + LEASE_MARGIN
                if patience > SILENCE and attempt.number and not attempt.disconnected:
                    patience = SILENCE
        return min([self.heard + patience, *deadlines])


class Dispatcher:
    """`nonce` is that of this start of the schedd, and `attempt_ids` counts on from it."""

    def __init__(
        self,
        transaction: Transaction,
        queue: JobQueue,
        attempts: Attempts,
        max_running: int,
        clocks: NodeClocks,
        nonce: int,
        attempt_ids: Iterator[int],
    ) -> None:
        self._nonce = nonce
        self._attempt_ids = attempt_ids
        self.attempts = attempts
        self.max_running = max_running
        self.nodes: dict[str, Node] = {}
        self.running: dict[int, Job] = {}
        """The jobs that have attempts, by the attempt's id."""
        self.avoidance = Avoidance()
        self.throttle = Throttle()
        self._claims: dict[str, Claim] = {}
        self._unreported: dict[str, Claim | None] = {}
        """The claims that are new since the negotiator last asked; None for one that has ended."""
        self._transaction = transaction
        self._queue = queue
        self._clocks = clocks

    def restore(self, job: Job, attempt: Attempt, claim: Claim, own_address: str) -> None:
        """Take in a stored attempt. The schedd's own startd is now at `own_address`."""
        node = self._node(attempt.node, own_address if attempt.node == OWN_NODE else attempt.address)
        claim.job = self.running[attempt.id] = job
        node.claims[attempt.claim] = claim
        if not is_local_node(node.name):
            self._claims[attempt.claim] = claim
        node.edited[attempt.id] = math.inf
        self._wake(node.name)

    def report_claims(self, *, update: bool) -> Mapping[str, Claim | None]:
        """All claims, or in an `update` the changes. From now on the negotiator is told when these end."""
        claims, self._unreported = self._unreported if update else self._claims, {}
        for claim in filter(None, claims.values()):
            claim.seen = True
        return claims

    def ask_for_matches(self) -> None:
        self._transaction.effects.wake_negotiator = True

    def stop_avoiding(self, alive: float, now: float) -> None:
        """Let the negotiator try again wherever the time to avoid a node is over."""
        self._transaction.effects.wake_negotiator |= self.avoidance.expire(alive, now)

    def end_pause(self, now: float) -> None:
        """Start jobs again, if the pause since the last start is over."""
        if self.throttle.expire(now):
            self._transaction.effects.wake_negotiator = self._transaction.effects.wake_own_startd = True

    def pool_claims(self) -> Mapping[str, Claim]:
        """The claims on the pool's nodes, by id, without those of the schedd's own startd."""
        return self._claims

    def room(self) -> int:
        """How many more claims MAX_JOBS_RUNNING allows; none during a pause between starts."""
        return 0 if self.throttle.is_paused else max(self.max_running - len(self._claims), 0)

    def retire(self, ids: Iterable[str]) -> None:
        """Have these claims end with their present jobs."""
        for claim in filter(None, map(self._claims.get, ids)):
            claim.retiring = True

    def match(self, request: schedd_pb2.MatchRequest) -> None:
        self.retire(id for match in request.matches for id in match.claim.preempts)
        for match in request.matches[: self.room()]:
            autocluster = self._queue.idle.autoclusters.get(match.autocluster)
            if autocluster is None or autocluster.size <= autocluster.promised:
                self.ask_for_matches()
                continue
            node = self._node(match.claim.node, match.address)
            autocluster.promised += 1
            matched = self._clocks[node.name].now()
            id, claim = match.claim.id, Claim(_copy(match.claim), autocluster, matched, seen=False)
            node.claims[id] = self._claims[id] = self._unreported[id] = claim
            self._wake(node.name)

    def start_here(self, job: Job, request: SyncRequest) -> None:
        """Give the job to the schedd's own startd or a shadow's, whose request is about to be answered."""
        node, id = self._node(request.node, request.address), self._new_attempt_id()
        terms = schedd_pb2.Claim(id=f"own.{id}", node=node.name, slot=f"slot1@{OWN_NODE}")
        where = (terms.id, node.name, node.address, request.incarnation)
        self._queue.begin_attempt(job, Attempt(id, *where, 0, _lease(job.ad), reused=False))
        node.claims[terms.id] = self._transaction.effects.changes.claims[terms.id] = Claim(
            terms, job=job, retiring=True
        )
        self.running[id] = job

    def edited(self, attempt: Attempt) -> None:
        self.nodes[attempt.node].edited[attempt.id] = math.inf
        self._wake(attempt.node)

    def sync(
        self,
        request: SyncRequest,
        now: float,
        alive: float,
        time_is_up: Callable[[], bool],
        on_chirp: Callable[[Job, Report], None],
    ) -> SyncReply:
        """Take in a node's reports, and give it its orders. The request must be that node's latest."""
        node = self._node(request.node, request.address)
        node.heard = self._clocks[node.name].now()
        self._transaction.effects.wake_negotiator |= self.avoidance.heard_from(node.name)
        self._reconnect(node, request, now)
        for report in request.reports:
            if (job := self.running.get(report.attempt)) is not None:
                with JobFaultGuard(job):
                    self._take(node, job, report, now, alive, on_chirp)
        held = dict.fromkeys(request.attempts[:])
        self._close_missing(node, held, now)
        # Policy has its say on the jobs that just came back before any of them can be started again.
        self._queue.evaluate(now, time_is_up, fresh_only=True)
        sorted_so_far = itertools.count()
        self._queue.idle.sort(lambda: next(sorted_so_far) > _SORT_FOR_REUSE or time_is_up())
        self._fill(node, request, now)
        return self._orders(node, request, held)

    def disconnect_all(self, reason: str, now: float) -> None:
        for node in self.nodes.values():
            for _, job, attempt in node.attempts():
                self.attempts.disconnected(job, attempt, reason, now)

    def nodes_gone(self, names: Iterable[str], now: float) -> None:
        for node in [self.nodes[name] for name in names if name in self.nodes]:
            for claim in list(node.claims.values()):
                self._lose(node, claim, f"{node.name} is no longer in the pool", now)

    def give_up(self, attempt: Attempt, reason: str, now: float) -> None:
        """Stop waiting for the attempt of a job that is not to run again. Its startd is told to kill it."""
        node = self.nodes[attempt.node]
        self._lose(node, node.claims[attempt.claim], reason, now)
        self._wake(node.name)

    def unreachable(self, name: str, alive: float) -> None:
        """Give up the node's matches. That is safe, since no order for them has been sent."""
        if node := self.nodes.get(name):
            for claim in [claim for claim in node.claims.values() if claim.job is None]:
                self._end(node, claim)
                self.avoidance.unreachable(name, alive)

    def check_silence(self, name: str, now: float, alive: float) -> None:
        node = self._node(name, self.nodes[name].address)
        time = self._clocks[name].now()
        if any(c.job is None and time >= c.matched + ANSWER_WITHIN for c in node.claims.values()):
            self.unreachable(name, alive)
        for claim, job, attempt in node.attempts():
            if time >= node.heard + attempt.lease + LEASE_MARGIN:
                reason = f"Job disconnected too long: JobLeaseDuration ({attempt.lease:.0f} seconds) expired"
                self._lose(node, claim, reason, now)
            elif time >= node.heard + SILENCE:
                reason = f"{name} has not been heard from for {SILENCE:.0f} seconds"
                self.attempts.disconnected(job, attempt, reason, now)

    def _node(self, name: str, address: str) -> Node:
        if name not in self.nodes:
            self.nodes[name] = Node(name, address, self._clocks[name].now())
        node = self.nodes[name]
        node.address = address
        self._transaction.effects.node_deadlines[name] = math.inf  # worked out when the transaction ends
        return node

    def _wake(self, node: str) -> None:
        self._transaction.effects.wake_nodes.add(node)

    def _reconnect(self, node: Node, request: SyncRequest, now: float) -> None:
        for claim, job, attempt in node.attempts():
            if attempt.incarnation < request.incarnation:
                self._lose(
                    node, claim, f"The startd on {node.name} restarted, and the job did not survive", now
                )
            elif attempt.disconnected:
                self.attempts.reconnected(job, attempt, now)

    def _take(
        self,
        node: Node,
        job: Job,
        report: Report,
        now: float,
        alive: float,
        on_chirp: Callable[[Job, Report], None],
    ) -> None:
        attempt = job.attempt
        if not attempt or attempt.node != node.name or report.index <= attempt.reports:
            return
        # A restored queue lacks the reports since its backup. Of a job that had started, it can do without.
        if report.index > attempt.reports + 1 and not attempt.executing:
            return
        claim = node.claims[attempt.claim]
        if report.accepted.slot_ad.json:
            claim.slot_text = report.accepted.slot_ad.json
            claim.slot = decode(claim.slot_text)
            claim.misfits.clear()
            self._transaction.effects.changes.claims[claim.terms.id] = claim
        self.attempts.reported(job, attempt, report, claim.slot or ClassAd())
        if report.HasField("chirp"):
            on_chirp(job, report)
            if not report.chirp.delayed:
                node.edited[attempt.id] = math.inf
        if job.attempt is None:
            del self.running[attempt.id]
            claim.job, claim.requested = None, attempt.requested
            is_refused, failure = report.HasField("refused"), report.ended.failed
            if is_faulty := not means_hold(failure.code, failure.subcode):
                self.avoidance.failed(node.name, attempt.autocluster, job, alive)
            elif is_refused and not attempt.reused and attempt.stop is None:
                self.avoidance.refused(node.name, attempt.autocluster, alive, now)
            if is_refused or is_faulty or report.ended.claim_closed:
                self._end(node, claim)

    def _close_missing(self, node: Node, held: Collection[int], now: float) -> None:
        """Close the attempts that the startd lacks. One that is wanted and never began is ordered again."""
        for claim, _, attempt in node.attempts():
            if attempt.id not in held and (attempt.reports or attempt.stop is not None):
                self._lose(node, claim, f"{node.name} no longer has the job", now)

    def _fill(self, node: Node, request: SyncRequest, now: float) -> None:
        """Give each claim that has no job its next one, or else end it."""
        vacant = [claim for claim in node.claims.values() if claim.job is None]
        for claim in vacant:
            matched = claim.autocluster
            if matched is not None:
                job = None if self.throttle.is_paused else matched.first(self._queue.jobs)
                matched.promised -= 1
                claim.autocluster = None
            else:
                job = self._next_job(claim, now) if claim.terms.id in request.claims else None
            if job is None or job.autocluster is None:
                self._end(node, claim)
                continue
            id = self._new_attempt_id()
            where = (claim.terms.id, node.name, node.address, request.incarnation)
            attempt = Attempt(id, *where, job.autocluster.id, _lease(job.ad), reused=matched is None)
            self._queue.begin_attempt(job, attempt)
            self.attempts.prepare(job, now)
            claim.job = self.running[id] = job
            if matched is not None:
                self.throttle.started(self._queue.policy.starts, job.ad, None, now)
                self._transaction.effects.changes.claims[claim.terms.id] = claim

    def _new_attempt_id(self) -> int:
        return next(id for id in self._attempt_ids if id not in self.running)

    def _next_job(self, claim: Claim, now: float) -> Job | None:
        """The submitter's most urgent job that matches the slot, provided that the slot is right for it.

        Its requests are evaluated afresh. If it would be carved a slot of another size, the claim ends,
        and the negotiator places the job.
        """
        if claim.retiring or claim.slot is None:
            return None
        for autocluster, job in self._queue.idle.in_order(claim.terms.submitter, claim.misfits):
            if symmetric_match(job.ad, claim.slot, now):
                return job if _takes_the_same(job.ad, claim, claim.slot, now) else None
            claim.misfits.add(autocluster.id)
        return None

    def _orders(self, node: Node, request: SyncRequest, held: Collection[int]) -> SyncReply:
        reply, size = SyncReply(schedd_nonce=self._nonce), 0
        for name in request.claims[:]:
            if name not in node.claims:
                reply.release.append(name)
        for id in held:
            if id not in self.running:
                reply.stop.add(attempt=id, hard=True)
        if node.edited:
            node.edited = {
                id: at for id, at in node.edited.items() if id in self.running and at > request.answered
            }
        clusters: set[int] | None = None
        for claim, job, attempt in node.attempts():
            if attempt.id in held:
                if attempt.stop is not None:
                    reply.stop.add(attempt=attempt.id, hard=attempt.hard)
                if attempt.suspended:
                    reply.suspend.append(attempt.id)
                if size > _REPLY_BYTES:
                    reply.more |= attempt.id in node.edited
                elif attempt.id in node.edited or attempt.deferred:
                    node.edited[attempt.id] = min(node.edited.get(attempt.id, math.inf), request.sequence)
                    reply.refresh.add(attempt=attempt.id).ad.json = text = encode(job.ad)
                    size += len(text)
            elif size > _REPLY_BYTES:
                reply.more = True
            elif not attempt.reports:
                start = reply.start.add(
                    attempt=attempt.id, job=job.id, claim=attempt.claim, lease=attempt.lease
                )
                start.ad.json = text = encode(job.ad)
                size += len(text)
                if not attempt.reused:
                    start.new_claim.CopyFrom(_new_claim(claim.terms))
                if clusters is None:
                    clusters = set(request.known_clusters[:] if request.schedd_nonce == self._nonce else ())
                if job.cluster.id not in clusters:
                    clusters.add(job.cluster.id)
                    reply.clusters[job.cluster.id].json = job.cluster.text
                    size += len(job.cluster.text)
        return reply

    def _lose(self, node: Node, claim: Claim, reason: str, now: float) -> None:
        if claim.job is not None and (attempt := claim.job.attempt) is not None:
            del self.running[attempt.id]
            self.attempts.lost(claim.job, attempt, reason, now)
        self._end(node, claim)

    def _end(self, node: Node, claim: Claim) -> None:
        id = claim.terms.id
        del node.claims[id]
        self._transaction.effects.changes.claims[id] = None
        if self._claims.pop(id, None) is None:
            self._transaction.effects.wake_own_startd = True
            return
        if claim.seen:
            self._unreported[id] = None
        else:
            del self._unreported[id]
        if claim.autocluster is not None:
            claim.autocluster.promised -= 1
        # A job that turns idle later wakes the negotiator itself.
        self._transaction.effects.wake_negotiator |= claim.seen or bool(self._queue.idle.autoclusters)


def _lease(job: ClassAd) -> float:
    asked = job.number("JobLeaseDuration")
    least = _SHORTEST_SPOOLED_LEASE if is_spooled(job) else 0.0
    return min(max(asked, least), _LONGEST_LEASE) if asked > 0 else _DEFAULT_LEASE


def _takes_the_same(job: ClassAd, claim: Claim, slot: ClassAd, now: float) -> bool:
    """Whether the job would take from the node and the pool just what the claim holds."""
    if limits_of(job, slot, now) != dict(claim.terms.limits):
        return False
    return (
        not slot.boolean("DynamicSlot") or requests(job, slot, resource_names(slot), now) == claim.requested
    )


def _new_claim(terms: schedd_pb2.Claim) -> claims_pb2.NewClaim:
    return claims_pb2.NewClaim(
        slot=terms.slot,
        submitter=terms.submitter,
        group=terms.group,
        regrouped=terms.regrouped,
        foreseen=terms.foreseen,
        preempts=terms.preempts,
        cause=terms.cause,
    )


def _copy(terms: schedd_pb2.Claim) -> schedd_pb2.Claim:
    """A part of a message keeps the whole message alive."""
    return schedd_pb2.Claim.FromString(terms.SerializeToString())
