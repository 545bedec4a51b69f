"""Commands run as processes of their own, with their own Ray, and a way to see all that they leave behind."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psutil

from condorlet.pool.daemons.processes import is_alive, kill_all
from support.pools import CONDORLET, clean_environment


class Machine:
    """Has a temporary folder of its own, by which it knows the processes that it started."""

    def __init__(self, work):
        self.work = work
        self._spawned = []
        # Short, so that Ray uses it.
        self.temporary = Path(tempfile.mkdtemp(prefix="", dir="/tmp")).resolve()
        self.env = {**clean_environment(), "TMPDIR": str(self.temporary)}

    def spawn(self, *argv, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
        process = subprocess.Popen(
            [*CONDORLET, *map(str, argv)], cwd=self.work, env=self.env, start_new_session=True, **options
        )
        self._spawned.append(process)
        return process

    def condorlet(self, *argv, status=0):
        process = self.spawn(*argv)
        out, err = process.communicate()
        assert process.returncode == status, out + err
        return subprocess.CompletedProcess(argv, status, out, err)

    def processes(self):
        """Ray's processes work in the temporary folder; the daemons' helpers and jobs descend from them."""
        found = set()
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.cwd().startswith(f"{self.temporary}/"):
                    found |= {process, *process.children(recursive=True)}
        return [process for process in found if is_alive(process)]

    def leftovers(self):
        return [*self.processes(), *os.listdir(self.temporary)]

    def close(self):
        for process in self._spawned:
            with process:
                process.kill()
        kill_all(self.processes)
        shutil.rmtree(self.temporary)
