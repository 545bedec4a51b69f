"""Explains one job: what has happened to it, why it is idle, and whether anything more can happen."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from condorlet.classad import ClassAd, decode
from condorlet.client.client import Client
from condorlet.client.requests import job_query
from condorlet.lang.codes import JobStatus, Reason
from condorlet.lang.cron import is_scheduled
from condorlet.model import start_times
from condorlet.model.job_terms import (
    DELIVERY_ERROR,
    OUTPUT_WAITING,
    is_dag_manager,
    is_spooled,
    runs_beside_schedd,
    shadow_of,
)
from condorlet.model.story import Event, Story, tell
from condorlet.proto import services
from condorlet.proto.common_pb2 import JobId
from condorlet.proto.negotiator_pb2 import Analysis
from condorlet.proto.schedd_pb2 import JobStory
from condorlet.proto.text import from_field, to_field
from condorlet.runtime.rpc.errors import Refused

if TYPE_CHECKING:
    from condorlet.model.dag.story import DagStory

_ROUNDS_OF_A_LOOP = 20
_SHOWN_OF_A_LOOP = 4


def match_analysis(client: Client, job: JobId) -> Analysis:
    """The negotiator's analysis of a job. If the job has just left the queue, the summary says so."""
    try:
        return client.analyze(job)
    except Refused as refusal:  # it has just left the queue
        return Analysis(summary=to_field(str(refusal)))


def dead_end(client: Client, job: JobId, record: JobStory) -> str | None:
    """Why a job in the queue will stay as it is until a person acts; None if it may yet move."""
    if record.policy_pending or not record.in_queue:
        return None
    story, ad = tell(record), decode(record.ad.json)
    if story.status == "held":
        codes = f"{ad.integer('HoldReasonCode')}/{ad.integer('HoldReasonSubCode')}"
        return f"is held ({codes}), and no policy will release it: {ad.string('HoldReason')}"
    if story.status == "running" and is_dag_manager(ad):
        return _dag_dead_end(client, ad)
    if story.status == "idle" and not runs_beside_schedd(ad):
        analysis = match_analysis(client, job)
        return f"will never start: {from_field(analysis.summary)}" if analysis.hopeless else None
    # A job that is only on its way out, while its process ends, has no such wish.
    if story.status in ("completed", "removed") and ad.boolean("LeaveJobInQueue", now=record.now):
        return f"{story.failure or 'has completed'}, but leave_in_queue keeps it in the queue"
    return None


def _dag_dead_end(client: Client, manager: ClassAd) -> str | None:
    if any(manager.integer(f"DAG_Nodes{script}run") for script in ("Pre", "Post", "Hold")):
        return None
    live = f"DAGManJobId == {manager.integer('ClusterId')} && JobStatus != 3 && JobStatus != 4"
    jobs = client.query_all(job_query(["ClusterId", "JobStatus", "DAGNodeName"], constraint=live))
    clusters = {job.integer("ClusterId") for job in jobs}
    held = sum(job.integer("JobStatus") == JobStatus.HELD for job in jobs)
    # Where its counts differ from the queue, the manager has news to act on.
    if (len(clusters), held) != (manager.integer("DAG_NodesQueued"), manager.integer("DAG_JobsHeld")):
        return None
    first = None
    for ad in jobs:
        job = JobId(cluster=ad.integer("ClusterId"), proc=ad.integer("ProcId"))
        if (reason := dead_end(client, job, client.story(job))) is None:
            return None
        node = ad.string("DAGNodeName")
        first = first or f"waits for node {node}, whose job {job.cluster}.{job.proc} {reason}"
    return first


def dag_story(client: Client, record: JobStory) -> DagStory | None:
    """For a DAG's manager, the story of its nodes."""
    return _dag_of(client, ad) if is_dag_manager(ad := decode(record.ad.json)) else None


def _dag_of(client: Client, manager: ClassAd, node: str = "") -> DagStory | None:
    """A DAG's story, or at least one node's: from its journal if that is here, or else from the schedd."""
    from condorlet.model.dag.story import tell_dag

    if not (client.is_remote or is_spooled(manager)):
        story = tell_dag(manager) if node else tell_dag(manager, partial(_ad_of, client))
        if story:
            return story
    return _reported(client, manager, node)


def _reported(client: Client, manager: ClassAd, node: str = "") -> DagStory | None:
    from condorlet.model.dag.report import clipped, read_report
    from condorlet.proto.internal.nodejobs_pb2 import DagQuery

    schedd, cluster = client.connect(services.BlockingNodeJobs, "schedd"), manager.integer("ClusterId")
    query = DagQuery(cluster=cluster, node=clipped(node))
    if (dag := read_report(manager, client.retry(lambda: list(schedd.report(query))))) is None:
        return None
    inner = {}
    for name, each in () if node else dag.story.nodes.items():
        is_nested = dag.kinds[name] == "SUBDAG" and each.clusters and each.clusters[-1] > cluster
        job = _ad_of(client, each.clusters[-1]) if is_nested else None
        if job and job.integer("DAGManJobId") == cluster and (story := _reported(client, job)):
            inner[name] = story
    return dag.story.with_inner(inner)


