"""Carries out a person's action or edit on however many jobs, a turn of them to each commit."""

import functools
import itertools
from collections.abc import AsyncIterator, Iterator

from condorlet.classad import decode
from condorlet.model.job_terms import SHADOW_SUBMIT, shadow_of
from condorlet.model.query import AdFilter
from condorlet.proto.common_pb2 import Query
from condorlet.proto.internal.spool_pb2 import OutboxItem
from condorlet.proto.schedd_pb2 import ActPage, ActRequest, ActResult, EditReply, EditRequest, ShadowedJobs
from condorlet.runtime.ownership import owns
from condorlet.runtime.rpc.callers import Caller
from condorlet.schedd.effects import OutboxRow
from condorlet.schedd.job import Job, job_key, split_key
from condorlet.schedd.requests import actions, permissions
from condorlet.schedd.requests.pages import Selector
from condorlet.schedd.requests.privacy import View
from condorlet.schedd.requests.quota import Quota
from condorlet.schedd.state.journal import Journal
from condorlet.schedd.state.state import State
from condorlet.schedd.state.usage import PER_ROW

_JOBS_PER_TURN = 2000
_REACH_WAITING_JOBS = (ActRequest.REMOVE, ActRequest.RELEASE)


async def act(journal: Journal, request: ActRequest, caller: Caller) -> AsyncIterator[ActPage]:
    selector, wanted = Selector(request.selection), AdFilter(Query(constraint=request.constraint))
    see, named = View(caller), bool(request.selection.ListFields())

    def begin(state: State, now: float) -> list[int]:
        waiting = selector.waiting(state.queue) if request.action in _REACH_WAITING_JOBS else []
        return waiting + selector.queued(state.queue)

    def carry_out(keys: list[int], state: State, now: float) -> ActPage:
        page = ActPage()
        for job in filter(None, map(state.queue.waiting, keys)):
            if not (owns(caller, job.ad) and wanted.matches(job.ad, now)):
                continue
            if request.action == ActRequest.REMOVE:
                state.queue.drop_waiting(job)
            elif request.action == ActRequest.RELEASE:
                state.queue.release_waiting(job, now)
        for job in filter(None, map(state.queue.jobs.get, keys)):
            if not owns(caller, job.ad):
                if named and wanted.matches(see(job.ad), now):
                    page.results.add(job=job.id, outcome=ActResult.DENIED)
            elif wanted.matches(job.ad, now):
                outcome = actions.act(state.queue, state.dispatcher, job, request, caller, now)
                page.results.add(job=job.id, outcome=outcome)
        return page

    keys = await journal.change(begin)
    present = set(keys if request.selection.jobs else ())
    missing = [id for id in request.selection.jobs if job_key(id.cluster, id.proc) not in present]
    if missing:
        yield ActPage(results=[ActResult(job=id, outcome=ActResult.NOT_FOUND) for id in missing])
    for turn in _turns(keys):
        yield await journal.change(functools.partial(carry_out, turn))


async def edit(journal: Journal, quota: Quota, request: EditRequest, caller: Caller) -> EditReply:
    selector, wanted = Selector(request.selection), AdFilter(Query(constraint=request.constraint))
    values = decode(request.values.json)
    actions.check_editable(caller, values, journal.state.queue.policy.frozen)
    if request.shadow_edit:
        permissions.check_shadow_id(caller, request.shadow_edit)

    def begin(state: State, now: float) -> list[int]:
        barred = permissions.barred_from_edit(caller, state.queue.clusters, request, now)
        keys = selector.waiting(state.queue) + selector.queued(state.queue)
        return [key for key in keys if split_key(key)[0] not in barred] if barred else keys

    def carry_out(keys: list[int], state: State, now: float) -> EditReply:
        waiting, jobs = (
            [job for job in filter(None, map(find, keys)) if wanted.matches(job.ad, now)]
            for find in (state.queue.waiting, state.queue.jobs.get)
        )
        permissions.check_room(caller, (*waiting, *jobs), values)
        if not permissions.is_administrator(caller):
            size = (2 * len(request.values.json) + PER_ROW) * (len(waiting) + len(jobs))  # ad and event
            quota.check(state.queue, caller.name, size, "The edit has stopped, perhaps part of the way.")
            quota.add(caller.name, size)
        for job in waiting:
            state.queue.edit_waiting(job, values)
        actions.edit(state.queue, state.dispatcher, jobs, values, now)
        shadowed = list(_shadowed([*waiting, *jobs]))
        if request.shadow_edit:
            state.transaction.effects.changes.shadow_logs += [
                OutboxRow(shadow, None, OutboxItem(edit=request.shadow_edit, edited=edited))
                for shadow, edited in shadowed
            ]
        return EditReply(jobs=len(jobs), shadowed=[edited for _, edited in shadowed])

    turns = _turns(await journal.change(begin))
    replies = [await journal.change(functools.partial(carry_out, keys)) for keys in turns]
    shadowed = [each for reply in replies for each in reply.shadowed]
    return EditReply(jobs=sum(reply.jobs for reply in replies), shadowed=shadowed)


def _shadowed(jobs: list[Job]) -> Iterator[tuple[str, ShadowedJobs]]:
    for cluster, own in itertools.groupby(jobs, lambda job: job.cluster):
        if submit := cluster.ad.string(SHADOW_SUBMIT):
            procs = [job.id.proc for job in own]
            yield shadow_of(cluster.ad), ShadowedJobs(submit=submit, cluster=cluster.id, procs=procs)


def _turns(keys: list[int]) -> Iterator[list[int]]:
    return (keys[start : start + _JOBS_PER_TURN] for start in range(0, len(keys), _JOBS_PER_TURN))
