"""A pool that a test owns: its jobs, its clock and its faults."""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from condorlet.bindings import are_in_front, in_front, using
from condorlet.classad import ClassAd
from condorlet.client.bindings_path import with_bindings
from condorlet.client.environment import user_name
from condorlet.client.folder.manifest import MAX_NODES
from condorlet.errors import CondorletError, InputError, Place
from condorlet.lang.config import from_text
from condorlet.lang.dag.reader import is_dag_file
from condorlet.lang.submit import read_submit
from condorlet.model.outcomes import BadOutcome, Outcome
from condorlet.pool.control.controls import Controls
from condorlet.proto.common_pb2 import Query
from condorlet.proto.schedd_pb2 import JobQuery
from condorlet.testing import hosting
from condorlet.testing.access import OwnAccess
from condorlet.testing.backend import PoolBackend
from condorlet.testing.dag import Dag, DagWorkspace, own_story
from condorlet.testing.descriptions import Commands, definitions, refuse_file_name, submit_text
from condorlet.testing.errors import NeedsOwnPool, PoolWarning
from condorlet.testing.functions import OutcomeFunctions, Outcomes, is_function
from condorlet.testing.job import Job

if TYPE_CHECKING:
    from condorlet.testing.fitting import Fitted, Fitting
    from condorlet.testing.htcondor import Session

_MOST_EXPLAINED = 20
_MOST_SIMULATED_NODES = 5000


