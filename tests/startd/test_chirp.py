"""Jobs that call condor_chirp. The answers, events and attributes are those of HTCondor 25.14."""

import asyncio
import importlib.util
import os
import re
import socket
import sys

import pytest

from condorlet.classad import unparse
from support.local import LocalPool

PRELUDE = """\
#!/bin/sh
PATH=/usr/bin:/bin:$_CONDOR_BIN
c() { condor_chirp "$@" 2>&1; echo "rc $?"; }
"""
WAITS = "cp $_CONDOR_CHIRP_CONFIG config.tmp; mv config.tmp config; until [ -e go ]; do sleep 0.02; done"
INVALID = ["\tError: 22 (Invalid argument)", "rc 255"]


async def start(pool, script, *lines):
    pool.write("job.sh", script if script.startswith("#!") else f"{PRELUDE}{script}\n")
    return await pool.submit("\n".join(["executable = job.sh", "output = o", "log = log", *lines, "queue"]))


def in_pool(tmp_path, test, config=""):
    async def main():
        async with LocalPool(tmp_path, config) as pool:
            return await test(pool)

    return asyncio.run(main())


def run(tmp_path, script, *lines, config=""):
    """The job's final ad, its output, and the events that it logged."""

    async def test(pool):
        (job,) = await pool.finish(await start(pool, script, *lines))
        events = re.findall(r"(?m)^(0(?:08|33)) \S+ \S+ \S+ (.*)", "\n".join(pool.read("log")))
        return job, pool.read("o"), [" ".join(event) for event in events]

    return in_pool(tmp_path, test, config)


class Caller:
    """The test's own connection to the port of a job that WAITS."""

    async def open(self, pool):
        (line,) = await pool.until(lambda: pool.read("config"))
        host, port, self.cookie = line.split()
        self.address = (host, int(port))
        self.reader, self.writer = await asyncio.open_connection(*self.address)
        return self

    async def ask(self, line):
        self.writer.write(os.fsencode(line) + b"\n")
        number = int(await self.reader.readline())
        has_text = number > 0 and line.startswith(("get", "who"))
        return os.fsdecode(await self.reader.readexactly(number)) if has_text else number


def test_every_job_may_make_delayed_updates_and_nothing_else(tmp_path):
    script = """
        c set_job_attr_delayed ChirpA 1; c set_job_attr_delayed chirpB '"two words"'
        c set_job_attr_delayed Other 1; c set_job_attr_delayed ChirpBad '1 +'
        c get_job_attr_delayed ChirpA; c get_job_attr_delayed ProcId; c get_job_attr_delayed Absent
        c set_job_attr Plain 1; c ulog hello; c get_job_attr ProcId
    """
    job, said, events = run(tmp_path, script)
    assert said == [
        *("rc 0", "rc 0", "rc 1", "rc 0", "1", "rc 0", "0", "rc 0", "(null)", "rc 0"),
        *(*INVALID, *INVALID, "(null)", "rc 0"),
    ]
    assert [job.get(name) for name in ("ChirpA", "ChirpB", "Other", "ChirpBad", "Plain")] == [
        1, "two words", None, None, None
    ]  # fmt: skip
    assert events == []


@pytest.mark.parametrize("line", ["want_io_proxy = true", "+WantRemoteUpdates = true"])
def test_a_job_that_asks_sets_any_attribute_and_writes_in_its_log(tmp_path, line):
    script = """
        c set_job_attr Plain 'ProcId + 1'; c get_job_attr Plain; c get_job_attr Absent
        c set_job_attr RequestMemory 256; c get_job_attr NumJobStarts; c set_job_attr Owner '"bob"'
        c ulog 'hello  there
...'
    """
    job, said, events = run(tmp_path, script, line)
    assert said == [
        *("rc 0", "ProcId + 1", "rc 0", "UNDEFINED", "rc 0", "rc 0", "1", "rc 0"),
        *("\tError: 13 (Permission denied)", "rc 255", "rc 0"),
    ]
    assert (unparse(job["Plain"]), job["RequestMemory"], job["Owner"]) == ("ProcId + 1", 256, "ann")
    assert events == [
        "033 Setting job attribute Plain to ProcId + 1",
        "033 Changing job attribute RequestMemory from 128 to 256",
        "008 hello  there ...",
    ]


@pytest.mark.parametrize(("rest", "rule"), [("exit 0", "on_exit_hold"), ("sleep 600", "periodic_hold")])
def test_policy_sees_a_delayed_update_at_the_exit_and_while_the_job_runs(tmp_path, rest, rule):
    async def test(pool):
        await start(pool, f"c set_job_attr_delayed ChirpCode 8021; {rest}", f"{rule} = ChirpCode =?= 8021")
        await pool.reach("JobStatus == 5 && HoldReasonCode == 3")

    in_pool(tmp_path, test)


