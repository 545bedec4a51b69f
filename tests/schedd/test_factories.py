"""What people are shown of a cluster whose jobs enter the queue bit by bit."""

from condorlet.commands.jobs.watching.remote import QueueWatch
from condorlet.commands.jobs.watching.state import ExitCondition, Jobs
from condorlet.commands.jobs.watching.view import summary
from condorlet.commands.output.batches import batch_table
from condorlet.model.outcomes import Exit
from support.schedd import job, with_schedd
from support.simulated import Simulated


async def done_idle_total(schedd):
    jobs = await schedd.queue()
    done, _, idle, total = batch_table(jobs, {1: len(jobs)})[1].split()[-5:-1]
    return done, idle, total, jobs[0]["JobMaterializeNextProcId"]


@with_schedd()
async def test_jobs_that_have_yet_to_enter_the_queue_are_not_done(schedd):
    await schedd.submit(job("max_materialize = 5", count=500))
    assert await done_idle_total(schedd) == ("_", "5", "500", 5)
    await schedd.run()
    await schedd.exit(0)
    await schedd.restart()
    assert await done_idle_total(schedd) == ("1", "5", "500", 6)


def test_watch_q_counts_them_in_its_total_and_does_not_take_the_cluster_for_done():
    with Simulated() as pool:
        pool.submit("max_materialize = 2\nleave_in_queue = true", Exit(0), count=500)
        QueueWatch(pool.client, "").catch_up(jobs := Jobs())
    assert str(summary(jobs.in_order(), percentages=False)) == "Total: 500 jobs; 2 completed"
    assert not ExitCondition.parse("all,done").holds(jobs.states())
