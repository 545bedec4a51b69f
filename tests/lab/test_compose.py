"""The pool of deploy/compose.yaml, from the image of deploy/Dockerfile, on hosts that fail.

The tests share one pool. Each leaves all its hosts up and connected, so any may run alone or in any order.
"""

import base64
import contextlib
import json
import re
import subprocess
import time
from collections import Counter
from pathlib import Path

import psutil
import pytest

from condorlet.lang.config import host_limits
from support import compose, witness
from support.image import mirror
from support.lab import Lab, until
from support.lab_people import Person

pytestmark = pytest.mark.timeout(900)

WORKERS = {"small": (2, "3g"), "medium": (2, "4g"), "large": (2, "10g"), "far": (1, "1g")}
SHORT_PARTITION, LONG_PARTITION = 20, 180
FOR_EVER = 10_000
ON = 'requirements = Machine == "{}"\n'
NOT_FAR = 'requirements = Machine != "far"\n'

READS_ALL = """#!/bin/sh
PATH=/usr/bin:/bin
find /keys /etc /home /root /run /tmp /var /dev/shm $_CONDOR_SCRATCH_DIR -type f -size -2048k \\
    ! -path '/var/lib/dpkg/*' ! -name _condor_stdout -exec cat {} + 2>/dev/null
cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null
exit 0
"""
HANDSHAKE = """
import socket, ssl, sys
context = ssl.create_default_context(cafile="/keys/submit/ca.crt")
context.check_hostname = False
context.set_alpn_protocols(["h2", "http/1.1"])
print(context.wrap_socket(socket.create_connection((sys.argv[1], sys.argv[2]), 30)).version())
"""


class Pool:
    def __init__(self, lab, image, folder):
        self.lab, self.project = lab, compose.Project(lab, image)
        self.witness = witness.Witness(folder / "witness")
        began = time.monotonic()
        self.head = self.project.up("head")
        self.workers = {name: self._worker(name, *size) for name, size in WORKERS.items()}
        self.client = self.project.up("submit")
        for host in (*self.workers.values(), self.client):
            self.project.await_health(host)
        self.user = Person(self.client, "user")
        self.await_workers()
        self.seconds_to_start = time.monotonic() - began
        self.user.write("witness.sh", witness.SCRIPT)

    def _worker(self, name, cpus, memory):
        size = {"CONDORLET_WORKER_CPUS": str(cpus), "CONDORLET_WORKER_MEMORY": memory}
        return self.project.up("worker", name, [self.witness.mount], **size)

    def await_workers(self):
        until(lambda: self.user.machines().keys() >= WORKERS.keys(), "the workers' ads", every=1)

    def submit(self, name, fifths, lines, count=1):
        job = (
            f"executable = witness.sh\narguments = {name} {fifths}\noutput = {name}.out\nrequest_memory = 128"
        )
        return self.user.submit(f"{job}\n{lines}\nqueue {count}\n")

    def running(self, job, run=1):
        """Wait for the job's first run, or a later one, to be ready for signals."""

        def under_way():
            return [each for each in self.witness.of(job)[run - 1 :] if each.last_word != "began"]

        return until(under_way, f"run {run} of {job}")[0]

    def await_report(self, cluster):
        until(lambda: self.user.ads("condor_q", cluster)[0].get("NumJobStarts"), "the start to be reported")

    def secrets(self):
        """Every key and token that exists now, by where it is kept. Of a PEM file, one line."""
        found = {"the submit token": (self.project.volume("submit-token") / "token").read_text().strip()}
        for host in (self.head, *self.workers.values()):
            for path in (*host.path("/var/lib/condorlet").rglob("*"), *host.path("/tmp").glob("*/token")):
                if path.is_file() and "daemons" not in path.parts and "log" not in path.parts:
                    for number, secret in enumerate(_secrets_in(path)):
                        found[f"{host.name}: {path.name} {number}"] = secret
        return found


def _secrets_in(path):
    text = path.read_text(errors="replace")
    yield from re.findall(r"eyJ[\w-]+\.[\w-]+\.([\w-]+)", text)
    yield from re.findall(r"PRIVATE KEY-----(?:\n|\\n)[\w+/]+(?:\n|\\n)([\w+/]{40,})", text)
    yield from re.findall(r'"secret": *"([^"]+)"', text)
    if path.name == "token":
        yield text.strip()


