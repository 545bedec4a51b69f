"""What `condorlet run` is to run: a submit file or a DAG, read before the pool starts.

A mistake in it then costs no start of Ray.
"""

import itertools
import os
import re
import signal
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from condorlet.client.environment import user_name
from condorlet.client.folder import PoolFolder
from condorlet.errors import InputError, Place
from condorlet.lang.config import Config
from condorlet.lang.submit import Description, read_submit
from condorlet.lang.text import counted
from condorlet.model.outcomes import Evicted, Exit, Outcome, Overuses, Signal
from condorlet.runtime.clock import wall_time

if TYPE_CHECKING:
    from condorlet.lang.dag.options import Options

_DAG_FILES = "dag"
_NAMED: dict[str, Outcome] = {"evicted": Evicted(), "oom": Overuses("memory")}


class Work(NamedTuple):
    """The jobs, or the DAG's manager, to submit, with what the report needs to know of them."""

    description: Description
    title: str
    size: int
    """The number of jobs, or of a DAG's nodes."""
    warnings: list[str]
    node_names: list[str] | None = None
    """The names of a DAG's nodes. None for a submit file."""
    dag: "Options | None" = None
    is_scripted: bool = False


def read_jobs(file: Path, definitions: list[str], config: Config) -> Work:
    description = read_submit(
        file,
        config.scoped("SUBMIT"),
        cwd=Path.cwd(),
        environ=os.environ,
        owner=user_name(),
        now=wall_time(),
        definitions=definitions,
    )
    jobs = sum(1 for cluster in description.clusters(itertools.count(1).__next__) for _ in cluster.jobs)
    if not jobs:
        raise InputError(Place(str(file)), "this file queues no job.")
    return Work(description, counted(jobs, "job"), jobs, list(description.warnings))


def read_dag_job(file: Path, scripts: list[str], config: Config, pool: PoolFolder) -> Work:
    """Prepare a DAG's manager. Its files go in the pool's folder, so each run starts afresh."""
    # Imported here, since a submit file's run would wait for them before Ray starts.
    from condorlet.dagman.scripted import with_outcomes
    from condorlet.dagman.submission import prepare_dag
    from condorlet.lang.dag.options import Options

    (files := pool.path / _DAG_FILES).mkdir()
    cwd = Path.cwd()
    options = Options(
        (str(file),), files_dir=str(files), dagman=str(pool.bin / "condor_dagman"), numbers_tries=True
    )
    if scripts:
        options = with_outcomes(options, dict(map(_script, scripts)), cwd)
    environ = {**os.environ, "CONDOR_CONFIG": str(pool.config)}
    job = prepare_dag(options, config, cwd=cwd, environ=environ)
    description = read_submit(
        job.text,
        config.scoped("SUBMIT"),
        cwd=cwd,
        environ=environ,
        owner=user_name(),
        now=wall_time(),
        name=job.file,
    )
    size = sum(node.kind != "SERVICE" for node in job.graph.nodes.values())
    return Work(description, str(file), size, job.warnings, list(job.graph.nodes), options, bool(scripts))


def later_warnings(work: Work, pool: PoolFolder) -> list[str]:
    """The warnings in a DAG's logs about its nodes' files. The logs are deleted with the pool."""
    if work.node_names is None:
        return []
    from condorlet.dagman.reports import logged_warnings

    known = {" ".join(text.split()) for text in work.warnings}
    return [text for text in logged_warnings(pool.path / _DAG_FILES) if text not in known]


def _script(text: str) -> tuple[str, list[Outcome]]:
    key, _, words = text.rpartition("=")
    if not key or not words:
        raise InputError(
            None, f'--outcomes takes <node>=<outcome>,..., not "{text}".', "For example: fit=1,1,0"
        )
    return re.sub(r":(PRE|POST)$", r" \1", key), [_outcome(word.strip()) for word in words.split(",")]


def _outcome(word: str) -> Outcome:
    if re.fullmatch("[0-9]{1,9}", word):
        return Exit(int(word))
    if word in signal.Signals.__members__:
        return Signal(signal.Signals[word].value)
    if word not in _NAMED:
        fix = "Write an exit code, a signal such as SIGKILL, evicted or oom."
        raise InputError(None, f'"{word}" is no outcome.', fix)
    return _NAMED[word]
