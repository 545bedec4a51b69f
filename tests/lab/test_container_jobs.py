"""Jobs in real Apptainer and podman, on the local pool of an unprivileged account."""

import re
from pathlib import Path

import pytest

from support import registry
from support.lab import PRIVATE, Lab
from support.registry import APPTAINER, IMAGE, PODMAN

pytestmark = pytest.mark.timeout(600)

EXAMPLE = Path(__file__).parents[2] / "examples" / "memory-retry"

needs_apptainer = pytest.mark.skipif(not APPTAINER, reason="needs Apptainer: see install-containers.sh")
needs_podman = pytest.mark.skipif(not PODMAN, reason="needs podman, runc and newuidmap")
ENGINES = [
    pytest.param(f"container_image = docker://{IMAGE}", id="Apptainer", marks=needs_apptainer),
    pytest.param(f"universe = docker\ndocker_image = {IMAGE}", id="podman", marks=needs_podman),
]
each_engine = pytest.mark.parametrize("image", ENGINES)


@pytest.fixture(scope="module")
def ann(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("containers")) as lab:
        account = registry.container_host(lab)
        (account.home / "example").mkdir()
        account.node = lab.hosts["node"]
        account.write("pool.conf", f"NUM_CPUS = 4\nMEMORY = 4096\nSINGULARITY = {APPTAINER or ''}\n")
        account.condorlet("up", "--config", "pool.conf")
        yield account
        assert account.node.strays() == []


def submit(ann, lines, script, jobs=1):
    ann.write("job.sh", f"#!/bin/sh\n{script}\n")
    files = "output = $(Cluster).out\nerror = $(Cluster).err\nshould_transfer_files = YES"
    return ann.submit(f"executable = job.sh\n{files}\n{lines}\nqueue {jobs}")


def ending(ann, cluster, attributes="ExitCode"):
    """Of the job once it has left the queue or is held."""
    held = ("-constraint", f"ClusterId == {cluster} && JobStatus == 5")
    return ann.until(
        lambda: ann.rows("history", attributes, cluster) or ann.rows("q", "HoldReasonCode HoldReason", *held),
        "the job to end",
    )


def output(ann, cluster):
    return path.read_text() if (path := ann.home / f"{cluster}.out").exists() else ""


def sleepers(ann):
    return registry.sleepers(ann.node)


@each_engine
def test_the_sandbox_the_ads_the_environment_and_the_exit_code(ann, image):
    ann.write("in.txt", "input\n")
    lines = f"""{image}:v1
        input = in.txt
        transfer_input_files = in.txt
        arguments = "'two words' $HOME"
        environment = "ODD='$(DOLLAR)(id) `id` ""q""' no.name=1 APPTAINER_BIND=/var:/host"
        container_target_dir = /srv
    """
    script = """cat /etc/image in.txt -
        printf '%s\\n' "$@" "$ODD" "$PWD $HOME $_CONDOR_SCRATCH_DIR" "$(id -u)"
        grep -h -e '^ProcId =' -e '^Cpus =' "$_CONDOR_JOB_AD" "$_CONDOR_MACHINE_AD"
        ls -d /host /mnt/home/pool.conf 2>/dev/null
        echo made > result.txt; echo complaint >&2
        /bin/setsid /bin/sleep 4321 &
        exit 3"""
    cluster = submit(ann, lines, script)
    assert ending(ann, cluster) == ["3"]
    assert output(ann, cluster).splitlines() == [
        *("tiny", "input", "input", "two words", "$HOME", '$(id) `id` "q"', "/srv /srv /srv"),
        *(str(registry.UID), "ProcId = 0", "Cpus = 1"),
    ]
    assert (ann.home / f"{cluster}.err").read_text() == "complaint\n"
    assert (ann.home / "result.txt").read_text() == "made\n"
    (ann.home / "result.txt").unlink()
    assert not sleepers(ann)


@each_engine
def test_a_job_without_transfer_or_executable_runs_the_images_own_command(ann, image):
    cluster = ann.submit(f"{image}:v1\noutput = $(Cluster).out\nqueue")
    assert ending(ann, cluster) == ["0"]
    assert output(ann, cluster) == "tiny\n"


@each_engine
def test_the_soft_signal_arrives_and_no_process_is_left(ann, image):
    script = """trap 'echo asked; exit 0' USR1
        /bin/setsid /bin/sleep 4321 &
        echo ready
        while :; do sleep 0.1; done"""
    cluster = submit(ann, f"{image}:v1\nkill_sig = SIGUSR1\nstream_output = true", script)
    ann.until(lambda: output(ann, cluster) and sleepers(ann), "the job to run")
    ann.condorlet("hold", cluster)
    ann.until(lambda: output(ann, cluster) == "ready\nasked\n", "the signal to arrive")
    ann.until(lambda: not sleepers(ann), "its processes to go")
    ann.condorlet("rm", cluster)


