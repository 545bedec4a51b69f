"""A pool in a container that has nearly reached its memory limit."""

import pytest

from support import compose
from support.lab import Container

pytestmark = pytest.mark.timeout(900)

LIMIT, FREE = 4 << 30, 50 << 20
RAYS_ESTIMATE = "from ray._private import utils; print(utils.estimate_available_memory())"


def test_a_pool_starts_where_ray_sees_too_little_free_memory(lab, image):
    container = Container(
        image=":".join(image.layers),
        command=["/usr/bin/tini", "sleep", "infinity"],
        environment=compose.environment(image, "full", 9618),
        uid=9618,
        gid=9618,
        cgroup=compose.limits(1, LIMIT) | {"memory.current": f"{LIMIT - FREE}\n"},
    )
    host = lab.host("full", container)
    assert int(host.run("python", "-c", RAYS_ESTIMATE).stdout) == FREE
    host.run("condorlet", "up", timeout=400)
    assert host.run("condorlet", "health").stdout == "Healthy.\n"
