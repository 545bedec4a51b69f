"""`condorlet run --fit`."""

import contextlib
from pathlib import Path

import pytest

from condorlet.client.folder import PoolFolder
from condorlet.client.folder.manifest import read_manifest
from condorlet.commands.standalone.run_fit import fit_pool
from condorlet.commands.standalone.run_input import read_dag_job, read_jobs
from condorlet.pool.folder.configuration import load_config
from condorlet.pool.supervisor.launch import prepare
from support.following import Reader

LARGE = "shell = echo $CUDA_VISIBLE_DEVICES\noutput = said\nrequest_gpus = 1\nrequest_cpus = 4096\n"


@pytest.fixture
def pool(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with prepare(PoolFolder(tmp_path / "pool"), nodes=1, config=None, environ={}, warn=pytest.fail) as pool:
        yield pool


def test_the_pool_gets_a_node_of_each_kind_and_says_that_it_only_advertises(pool):
    Path("job.sub").write_text(f'{LARGE}requirements = Arch == "$(arch)"\nqueue arch in (a, b)\n')
    _, said = fit_pool(pool, read_jobs(Path("job.sub"), [], pool.config), counts_nodes=True)
    assert said[:2] == [
        '--fit assumes that node1 has 4,096 CPUs, 1 GPU, Arch = "a".',
        '--fit assumes that node2 has 4,096 CPUs, 1 GPU, Arch = "b".',
    ]
    assert "only advertise" in said[2]
    config = load_config(pool.folder, {})
    assert (read_manifest(pool.folder).nodes, config.get("ARCH")) == (2, pool.config.get("ARCH"))
    assert config.scoped("STARTD", "node2").get("Arch") == '"b"'


def test_a_scripted_dag_is_fitted_with_no_word_of_programs(pool):
    Path("flow.dag").write_text(
        "JOB a {\nshell = true\nrequest_gpus = 2\n}\nJOB b later.sub\nPARENT a CHILD b\n"
    )
    work = read_dag_job(Path("flow.dag"), ["a=0"], pool.config, pool.folder)
    assumed, remark = fit_pool(pool, work, counts_nodes=True)[1]
    assert assumed == "--fit assumes that node1 has 2 GPUs."
    assert remark.startswith("Nothing is fitted to node b of the DAG: ")


def test_no_container_engine_is_assumed_for_a_real_program(pool):
    lines = "container_image = docker://python:3.12\n"
    Path("job.sub").write_text(f"shell = true\n{lines}queue\n")
    work = read_jobs(Path("job.sub"), [], pool.config)
    assert fit_pool(pool, work, counts_nodes=True)[1] == ["--fit has nothing to assume."]


def test_a_resource_that_a_script_counts_is_left_to_the_script(pool):
    Path("job.sub").write_text("shell = true\nrequest_Tapes = 2\nqueue\n")
    pool = pool._replace(config=pool.config.followed_by("MACHINE_RESOURCE_INVENTORY_Tapes = /bin/true"))
    (remark,) = fit_pool(pool, read_jobs(Path("job.sub"), [], pool.config), counts_nodes=True)[1]
    assert remark.startswith("The config sets MACHINE_RESOURCE_INVENTORY_Tapes, so")


def test_on_ray_a_job_that_is_too_large_runs_only_with_fit(tmp_path, ray_host):
    with contextlib.closing(Reader(tmp_path, lambda: ray_host)) as reader:
        reader.write("job.sub", f"{LARGE}requirements = OpSysMajorVer == 99\nqueue\n")
        refused = reader.run("condorlet run job.sub --nodes 1")
        assert (refused.returncode, "--fit makes them suit" in refused.stderr) == (1, True)
        reader.follow("condorlet run job.sub --nodes 1 --fit")
        assert (reader.folder / "said").read_text() == "0\n"
