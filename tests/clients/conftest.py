"""Each test runs an example, in a copy of its folder, on a real pool."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
PATIENCE = 180


@pytest.fixture
def environ(condor_pool, tmp_path):
    """The environment after `condorlet env`, with a home of its own. A test may add to it."""
    with condor_pool.bindings():
        environ = condor_pool.environ | {"HOME": str(tmp_path), "PWD": str(tmp_path)}
    # As in an activated environment: Parsl, law and LSST start their helper programs by name.
    pools_own, *rest = os.get_exec_path(environ)
    return environ | {"PATH": os.pathsep.join([pools_own, str(Path(sys.executable).parent), *rest])}


@pytest.fixture
def copy_example(tmp_path):
    return lambda folder: shutil.copytree(EXAMPLES / folder, tmp_path, dirs_exist_ok=True)


@pytest.fixture
def run(environ, tmp_path):
    """`run(program, *arguments)` checks the exit status, and gives all that the program printed."""

    def run(*command, status=0):
        with subprocess.Popen(
            command,
            cwd=tmp_path,
            env=environ,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                output = process.communicate(timeout=PATIENCE)[0]
            except BaseException:
                os.killpg(process.pid, signal.SIGKILL)
                print(process.communicate()[0])
                raise
        print("$", *command, f"\n{output}")
        assert process.returncode == status
        return output

    return run


@pytest.fixture
def run_example(copy_example, run, environ):
    """`run_example(folder, *arguments of python)` gives the lines that it printed."""

    def run_example(folder, *arguments, first_on_path=None):
        copy_example(folder)
        if first_on_path:
            environ["PYTHONPATH"] = os.pathsep.join([str(first_on_path), environ["PYTHONPATH"]])
        return run(sys.executable, *arguments).splitlines()

    return run_example
