"""What a node costs in a small DAG and in one a hundred times as large."""

import itertools
import json

from gauges import Figures, expect, scaled
from pools import NO_OP, UNLIMITED, Condorlet


def _chain(names: list[str]) -> list[str]:
    return [f"PARENT {parent} CHILD {child}" for parent, child in itertools.pairwise(names)]


def _layers(names: list[str]) -> list[str]:
    half = len(names) // 2
    return [f"PARENT {' '.join(names[:half])} CHILD {' '.join(names[half:])}"]


def dags(scale: float) -> Figures:
    with Condorlet(UNLIMITED) as pool:
        (pool.work / "node.sub").write_text(f"{NO_OP}queue\n")
        pool.run_jobs(NO_OP)
        for shape, links in (("Two layers, fully linked", _layers), ("A chain", _chain)):
            for size in (100, max(scaled(10_000, scale), 2)):
                names = [f"n{number}" for number in range(size)]
                lines = [*(f"JOB {name} node.sub" for name in names), *links(names)]
                (pool.work / "flow.dag").write_text("\n".join(lines))
                pool.run("condor_submit_dag", "-force", "flow.dag")
                pool.run("condor_wait", "flow.dag.dagman.log")
                metrics = json.loads((pool.work / "flow.dag.metrics").read_text())
                join_nodes = links is _layers and size > 2
                expect("nodes that succeeded", metrics["jobs_succeeded"], size + join_nodes)
                yield f"{shape}, {size:,} nodes: ms a node", 1000 * metrics["duration"] / size
