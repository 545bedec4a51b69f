"""What can be checked of deploy/ without running it."""

import configparser
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import ray
import yaml

from condorlet.lang.config import from_text
from condorlet.lang.config.problems import find_problems
from condorlet.pool.daemons.serving import leaving_time
from support import compose
from support.image import ROOT

DEPLOY = ROOT / "deploy"
OBJECTS = {each["kind"]: each for each in yaml.safe_load_all((DEPLOY / "kuberay/condorlet.yaml").read_text())}
CLUSTER = OBJECTS["RayCluster"]["spec"]
PODS = [group["template"] for group in (CLUSTER["headGroupSpec"], *CLUSTER["workerGroupSpecs"])]
TO_STOP = 20
"""Seconds that a worker needs after its jobs have left."""


def config(text):
    parsed = from_text(text)
    assert find_problems(parsed) == []
    return parsed


def test_a_stopped_worker_has_time_for_its_jobs_to_leave():
    allowed = compose.seconds(compose.read()["services"]["worker"]["stop_grace_period"])
    assert (
        allowed >= config((DEPLOY / "pool.conf").read_text()).integer("SHUTDOWN_GRACEFUL_TIMEOUT") + TO_STOP
    )


def test_workers_can_be_scaled_and_only_loopback_is_published_unless_asked():
    services = compose.read()["services"]
    assert not {"container_name", "hostname", "ports"} & services["worker"].keys()
    assert {port["host_ip"] for port in services["head"]["ports"]} == {"127.0.0.1"}
    opened = compose.read(CONDORLET_PUBLISH="0.0.0.0")["services"]["head"]["ports"]
    assert {port["host_ip"] for port in opened} == {"0.0.0.0"}


def test_the_image_names_the_uids_that_jobs_get():
    first, last = config("").get("CONDORLET_JOB_UIDS").split("-")
    assert f"$(seq {first} {last})" in (DEPLOY / "Dockerfile").read_text()


def test_the_manifests_objects_and_pods_fit_the_schemas_of_kubernetes():
    import kubernetes_validate

    pods = [{"apiVersion": "v1", "kind": "Pod", **pod} for pod in PODS]
    for each in (*pods, *(each for kind, each in OBJECTS.items() if kind != "RayCluster")):
        kubernetes_validate.validate(each, kubernetes_validate.latest_version(), strict=True)


def test_ray_has_a_token_and_gives_up_on_a_node_only_after_the_default_lease():
    assert CLUSTER["authOptions"] == {"mode": "token"} and "Secret" not in OBJECTS
    assert CLUSTER["rayVersion"].split(".")[:2] == ray.__version__.split(".")[:2]
    lease = config(OBJECTS["ConfigMap"]["data"]["pool.conf"]).integer("JOB_DEFAULT_LEASE_DURATION")
    for pod in PODS:
        found = {each["name"]: yaml.safe_load(each["value"]) for each in pod["spec"]["containers"][0]["env"]}
        assert (
            found["RAY_health_check_period_ms"] * found["RAY_health_check_failure_threshold"] > 1000 * lease
        )
        assert found["RAY_gcs_rpc_server_reconnect_timeout_s"] > lease


@pytest.mark.parametrize("role", ["head", "worker"])
def test_systemd_finds_no_fault_in_a_unit(role, tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze not found: run tests/lab/install.sh")
    text = (DEPLOY / f"systemd/condorlet-{role}.service").read_text()
    unit = tmp_path / f"condorlet-{role}.service"
    unit.write_text(text.replace("/opt/condorlet/bin", str(Path(sys.executable).parent)))
    done = subprocess.run(["systemd-analyze", "verify", "--man=no", unit], capture_output=True, text=True)
    assert (done.returncode, [line for line in done.stderr.splitlines() if "condorlet" in line]) == (0, [])
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(text)
    assert int(parser["Service"]["TimeoutStopSec"]) >= leaving_time(config("")) + TO_STOP
