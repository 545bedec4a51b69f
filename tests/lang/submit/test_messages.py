"""What submit says about files that are wrong, or that ask for what condorlet lacks."""

import pytest

from condorlet.errors import InputError
from support.submitting import describe, jobs_in

CHECKED = "SUBMIT_SKIP_FILECHECKS = false"


@pytest.fixture
def refusal(submit):
    def refusal(lines, config="", **options):
        with pytest.raises(InputError) as failure:
            submit(lines, config, **options)
        return str(failure.value)

    return refusal


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("request_memory = 4 GiB", "Write a number with K, M, G or T"),
        ("request_memory = 999999999999999999 T", "the number is too large"),
        ("request_memory = 99999999999999999999G", "the number is too large"),
        ("request_memroy = 4G", "Did you mean request_memory?"),
        ("+JobStatus = 2", "JobStatus = 2: a job must start idle (1) or held (5)"),
        ('+Owner = "somebody else"', "a job belongs to whoever submits it"),
        ("queue x from yes |", 'what "yes" prints: this is larger than the limit'),
        ("queue x from head -c 9 /dev/zero |", "prints: this is not a text file"),
        ("periodic_hold = JobStatus ==", "periodic_hold = JobStatus ==: not a ClassAd expression"),
        ("requirements = a) && (b", "not a ClassAd expression"),
        ("request_cpus = 2 # two", "A comment must be on a line of its own."),
        ("+Project = my project", 'put it in double quotes: MY.Project = "my project"'),
        ("deferral_time = 02:30", "Write the seconds since 1970"),
        ('deferral_time = "2030-01-02"', "Write the seconds since 1970"),
        ("deferral_window = 1h\ndeferral_time = 1893456000", "Write the seconds with no unit"),
        ("+A.B = 1", '"A.B" cannot be the name of an attribute'),
        ("request_memory = $$(Memory)", "$$() works only inside a string"),
        ('arguments = say "hi"', 'a double quote needs a backslash before it here: "hi"'),
        ('environment = "A=1 B"', '"B" is not of the form NAME=value'),
        ("hold = yes", "must be true or false"),
        ("priority = 1e400", "must be an integer"),
        ("should_transfer_files = maybe", "must be YES, NO or IF_NEEDED"),
        ("executable = absent", "absent: No such file or directory"),
        ("executable = sh", "PATH is not searched. Write: executable = /"),
        ("executable = job.sh -v", "what follows it goes in arguments"),
        ("executable = d", "is not a file"),
        ("initialdir = absent", "no such directory"),
        ("universe = parallel", "condorlet has no parallel universe"),
        ("+JobUniverse = 9", "condorlet has no grid universe"),
        ("universe = container", "needs a container_image"),
        ("container_image = shub://a/b", "Name a docker:// image, a .sif file or a folder"),
        ("docker_send_credentials = true", "APPTAINER_DOCKER_USERNAME"),
        ("request memory = 1", 'cannot understand "request memory = 1"'),
        ("JOB A a.sub", "looks like a DAG file"),
        ("use template : Absent", "no such template"),
        ("queue many", "write: queue $(many)"),
        ("queue a in [::0] (1)", "must be at least 1"),
        ("queue a in (1", "never closed"),
        ("queue a from absent", "cannot read absent"),
        ("queue a from ./absent |", 'cannot run "./absent"'),
        ("queue a from table (x\n)", "names its columns x, not a"),
        ("queue 999999999999", "more than the 10,000,000 that one submit can hold"),
        ("queue " + "9" * 30, "too large a count"),
    ],
)
def test_a_bad_line_is_refused_with_its_place_and_cause(refusal, line, said):
    message = refusal(f"{line}\nqueue")
    assert message.startswith("job.sub:2: ")
    assert said in message


def test_the_limit_on_jobs_counts_all_the_statements(refusal):
    message = refusal("queue 3\nqueue 2 in (a b)", "MAX_JOBS_PER_SUBMISSION = 6")
    assert message.startswith("job.sub:3: 7 jobs are more than MAX_JOBS_PER_SUBMISSION, which is 6")


def test_a_fault_in_a_later_job_names_that_job(refusal):
    message = refusal("request_memory = $(m)\nqueue m in 1G 2G 3X")
    assert message.startswith("job.sub:2: request_memory = 3X: not a ClassAd expression")
    assert "(in job 2, where m = 3X)" in message
    assert "(in job 0, where m = 1X)" in refusal("request_memory = $(m)\nqueue m in 1X")
    assert "in job" not in refusal("request_memory = 1X\narguments = $(m)\nqueue m in 1 2")


