"""condorlet run: run one submit file or DAG on a throwaway pool, and say how each attempt went."""

import contextlib
import functools
import os
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from condorlet.client.folder import NoPool, PoolFolder, lost
from condorlet.commands.options import pool_flags
from condorlet.commands.options.file_words import NO_DEFINITIONS_FOR_A_DAG, file_and_definitions
from condorlet.commands.options.flags import Flag, Usage
from condorlet.commands.standalone.run_input import Work, later_warnings, read_dag_job, read_jobs
from condorlet.commands.standalone.run_report import Report
from condorlet.errors import CondorletError
from condorlet.lang.config import Config
from condorlet.lang.dag.reader import is_dag_file
from condorlet.lang.text import counted
from condorlet.pool.supervisor.launch import SupervisorProcess, prepare
from condorlet.trees import remove_tree

USAGE = Usage(
    "condorlet run",
    "<submit-file | dag-file> [<name>=<value>...] [--nodes <count>] [--config <file>] [--fit] "
    "[--outcomes <node>=<outcome>,...]...",
    [
        Flag("n|odes", "<count>", "How many nodes; 2 by default"),
        pool_flags.CONFIG,
        Flag("f|it", "", "Size and describe the nodes so that the jobs can run, and say what is assumed"),
        Flag("o|utcomes", "<node>=<outcome>,...", "For a DAG: run no program, and have this node end so"),
    ],
)

_NODES = 2
_TRY_FIT = "If the nodes are too small or lack an attribute, --fit makes them suit the jobs."


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    file, definitions = file_and_definitions(arguments)
    scripts, is_dag = arguments.values("outcomes"), is_dag_file(file)
    if definitions and is_dag:
        raise USAGE.error(NO_DEFINITIONS_FOR_A_DAG)
    if scripts and not is_dag:
        raise USAGE.error("--outcomes is for a DAG's nodes")
    nodes, config = pool_flags.chosen_nodes(arguments), pool_flags.chosen_config(arguments)
    with pool_flags.unwinding_on_signals():
        folder = PoolFolder(Path(tempfile.mkdtemp(prefix="condorlet-run-")))
        if is_dag:
            read = functools.partial(read_dag_job, file, scripts, pool=folder)
        else:
            read = functools.partial(read_jobs, file, definitions)
        try:
            return 0 if _run(read, folder, nodes, config, fits="fit" in arguments) else 1
        except NoPool:
            cause = folder.loss().partition("\n")[0]
            lost.remove_note(folder.path)
            raise CondorletError(
                f"The pool was stopped or killed before the jobs had finished. {cause}".strip()
            ) from None
        finally:
            remove_tree(folder.path)


def _run(
    read: Callable[[Config], Work], folder: PoolFolder, nodes: int | None, config: Path | None, *, fits: bool
) -> bool:
    """Start the pool, and run the jobs or the DAG. Returns whether they succeeded."""
    with contextlib.ExitStack() as stack:
        with prepare(folder, nodes=nodes or _NODES, config=config, environ=os.environ, warn=_warn) as pool:
            work = read(pool.config)
            _warn_of(work.warnings)
            assumed: list[str] = []
            if fits:
                from condorlet.commands.standalone.run_fit import fit_pool

                pool, assumed = fit_pool(pool, work, counts_nodes=bool(nodes))
            nodes = pool.manifest.nodes
            host = stack.enter_context(SupervisorProcess(nodes))
            report = stack.enter_context(Report(work.size, work.node_names))
            report.note(f"Starting a pool of {counted(nodes, 'node')} for {work.title}.")
            for sentence in assumed:
                report.note(sentence)
            # Imported here, so that gRPC loads while Ray starts.
            from condorlet.client.client import Client
            from condorlet.commands.standalone.run_dag import DagWatch
            from condorlet.commands.standalone.run_watch import Watch

            host.start(pool, disposable=True)
        client = Client(folder)
        clusters, remarks = client.submit(work.description)
        _warn_of(remarks)
        watch = (
            Watch(client, report)
            if work.node_names is None
            else DagWatch(client, report, clusters[0].cluster)
        )
        has_succeeded = watch.until_finished()
        if report.has_unmatchable and not fits:
            _warn(_TRY_FIT)
        _warn_of(later_warnings(work, folder))
        return has_succeeded


def _warn_of(warnings: Iterable[str]) -> None:
    for warning in warnings:
        _warn(f"WARNING: {warning}")


def _warn(text: str) -> None:
    print(text, file=sys.stderr)
