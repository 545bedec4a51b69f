"""A user's own configuration with a LOCAL_DIR, and the shell in which `condorlet env` has been evaluated."""

import contextlib
import os
import subprocess

import pytest

from condorlet.client.folder import PoolFolder
from support.own_ray import Machine
from support.pools import CONDORLET, Pool


class Personal(Pool):
    """Nothing runs at first. Its environment is that of a shell after `condorlet env`, with a new home."""

    def __init__(self, root, config="use ROLE : Personal"):
        self.local = root / "local"
        super().__init__(root, f"LOCAL_DIR = {self.local}\n{config}")
        self.folder = PoolFolder(self.local / "condorlet")
        self.machine = Machine(self.work)
        shell = {**self.machine.env, "HOME": str(root), "XDG_STATE_HOME": str(root / "state")}
        shell["CONDOR_CONFIG"] = str(self.config)
        script = ["/bin/sh", "-ec", 'eval "$("$@" env)"; env -0', "sh", *CONDORLET]
        pairs = os.fsdecode(subprocess.check_output(script, env=shell)).split("\0")[:-1]
        self.env = dict(pair.split("=", 1) for pair in pairs)

    def configure(self, lines):
        with self.config.open("a") as file:
            file.write(f"{lines}\n")

    def knob(self, name, *flags):
        return self.run("condor_config_val", *flags, name).stdout.strip()

    def who(self, *flags):
        lines = self.run("condor_who", *(flags or ["-quick"])).stdout.splitlines()
        return dict(line.split(" = ") for line in lines)

    def close(self):
        self.stop()
        self.machine.close()


@pytest.fixture
def personal(tmp_path):
    with contextlib.closing(Personal(tmp_path)) as made:
        yield made


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """One pool for a file's tests, each of which leaves its daemons on and its queue empty."""
    with contextlib.closing(Personal(tmp_path_factory.mktemp("master"))) as made:
        subprocess.run(["condor_master"], env=made.env, check=True)
        yield made
