"""All that the schedd holds in memory, as it was loaded from the store and has been changed since."""

from dataclasses import dataclass

from condorlet.schedd.claims.dispatch import Dispatcher
from condorlet.schedd.effects import Effects, Transaction
from condorlet.schedd.queue.job_queue import JobQueue
from condorlet.schedd.userlog.writer import UserLogs


@dataclass(frozen=True)
class State:
    transaction: Transaction
    queue: JobQueue
    dispatcher: Dispatcher
    logs: UserLogs

    def finish(self) -> Effects:
        """End the transaction, and return all that follows from its changes."""
        effects = self.transaction.finish()
        for name in effects.node_deadlines:
            effects.node_deadlines[name] = self.dispatcher.nodes[name].next_deadline()
        effects.wake_own_startd &= bool(self.queue.idle.local)
        avoidance = self.dispatcher.avoidance
        effects.next_policy_check = min(
            self.queue.timers.earliest(), self.dispatcher.throttle.until, avoidance.next_pool_expiry()
        )
        effects.avoidance_ends = avoidance.next_expiry()
        effects.has_backlog = self.queue.is_behind
        return effects
