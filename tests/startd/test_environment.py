"""What a job's process is started with."""

from condorlet.classad import ClassAd
from condorlet.startd.launch import environment
from condorlet.startd.site.plugins import rules_from
from condorlet.startd.slots import layout, settings
from support.startd import MACHINE, node_config


def command(job=(), slot=(), config=""):
    config = node_config(config)
    [plan] = layout.plan(config, MACHINE).slots
    rules = settings.read(
        config, plan, plan.allocation.amounts, MACHINE.home, rules_from(config, None)
    ).environment
    job = ClassAd({"Iwd": "/work", "Cmd": "fit"} | dict(job))
    return environment.command(job, ClassAd({"Name": "slot1_2@n", "Cpus": 3} | dict(slot)), rules, "/s", None)


def test_without_file_transfer_paths_are_relative_to_the_iwd():
    found = command({"In": "in", "Out": "/logs/out", "Arguments": "a 'b c'"})
    assert (found.argv, found.cwd) == (["/work/fit", "a", "b c"], "/work")
    assert (found.stdin, found.stdout, found.stderr) == ("/work/in", "/logs/out", "/dev/null")


def test_a_job_is_told_where_it_is_and_how_many_cpus_it_has():
    expected = {
        "_CONDOR_SCRATCH_DIR": "/s",
        "_CONDOR_JOB_AD": "/s/.job.ad",
        "_CONDOR_MACHINE_AD": "/s/.machine.ad",
        "_CONDOR_JOB_IWD": "/work",
        "_CONDOR_SLOT": "slot1_2",
        "TMPDIR": "/s",
        "HOME": "/home/ann",
        "OMP_NUM_THREADS": "3",
        "MKL_NUM_THREADS": "3",
    }
    assert expected.items() <= command().environment.items()
    assert "PATH" not in command().environment


def test_a_job_may_set_its_thread_counts_but_not_its_place_or_rays_variables():
    found = command(
        {"Environment": "OMP_NUM_THREADS=7 TMPDIR=/x _CONDOR_SLOT=z RAY_AUTH_TOKEN=t"}
    ).environment
    assert (found["OMP_NUM_THREADS"], found["TMPDIR"], found["_CONDOR_SLOT"]) == ("7", "/s", "slot1_2")
    assert "RAY_AUTH_TOKEN" not in found


def test_the_site_sets_variables_that_the_job_can_override():
    found = command(
        {"Environment": "B=job"}, config="STARTER_JOB_ENVIRONMENT = \"A='x y' B=site\""
    ).environment
    assert (found["A"], found["B"]) == ("x y", "job")


def test_a_job_sees_only_the_gpus_that_it_was_given():
    config = "MACHINE_RESOURCE_GPUs = CUDA0, CUDA1, GPU-ab12"
    given = command(slot={"AssignedGPUs": "CUDA1,GPU-ab12"}, config=config).environment
    assert (given["_CONDOR_AssignedGPUs"], given["CUDA_VISIBLE_DEVICES"]) == ("CUDA1,GPU-ab12", "1,GPU-ab12")
    none = command({"Environment": "CUDA_VISIBLE_DEVICES=0"}, config=config).environment
    assert none["CUDA_VISIBLE_DEVICES"] == "10000"
    assert "CUDA_VISIBLE_DEVICES" not in command().environment


def test_environment_for_assigned_rewrites_each_name():
    config = "MACHINE_RESOURCE_port = p1, p2\nENVIRONMENT_FOR_Assignedport = PORTS NUMBERS=|p|80|"
    found = command(slot={"Assignedport": "p1,p2"}, config=config).environment
    assert (found["PORTS"], found["NUMBERS"]) == ("p1,p2", "801,802")
