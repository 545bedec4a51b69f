"""Each run of a job leaves an epoch: the job's ad as the run ended."""

from condorlet.model.query import jobs_in
from condorlet.proto.claims_pb2 import Interruption
from condorlet.proto.common_pb2 import Query
from condorlet.proto.schedd_pb2 import JobQuery, Selection
from support.schedd import job, with_schedd


async def epochs(schedd, names, **request):
    clusters = {}
    pages = [page async for page in schedd.schedd.history(JobQuery(epochs=True, **request))]
    return [[ad.get(name) for name in names.split()] for page in pages for ad in jobs_in(page, clusters)]


@with_schedd()
async def test_every_run_is_kept_as_it_ended_and_outlives_the_schedd(schedd):
    await schedd.submit(job("max_retries = 5"))
    await schedd.run()
    await schedd.exit(4)
    await schedd.run()
    await schedd.act("HOLD", 1)
    await schedd.end(evicted=Interruption())
    assert await epochs(schedd, "RunInstanceID") == [[1], [0]]
    await schedd.act("RELEASE", 1)
    await schedd.run()
    await schedd.exit(0)
    await schedd.restart()
    assert await epochs(
        schedd, "RunInstanceID JobStatus ExitCode VacateReasonCode HoldReason RemoteHost"
    ) == [
        [2, 2, 0, None, None, "slot1_1@node1"],
        [1, 2, 4, 1, None, "slot1_1@node1"],
        [0, 2, 4, None, None, "slot1_1@node1"],
    ]


@with_schedd()
async def test_on_exit_hold_adds_an_epoch_with_its_reason(schedd):
    await schedd.submit(job("on_exit_hold = true"))
    await schedd.run()
    await schedd.exit(1)
    assert await epochs(schedd, "RunInstanceID HoldReasonCode") == [[0, 3], [0, None]]


@with_schedd()
async def test_an_epoch_and_event_028_have_what_their_own_run_asked_for(schedd):
    growing = "request_memory = 200 * (NumJobStarts + 1)"
    await schedd.submit(job(growing, "max_retries = 1", "job_ad_information_attrs = RequestMemory"))
    for _ in range(2):
        await schedd.run()
        await schedd.exit(1)
    assert await epochs(schedd, "RequestMemory") == [[400], [200]]
    logged = [line.split()[-1] for line in schedd.read("job.log") if line.startswith("RequestMemory")]
    assert logged == ["200", "200", "200", "400", "400"]


@with_schedd()
async def test_epochs_are_selected_as_the_history_is(schedd):
    for _ in range(2):
        await schedd.submit(job(count=60))
    for _ in range(120):
        await schedd.run()
        await schedd.exit(0)
    everything = [[cluster, proc] for cluster in (1, 2) for proc in range(60)]
    assert await epochs(schedd, "ClusterId ProcId", forwards=True) == everything
    assert await epochs(schedd, "ClusterId ProcId") == everything[::-1]
    assert await epochs(schedd, "ProcId", selection=Selection(clusters=[1]), scan_limit=2) == [[59], [58]]
    assert await epochs(schedd, "ProcId", until="ProcId == 57") == [[59], [58]]
    assert await epochs(schedd, "ClusterId", query=Query(constraint="ProcId == 3")) == [[2], [1]]


@with_schedd("MAX_EPOCH_HISTORY_LOG = 3000\nMAX_EPOCH_HISTORY_ROTATIONS = 1")
async def test_a_job_that_restarts_for_ever_keeps_only_its_latest_epochs(schedd):
    await schedd.submit(job("on_exit_remove = false"))
    for _ in range(20):
        await schedd.run()
        await schedd.exit(0)
    kept = await epochs(schedd, "RunInstanceID")
    assert 3 <= len(kept) <= 7
    assert kept == [[19 - age] for age in range(len(kept))]


@with_schedd("CONDORLET_MAX_HISTORY_JOBS = 1")
async def test_epochs_go_when_their_cluster_leaves_the_history(schedd):
    for _ in range(2):
        await schedd.submit(job())
        await schedd.run()
        await schedd.exit(0)
    assert await epochs(schedd, "ClusterId") == [[2]]


@with_schedd("JOB_EPOCH_HISTORY =")
async def test_a_site_can_turn_epochs_off(schedd):
    await schedd.submit(job())
    await schedd.run()
    await schedd.exit(0)
    assert await epochs(schedd, "ClusterId") == []