def leaked(secrets, text):
    return sorted(name for name, secret in secrets.items() if secret in text)


@pytest.fixture(scope="module")
def shared_pool(image, tmp_path_factory):
    if host_limits.cpus() < 2 or host_limits.memory_mib() < 10 << 10:
        pytest.skip("no worker advertises more than this machine has, and these need 2 CPUs and 10 GiB")
    folder = tmp_path_factory.mktemp("compose")
    with Lab(folder) as lab:
        yield Pool(lab, image, folder)


@pytest.fixture
def pool(shared_pool):
    shared_pool.await_workers()
    return shared_pool


def test_each_worker_advertises_its_containers_limits_less_the_reserve(pool, figure):
    sizes = {name: (ad["TotalCpus"], ad["TotalMemory"]) for name, ad in pool.user.machines().items()}
    assert sizes == {name: (cpus, 1024 * int(memory[:-1]) - 512) for name, (cpus, memory) in WORKERS.items()}
    figure(f"a head, {len(WORKERS)} workers and a client were ready in {pool.seconds_to_start:.0f} s")


def test_the_memory_retry_job_moves_to_the_large_worker_with_its_files(pool, figure):
    user, example = pool.user, "/usr/share/condorlet/examples/memory-retry"
    (request,) = re.findall(r"request_memory .*", user.run("cat", f"{example}/retry.sub").stdout)
    user.write("data", "the input\n")
    user.write(
        "fit.sh",
        f"""#!/bin/sh -e
        export PATH=/usr/bin:/bin
        cp data {witness.FOLDER}/fit-$(uname -n)
        ./job.sh 6000
        echo "$(cat data), on $(uname -n)" > result
        """,
    )
    began = time.monotonic()
    files = f"transfer_input_files = data, {example}/job.sh\noutput = fit.out"
    (ad,) = user.fetch(user.submit(f"executable = fit.sh\n{files}\n{request}\nmax_retries = 2\nqueue"))
    seen = sorted(pool.witness.folder.glob("fit-*"), key=lambda path: path.stat().st_mtime_ns)
    assert [(path.name, path.read_text()) for path in seen] == [
        ("fit-small", "the input\n"),
        ("fit-large", "the input\n"),
    ]
    assert (ad["NumJobStarts"], ad["ExitCode"]) == (2, 0)
    assert user.read("fit.out") == "done, in a slot of 8192 MB\n"
    assert user.read("result") == "the input, on large\n"
    figure(f"memory retry: small, then large; {time.monotonic() - began:.1f} s from submit to fetched output")


def test_a_second_user_cannot_remove_the_first_ones_job(pool, figure):
    bob = Person(pool.client, "bob", pool.head.run("condor_token_create", "-identity", "bob").stdout)
    cluster = pool.submit("mine", FOR_EVER, NOT_FAR)
    pool.running("mine")
    pool.await_report(cluster)
    refused = bob.run("condor_rm", f"{cluster}.0", check=False)
    assert refused.returncode == 1 and "ermission denied" in refused.stdout + refused.stderr
    assert [(ad["Owner"], ad["JobStatus"]) for ad in pool.user.ads("condor_q", cluster)] == [("user", 2)]
    assert pool.witness.of("mine")[0].last_word == "alive"
    pool.user.run("condor_rm", f"{cluster}.0")
    until(lambda: pool.witness.of("mine")[0].last_word == "left", "its owner's condor_rm to end it")
    figure(f"a second user's condor_rm: {(refused.stdout + refused.stderr).strip()}")


