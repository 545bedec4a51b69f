"""An ordinary account on a host of the lab."""

import os
import stat
import sys
from pathlib import Path

import condorlet

HOME = "/home/person"


def open_python(host):
    """Give the host a /tmp of its own, and let all accounts reach the Python that runs these tests."""
    needed = sorted({sys.base_prefix, sys.prefix, str(Path(condorlet.__file__).parent.parent)})
    closed = {"/tmp"} | {
        str(folder)
        for path in needed
        for folder in Path(path).parents
        if not folder.stat().st_mode & stat.S_IXOTH
    }
    steps = [f"mkdir /run/{n}; mount --rbind {path} /run/{n}" for n, path in enumerate(needed)]
    steps += [f"mkdir -p {each}; mount -t tmpfs -o mode=755 tmpfs {each}" for each in sorted(closed)]
    steps += [f"mkdir -p {path}; mount --rbind /run/{n} {path}" for n, path in enumerate(needed)]
    host.run("sh", "-ec", "\n".join([*steps, "chmod 1777 /tmp"]), folder="/")


class Unprivileged:
    def __init__(self, host, uid):
        self.host, self.uid = host, uid
        host.run("mount", "-t", "tmpfs", "tmpfs", "/run")
        open_python(host)
        make_home = f"mount -t tmpfs -o mode=755 tmpfs /home; mkdir {HOME}; chown {uid}:{uid} {HOME}"
        host.run("sh", "-ec", make_home, folder="/")
        self.home = host.path(HOME)

    def run(self, *command, **options):
        rights = ("/usr/bin/setpriv", "--reuid", self.uid, "--regid", self.uid, "--clear-groups")
        environ = {"HOME": HOME, "TMPDIR": "/tmp"}
        return self.host.run(*rights, *command, env=environ, folder=HOME, timeout=300, **options)

    def write(self, name, text):
        (path := self.home / name).write_text(text)
        path.chmod(0o700)
        os.chown(path, self.uid, self.uid)

    def read(self, name):
        """Empty for a file that is not there."""
        return path.read_text() if (path := self.home / name).exists() else ""