@pytest.mark.skipif(not importlib.util.find_spec("htcondor2"), reason="htchirp comes with the htcondor wheel")
def test_htchirp_works(tmp_path):
    script = f"""#!{sys.executable}
from htcondor2.htchirp import HTChirp
with HTChirp() as chirp:
    chirp.set_job_attr("Stage", '"two words"')
    chirp.set_job_attr_delayed("ChirpStep", "3")
    chirp.ulog("half way")
    print(chirp.get_job_attr("Stage"))
    try:
        chirp.fetch("job.sh", "copy")
    except HTChirp.InvalidRequest:
        print("no files")
"""
    job, said, events = run(tmp_path, script, "want_io_proxy = true")
    assert (job["Stage"], job["ChirpStep"], said) == ("two words", 3, ['"two words"', "no files"])
    assert events[-1] == "008 half way"


def test_the_protocol(tmp_path):
    async def test(pool):
        cluster = await start(pool, WAITS, "want_io_proxy = true")
        caller = await Caller().open(pool)
        for line, answer in [
            ("version", -1),
            ("cookie wrong", -1),
            (f"cookie {caller.cookie}", 0),
            ("version", 2),
            ("whoami 100", "CONDOR"),
            ("whoami 3", -6),
            ("whoami 2000", -8),
            ("whoareyou h 100", "UNKNOWN"),
            ("constrain Cpus>0", 0),
            ("get_job_attr AgentRequirements", "Cpus > 0"),
            ("set_job_attr A 1 + 2", 0),
            ("get_job_attr A", "1"),
            ("get_job_attr_delayed A", "UNDEFINED"),
            ('set_job_attr Bytes "\udce9\\ x"', 0),
            ("set_job_attr DiskUsage 1234", 0),
            ("set_job_attr a\\ b 1", -8),
            ("set_job_attr JobStatus 4", -2),
            ("set_job_attr Deep " + "(" * 2000 + "1" + ")" * 2000, 0),
            ("get_job_attr", -8),
            ("", -8),
            ("ulog " + "x" * 6000, -5),
        ]:
            assert await caller.ask(line) == answer, line
        caller.writer.close()
        pool.write("go", "")
        (job,) = await pool.finish(cluster)
        assert (unparse(job["Requirements"]).endswith(") && AgentRequirements"), job["Bytes"]) == (
            True,
            "\udce9 x",
        )

    in_pool(tmp_path, test)


def test_the_port_is_the_jobs_alone_and_closes_with_it(tmp_path):
    async def test(pool):
        cluster = await start(pool, f"stat -c %a $_CONDOR_CHIRP_CONFIG; {WAITS}")
        caller = await Caller().open(pool)
        assert (caller.address[0], await caller.ask(f"cookie {caller.cookie}")) == ("127.0.0.1", 0)
        pool.write("go", "")
        await pool.finish(cluster)
        assert (await caller.reader.read(), pool.read("o")) == (b"", ["600"])
        caller.writer.close()
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(caller.address)
        await pool.finish(await start(pool, WAITS))
        assert pool.read("config")[0].split()[2] != caller.cookie

    in_pool(tmp_path, test)


def test_a_request_waits_for_a_schedd_that_is_down_and_counts_once(tmp_path):
    async def test(pool):
        cluster = await start(pool, WAITS, "want_io_proxy = true")
        caller = await Caller().open(pool)
        await caller.ask(f"cookie {caller.cookie}")
        await pool.stop("schedd")
        assert await caller.ask("set_job_attr_delayed ChirpA 1") == 0
        asking = asyncio.create_task(caller.ask("set_job_attr B 2"))
        await pool.start("schedd")
        assert await asking == 0
        await pool.edit(cluster, C="3")
        assert await caller.ask("get_job_attr C") == "3"
        caller.writer.close()
        pool.write("go", "")
        (job,) = await pool.finish(cluster)
        assert (job["ChirpA"], job["B"], sum(line[:3] == "033" for line in pool.read("log"))) == (1, 2, 1)

    in_pool(tmp_path, test)


def test_the_site_chooses_which_names_may_be_delayed_and_how_many(tmp_path):
    config = "CHIRP_DELAYED_UPDATE_PREFIX = My*, Exact\nCHIRP_DELAYED_UPDATE_MAX_ATTRS = 2"
    script = "for name in ChirpA MyA exact MyB MyA; do c set_job_attr_delayed $name 1; done"
    job, said, _ = run(tmp_path, script, config=config)
    assert (said, job["MyA"], job["Exact"]) == (["rc 1", "rc 0", "rc 0", "rc 1", "rc 0"], 1, 1)


@pytest.mark.parametrize(
    ("line", "config"),
    [("+WantDelayedUpdates = false", ""), ("want_io_proxy = true", "ENABLE_CHIRP = false")],
)
def test_a_job_without_chirp_has_no_port(tmp_path, line, config):
    _, said, _ = run(tmp_path, 'echo "[$_CONDOR_CHIRP_CONFIG]"; c ulog x', line, config=config)
    assert (said[0], said[-1], "cannot chirp_connect" in said[1]) == ("[]", "rc 255", True)


def test_file_requests_are_refused_by_name(tmp_path):
    _, said, _ = run(tmp_path, "c put a b", "want_io_proxy = true")
    assert said[0].startswith("condor_chirp put: condorlet's chirp does not reach") and said[-1] == "rc 255"