class Pool:
    """A new, empty pool, which runs until `close` or the end of its `with` block.

    Its nodes are node1, node2, ... Each has 8 CPUs, 32 GB of memory and 1 TB of disk unless `config`,
    the text or the Path of an HTCondor configuration, says otherwise. The "ray" engine runs the real daemons.
    The "simulated" one runs the same code in this process, on virtual time, the same way for the same `seed`.
    The "htcondor" one starts nothing: it runs the jobs on the pool that the condor_* commands on PATH reach,
    gives that pool `patience` more seconds for each wait, and raises NeedsOwnPool for what it cannot do.

    `fit` sizes and describes the nodes to suit a submit description, a DAG's Path, or a list of those.
    With True, they are fitted to whatever is submitted. `assumed` says what was made up.

    Every method returns once the daemons have done all that follows from it at the present time.
    """

    def __init__(
        self,
        *,
        nodes: int | None = None,
        config: str | os.PathLike[str] = "",
        engine: Literal["ray", "simulated", "htcondor"] = "ray",
        seed: int = 0,
        patience: float = 600,
        fit: bool | Fitted | Sequence[Fitted] = False,
    ) -> None:
        if engine not in ("ray", "simulated", "htcondor"):
            raise InputError(None, f'The engine is "ray", "simulated" or "htcondor", not {engine!r}.')
        asked, nodes = nodes, 1 if nodes is None else nodes
        most = MAX_NODES if engine == "ray" else _MOST_SIMULATED_NODES
        if type(nodes) is not int or not 1 <= nodes <= most:
            raise InputError(None, f'A "{engine}" pool starts with 1 to {most:,} nodes, not {nodes!r}.')
        if isinstance(config, str):
            refuse_file_name(config, "configuration")
        elif not isinstance(config, os.PathLike):
            raise InputError(None, f"A configuration is a str or a Path, not {config!r}.")
        if not (isinstance(patience, int | float) and patience >= 0):
            raise InputError(None, f"patience is a number of seconds, not {patience!r}.")
        self._session: Session | None = None
        self._jobs: dict[tuple[int, int], Job] = {}
        self._workspace: DagWorkspace | None = None
        self._fitting: Fitting | None = None
        self._functions: OutcomeFunctions | None = None
        if fit is not False and fit is not None and engine != "htcondor":
            from condorlet.testing import fitting

            self._fitting = fitting.Fitting(fit, asked, engine, self._locate)
        with contextlib.ExitStack() as stack:
            # Entered first, so that the DAGs' files outlast their managers.
            self._afterwards = stack.enter_context(contextlib.ExitStack())
            self._open: Controls | None = None
            if engine == "htcondor":
                from condorlet.testing.htcondor import Session, SubmittedDags

                if not isinstance(config, str) or config.strip():
                    raise NeedsOwnPool("give a test its own config")
                self._session = stack.enter_context(contextlib.closing(Session(nodes, patience)))
                self._dags = SubmittedDags(self._session, self._job_by_id)
                self._config, self._folder = from_text("", "<none>", {}), None
            else:
                source = config if isinstance(config, str) else self._locate(config)
                self._open, self._config, self._folder = stack.enter_context(
                    hosting.started(
                        engine, nodes, source, seed, self._fitting.at_start if self._fitting else None
                    )
                )
            self._access = self._session or OwnAccess(self._controls, is_fitted=bool(self._fitting))
            self._backend = PoolBackend(lambda: self._controls("serve the bindings"), self._config)
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop the pool and its jobs. A job that was seen to have left the queue can still be read."""
        self._open = None
        self._stack.close()
        self._check_functions()

    def submit(
        self,
        description: os.PathLike[str] | str | Commands,
        *,
        outcomes: Outcomes = (),
        macros: Commands | None = None,
        cwd: os.PathLike[str] | str | None = None,
    ) -> list[Job]:
        """Queue the jobs of a submit file, of its text, or of a dict of its commands.

        With `outcomes`, no program runs and no input need exist: each job's nth attempt plays the nth
        outcome, and the last repeats; or it plays what the function `outcomes(job, attempt, node)` returns.
        `macros` are condor_submit's NAME=VALUE. Paths in the description are as if condor_submit ran in
        `cwd`, which by default is a file's own folder, or else the current one.
        """
        __tracebackhide__ = True
        script, (source, label, folder) = self._script(outcomes), self._source(description, cwd)
        submit = self._session.submit if self._session else self._submit
        ads, remarks = submit(source, label, folder, script, definitions(macros))
        if not ads:
            raise InputError(Place(label), "this description queues no job.")
        jobs = [self._job(ad, submitted=ad) for ad in ads]
        self._access.settle()
        self._check_functions()
        for remark in remarks:
            warnings.warn(remark, PoolWarning, stacklevel=2)
        return jobs

    def submit_dag(
        self,
        dag: os.PathLike[str] | str,
        *,
        outcomes: Mapping[str, Outcomes] | None = None,
        run_scripts: bool = False,
        cwd: os.PathLike[str] | str | None = None,
        **options: object,
    ) -> Dag:
        """Run a DAG file, or its text. `options` are condor_submit_dag's, as in `maxjobs=2`.

        With `outcomes`, even empty, no job or script runs. Each plays the list under "node", "node PRE" or
        "node POST", going on across retries; one with no list succeeds, and a POST script fails if its job
        did. With `run_scripts`, a script that has no list really runs. `cwd` is as for `submit`. The
        manager's own files are kept with the pool, so a DAG that is submitted again starts from its rescue.
        """
        __tracebackhide__ = True
        if not isinstance(dag, str | os.PathLike):
            raise InputError(None, f"A DAG is a Path or a str, not {dag!r}.")
        source = dag if isinstance(dag, str) else self._locate(dag).absolute()
        if not isinstance(outcomes, Mapping | None):
            raise BadOutcome(f'A DAG takes outcomes by node, such as {{"fit": [Exit(1)]}}, not {outcomes!r}.')
        scripts: dict[str, Any] | None = None  # the DAG's reader checks each
        if outcomes is not None:
            scripts = {
                key: self._script(each) if is_function(each) else each for key, each in outcomes.items()
            }
        if self._session:
            return self._dags.submit(source, scripts, cwd, options, run_scripts=run_scripts)
        controls = self._controls()
        self._workspace = workspace = self._workspace or DagWorkspace(
            self._afterwards, self._config, self._folder
        )
        fit = functools.partial(self._fitting.before_dag, controls=controls) if self._fitting else None
        description, remarks = workspace.describe(
            source, scripts, cwd, options, self.now, fit, run_scripts=run_scripts
        )
        (queued,), more = controls.engine.client.submit(description)
        tell = functools.partial(own_story, self._controls, queued.cluster)
        workspace.dags.append(Dag(self._job_by_id(queued.cluster, 0), self._job_by_id, tell))
        controls.settle()
        self._check_functions()
        for remark in (*remarks, *more):
            warnings.warn(remark, PoolWarning, stacklevel=2)
        return workspace.dags[-1]

    @property
    def jobs(self) -> list[Job]:
        """Every job that the pool has had, by id, including those from condor_submit."""
        if self._session:
            return [self._job_by_id(*key) for key in self._session.jobs()]
        client = self._controls().engine.client
        query = JobQuery(query=Query(projection=["ClusterId", "ProcId"]))
        for ad in client.retry(lambda: [*client.query(query), *client.history(query)]):
            self._job(ad)
        return [self._jobs[key] for key in sorted(self._jobs)]

    @property
    def nodes(self) -> list[str]:
        return (self._session or self._controls()).nodes()

    @property
    def assumed(self) -> list[str]:
        """For people: what `fit` has assumed of the nodes, and what the config kept it from fitting."""
        return [*self._fitting.assumed, *self._fitting.remarks] if self._fitting else []

    @property
    def now(self) -> float:
        """Pool time, in seconds since the epoch: what `time()` gives in a policy."""
        return self._access.now()

    @property
    def environ(self) -> dict[str, str]:
        """An environment in which the condor_* commands are on PATH and use this pool. Not if simulated."""
        self._controls("lend a test the commands, which would reach jobs that are not the test's")
        if self._folder is None:
            raise CondorletError('Commands cannot reach a simulated pool. Use engine="ray".')
        path = os.pathsep.join([str(self._folder.bin), *os.get_exec_path()])
        environ = {**hosting.clean_environ(), "CONDOR_CONFIG": str(self._folder.config), "PATH": path}
        return with_bindings(environ) if are_in_front() else environ

    @contextlib.contextmanager
    def bindings(self, *, outcomes: Outcomes = ()) -> Iterator[None]:
        """Within this block, `htcondor2` and `classad2` are our stand-ins, and speak to this pool.

        That holds for modules that have already imported the real ones, and for programs run with
        `environ`. With `outcomes`, each job that this process submits through them plays those.
        """
        self._controls("serve the bindings")
        with in_front(), using(self._backend, self._script(outcomes)):
            yield

    def explain(self) -> str:
        """For people: each job's story and, if it is idle, why. A failed test prints this."""
        return "\n\n".join(self._explanations()) or "No job has been submitted."

    def _explanations(self) -> list[str]:
        jobs = self.jobs
        if len(jobs) > _MOST_EXPLAINED and not self._session:
            client = self._controls().engine.client
            query = JobQuery(query=Query(constraint="ExitCode =?= 0", projection=["ClusterId", "ProcId"]))
            succeeded = {self._job(ad) for ad in client.history(query)}
            jobs.sort(key=succeeded.__contains__)
        parts = [job.explain() for job in jobs[:_MOST_EXPLAINED]]
        if rest := jobs[_MOST_EXPLAINED:]:
            parts.append(f"... and {len(rest):,} more.")
        if parts and self.assumed:
            parts.append("\n  ".join(["The pool was fitted to its jobs:", *self.assumed]))
        return parts

    def advance(self, *, days: float = 0, hours: float = 0, minutes: float = 0, seconds: float = 0) -> None:
        """Move the clock ahead. Each timer on the way fires in order, at its own moment."""
        for amount in (days, hours, minutes, seconds):
            if not isinstance(amount, int | float):
                raise InputError(None, f"advance takes numbers, as in advance(hours=1.5), not {amount!r}.")
        self._controls("move the clock").advance(((days * 24 + hours) * 60 + minutes) * 60 + seconds)
        self._check_functions()

    def kill(self, daemon: str) -> None:
        """Crash "collector", "negotiator", "schedd" or a node's startd. Returns once it is back."""
        self._controls("kill a daemon").kill(daemon)

    def add_node(self, config: str = "") -> str:
        """Start another node, with these lines of configuration on top of the pool's. Returns its name."""
        if not isinstance(config, str):
            raise InputError(None, f'config is text, such as "MEMORY = 4096", not {config!r}.')
        return self._controls("add a node").add_node(config)

    def lose_node(self, node: str) -> None:
        """End a node for good, with no warning. The pool knows at once, and its jobs run again elsewhere."""
        self._controls("end a node").lose_node(node)

    def drain(self, node: str) -> None:
        """As condor_drain does: the node takes no new job, and evicts its own after their retirement."""
        self._controls("drain a node").drain(node)

    def cancel_drain(self, node: str) -> None:
        self._controls("drain a node").cancel_drain(node)

    def cut_off(self, node: str) -> None:
        """Cut a node's network. Its jobs run on until their leases end, and `advance` ages those leases."""
        self._controls("cut off a node").cut_off(node)

    def heal(self, node: str) -> None:
        """Undo `cut_off`."""
        self._controls("cut off a node").heal(node)

    def _controls(self, purpose: str = "do that") -> Controls:
        if self._session:
            raise NeedsOwnPool(purpose)
        if self._open is None:
            raise CondorletError("The pool has been closed.")
        self._check_functions()
        return self._open

    def _script(self, outcomes: Outcomes) -> list[Outcome]:
        if isinstance(outcomes, Iterable):
            return list(outcomes)
        if not is_function(outcomes):
            raise InputError(None, f"outcomes takes a list, such as [{outcomes!r}], or a function.")
        self._controls("call a function for outcomes, since its nodes cannot reach the test")
        if self._functions is None:
            self._functions = self._afterwards.enter_context(contextlib.closing(OutcomeFunctions()))
        return [self._functions.add(outcomes)]

    def _check_functions(self) -> None:
        __tracebackhide__ = True
        if self._functions:
            self._functions.check()

    def _locate(self, path: os.PathLike[str]) -> Path:
        return Path(path)

    def _source(
        self, given: os.PathLike[str] | str | Commands, cwd: os.PathLike[str] | str | None
    ) -> tuple[Path | str, str, Path]:
        """A description's file or text, its name in messages, and the folder to submit it from."""
        source: Path | str
        if isinstance(given, os.PathLike):
            source, label = self._locate(given).absolute(), os.fsdecode(given)
            if is_dag_file(source):
                raise InputError(Place(label), "this is a DAG.", "Give it to submit_dag, not to submit.")
            folder = Path(os.path.abspath(cwd or source.parent))
            # As condor_submit would be given it, since $(SUBMIT_FILE) shows that.
            source = Path(source.name) if cwd is None else source
        else:
            source, label, folder = submit_text(given), "<submit>", Path(os.path.abspath(cwd or "."))
        return source, label, folder

    def _submit(
        self, source: Path | str, label: str, folder: Path, script: Sequence[Outcome], macros: Sequence[str]
    ) -> tuple[list[ClassAd], list[str]]:
        """Queue the jobs on the test's own pool. Returns their ads, and the warnings."""
        description = read_submit(
            source,
            self._config.scoped("SUBMIT"),
            cwd=folder,
            environ=hosting.clean_environ(),
            owner=user_name(),
            now=self.now,
            name=label,
            definitions=macros,
            check_files=not script,
            scripted=bool(script),
        )
        if self._fitting:
            self._fitting.before_jobs(description, self._controls())
        ads: list[ClassAd] = []
        description.on_job = ads.append
        client = self._controls().engine.client
        remarks = client.submit(description, script)[1] if any(description.cluster_sizes) else []
        return ads, [*description.warnings, *remarks]

    def _job(self, ad: ClassAd, submitted: ClassAd | None = None) -> Job:
        return self._job_by_id(ad.integer("ClusterId"), ad.integer("ProcId"), submitted)

    def _job_by_id(self, cluster: int, proc: int, submitted: ClassAd | None = None) -> Job:
        if (key := (cluster, proc)) not in self._jobs:
            self._jobs[key] = Job(self._access, *key, submitted)
        return self._jobs[key]


class FixturePool(Pool):
    """The fixture's pool. A relative Path that is not in the current folder may be in the test's own."""

    def __init__(self, folder: Path, **settings: Any) -> None:
        self._beside = folder
        super().__init__(**settings)

    def explain_beyond(self, failure: str) -> str:
        """As `explain`, less a story that the failure's message tells."""
        told, parts = set(failure.splitlines()), self._explanations()
        fresh = [part for part in parts if part.partition("\n")[0] not in told]
        return "\n\n".join(fresh) if parts else self.explain()

    def copy_logs(self, target: Path) -> None:
        """The daemons' logs and the DAG managers' files, which end with the pool. None holds its secret."""
        files = {
            "dags" / name: file
            for name, file in (self._workspace.records() if self._workspace else {}).items()
        }
        if self._session:
            files = self._session.records()
        if self._folder is not None:
            files |= {Path("log", file.name): file for file in self._folder.logs.glob("*.log*")}
        for name, file in files.items():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            with contextlib.suppress(FileNotFoundError):  # a log may be rotated meanwhile
                shutil.copyfile(file, target / name)

    def _locate(self, path: os.PathLike[str]) -> Path:
        beside = self._beside / path
        return beside if not os.path.exists(path) and beside.exists() else Path(path)