def test_200_jobs_outlive_a_killed_worker_a_partition_and_a_killed_head(pool, figure):
    small, medium = pool.workers["small"], pool.workers["medium"]
    began = time.monotonic()
    cluster = pool.submit("many$(Process)", 5, f"log = many.log\n{NOT_FAR}", 200)

    def reach(count):
        until(lambda: pool.witness.finished("many") >= count, f"{count} jobs to finish")

    reach(30)
    with pool.witness.detaining("small", "many"):
        small.kill()
    reach(50)
    with pool.lab.partitioned(medium):
        time.sleep(SHORT_PARTITION)
    reach(120)
    unfinished = 200 - pool.witness.finished("many")
    pool.head.kill()
    pool.head.start()
    small.start()
    reach(200)
    pool.project.await_health(pool.head)
    ads = pool.user.fetch(cluster, 200)
    took = time.monotonic() - began

    runs = pool.witness.runs("many")
    assert unfinished > 0
    assert sorted(runs) == sorted(f"many{n}" for n in range(200))
    assert [ad["ExitCode"] for ad in ads] == [0] * 200
    assert all(gap > 0 for each in runs.values() for gap in witness.gaps(each))
    assert all(pool.user.read(f"{job}.out") == f"{each[-1].name}\n" for job, each in runs.items())
    ends = Counter(re.findall(r"(?m)^005 \(\d+\.(\d+)", pool.user.read("many.log")))
    assert (len(ends), set(ends.values())) == (200, {1})
    # Only the killed worker lost runs. One may have reached its end in the instant before it could say so.
    lost = [run for each in runs.values() for run in each[:-1]]
    assert {run.host for run in lost} == {"small"} and len(lost) <= WORKERS["small"][0]
    twice = sum(run.last_word == "finished" for run in lost)
    figure(
        f"200 jobs of 1 s, a worker killed, one cut off for {SHORT_PARTITION} s, "
        f"the head killed with {unfinished} to go: {took:.0f} s, "
        f"{len(ends)} ended once each, {len(lost)} reruns, {twice} ran to the end twice, no overlap"
    )
    # The worker that was killed has returned, and is used again.
    pool.user.fetch(pool.submit("returned", 1, ON.format("small")))
    assert [run.host for run in pool.witness.of("returned")] == ["small"]


def test_past_its_lease_a_job_is_dead_before_it_starts_elsewhere(pool, figure):
    cluster = pool.submit("leased", FOR_EVER, f"job_lease_duration = 20\n{NOT_FAR}")
    with pool.lab.partitioned(pool.workers[pool.running("leased").host]):
        cut = time.time()
        pool.running("leased", 2)
        pool.witness.stop("leased")
        pool.user.fetch(cluster)
    first, second = runs = pool.witness.of("leased")
    assert first.host != second.host and (first.last_word, second.last_word) == ("alive", "finished")
    assert witness.gaps(runs)[0] > 0
    figure(
        f"a lease of 20 s: killed {first.last_seen - cut:.1f} s into the partition, "
        f"and started elsewhere {witness.gaps(runs)[0]:.1f} s later"
    )


def test_sigterm_lets_a_workers_job_leave_and_it_runs_elsewhere(pool, figure):
    cluster = pool.submit("drained", FOR_EVER, NOT_FAR)
    worker = pool.workers[pool.running("drained").host]
    status, took = pool.project.stop(worker)
    try:
        pool.running("drained", 2)
        assert worker.name not in pool.user.machines()
    finally:
        worker.start()
    pool.witness.stop("drained")
    pool.user.fetch(cluster)
    first, _ = runs = pool.witness.of("drained")
    assert (status, first.last_word) == (0, "left") and witness.gaps(runs)[0] > 0
    figure(f"SIGTERM: a worker whose job takes 2 s to leave exited in {took:.1f} s")
    pool.project.await_health(worker)


def test_containers_that_stop_and_come_back_at_other_addresses_carry_on(pool):
    staying = pool.submit("staying", FOR_EVER, ON.format("small"))
    pool.running("staying")
    waiting = pool.submit("waiting", 1, f"hold = true\n{ON.format('large')}")
    hosts = (pool.client, pool.workers["large"], pool.head)
    assert [pool.project.stop(host)[0] for host in hosts] == [0, 0, 0]
    for host in reversed(hosts):
        pool.lab.move(host)
        host.start()
    for host in hosts:
        pool.project.await_health(host)
    pool.user.run("condor_release", waiting)
    pool.user.fetch(waiting)
    pool.witness.stop("staying")
    pool.user.fetch(staying)
    assert [run.host for job in ("staying", "waiting") for run in pool.witness.of(job)] == ["small", "large"]


