"""Submits a DAG with condor_submit_dag, and reads its nodes from the node status file and the logs."""

import contextlib
import functools
import os
import re
import shutil
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from condorlet.classad import ClassAd, ParseError, parse_ads
from condorlet.dagman.scripted import with_outcomes
from condorlet.errors import InputError, Place
from condorlet.lang.dag.options import options_from
from condorlet.model.columns import aligned
from condorlet.model.dag.progress import Stage
from condorlet.model.outcomes import Outcome
from condorlet.testing.dag import Dag, DagNode
from condorlet.testing.descriptions import refuse_file_name
from condorlet.testing.errors import NeedsOwnPool
from condorlet.testing.htcondor.commands import said
from condorlet.testing.htcondor.dag_files import FIRST_TURN, DagCopy, Manager, for_dagman
from condorlet.testing.htcondor.session import Key, Session
from condorlet.testing.job import Job

_STAGES: tuple[Stage, ...] = ("waiting", "ready", "pre", "queued", "post", "done", "failed", "futile")
"""By NodeStatus."""
_MOST_ERRORS = 10
_FLAGS = {
    flag.lower().replace("_", "").replace("-", ""): flag
    for flag in (
        *("outfile_dir", "update_submit", "import_env", "include_env", "insert_env", "insert_sub_file"),
        *("batch-name", "batch-id", "do_recurse", "suppress_notification", "dont_suppress_notification"),
    )
} | {"recurse": "do_recurse"}
"""condor_submit_dag's flags that have punctuation."""


class SubmittedDags:
    """A session's DAGs. One that is submitted again finds the rescue files of its earlier runs."""

    def __init__(self, session: Session, job: Callable[[int, int], Job]) -> None:
        self._session, self._job = session, job
        self._earlier: dict[object, Path] = {}

    def submit(
        self,
        dag: Path | str,
        outcomes: Mapping[str, Sequence[Outcome]] | None,
        cwd: os.PathLike[str] | str | None,
        given: Mapping[str, object],
        *,
        run_scripts: bool,
    ) -> Dag:
        session = self._session
        root, folder = (
            session.new_folder(),
            Path(os.path.abspath(cwd or (dag.parent if isinstance(dag, Path) else "."))),
        )
        if isinstance(file := dag, str):
            refuse_file_name(file, "DAG")
            (root / "text.dag").write_text(textwrap.dedent(file), errors="surrogateescape")
            file = root / "text.dag"
        options = options_from([str(file)], given)
        if options.use_dag_dir and isinstance(dag, Path):
            folder = dag.parent
        if outcomes is not None:
            with_outcomes(options, outcomes, folder)  # raises for an entry that could never be played
        marks = session.workspace.defaults() | session.workspace.marks()
        copy = DagCopy(file, folder, root, outcomes, marks, run_scripts=run_scripts)
        if earlier := self._earlier.get((dag, folder)):
            for rescue in earlier.glob("*/*.rescue[0-9]*"):
                shutil.copy(rescue, root / rescue.relative_to(earlier))
        self._earlier[dag, folder] = root
        top, flags = (
            copy.managers[0].dag,
            [*_flags({"append": [f"{k}={v}" for k, v in marks.items()]}), *_flags(given)],
        )
        done = session.commands.run(
            "condor_submit_dag", *flags, for_dagman(top), cwd=folder, keeps=session.workspace.lifeline()
        )
        if done.returncode or not (cluster := re.search(r"submitted to cluster (\d+)", done.stdout)):
            raise InputError(Place(file.name), f"condor_submit_dag says: {said(done)}")
        session.follow(Path(f"{top}.dagman.log"))
        return _Dag(session, copy, (int(cluster[1]), 0), self._job, outcomes is not None)


