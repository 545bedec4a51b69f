"""Fits a test's pool to its jobs, as `Pool(fit=...)` asks."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from condorlet.analysis.fit import Fitter, Submitter, assumptions, starting_config
from condorlet.client.environment import user_name
from condorlet.errors import InputError
from condorlet.lang.config import Config
from condorlet.lang.dag.options import Options
from condorlet.lang.dag.reader import is_dag_file
from condorlet.lang.submit import Description, read_submit
from condorlet.pool.control.controls import Controls
from condorlet.runtime.clock import wall_time
from condorlet.testing.descriptions import Commands, submit_text
from condorlet.testing.hosting import clean_environ

Fitted = os.PathLike[str] | str | Commands


class Fitting:
    """Fits the nodes to what is `given` before they start or, if that is True, to the jobs as they come."""

    def __init__(
        self,
        given: bool | Fitted | Sequence[Fitted],
        nodes: int | None,
        engine: str,
        locate: Callable[[os.PathLike[str]], Path],
    ) -> None:
        self.assumed: list[str] = []
        self._fits_each_submit = given is True
        self._is_first = True
        self._given = [] if isinstance(given, bool) else given if isinstance(given, list | tuple) else [given]
        self._nodes = nodes
        self._locate = locate
        self._is_simulated = engine == "simulated"
        self._fitter: Fitter

    def at_start(self, config: Config, defaults: str) -> tuple[str, int]:
        """The lines to add to the pool's config, and how many nodes it needs."""
        self._fitter = Fitter(
            config,
            self._nodes or 1,
            counts_nodes=bool(self._nodes),
            is_simulated=self._is_simulated,
            defaults=defaults,
        )
        for given in self._given:
            self._add(given, config)
        kinds = self._fitter.take()
        self.assumed += assumptions(kinds)
        return starting_config(kinds), sum(kind.nodes for kind in kinds) or self._nodes or 1

    @property
    def remarks(self) -> list[str]:
        return self._fitter.remarks

    def before_jobs(self, description: Description, controls: Controls) -> None:
        self._fit(lambda: self._fitter.add(description), controls)

    def before_dag(self, options: Options, cwd: Path, controls: Controls) -> None:
        self._fit(lambda: self._fitter.add_dag(options, _submitter(cwd)), controls)

    def _fit(self, add: Callable[[], None], controls: Controls) -> None:
        """For the first jobs, restart the pool's own nodes if they are untouched. Otherwise add nodes."""
        if not self._fits_each_submit:
            return
        own = [f"node{number + 1}" for number in range(self._nodes or 1)] * self._is_first
        if own and not _is_untouched(controls, own):
            self._fitter.note_running()
            own, self._is_first = [], False
        add()
        self._is_first = False
        kinds = self._fitter.take()
        if own and not kinds:
            self._fitter.note_running()
        names = []
        for kind in (each for each in kinds for _ in range(each.nodes)):
            if own and kind.knobs:
                controls.engine.amend(own[0], kind.config(own[0]))
                controls.kill(own[0])
            names.append(own.pop(0) if own else controls.add_node(kind.config()))
        if names:
            self.assumed += assumptions(kinds, int(names[0].removeprefix("node")))

    def _add(self, given: object, config: Config) -> None:
        source: Path | str
        if isinstance(given, os.PathLike):
            file = self._locate(given).absolute()
            source, name, cwd = Path(file.name), os.fsdecode(given), file.parent
            if is_dag_file(file):
                return self._fitter.add_dag(Options((file.name,)), _submitter(cwd))
        elif isinstance(given, str | Mapping):
            source, name, cwd = submit_text(given), "<submit>", Path.cwd()
        else:
            raise InputError(
                None, f"fit is True, a submit description, a DAG's Path, or a list, not {given!r}."
            )
        submitter, scoped = _submitter(cwd)._asdict(), config.scoped("SUBMIT")
        return self._fitter.add(
            read_submit(source, scoped, name=name, check_files=False, scripted=True, **submitter)
        )


def _is_untouched(controls: Controls, nodes: list[str]) -> bool:
    if sorted(controls.nodes()) != sorted(nodes) or controls.engine.conditions().cut_off:
        return False
    return not list(
        controls.engine.client.ads("Machine", 'State != "Unclaimed" && State != "Owner"', ["Name"])
    )


def _submitter(cwd: Path) -> Submitter:
    return Submitter(cwd, clean_environ(), user_name(), wall_time())
