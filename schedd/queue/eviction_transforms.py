"""A job's own transforms, which apply when it is evicted, and the limits on those of a spooled job."""

import re
from collections.abc import Iterator

from condorlet.classad import ClassAd
from condorlet.errors import CondorletError
from condorlet.lang.config import Config
from condorlet.lang.config.transforms import Transform, parse_transform
from condorlet.model import outcomes
from condorlet.model.job_terms import (
    DELIVERY_ERROR,
    OUTPUT_WAITING,
    RESULTS_WAITING,
    SHADOW,
    SHADOW_SUBMIT,
    SPOOLED,
    is_spooled,
)
from condorlet.runtime.ownership import TOKEN_SUBJECT

SCHEDDS_OWN = (SPOOLED, TOKEN_SUBJECT, SHADOW, SHADOW_SUBMIT, RESULTS_WAITING, OUTPUT_WAITING, DELIVERY_ERROR)
"""The attributes that nobody may set, not even an administrator."""
GIVEN = frozenset(
    name.lower() for name in ("Owner", "User", "ClusterId", "QDate", "MyType", "TargetType", *SCHEDDS_OWN)
)
CHARGED_TO = ("AccountingGroup", "AcctGroupUser")
GUARDED = GIVEN.union(name.lower() for name in (*CHARGED_TO, "JobUniverse", outcomes.ATTRIBUTE))
"""The lower-case attributes that are checked when a job is spooled, and that its rules cannot change."""

_MOST_EDITS = 20
"""The most transforms that a spooled job may have, and the most edits in each."""
_EDIT_BY_PATTERN = re.compile(r"(copy|rename|delete)[\s\\]+/", re.IGNORECASE)
"""An edit by pattern. It is looked for before parsing, since compiling one can take any amount of memory."""


def eviction_transforms(job: ClassAd) -> Iterator[tuple[str, str]]:
    """The tag and the body of each transform in the job's TransformOnEvict."""
    tags = job.string("TransformOnEvict").replace(",", " ").split()
    for tag in tags[:_MOST_EDITS] if is_spooled(job) else tags:
        yield tag, job.string(f"TransformBody_{tag}")


def plain_transform(config: Config, tag: str, body: str) -> Transform | None:
    """The transform, if it is a few fixed edits. Macros could read the head's files and run its commands."""
    if "$" in body or _EDIT_BY_PATTERN.search(body):
        return None
    try:
        transform = parse_transform(tag, body.replace("\x1e", "\n"), config)
    except CondorletError:
        return None
    is_plain = not transform.lines and not any(edit.pattern for edit in transform.edits)
    return transform if is_plain and len(transform.edits) <= _MOST_EDITS else None
