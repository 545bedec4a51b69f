"""Particular accidents on the network, each of which once stalled or misled a daemon."""

from condorlet.model.outcomes import Exit, Runs
from condorlet.proto.claims_pb2 import SyncReply
from support.simulated import Simulated


def repeat_syncs_and_lose_one_reply(pool, is_lost):
    """Every Sync arrives twice, and the first reply that `is_lost` picks out never does."""
    lost = []

    def delays(message):
        if message.method != "sync":
            return [0.001]
        if not message.is_reply:
            return [0.001, 0.005]
        if not lost and any(is_lost(SyncReply.FromString(data)) for _, data in message.parts):
            lost.append(message)
            return []
        return [0.001]

    pool.simulation.network.delays = delays
    return lost


def test_the_answer_to_a_repeated_sync_does_not_stand_in_for_a_lost_order():
    with Simulated() as pool:
        lost = repeat_syncs_and_lose_one_reply(pool, lambda reply: reply.start)
        job = pool.submit("", Exit(0))
        pool.pause(30)
        assert lost
        assert pool.values(job, "JobStatus") == [4]


def test_the_answer_to_a_repeated_sync_does_not_stand_in_for_a_lost_edit():
    with Simulated("PREEMPT = TARGET.Leave =?= true\nSTART = TARGET.Leave =!= true") as pool:
        job = pool.submit("", Runs(hours=1))
        lost = repeat_syncs_and_lose_one_reply(pool, lambda reply: reply.refresh)
        pool.edit(job, Leave="true")
        pool.pause(30)
        assert lost
        assert pool.values(job, "JobStatus", "NumVacates") == [1, 1]
