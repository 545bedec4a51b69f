"""A simulated pool with the few conveniences that the simulation's own tests need."""

import textwrap
from pathlib import Path

from condorlet.classad import ClassAd, decode, encode, parse
from condorlet.lang.config import from_text
from condorlet.lang.submit import read_submit
from condorlet.pool.control import operations
from condorlet.pool.simulation import SimulatedEngine
from condorlet.proto.common_pb2 import Ad, JobId
from condorlet.proto.schedd_pb2 import ActRequest, EditRequest, JobEvent, JobQuery, Selection


class Simulated(SimulatedEngine):
    """`with Simulated(config, nodes) as pool`. A job is named by its cluster and, if not 0, its proc."""

    def __init__(self, config="", nodes=1, seed=0, faultless=False):
        super().__init__(from_text(textwrap.dedent(config)), nodes, seed=seed, faultless=faultless)

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        self.close()
        assert kind or not self.faults(), self.faults()

    def faults(self):
        """What the daemons have logged that no lost message or crash explains."""
        return [
            f"{record.processName}: {record.getMessage()}: {record.exc_info and record.exc_info[1]!r}"
            for record in self.log
            if record.exc_info or record.levelname == "ERROR"
        ]

    def describe(self, lines="", count=1, owner="ann"):
        text = f"executable = /bin/true\n{textwrap.dedent(lines)}\nqueue {count}\n"
        config = self.config.scoped("SUBMIT")
        return read_submit(
            text, config, cwd=Path("/"), environ={}, owner=owner, now=self.now(), name="job.sub"
        )

    def submit(self, lines, *outcomes, count=1, owner="ann"):
        """Returns the cluster's id, once the pool has done all that it can at this time."""
        ((cluster, _),), _ = self.client.submit(self.describe(lines, count, owner), outcomes)
        self.advance(0)
        return cluster

    def advance(self, seconds):
        operations.advance(self, seconds)

    def story(self, cluster, proc=0):
        return self.client.retry(lambda: self.client.schedd.story(JobId(cluster=cluster, proc=proc)))

    def ad(self, cluster, proc=0):
        return decode(self.story(cluster, proc).ad.json)

    def values(self, cluster, *names):
        ad = self.ad(cluster)
        return [ad.evaluate(name) if name in ad else None for name in names]

    def events(self, cluster, *kinds):
        return [event for event in self.story(cluster).events if JobEvent.Kind.Name(event.kind) in kinds]

    def kinds(self, cluster, proc=0):
        return [JobEvent.Kind.Name(event.kind) for event in self.story(cluster, proc).events]

    def queue(self):
        return list(self.client.query(JobQuery()))

    def history(self):
        return list(self.client.history(JobQuery()))

    def act(self, action, cluster):
        request = ActRequest(action=action, selection=Selection(clusters=[cluster]))
        list(self.client.stream(lambda: self.client.schedd.act(request)))
        self.advance(0)

    def edit(self, cluster, **expressions):
        values = Ad(json=encode(ClassAd({name: parse(text) for name, text in expressions.items()})))
        self.client.schedd.edit(EditRequest(selection=Selection(clusters=[cluster]), values=values))
        self.advance(0)
