"""The commands of deploy/systemd, on the image's /opt/condorlet, confined much as the units ask."""

import configparser
import os
import shutil
import signal

import pytest

from support import compose
from support.image import ROOT
from support.lab import Container, until

pytestmark = pytest.mark.timeout(900)

UIDS = {"condorlet": 9618, "root": 0}
COMMANDS = "/var/lib/condorlet/pool/bin"
JOB = "executable = /usr/bin/id\narguments = -u\noutput = out\nlog = log\nqueue\n"


def start(lab, image, role, flags="", mounts=()):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(ROOT / f"deploy/systemd/condorlet-{role}.service")
    service = unit["Service"]
    uid = UIDS[service.get("User", "root")]
    state, hidden = lab.folder / f"{role}-state", lab.folder / f"{role}-hidden"
    state.mkdir(int(service["StateDirectoryMode"], 8))
    os.chown(state, uid, uid)
    hidden.mkdir(0)
    variables = dict(each.split("=") for each in service.get("Environment", "").split())
    container = Container(
        image=":".join(image.layers),
        command=service["ExecStart"].replace("\\\n", " ").replace("$CONDORLET_FLAGS", flags).split(),
        environment={"PATH": "/usr/sbin:/usr/bin", **variables},
        uid=uid,
        gid=uid,
        mounts=[
            (str(state), f"/var/lib/{service['StateDirectory']}", False),
            *((str(hidden), home, True) for home in ("/home", "/root") if service.getboolean("ProtectHome")),
            *mounts,
        ],
        tmpfs=("/tmp", "/var/tmp"),
        read_only=service["ProtectSystem"] == "strict",
        capabilities=[name.removeprefix("CAP_") for name in service["CapabilityBoundingSet"].split()],
        no_new_privileges=service.getboolean("NoNewPrivileges"),
        cgroup=compose.limits(None, None),
    )
    return lab.host(role, container), service


def says(host, text):
    assert host.is_up, host.log.read_text()
    return text in host.log.read_text()


def test_the_units_commands_make_a_pool_that_runs_a_job_and_stops_cleanly(lab, image):
    head, of_head = start(lab, image, "head", "--address head")
    until(lambda: says(head, "the pool is up"))
    key = shutil.copy(head.path("/var/lib/condorlet/pool/secrets/join.key"), lab.folder / "join.key")
    worker, of_worker = start(lab, image, "worker", mounts=[(str(key), "/etc/condorlet/join.key", True)])
    until(lambda: says(worker, "the pool is up"))

    head.run(f"{COMMANDS}/condor_submit", input=JOB, folder="/tmp")
    head.run(f"{COMMANDS}/condor_wait", "/tmp/log")
    assert int(head.path("/tmp/out").read_text()) >= 60706
    head.run(*of_head["ExecReload"].split())
    for host, service in ((worker, of_worker), (head, of_head)):
        host.signal(signal.SIGTERM)
        assert host.wait(service.getint("TimeoutStopSec")) == 0
