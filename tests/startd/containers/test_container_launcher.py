"""Container jobs on a real node, with stand-ins for the engines that record what they are asked."""

import asyncio
import dataclasses
import json
import os
import sys

import pytest

from condorlet.classad import ClassAd
from condorlet.lang.config import from_text
from condorlet.negotiator.analysis import engines as advice
from condorlet.startd.containers.cache import ImageCache, Limits
from condorlet.startd.containers.engines import Engines, installed_parts
from condorlet.startd.containers.launcher import ContainerLauncher
from condorlet.startd.launch.processes import ProcessLauncher
from condorlet.startd.machine import detect
from support.local import LocalPool

STAND_IN = """#!{python} -IS
import json, os, sys, time
words = sys.argv[1:]
with open(sys.argv[0] + ".calls", "a") as calls:
    print(json.dumps([words, dict(os.environ)]), file=calls)
if words == ["--version"]:
    print("{version}")
elif "absent" in words[-1]:
    sys.exit("manifest unknown")
elif "greedy" in words[-1]:
    held = b"x" * (200 << 20)
    time.sleep(600)
elif "slow" in words[-1]:
    time.sleep(600)
elif "build" in words:
    os.mkdir(words[-2])
    with open(words[-2] + "/file", "wb") as file:
        file.write(b"x" * ({{"large": 3, "endless": 5}}.get(words[-1].rpartition("/")[2], 0) << 20))
    time.sleep(600 * ("endless" in words[-1]))
elif "--format={{{{.Size}}}}" in words:
    print(3 << 20)
elif "inspect" in words:
    print("exited true")
elif "start" in words:
    sys.exit({status})
"""
GPU = {"Id": "GPU-0a1b2c3d", "DeviceUuid": "0a1b2c3d-0000-0000-0000-000000000000"}
PULLED = "container_image = docker://registry.invalid/"


class Pool(LocalPool):
    """Its one node has a GPU, and a stand-in for each engine that is named with its version."""

    def __init__(self, root, config="", status=0, **versions):
        super().__init__(root, config)
        for name, version in versions.items():
            self.write(f"bin/{name}", STAND_IN.format(python=sys.executable, version=version, status=status))

    def launcher(self, context):
        def with_gpu(folder):
            return dataclasses.replace(detect.this_machine(folder), gpus=[GPU])

        inner = ProcessLauncher(context.folder, detect_machine=with_gpu)
        return ContainerLauncher(inner, context.folder, self.config, {"PATH": str(self.work / "bin")})

    def calls(self, engine, verb):
        return [call for call in map(json.loads, self.read(f"bin/{engine}.calls")) if verb in call[0]]

    async def run(self, lines, jobs=1):
        """The first job, once all have ended or are held."""
        cluster = await self.submit(f"executable = /bin/true\n{lines}\nqueue {jobs}")
        ended = f"ClusterId == {cluster} && JobStatus >= 4"

        async def all_ended():
            found = await self.history(ended) or await self.queue(f"{ended} && JobStatus == 5")
            return found if len(found) == jobs else None

        return (await self.until(all_ended))[0]


def play(pool, scenario):
    async def main():
        async with pool:
            await pool.until(lambda: pool.services["node1"]._launcher._engines.is_probed)
            await scenario()

    asyncio.run(main())


