"""`Pool(fit=...)`, and scripted jobs that need nothing installed."""

from pathlib import Path

import pytest

from condorlet.testing import DeadEnd, Evicted, Exit, InputError, Overuses, Pool

pytestmark = pytest.mark.filterwarnings("error::condorlet.testing.PoolWarning")


def job(*lines: str, queue: str = "") -> str:
    return "\n".join(["executable = job.sh", *lines, f"queue {queue}", ""])


def play(pool: Pool, description: str | Path, *outcomes: object) -> list:
    jobs = pool.submit(description, outcomes=[*outcomes, Exit(0)])
    for each in jobs:
        each.wait()
        assert each.status == "completed"
    return jobs


@pytest.fixture(params=["at the start", "as jobs come"])
def fitted(request):
    def start(description: object, **settings: object) -> Pool:
        return Pool(
            engine="simulated", fit=description if request.param == "at the start" else True, **settings
        )

    return start


@pytest.mark.parametrize(
    "lines",
    [
        "container_image = docker://python:3.12",
        "universe = container\ncontainer_image = osdf:///chtc/staging/image.sif",
        "container_image = /cvmfs/images/el9/",
        "universe = docker\ndocker_image = python:3.12\ndocker_network_type = lab",
        '+SingularityImage = "/cvmfs/image"\nrequirements = HasSingularity',
        "transfer_input_files = osdf:///a/b, s3://c/d\noutput_destination = osdf:///out/",
        "use_oauth_services = box",
        "use_x509userproxy = true\nx509userproxy = /nowhere/proxy",
    ],
)
def test_a_scripted_job_needs_no_engine_plugin_or_credential(lines):
    with Pool(engine="simulated") as pool:
        play(pool, job(lines))


def test_the_config_can_deny_a_node_its_stand_in_engine():
    config = "STARTD_ATTRS = HasDocker\nnode1.HasDocker = false"
    with Pool(engine="simulated", nodes=2, config=config) as pool:
        jobs = play(pool, job("requirements = HasDocker", queue="3"))
        assert {each.attempts[0].node for each in jobs} == {"node2"}


@pytest.mark.parametrize(
    ("requirements", "assumed"),
    [
        ("OpSysMajorVer == 99", "OpSysMajorVer = 99"),
        ("OpSysMajorVer == 98 || OpSysMajorVer == 99", "OpSysMajorVer = 98"),
        ("(OpSysMajorVer == 98 || OpSysMajorVer == 99) && OpSysMajorVer != 98", "OpSysMajorVer = 99"),
        ("(A == 1 || B == 1) && A =!= 1", "B = 1"),
        ("Target.HasCHTCStaging == true", "HasCHTCStaging = true"),
        ("TARGET.GPUSlot", "GPUSlot = true"),
        ("!TARGET.IsGlidein", "IsGlidein = false"),
        ("!isUndefined(Revision)", "Revision = true"),
        ("CUDACapability > 7.5 && CUDACapability < 8", "CUDACapability = 7.6"),
        ('Site != "a" && Site != "b"', 'Site = "other"'),
        ('Arch == "aarch64x"', 'Arch = "aarch64x"'),
        ('Machine == "gpu7.example.org"', 'Machine = "gpu7.example.org"'),
        ('regexp("^(gpu|big)[0-9]{2}\\.lab$", Machine)', 'Machine = "gpu11.lab"'),
        ('regexp("V100|A100", Card) && !regexp("V1", Card)', 'Card = "A100"'),
        ('stringListMember(Site, "MIT, UCSD")', 'Site = "MIT"'),
        ('stringListMember("a", Apps) && stringListMember("b", Apps)', 'Apps = "a,b"'),
        ('member(Card, {"A40", "L40"})', 'Card = "A40"'),
        ('member("cuda", Features)', 'Features = { "cuda" }'),
        ('toLower(Site) == "mit" ? Fast : false', 'Site = "mit", Fast = true'),
        ('Microarch >= "x86_64-v9"', 'Microarch = "x86_64-v9"'),
        ("TotalCpus >= 48", "48 CPUs"),
        ("Memory / 1024 >= 100", "128 GB of memory"),
        ('Price == "$(DOLLAR)(x)"', 'Price = "$(x)"'),
    ],
)
def test_the_nodes_get_what_the_requirements_ask(fitted, requirements, assumed):
    description = job(f"requirements = {requirements}")
    with fitted(description) as pool:
        play(pool, description)
        assert pool.assumed == [f"{pool.nodes[-1]} has {assumed}."]


