"""The pods of deploy/kuberay, each as a host of a lab. We stand in for the operator and the kubelet."""

import os
import secrets
import signal

import pytest
import yaml

from support import compose
from support.image import ROOT
from support.lab import Container, until
from support.lab_people import Person
from support.ray_cluster import FOR_A_BUSY_MACHINE, RAY_START

pytestmark = pytest.mark.timeout(900)

OBJECTS = {
    each["kind"]: each for each in yaml.safe_load_all((ROOT / "deploy/kuberay/condorlet.yaml").read_text())
}
CLUSTER = OBJECTS["RayCluster"]["spec"]
HEAD = OBJECTS["Service"]["metadata"]["name"]

SEARCH = """#!/bin/sh
PATH=/usr/bin:/bin
id -u
cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null
find /tmp /var/tmp /var/lib/ray /var/lib/condorlet /root -type f \\
    ! -name _condor_stdout -exec cat {} + 2>/dev/null
exit 0
"""


class Cluster:
    def __init__(self, lab, image):
        self.token = secrets.token_hex(32)
        self._lab, self._image = lab, image
        self._specs = {}
        self._volumes = {name: lab.folder / f"volume-{name}" for name in ("queue", "config")}
        for folder in self._volumes.values():
            folder.mkdir()
        os.chown(
            self._volumes["queue"],
            0,
            CLUSTER["headGroupSpec"]["template"]["spec"]["securityContext"]["fsGroup"],
        )
        self._volumes["queue"].chmod(0o2775)
        for name, text in OBJECTS["ConfigMap"]["data"].items():
            (self._volumes["config"] / name).write_text(text)

    def pod(self, name, group):
        pod = group["template"]["spec"]
        self._specs[name] = spec = pod["containers"][0]
        security = pod.get("securityContext", {}) | spec["securityContext"]
        limits = spec["resources"]["limits"]
        cpus, memory = int(limits["cpu"]), int(limits["memory"].removesuffix("Gi")) << 30
        flags = {"num-cpus": cpus, "memory": memory} | group["rayStartParams"]
        start = ["python /ray_start.py", "--head" if name == HEAD else f"--address={HEAD}:6379", "--block"]
        variables = compose.environment(self._image, name, security["runAsUser"]) | {
            "KUBERAY_GEN_RAY_START_CMD": " ".join([*start, *(f"--{k}={v}" for k, v in flags.items())]),
            "RAY_ADDRESS": f"{'127.0.0.1' if name == HEAD else HEAD}:6379",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": self.token,
            **FOR_A_BUSY_MACHINE,
            **{each["name"]: each["value"] for each in spec["env"]},
        }
        mounts = [
            (str(self._volumes[each["name"]]), each["mountPath"], each.get("readOnly", False))
            for each in spec.get("volumeMounts", ())
        ]
        container = Container(
            image=":".join(self._image.layers),
            command=[*spec["command"], *spec["args"]],
            environment=variables,
            uid=security["runAsUser"],
            gid=security["runAsGroup"],
            folder=spec.get("workingDir", self._image.config["WorkingDir"]),
            mounts=[*mounts, (str(RAY_START), "/ray_start.py", True)],
            capabilities=security["capabilities"].get("add", ()),
            no_new_privileges=not security["allowPrivilegeEscalation"],
            cgroup=compose.limits(cpus, memory),
        )
        return self._lab.host(name, container)

    def await_ready(self, host):
        def is_ready():
            assert host.is_up, host.log.read_text()
            return not host.run(
                *self._specs[host.name]["readinessProbe"]["exec"]["command"], check=False
            ).returncode

        until(is_ready, f"{host.name} to be ready", every=1)


def test_the_manifests_pods_make_a_pool_whose_jobs_cannot_read_rays_token(lab, image):
    cluster = Cluster(lab, image)
    head = cluster.pod(HEAD, CLUSTER["headGroupSpec"])
    cluster.await_ready(head)
    worker = cluster.pod("worker", CLUSTER["workerGroupSpecs"][0])
    cluster.await_ready(worker)
    # What the operator's init container waits for. It may be set to use a login shell.
    worker.run("/bin/bash", "-lc", f"ray health-check --address {HEAD}:6379")

    ann = Person(head, "ann", head.run("condor_token_create", "-identity", "ann").stdout)
    (machine,) = until(ann.machines, "the worker's ad", every=1).values()
    assert (machine["TotalCpus"], machine["TotalMemory"]) == (2, 4096 - 768)
    ann.write("search.sh", SEARCH)
    ann.fetch(ann.submit("executable = search.sh\noutput = found\ngetenv = true\nqueue"))
    found = ann.read("found")
    assert int(found.split()[0]) >= 60706 and "raylet" in found
    assert cluster.token not in found and "PRIVATE KEY" not in found

    assert (head.strays(), worker.strays()) == ([], [])
    head.signal(signal.SIGTERM)
    assert head.wait(CLUSTER["headGroupSpec"]["template"]["spec"]["terminationGracePeriodSeconds"]) == 0
