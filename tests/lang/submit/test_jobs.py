"""Clusters, what each job holds, where attributes came from, and what goes beyond the recorded ads."""

import itertools
import random

import pytest

from condorlet.classad import ClassAd, symmetric_match
from condorlet.lang.submit import Origin
from condorlet.lang.submit.commands import COMMANDS, Support
from condorlet.lang.submit.origins import MOST_ORIGINS
from condorlet.lang.submit.rules import program
from condorlet.trees import remove_tree
from support.submitting import NOW, describe, jobs_in

ON_HOST = "CONDORLET_RUN_CONTAINER_JOBS_ON_HOST = true"


def clusters(text, work, config=""):
    return describe(text, work, config).clusters(itertools.count(7).__next__)


def test_a_job_holds_only_what_differs_from_its_cluster(work):
    (cluster,) = clusters("executable = job.sh\narguments = $(x)\nqueue x in a b a", work)
    assert cluster.id == cluster.ad["ClusterId"] == 7
    assert cluster.ad["Args"] == "a"
    jobs = list(cluster.jobs)
    assert all(job.parent is cluster.ad for job in jobs)
    assert [dict(job.own_items()) for job in jobs] == [
        {"ProcId": 0},
        {"ProcId": 1, "Args": "b"},
        {"ProcId": 2},
    ]


def test_the_schedds_defaults_are_there(submit):
    (job,), _ = submit("queue")
    assert [job[name] for name in ("Owner", "QDate", "EnteredCurrentStatus")] == ["tester", NOW, NOW]
    assert job["CondorVersion"].startswith("$CondorVersion: 25.")


def test_an_empty_command_keeps_the_first_jobs_value_with_a_warning(submit):
    jobs, warnings = submit("arguments = $(b)\n+A = $(a)\nqueue a, b from (\n1 x\n2 y\n3\n4\n)")
    assert [job["Args"] for job in jobs] == ["x", "y", "x", "x"]
    assert warnings == [
        "job.sub:2: arguments is empty for job 2, so as in HTCondor that job gets the first job's value: x"
    ]


def test_a_later_job_does_not_show_the_first_jobs_hold_or_its_kind_of_arguments(submit):
    (_, job), _ = submit('hold = true\narguments = "a"\nqueue\nhold = false\narguments = b\nqueue')
    assert [name in job for name in ("HoldReason", "HoldReasonCode", "Arguments", "Args")] == [False] * 3 + [
        True
    ]


def test_values_that_python_takes_for_equal_stay_apart(submit):
    jobs, _ = submit("+X = $(Item)\nqueue in 1 true 1.0 1")
    assert [type(job["X"]) for job in jobs] == [int, bool, float, int]


def test_jobs_made_one_after_another_equal_jobs_made_alone(submit):
    columns = {
        "request_memory": ["1", "2G", "undefined", "2 * Tries"],
        "request_gpus": ["", "0", "1"],
        "request_cpus": ["1", "2"],
        "request_foo": ["", "0", "2", '"x"', "X", "RequestCpus - 1"],
        "hold": ["true", "false"],
        "arguments": ["", "a", '"b c"'],
        "initialdir": [".", "sub"],
        "input": ["", "in.txt", "big.dat"],
        "transfer_input_files": ["", "big.dat", "file:///x/y"],
        "should_transfer_files": ["", "YES"],
        "requirements": ["", "Cpus > 1"],
        "max_retries": ["", "2"],
        "MY.X": ["", "1", "0"],
    }
    draw = random.Random(1)
    rows = [{name: values[0] for name, values in columns.items()}]
    for name in draw.choices(list(columns), k=150):
        rows.append(rows[-1] | {name: draw.choice(columns[name])})
    common = "log = l\ngpus_minimum_memory = 1G\nretry_request_memory = 8G\n"
    items = "".join("|\x1f" + "\x1f".join(row.values()) + "\x1f|\n" for row in rows)
    together, _ = submit(f"{common}queue first {' '.join(columns)} last from (\n{items})")
    for row, job in zip(rows, together, strict=True):
        (alone,), _ = submit(common + "".join(f"{name} = {value}\n" for name, value in row.items()) + "queue")
        alone["ProcId"] = job["ProcId"]
        assert dict(job.items()) == dict(alone.items())


def test_jobs_are_made_only_when_asked_for(work):
    text = "executable = job.sh\narguments = $CHOICE(Process, a, b)\nqueue 5000000"
    (cluster,) = clusters(text, work, "MAX_JOBS_PER_SUBMISSION = 5000000")
    assert [job["Args"] for job in itertools.islice(cluster.jobs, 2)] == ["a", "b"]