def test_a_file_needs_a_queue_statement_and_an_executable(refusal, work):
    assert refusal("").startswith("job.sub: there is no queue statement")
    assert refusal("queue", queue="2").startswith("job.sub:2: the file has a queue statement")
    with pytest.raises(InputError, match="no executable is given"):
        jobs_in(describe("queue\nexecutable = job.sh", work))


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("input = absent", "cannot read"),
        ("transfer_input_files = in.txt, absent", "cannot read"),
        ("output = absent/out", "no such directory"),
        ("error = d", "is a directory"),
        ("log = absent/log", "no such directory"),
    ],
)
def test_other_files_are_checked_when_asked(submit, refusal, line, said):
    assert said in refusal(f"{line}\nqueue", CHECKED)
    assert said in refusal(f"{line}\nskip_filechecks = false\nqueue")
    assert len(submit(f"{line}\nqueue", CHECKED, check_files=False)[0]) == 1


@pytest.mark.parametrize("output", ["kept", "locked/new"])
def test_the_check_refuses_read_only_output_for_root_too(tmp_path, output):
    (tmp_path / "kept").touch(0o444)
    (tmp_path / "locked").mkdir(0o555)
    with pytest.raises(InputError, match=f"cannot write .*{output}: permission denied"):
        jobs_in(describe(f"executable = /bin/sh\noutput = {output}\nqueue", tmp_path, CHECKED))


@pytest.mark.parametrize("limits", ["q,q", "Q:2, r, q"])
def test_a_concurrency_limit_is_named_once(refusal, limits):
    assert "names q more than once" in refusal(f"concurrency_limits = {limits}\nqueue")


def test_the_escapes_that_htcondor_misreads_in_a_remap_are_refused(submit, refusal):
    for rules in (r"a\;b = c", r"a = b; c = d\=e"):
        assert "HTCondor misreads" in refusal(f'transfer_output_remaps = "{rules}"\nqueue')
    rules = r"a\=b = c\;d; e = f=g"
    assert submit(f'transfer_output_remaps = "{rules}"\nqueue')[0][0]["TransferOutputRemaps"] == rules


def test_checking_files_neither_makes_nor_empties_them(tmp_path):
    (tmp_path / "out").write_text("kept")
    jobs_in(describe("executable = /bin/sh\noutput = out\nerror = err\nlog = log\nqueue", tmp_path, CHECKED))
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out": "kept"}


def test_a_script_saved_on_windows_is_refused_unless_allowed(tmp_path):
    (tmp_path / "job.sh").write_bytes(b"#!/bin/sh\r\n")
    with pytest.raises(InputError, match="CRLF"):
        jobs_in(describe("executable = job.sh\nqueue", tmp_path))
    assert len(jobs_in(describe("executable = job.sh\nqueue", tmp_path, allow_crlf_script=True))) == 1


@pytest.mark.parametrize("condition", ["NumJobStarts == 0", "$(NumJobStarts) == 0"])
def test_a_job_attribute_in_an_if_is_refused_with_the_expression_to_write(refusal, condition):
    assert refusal(f"if {condition}\nrequest_memory = 2GB\nelse\nrequest_memory = 8GB\nendif\nqueue") == (
        'job.sub:2: "NumJobStarts" is a job attribute, and no job exists yet while this file is read.\n'
        "  Put the choice in the request: request_memory = ifThenElse(NumJobStarts == 0, 2048, 8192)"
    )


@pytest.mark.parametrize(
    ("lines", "fix"),
    [
        (
            "request_disk = 1M\nif MY.Tier > 1\nrequest_disk = 1G\nelif DiskUsage > 5\nrequest_disk = 2M",
            "request_disk = ifThenElse(MY.Tier > 1, 1048576, ifThenElse(DiskUsage > 5, 2048, 1024))",
        ),
        ("if numjobstarts > 0\nrequest_cpus = 4", "request_cpus = ifThenElse(numjobstarts > 0, 4, 1)"),
        (
            '+Tier = 1\nif Tier == 1\n+Queue = "a"\nrequest_gpus = 1',
            '+Queue = ifThenElse(Tier == 1, "a", undefined)\n    request_gpus = ifThenElse(Tier == 1, 1, 0)',
        ),
        (
            "if NumJobStarts > 0\narguments = --resume\nelse\narguments = --fresh",
            'arguments = $$([ifThenElse(NumJobStarts > 0, \\"--resume\\", \\"--fresh\\")])',
        ),
        ("if NumHolds > 0\noutput = b", "such as: request_memory = ifThenElse(NumHolds > 0, 2048, 8192)"),
    ],
)
def test_the_expression_is_built_from_the_users_branches(refusal, lines, fix):
    assert refusal(f"{lines}\nendif\nqueue").endswith(fix)


