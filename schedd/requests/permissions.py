"""What a caller may put into the queue: in a submit, or in an edit.

None of this keeps the schedd from opening a person's paths. `files.places` and `spooled_logs` do that.
"""

import os
import pwd
import re
from collections.abc import Iterable, Mapping

from condorlet.classad import ClassAd, excess_in
from condorlet.lang.codes import Universe
from condorlet.model import outcomes
from condorlet.model.causes import printable
from condorlet.model.job_terms import SHADOW, SHADOW_SUBMIT, SPOOLED, is_spooled, shadow_of
from condorlet.model.owner_accounts import OS_USER
from condorlet.model.query import AdFilter
from condorlet.proto.common_pb2 import Query
from condorlet.proto.internal.spool_pb2 import ShadowSubmit
from condorlet.proto.schedd_pb2 import EditRequest
from condorlet.runtime.ownership import TOKEN_SUBJECT, owns
from condorlet.runtime.rpc.callers import Caller, Level
from condorlet.runtime.rpc.errors import Forbidden, Refused
from condorlet.schedd.job import Cluster, Job
from condorlet.schedd.queue.eviction_transforms import CHARGED_TO, GIVEN, GUARDED, SCHEDDS_OWN
from condorlet.schedd.queue.group_rights import MAP, GroupRights

_LONGEST_ACCOUNT = 200
_SIGNATURE = re.compile(r" \(by user [^()]*\)$")
_SHADOW_ID = re.compile(r"[0-9a-f]{1,32}")
_NOTHING_QUEUED = "Nothing was queued."


def is_administrator(caller: Caller) -> bool:
    return caller.has(Level.ADMINISTRATOR)


# Submits


def check_may_name_paths(caller: Caller) -> None:
    if not is_administrator(caller):
        raise Forbidden(
            f"Permission denied: only an administrator's jobs may use the head's files. {_NOTHING_QUEUED}\n"
            "  Send the job's files with it: condor_submit -spool, or the RPC Spool.Submit."
        )


def check_shadow_id(caller: Caller, id: str) -> None:
    if not (caller.name and _SHADOW_ID.fullmatch(id)):
        raise Refused("A shadow needs a person's token, and its ids are hexadecimal numbers.")


def give(shared: ClassAd, caller: Caller, now: float, *, spooled: bool, shadow: ShadowSubmit | None) -> None:
    """Write into a new cluster's ad what only the schedd may say."""
    for name in SCHEDDS_OWN:
        shared.discard(name)
    if shadow is not None:
        check_shadow_id(caller, shadow.shadow)
        check_shadow_id(caller, shadow.submit)
        shared.update({SHADOW: shadow.shadow, SHADOW_SUBMIT: shadow.submit})
    if caller.name:
        shared.update({"Owner": caller.name, TOKEN_SUBJECT: caller.name})
        shared.update({"MyType": "Job", "TargetType": "Machine"})
    if spooled:
        shared.update({SPOOLED: True, "StageInStart": int(now), "StageInFinish": int(now)})


def restore_given(job: ClassAd) -> None:
    """Drop the job's own values of the attributes that only the schedd may set."""
    for name in GIVEN.intersection(job.own_keys()):
        if job.parent is not None and name in job.parent:
            job[name] = job.parent[name]
        else:
            job.discard(name)


def check_job(caller: Caller, job: ClassAd) -> None:
    """Refuse what a spooled job may not say. Each value must be a constant, so that it stays as checked."""
    universe = job.get("JobUniverse", int(Universe.VANILLA))
    allowed = (
        (Universe.VANILLA, Universe.SCHEDULER, Universe.LOCAL) if shadow_of(job) else (Universe.VANILLA,)
    )
    if universe not in allowed or type(universe) is not int:
        raise Forbidden(
            "Permission denied: a spooled job must be in the vanilla universe, since the others run where "
            f"they are submitted. {_NOTHING_QUEUED}\n  Submit it without -spool."
        )
    if is_administrator(caller):
        return
    _check_bulk(job, _NOTHING_QUEUED)
    _check_charged_to(caller, job, _NOTHING_QUEUED)
    if outcomes.is_scripted(job):
        _check_script(job)


def _check_bulk(ad: ClassAd, ending: str) -> None:
    if excess := excess_in(ad.own_items()):
        raise Refused(
            f"The job's ad is too large: {printable(excess)}. {ending}\n  Put data in an input file."
        )


def _check_charged_to(caller: Caller, values: ClassAd, ending: str) -> None:
    for attribute in CHARGED_TO:
        if (name := values.get(attribute, caller.name)) == caller.name:
            continue
        if not (isinstance(name, str) and "@" not in name and name.endswith(f".{caller.name}")):
            raise Forbidden(
                f"Permission denied: {attribute} must be text that ends in your own name, {caller.name}, "
                f"and not {printable(str(name), 100)}. {ending}\n"
                "  Give accounting_group alone. Only an administrator may charge a job to someone else."
            )
        if len(name) > _LONGEST_ACCOUNT or not name.isprintable():
            raise Refused(f"{attribute} must be at most {_LONGEST_ACCOUNT} printable characters. {ending}")


