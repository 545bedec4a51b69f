"""How a daemon states its figures. They are worked out only when someone asks."""

from collections.abc import Mapping

from condorlet.model.causes import printable
from condorlet.proto.internal.metrics_pb2 import Metric, Sample


def metric(name: str, help: str, value: float) -> Metric:
    return labelled(name, help, "", {(): value})


def labelled(name: str, help: str, labels: str, values: Mapping[tuple[str, ...], float]) -> Metric:
    """`labels` names the parts of each key, with spaces between."""
    samples = (
        Sample(labels=dict(zip(labels.split(), map(printable, key), strict=True)), value=value)
        for key, value in sorted(values.items())
    )
    return Metric(name=f"condorlet_{name}", help=help, samples=samples)
