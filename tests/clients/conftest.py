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
def run_example(condor_pool, tmp_path):
    """`run_example(folder, *arguments of python)` gives the lines that it printed."""

    def run(folder, *arguments, first_on_path=None):
        shutil.copytree(EXAMPLES / folder, tmp_path, dirs_exist_ok=True)
        with condor_pool.bindings():
            environ = condor_pool.environ | {"HOME": str(tmp_path)}
        # As in an activated environment: Parsl starts its helper programs by name.
        environ["PATH"] += os.pathsep + str(Path(sys.executable).parent)
        if first_on_path:
            environ["PYTHONPATH"] = os.pathsep.join([str(first_on_path), environ["PYTHONPATH"]])
        with subprocess.Popen(
            [sys.executable, *arguments],
            cwd=tmp_path,
            env=environ,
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
        print(output)
        assert process.returncode == 0
        return output.splitlines()

    return run