def _flags(options: Mapping[str, object]) -> Iterator[str]:
    for name, value in options.items():
        key = name.lower().replace("_", "").replace("-", "")
        if key == "autorescue":
            yield from ("-AutoRescue", "1" if str(value).lower() in ("1", "true") else "0")
        elif key == "alwaysrunpost" and value is False:
            yield "-DontAlwaysRunPost"
        elif key != "usedagdir" and value is not False:  # the copy is submitted from the DAG's folder
            for each in value if isinstance(value, list | tuple) else [value]:
                yield from (f"-{_FLAGS.get(key, key)}", *[str(each)] * (each is not True))


class _Dag(Dag):
    def __init__(
        self, session: Session, copy: DagCopy, key: Key, job: Callable[[int, int], Job], is_scripted: bool
    ) -> None:
        super().__init__(job(*key), job, lambda: None)
        self._session, self._copy = session, copy
        self._keys: defaultdict[str, list[Key]] = defaultdict(list)
        self._read: dict[str, ClassAd] = {}
        session.add_manager(key, is_scripted, self._runs_a_script)
        for manager in copy.managers:
            session.follow(Path(f"{manager.dag}.nodes.log"), functools.partial(self._submitted, manager))

    @property
    def nodes(self) -> Mapping[str, DagNode]:
        if self.manager.story.in_queue:
            self._session.jobs()  # reads the logs
        self._check_turns()
        return self._nodes()

    def wait(self, *, timeout: float = 60) -> None:
        __tracebackhide__ = True
        self.manager.wait(timeout=timeout)
        self._check_turns()
        self._statuses()  # while the files are there

    def explain(self) -> str:
        rows = [(node.name, node.status, node.why) for node in self._nodes().values()]
        errors = []
        with contextlib.suppress(OSError):
            text = Path(f"{self._copy.managers[0].dag}.dagman.out").read_text(errors="replace")
            errors = re.findall(r"(?m)^.*(?:ERROR|Warning: (?!failed to get attribute)).*", text)[
                -_MOST_ERRORS:
            ]
        return "\n".join([*aligned([("NODE", "STATUS", "WHY"), *rows]), *errors])

    def _submitted(self, manager: Manager, key: Key, node: str) -> Sequence[Outcome]:
        self._keys[name := manager.prefix + node].append(key)
        is_subdag = any(other.prefix == f"{name}+" for other in self._copy.managers)
        if is_subdag:
            self._session.add_manager(key, bool(self._copy.script(name)), self._runs_a_script)
        script = () if is_subdag else self._copy.script(name)
        tries = len({cluster for cluster, _ in self._keys[name]})
        return script[min(tries, len(script)) - 1 :]

    def _nodes(self) -> dict[str, DagNode]:
        return {
            name: DagNode(
                name=name,
                status=_STAGES[ad.integer("NodeStatus")],
                why=ad.string("StatusDetails"),
                retries=ad.integer("RetryCount"),
                _jobs=functools.partial(self._jobs_named, name),
            )
            for name, ad in self._statuses().items()
        }

    def _jobs_named(self, name: str) -> list[Job]:
        return [self._job(*key) for key in self._keys[name]]

    def _statuses(self) -> dict[str, ClassAd]:
        """Each node's ad in the status files, as last read."""
        for manager in self._copy.managers:
            for node in manager.nodes if not manager.prefix else ():
                self._read.setdefault(node, ClassAd())
            with contextlib.suppress(OSError, ParseError):
                for ad in parse_ads(Path(str(manager.status_file)).read_text(errors="surrogateescape")):
                    if "Node" in ad:
                        self._read[manager.prefix + ad.string("Node")] = ad
        return self._read

    def _runs_a_script(self) -> bool:
        return any(node.status in ("pre", "post") for node in self._nodes().values())

    def _check_turns(self) -> None:
        """The player counts one outcome for each earlier try. Skip the test if that has proved wrong."""
        for name, keys in self._keys.items():
            last, taken = len(self._copy.script(name)) - 1, 0
            for job in (self._job(*key) for key in keys if last > 0 and key[1] == 0):
                if min(job.ad.get(FIRST_TURN, taken), last) != min(taken, last):
                    raise NeedsOwnPool(f"script the retries of node {name}, unless each try is one attempt")
                taken += len(job.attempts)