@each_engine
def test_a_job_over_its_memory_is_killed_and_climbs_its_ladder(ann, image):
    script = "(head -c 200m /dev/zero; sleep 3) | dd bs=200M iflag=fullblock count=2 of=/dev/null"
    cluster = submit(ann, f"{image}:v1\nrequest_memory = 128\nretry_request_memory = 1024", script)
    assert ending(ann, cluster, "ExitCode NumJobStarts MemoryProvisioned") == ["0 2 1024"]
    if "universe = docker" in image:
        assert ann.host.run("podman", "ps", "--all", "--quiet").stdout == ""


@each_engine
def test_a_failed_pull_is_a_hold_with_the_cause(ann, image):
    cluster = submit(ann, f"{image}:absent", "true")
    (hold,) = ending(ann, cluster)
    assert hold.startswith("35 ")
    assert "Cannot pull image" in hold
    assert "manifest unknown" in hold


@each_engine
def test_an_image_is_pulled_once(ann, image):
    registry.push(ann.node, tag := f"once{len(image)}")
    first = submit(ann, f"{image}:{tag}", "true", jobs=3)
    ann.until(lambda: ann.rows("history", "ExitCode", first) == ["0"] * 3, "the jobs to end")
    once = registry.pulls(ann.node, tag)
    assert ending(ann, submit(ann, f"{image}:{tag}", "true")) == ["0"]
    assert registry.pulls(ann.node, tag) == once
    assert ending(ann, submit(ann, f"{image}:{tag}\ndocker_pull_policy = always", "true")) == ["0"]
    assert registry.pulls(ann.node, tag) == 2 * once > 0


@needs_apptainer
def test_a_sif_file_a_folder_and_a_singularity_image(ann):
    registry.build_sif(ann)
    ann.write("broken.sif", "not an image")
    forms = [
        "container_image = tiny.sif",
        f"container_image = {PRIVATE}/image\ntransfer_container = false",
        f'+SingularityImage = "{PRIVATE}/home/tiny.sif"',
    ]
    for cluster in [submit(ann, lines, "cat /etc/image") for lines in forms]:
        assert ending(ann, cluster) == ["0"]
        assert output(ann, cluster) == "tiny\n"
    (hold,) = ending(ann, submit(ann, "container_image = broken.sif", "true"))
    assert hold.startswith("45 ")
    assert "neither a SIF image nor a folder" in hold


@each_engine
def test_the_memory_retry_example_runs_in_a_pool_that_lies_in_a_temporary_folder(ann, image):
    for name in ("job.sh", "pool.conf"):
        ann.write(f"example/{name}", (EXAMPLE / name).read_text())
    text = (EXAMPLE / "retry.sub").read_text().replace("\nqueue", f"\n{image}:v1\noutput = retry.out\nqueue")
    ann.write("example/retry.sub", text)
    environment = {"TMPDIR": "/var/tmp", "_CONDOR_SINGULARITY": APPTAINER or "", **ann.env}
    ann.host.run("condorlet", "run", "example/retry.sub", "--config", "example/pool.conf", env=environment)
    assert (ann.home / "retry.out").read_text() == "done, in a slot of 8192 MB\n"


@needs_podman
def test_a_program_that_podman_cannot_start_is_a_hold(ann):
    lines = f"universe = docker\ndocker_image = {IMAGE}:v1\nexecutable = absent\ntransfer_executable = false"
    (hold,) = ending(ann, ann.submit(f"{lines}\nerror = absent.err\nqueue"))
    assert hold.startswith("35 ")
    assert "not found" in hold


@each_engine
def test_a_container_does_not_outlive_its_startd(ann, image):
    lines = f"{image}:v1\nperiodic_remove = JobStatus == 1 && NumJobStarts > 0"
    cluster = submit(ann, lines, "/bin/setsid /bin/sleep 4321 &\nexec /bin/sleep 4321")
    ann.until(lambda: sleepers(ann) == 2, "the job to run")
    ann.until(lambda: ann.rows("q", "NumJobStarts", cluster) == ["1"], "its start to be recorded")
    ann.node.run("kill", "-9", re.findall(r"as process (\d+)", ann.log("node1"))[-1])
    assert ending(ann, cluster, "JobStatus") == ["3"]
    assert not sleepers(ann)
    if "universe = docker" in image:
        ann.until(lambda: not ann.host.run("podman", "ps", "--all", "--quiet").stdout, "the container to go")


@each_engine
def test_a_session_is_inside_the_jobs_container(ann, image):
    registry.enter_container(ann, ann.node, f"{image}:v1")
