"""Unix accounts and a disk that hosts share, and the people who have those accounts."""

import json
import os
import re
import sys
from pathlib import Path

import condorlet
from support.lab import PRIVATE, until

DISK = "/srv"
UIDS = {"pool": 5000, "ann": 5001, "bob": 5002, "eve": 5003, "new": 5004}
GROUPS = "lab:x:6000:ann,bob,new,daemon\nproject:x:6001:ann\n"


def furnish(host, disk, without=()):
    """Give a host the accounts and the disk, and let everyone reach our Python."""
    people = {name: uid for name, uid in UIDS.items() if name not in without}
    texts = {
        "passwd": "".join(f"{name}:x:{uid}:{uid}::{DISK}/{name}:/bin/sh\n" for name, uid in people.items()),
        "group": "".join(f"{name}:x:{uid}:\n" for name, uid in people.items()) + GROUPS,
    }
    for name, text in texts.items():
        (host.folder / name).write_text(Path("/etc", name).read_text() + text)
        host.run("mount", "--bind", f"{PRIVATE}/{name}", f"/etc/{name}")
    host.run("mount", "--bind", disk, DISK)
    for needed in (Path(sys.base_prefix), Path(sys.prefix), Path(condorlet.__file__).parents[1]):
        closed = [each for each in needed.parents if not host.path(each).stat().st_mode & 1]
        if closed:
            script = 'mount --rbind "$0" /media && mount -t tmpfs -o mode=755 x "$1" && mkdir -p "$0"'
            host.run(
                "sh", "-c", f'{script} && mount --rbind /media "$0" && umount -l /media', needed, closed[-1]
            )


class Member:
    def __init__(self, host, disk, name):
        self.host, self.name, self.uid, self.home = host, name, UIDS[name], disk / name
        self.home.mkdir(0o700)
        os.chown(self.home, self.uid, self.uid)

    def run(self, *command, **options):
        become = ("setpriv", f"--reuid={self.uid}", f"--regid={self.uid}", "--init-groups")
        home = f"{DISK}/{self.name}"
        return self.host.run(*become, *command, env={"HOME": home}, folder=home, **options)

    def submit(self, script, lines=""):
        self.run(
            "sh", "-c", "cat > job.sh && chmod +x job.sh", input=f"#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\n"
        )
        files = "output = $(Cluster).out\nerror = $(Cluster).err\nlog = $(Cluster).log\nrequest_memory = 128"
        text = f"executable = job.sh\n{files}\n{lines}\nqueue"
        said = self.run("sh", "-c", "umask 007; cat > job.sub; condorlet submit job.sub", input=text).stdout
        return re.search(r"cluster (\d+)", said)[1]

    def ad(self, cluster):
        answers = (self.run("condorlet", command, cluster, "-json").stdout for command in ("q", "history"))
        return next(ad for answer in answers for ad in json.loads(answer or "[]"))

    def ended(self, cluster):
        """The job's ad, once it has completed or is held."""
        return until(lambda: (ad := self.ad(cluster))["JobStatus"] in (4, 5) and ad, "the job's end", every=1)

    def output(self, script, lines=""):
        ad = self.ended(cluster := self.submit(script, lines))
        assert ad["JobStatus"] == 4, ad["HoldReason"]
        return (self.home / f"{cluster}.out").read_text().splitlines()