def test_a_comparison_of_macros_is_not_blamed_on_a_job_attribute(refusal):
    assert 'not a condition that "if" can test' in refusal("Size = 1\nif Size == 1\nendif\nqueue")


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ("a = 1\nb = $(a)\narguments = $(b)\nif defined c\nendif\nc = 1\nsite.x = 2\nqueue 2", None),
        ("requirements = Memory > 1\nqueue\nqueue", None),
        ("noop_job = false\nqueue", None),
        (
            "outptu = o\nqueue",
            "job.sub:2: the line 'outptu = o' was unused by condor_submit. Is it a typo for output?",
        ),
        ("request_memroy = 4096\nqueue", "job.sub:2: request_memroy asks for a custom resource"),
        ("request_dsk = 1\nqueue", "Did you mean request_disk?"),
        ("request_gpuss = 1\nqueue", "Did you mean request_gpus?"),
        ('periodic_hold = regex("a", Cmd)\nqueue 2', "job.sub:2: periodic_hold calls regex()"),
        ("requirements = 1 + strcta(A)\nqueue", "Did you mean strcat()?"),
        ("+ClusterId = 9\nqueue", "job.sub:2: MY.ClusterId is ignored"),
        ("request_cpu = 2\nqueue", "Is it a typo for request_cpus?"),
        ("queue\narguments = x", "It comes after the last queue statement."),
        ("gpus_minimum_memory = 1G\nqueue", "it needs one that is missing"),
        ("queue a in (1)", "job.sub:2: the Queue variable 'a' was unused"),
        ("arguments = $(a) $(b)\nqueue a, b from (1;2)", "job.sub:3: this line has one value for a, b"),
        ("arguments = $(a) $(b)\nqueue a, b from (1 , 2)", "a space and then a comma"),
        ("arguments = $(out) $(in)\nqueue out,in from (1, 2 , 3)", None),
        (
            "request_memory = 2 * 64\nretry_request_memory = 1G\nqueue",
            "job.sub:3: retry_request_memory is ignored",
        ),
        ("arguments = $(a)\nqueue a from sh -c 'echo 1; exit 3' |", "failed with exit status 3"),
        ("queue 0", "job.sub:2: the queue statement is empty"),
        ("arguments = $(Item)\nqueue matching *.in zz*", 'job.sub:3: "zz*" matches no file'),
        ("arguments = <$(a)>\nqueue a from (\n1\n\n2\n)", "job.sub:5: this line is blank"),
        ('request_memory = "4GB"\nqueue 2', "is in quotes"),
        ("request_memory = lots\nqueue 2", "job.sub:2: request_memory has the word lots"),
        ("retry_request_memory = lots\nqueue 2", "job.sub:2: retry_request_memory has the word lots"),
        ("retry_request_memory = 1G, lots\nqueue", "has the word lots"),
        ("retry_request_memory_max = lots\nqueue", "retry_request_memory_max has the word lots"),
        ("request_disk = 1G\nretry_request_disk = lots\nqueue", "retry_request_disk has the word lots"),
        ('retry_request_memory = "4GB"\nqueue', "retry_request_memory is in quotes"),
        ("retry_request_memory = lots\n+Lots = 4096\nqueue", None),
        ("retry_request_memory = MemoryUsage\nqueue", None),
        ("retry_request_memory = RequestMemory * 2\nqueue", None),
        ("output_destination = file:///tmp\nqueue", None),
        ("container_image = d/\nqueue 2", "job.sub:2: the / at the end sends the image's contents"),
        ("container_image = d\nqueue", None),
        ("container_image = /cvmfs/images/el9/\nqueue", None),
        ("box_oauth_permissions = read\nqueue", ""),
        ('+AccountingGroup = "Physics"\nqueue 2', "Write: accounting_group = Physics"),
        ('+AccountingGroup = "physics.hep"\nqueue', "Write: accounting_group = physics.hep"),
        ('+AccountingGroup = "physics.ann"\nqueue', None),
        ("accounting_group = phisics\nqueue 2", "no group's quota.\n  Did you mean physics?"),
        ("accounting_group = physics.hpe\nqueue", "counts against physics.\n  Did you mean physics.hep?"),
        ("accounting_group = Physics.HEP\nqueue", None),
        ("nice_user = true\nqueue", None),
    ],
)
def test_a_doubtful_line_gets_one_warning_and_a_sound_one_none(submit, lines, said):
    _, warnings = submit(lines, "GROUP_NAMES = physics, physics.hep")
    assert [said in warning for warning in warnings] == ([True] if said else []), warnings


def test_a_real_resource_is_not_taken_for_a_typo(submit):
    assert submit("request_tpus = 1\nrequest_disks = 1\nqueue", "MACHINE_RESOURCE_disks = 2")[1] == []


def test_a_forced_status_or_owner_that_the_queue_would_take_is_accepted(submit):
    (plain,), _ = submit("queue")
    (job,), warnings = submit("+JobStatus = 5\n+Owner = undefined\nqueue")
    assert (job["JobStatus"], job["Owner"], warnings) == (5, plain["Owner"], [])
