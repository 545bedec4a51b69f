"""A person at a client container, who has only a token and the pool's commands."""

import json
import re

from support.lab import until


class Person:
    def __init__(self, host, name, token=None):
        """Without a token, the one that the container logged in with."""
        self.name = name
        self.host = host
        self.home = f"/home/condorlet/{name}"
        self._variables = {}
        host.run("mkdir", "-p", self.home)
        if token:
            self.run("condorlet", "login", "--dir", f"{self.home}/login", input=token)
            self._variables = {"CONDOR_CONFIG": f"{self.home}/login/condor_config"}

    def run(self, *command, **options):
        return self.host.run(*command, env=self._variables, folder=self.home, **options)

    def write(self, name, text):
        self.run("sh", "-c", 'cat > "$0" && chmod +x "$0"', name, input=text)

    def read(self, name):
        return self.host.path(f"{self.home}/{name}").read_text(errors="replace")

    def submit(self, description):
        """The cluster's id."""
        self.write("job.sub", description)
        return int(re.search(r"cluster (\d+)", self.run("condor_submit", "job.sub").stdout)[1])

    def ads(self, *command):
        return json.loads(self.run(*command, "-json").stdout or "[]")

    def machines(self):
        return {ad["Machine"]: ad for ad in self.ads("condor_status", "-constraint", "PartitionableSlot")}

    def fetch(self, cluster, jobs=1):
        """Wait until the cluster has completed, and so its output is here. Returns its jobs' ads."""

        def completed():
            assert not [ad["HoldReason"] for ad in self.ads("condor_q", cluster) if ad["JobStatus"] == 5]
            ads = self.ads("condor_history", cluster)
            return ads if [ad["JobStatus"] for ad in ads] == [4] * jobs else None

        return until(completed, f"cluster {cluster} to complete", every=1)
