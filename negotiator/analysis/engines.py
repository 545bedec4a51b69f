"""Tells a job that waits for a container engine what its nodes lack."""

import re
from collections.abc import Iterable

from condorlet.classad import ClassAd, Expr, references

_DOCKER = ("DockerOfflineReason", "install podman or Docker on a node")
_APPTAINER = ("SingularityOfflineReason", "install Apptainer on a node")
_NEEDS = {"hasdocker": _DOCKER} | dict.fromkeys(
    ("hascontainer", "hasdockerurl", "hassingularity", "hassif", "hassandboximage"), _APPTAINER
)
_IMAGES = ("ContainerImage", "DockerImage", "SingularityImage")
_MOST_REASONS = 3


def advice(condition: str, slots: Iterable[ClassAd]) -> list[str]:
    """What to say of a condition that none of these slots meets. A slot's ad has the reason."""
    words = re.findall(r"\w+", condition.lower())
    if not (need := next((_NEEDS[word] for word in words if word in _NEEDS), None)):
        return []
    reasons = list(dict.fromkeys(slot.string(need[0]) or need[1] for slot in slots))
    return [f"  It needs a container engine: {reason}." for reason in reasons[:_MOST_REASONS]]


def is_needed_by(clause: Expr, job: ClassAd) -> bool:
    """Whether the clause asks for the engine of the job's image, without which the job would be held."""
    return any(name in job for name in _IMAGES) and not _NEEDS.keys().isdisjoint(
        references(clause, job).target
    )
