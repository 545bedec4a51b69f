"""A head and a worker on hosts of their own: addresses that are found, change or close; the foreground."""

import contextlib
import re
import signal
import time

import psutil
import pytest

from support.account import Account, waiters
from support.lab import NETWORK

pytestmark = pytest.mark.timeout(600)

TRACE = ("strace", "-f", "-qq", "--seccomp-bpf", "-e", "trace=connect", "-o", "connects")
WORKER_PORT = 9700


class Site:
    def __init__(self, lab):
        self.lab = lab
        self.head, self.worker = (Account(lab.host(name)) for name in ("head", "worker"))

    def copy_key(self):
        self.worker.write("join.key", (self.head.home / "pool/secrets/join.key").read_text())

    def start_head(self):
        self.head.condorlet("up", "--head", "--address", "head")
        self.copy_key()

    def renumber(self, account, number):
        host, address = account.host, f"{NETWORK}.{number}"
        host.run("ip", "address", "del", f"{host.address}/24", "dev", "eth0")
        host.run("ip", "address", "add", f"{address}/24", "dev", "eth0")
        host.address = address
        self.lab.name_hosts()

    def await_addresses(self, *workers):
        """Until just these are advertised, each at its host's present address."""
        wanted = {f"{each.host.name} <{each.host.address}:{WORKER_PORT}>" for each in workers}
        self.head.until(lambda: set(self.head.rows("status", "Machine MyAddress")) == wanted, wanted)


@pytest.fixture
def new_site(lab):
    """Two hosts on which nothing has been started."""
    return Site(lab)


@pytest.fixture
def site(new_site):
    """A head that goes by its name, and a worker that has joined it."""
    new_site.start_head()
    new_site.worker.condorlet("join", "head", "--key", "join.key", "--port", WORKER_PORT)
    return new_site


@contextlib.contextmanager
def firewall(host, rule):
    chain = "chain input { type filter hook input priority 0; " + rule + "; }"
    host.run("nft", "-f", "-", input=f"table inet firewall {{\n{chain}\n}}")
    try:
        yield
    finally:
        host.run("nft", "delete", "table", "inet", "firewall")


def called(account):
    text = (account.home / "connects").read_text()
    return set(re.findall(r'(?:inet_addr\(|AF_INET6, )"(?:::ffff:)?([^"]+)"', text)) - {"127.0.0.1", "::1"}


def test_both_find_their_addresses_without_calling_out_and_the_worker_waits_for_its_key(new_site):
    head, worker = new_site.head, new_site.worker
    here = ("--foreground", "--dir", "pool")
    joining = worker.host.spawn(*TRACE, "condorlet", "join", "--key", "join.key", *here)
    head.until(lambda: "cannot read the key" in worker.host.log.read_text(), "the worker to wait")
    serving = head.host.spawn(*TRACE, "condorlet", "up", "--head", *here)
    head.until(
        lambda: f"condorlet join {head.host.address}:9618 --key" in head.host.log.read_text(), "the head"
    )
    new_site.copy_key()
    worker.until(worker.is_healthy, "the worker")
    (address,) = head.rows("status", "MyAddress")
    assert address.startswith(f"<{worker.host.address}:")
    assert head.finish(head.submit("executable = /bin/true\nqueue")) == ["4 1"]
    assert re.search(r"^worker \| .* worker starts on", worker.host.log.read_text(), re.MULTILINE)

    for account in (worker, head):
        account.condorlet("down")
    assert (joining.wait(60), serving.wait(60)) == (0, 0)
    assert (called(worker), called(head)) == ({head.host.address}, {worker.host.address})


def test_a_worker_that_the_head_cannot_call_back_is_told_so(new_site):
    head, worker = new_site.head, new_site.worker
    new_site.start_head()
    with firewall(worker.host, f"iifname eth0 tcp dport {WORKER_PORT} drop"):
        done = worker.condorlet("join", "head", "--key", "join.key", "--port", WORKER_PORT, check=False)
    assert done.returncode == 1
    assert f"The head cannot call worker back at {worker.host.address}:{WORKER_PORT}" in done.stderr
    assert head.machines() == []
    worker.condorlet("join", "head", "--port", WORKER_PORT)
    assert head.machines() == ["worker"]


def test_a_killed_head_that_returns_under_its_name_at_another_address_is_found_again(site, figure):
    head, worker = site.head, site.worker
    cluster = head.submit_waiter()
    head.host.kill()
    head.host.start()
    site.renumber(head, 100)
    site.lab.name_hosts(without="head")
    worker.until(lambda: "resolution" in worker.log() or "not known" in worker.log(), "the name to be missed")
    head.condorlet("up")
    site.lab.name_hosts()
    named = time.monotonic()
    head.until(lambda: "023" in head.events(cluster), "the job to reconnect")
    figure(f"A job reconnected {time.monotonic() - named:.0f} s after the head's name led to its new address")
    head.release_waiter(cluster, worker.host)
    assert head.finish(cluster) == ["4 1"]


