"""Rules for a job's container image: what kind it is, whether it travels with the job, and what it needs."""

import os
from collections.abc import Iterator

from condorlet.lang.codes import CONTAINER_UNIVERSES
from condorlet.lang.config.unsupported import CONTAINER_KNOB, CONTAINERS
from condorlet.lang.submit.ad_builder import NOTE, AdBuilder
from condorlet.lang.submit.rules import refusals
from condorlet.lang.submit.settings import Setting

PULLED = ("docker://", "oras://")
"""The images that a node's engine fetches from a registry."""

_NOT_ACCEPTED = ("instance://", "library://", "shub://")
_NEEDS = {"WantDockerImage": "HasDockerURL", "WantSIF": "HasSIF", "WantSandboxImage": "HasSandboxImage"}
_USUAL_NETWORKS = ("", "host", "none", "nat")
_TRANSFERRED = f"{NOTE}transferred image"
_CLAUSE = f"{NOTE}container clause"


def image(job: AdBuilder, universe: str, setting: Setting | None) -> None:
    """The part of the universe's rule that concerns the image. `setting` is what named the universe."""
    docker, container = job.setting("docker_image"), job.setting("container_image")
    if container and universe == "docker":
        raise container.error("cannot go with universe = docker", "Write: universe = container")
    if container and docker:
        raise container.error("cannot go with docker_image", "Remove one of the two.")
    if job.submission.checked and (given := docker or container or job.setting("my.singularityimage")):
        refusals.refuse(job, given, CONTAINERS)
    if not (given := docker or container):
        if setting and universe in CONTAINER_UNIVERSES:
            raise setting.error("needs a container_image or a docker_image")
        return
    if not (name := given.unquoted().strip()) or (container and name.startswith(_NOT_ACCEPTED)):
        raise given.error("is not a valid image", "Name a docker:// image, a .sif file or a folder.")
    if universe in ("scheduler", "local") and not job.config.boolean(CONTAINER_KNOB, False):
        raise given.error(f"a job of the {universe} universe runs in no container", "Remove one of the two.")
    if universe == "docker":
        job.set("DockerImage", name, given)
        job.imply("WantDocker", True, given)
        job.imply(_CLAUSE, "TARGET.HasDocker", given)
        return
    kind = "WantDockerImage" if docker else _kind(name)
    job.imply("WantContainer", True, given)
    job.imply(kind, True, given)
    job.imply(_CLAUSE, f"TARGET.HasContainer && TARGET.{_NEEDS[kind]}", given)
    if docker:
        job.set("DockerImage", name, given)
    else:
        _locate(job, name, given)


def _kind(name: str) -> str:
    if name.startswith("docker:"):
        return "WantDockerImage"
    return "WantSIF" if name.endswith(".sif") else "WantSandboxImage"


def _locate(job: AdBuilder, name: str, given: Setting) -> None:
    """Say where the node finds a container_image: in a registry, in its own files, or among the input."""
    is_shared = name.startswith(tuple(job.config.words("CONTAINER_SHARED_FS")))
    if is_shared or not job.flag("transfer_container", True) or job.config.boolean(CONTAINER_KNOB, False):
        origin = "local"
    elif name.startswith(PULLED):
        origin = name.partition(":")[0]
    else:
        origin = name.partition(":")[0] if ":" in name else "cedar"
        job.imply("ContainerImageFullPath", name, given)
        job.imply(_TRANSFERRED, name, given)
        if name.endswith("/"):
            job.warn(
                given, "the / at the end sends the image's contents, so the node finds no image. Remove it."
            )
        name = os.path.basename(name.removesuffix("/"))
    if origin != "local" and given.text.startswith('"'):
        job.warn(given, "HTCondor would look for a file with the quotes in its name. Remove them.")
    job.set("ContainerImage", name, given)
    job.imply("ContainerImageSource", origin, given)


def has_image(job: AdBuilder) -> bool:
    return job.has(_CLAUSE)


def runs_on_host(job: AdBuilder) -> bool:
    """Whether the pool leaves the image out of a job that runs a program."""
    return job.config.boolean(CONTAINER_KNOB, False) and not job.submission.scripted


def is_in_image(job: AdBuilder, executable: str) -> bool:
    """Whether the site takes this executable to be the image's, though the job does not say so."""
    if not (has_image(job) and executable.startswith("/")) or job.setting("transfer_executable"):
        return False
    return job.config.boolean("SUBMIT_CONTAINER_NEVER_XFER_ABSOLUTE_CMD", False)


def transferred_image(job: AdBuilder) -> list[str]:
    """The image's path or URL, if it is to be among the job's input files."""
    return [name] if (name := job.string(_TRANSFERRED)) else []


def clauses(job: AdBuilder) -> Iterator[tuple[str, Setting | None]]:
    """What the image asks of a slot. These take the place of the clause on the operating system."""
    if job.config.boolean(CONTAINER_KNOB, False):
        return
    for text in job.string(_CLAUSE).split(" && "):
        yield text, job.cause(_CLAUSE)
    if job.has("WantDocker") and job.string("DockerNetworkType") not in _USUAL_NETWORKS:
        yield "StringListMember(My.DockerNetworkType, TARGET.DockerNetworks)", job.cause("DockerNetworkType")
