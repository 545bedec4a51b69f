"""How a DAG is laid out, whatever its size."""

import itertools

import pytest

from condorlet.classad import ClassAd
from condorlet.dagman.publishing import Publisher
from condorlet.model.dag.progress import Progress
from condorlet.model.dag.report import read_report
from condorlet.pool.web.dag_graph import draw
from condorlet.proto.internal.nodejobs_pb2 import DagReport
from support.dags import chain, jobs, layers, read


def reported(folder, text):
    graph, publisher, parts = read(folder, text), Publisher(), []
    publisher.begin(["flow.dag"], graph, {name: [(1.0, Progress())] for name in graph.nodes})
    while publisher.has_more:
        parts.append(DagReport())
        publisher.fill(parts[-1])
        publisher.delivered()
    return read_report(ClassAd(), parts)


def drawn(dag, failed=()):
    statuses = {name: "failed" if name in failed else "done" for name in dag.story.nodes}
    return draw(dag, statuses, ("failed", "done"), {"": (4, 100)})[""]


def rows(drawing):
    by_row = itertools.groupby(sorted(drawing.boxes, key=lambda box: (box.y, box.x)), lambda box: box.y)
    return [[box.label for box in row] for _, row in by_row]


def test_children_are_below_their_parents_and_a_join_node_is_only_lines(tmp_path):
    drawing = drawn(reported(tmp_path, "FINAL last step.sub\n" + layers(2)))
    assert (rows(drawing), len(drawing.paths)) == ([["a0", "a1"], ["b0", "b1"], ["last"]], 4)


def test_a_line_that_skips_a_row_passes_beside_its_boxes(tmp_path):
    drawing = drawn(reported(tmp_path, chain(3) + "PARENT n0 CHILD n2\n"))
    (through,) = [path for path in drawing.paths if "v" in path]
    middle = drawing.boxes[1]
    assert not middle.x <= float(through.split()[-2]) <= middle.x + drawing.box_width


def test_a_crowded_row_shares_boxes_and_a_failure_stands_alone(tmp_path):
    drawing = drawn(reported(tmp_path, layers(600)), failed={"a7"})
    assert rows(drawing) == [["a7", "a*"], ["b*"]]
    assert [box.shares for box in drawing.boxes] == [[("failed", 1)], [("done", 599)], [("done", 600)]]


def test_a_box_of_unlike_names_says_how_many_it_has(tmp_path):
    assert rows(drawn(reported(tmp_path, jobs(*"abcdefghi")))) == [["9 nodes"]]


@pytest.mark.parametrize(
    "text", [chain(1200), jobs(*map("".join, itertools.permutations("abcdef")))], ids=len
)
def test_every_node_is_in_one_box_of_a_small_picture(tmp_path, text):
    dag = reported(tmp_path, text)
    drawing = drawn(dag)
    assert sorted(name for box in drawing.boxes for name in box.nodes) == sorted(dag.story.nodes)
    assert (drawing.width < 500, drawing.height < 800) == (True, True)


def test_dependencies_that_no_manager_would_report_do_no_harm(tmp_path):
    dag = reported(tmp_path, jobs("a", "b", "c"))
    lines = [([0], [1]), ([1], [0]), ([2], [2, 99]), ([], [1]), ([77], [2])]
    assert len(drawn(dag._replace(dependencies=lines)).boxes) == 3