def test_a_transfer_whose_packets_vanish_is_taken_up_again(site, figure):
    head, worker = site.head, site.worker
    (head.home / "large").write_bytes(bytes(range(256)) * (32 << 12))
    with firewall(worker.host, "iifname eth0 quota over 8 mbytes drop"):
        cluster = head.submit(
            "executable = /bin/cp\narguments = large copy\ntransfer_input_files = large\n"
            "log = $(Cluster).log\nqueue"
        )
        head.until(lambda: "022" in head.events(cluster), "the job to be missed")
        worker.until(lambda: not worker.is_healthy(), "the worker to miss the head")
        assert "001" not in head.events(cluster)
    healed = time.monotonic()
    assert head.finish(cluster) == ["4 1"]
    figure(
        f"A job whose 32 MB input was cut off ended {time.monotonic() - healed:.0f} s after the link healed"
    )
    assert (head.home / "copy").read_bytes() == (head.home / "large").read_bytes()


def test_a_worker_whose_own_address_changes_is_used_at_the_new_one(site):
    head = site.head
    site.renumber(site.worker, 101)
    site.await_addresses(site.worker)
    assert head.finish(head.submit("executable = /bin/true\nqueue")) == ["4 1"]


@contextlib.contextmanager
def first_call_refused(site):
    """As by a head that comes up a moment after the worker has begun to start."""
    first_packet = f"ip saddr {site.worker.host.address} tcp dport 9618 quota until 100 bytes"
    with firewall(site.head.host, f"{first_packet} reject with tcp reset"):
        yield


def test_a_worker_that_starts_at_a_new_address_just_before_its_head_is_used_there(site):
    head, worker = site.head, site.worker
    worker.condorlet("down")
    site.renumber(worker, 102)
    with first_call_refused(site):
        worker.condorlet("join")
    assert f"this machine's address is now {NETWORK}.102" in worker.log()
    site.await_addresses(worker)
    assert head.finish(head.submit("executable = /bin/true\nqueue")) == ["4 1"]


def test_a_worker_does_not_keep_an_address_at_which_another_now_answers(site):
    worker, heir = site.worker, Account(site.lab.host("heir"))
    worker.condorlet("down")
    vacated = worker.host.address.rpartition(".")[2]
    site.renumber(worker, 103)
    site.renumber(heir, vacated)
    heir.write("join.key", (worker.home / "join.key").read_text())
    heir.condorlet("join", "head", "--key", "join.key", "--port", WORKER_PORT)
    with first_call_refused(site):
        worker.condorlet("join")
    site.await_addresses(heir, worker)


def test_a_worker_stops_with_the_reason_when_only_the_head_is_upgraded(site):
    head, worker = site.head, site.worker
    head.condorlet("down")
    head.write("sitecustomize.py", "import condorlet\ncondorlet.__version__ = '99.0'")
    head.condorlet("up", env={"PYTHONPATH": "/mnt/home"})
    worker.until(lambda: "install 99.0 here" in worker.condorlet("health", check=False).stderr, "it to stop")
    assert "worker is turned away" in head.log("collector")


@pytest.mark.parametrize("killed", ["supervisor", "raylet"])
def test_the_foreground_fails_when_its_pool_dies_and_leaves_no_job(site, killed):
    head, worker = site.head, site.worker
    worker.condorlet("down")
    foreground = worker.spawn("join")
    head.submit_waiter()
    worker.until(worker.is_healthy, "the worker")
    marks = {"supervisor": "condorlet.pool.supervisor.program", "raylet": "--raylet_socket_name"}
    next(p for p in worker.host.processes() if marks[killed] in " ".join(p.info["cmdline"][:4])).kill()
    assert (foreground.wait(120), waiters(worker.host)) == (1, [])
    assert "has died" in worker.host.log.read_text().splitlines()[-1]


def test_sigterm_ends_the_foreground_well_and_a_transform_shortens_every_lease(site):
    head, worker = site.head, site.worker
    with open(head.home / "pool/condor_config", "a") as config:
        config.write(
            "JOB_TRANSFORM_NAMES = Lease\n"
            "JOB_TRANSFORM_Lease = EVALSET JobLeaseDuration min({JobLeaseDuration, 300})\n"
        )
    head.condorlet("reconfig", "-schedd")
    worker.condorlet("down")
    foreground = worker.spawn("join")
    cluster = head.submit_waiter()
    worker.until(worker.is_healthy, "the worker")
    foreground.command().send_signal(signal.SIGTERM)
    assert (foreground.wait(120), waiters(worker.host)) == (0, [])
    assert head.rows("q", "JobStatus JobLeaseDuration", cluster) == ["1 300"]
    assert list((worker.host.folder / "tmp").iterdir()) == []


def test_the_foreground_ends_with_its_own_run_though_another_has_begun_before_it_looks(site):
    worker = site.worker
    worker.condorlet("down")
    foreground = worker.spawn("join")
    worker.until(lambda: "To leave:" in worker.host.log.read_text(), "the worker")
    foreground.command().suspend()
    try:
        worker.condorlet("down")
        worker.condorlet("join")
    finally:
        worker.until(lambda: psutil.Process(foreground.pid).status() == "stopped", "nsenter to follow suit")
        foreground.send_signal(signal.SIGCONT)  # it passes this on
    assert foreground.wait(120) == 0
    assert worker.condorlet("health").returncode == 0