def test_what_no_job_changes_is_worked_out_once(submit, monkeypatch):
    checked = []
    monkeypatch.setattr(program, "_check_executable", lambda *arguments: checked.append(arguments))
    jobs, _ = submit("arguments = $(Process)\nqueue 50")
    assert (len(jobs), len(checked)) == (50, 1)


def test_clusters_can_be_read_in_any_order(work):
    text = "arguments = $(Cluster).$(Process)\nexecutable = job.sh\nqueue 2\nexecutable = in.txt\nqueue 2"
    first, second = clusters(text, work)
    pairs = [(a["Args"], b["Args"]) for b, a in zip(second.jobs, first.jobs, strict=True)]
    assert pairs == [("7.0", "8.0"), ("7.1", "8.1")]


def test_random_macros_are_drawn_for_each_job(submit):
    jobs, _ = submit("seed = $RANDOM_INTEGER(0, 1000000000)\narguments = $(seed)\nqueue 20")
    assert len({job["Args"] for job in jobs}) > 10


def test_the_date_macros_follow_the_time_handed_in(submit):
    (job,), _ = submit("arguments = $(SUBMIT_TIME) $(Year)-$(Month)\nqueue")
    assert job["Args"] == f"{NOW} 2027-01"


def test_lines_from_the_command_line_come_first_and_last(submit):
    jobs, _ = submit(
        "arguments = $(a) $(b) $(c)\nb = file\nqueue\nc = file\nqueue",
        definitions=["a = first", "b = first"],
        appended=["c = last"],
        batch_name='my "batch"',
    )
    assert [(job["Args"], job["JobBatchName"]) for job in jobs] == [("first file last", 'my "batch"')] * 2


def test_a_template_from_the_config_can_be_used(submit):
    config = "SUBMIT_TEMPLATE_Big @=end\nrequest_cpus = $(1:8)\n@end"
    (job,), warnings = submit("use template : Big(4)\nqueue", config)
    assert (job["RequestCpus"], warnings) == (4, [])


def test_each_attribute_and_clause_has_its_origin(work):
    text = "executable = job.sh\nrequest_memory = 1G\nrequirements = A && (B || C)\nmax_retries = 1\nqueue"
    (cluster,) = clusters(text, work, "APPEND_REQUIREMENTS = Site")
    assert {origin.attribute for origin in cluster.origins} == set(cluster.ad)
    assert {
        Origin("RequestMemory", "", "job.sub:2"),
        Origin("OnExitRemove", "", "added by submit because of max_retries (job.sub:4)"),
        Origin("RequestCpus", "", "added by submit because of JOB_DEFAULT_REQUESTCPUS"),
        Origin("NumJobStarts", "", "added by submit"),
    } <= set(cluster.origins)
    assert [(origin.clause, origin.source) for origin in cluster.origins if origin.clause][:6] == [
        ("A", "job.sub:3"),
        ("B || C", "job.sub:3"),
        ("Site", "added by submit because of APPEND_REQUIREMENTS (<config>:4)"),
        ('TARGET.Arch == "X86_64"', "added by submit"),
        ('TARGET.OpSys == "LINUX"', "added by submit"),
        (
            'versionGE(split(TARGET.CondorVersion)[1],"25.12.0") || (TARGET.Disk >= RequestDisk)',
            "added by submit because of JOB_DEFAULT_REQUESTDISK",
        ),
    ]
    memory = "added by submit because of request_memory (job.sub:2)"
    assert Origin("Requirements", "TARGET.Memory >= RequestMemory", memory) in cluster.origins


def origins_of(lines, work):
    """What the analysis makes of the origins of a job's attribute, or of a clause, and how many there are."""
    cluster = next(clusters(f"executable = job.sh\n{lines}", work))
    list(cluster.jobs)

    def origin(proc, name):
        known = {o.clause or o.attribute: o.source for o in cluster.origins if o.first_proc <= proc}
        return known.get(name, known["Requirements"])

    return origin, len(cluster.origins)


def test_a_later_queue_statement_has_its_own_origins(work):
    lines = "requirements = A\nqueue\nrequirements = A && B\nrequest_cpus = 2\nqueue"
    origin, _ = origins_of(lines, work)
    assert [origin(0, "A"), origin(1, "A"), origin(1, "B")] == ["job.sub:2", "job.sub:4", "job.sub:4"]
    assert origin(0, "RequestCpus").startswith("added by submit")
    assert origin(1, "RequestCpus") == "job.sub:5"


def test_clauses_that_differ_by_item_keep_their_origins_in_a_bounded_list(work):
    lines = "requirements = N == $(Process)\nrequest_cpus = $INT(n)\nn = 1 + $(Process) / 999\nqueue 1000"
    origin, count = origins_of(lines, work)
    assert [origin(1, "N == 1"), origin(999, "N == 999")] == ["job.sub:2"] * 2
    assert origin(999, "TARGET.Cpus >= RequestCpus") == "added by submit because of request_cpus (job.sub:3)"
    assert count == MOST_ORIGINS + 1


