import io
import itertools
import sys

import pytest

from condorlet.commands.jobs import submit
from condorlet.commands.main import main

TWO_CLUSTERS = "executable = /bin/sh\narguments = $(Process)\nqueue 2\nexecutable = /bin/echo\nqueue\n"
HINT = "To monitor your job(s), run: condor_watch_q -clusters {}\n"


class Schedd:
    """Stands in for a pool's client, and keeps what it is sent."""

    is_remote = False

    def __init__(self):
        self.jobs = []
        self.warnings = []

    def submit(self, description):
        clusters = [(c.id, list(c.jobs)) for c in description.clusters(itertools.count(5).__next__)]
        self.jobs += [job for _, jobs in clusters for job in jobs]
        return [(number, len(jobs)) for number, jobs in clusters], self.warnings


@pytest.fixture
def schedd(monkeypatch):
    schedd = Schedd()
    monkeypatch.setattr(submit, "named_pool", lambda arguments: schedd)
    return schedd


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """The status, output and errors of condor_submit, in a folder where `text` is job.sub and the input."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "condor_config").write_text("SUBMIT_PREVENT_MULTI_QUEUE = false")
    monkeypatch.setenv("CONDOR_CONFIG", str(tmp_path / "condor_config"))

    def run(*argv, text=TWO_CLUSTERS):
        (tmp_path / "job.sub").write_text(text)
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        return (main(["submit", *argv]), *capsys.readouterr())

    return run


@pytest.mark.parametrize("argv", [["job.sub"], ["-file", "job.sub"], []])
def test_it_reports_each_cluster(run, schedd, argv):
    said = "Submitting job(s)...\n2 job(s) submitted to cluster 5.\n1 job(s) submitted to cluster 6.\n"
    assert run(*argv) == (0, said, HINT.format("5 6"))


@pytest.mark.parametrize("argv", [["-terse", "job.sub"], ["job.sub", "--ter"], ["-terse", "-"]])
def test_terse_prints_the_ranges_of_ids(run, schedd, argv):
    assert run(*argv) == (0, "5.0 - 5.1\n6.0 - 6.0\n", "")


@pytest.mark.parametrize("argv", [["-v", "job.sub"], ["-"]])
def test_verbose_prints_each_whole_ad(run, schedd, argv):
    _, said, _ = run(*argv)
    heading, *ads = said.split("\n** Proc ")
    assert heading == "Submitting job(s)"
    assert [ad.splitlines()[:2] for ad in ads] == [
        ["5.0:", 'Args = "0"'],
        ["5.1:", 'Args = "1"'],
        ["6.0:", 'Args = "0"'],
    ]
    assert all("\nJobUniverse = 5\n" in ad for ad in ads)


def test_the_command_line_adds_to_the_file(run, schedd):
    text = "executable = /bin/sh\narguments = $(word) $(x)\npriority = 1\nbatch_name = file\n"
    argv = ["word=a=b", "-a", "priority = 2", "-append", "+Added = 1", "-batch-name", "my run", "job.sub"]
    assert run(*argv, "-queue", "x", "in", "p", "q", text=text)[::2] == (0, HINT.format(5))
    assert [[job[name] for name in ("Args", "JobPrio", "Added", "JobBatchName")] for job in schedd.jobs] == [
        ["a=b p", 2, 1, "my run"],
        ["a=b q", 2, 1, "my run"],
    ]


def test_a_queue_statement_can_be_appended_or_given_for_piped_text(run, schedd):
    assert run("-terse", "-append", "queue 2", "job.sub", text="executable = /bin/sh")[1] == "5.0 - 5.1\n"
    assert run("-terse", "-queue", "3", text="executable = /bin/sh")[1] == "5.0 - 5.2\n"


def test_a_job_given_whole_on_the_command_line_does_not_wait_for_input(run, schedd):
    assert run("-terse", "executable=/bin/sh", "-queue", "1", text="never read") == (0, "5.0 - 5.0\n", "")


def test_warnings_go_to_stderr_and_unused_switches_some_off(run, schedd):
    schedd.warnings = ["from the pool"]
    text = "executable = /bin/sh\nzzz = 1\nqueue"
    unused = "WARNING: job.sub:2: the line 'zzz = 1' was unused by condor_submit. Is it a typo?\n"
    assert run("job.sub", text=text)[::2] == (0, HINT.format(5) + unused + "WARNING: from the pool\n")
    assert run("-unused", "job.sub", text=text)[::2] == (0, HINT.format(5) + "WARNING: from the pool\n")


def test_factory_lifts_the_limit_on_jobs(run, schedd, monkeypatch):
    monkeypatch.setenv("_CONDOR_MAX_JOBS_PER_SUBMISSION", "2")
    assert [run("job.sub")[0], run("-factory", "job.sub")[0]] == [1, 0]
    assert schedd.jobs[0]["JobMaterializeLimit"] == 2**31 - 1


def test_disable_skips_the_file_checks(run, schedd):
    text = "executable = absent\nqueue"
    assert [run("job.sub", text=text)[0], run("-disable", "job.sub", text=text)[0]] == [1, 0]


@pytest.mark.parametrize(
    ("argv", "said"),
    [
        (["-maxjobs", "2", "job.sub"], "3 jobs would exceed -maxjobs (2)"),
        (["-single-cluster", "job.sub"], "the jobs need 2 clusters"),
        (["job.sub", "-queue", "2"], "job.sub:3: the file has a queue statement"),
        (["job.sub", "-a", "priority = high"], "the command line: priority = high: must be an integer"),
        (["job.sub", "-a", "nonsense"], 'the command line: cannot understand "nonsense"'),
        (["absent.sub"], "cannot read absent.sub: No such file or directory"),
        (["job.sub", "other.sub"], "it takes one submit file"),
        (["-addr", "job.sub"], "does not have HTCondor's -addr"),
        (["-i", "-factory", "job.sub"], "leave out -factory"),
        (["-dry-run", "job.sub"], "name the submit file too"),
        (["-dump", "./job.sub", "job.sub"], "would write over the submit file"),
    ],
)
def test_a_refusal_says_why_and_queues_nothing(run, schedd, tmp_path, argv, said):
    status, out, err = run(*argv)
    assert (status, out, schedd.jobs) == (1, "", [])
    assert said in err
    assert (tmp_path / "job.sub").read_text() == TWO_CLUSTERS


def test_a_dry_run_needs_no_pool_and_writes_what_differs(run, tmp_path):
    said = "Dry-Run job(s)...\n2 job(s) dry-run to cluster 1.\n1 job(s) dry-run to cluster 2.\n"
    assert run("-dry-run", "ads", "job.sub") == (0, said, "")
    first, second, third = (
        record.split("\n") for record in (tmp_path / "ads").read_text().strip().split("\n\n")
    )
    assert {"ClusterId=1", "ProcId=0", 'Cmd="/bin/sh"', "NumJobStarts=0"} <= set(first)
    assert second == ["ProcId=1", 'Args="1"']
    assert {"ClusterId=2", "ProcId=0", 'Cmd="/bin/echo"'} <= set(third)


def test_a_dry_run_and_a_dump_can_go_to_stdout(run):
    text = "executable = /bin/sh\narguments = $(Process)\nqueue 2"
    _, said, _ = run("-dry-run", "-", "job.sub", text=text)
    assert said.startswith("Dry-Run job(s)\nClusterId=1\n")
    assert said.endswith('\n.\nProcId=1\nArgs="1"\n.\n2 job(s) dry-run to cluster 1.\n')
    assert run("-dump", "-", "job.sub", text=text)[1].endswith('\n\nProcId=1\nArgs="1"\n')


def test_a_dry_run_that_fails_leaves_its_output_file_alone(run, tmp_path):
    (tmp_path / "ads").write_text("kept")
    assert run("-dry-run", "ads", "job.sub", text="executable = /bin/sh\nqueue priority in 1 x")[0] == 1
    assert (tmp_path / "ads").read_text() == "kept"


def test_with_no_pool_it_says_how_to_start_one(run):
    status, out, err = run("job.sub")
    assert (status, out) == (1, "")
    assert "condor_master" in err


def test_a_second_queue_statement_is_warned_of_unless_the_site_has_a_view(run, schedd, tmp_path):
    (tmp_path / "condor_config").write_text("")
    status, _, err = run("job.sub")
    assert (status, len(schedd.jobs)) == (0, 3)
    assert "WARNING: job.sub:5: HTCondor 25.14 refuses a second queue statement" in err
    (tmp_path / "condor_config").write_text("SUBMIT_PREVENT_MULTI_QUEUE = true")
    status, _, err = run("job.sub")
    assert (status, len(schedd.jobs)) == (1, 3)
    assert "job.sub:5: this is a second queue statement" in err


def test_an_attribute_on_the_command_line_takes_my_and_not_a_plus(run, schedd):
    status, _, err = run("+Try=2", "job.sub")
    assert (status, schedd.jobs) == (1, [])
    assert "Write MY.Try=2" in err
    assert run("My.Try=2", "job.sub")[0] == 0
    assert schedd.jobs[0]["Try"] == 2


WAITS = (
    "-c sleep' '180' '&&' 'while' 'test' '-d' '${_CONDOR_SCRATCH_DIR}/.condor_ssh_to_job_1;' 'do' "
    "'/bin/sleep' '3;' 'done"
)


# What HTCondor 25.14 writes for each. It also queues the further jobs, which its manual says it does not.
@pytest.mark.parametrize(
    ("text", "own"),
    [
        ("executable = /bin/ls\narguments = 1 2\nqueue 3", {'OrigCmd="/bin/ls"', 'Args="1 2"'}),
        ('executable = ls\ntransfer_executable = false\narguments = "a b"\nqueue', {'OrigArguments="a b"'}),
        ("shell = echo hi\nqueue", {'OrigArguments=""'}),
        ("request_cpus = 1\nqueue\nqueue", {'OrigArguments=""'}),
        (None, {"JobPrio=1000", 'Environment="TMOUT=7200"', "RequestMemory=512"}),
    ],
)
def test_an_interactive_job_is_one_job_that_runs_a_placeholder(run, text, own):
    status, out, err = run("-i", "-dump", "-", *["job.sub"] * bool(text), text=text or "")
    lines = out.splitlines()
    common = {'Cmd="/bin/sh"', f'Arguments="{WAITS}"', "TransferExecutable=false", "InteractiveJob=true"}
    assert (status, err) == (0, "")
    assert set(lines) >= {*common, 'JobDescription="interactive job"', *own}
    assert {line for line in lines if line.startswith(("Orig", "ProcId"))} <= {*own, "ProcId=0"}
