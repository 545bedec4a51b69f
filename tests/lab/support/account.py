"""The account that runs a head, at a shell on its host in a lab."""

import json
import re
import signal

from support.lab import PRIVATE, until

FOLDER = f"{PRIVATE}/home/pool"

# It says its own path, and ends well on SIGUSR1.
WAITER = """#!/bin/sh
trap 'echo finished; exit 0' USR1
echo $0
while :; do /bin/sleep 0.2; done
"""


class Account:
    def __init__(self, host, env=None):
        self.host = host
        self.home = host.folder / "home"
        self.env = env or {}

    def condorlet(self, command, *words, **options):
        env = {**self.env, "CONDOR_CONFIG": f"{FOLDER}/condor_config", **options.pop("env", {})}
        place = ("--dir", FOLDER) if command in ("up", "join", "down", "health") else ()
        return self.host.run("condorlet", command, *words, *place, env=env, timeout=400, **options)

    def spawn(self, command, *words):
        return self.host.spawn("condorlet", command, *words, "--foreground", "--dir", FOLDER, env=self.env)

    def is_healthy(self):
        return not self.condorlet("health", "--connected", check=False).returncode

    def write(self, name, text):
        (self.home / name).write_text(text)
        (self.home / name).chmod(0o755)

    def submit(self, text):
        self.write("job.sub", text)
        return self.condorlet("submit", "-terse", "job.sub").stdout.split(".")[0]

    def submit_waiter(self, lines=""):
        """Returns its cluster, once it runs and the schedd has recorded that."""
        self.write("waiter.sh", WAITER)
        files = "output = $(Cluster).out\nstream_output = true\nlog = $(Cluster).log"
        cluster = self.submit(f"executable = waiter.sh\n{files}\n{lines}\nqueue")
        self.until(
            lambda: (out := self.home / f"{cluster}.out").exists() and out.read_text(), "the job to run"
        )
        self.until(lambda: "001" in self.events(cluster), "its start to be reported")
        return cluster

    def release_waiter(self, cluster, host):
        script = (self.home / f"{cluster}.out").read_text().split()[0]
        (waiter,) = (each for each in waiters(host) if script in each.info["cmdline"])
        waiter.send_signal(signal.SIGUSR1)

    def rows(self, command, attributes, *which):
        return self.condorlet(command, *which, "-af", *attributes.split()).stdout.splitlines()

    def machines(self):
        return sorted(set(self.rows("status", "Machine")))

    def finish(self, cluster, attributes="JobStatus NumJobStarts"):
        return self.until(lambda: self.rows("history", attributes, cluster), f"job {cluster} to end")

    def events(self, cluster):
        return re.findall(r"^(\d{3}) \(", (self.home / f"{cluster}.log").read_text(), re.MULTILINE)

    def processes(self):
        return json.loads(self.condorlet("ps", "--json").stdout)

    def log(self, name="supervisor"):
        return file.read_text() if (file := self.home / f"pool/log/{name}.log").exists() else ""

    def until(self, condition, what, patience=300):
        try:
            return until(condition, what, patience, every=1)
        except AssertionError as error:
            error.add_note(self.condorlet("logs", check=False).stdout[-6000:])
            raise


def waiters(host):
    """The jobs that run WAITER there. Until it becomes `sleep`, a job's child looks just like the job."""
    scripts = ("waiter.sh", "condor_exec.exe")
    found = {
        each.pid: each
        for each in host.processes()
        if any(word.endswith(scripts) for word in each.info["cmdline"])
    }
    return [each for each in found.values() if each.info["ppid"] not in found]
