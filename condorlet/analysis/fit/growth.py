"""Finds how far a job's requests can grow, by having it fail again and again on a boundless node."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence

from condorlet.analysis.check import attributes
from condorlet.analysis.check.player import NO_LOGS, playable
from condorlet.analysis.check.scenarios import YEAR
from condorlet.analysis.check.site import BOUNDLESS
from condorlet.analysis.fit.description import SIZE_KNOBS, size_knob
from condorlet.classad import ClassAd, references
from condorlet.client.requests import ClusterAds
from condorlet.lang.config import Config
from condorlet.model.outcomes import Evicted, Exit, Outcome, Overuses
from condorlet.model.story import tell
from condorlet.pool.control import operations
from condorlet.pool.simulation import SimulatedEngine
from condorlet.proto.common_pb2 import JobId
from condorlet.proto.schedd_pb2 import ActRequest, Selection
from condorlet.runtime.rpc.errors import Refused

_FEW_FAILURES, _MANY_FAILURES = 12, 100
_EVICTIONS = 3
"""No policy limits evictions, so a request that rises with each is followed only this far."""
_QUIET_STOPS = 30
_ANYWHERE = """
JOB_TRANSFORM_NAMES = $(JOB_TRANSFORM_NAMES) Anywhere
JOB_TRANSFORM_Anywhere = SET Requirements true
"""

Sizes = Mapping[str, float]


def growing(job: ClassAd, resources: Iterable[str]) -> list[str]:
    """The resources whose requests may change as the job is tried again."""
    transforms = (job.string(name) for name in job if name.lower().startswith("transformbody_"))
    edited = " ".join(transforms).lower()
    return [
        name
        for name in resources
        if f"request{name.lower()}" in edited
        or not references(job.get(f"Request{name}", 0), job).my.isdisjoint(attributes.HISTORY)
    ]


def sizes_taken(job: ClassAd, resources: Sequence[str], config: Config) -> Iterator[Sizes]:
    """The size of each slot that the job takes, in each way of failing. `resources` are those that grow."""
    values = {knob: str(size) for knob, size in BOUNDLESS.items()} | {"START": "true"}
    values |= {size_knob(name): str(1 << 40) for name in resources if name not in SIZE_KNOBS}
    config = config.with_values(values).followed_by(NO_LOGS + _ANYWHERE)
    with contextlib.closing(SimulatedEngine(config, 1)) as engine, contextlib.suppress(Refused):
        yield from _play(engine, job, [Evicted()] * _EVICTIONS)
        failures: list[Outcome] = [Exit(1), Overuses("memory")]
        for failure in [*failures, Overuses("disk")] if "Disk" in resources else failures:
            sizes = _play(engine, job, [failure] * _FEW_FAILURES)
            if len(sizes) > _FEW_FAILURES and sizes[-1] != sizes[_FEW_FAILURES // 2]:
                sizes = _play(engine, job, [failure] * _MANY_FAILURES)
            yield from sizes


def _play(engine: SimulatedEngine, job: ClassAd, failures: Sequence[Outcome]) -> list[Sizes]:
    client = engine.client
    cluster = ClusterAds(client.new_cluster(), playable(job), [ClassAd({"ProcId": 0})], [])
    client.submit_clusters([cluster], [*failures, Exit(0)])
    played, seen, quiet = JobId(cluster=cluster.id), 0, 0
    client.act(ActRequest.RELEASE, Selection(jobs=[played]))  # it may have been submitted on hold

    def is_over() -> bool:
        nonlocal seen, quiet
        story = client.story(played)
        seen, quiet = len(story.events), (quiet + 1) * (len(story.events) == seen)
        return not story.in_queue or quiet > _QUIET_STOPS or seen > 20 * _MANY_FAILURES

    operations.advance(engine, YEAR, until=is_over)
    attempts = tell(client.story(played)).attempts
    client.act(ActRequest.REMOVE, Selection(jobs=[played]))
    return [
        {**each.requested, "Cpus": each.cpus, "Memory": each.memory, "Disk": each.disk} for each in attempts
    ]