def test_a_three_minute_partition_within_the_lease_reruns_nothing(pool, figure):
    far = pool.workers["far"]
    cluster = pool.submit("distant", FOR_EVER, "log = distant.log\n" + ON.format("far"))
    pool.running("distant")
    pool.await_report(cluster)
    # From here on any worker would do, so that a rerun could not go unseen.
    pool.user.run("condor_qedit", cluster, "Requirements", "true")
    with pool.lab.partitioned(far):
        cut = time.monotonic()
        time.sleep(LONG_PARTITION)
        assert "Cannot reach the head" in far.run("condorlet", "health", "--connected", check=False).stderr
        assert pool.project.is_healthy(far), "or an orchestrator would have killed it"
    lasted = time.monotonic() - cut
    pool.witness.stop("distant")
    (ad,) = pool.user.fetch(cluster)
    (run,) = pool.witness.of("distant")
    assert (run.host, ad["NumJobStarts"], pool.user.read("distant.out")) == ("far", 1, f"{run.name}\n")
    assert re.findall(r"(?m)^(02[234]) ", pool.user.read("distant.log"))[-2:] == ["022", "023"]
    figure(f"a partition of {lasted:.0f} s: the job ran once")


def test_each_container_has_only_the_key_that_it_needs(pool):
    def keys(host):
        return sorted(path.name for path in host.path("/keys").glob("*/*"))

    assert keys(pool.workers["large"]) == ["join.key"]
    assert keys(pool.client) == ["ca.crt", "token"]
    assert {
        process.info["uids"].real for host in (pool.head, pool.client) for process in host.processes()
    } == {9618}


def test_a_job_can_read_no_secret_though_the_same_search_finds_them_for_root(pool):
    pool.user.write("search.sh", READS_ALL)
    pool.user.fetch(
        pool.user.submit(f"executable = search.sh\noutput = found\ngetenv = true\n{ON.format('large')}queue")
    )
    secrets = pool.secrets()
    assert "MyType" in pool.user.read("found") and leaked(secrets, pool.user.read("found")) == []
    pool.workers["large"].run("sh", "-c", "sh > /found", input=READS_ALL)
    found = leaked(secrets, pool.workers["large"].path("/found").read_text(errors="replace"))
    assert {name for name in secrets if name.startswith("large")} <= set(found)
    assert {"head: join.key 0", "large: token 0", "large: endpoints.json 0"} <= set(found)


def test_no_secret_is_in_a_log_an_ad_an_environment_or_a_command_line(pool, figure):
    user, secrets = pool.user, pool.secrets()
    user.fetch(pool.submit("logged", 1, "log = logged.log"))
    queries = (("condor_q", "-allusers"), ("condor_history",), ("condor_status", "-any"))
    texts = {query[0]: json.dumps(user.ads(*query)) for query in queries}
    texts["user log"] = user.read("logged.log")
    for host in pool.lab.hosts.values():
        logs = [*host.path("/var/lib/condorlet").glob("*/log/*"), *host.path("/tmp").glob("*/ray/*/logs/*")]
        texts |= {path: path.read_text(errors="replace") for path in (host.log, *logs) if path.is_file()}
        for process in host.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                texts[process] = repr((process.cmdline(), process.environ()))
    assert {str(place): names for place, text in texts.items() if (names := leaked(secrets, text))} == {}
    figure(f"none of {len(set(secrets.values()))} secrets is in {len(texts)} logs, listings and processes")


def test_no_layer_of_the_image_has_a_key_or_the_mirror_that_built_it(image):
    # Packages have sample keys in their tests, and name Debian's hosts in their documents.
    ours = ["etc", "home", "keys", "root", "run", "tmp", "var", "usr/local", "usr/share/condorlet"]
    folders = [path for layer in image.layers for name in ours if (path := Path(layer, name)).exists()]
    patterns = ("PRIVATE KEY", base64.b64encode(b'{"alg').decode()[:6], mirror().rstrip("/"), "index-url")
    search = ["grep", "-rlIF", *(f"--regexp={pattern}" for pattern in patterns), *folders]
    assert subprocess.run(search, capture_output=True, text=True).stdout == ""
    assert not [pattern for pattern in patterns if pattern in json.dumps((image.config, image.history))]


def test_only_tls_listens_beyond_loopback_and_nothing_is_sent_beyond_the_bridge(pool):
    exposed = Counter()
    for host in pool.lab.hosts.values():
        assert host.strays() == [], host.name
        for protocol, address, port in host.listeners():
            if address not in ("127.0.0.1", "::ffff:127.0.0.1", "::1"):
                assert protocol == "tcp"
                assert pool.client.run("python3", "-c", HANDSHAKE, host.address, port).stdout.startswith(
                    "TLSv1."
                )
                exposed[host.name] += 1
    assert exposed == {"head": 4, **dict.fromkeys(WORKERS, 1)}