@pytest.mark.parametrize(
    ("lines", "assumed"),
    [
        (
            "request_cpus = 64\nrequest_memory = 1T\nrequest_disk = 2T",
            "64 CPUs, 1 TB of memory, 2 TB of disk",
        ),
        ("request_GPUs = 2", "2 GPUs"),
        (
            'request_gpus = 1\ngpus_minimum_memory = 40G\nrequire_gpus = regexp("A100", DeviceName)',
            '1 GPU with DeviceName = "A100" and GlobalMemoryMb = 40960',
        ),
        ("request_gpus = 1\nrequirements = GPUs_Capability >= 8.0", "1 GPU with Capability = 8.0"),
        ("request_Licences = 3", "3 Licences"),
        ('request_Card = "^K80$"', 'Card = "K80"'),
        ('+Sites = "MIT,UCSD"\nrequirements = stringListMember(Site, Sites)', 'Site = "MIT"'),
        ("arguments = $$(Site)", 'Site = "other"'),
    ],
)
def test_the_nodes_get_what_the_job_requests(fitted, lines, assumed):
    with fitted(job(lines)) as pool:
        play(pool, job(lines))
        assert pool.assumed == [f"{pool.nodes[-1]} has {assumed}."]


@pytest.mark.parametrize(
    ("lines", "gigabytes"),
    [
        ("request_memory = 16G\nretry_request_memory = 64G, 200G", [16, 64, 200]),
        (
            "request_memory = 30G\nretry_request_memory_increase = 1G\nretry_request_memory_max = 45G",
            range(30, 46),
        ),
        ("request_memory = 20480 * (1 + (NumHolds ?: 0))\nperiodic_release = NumHolds < 3", [20, 40, 60]),
    ],
)
def test_every_step_of_a_growing_request_fits(fitted, lines, gigabytes):
    with fitted(job(lines)) as pool:
        (played,) = pool.submit(job(lines), outcomes=[*[Overuses()] * (len(gigabytes) - 1), Exit(0)])
        pool.advance(days=1)
        assert [attempt.memory / 1024 for attempt in played.attempts] == list(gigabytes)
        assert pool.assumed == [f"{pool.nodes[-1]} has {gigabytes[-1]} GB of memory."]


def test_jobs_that_fit_already_change_nothing(fitted):
    with fitted(job()) as pool:
        play(pool, job())
        assert (pool.nodes, pool.assumed) == (["node1"], [])


def test_a_sweep_gets_its_largest_request_and_a_node_for_each_site(fitted):
    lines = 'requirements = Site == "$(site)"', "request_cpus = $(cpus)"
    description = job(*lines, queue="site, cpus from (\na 9\nb 1\na 20\na 3\n)")
    with fitted(description) as pool:
        play(pool, description)
        first, second = pool.nodes[-2:]
        assert pool.assumed == [f'{first} has 20 CPUs, Site = "a".', f'{second} has Site = "b".']


def test_a_job_that_avoids_its_last_node_gets_another(fitted):
    description = job(
        "requirements = TARGET.Name =!= LastRemoteHost && Machine =!= MachineAttrMachine0",
        "job_machine_attrs = Machine",
    )
    with fitted(description) as pool:
        (played,) = play(pool, description, Evicted())
        assert len({attempt.node for attempt in played.attempts}) == 2


def test_a_retry_that_asks_for_another_machine_gets_one(fitted):
    description = job('requirements = Site == (NumJobStarts == 0 ? "a" : "b")', "max_retries = 1")
    with fitted(description) as pool:
        (played,) = play(pool, description, Exit(1))
        assert [attempt.node for attempt in played.attempts] == ["node1", "node2"]


def test_a_job_that_names_one_of_the_pools_nodes_changes_nothing(fitted):
    description = job('requirements = Machine == "node2"')
    with fitted(description, nodes=2) as pool:
        assert (play(pool, description)[0].attempts[0].node, pool.assumed) == ("node2", [])


