"""`condorlet run --fit`: makes the nodes of a pool that is about to start suit its jobs."""

import os
from pathlib import Path

from condorlet.analysis.fit import Fitter, Submitter, assumptions, starting_config
from condorlet.client.environment import user_name
from condorlet.client.folder.manifest import write_manifest
from condorlet.commands.standalone.run_input import Work
from condorlet.pool.folder.configuration import append_config
from condorlet.pool.supervisor.launch import Prepared
from condorlet.runtime.clock import wall_time

_ONLY_ADVERTISED = (
    "The nodes only advertise that. The programs run on this machine, with the cores, memory, GPUs and "
    "software that it really has."
)


def fit_pool(pool: Prepared, work: Work, *, counts_nodes: bool) -> tuple[Prepared, list[str]]:
    """Write the nodes' config. Returns the pool, which may have more nodes, and what to tell the user."""
    nodes = pool.manifest.nodes
    fitter = Fitter(pool.config, nodes, counts_nodes=counts_nodes, host_folder=pool.folder.path)
    if work.dag:
        fitter.add_dag(work.dag, Submitter(Path.cwd(), os.environ, user_name(), wall_time()))
    else:
        fitter.add(work.description)
    kinds = fitter.take()
    append_config(pool.folder, starting_config(kinds))
    manifest = pool.manifest._replace(nodes=max(nodes, sum(kind.nodes for kind in kinds)))
    write_manifest(pool.folder, manifest)
    said = [f"--fit assumes that {sentence}" for sentence in assumptions(kinds)]
    if said and not work.is_scripted:
        said.append(_ONLY_ADVERTISED)
    return pool._replace(manifest=manifest), [*said, *fitter.remarks] or ["--fit has nothing to assume."]
