"""A job's folder, stack, proxy and manifest, and how it is stopped. The results are HTCondor 25.14's."""

import asyncio
import re
import resource
import time

import pytest

from condorlet.errors import InputError
from support.local import LocalPool
from support.proxies import proxy_text

MOVE = "should_transfer_files = YES"
IN_2100 = 4102444800


def run(tmp_path, script, *lines, files=(), config="", then=None):
    """The pool, and the job's ad once it is held or gone. `then` acts on the job when it has made "up"."""

    async def main():
        async with LocalPool(tmp_path.resolve(), config) as pool:
            pool.write("job.sh", script if script.startswith("#!") else f"#!/bin/sh\n{script}\n")
            for name, text in dict(files).items():
                pool.write(name, text)
            text = "\n".join(["executable = job.sh", "output = o", "log = log", *lines, "queue"])
            cluster = await pool.submit(text)
            if then:
                await pool.until(lambda: (pool.work / "up").exists())
                await then(pool, cluster)

            async def ended():
                return await pool.history() or await pool.queue("JobStatus == 5 && RemoteHost is undefined")

            return pool, (await pool.until(ended))[0]

    return asyncio.run(main())


def held(job):
    return job["HoldReasonCode"], job["HoldReasonSubCode"], job["HoldReason"].split(": ", 1)[1]


@pytest.mark.parametrize("line", ["", MOVE])
def test_remote_initialdir_moves_the_process_and_not_its_streams(tmp_path, line):
    pool, _ = run(tmp_path, "pwd; echo $_CONDOR_JOB_IWD", "remote_initialdir = /usr", line)
    assert pool.read("o") == ["/usr", "/usr"]


@pytest.mark.parametrize("line", ["", MOVE])
def test_a_program_that_is_not_transferred_is_found_from_there(tmp_path, line):
    lines = ("remote_initialdir = /bin", "executable = echo", "arguments = hi", "transfer_executable = false")
    assert run(tmp_path, "", *lines, line)[0].read("o") == ["hi"]


def test_the_local_universe_ignores_it(tmp_path):
    pool, _ = run(tmp_path, "pwd", "remote_initialdir = /usr", "universe = local")
    assert pool.read("o") == [str(pool.work)]


def test_a_missing_remote_initialdir_is_a_failure_to_execute(tmp_path):
    pool, job = run(tmp_path, "", "remote_initialdir = /absent")
    assert held(job) == (
        6,
        2,
        f"Failed to execute '{pool.work}/job.sh': Cannot access initial working directory \"/absent\" "
        "(errno=2: 'No such file or directory')",
    )


def test_a_bad_first_line_is_named(tmp_path):
    pool, job = run(tmp_path, "#! /no/such/python -u\n", "arguments = \"a 'b c'\"")
    assert held(job) == (
        6,
        2,
        f"Failed to execute '{pool.work}/job.sh' with arguments a b' 'c: invalid interpreter "
        "(/no/such/python) specified on first line of script (errno=2: 'No such file or directory')",
    )


@pytest.mark.skipif(resource.getrlimit(resource.RLIMIT_STACK)[1] != -1, reason="the stack has a hard limit")
@pytest.mark.parametrize(
    ("line", "kib"),
    [("", "unlimited"), ("stack_size = 4 * 1024 * 1024", "4096"), ("stack_size = -1", "unlimited")],
)
def test_the_stack_has_no_limit_unless_the_job_asks_for_one(tmp_path, line, kib):
    assert run(tmp_path, "ulimit -s; ulimit -Hs", line)[0].read("o") == [kib, "unlimited"]


def test_a_stack_that_is_too_small_harms_only_its_job(tmp_path):
    _, job = run(tmp_path, "", "stack_size = 1")
    assert job["NumJobStarts"] == 1 and (job["ExitBySignal"] or job["HoldReasonCode"] == 6)


@pytest.mark.parametrize(("line", "name"), [("manifest = true", "1_0_manifest"), ("manifest_dir = m", "m")])
def test_a_manifest_lists_the_sandbox_before_and_after_and_the_environment(tmp_path, line, name):
    lines = (MOVE, line, "environment = \"A='b c'\"", 'transfer_output_files = ""')
    pool, _ = run(tmp_path, "/bin/mkdir d; echo >d/x", *lines)
    before = {"./.job.ad", "./.machine.ad", "./job.sh", f"./{name}/", f"./{name}/in"}
    made = {"./_condor_stdout", "./d/", "./d/x", f"./{name}/environment", f"./{name}/out"}
    assert (set(pool.read(f"{name}/in")), set(pool.read(f"{name}/out"))) == (before, before | made)
    assert pool.read(f"{name}/environment")[0].startswith("A=b' 'c APPTAINER_CACHEDIR=")


