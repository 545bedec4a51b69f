"""Whose a job is, and what of it others may see. Decisions that every daemon must make alike."""

import re

from condorlet.classad import ClassAd, ParseError, encode, parse, references
from condorlet.model.job_terms import as_submitted
from condorlet.proto.common_pb2 import Cause
from condorlet.proto.schedd_pb2 import JobEvent, JobStory
from condorlet.runtime.rpc.callers import Caller, Level

TOKEN_SUBJECT = "AuthTokenSubject"
"""Given by the schedd to a cluster that was submitted with a token: the name in it."""

PRIVATE = frozenset({"environment", "env", "match_exp_environment", "match_exp_env"})
"""The attributes, in lower case, that only a job's owner and administrators see."""

_SETS_PRIVATE = re.compile(rf"(?:^|; )(?:{'|'.join(sorted(PRIVATE))}) = ", re.IGNORECASE)


def owns(caller: Caller, job: ClassAd) -> bool:
    """Whether the caller may change the job and read its files: its owner may, and any administrator."""
    if caller.has(Level.ADMINISTRATOR):
        return True
    return caller.has(Level.WRITE) and as_submitted(job).get("Owner") == caller.name


def without_private(ad: ClassAd, parent: ClassAd | None = None) -> ClassAd:
    """The ad's own attributes that anyone may see, over another parent."""
    public = ad.only(frozenset(ad.own_keys()) - PRIVATE)
    public.parent = parent
    return public


def hide_private(story: JobStory, job: ClassAd) -> None:
    """Take out of a story what only the job's owner may see."""
    story.ad.json = encode(without_private(job.flattened()))
    for event in story.events:
        if event.kind == JobEvent.EDITED and _SETS_PRIVATE.search(event.reason):
            event.reason = "(its environment was changed)"
        _hide_values(event.cause, job)
    for release in story.releases:
        if _hide_values(release.rule, job):
            release.value = "undefined"


def _hide_values(cause: Cause, job: ClassAd) -> bool:
    secret = [name for name in cause.values if _may_be_private(name, job)]
    for name in secret:
        del cause.values[name]
    return bool(secret)


def _may_be_private(reference: str, job: ClassAd) -> bool:
    if reference.rpartition(".")[2].lower() in PRIVATE:
        return True
    try:
        reads = references(parse(reference), job)
    except ParseError:
        return True
    return reads.opaque or not PRIVATE.isdisjoint(reads.my)
