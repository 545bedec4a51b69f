"""Container jobs on a shared pool's node, which is root's or an unprivileged account's."""

import shutil

import pytest

from support import registry
from support.account import FOLDER
from support.lab import PRIVATE
from support.registry import APPTAINER, IMAGE

pytestmark = [
    pytest.mark.timeout(600),
    pytest.mark.skipif(not (APPTAINER and shutil.which("bwrap")), reason="needs Apptainer and bubblewrap"),
]

LOOK = f"""#!/bin/sh
cat /etc/image
echo changed > /etc/image || echo read-only
ls {FOLDER}/secrets {PRIVATE}/home/job.sub || echo hidden
echo mine > /tmp/file && cat /tmp/file
"""
FILL = "#!/bin/sh\nhead -c 300m /dev/zero > /dev/shm/big\nexec /bin/sleep 4321\n"
# Without its soft signal, it would leave only after ten minutes.
TRAP = "#!/bin/sh\ntrap 'exit 0' TERM\n/bin/setsid /bin/sleep 4321 &\nwhile :; do sleep 0.1; done\n"


def start(lab, as_root):
    ann = registry.container_host(lab, as_root=as_root)
    node = lab.hosts["node"]
    ann.write("pool.conf", f"NUM_CPUS = 2\nMEMORY = 2048\nSINGULARITY = {APPTAINER}\n")
    ann.condorlet("up", "--head", "--address", "node", "--nodes", "1", "--config", "pool.conf")
    assert set(ann.rows("status", "CondorletConfinement HasSIF HasDocker")) == {"bubblewrap true true"}

    def run(lines, script):
        ann.write("job.sh", script)
        files = "output = $(Cluster).out\nerror = $(Cluster).err\nshould_transfer_files = YES"
        cluster = ann.submit(f"executable = job.sh\n{files}\n{lines}\nqueue")
        ended = ("-constraint", f"ClusterId == {cluster} && JobStatus >= 4")
        found = lambda command: ann.rows(command, "ExitCode HoldReasonCode HoldReason", *ended)  # noqa: E731
        (row,) = ann.until(lambda: found("q") or found("history"), "the job to end")
        if not row.startswith("0 "):
            return row
        return (ann.home / f"{cluster}.out").read_text()

    return ann, node, run


@pytest.mark.parametrize("as_root", [False, True], ids=["unprivileged", "root"])
def test_a_container_job_is_confined_and_cannot_change_the_cache(lab, as_root):
    ann, node, run = start(lab, as_root)
    image, seen = f"container_image = docker://{IMAGE}:v1", "tiny\nread-only\nhidden\nmine\n"
    assert run(image, LOOK) == seen
    pulled = registry.pulls(node, "v1")
    # A job outside any container does not even find the cache.
    search = "#!/bin/sh\nls -d ../images/* ../../images/* 2>/dev/null; echo searched\n"
    assert run("", search) == "searched\n"
    assert run(image, LOOK) == seen
    assert registry.pulls(node, "v1") == pulled

    assert "manifest unknown" in run(f"container_image = docker://{IMAGE}:absent", LOOK)

    registry.build_sif(ann)
    assert run("container_image = tiny.sif", LOOK) == seen
    assert run(f"{image}\nrequest_memory = 128", FILL).split()[1] == "34"
    assert not registry.sleepers(node)

    ann.write("job.sh", TRAP)
    cluster = ann.submit(f"executable = job.sh\n{image}\nshould_transfer_files = YES\nqueue")
    ann.until(lambda: registry.sleepers(node), "the job to run")
    ann.condorlet("vacate_job", cluster)
    ann.until(
        lambda: ann.rows("q", "NumJobStarts", cluster) == ["2"], "the job to leave and start again", 120
    )
    ann.condorlet("rm", cluster)
    ann.until(lambda: not registry.sleepers(node), "its processes to go", 120)

    assert node.strays() == []
    ann.condorlet("down")
    assert not list((node.folder / "var-tmp").iterdir())


@pytest.mark.parametrize("as_root", [False, True], ids=["unprivileged", "root"])
def test_the_docker_universe_has_its_meaning_and_is_confined(lab, as_root):
    ann, node, run = start(lab, as_root)
    entry = ("--tag", "entry", "--config.entrypoint", "/bin/echo", "--config.entrypoint", "entered")
    node.run("umoci", "config", "--image", f"{PRIVATE}/oci:v1", *entry)
    registry.push(node, "entry", "entry")
    plain, entered = (f"universe = docker\ndocker_image = {IMAGE}:{tag}" for tag in ("v1", "entry"))
    own = "transfer_executable = false\nexecutable ="

    assert run(plain, LOOK) == "tiny\nread-only\nhidden\nmine\n"
    assert run(f"{plain}\nexecutable =", "") == "tiny\n"
    assert run(f"{entered}\n{own} word\narguments = $(DOLLAR)HOME", "") == "entered word $HOME\n"
    assert run(f"{entered}\n{own} echo\narguments = a\ndocker_override_entrypoint = true", "") == "a\n"
    assert run(f"{plain}\n{own} nonesuch", "").startswith("undefined 35 ")
    call = "#!/bin/sh\nwget -qO- http://127.0.0.1:5000/v2/ || echo offline\n"
    assert run(plain, call).strip() == "{}"
    assert run(f"{plain}\ndocker_network_type = none", call) == "offline\n"
    assert run(f"{plain}\nrequest_memory = 128", FILL).split()[1] == "34"
    assert not registry.sleepers(node)
    ann.condorlet("down")


@pytest.mark.parametrize("as_root", [False, True], ids=["unprivileged", "root"])
def test_a_session_is_inside_the_jobs_container(lab, as_root):
    ann, node, _ = start(lab, as_root)
    registry.enter_container(
        ann, node, f"container_image = docker://{IMAGE}:v1", LOOK, "read-only\nhidden\nmine\n"
    )
    ann.condorlet("down")
