"""Which of a DAG's nodes still wait for a parent, and which lie below a node that has failed."""

from collections.abc import Callable, Iterator, Mapping

from condorlet.lang.dag.graph import Graph, Node
from condorlet.model.dag.progress import Progress


def gave_up(node: Node, state: Progress) -> bool:
    """Whether UNLESS-EXIT has failed the node. As in HTCondor, even its weak children then never run."""
    return state.stage == "failed" and state.retry < node.retries and not state.was_refused


class Dependencies:
    def __init__(self, graph: Graph, progress: Mapping[str, Progress]) -> None:
        def has_released(parent: str, is_weak: bool) -> bool:
            state = progress[parent]
            return state.stage == "done" or (
                is_weak and state.stage == "failed" and not gave_up(graph.nodes[parent], state)
            )

        self._graph = graph
        self._parents_left = [
            sum(not has_released(parent, dependency.is_weak) for parent in dependency.parents)
            for dependency in graph.dependencies
        ]
        self._unmet = {
            name: sum(bool(self._parents_left[position]) for position in positions)
            for name, positions in graph.incoming.items()
        }
        self._broken: set[int] = set()

    def are_met(self, name: str) -> bool:
        return not self._unmet[name]

    def release(self, parent: str, *, weak_only: bool = False) -> Iterator[str]:
        """Note that a node has ended. Yields the children that wait for nothing more."""
        for position in self._graph.outgoing[parent]:
            dependency = self._graph.dependencies[position]
            if dependency.is_weak or not weak_only:
                self._parents_left[position] -= 1
                for child in () if self._parents_left[position] else dependency.children:
                    self._unmet[child] -= 1
                    if not self._unmet[child]:
                        yield child

    def below(self, failed: str, is_waiting: Callable[[str], bool], *, weak_too: bool) -> Iterator[str]:
        """The waiting nodes that a failure blocks. A weak dependency on a node that never ran blocks too."""
        names = [failed]
        while names:
            for position in self._graph.outgoing[parent := names.pop()]:
                dependency = self._graph.dependencies[position]
                if position in self._broken or (dependency.is_weak and parent == failed and not weak_too):
                    continue
                self._broken.add(position)
                for child in filter(is_waiting, dependency.children):
                    names.append(child)
                    yield child
