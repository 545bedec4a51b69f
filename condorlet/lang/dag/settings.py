"""How a manager behaves: its options, over the DAG's CONFIG file, over the pool's DAGMAN_* knobs."""

import math
from pathlib import Path
from typing import Any, NamedTuple

from condorlet.classad import ClassAd
from condorlet.errors import InputError
from condorlet.lang.config import Config
from condorlet.lang.dag.graph import Graph
from condorlet.lang.dag.options import Options
from condorlet.lang.macros import read_text

_TRUE, _FALSE = ("true", "t", "1"), ("false", "f", "0")
_LACKING: dict[str, tuple[str, ...]] = {
    "DAGMAN_ALLOW_ANY_NODE_NAME_CHARACTERS": _FALSE,
    "DAGMAN_DEFAULT_NODE_LOG": ("@(DAG_DIR)/@(DAG_FILE).nodes.log",),
    "DAGMAN_GENERATE_SUBDAG_SUBMITS": _TRUE,
    "DAGMAN_INHERIT_ATTRS": ("",),
    "DAGMAN_MUNGE_NODE_NAMES": _TRUE,
    "DAGMAN_NODE_JOB_FAILURE_TOLERANCE": ("0",),
    "DAGMAN_PUT_FAILED_JOBS_ON_HOLD": _FALSE,
    "DAGMAN_RECORD_MACHINE_ATTRS": ("",),
    "DAGMAN_REMOVE_JOB_LIST_ON_FAILURE": _TRUE,
    "DAGMAN_REMOVE_NODE_JOBS": _TRUE,
    "DAGMAN_SUBMIT_DELAY": ("0",),
    "DAGMAN_USE_STRICT": ("1", "0"),
    "DAGMAN_WRITE_PARTIAL_RESCUE": _TRUE,
}
"""The knobs that would change what a DAG does, each with the values that ask for nothing that we lack."""

LIMIT_ATTRIBUTES = {
    "max_jobs": "DAGMan_MaxJobs",
    "max_idle": "DAGMan_MaxIdle",
    "max_pre": "DAGMan_MaxPreScripts",
    "max_post": "DAGMan_MaxPostScripts",
    "max_hold": "DAGMan_MaxHoldScripts",
}
"""The attribute of the manager's job that shows each limit. In it, 0 is no limit."""


class Settings(NamedTuple):
    """A manager's settings. The defaults are HTCondor's."""

    max_jobs: float = math.inf
    max_idle: float = 1000
    max_pre: float = 20
    max_post: float = 20
    max_hold: float = 20
    max_job_holds: float = 100
    submit_attempts: int = 6
    priority: int = 0
    always_run_post: bool = False
    retry_first: bool = False
    depth_first: bool = False
    append_vars: bool = False
    one_job_a_node: bool = False
    suppress_job_logs: bool = False
    record_retry: bool = False
    auto_rescue: bool = True
    most_rescues: int = 100
    reset_retries: bool = True
    metrics_version: int = 2


def dag_config(pool: Config, options: Options, graph: Graph, cwd: Path) -> Config:
    file, place = graph.extras.config or (options.config or pool.get("DAGMAN_CONFIG_FILE"), None)
    if file and options.config and (cwd / file).resolve() != (cwd / options.config).resolve():
        raise InputError(place, f"a DAG has one config file, and -config names another: {options.config}")
    config = (pool.followed_by(read_text(cwd / file, place, file), file) if file else pool).scoped("DAGMAN")
    if graph.extras.config or options.config:
        _refuse_lacking(config, file or "")
    return config


def _refuse_lacking(config: Config, file: str) -> None:
    """Raise for a knob that we lack in a DAG's own config file. A site's file only gets a warning."""
    for knob, (usual, *alike) in _LACKING.items():
        place, value = config.place(knob), (config.get(knob) or "").lower()
        if place and place.source == file and value not in ("", usual.lower(), *alike):
            fix = "Delete the line" + f", which leaves it {usual}" * bool(usual)
            raise InputError(place, f"condorlet does not have {knob} = {config.get(knob)}", f"{fix}.")


def read_settings(config: Config, options: Options) -> Settings:
    usual = Settings()

    def limit(given: int | None, knob: str, default: float) -> float:
        """Zero is no limit."""
        most = given if given is not None else config.integer(knob, 0) if config.get(knob) else default
        return most if most > 0 else math.inf

    def switch(given: bool | None, knob: str, default: bool = False) -> bool:
        return config.boolean(knob, default) if given is None else given

    return Settings(
        max_jobs=limit(options.max_jobs, "DAGMAN_MAX_JOBS_SUBMITTED", usual.max_jobs),
        max_idle=limit(options.max_idle, "DAGMAN_MAX_JOBS_IDLE", usual.max_idle),
        max_pre=limit(options.max_pre, "DAGMAN_MAX_PRE_SCRIPTS", usual.max_pre),
        max_post=limit(options.max_post, "DAGMAN_MAX_POST_SCRIPTS", usual.max_post),
        max_hold=limit(options.max_hold, "DAGMAN_MAX_HOLD_SCRIPTS", usual.max_hold),
        max_job_holds=limit(None, "DAGMAN_MAX_JOB_HOLDS", usual.max_job_holds),
        submit_attempts=min(max(config.integer("DAGMAN_MAX_SUBMIT_ATTEMPTS", usual.submit_attempts), 1), 16),
        priority=options.priority or config.integer("DAGMAN_DEFAULT_PRIORITY", 0),
        always_run_post=switch(options.always_run_post, "DAGMAN_ALWAYS_RUN_POST"),
        retry_first=switch(None, "DAGMAN_RETRY_NODE_FIRST"),
        depth_first=switch(None, "DAGMAN_SUBMIT_DEPTH_FIRST"),
        append_vars=switch(None, "DAGMAN_DEFAULT_APPEND_VARS"),
        one_job_a_node=switch(None, "DAGMAN_PROHIBIT_MULTI_JOBS"),
        suppress_job_logs=switch(None, "DAGMAN_SUPPRESS_JOB_LOGS"),
        record_retry="retry" in map(str.lower, config.words("DAGMAN_NODE_RECORD_INFO")),
        auto_rescue=switch(options.auto_rescue, "DAGMAN_AUTO_RESCUE", True),
        most_rescues=min(max(config.integer("DAGMAN_MAX_RESCUE_NUM", usual.most_rescues), 0), 999),
        reset_retries=switch(None, "DAGMAN_RESET_RETRIES_UPON_RESCUE", True),
        metrics_version=config.integer("DAGMAN_METRICS_FILE_VERSION", usual.metrics_version),
    )


def with_limits_of(manager: ClassAd, settings: Settings) -> Settings:
    """The settings, overridden by the limits in the manager's ad, so that `condor_qedit` can change them."""
    shown = {field: manager.integer(name, -1) for field, name in LIMIT_ATTRIBUTES.items()}
    limits: dict[str, Any] = {field: most or math.inf for field, most in shown.items() if most >= 0}
    return settings._replace(**limits)