def test_apptainer_pulls_once_and_the_job_cannot_steer_it(tmp_path):
    pool = Pool(tmp_path, apptainer="apptainer version 1.4.5")

    async def scenario():
        environment = 'environment = "A=1 APPTAINER_BIND=/ HTTPS_PROXY=mine LD_PRELOAD=x"'
        assert (await pool.run(f"{PULLED}a\n{environment}", jobs=3))["ExitCode"] == 0
        ((_, pulling),) = pool.calls("apptainer", "build")
        words, running = pool.calls("apptainer", "exec")[0]
        assert not {"A", "APPTAINER_BIND", "HTTPS_PROXY", "LD_PRELOAD"} & {*pulling, *running}
        assert (running["APPTAINERENV_A"], "--nv" in words, words[-1]) == ("1", False, "/bin/true")
        assert "/execute/" not in pulling["HOME"]

        await pool.run(f'{PULLED}a\nrequest_gpus = 1\nenvironment = "APPTAINER_DOCKER_PASSWORD=p"')
        assert pool.calls("apptainer", "build")[1][1]["APPTAINER_DOCKER_PASSWORD"] == "p"
        words, running = pool.calls("apptainer", "exec")[-1]
        assert "--nv" in words
        assert running["APPTAINERENV_CUDA_VISIBLE_DEVICES"] == GPU["Id"]

        held = await pool.run(f"{PULLED}absent")
        assert held["HoldReasonCode"] == 35
        assert held["HoldReason"].endswith("docker://registry.invalid/absent: manifest unknown")
        assert await pool.slots('SingularityVersion == "apptainer version 1.4.5" && !HasDocker && HasSIF')

    play(pool, scenario)


def test_unpacking_an_image_runs_no_recipe_and_has_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("condorlet.startd.containers.apptainer._UNPACK_AT_LEAST_KIB", 0)
    pool = Pool(tmp_path, apptainer="apptainer version 1.4.5")
    pool.write("recipe.sif", "# SIF_MAGIC\nBootstrap: scratch\n%setup\necho ran\n")

    async def scenario():
        held = await pool.run("container_image = recipe.sif\nshould_transfer_files = YES")
        assert held["HoldReason"].endswith("is neither a SIF image nor a folder")
        held = await pool.run(f"{PULLED}greedy\nrequest_memory = 128")
        assert held["HoldReason"].endswith("used more than 128 MiB of memory")

    play(pool, scenario)


@pytest.mark.parametrize(
    ("engine", "image", "cause"),
    [
        ("apptainer", "slow", "took more than the 0.5 s of CONDORLET_IMAGE_PULL_TIMEOUT"),
        ("apptainer", "large", "larger than the 2 MiB of CONDORLET_IMAGE_CACHE_MB"),
        ("apptainer", "endless", "larger than the 2 MiB of CONDORLET_IMAGE_CACHE_MB"),
        ("podman", "large", "larger than the 2 MiB of CONDORLET_IMAGE_CACHE_MB"),
    ],
)
def test_a_pull_that_is_too_slow_or_too_large_is_a_hold(tmp_path, monkeypatch, engine, image, cause):
    monkeypatch.setattr("condorlet.startd.containers.apptainer._MEASURE_EVERY", 0.02)
    config = "CONDORLET_IMAGE_PULL_TIMEOUT = 0.5" if image == "slow" else "CONDORLET_IMAGE_CACHE_MB = 2"
    pool = Pool(tmp_path, config, **{engine: f"{engine} version 1"})
    if engine == "podman":  # It lacks the image until it has pulled it.
        script = (pool.work / "bin/podman").read_text()
        pool.write("bin/podman", script.replace('"absent" in words[-1]', '"--format={{.Id}}" in words'))

    async def scenario():
        held = await pool.run(f"{PULLED}{image}")
        assert (held["HoldReasonCode"], held["HoldReason"].endswith(cause)) == (35, True)
        assert bool(pool.calls(engine, "rmi")) == (engine == "podman")

    play(pool, scenario)


@pytest.mark.parametrize(
    ("engine", "version", "wanted"),
    [
        (
            "podman",
            "podman version 4.3.1",
            [f"--device=nvidia.com/gpu=GPU-{GPU['DeviceUuid']}", "--pid=host"],
        ),
        ("docker", "Docker version 27.0", [f'--gpus="device=GPU-{GPU["DeviceUuid"]}"', "--memory=256m"]),
    ],
)
def test_a_docker_job_gets_its_gpu_and_its_container_is_removed(tmp_path, engine, version, wanted):
    pool = Pool(tmp_path, **{engine: version})

    async def scenario():
        lines = f"{PULLED}a\nrequest_gpus = 1\nrequest_memory = 256\nenvironment = SECRET=hush"
        assert (await pool.run(lines))["ExitCode"] == 0
        ((words, _),) = pool.calls(engine, "create")
        assert set(wanted) <= set(words)
        assert words[-2:] == ["registry.invalid/a", "/bin/true"]
        assert "hush" not in str(words)
        assert f"--name={pool.calls(engine, 'rm')[0][0][-1]}" in words

    play(pool, scenario)


