"""How a manager behaves: its options, over the DAG's CONFIG file, over the pool's DAGMAN_* knobs.

The limits are the exception: neither options nor the CONFIG file can raise the pool's.
"""

import math
from collections.abc import Mapping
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
    "DAGMAN_CONDOR_RM_EXE": ("",),
    "DAGMAN_CONDOR_SUBMIT_EXE": ("",),
    "DAGMAN_MUNGE_NODE_NAMES": _TRUE,
    "DAGMAN_USE_OLD_FILE_PARSER": _FALSE,
}
"""The knobs that would change what a DAG does, each with the values that ask for nothing that we lack."""

CONFIG_VARIABLE = "_CONDOR_DAGMAN_CONFIG_FILE"
NODES_LOG = "@(DAG_DIR)/@(DAG_FILE).nodes.log"

LIMIT_KNOBS = {
    "max_jobs": "DAGMAN_MAX_JOBS_SUBMITTED",
    "max_idle": "DAGMAN_MAX_JOBS_IDLE",
    "max_pre": "DAGMAN_MAX_PRE_SCRIPTS",
    "max_post": "DAGMAN_MAX_POST_SCRIPTS",
    "max_hold": "DAGMAN_MAX_HOLD_SCRIPTS",
}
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
    graph_metrics: bool = False
    strictness: int = 1
    tolerance: int = 0
    fails_fast: bool = True
    holds_failed: bool = False
    submit_delay: int = 0
    hold_claim_time: int = 20
    suppress_notification: bool = False
    writes_subdag_submits: bool = True
    inherited: tuple[str, ...] = ()
    inherited_prefix: str = ""
    machine_attributes: tuple[str, ...] = ()
    nodes_log: str = NODES_LOG
    job_table_interval: int = 900
    site_limits: Mapping[str, float] = {}
    """The most that each limit may be, by its field."""


def dag_config(pool: Config, options: Options, graph: Graph, cwd: Path) -> Config:
    file, place = graph.extras.config or (options.config or pool.get("DAGMAN_CONFIG_FILE"), None)
    if file and options.config and (cwd / file).resolve() != (cwd / options.config).resolve():
        raise InputError(place, f"a DAG has one config file, and -config names another: {options.config}")
    config = (pool.followed_by(read_text(cwd / file, place, file), file) if file else pool).scoped("DAGMAN")
    if graph.extras.config or options.config:
        _refuse_lacking(config, file or "")
    return config


def with_own_file(pool: Config, environ: Mapping[str, str]) -> Config:
    """The pool's config with the config file that a manager's environment names. Sub-DAGs inherit it so."""
    file = environ.get(CONFIG_VARIABLE)
    return pool.with_values({"DAGMAN_CONFIG_FILE": file}) if file else pool


def _refuse_lacking(config: Config, file: str) -> None:
    """Raise for a knob that we lack in a DAG's own config file. A site's file only gets a warning."""
    for knob, (usual, *alike) in _LACKING.items():
        place, value = config.place(knob), (config.get(knob) or "").lower()
        if place and place.source == file and value not in ("", usual.lower(), *alike):
            fix = "Delete the line" + f", which leaves it {usual}" * bool(usual)
            raise InputError(place, f"condorlet does not have {knob} = {config.get(knob)}", f"{fix}.")


def read_settings(config: Config, pool: Config, options: Options) -> Settings:
    usual = Settings()

    def limit(given: int | None, knob: str, default: float, of: Config = config) -> float:
        """Zero is no limit."""
        most = given if given is not None else of.integer(knob, 0) if of.get(knob) else default
        return most if most > 0 else math.inf

    def switch(given: bool | None, knob: str, default: bool = False) -> bool:
        return config.boolean(knob, default) if given is None else given

    limits, site_limits = {}, {}
    for field, knob in LIMIT_KNOBS.items():
        limits[field] = limit(getattr(options, field), knob, getattr(usual, field))
        if not pool.boolean("DAGMAN_DISABLE_ADMIN_THROTTLE_LIMITING", False):
            site_limits[field] = limit(None, knob, getattr(usual, field), pool)
    settings = Settings(
        site_limits=site_limits,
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
        graph_metrics=switch(None, "DAGMAN_REPORT_GRAPH_METRICS"),
        strictness=max(config.integer("DAGMAN_USE_STRICT", usual.strictness), 0),
        tolerance=max(config.integer("DAGMAN_NODE_JOB_FAILURE_TOLERANCE", 0), 0),
        fails_fast=switch(None, "DAGMAN_REMOVE_JOB_LIST_ON_FAILURE", True),
        holds_failed=switch(None, "DAGMAN_PUT_FAILED_JOBS_ON_HOLD"),
        submit_delay=max(config.integer("DAGMAN_SUBMIT_DELAY", 0), 0),
        hold_claim_time=config.integer("DAGMAN_HOLD_CLAIM_TIME", usual.hold_claim_time),
        suppress_notification=switch(options.suppress_notification, "DAGMAN_SUPPRESS_NOTIFICATION"),
        writes_subdag_submits=switch(None, "DAGMAN_GENERATE_SUBDAG_SUBMITS", True),
        inherited=tuple(config.words("DAGMAN_INHERIT_ATTRS")),
        inherited_prefix=config.get("DAGMAN_INHERIT_ATTRS_PREFIX") or "",
        machine_attributes=tuple(config.words("DAGMAN_RECORD_MACHINE_ATTRS")),
        nodes_log=config.get("DAGMAN_DEFAULT_NODE_LOG") or NODES_LOG,
        job_table_interval=config.integer("DAGMAN_PRINT_JOB_TABLE_INTERVAL", usual.job_table_interval),
    )
    return _with_limits(settings, limits)


def _with_limits(settings: Settings, limits: Mapping[str, float]) -> Settings:
    site = settings.site_limits
    capped: dict[str, Any] = {field: min(most, site.get(field, most)) for field, most in limits.items()}
    return settings._replace(**capped)


def with_limits_of(manager: ClassAd, settings: Settings) -> Settings:
    """The settings, overridden by the limits in the manager's ad, so that `condor_qedit` can change them."""
    shown = {field: manager.integer(name, -1) for field, name in LIMIT_ATTRIBUTES.items()}
    return _with_limits(settings, {field: most or math.inf for field, most in shown.items() if most >= 0})
