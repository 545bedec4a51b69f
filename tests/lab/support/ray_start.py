"""`ray start`, as a program whose raylet does not race its agents.

A raylet waits a fixed 15 s for each agent's port that it was not told, and then aborts; on a busy machine the
agents need longer to load. `ray start` has a flag for each port, but never passes the dashboard agent's on.
"""

import sys
from unittest.mock import patch

from ray._private import services
from ray.scripts.scripts import main

_PORTS = {
    "metrics-export": 7000,
    "dashboard-agent-listen": 7001,
    "dashboard-agent-grpc": 7002,
    "runtime-env-agent": 7003,
}
_spawn = services.start_ray_process


def _spawn_told(command, process_type, *args, **kwargs):
    if process_type == "raylet":
        command = [*command, f"--dashboard_agent_listen_port={_PORTS['dashboard-agent-listen']}"]
    return _spawn(command, process_type, *args, **kwargs)


if __name__ == "__main__":
    sys.argv[1:1] = ["start", *(f"--{name}-port={port}" for name, port in _PORTS.items())]
    with patch.object(services, "start_ray_process", _spawn_told):
        main()