def test_requirements_that_are_empty_for_the_first_item_are_still_the_users(work):
    origin, _ = origins_of("requirements = $(r)\nqueue n, r from (\n1\n2 A\n)", work)
    assert [origin(0, "Requirements"), origin(1, "Requirements")] == ["added by submit", "job.sub:2"]


def test_past_the_bound_an_origin_names_no_line_rather_than_a_wrong_one(work):
    origin, count = origins_of("priority = 1\nqueue\n" * 700, work)
    assert [origin(1, "JobPrio"), origin(699, "JobPrio"), count] == ["job.sub:4", "job.sub", MOST_ORIGINS + 1]


def test_late_materialization_only_sets_the_limits(submit):
    jobs, _ = submit("max_materialize = 2\nmax_idle = 1\nqueue 5", "MAX_JOBS_PER_SUBMISSION = 3")
    assert [(job.parent["JobMaterializeLimit"], job.parent["JobMaterializeMaxIdle"]) for job in jobs] == [
        (2, 1)
    ] * 5


def test_disk_grows_as_memory_does(submit):
    (job,), _ = submit("request_disk = 1M\nretry_request_disk = 2M, 1G\nretry_request_memory = 1G\nqueue")
    assert job["TransformOnEvict"] == "RequestDisk RequestMemory"
    assert job.evaluate("RetryRequestDisk") == [2048, 1048576]
    assert job["TransformBody_RequestDisk"].split("\x1e")[:2] == [
        "REQUIREMENTS (VacateReasonCode==21 || VacateReasonCode == 34) && VacateReasonSubCode == 104",
        "EVALSET RequestDisk RetryRequestDisk[RetryRequestDiskIndex?:0]",
    ]


@pytest.mark.parametrize(
    "name",
    [
        "periodic_vacate_reason",
        "periodic_vacate_subcode",
        "retry_request_disk_increase",
        "retry_request_disk_max",
    ],
)
def test_what_htcondor_has_no_command_for_is_an_unused_line(submit, name):
    (plain,), _ = submit("request_disk = 1M\nqueue")
    (job,), (warning,) = submit(f"request_disk = 1M\n{name} = 4096\nqueue")
    assert dict(job.items()) == dict(plain.items())
    assert "was unused by condor_submit" in warning


@pytest.mark.parametrize(
    "lines",
    [
        "",
        "disk_usage = 5M",
        "should_transfer_files = YES\ntransfer_input_files = file:///etc/hosts",
        "universe = docker\ndocker_image = debian",
        "container_image = docker://debian",
    ],
)
def test_the_job_matches_a_plain_node(submit, lines):
    node = ClassAd(
        {"Arch": "X86_64", "OpSys": "LINUX", "Disk": 1 << 30, "Memory": 1024, "Requirements": True}
    )
    node.update(
        {"FileSystemDomain": "here", "HasFileTransfer": True, "CondorVersion": "$CondorVersion: 25.14.1 $"}
    )
    (job,), _ = submit(f"{lines}\nqueue", ON_HOST)
    assert symmetric_match(job, node)
    assert job["JobUniverse"] == 5


@pytest.mark.parametrize("name", [name for name in COMMANDS if COMMANDS[name].support is Support.HARMLESS])
def test_a_harmless_command_is_taken_in_silence(submit, name):
    _, warnings = submit(f"{name} = {'never' if name == 'notification' else 1}\nqueue")
    assert warnings == []


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace(" ", "\t").rstrip().encode(),
    ],
)
def test_files_give_the_same_jobs_however_they_were_saved(tmp_path, encode):
    (tmp_path / "items").write_bytes(encode("café 1G\nb 2 GB\n"))
    text = "EXECUTABLE = /bin/sh\nArguments = $(a)\nRequest_Memory = $(m)\nQueue a, m FROM items\n"
    (tmp_path / "job.sub").write_bytes(encode(text))
    jobs = jobs_in(describe(tmp_path / "job.sub", tmp_path))
    assert [(job["Args"], job["RequestMemory"]) for job in jobs] == [("café", 1024), ("b", 2048)]


def test_an_input_folder_is_measured_however_deep_it_is(tmp_path):
    folder = tmp_path
    for _ in range(1100):
        (folder := folder / "d").mkdir()
    (folder / "file").write_bytes(b"x" * 3 * 2**20)
    try:
        (job,) = jobs_in(describe("executable = /bin/sh\ntransfer_input_files = d\nqueue", tmp_path))
    finally:
        remove_tree(tmp_path / "d")
    assert job["TransferInputSizeMB"] == 4
