"""Someone else's Ray cluster, with each node on its own host of a lab."""

import secrets
from pathlib import Path

from support.account import Account

RAY_START = Path(__file__).with_name("ray_start.py")
FOR_A_BUSY_MACHINE = {
    "RAY_prestart_worker_first_driver": "0",
    "RAY_worker_register_timeout_seconds": "600",
    "RAY_agent_register_timeout_ms": "600000",
}

BYSTANDER = """
import sys, ray
ray.init(address=sys.argv[1], namespace="theirs", log_to_driver=False)
@ray.remote(num_cpus=0)
class Bystander:
    def pid(self):
        import os
        return os.getpid()
print(ray.get(Bystander.options(name="b", lifetime="detached", get_if_exists=True).remote().pid.remote()))
print(sum(actor["State"] != "DEAD" for actor in ray._private.state.actors().values()))
"""


class Cluster:
    def __init__(self, lab, **settings):
        self.lab = lab
        self.token = secrets.token_hex(32)
        self.env = {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": self.token,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_memory_monitor_refresh_ms": "0",
            **FOR_A_BUSY_MACHINE,
            **settings,
        }
        self.head = self._host("head")
        self.address = f"{self.head.address}:6379"
        self._start(self.head, "--head", "--include-dashboard=false", "--no-monitor", "--num-cpus=1")
        self.account = Account(self.head, self.env)

    def add(self, name, *flags, env=None):
        self._start(host := self._host(name), f"--address={self.address}", "--num-cpus=1", *flags, env=env)
        return host

    def node_of(self, host):
        """Its startd's name, once that is advertised."""

        def named():
            return [name for name in self.account.machines() if name.startswith(f"{host.name}-")]

        return self.account.until(named, f"a startd on {host.name}")[0]

    def bystander(self):
        """The process id of someone else's actor, and how many actors live."""
        return self.head.run("python", "-c", BYSTANDER, self.address, env=self.env).stdout.split()

    def _host(self, name):
        host = self.lab.host(name)
        # With this file in its HOME, no part of Ray asks whether it is in a cloud.
        (host.folder / "home/ray_bootstrap_config.yaml").write_text("{}")
        return host

    def _start(self, host, *flags, env=None):
        own = (f"--node-ip-address={host.address}", "--num-gpus=0", "--object-store-memory=80000000")
        command = ("python", "-P", RAY_START, *own, "--include-log-monitor=false", *flags)
        host.run(*command, env={**self.env, **(env or {})}, timeout=300)
