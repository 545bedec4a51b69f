"""A node costs the same in a large DAG as in a small one. Work is counted in lines of ours that run."""

import sys

import pytest

from condorlet.dagman.node_jobs import node_macros
from condorlet.dagman.state import DagState
from condorlet.lang.codes import JobStatus
from condorlet.lang.dag.settings import Settings
from support.dags import chain, jobs, layers, read

SHAPES = {
    "chain": chain,
    "layers": lambda size: layers(size // 2),
    "category": lambda size: jobs(*range(size)) + "CATEGORY ALL_NODES c\nMAXJOBS c 2",
}


def play(graph, result):
    dag, clusters = DagState(graph, Settings(), {}), iter(range(1, sys.maxsize))
    while dag.exit_code is None:
        while node := dag.next_node(0):
            node_macros(graph, node, Settings(), 0)
            dag.reserved(dag.new_cluster(node, 1), next(clusters))
        dag.job_changed(next(iter(dag.in_queue)), 0, JobStatus.COMPLETED, result)
    assert dag.exit_code == result


def lines_a_node(folder, shape, size, result):
    count = 0

    def trace(frame, event, _):
        nonlocal count
        count += 1
        return trace if "/dag/" in frame.f_code.co_filename else None

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        play(read(folder, SHAPES[shape](size)), result)
    finally:
        sys.settrace(earlier)
    return count / size


@pytest.mark.parametrize("result", [0, 1])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_node_takes_no_more_work_in_a_large_dag(tmp_path, shape, result):
    small, large = (lines_a_node(tmp_path, shape, size, result) for size in (100, 800))
    assert large < 1.1 * small