def test_a_checkpoint_logs_its_transfer(tmp_path):
    pool, job = run(tmp_path, "[ -e c ] && exit 0; echo >c; exit 85", MOVE, "checkpoint_exit_code = 85")
    stages = re.findall(r"(Started|Finished) transferring (in|out)put", "\n".join(pool.read("log")))
    assert [way for _, way in stages] == ["in", "in", "out", "out", "out", "out"]
    assert job["NumOutputTransferStarts"] == 2


@pytest.mark.parametrize(
    ("action", "line", "config", "is_warned"),
    [
        ("REMOVE", "", "", True),
        ("REMOVE", "want_graceful_removal = false", "", False),
        ("HOLD", "want_graceful_removal = false", "", False),
        ("REMOVE", "", "GRACEFULLY_REMOVE_JOBS = false", False),
        ("REMOVE", "want_graceful_removal = true", "GRACEFULLY_REMOVE_JOBS = false", True),
        ("REMOVE", "want_graceful_removal = false\nuniverse = local", "", True),
        ("VACATE", "want_graceful_removal = false\nperiodic_hold = NumVacates > 0", "", True),
    ],
)
def test_who_gets_the_soft_signal(tmp_path, action, line, config, is_warned):
    script = "trap 'echo >warned; exit' TERM; echo >up; while :; do /bin/sleep 0.02; done"
    pool, _ = run(tmp_path, script, line, config=config, then=lambda pool, id: pool.act(action, id))
    assert (pool.work / "warned").exists() is is_warned


@pytest.mark.parametrize(
    "lines", [["x509userproxy = keys/p"], ["use_x509userproxy = true", MOVE], ['+x509userproxy = "keys/p"']]
)
def test_a_job_gets_a_copy_of_its_proxy_and_its_ad_says_whose_that_is(tmp_path, monkeypatch, lines):
    monkeypatch.setenv("X509_USER_PROXY", str(tmp_path / "work/keys/p"))
    script = '[ "$X509_USER_PROXY" = "$_CONDOR_SCRATCH_DIR/p" ] && /bin/cat "$X509_USER_PROXY"'
    forged = ('+x509userproxysubject = "me"', "environment = X509_USER_PROXY=/mine")
    pool, job = run(tmp_path, script, *lines, *forged, files={"keys/p": proxy_text(IN_2100)})
    assert pool.read("o") == pool.read("keys/p")
    assert [job[f"x509UserProxy{name}"] for name in ("Subject", "Email", "Expiration")] == [
        "/DC=org/O=Lab/CN=Ann Lee/emailAddress=ann@example.org", "alt@example.org", IN_2100
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: "junk", "unable to read proxy file"),
        (lambda: proxy_text(IN_2100, with_key=False), "unable to read proxy file"),
        (lambda: proxy_text(1000), "proxy has expired"),
        (lambda: proxy_text(time.time() + 119), "proxy lifetime too short"),
    ],
)
def test_a_bad_proxy_is_refused_at_submit(tmp_path, make, cause):
    with pytest.raises(InputError, match=f"job.sub:4: x509userproxy = p: {cause}"):
        run(tmp_path, "", "x509userproxy = p", files={"p": make()})


def test_output_directory_cannot_go_with_output_destination(tmp_path):
    with pytest.raises(InputError, match="output_directory = a: cannot go with output_destination"):
        run(tmp_path, "", "output_directory = a", "output_destination = file:///b")


def test_the_directory_limit_comes_from_the_config(tmp_path):
    pool, job = run(tmp_path, "", MOVE, config="LIMIT_DIRECTORY_ACCESS = /usr, /opt\nSCHEDD_NAME = ci@ap")
    assert held(job)[:2] == (13, 13)
    assert job["HoldReason"] == (
        "Transfer input files failure at access point ap while sending files to execution point "
        f"slot1_1@node1. Details: 1 total failures: first failure: reading from file {pool.work}/job.sh: "
        "(errno 13) Permission denied"
    )
