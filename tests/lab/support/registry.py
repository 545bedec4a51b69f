"""A host with container engines, an unprivileged account, and a registry on its own loopback."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from support.account import Account
from support.lab import PRIVATE, until

UID = 4321
IMAGE = "127.0.0.1:5000/lab/tiny"
APPTAINER = shutil.which("apptainer") or shutil.which("/opt/apptainer/bin/apptainer")
PODMAN = all(map(shutil.which, ("podman", "runc", "newuidmap"))) and shutil.which("podman")

_TOOLS = ("busybox", "umoci", "skopeo", "docker-registry")
_SET_UP = f"""
cd {PRIVATE}
chmod 755 .
install -d -m 700 -o {UID} -g {UID} /run/user/{UID}
add() {{ {{ cat /etc/$1; echo "$2"; }} > $1; mount --bind $1 /etc/$1; }}
add passwd "ann:x:{UID}:{UID}::{PRIVATE}/home:/bin/sh"
add group "ann:x:{UID}:"
[ ! -e /etc/subuid ] || {{ add subuid ann:3000000:65536; add subgid ann:3000000:65536; }}
mkdir -p image/bin image/dev image/etc image/proc image/sys image/tmp image/var/tmp
cp "$(command -v busybox)" image/bin
for library in $(ldd image/bin/busybox 2>/dev/null | grep -o '/[^ ]*'); do cp --parents "$library" image; done
for name in $(busybox --list | grep -vx busybox); do ln -s busybox "image/bin/$name"; done
echo tiny > image/etc/image
tar -C image -cf image.tar .
umoci init --layout oci
umoci new --image oci:v1
umoci raw add-layer --image oci:v1 image.tar
umoci config --image oci:v1 --config.env PATH=/bin --config.cmd /bin/cat --config.cmd /etc/image
echo '{{version: 0.1, storage: {{filesystem: {{rootdirectory: {PRIVATE}/registry}}}},
       http: {{addr: "127.0.0.1:5000"}}}}' > registry.yml
"""
# Covers a closed folder, such as root's home, with one that shows only the parts that are named.
_OPEN = """
closed=$1; shift
kept=$(mktemp -d -p /run)
mount --rbind "$closed" "$kept"
mount -t tmpfs -o mode=755 tmpfs "$closed"
for part; do mkdir -p "$closed/$part"; mount --rbind "$kept/$part" "$closed/$part"; done
"""


class Unprivileged:
    """A host, whose commands run under an account that is not root."""

    def __init__(self, host):
        self._host = host
        self.folder = host.folder

    def run(self, *command, **options):
        account = ("setpriv", f"--reuid={UID}", f"--regid={UID}", "--clear-groups")
        # Without this folder, podman would keep its state in the machine's own /tmp.
        return self._host.run(*account, "env", f"XDG_RUNTIME_DIR=/run/user/{UID}", *command, **options)


def container_host(lab, *, as_root=False):
    """An account on a new host. The registry there has IMAGE:v1, and /mnt/image has the same files."""
    if lacking := [tool for tool in _TOOLS if not shutil.which(tool)]:
        pytest.skip(f"needs {', '.join(lacking)}: run tests/lab/install-containers.sh")
    host = lab.host("node")
    host.run("sh", "-ec", _SET_UP)
    host.spawn("docker-registry", "serve", f"{PRIVATE}/registry.yml")
    until(lambda: ("tcp", "127.0.0.1", 5000) in host.listeners(), "the registry")
    push(host, "v1")
    if as_root:
        return Account(host)
    _open_python(host)
    os.chown(host.folder / "home", UID, UID)
    return Account(Unprivileged(host), {"PYTHONDONTWRITEBYTECODE": "1"})


def sleepers(host):
    """How many of the host's processes run `/bin/sleep 4321`, in its own PID namespace or one below."""
    listing = host.run("sh", "-c", "cat /proc/[0-9]*/cmdline", check=False).stdout
    return listing.count("/bin/sleep\0" + "4321\0")


def build_sif(account):
    path = f"{os.path.dirname(APPTAINER)}:/usr/sbin:/usr/bin:/sbin:/bin"
    account.host.run(APPTAINER, "build", "tiny.sif", f"{PRIVATE}/image", env={"PATH": path})


def push(host, tag, source="v1"):
    host.run(
        "skopeo", "copy", "--dest-tls-verify=false", f"oci:{PRIVATE}/oci:{source}", f"docker://{IMAGE}:{tag}"
    )


def pulls(host, tag):
    """How often an engine has asked the registry for a tag."""
    return host.log.read_text().count(f'"GET /v2/lab/tiny/manifests/{tag} ')


def _open_python(host):
    closed = {}
    for needed in {Path(sys.base_prefix), Path(sys.prefix), Path(__file__).parents[3]}:
        if top := next((each for each in reversed(needed.parents) if not each.stat().st_mode & 0o001), None):
            closed.setdefault(top, []).append(needed.relative_to(top))
    for top, parts in closed.items():
        host.run("sh", "-ec", _OPEN, "sh", top, *sorted(parts))


def enter_container(account, host, image, script="", said=""):
    """Sessions in a job with that image see the image and the job, and leave no process behind."""
    account.write("wait.sh", "#!/bin/sh\nexec /bin/sleep 600\n")
    lines = f'{image}\nshould_transfer_files = YES\nenvironment = "COLOUR=red"\nqueue'
    job = account.submit(f"executable = wait.sh\n{lines}")

    def enter(*words, **options):
        return account.condorlet("ssh_to_job", "-auto-retry", job, *words, **options)

    look = "cat /etc/image - && ls wait.sh && echo $COLOUR; exit 3"
    done = enter(look, input="typed\n", check=False)
    assert (done.returncode, done.stdout) == (3, "tiny\ntyped\nwait.sh\nred\n"), done
    assert enter("-tt", "[ -t 0 ] && cat /etc/image", input="").stdout.split() == ["tiny"]
    assert not script or enter(script).stdout == f"tiny\n{said}"
    enter("setsid /bin/sleep 4321 <&- >&- 2>&- & sleep 1")
    account.until(lambda: not sleepers(host), "what the session left to end", 60)
    account.condorlet("rm", job)

    account.write("shell.sub", lines)
    done = account.condorlet(
        "submit", "-i", "shell.sub", input="cat /etc/image > seen; exit 4\n", check=False
    )
    assert done.returncode == 4, done
    assert account.finish(int(job) + 1, "JobStatus ExitCode") == ["4 0"]
    assert (account.home / "seen").read_text() == "tiny\n"