def test_a_job_that_docker_kills_for_its_memory_is_held(tmp_path):
    pool = Pool(tmp_path, status=137, docker="Docker version 27.0")

    async def scenario():
        assert (await pool.run(f"{PULLED}a\nrequest_memory = 256"))["HoldReasonCode"] == 34

    play(pool, scenario)


def test_a_job_with_an_image_never_runs_on_the_host_unless_the_pool_says_so(tmp_path):
    bare = Pool(tmp_path / "bare")
    lenient = Pool(tmp_path / "lenient", "CONDORLET_RUN_CONTAINER_JOBS_ON_HOST = true")

    async def is_held():
        job = await bare.run('+SingularityImage = "/images/a.sif"')
        assert (job["HoldReasonCode"], job["NumJobStarts"]) == (45, 0)
        assert "install Apptainer" in job["HoldReason"]
        assert (await bare.run('+SingularityImage = ""'))["ExitCode"] == 0

    async def runs():
        for lines in ('+SingularityImage = "a"', "container_image = a.sif\nshould_transfer_files = YES"):
            assert (await lenient.run(lines))["ExitCode"] == 0

    play(bare, is_held)
    play(lenient, runs)


@pytest.mark.parametrize(
    ("confinement", "apptainer", "docker"),
    [("", True, True), ("bubblewrap", True, True), ("landlock", False, False), ("accounts", False, False)],
)
def test_a_node_advertises_only_the_engines_that_it_can_confine(confinement, apptainer, docker):
    config = from_text("SINGULARITY = /bin/true\nDOCKER = /bin/true")
    ad = ClassAd(Engines(config, {}, confinement).attributes())
    assert (ad["HasSIF"], ad["HasContainer"], ad["HasDocker"]) == (apptainer, apptainer, docker)
    if not apptainer:
        assert "install bubblewrap" in advice.advice("TARGET.HasSIF", [ad])[0]
    if not docker:
        assert "install bubblewrap" in advice.advice("TARGET.HasDocker", [ad])[0]


def test_an_engine_that_does_not_work_is_withdrawn():
    engines = Engines(from_text("SINGULARITY = /bin/false\nDOCKER ="), {}, "")
    assert engines.attributes()["HasContainer"]
    asyncio.run(engines.probe())
    assert not engines.attributes()["HasContainer"]
    assert engines.attributes()["SingularityOfflineReason"].startswith("/bin/false does not work")


def test_apptainer_in_a_home_shows_jobs_only_its_own_folders_there(tmp_path):
    for folder in ("bin", "lib", "etc/private", "etc/apptainer", "libexec/apptainer"):
        (tmp_path / folder).mkdir(parents=True)
    shown = installed_parts(str(tmp_path / "bin/apptainer"))
    assert shown == [f"{tmp_path}/{each}" for each in ("bin/apptainer", "etc/apptainer", "libexec/apptainer")]


@pytest.mark.parametrize("limits", [Limits(2), Limits(8, 250)], ids=["by number", "by bytes"])
def test_the_cache_keeps_the_latest_images_and_those_in_use_across_a_restart(tmp_path, limits):
    fetched = []

    async def take(cache, name):
        async def fetch(work):
            fetched.append(name)
            (work / "image").mkdir()
            (work / "image/file").write_bytes(os.urandom(100 << 10))
            return work / "image"

        return await cache.take(name, fetch)

    async def main():
        cache = ImageCache(tmp_path, limits)
        in_use = await take(cache, "a")
        for name in "bcd":
            cache.give_back(last := await take(cache, name))
            await cache.trim()
        assert set(tmp_path.iterdir()) == {in_use, last}
        cache.make_folder()  # as a startd that is killed during a pull leaves it
        cache = ImageCache(tmp_path, limits)
        assert await take(cache, "d") == last
        await cache.trim()
        assert len(os.listdir(tmp_path)) == 2

    asyncio.run(main())
    assert fetched == list("abcd")
