"""One run of a DAG, as a test sees it."""

from __future__ import annotations

import contextlib
import functools
import os
import tempfile
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from condorlet.client.diagnosis import dag_story
from condorlet.client.environment import user_name
from condorlet.client.folder import PoolFolder
from condorlet.errors import CondorletError
from condorlet.lang.config import Config
from condorlet.lang.submit import Description, read_submit
from condorlet.model.outcomes import Outcome
from condorlet.pool.control.controls import Controls
from condorlet.proto.common_pb2 import JobId
from condorlet.testing import hosting
from condorlet.testing.descriptions import refuse_file_name
from condorlet.testing.job import Job

if TYPE_CHECKING:
    from condorlet.lang.dag.options import Options
    from condorlet.model.dag.progress import Stage
    from condorlet.model.dag.story import DagStory, NodeStory


@dataclass(frozen=True, kw_only=True)
class DagNode:
    """How a node stood when it was asked for."""

    name: str
    status: Stage
    """One of waiting, pre, ready, queued, post, done and failed; or futile, if it will never run."""
    why: str
    """What brought the node to that status."""
    retries: int
    _jobs: Callable[[], list[Job]] = field(repr=False, compare=False)

    @property
    def jobs(self) -> list[Job]:
        """The jobs of all the node's tries, in order."""
        return self._jobs()


class Dag:
    """A submitted DAG, made by `Pool.submit_dag`. Each property asks the pool afresh."""

    def __init__(
        self, manager: Job, job: Callable[[int, int], Job], tell: Callable[[], DagStory | None]
    ) -> None:
        self.manager = manager
        """The DAG's condor_dagman job, to hold, release or remove."""
        self._job = job
        self._tell = tell
        self._final: DagStory | None = None

    def __repr__(self) -> str:
        return f"<Dag {self.manager.id}>"

    @property
    def exit_code(self) -> int | None:
        """0 if it succeeded, 1 if it failed, 2 if it was removed, or ABORT-DAG-ON's. None until it ends."""
        story = self._story()
        if story and story.exit_code is not None:
            return story.exit_code
        if self.manager.story.in_queue:
            return None
        code: int = 2 if self.manager.status == "removed" else self.manager.ad.get("ExitCode", 1)
        return code

    @property
    def nodes(self) -> Mapping[str, DagNode]:
        """The DAG's nodes by name. A splice's or a sub-DAG's node is called "outer+inner"."""
        story = self._story()
        return {
            name: DagNode(
                name=name,
                status=node.latest.stage,
                why=node.latest.why,
                retries=node.latest.retry,
                _jobs=functools.partial(self._jobs_of, node),
            )
            for name, node in (story.nodes.items() if story else ())
        }

    def wait(self, *, timeout: float = 60) -> None:
        """Wait until its manager has left the queue. As for a job, the clock does not jump.

        Raises DeadEnd as soon as it waits only for jobs that will never end, or else WaitTimeout.
        """
        __tracebackhide__ = True
        self.manager.wait(timeout=timeout)
        self._story()

    def explain(self) -> str:
        """For people: how each node stands, and why."""
        return story.text() if (story := self._story()) else self.manager.explain()

    def _jobs_of(self, node: NodeStory) -> list[Job]:
        sizes = {state.cluster: state.jobs for _, state in node.steps}
        return [self._job(cluster, proc) for cluster in node.clusters for proc in range(sizes[cluster])]

    def _story(self) -> DagStory | None:
        """The DAG's story. Once it has ended it is kept, since the file's next run replaces the journal."""
        if self._final is not None:
            return self._final
        is_over = not self.manager.story.in_queue
        story = self._tell()
        self._final = story if is_over else None
        return story


def own_story(controls: Callable[[], Controls], cluster: int) -> DagStory | None:
    """The story of a DAG on a pool of the test's own."""
    client = controls().engine.client
    return dag_story(client, client.story(JobId(cluster=cluster)))


class DagWorkspace:
    """Prepares a pool's DAGs. Their managers' files go in a folder of the pool's, not beside the test's."""

    def __init__(self, stack: contextlib.ExitStack, config: Config, pool: PoolFolder | None) -> None:
        self.dags: list[Dag] = []
        self._root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="condorlet-dags-")))
        self._config = config
        self._pool = pool
        self._folders: dict[object, Path] = {}

    def records(self) -> dict[Path, Path]:
        """The files that tell what the managers did, by their paths in the workspace."""
        kinds = ("*.dagman.out", "*.lib.err", "*.nodes.log", "*.rescue*")
        return {file.relative_to(self._root): file for kind in kinds for file in self._root.rglob(kind)}

    def describe(
        self,
        dag: Path | str,
        outcomes: Mapping[str, Sequence[Outcome]] | None,
        cwd: os.PathLike[str] | str | None,
        given: Mapping[str, object],
        now: float,
        before: Callable[[Options, Path], object] | None = None,
        *,
        run_scripts: bool = False,
    ) -> tuple[Description, list[str]]:
        """The manager's job, and the warnings. The same DAG finds the rescue files of its earlier runs.

        `before` is called with the DAG's options and folder, once the DAG has proved sound.
        """
        from condorlet.dagman.scripted import with_outcomes
        from condorlet.dagman.submission import prepare_dag
        from condorlet.lang.dag.options import options_from

        if outcomes is None and self._pool is None:
            raise CondorletError(
                "A simulated pool cannot run a DAG's programs. Nothing was queued.\n"
                '  Give outcomes={}, with which every node succeeds, or choose engine="ray".'
            )
        for earlier in self.dags:
            earlier._story()
        folder = Path(os.path.abspath(cwd or (dag.parent if isinstance(dag, Path) else ".")))
        files = self._folders.setdefault((dag, folder), self._root / str(len(self._folders) + 1))
        files.mkdir(exist_ok=True)
        if isinstance(dag, str):
            refuse_file_name(dag, "DAG")
            (files / "text.dag").write_text(textwrap.dedent(dag), encoding="utf-8", errors="surrogateescape")
        file = str(files / "text.dag") if isinstance(dag, str) else os.path.relpath(dag, folder)
        program = (self._pool.bin if self._pool else Path("/nonexistent")) / "condor_dagman"
        options = options_from([file], given)._replace(
            files_dir=str(files), dagman=str(program), update_submit=True
        )
        if outcomes is not None:
            options = with_outcomes(options, outcomes, folder, run_scripts=run_scripts)
        environ = hosting.clean_environ() | ({"CONDOR_CONFIG": str(self._pool.config)} if self._pool else {})
        job = prepare_dag(options, self._config, cwd=folder, environ=environ)
        config = self._config.scoped("SUBMIT")
        description = read_submit(
            job.text,
            config,
            cwd=folder,
            environ=environ,
            owner=user_name(),
            now=now,
            name=job.file,
            check_files=False,
        )
        if before:
            before(options, folder)
        return description, job.warnings
