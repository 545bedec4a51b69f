"""The ways in which a call of `htcondor2.Schedd` names jobs."""

import re

from condorlet.bindings.ads import ExprTree, constraint_text
from condorlet.bindings.errors import reported_as, require
from condorlet.classad import parse
from condorlet.client.requests import job_id, selection
from condorlet.proto.schedd_pb2 import Selection
from condorlet.proto.text import from_field

JobSpec = list[str] | str | int | ExprTree
"""Ids of jobs ("12.0") or clusters ("12" or 12), or a constraint."""


def chosen(job_spec: JobSpec) -> tuple[Selection, str]:
    """The ids and the constraint that a job_spec stands for. With both empty the schedd takes every job."""
    require(job_spec, (list, str, int, ExprTree), "job_spec")
    if isinstance(job_spec, list):
        for word in job_spec:
            require(word, str, "each member of job_spec")
            if not _is_id(word):
                raise ValueError(f"{word!r} in job_spec is neither a cluster nor a job id")
        return selection(job_spec), "" if job_spec else "false"
    if isinstance(job_spec, int):
        # By value, so that True and -1 name no job, where as constraints they would name them all.
        return Selection(), f"ClusterId == {job_spec}"
    if isinstance(job_spec, str) and _is_id(job_spec):
        return selection([job_spec]), ""
    return Selection(), checked(constraint_text(job_spec))


def is_by_id(selection: Selection) -> bool:
    """Whether all the jobs have full ids. Only then does HTCondor answer for each job."""
    return bool(selection.jobs) and not selection.clusters


def stop_at(since: str | int | ExprTree | None) -> str:
    """The `since` of a history query, as an expression."""
    if since is None:
        return ""
    require(since, (str, int, ExprTree), "since")
    text = constraint_text(since)
    if not isinstance(since, ExprTree) and (found := job_id(text)):
        cluster, proc = found
        return f"ClusterId == {cluster}" + ("" if proc is None else f" && ProcId == {proc}")
    return checked(text)


def checked(text: str) -> str:
    """Return the text if it is an expression, and otherwise raise ValueError."""
    with reported_as(ValueError):
        parse(from_field(text))
    return text


def _is_id(word: str) -> bool:
    return bool(re.fullmatch(r"[0-9]+(\.[0-9]+)?", word) and job_id(word))
