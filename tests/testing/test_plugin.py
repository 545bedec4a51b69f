"""The pytest plugin, as another project meets it."""

import contextlib
import signal
import subprocess
import sys

import pytest

from support.own_ray import Machine
from support.pools import until

HEAD = "import os, pathlib, sys, time, pytest\nfrom condorlet.testing import *\n"
SIMULATED = ("--condor-engine", "simulated")


@pytest.fixture
def machine(pytester):
    with contextlib.closing(Machine(pytester.path)) as machine:
        yield machine


def start_pytest(machine, *argv):
    # A parent that was started in the background would pass on its deafness to Ctrl-C.
    script = (
        "import signal, pytest; signal.signal(2, signal.default_int_handler); exit(pytest.console_main())"
    )
    return subprocess.Popen(
        [sys.executable, "-c", script, *argv],
        cwd=machine.work,
        env=machine.env,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def test_a_project_that_does_not_use_the_fixture_imports_nothing_for_it(pytester):
    pytester.makepyfile("""
        import sys

        def test_modules():
            ours = {name for name in sys.modules if name.split(".")[0] in ("condorlet", "grpc", "ray")}
            assert ours == {"condorlet", "condorlet.pytest_plugin"}
    """)
    pytester.runpytest_subprocess().assert_outcomes(passed=1)


def test_each_test_gets_a_clean_pool_with_its_markers_settings_under_xdist(pytester):
    pytester.makepyfile(f"""{HEAD}
pytestmark = pytest.mark.condor_pool(nodes=2, config="MEMORY = 1000")

@pytest.mark.parametrize("again", range(3))
def test_module_s(condor_pool, again):
    (job,) = condor_pool.submit({{"executable": "x", "request_memory": 2000}}, outcomes=[Exit(0)])
    assert (job.id, job.status, len(condor_pool.nodes)) == ("1.0", "idle", 2)
    assert not {{"ray", "grpc", "condorlet.pool.supervisor.launch"}} & set(sys.modules)

@pytest.mark.condor_pool(config="MEMORY = 4000")
def test_own(condor_pool):
    (job,) = condor_pool.submit({{"executable": "x", "request_memory": 2000}}, outcomes=[Exit(0)])
    assert (job.id, job.status, len(condor_pool.nodes)) == ("1.0", "completed", 2)
""")
    pytester.runpytest_subprocess(*SIMULATED, "-n", "2", "--strict-markers").assert_outcomes(passed=4)


def test_a_failed_test_prints_each_job_s_story_and_analysis(pytester):
    pytester.makepyfile(f"""{HEAD}
def test_fails(condor_pool):
    condor_pool.submit({{"executable": "x", "on_exit_hold": "ExitCode == 7"}}, outcomes=[Exit(7)])
    condor_pool.submit({{"executable": "x", "request_cpus": 99}}, outcomes=[Exit(0)])
    assert False
""")
    pytester.runpytest_subprocess(*SIMULATED).stdout.fnmatch_lines(
        [
            "*- condor_pool -*",
            "Job 1.0 (1 attempt) is held",
            "*OnExitHold = ExitCode == 7*",
            "*with ExitCode = 7",
            "Job 2.0 (no attempt) is idle",
            "*asks for 99 cpus*",
        ]
    )


def test_a_failed_wait_tells_its_job_s_story_once(pytester):
    pytester.makepyfile(f"""{HEAD}
def test_fails(condor_pool):
    condor_pool.submit({{"executable": "x"}}, outcomes=[Exit(0)])
    condor_pool.submit({{"executable": "x", "request_cpus": 99}}, outcomes=[Exit(0)])[0].wait()
""")
    output = pytester.runpytest_subprocess(*SIMULATED, "-rN").stdout.str()
    assert [output.count(text) for text in ("Job 1.0 (", "Job 2.0 (", "asks for 99 cpus")] == [1, 1, 1]


def test_a_faulty_marker_or_config_is_named_without_a_traceback(pytester):
    pytester.makepyfile(f"""{HEAD}
@pytest.mark.condor_pool(node=2)
def test_marker(condor_pool): pass

@pytest.mark.condor_pool(config=pathlib.Path("absent.conf"))
def test_config(condor_pool): pass
""")
    result = pytester.runpytest_subprocess(*SIMULATED)
    result.assert_outcomes(errors=2)
    result.stdout.fnmatch_lines(["*takes only the keywords nodes, *", "The pool cannot start: *absent.conf*"])
    result.stdout.no_fnmatch_line("*condorlet/*.py*")


def test_ray_starts_once_and_ctrl_c_leaves_no_process(pytester, machine):
    pytester.makepyfile(f"""{HEAD}
import json, subprocess

supervisors = []

@pytest.mark.parametrize("again", range(2))
def test_real(condor_pool, again):
    command = [sys.executable, "-m", "condorlet", "ps", "--json"]
    table = subprocess.check_output(command, env=condor_pool.environ)
    supervisors.append(json.loads(table)["supervisor"])
    assert len(set(supervisors)) == 1

def test_interrupted(condor_pool):
    (job,) = condor_pool.submit({{"shell": "touch started; sleep 600"}})
    job.wait(timeout=600)
""")
    with start_pytest(machine) as process:
        until(lambda: (pytester.path / "started").exists() or process.poll() is not None)
        running = machine.processes()
        process.send_signal(signal.SIGINT)
        output = process.communicate()[0]
    assert (process.returncode, "2 passed" in output) == (pytest.ExitCode.INTERRUPTED, True), output
    assert running
    assert ([each for each in running if each.is_running()], machine.leftovers()) == ([], [])


def test_the_logs_of_each_failed_test_are_kept_apart_where_pytest_was_started(pytester):
    pytester.makepyfile(f"""{HEAD}
@pytest.mark.parametrize("code", [0, 3, 4], ids=["fine", "a/b", "a:b"])
def test_dag(condor_pool, code, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    pathlib.Path("a.sub").write_text("executable = x\\nqueue")
    dag = condor_pool.submit_dag("JOB a a.sub\\n", outcomes={{"a": [Exit(code)]}})
    dag.wait()
    assert dag.exit_code == 0
""")
    result = pytester.runpytest_subprocess(*SIMULATED, "--condor-logs", "kept")
    result.assert_outcomes(passed=1, failed=2)
    folders = list((pytester.path / "kept").iterdir())
    assert len(folders) == 2
    for folder in folders:
        assert f"The pool's logs are in {folder}" in result.stdout.str()
        assert "Job 2.0 (1 attempt) exited with code" in (folder / "jobs.txt").read_text()
        assert "EXITING WITH STATUS 1" in (folder / "dags/1/text.dag.dagman.out").read_text()


def test_a_real_pool_s_logs_are_copied_and_nothing_else_of_its_folder(condor_pool, tmp_path):
    condor_pool.copy_logs(tmp_path)
    copied = {str(file.relative_to(tmp_path)) for file in tmp_path.rglob("*") if file.is_file()}
    assert {"log/schedd.log", "log/node1.log"} <= copied
    assert all(name.startswith("log/") for name in copied)


def test_logs_that_cannot_be_kept_do_not_hide_the_failure(pytester):
    file = pytester.makepyfile("def test_fails(condor_pool): assert False")
    result = pytester.runpytest_subprocess(*SIMULATED, "--condor-logs", file)
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["The pool's logs cannot be kept in *: Not a directory"])


def test_a_failed_import_of_the_bindings_says_how_to_get_the_stand_ins(pytester):
    pytester.makepyfile(
        htcondor2="raise ModuleNotFoundError(f'No module named {__name__!r}')",
        classad2="raise ModuleNotFoundError(f'No module named {__name__!r}')",
        test_top="import htcondor2",
        test_inside="def test_inside(): import classad2",
        test_other="import something_else",
    )
    printed = pytester.runpytest_subprocess("--continue-on-collection-errors").stdout.str()
    assert printed.count("condor_bindings = true") == 2
    assert "a stand-in for htcondor2" in printed
    assert "a stand-in for classad2" in printed
