"""A pool's folder, its configuration's and the current one may have odd characters and bytes in a name."""

import os
import subprocess
from pathlib import Path

import pytest

from condorlet.client.folder import PoolFolder
from condorlet.pool.supervisor.launch import prepare
from support.pools import CONDORLET, Pool

NAMES = [
    pytest.param(os.fsdecode(b"caf\xe9 \xc3\xbc"), id="not UTF-8"),
    pytest.param('it\'s $(A) $B "100%s" {x} #1 a\\b;*?[,] & ', id="punctuation"),
    pytest.param("no\u00a0break \u201ccurly\u201d \u2028\tend|", id="pasted"),
]


@pytest.mark.parametrize("name", NAMES)
def test_jobs_dags_and_commands_work(tmp_path, ray_host, name):
    def shell(script):
        argv = ["/bin/sh", "-ec", f'eval "$("$@" env)"; {script}', "sh", *CONDORLET]
        return os.fsdecode(subprocess.check_output(argv, cwd=pool.work, env=pool.env))

    pool = Pool(tmp_path / name, "SITE = here")
    pool.write("job.sh", '#!/bin/sh\nprintf %s "$_CONDOR_SCRATCH_DIR" >$1')
    pool.write("job.sub", "executable = job.sh\narguments = $(JOB:job).out\nlog = job.log\nqueue")
    pool.write("flow.dag", "JOB node job.sub\nSCRIPT PRE node job.sh pre.out")
    try:
        pool.start(ray_host)
        said = shell("condor_submit job.sub should_transfer_files=yes; condor_submit_dag flow.dag >/dev/null")
        assert (pool.finish(1, "ExitCode"), pool.finish(2, "ExitCode")) == (["0"], ["0"]), said
        for output in ("job.out", "node.out", "pre.out"):
            assert os.fsdecode((pool.work / output).read_bytes()).startswith(f"{pool.folder.daemons}/")
        said = shell('condor_reconfig >/dev/null; condor_config_val SITE LOCAL_DIR; "$@" health; "$@" down')
        path = pool.folder.path
        assert said == f"here\n{path}\nHealthy.\nThe pool in {path} has stopped.\n"
        done = subprocess.run([*CONDORLET, "q"], env=pool.env, capture_output=True)
        assert bytes(path) in done.stderr
        assert pool.warnings == []
    finally:
        pool.stop()


@pytest.mark.parametrize("name", ["last ", "last\\", " #first", "last|"])
def test_a_folder_is_named_rightly_at_the_end_of_a_line(tmp_path, name):
    (site := tmp_path / "site" / name).mkdir(parents=True)
    (site / "conf").write_text("SITE = $(CONFIG_ROOT)/data")
    folder, warnings = PoolFolder(tmp_path / name), []
    with prepare(folder, nodes=1, config=site / "conf", environ={}, warn=warnings.append) as pool:
        found = [Path(pool.config.get(knob)) for knob in ("SITE", "LOG")]
    assert (found, warnings) == ([site / "data", folder.logs], [])


@pytest.mark.parametrize("name", ["site ", "site|", "site\\", "two\nlines"])
def test_a_configuration_that_cannot_be_included_is_refused_by_name(tmp_path, name):
    pool = Pool(tmp_path)
    (tmp_path / name).write_text("SITE = here")
    said = pool.run("condorlet", "up", "--dir", "pool", "--config", tmp_path / name, check=False).stderr
    assert said.startswith(f"No configuration can include {str(tmp_path / name)!r}")


def test_run_works_from_such_a_folder_in_a_locale_that_is_not_utf8(machine, tmp_path):
    (work := tmp_path / NAMES[0].values[0]).mkdir()
    (work / "site.conf").write_text("MEMORY = 2048")
    (work / "job.sub").write_bytes(b"executable = /bin/pwd\noutput = \xc3\xbc\xe9\nqueue")
    machine.work = work
    machine.env |= {"LC_ALL": "C", "PYTHONUTF8": "0"}
    machine.condorlet("run", "job.sub", "--config", "site.conf")
    assert (work / os.fsdecode(b"\xc3\xbc\xe9")).read_bytes() == bytes(work) + b"\n"
