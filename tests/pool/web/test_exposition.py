"""What a node's figures can do to a scrape."""

import asyncio

from prometheus_client.parser import text_string_to_metric_families

from condorlet.classad import ClassAd, encode
from condorlet.pool.web.exposition import scrape
from condorlet.proto.collector_pb2 import AdPage
from condorlet.proto.internal.metrics_pb2 import Metric
from condorlet.runtime.daemon.metrics import labelled, metric


class Daemon:
    def __init__(self, *metrics):
        self.metrics = metrics

    async def find(self, _request):
        yield AdPage(ads=[{"json": encode(ClassAd({"Name": "alpha", "MyAddress": "<node>"}))}])

    async def read(self, _request):
        return self


class Network(dict):
    def connect(self, _interface, address):
        return self[address]


def test_a_node_can_neither_spoil_a_scrape_nor_add_to_the_heads_figures():
    odd = [
        Metric(name=""),
        metric("ads", "", 9),
        metric("up", "", 0),
        labelled("node_x", "", "__name__", {("a",): 1}),
    ]
    network = Network(head=Daemon(metric("ads", "", 2)), node=Daemon(metric("node_jobs", "", 3), *odd))
    text = asyncio.run(scrape(network, {"collector": "head"})).decode()
    samples = [each for family in text_string_to_metric_families(text) for each in family.samples]
    assert sorted((each.name, each.labels["daemon"], each.value) for each in samples) == [
        ("condorlet_ads", "collector", 2),
        ("condorlet_node_jobs", "alpha", 3),
        ("condorlet_up", "alpha", 1),
        ("condorlet_up", "collector", 1),
    ]
