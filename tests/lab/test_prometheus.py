"""Debian's Prometheus scrapes a head on loopback, with the configuration that the manual gives."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import urllib.request
from pathlib import Path

import pytest

from condorlet.runtime.rpc.callers import Level
from support.shared import free_ports
from support.threaded import threaded_head

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
PROMETHEUS = shutil.which("prometheus", path=CACHE / "condorlet-lab/prometheus/usr/bin")
MANUAL = Path(__file__).parents[2] / "docs/lab/monitoring.md"


def values(address, query):
    """A query's results by daemon; none while Prometheus starts."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with contextlib.suppress(OSError), direct.open(f"http://{address}/api/v1/query?query={query}") as answer:
        results = json.load(answer)["data"]["result"]
        return {each["metric"].get("daemon"): float(each["value"][1]) for each in results}
    return {}


@pytest.mark.skipif(not PROMETHEUS, reason="needs Prometheus: run tests/lab/install.sh")
@pytest.mark.parametrize("scheme", ["", "type: bearer, "])
def test_prometheus_scrapes_every_daemon_and_sees_a_silent_node(tmp_path, scheme):
    with threaded_head(tmp_path, nodes=2) as head:
        head.silence("node2")
        head.submit("executable = /bin/true\nhold = true\nqueue 3")
        head.write("prometheus.token", head.authority().issue("prometheus", Level.READ).text + "\n")
        shutil.copy(head.folder.secrets / "ca.crt", head.work)
        (config,) = re.findall(r"```yaml\n(.*?)```", MANUAL.read_text(), re.DOTALL)
        config = config.replace("lab1.example.org:9621", f"{head.host}:{head.port + 3}")
        config = config.replace("{credentials_file", f"{{{scheme}credentials_file")
        assert "example" not in config
        head.write("prometheus.yml", "global: {scrape_interval: 1s}\n" + config)
        address = f"127.0.0.1:{free_ports()}"
        flags = (
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address={address}",
        )
        with subprocess.Popen([PROMETHEUS, *flags], cwd=head.work, env={}) as prometheus:
            try:
                daemons = {"collector": 1, "negotiator": 1, "schedd": 1, "node1": 1, "node2": 0}
                head.until(lambda: values(address, "condorlet_up") == daemons)
                assert values(address, "condorlet_jobs") == {"schedd": 3}
                assert values(address, "condorlet_node_jobs") == {"node1": 0}
            finally:
                prometheus.kill()
