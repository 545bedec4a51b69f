"""What needs no real pool works on macOS. This shows it on Linux, with Linux's own calls and /proc hidden."""

import subprocess
import sys
from pathlib import Path

import pytest

from support.pools import clean_environment

ONE_SENTENCE = (
    "A real pool needs Linux with /proc, so on this machine use `condorlet check` "
    "or the testing kit's simulated engine."
)
SUBMIT = """
executable = fit.sh
getenv = true
request_memory = 1024
retry_request_memory = 4096
log = fit.log
queue
"""
KIT_TESTS = f"""
from pathlib import Path
import pytest
from condorlet.testing import Exit, Pool

pytestmark = pytest.mark.condor_pool(engine="simulated", config="MEMORY = $(DETECTED_MEMORY) + 8192")

def test_job(condor_pool):
    (job,) = condor_pool.submit("executable = x\\nmax_retries = 1\\nqueue", outcomes=[Exit(1), Exit(0)])
    job.wait()
    assert len(job.attempts) == 2 and "exit" in condor_pool.explain()

def test_dag(condor_pool):
    condor_pool.submit_dag(Path("flow.dag").absolute(), outcomes={{"a": [Exit(1), Exit(0)]}}).wait()
    assert [job.ad["ExitCode"] for job in condor_pool.jobs] == [0, 1, 0, 0]

def test_bindings(condor_pool):
    with condor_pool.bindings(outcomes=[Exit(0)]):
        import htcondor2
        htcondor2.Schedd().submit(htcondor2.Submit({{"executable": "x", "log": "bound.log"}}))
        assert len(htcondor2.Schedd().history()) == 1 and htcondor2.platform()
        assert len(list(htcondor2.JobEventLog("bound.log").events(0))) >= 3

def test_real():
    with pytest.raises(Exception) as refusal:
        Pool(engine="ray")
    assert str(refusal.value) == {ONE_SENTENCE!r}
"""


@pytest.fixture
def python(tmp_path):
    (tmp_path / "fit.sh").write_text("#!/bin/sh\n")
    (tmp_path / "fit.sh").chmod(0o755)
    (tmp_path / "fit.sub").write_text(SUBMIT)
    (tmp_path / "flow.dag").write_text("JOB a fit.sub\nJOB b fit.sub\nPARENT a CHILD b\nRETRY a 1\n")
    env = {**clean_environment(), "HOME": str(tmp_path), "XDG_STATE_HOME": str(tmp_path / "state")}
    env["PYTHONPATH"] = str(Path(__file__).parent)

    def run(script, *arguments):
        argv = [sys.executable, "-c", f"import support.without_linux\n{script}", *arguments]
        return subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True, text=True)

    return run


@pytest.fixture
def condorlet(python):
    return lambda *argv: python("from condorlet.commands.main import main; raise SystemExit(main())", *argv)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("check fit.sub", "fit.sub"),
        ("check flow.dag", "flow.dag"),
        ("eval 6*7", "42"),
        ("submit -dry-run - fit.sub", "RequestMemory"),
        ("submit_dag -no_submit flow.dag", "flow.dag.condor.sub"),
        ("config_val DETECTED_CPUS DETECTED_PHYSICAL_CPUS DETECTED_MEMORY UNAME_OPSYS", "Darwin"),
        ("version", "CondorPlatform"),
        ("down", "No pool is running"),
    ],
)
def test_a_command_that_needs_no_pool_works(condorlet, command, words):
    done = condorlet(*command.split())
    assert (done.returncode, words in done.stdout) == (0, True), done.stdout + done.stderr


@pytest.mark.parametrize("command", ["up", "run fit.sub", "join 127.0.0.1:1 --key fit.sub"])
def test_a_real_pool_is_refused_in_one_sentence(condorlet, command, tmp_path):
    done = condorlet(*command.split())
    assert (done.returncode, done.stderr, (tmp_path / "state").exists()) == (1, f"{ONE_SENTENCE}\n", False)


def test_every_command_can_be_imported(python):
    done = python(
        "import importlib; from condorlet.commands.main import COMMANDS\n"
        "for command in COMMANDS: importlib.import_module(command.module)"
    )
    assert done.returncode == 0, done.stderr


def test_the_pytest_plugin_and_the_simulated_engine_work(python, tmp_path):
    (tmp_path / "test_mine.py").write_text(KIT_TESTS)
    done = python("import pytest; raise SystemExit(pytest.main(['-q', '-p', 'no:xdist', 'test_mine.py']))")
    assert "4 passed" in done.stdout, done.stdout + done.stderr