def _ad_of(client: Client, cluster: int) -> ClassAd | None:
    try:
        return decode(client.story(JobId(cluster=cluster)).ad.json)
    except Refused:
        return None


def dag_context(client: Client, record: JobStory, longest: int | None) -> str:
    """The job's place in a DAG: how a manager's nodes stand, or the tries of a node; or else empty."""
    if dag := dag_story(client, record):
        return dag.text(longest)
    ad = decode(record.ad.json)
    if not (name := ad.string("DAGNodeName")):
        return ""
    manager = _ad_of(client, ad.integer("DAGManJobId"))
    if not (manager and (dag := _dag_of(client, manager, name)) and name in dag.nodes):
        return ""
    return "\n".join([f"It is node {name} of {dag.name}:", *list(dag.nodes[name].lines())[-(longest or 0) :]])


def explanation(client: Client, job: JobId, record: JobStory, longest: int | None = None) -> str:
    """The job's story, and why it is idle, held or in a loop."""
    story, looping = tell(record), loop(record)
    parts = [story.text(_SHOWN_OF_A_LOOP if looping and longest else longest), looping]
    if story.status == "idle" and runs_beside_schedd(ad := decode(record.ad.json)):
        parts.append(f"Why it is idle: {idle_beside_schedd(ad, record.now)}")
    elif story.status == "idle":
        analysis = match_analysis(client, job)
        edits = (f"  {edit.name} = {edit.text}" for edit in analysis.edits)
        reasons = "\n".join(filter(None, (analysis.summary, analysis.advice, *edits)))
        parts.append(f"Why it is idle: {from_field(reasons)}")
    elif OUTPUT_WAITING in (ad := decode(record.ad.json)):
        why = ad.string(DELIVERY_ERROR) or "the shadow on the machine that submitted it has yet to take it"
        advice = f" Mend that, and run: condor_transfer_data {job.cluster}.{job.proc}"
        is_stuck = DELIVERY_ERROR in ad and story.status == "removed"
        parts.append(f"Its output waits on the head: {why}.{advice * is_stuck}")
    if rules := "\n".join(unfired_releases(record)):
        parts.append(f"Why it is not released:\n{rules}")
    return "\n\n".join(filter(None, [*parts, dag_context(client, record, longest)]))


def idle_beside_schedd(job: ClassAd, now: float) -> str:
    """Why a job of the scheduler or the local universe is idle. No node has a say in it."""
    place = (
        "on the machine that submitted it, while its shadow is there,"
        if shadow_of(job)
        else "beside the schedd,"
    )
    return (
        start_times.cooling(job, now)
        or start_times.deferral(job, now)
        or f"it runs {place} as soon as its Requirements and the config's "
        "START_SCHEDULER_UNIVERSE or START_LOCAL_UNIVERSE are true there."
    )


def unfired_releases(record: JobStory) -> Iterator[str]:
    """For a held job, a line for each release rule: its place, its value and the values it read."""
    sources = {origin.attribute.lower(): origin.source for origin in record.origins if not origin.clause}
    for state in record.releases:
        rule = state.rule
        source = sources.get(rule.rule.lower())
        values = ", ".join(f"{name} = {text}" for name, text in sorted(rule.values.items()))
        line = f"{rule.rule} = {rule.expression}{f' ({source})' if source else ''} is {state.value}"
        yield from_field(line + f", with {values}" * bool(values))
    if record.releases:
        code = decode(record.ad.json).integer("HoldReasonCode")
        is_overruled = not record.policy_pending and any(state.value == "true" for state in record.releases)
        if code == Reason.UserRequest:
            yield "No rule releases a job that a person has held."
        elif code != Reason.ShadowException and is_overruled:
            yield "It has been held as often as SYSTEM_MAX_RELEASES allows."


def loop(record: JobStory) -> str:
    """A sentence that names the rule which keeps sending the job back to the queue; or else empty."""
    story = tell(record)
    rounds = _rounds(story)
    is_over = story.status in ("completed", "removed") or (
        story.status == "held" and not record.policy_pending
    )
    if is_over or len(rounds) < _ROUNDS_OF_A_LOOP or is_scheduled(decode(record.ad.json)):
        return ""
    if (cause := rounds[0].cause) is None and (code := rounds[0].code) != Reason.SuccessfulCheckpoint:
        times = len(list(itertools.takewhile(lambda event: event.code == code, rounds)))
        failing = f"It is in a loop: {times:,} attempts in a row ended with code {code}: {rounds[0].reason}"
        return failing if times >= _ROUNDS_OF_A_LOOP else ""
    if not (cause and cause.expression):
        return ""
    where = f" ({cause.source})" if cause.source else ""
    verb = "released it" if rounds[0].kind == "released" else "had it run again"
    rule = f"{cause.rule} = {cause.expression}{where}"
    return f"It is in a loop: {rule} has {verb} {len(rounds):,} times in a row."


def _rounds(story: Story) -> list[Event]:
    """The job's latest returns to the queue that had the same rule, the last first."""
    returns = [event for event in reversed(story.events) if event.kind in ("evicted", "released", "lost")]
    runs = itertools.groupby(returns, lambda event: event.cause and event.cause.rule)
    return next((list(run) for _, run in runs), [])