def test_what_the_config_sets_wins(fitted):
    description = job("request_memory = 8G", "request_gpus = 1")
    with fitted(description, config="MEMORY = 4096") as pool:
        (idle,) = pool.submit(description, outcomes=[Exit(0)])
        with pytest.raises(DeadEnd):
            idle.wait()
        assert pool.assumed[0].endswith("has 1 GPU.")
        assert pool.assumed[1:] == [
            "The config sets MEMORY, so the nodes are not fitted to TARGET.Memory >= 8192."
        ]
        assert pool.assumed[1] in pool.explain()


def test_an_alternative_is_taken_where_the_config_rules_one_out(fitted):
    description = job('requirements = Site == "b" || Fast')
    with fitted(description, config='Site = "a"\nSTARTD_ATTRS = Site') as pool:
        play(pool, description)
        assert pool.assumed == [f"{pool.nodes[-1]} has Fast = true."]


@pytest.mark.parametrize(
    ("requirements", "message"),
    [
        (
            "Rack > 9 && Fast && Rack < 3",
            "<submit>:2: no node can be fitted to Rack < 3 together with Rack > 9",
        ),
        ("1 > 2", "fitted to 1 > 2.\n.*depends on the job alone"),
        ('FileSystemDomain == "lab"', 'FileSystemDomain is "localhost"'),
        ('TARGET.USER_JOB_WRAPPER == "x"', "USER_JOB_WRAPPER cannot be assumed"),
        ('Name == "slot1@far"', "Name cannot be assumed"),
        ("Machine != LastRemoteHost", "fitted to Machine != LastRemoteHost"),
    ],
)
def test_a_clause_that_no_node_can_meet_is_named(fitted, requirements, message):
    description = job(f"requirements = {requirements}")
    with pytest.raises(InputError, match=message), fitted(description) as pool:
        pool.submit(description, outcomes=[Exit(0)])


def test_a_dag_fits_all_its_nodes(fitted, tmp_path):
    (tmp_path / "a.sub").write_text(job("request_gpus = $(gpus)", "request_cpus = 10 * (1 + $(RETRY))"))
    (tmp_path / "inner.dag").write_text("JOB c {\nexecutable = c\nrequirements = HasStaging\n}\n")
    (dag := tmp_path / "all.dag").write_text(
        'JOB a a.sub\nVARS a gpus="4"\nRETRY a 2\nSUBDAG EXTERNAL b inner.dag\n'
    )
    with fitted(dag) as pool:
        run = pool.submit_dag(dag, outcomes={"a": [Exit(1), Exit(1), Exit(0)]})
        run.wait(timeout=600)
        assert run.exit_code == 0
        assert pool.assumed == [f"{pool.nodes[-1]} has 30 CPUs, 4 GPUs, HasStaging = true."]


def test_a_later_job_gets_a_new_node_only_if_none_suits_it():
    with Pool(engine="simulated", fit=True) as pool:
        for gpus in (2, 1, 2):
            play(pool, job(f"request_gpus = {gpus}"))
        assert pool.nodes == ["node1"]
        (last,) = play(pool, job("request_gpus = 3"))
        assert (last.attempts[0].node, pool.assumed) == ("node2", ["node1 has 2 GPUs.", "node2 has 3 GPUs."])


def test_a_drained_node_is_not_restarted_to_fit_a_job():
    with Pool(engine="simulated", fit=True) as pool:
        pool.drain("node1")
        assert play(pool, job("request_gpus = 1"))[0].attempts[0].node == "node2"


@pytest.mark.condor_pool(
    engine="simulated", nodes=2, fit=[job("request_gpus = 1"), {"executable": "x", "request_cpus": 9}]
)
def test_the_marker_fits_several_descriptions(condor_pool):
    assert condor_pool.assumed == ["node1 and node2 have 1 GPU, 9 CPUs."]


def test_a_job_that_fits_no_node_is_told_of_fit():
    with Pool(engine="simulated") as pool, pytest.raises(DeadEnd, match="fit=True"):
        play(pool, job("request_gpus = 1"))


def test_on_ray_a_scripted_container_job_plays_on_fitted_nodes(condor_pool):
    play(condor_pool, job("container_image = docker://python:3.12", "transfer_input_files = osdf:///a/b"))
    with Pool(fit=True) as pool:
        play(
            pool,
            job("request_gpus = 1", "gpus_minimum_capability = 8.0", "requirements = OpSysMajorVer == 99"),
        )
