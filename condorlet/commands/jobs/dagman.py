"""condor_dagman: the manager of one DAG, which the schedd or a shadow starts as a scheduler universe job."""

import asyncio
import functools
import gc
import os
import signal
import time
from pathlib import Path

from condorlet.client.environment import pool_config
from condorlet.client.folder import NoPool, PoolFolder
from condorlet.client.retry import retry
from condorlet.client.shadow_folder import ShadowFolder
from condorlet.commands.options.flags import Usage
from condorlet.errors import CondorletError
from condorlet.proto import services

USAGE = Usage("condor_dagman", "<the arguments that condor_submit_dag writes>", [])


def main(argv: list[str]) -> int:
    # It hears of its removal from the schedd. The signal for that must only not end it.
    signal.signal(signal.SIGUSR1, lambda _number, _frame: None)
    if not (ad := os.environ.get("_CONDOR_JOB_AD")):
        USAGE.parse([word for word in argv if word.lstrip("-") in ("h", "help")])
        raise CondorletError(
            "condor_dagman runs only as a job.\n  Queue it with: condor_submit_dag <dag-file>"
        )
    gc.set_threshold(10_000)
    if shadow := ShadowFolder.around(Path(ad)):
        return asyncio.run(_run_in_shadow(shadow, Path(ad).read_bytes(), argv))
    return asyncio.run(_run(_own_pool(Path(ad)), Path(ad).read_bytes(), argv))


def _own_pool(job_ad: Path) -> PoolFolder:
    """The pool that runs this manager. Its nodes and scripts go there, whatever was selected."""
    running = next(
        (f for f in map(PoolFolder, job_ad.parents) if f.state_of("schedd") in job_ad.parents), None
    )
    if running is None:
        return PoolFolder.locate(os.environ)
    if os.path.realpath(os.environ.get("CONDOR_CONFIG", "")) != os.path.realpath(running.config):
        os.environ["CONDOR_CONFIG"] = str(running.config)
    return running


async def _run(folder: PoolFolder, job_ad: bytes, argv: list[str]) -> int:
    from condorlet.client.client import owner_credentials
    from condorlet.dagman.manager import ManagerContext
    from condorlet.dagman.program import manage
    from condorlet.dagman.schedd_calls import own_job
    from condorlet.runtime.rpc.peers import GrpcNetwork

    # A pool that resumes its queue starts its managers before it has written its addresses.
    endpoints = retry(folder.endpoints, NoPool, may_retry=folder.is_running, pause=lambda: time.sleep(0.05))
    addresses, network = endpoints.addresses, GrpcNetwork(lambda _: owner_credentials(folder, endpoints))
    try:
        schedd = network.connect(services.Schedd, addresses["schedd"])
        node_jobs = network.connect(services.NodeJobs, addresses["schedd"])
        job = await own_job(schedd, job_ad)
        return await manage(job, argv, ManagerContext(schedd, node_jobs, pool_config, os.environ))
    finally:
        await network.close()


async def _run_in_shadow(shadow: ShadowFolder, job_ad: bytes, argv: list[str]) -> int:
    """Run with the shadow's token. The job's paths come from its record, and not from the head."""
    from condorlet.client.remote import Unreachable
    from condorlet.client.routes import client_of_login
    from condorlet.client.spooling.records import Records
    from condorlet.dagman.manager import ManagerContext
    from condorlet.dagman.program import manage
    from condorlet.dagman.schedd_calls import own_job
    from condorlet.dagman.spooler import NodeSpooler
    from condorlet.runtime.rpc.peers import GrpcNetwork

    connect = functools.partial(client_of_login, shadow.path)
    client = retry(connect, Unreachable, may_retry=lambda: True, pause=lambda: time.sleep(1))
    session = client.session
    assert session
    async with GrpcNetwork(lambda _: session.credentials) as network:
        address = session.head.daemons()["schedd"]
        schedd, node_jobs = (
            network.connect(services.Schedd, address),
            network.connect(services.NodeJobs, address),
        )
        with Records(shadow) as records:
            job = records.local_job(await own_job(schedd, job_ad))
        if job is None:
            raise CondorletError("The shadow has no record of this DAG's submit.")
        spooler = NodeSpooler(client, connect)
        return await manage(
            job, argv, ManagerContext(schedd, node_jobs, pool_config, os.environ, spooler=spooler)
        )
