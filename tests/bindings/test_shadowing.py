"""How the stand-ins come to be in front of the wheel, and go away again."""

import importlib
import subprocess
import sys
from importlib.metadata import distribution

from condorlet.bindings import in_front
from condorlet.client.bindings_path import FOLDER
from support.pools import run_in_process

SIMULATED = ("--condor-engine", "simulated")

SUBMITTER = """
import htcondor2 as htcondor
from classad2 import quote
from htcondor2 import Schedd

def launch():
    return Schedd().submit(htcondor.Submit({"shell": "true", "log": "job.log", "+A": quote("b")}))
"""


def test_the_marker_swaps_what_was_imported_for_one_test_only(pytester):
    pytester.makepyfile(submitter=SUBMITTER)
    pytester.makepyfile("""
        import sys
        from importlib.metadata import distribution

        import htcondor2, pytest, submitter
        from condorlet.testing import Exit

        def state():
            modules = {name: module for name, module in sys.modules.items() if name.startswith("htcondor2")}
            return list(sys.path), modules, htcondor2, submitter.Schedd, submitter.quote

        def test_before():
            assert distribution("htcondor").locate_file("htcondor2/__init__.py").samefile(htcondor2.__file__)
            global BEFORE, MADE_EARLY
            BEFORE, MADE_EARLY = state(), htcondor2.Submit()

        @pytest.mark.condor_pool(bindings=True)
        def test_marked(condor_pool):
            import htcondor2 as again

            assert again is htcondor2 and "condorlet" in again.version()
            with condor_pool.bindings(outcomes=[Exit(3)]):
                submitter.launch()
            assert [(job.ad["A"], job.ad["ExitCode"]) for job in condor_pool.jobs] == [("b", 3)]
            with pytest.raises(htcondor2.HTCondorException, match="cannot run a job's program"):
                submitter.launch()
            with pytest.raises(TypeError, match="not htcondor2._submit.Submit"):
                htcondor2.Schedd().submit(MADE_EARLY)

        ASKS = pytest.mark.condor_pool(bindings=True)

        @pytest.mark.parametrize("asks", [pytest.param(True, marks=ASKS), False])
        def test_without_the_fixture(asks):
            assert ("condorlet" in htcondor2.version()) == asks

        def test_after(condor_pool):
            assert state() == BEFORE
    """)
    pytester.runpytest_subprocess(*SIMULATED).assert_outcomes(passed=5)


def test_the_ini_option_puts_them_in_front_before_anything_is_collected(pytester):
    pytester.makeini("[pytest]\ncondor_bindings = true")
    pytester.makeconftest("import htcondor2\nassert 'condorlet' in htcondor2.version()")
    pytester.makepyfile("""
        import htcondor2

        HELD = htcondor2.Submit({"executable": "x", "hold": True})

        def test_it(condor_pool):
            from condorlet.testing import Exit

            assert htcondor2.Schedd().query() == []
            with condor_pool.bindings(outcomes=[Exit(0)]):
                htcondor2.Schedd().submit(HELD)
            assert condor_pool.jobs[0].status == "held"
    """)
    pytester.runpytest_subprocess(*SIMULATED).assert_outcomes(passed=1)


WAITER = """
launch()
events = htcondor.JobEventLog("job.log").events(stop_after=60)
print(next(event for event in events if event.type == htcondor.JobEventType.JOB_TERMINATED)["ReturnValue"])
"""


def test_condorlet_env_puts_them_in_front_and_keeps_the_rest_of_the_path(condor_pool, tmp_path):
    assert FOLDER not in condor_pool.environ.get("PYTHONPATH", "")
    lines = run_in_process(["condorlet", "env"], tmp_path, condor_pool.environ).stdout
    script = 'eval "$1"; "$2" -c "$3"; echo "${PYTHONPATH#*:}"'
    command = ["/bin/sh", "-c", script, "sh", lines, sys.executable, SUBMITTER + WAITER]
    assert subprocess.check_output(command, env={"PYTHONPATH": "/mine"}, text=True) == "0\n/mine\n"


def test_a_python_with_the_wheel_and_no_condorlet_gets_the_wheel(tmp_path):
    """Without `site`, the editable install of condorlet is not found."""
    packages = tmp_path / "packages"
    packages.mkdir()
    for name in ("classad2", "htcondor2", "htcondor.libs"):
        (packages / name).symlink_to(distribution("htcondor").locate_file(name))
    program = "import classad2, htcondor2.dags as d; print(classad2.ExprTree('1 + 2').eval(), d.__file__)"

    def run(*path):
        environ = {"PYTHONPATH": ":".join(map(str, path)), "CONDOR_CONFIG": "/dev/null"}
        return subprocess.run(
            [sys.executable, "-S", "-c", program], env=environ, capture_output=True, text=True
        )

    assert run(FOLDER, packages).stdout == f"3 {packages}/htcondor2/dags/__init__.py\n"
    assert "ModuleNotFoundError: No module named 'classad2'" in run(FOLDER).stderr


def test_the_wheels_plain_python_parts_run_on_the_stand_ins():
    with in_front():
        personal, chirp = map(importlib.import_module, ("htcondor2.personal", "htcondor2.htchirp"))
        assert "condorlet" in personal.htcondor.version() and chirp.HTChirp.__module__.startswith(
            "htcondor2."
        )