def check_group(rights: GroupRights, caller: Caller, values: ClassAd, ending: str = _NOTHING_QUEUED) -> None:
    """Refuse an AccountingGroup that the configuration does not give the caller. It must be constant."""
    name = values.get("AccountingGroup", caller.name)
    if name == caller.name or is_administrator(caller):
        return
    group, allowed = str(name).removesuffix(f".{caller.name}"), rights.of(caller.name)
    if group not in allowed:
        where = f"the user map {MAP}" if rights.has_map else "GROUP_NAMES"
        raise Forbidden(
            f'Permission denied: {caller.name} may not use the accounting group "{printable(group, 100)}". '
            f"{ending}\n  Leave it out, or use one of: {printable(', '.join(allowed), 500)}. "
            f"The administrator adds groups in {where}."
        )


def _check_script(job: ClassAd) -> None:
    text = job.get(outcomes.ATTRIBUTE)
    if not isinstance(text, str) or "$$(" in text:
        raise Refused(f"{outcomes.ATTRIBUTE} must be plain text. {_NOTHING_QUEUED}")
    for outcome in outcomes.script_of(job):
        if isinstance(outcome := outcomes.ending(outcome), outcomes.Asks):
            raise Forbidden(
                f"Permission denied: only an administrator's job may call a function. {_NOTHING_QUEUED}"
            )
        if isinstance(outcome, outcomes.NodeLost):
            raise Forbidden(
                f"Permission denied: only an administrator's job may crash a node. {_NOTHING_QUEUED}"
            )


# Actions and edits


def signed(reason: str, command: str, caller: Caller, job: ClassAd) -> str:
    """The reason for an action, ending with who did it. A command's own word for that is not trusted."""
    if reason and not caller.name:
        return printable(reason)
    if not (name := caller.name):
        # The pool's own account is the owner of every job that came without a token.
        name = _account() if TOKEN_SUBJECT in job else job.string("Owner")
    return f"{printable(_SIGNATURE.sub('', reason)) or f'via {command}'} (by user {printable(name)})"


def _account() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return f"uid{os.getuid()}"


def check_values(caller: Caller, values: ClassAd) -> None:
    """Refuse an edit of attributes that the caller may not change."""
    names = {name.lower(): name for name in values}
    locked = set(map(str.lower, SCHEDDS_OWN))
    if not is_administrator(caller):
        locked |= GUARDED.difference(map(str.lower, CHARGED_TO))
        _check_bulk(values, "No job was changed.")
        _check_charged_to(caller, values, "No job was changed.")
    for key in sorted(locked.intersection(names)):
        raise Forbidden(f"Permission denied: {names[key]} cannot be edited. No job was changed.")


def check_room(caller: Caller, jobs: Iterable[Job], values: ClassAd) -> None:
    """Refuse an edit that would make an ad too large. Edits that are each small may add up to that."""
    for job in () if is_administrator(caller) else jobs:
        (edited := job.ad.copy()).update(values)
        _check_bulk(edited, f"The edit stopped before job {job}.")


def _is_from_elsewhere(caller: Caller, job: ClassAd) -> bool:
    return caller.domain.lower() not in ("", job.string("User").rpartition("@")[2].lower())


def barred_from_edit(
    caller: Caller, clusters: Mapping[int, Cluster], request: EditRequest, now: float
) -> set[int]:
    """The clusters that the edit must pass over. Forbidden if it asks for one of them in particular."""
    barred: set[int] = set()
    if is_administrator(caller):
        return barred
    selection, wanted = request.selection, AdFilter(Query(constraint=request.constraint))
    named = {*selection.clusters, *(job.cluster for job in selection.jobs)}
    for id, cluster in clusters.items():
        is_named = id in named or cluster.ad.string("Owner") in selection.owners
        if not owns(caller, cluster.ad):
            if is_named:
                raise Forbidden(f"Permission denied to edit the jobs of cluster {id}. No job was changed.")
            barred.add(id)
        elif OS_USER in cluster.ad and _is_from_elsewhere(caller, cluster.ad):
            raise Forbidden(
                f"Permission denied: cluster {id} runs as the Unix account {caller.name}, and your token is "
                f"for {caller.name}@{caller.domain}. No job was changed."
            )
        elif not (is_spooled(cluster.ad) and TOKEN_SUBJECT in cluster.ad):
            # Whichever attribute it is, one of the job's paths may refer to it. If the head's own account
            # spooled it, that account fetches to those paths.
            jobs = () if selection.ListFields() else cluster.jobs.values()
            if is_named or any(wanted.matches(job.ad, now) for job in jobs):
                raise Forbidden(
                    f"Permission denied: cluster {id} uses the head's own files, "
                    "so only an administrator may edit it. No job was changed."
                )
            barred.add(id)
    return barred
