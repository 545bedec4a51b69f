"""Lays a DAG out in rows, parents above children. Places are in pixels.

However large the DAG, the picture stays small: the nodes of a crowded row share boxes, by the pattern of
their names, and the rows of a very deep DAG are merged.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from condorlet.model.dag.report import ReportedDag

HEIGHT = 44
_ROW_GAP, _GAP, _LANE, _MARGIN = 30, 10, 6, 3
_MOST_ROWS, _MERGED_ROWS = 20, 10
_CHARACTER = 7.3
_PATTERNS: tuple[Callable[[str], str], ...] = (
    lambda name: re.sub(r"[0-9]+", "*", name),
    lambda name: re.sub(r"(?s)(?<=.)([-_+.]).*", r"\1*", re.sub(r"[0-9]+", "*", name)),
    lambda name: "*",
)


class Box(NamedTuple):
    key: str
    nodes: list[str]
    label: str
    shares: list[tuple[str, int]]
    """How many of its nodes have each status, the most telling first."""
    x: float
    y: float


class Drawing(NamedTuple):
    width: float
    height: float
    box_width: int
    boxes: list[Box]
    paths: list[str]


class _Group(NamedTuple):
    row: int
    label: str
    nodes: list[str]


_Stop = tuple[int, int]
"""A group, and a row: its own, for its box, or a later one that its lines pass through."""


def draw(
    dag: ReportedDag, statuses: Mapping[str, str], order: Sequence[str], widths: Mapping[str, tuple[int, int]]
) -> dict[str, Drawing]:
    """A drawing for each of `widths`, which gives the most boxes in a row and their width."""
    if dag.dependencies is None or not statuses:
        return {}
    depths, lines = _depths(dag)
    drawings = {}
    for screen, (most, box_width) in widths.items():
        groups = _groups(depths, statuses, order, most)
        places, steps, width = _places(groups, _edges(dag, lines, groups), box_width)
        boxes = []
        for index, (row, label, nodes) in enumerate(groups):
            counts = Counter(statuses[name] for name in nodes)
            shares = [(status, counts[status]) for status in order if counts[status]]
            label, key = _shortened(label, int((box_width - 14) / _CHARACTER)), f"{screen}:{nodes[0]}"
            boxes.append(Box(key, nodes, label, shares, places[index, row] - box_width / 2, _top(row)))
        paths = [_path(upper, lower, places, groups) for upper, lower in steps]
        drawings[screen] = Drawing(width, _top(groups[-1].row) + HEIGHT + _MARGIN, box_width, boxes, paths)
    return drawings


def _depths(dag: ReportedDag) -> tuple[dict[str, int], list[int]]:
    """How many nodes lie above each, and the dependencies in an order in which they can be met."""
    lines, shown = dag.dependencies or [], dag.story.nodes
    below: dict[int, list[int]] = defaultdict(list)
    unmet = Counter(child for _, children in lines for child in children)
    for index, (parents, _) in enumerate(lines):
        for parent in parents:
            below[parent].append(index)
    left, reach = [len(parents) for parents, _ in lines], [0] * len(lines)
    depths: Counter[int] = Counter()
    free, met = [position for position in below if not unmet[position]], []
    while free:
        position = free.pop()
        for index in below.get(position, ()):
            reach[index] = max(reach[index], depths[position] + (dag.names.get(position) in shown))
            left[index] -= 1
            if not left[index]:
                met.append(index)
                for child in lines[index][1]:
                    depths[child] = max(depths[child], reach[index])
                    unmet[child] -= 1
                    free += [child] * (not unmet[child])
    last = max(depths.values(), default=0) + 1
    named = ((position, name) for position, name in dag.names.items() if name in shown)
    return {name: last if dag.kinds[name] == "FINAL" else depths[position] for position, name in named}, met


def _groups(
    depths: Mapping[str, int], statuses: Mapping[str, str], order: Sequence[str], most: int
) -> list[_Group]:
    """The nodes of each box, row by row."""
    by_depth: dict[int, list[str]] = defaultdict(list)
    for name, depth in depths.items():
        by_depth[depth].append(name)
    rows = [by_depth[depth] for depth in sorted(by_depth)]
    if len(rows) > _MOST_ROWS:
        size = math.ceil(len(rows) / _MERGED_ROWS)
        bands = ([name for row in rows[at : at + size] for name in row] for at in range(0, len(rows), size))
        return [
            _Group(row, f"{names[0]} …" if names[1:] else names[0], names) for row, names in enumerate(bands)
        ]
    groups = []
    for row, names in enumerate(rows):
        if len(names) <= most:
            groups += [_Group(row, name, [name]) for name in names]
            continue
        alone = [name for name in names if statuses[name] == order[0]]
        alone = alone if len(alone) <= most // 2 else []
        for pattern in _PATTERNS:
            alike = defaultdict(list)
            for name in names:
                if name not in alone:
                    alike[pattern(name)].append(name)
            if len(alike) + len(alone) <= most:
                break
        groups += [_Group(row, name, [name]) for name in alone]
        groups += [_Group(row, _label(label, own), own) for label, own in alike.items()]
    return groups


def _label(pattern: str, names: Sequence[str]) -> str:
    if len(names) == 1:
        return names[0]
    return f"{len(names):,} nodes" if pattern == "*" else pattern


def _edges(dag: ReportedDag, met: Sequence[int], groups: Sequence[_Group]) -> set[tuple[int, int]]:
    """The pairs of groups with a dependency between them. A join node stands for its parents."""
    group_of = {name: index for index, group in enumerate(groups) for name in group.nodes}
    own = {position: group_of[name] for position, name in dag.names.items() if name in group_of}
    joined: dict[int, set[int]] = defaultdict(set)
    pairs = set()
    for parents, children in ((dag.dependencies or [])[index] for index in met):
        upper = {own[each] for each in parents if each in own}
        upper.update(*(joined[each] for each in parents if each not in own))
        for join in (each for each in children if each not in own):
            joined[join] |= upper
        pairs.add((frozenset(upper), frozenset(own[each] for each in children if each in own)))
    return {(a, b) for above, below in pairs for a in above for b in below if groups[a].row < groups[b].row}


def _places(
    groups: Sequence[_Group], edges: set[tuple[int, int]], box_width: int
) -> tuple[dict[_Stop, float], list[tuple[_Stop, _Stop]], float]:
    """Each stop's middle, the steps between the stops of neighbouring rows, and the whole width.

    A line that skips a row gets a lane there, so that it passes behind no box.
    """
    above: dict[_Stop, set[_Stop]] = {(index, group.row): set() for index, group in enumerate(groups)}
    for upper, lower in sorted(edges):
        stops = [(upper, row) for row in range(groups[upper].row, groups[lower].row)]
        for stop, following in zip(stops, [*stops[1:], (lower, groups[lower].row)], strict=True):
            above.setdefault(following, set()).add(stop)
    places: dict[_Stop, float] = {}
    widest = 0.0
    for row in range(groups[-1].row + 1):
        pulls = {
            stop: sum(map(places.__getitem__, upper)) / len(upper) if upper else math.inf
            for stop, upper in above.items()
            if stop[1] == row
        }
        sizes = {stop: (box_width if groups[stop[0]].row == row else _LANE) + _GAP for stop in pulls}
        widest, x = max(widest, sum(sizes.values())), -sum(sizes.values()) / 2
        for stop in sorted(pulls, key=pulls.__getitem__):
            places[stop], x = x + sizes[stop] / 2, x + sizes[stop]
    steps = [(upper, lower) for lower, uppers in above.items() for upper in sorted(uppers)]
    return {stop: x + widest / 2 for stop, x in places.items()}, steps, widest


def _path(upper: _Stop, lower: _Stop, places: Mapping[_Stop, float], groups: Sequence[_Group]) -> str:
    start, end, bottom, top = places[upper], places[lower], _top(upper[1]) + HEIGHT, _top(lower[1])
    middle = (bottom + top) / 2
    curve = f"M{start:g} {bottom:g}C{start:g} {middle:g} {end:g} {middle:g} {end:g} {top:g}"
    return curve + ("m-3 -5l3 5l3 -5" if groups[lower[0]].row == lower[1] else f"v{HEIGHT}")


def _top(row: int) -> float:
    return _MARGIN + row * (HEIGHT + _ROW_GAP)


def _shortened(text: str, most: int) -> str:
    """Names often differ only at their ends, so it is the middle that goes."""
    return text if len(text) <= most else f"{text[: (most - 1) // 2]}…{text[-(most // 2) :]}"
