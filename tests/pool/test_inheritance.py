"""Jobs and scripts get the user's environment and limits, and none of what condorlet sets for itself."""

import resource
import subprocess
import sys

import psutil
import pytest

from support.pools import CONDORLET

GIVEN = [
    pytest.param({}, id="none"),
    pytest.param({"LC_CTYPE": "C", "GRPC_VERBOSITY": "ERROR"}, id="the user's"),
    pytest.param({"LC_CTYPE": "C.UTF-8", "GRPC_DNS_RESOLVER": "native"}, id="the same as ours"),
]
PROGRAM = """
import subprocess, htcondor2
schedd = htcondor2.Schedd()
schedd.query()
job = {"executable": "/usr/bin/env", "getenv": True, "output": "job.out", "My.Seen": '"$ENV(LC_CTYPE:none)"'}
schedd.submit(htcondor2.Submit(job))
assert b"GRPC_ENABLE" not in subprocess.check_output("/usr/bin/env")
"""
KIT = """
from condorlet.testing import Exit, Pool
with Pool(engine="simulated") as pool:
    print(pool.submit("executable = x\\ngetenv = true\\nqueue", outcomes=[Exit(0)])[0].ad["Environment"])
"""


def of_interest(words):
    pairs = (word.partition("=") for word in words)
    return {name: value for name, _, value in pairs if name.startswith(("GRPC_", "LC_", "PYTHONUTF8"))}


def run(pool, given, *argv):
    env = {"CONDOR_CONFIG": str(pool.folder.config), "PATH": "/usr/bin:/bin", **given}
    return subprocess.run(argv, cwd=pool.work, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.parametrize("given", GIVEN)
def test_commands_dags_and_their_scripts_pass_on_only_the_users_variables(pool, given):
    pool.write("dump.sh", "#!/bin/sh\n/usr/bin/env >$1.env\necho ${2-}")
    pool.write(
        "job.sub",
        """
        include command : ./dump.sh $(name)-include
        executable = dump.sh
        arguments = $(name) $(item)
        getenv = true
        My.Seen = "$ENV(LC_CTYPE:none) $ENV(GRPC_ENABLE_FORK_SUPPORT:none)"
        queue item from ./dump.sh $(name)-items one |
        """,
    )
    pool.write("flow.dag", 'JOB a job.sub\nVARS a name="node"\nSCRIPT PRE a dump.sh pre')
    run(pool, given, *CONDORLET, "submit", "job.sub", "name=job")
    run(pool, given, *CONDORLET, "submit_dag", "-import_env", "flow.dag")
    assert pool.finish(2, "ExitCode") == ["0"]
    assert pool.finish(1, "Seen") == pool.finish(3, "Seen") == [f"{given.get('LC_CTYPE', 'none')} none"]
    names = ["pre", *(name + part for name in ("job", "node") for part in ("", "-include", "-items"))]
    assert {name: of_interest(pool.read(f"{name}.env")) for name in names} == dict.fromkeys(names, given)


@pytest.mark.parametrize("given", GIVEN)
def test_the_bindings_and_the_kit_pass_on_only_the_users_variables(pool, given):
    from condorlet.client.bindings_path import with_bindings

    run(pool, with_bindings(given), sys.executable, "-c", PROGRAM)
    assert pool.finish(1, "Seen") == [given.get("LC_CTYPE", "none")]
    assert of_interest(pool.read("job.out")) == given
    assert of_interest(run(pool, given, sys.executable, "-c", KIT).split()) == given


def test_grpc_has_read_its_settings_by_the_time_they_are_withdrawn():
    script = """
import grpc
from condorlet.runtime.rpc import wire
from condorlet.runtime.rpc.security import Credentials
wire._unread.update(GRPC_VERBOSITY="INFO", GRPC_TRACE="api")
for port in (1, 2):
    wire.channel(grpc, f"127.0.0.1:{port}", Credentials("")).close()
"""
    said = subprocess.run([sys.executable, "-c", script], env={}, capture_output=True, text=True).stderr
    assert "127.0.0.1:1," in said and "127.0.0.1:2," in said


def test_daemons_have_the_hard_limit_on_open_files_and_jobs_and_scripts_the_users(start_pool):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1000, limits[1]))
    try:
        pool = start_pool()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    pool.write("limit.sh", "#!/bin/sh\necho $(ulimit -Sn) $(ulimit -Hn) >>@WORK@/limits")
    pool.write("job.sub", "executable = limit.sh\nqueue")
    pool.write("flow.dag", "JOB a job.sub\nSCRIPT PRE a limit.sh")
    pool.run("condor_submit_dag", "flow.dag")
    pool.finish(1)
    assert pool.read("limits") == [f"1000 {limits[1]}"] * 2
    daemons = (psutil.Process(daemon["pid"]) for daemon in pool.daemons().values())
    assert {daemon.rlimit(resource.RLIMIT_NOFILE) for daemon in daemons} == {(limits[1], limits[1])}
