"""Reads a DAG together with its config, since each has a say in how the other is read."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from condorlet.lang.config import Config
from condorlet.lang.dag.graph import Graph
from condorlet.lang.dag.options import Options
from condorlet.lang.dag.reader import read_dag
from condorlet.lang.dag.script_macros import macro_mistake
from condorlet.lang.dag.settings import Settings, dag_config, read_settings


class LoadedDag(NamedTuple):
    graph: Graph
    config: Config
    """The pool's config, followed by the DAG's own."""
    settings: Settings


def load_dag(options: Options, pool: Config, cwd: Path, below: str = "") -> LoadedDag:
    """Raises InputError. `below` is as for `read_dag`."""
    graph = read_dag(options.dags, cwd, use_dag_dir=options.use_dag_dir, below=below)
    config = dag_config(pool, options, graph, cwd)
    if not config.boolean("DAGMAN_USE_JOIN_NODES", True):
        graph = read_dag(options.dags, cwd, use_dag_dir=options.use_dag_dir, below=below, joins=False)
    return LoadedDag(graph, config, read_settings(config, pool.scoped("DAGMAN"), options))


def fatal_doubts(graph: Graph, settings: Settings) -> Iterator[str]:
    """The warnings that fail the DAG as it starts, because of DAGMAN_USE_STRICT."""
    for strictness, text in graph.extras.doubts.items():
        if strictness <= settings.strictness:
            yield f"{text}, which DAGMAN_USE_STRICT = {settings.strictness} makes fatal"


def fatal_warnings(graph: Graph, settings: Settings) -> Iterator[str]:
    """Advance notice of all that DAGMAN_USE_STRICT will fail the DAG for."""
    yield from (f"{text}." for text in fatal_doubts(graph, settings))
    nodes = graph.nodes.values() if settings.strictness else ()
    scripts = {script: when for node in nodes if not node.done for when, script in node.scripts.items()}
    for script, when in scripts.items():
        if mistake := macro_mistake(script, when):
            yield (
                f"{script.place}: {mistake}. As in HTCondor, the DAG fails when this script is due.\n"
                "  Take the word out, or set DAGMAN_USE_STRICT = 0 to pass it on as it is."
            )
