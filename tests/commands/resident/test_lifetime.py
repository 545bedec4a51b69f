"""When a resident starts and ends, and that commands work whatever has become of it."""

import os
import shutil
import sys
from pathlib import Path

import pytest

import condorlet
from condorlet.client.folder import LOGIN_FILE, PoolFolder, launchers, residents
from condorlet.commands.resident import launcher, server
from support.access import Person
from support.pools import until
from support.residents import ALONE, JOB, READS_STDIN, Scripts, before_exec, has_ended, holds_the_lock
from support.threaded import threaded_pool


def test_the_second_command_starts_one(fresh):
    assert not fresh.is_served()
    assert not fresh.processes()
    assert not fresh.is_served()
    until(lambda: len(fresh.processes()) == 2)
    assert fresh.is_served()


def test_one_that_is_killed_spares_the_commands_under_way_and_is_replaced(fresh):
    fresh.warm()
    with fresh.start(*READS_STDIN) as command:
        worker = fresh.worker_of(command)
        assert fresh.is_served()
        fresh.resident().kill()
        until(lambda: fresh.processes() == [worker])
        assert b"/bin/true" in command.communicate(JOB)[0]
        assert command.returncode == 0
    assert not fresh.is_served()
    fresh.warm()


def test_one_that_does_not_answer_is_given_up(fresh):
    fresh.warm()
    until(lambda: len(fresh.processes()) == 2)
    stuck = fresh.processes()
    for process in stuck:
        process.suspend()
    try:
        assert not fresh.is_served()
        assert not list(fresh.folder.residents.iterdir())
    finally:
        for process in stuck:
            process.resume()
    until(lambda: all(map(has_ended, stuck)))


def test_another_install_gets_its_own_and_an_edit_counts_at_once(fresh, tmp_path):
    source = Path(condorlet.__file__).parent
    copy = shutil.copytree(source, tmp_path / "other" / "condorlet")
    fresh.env["PYTHONPATH"] = str(copy.parent)
    version = copy / "__init__.py"

    def edit(earlier, later):
        version.write_text(version.read_text().replace(earlier, later))
        assert later.encode() in fresh.run("condor_version").stdout

    edit(condorlet.__version__, "9.1.copy")
    assert not fresh.is_served()
    until(lambda: not fresh.processes())  # the scripts' launcher is not that install's
    assert not fresh.is_served()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(launchers, "_RESIDENT_PACKAGE", copy / "commands" / "resident")
        launchers.write_launchers(fresh.folder)
    fresh.warm()
    first = fresh.resident()
    edit("9.1.copy", "9.2.edited")
    until(lambda: has_ended(first))

    shutil.rmtree(copy)
    assert condorlet.__version__.encode() in fresh.run("condor_version").stdout


def test_one_that_cannot_keep_a_worker_is_not_started_for_every_command(fresh):
    few_files = before_exec("import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))")
    for _ in range(3):
        assert not fresh.is_served(*few_files)
        until(lambda: not fresh.processes())
    (lock,) = fresh.folder.residents.glob("*.lock")
    assert lock.stat().st_size == 3


def test_a_search_path_that_depends_on_the_current_folder_is_left_to_python(fresh):
    for _ in range(2):
        assert not fresh.is_served(env={"PYTHONPATH": ":/nowhere"})
    assert not list(fresh.folder.residents.iterdir())


def test_none_serves_if_its_imports_print(fresh):
    for _ in range(2):
        assert fresh.run("condor_version", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert fresh.processes()
    until(lambda: not fresh.processes())
    assert [path.suffix for path in fresh.folder.residents.iterdir()] == [launcher.LOCK]


@pytest.mark.parametrize("loss", ["folder", "login"])
def test_it_ends_with_its_folder_or_its_login(fresh, loss):
    fresh.warm()
    processes = fresh.processes()
    if loss == "folder":
        shutil.rmtree(fresh.folder.path)
    else:
        (fresh.folder.path / LOGIN_FILE).unlink()
    until(lambda: all(map(has_ended, processes)))


def test_it_ends_when_it_is_idle(fresh):
    (fresh.work / "sitecustomize.py").write_text(
        f"import sys\nif 'condorlet.commands.resident' in sys.orig_argv:\n"
        f"    import {server.__name__} as server; server.IDLE_TIMEOUT = 0.0\n"
    )
    for _ in range(2):
        fresh.is_served(env={"PYTHONPATH": str(fresh.work)})
    (lock,) = fresh.folder.residents.glob("*.lock")
    until(lambda: lock.stat().st_size == 1)  # it has listened
    until(lambda: not fresh.processes())


def test_files_of_callers_that_never_came_back_are_removed(fresh):
    for number in range(150):
        (fresh.folder.residents / f"{number}.lock").write_text(".")
    fresh.is_served()
    until(lambda: len(list(fresh.folder.residents.iterdir())) == 2)


def test_a_pools_commands_work_through_one_until_the_pool_has_ended(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    common = PoolFolder(launchers.write_common_launchers().parent)
    with threaded_pool(tmp_path) as pool:
        scripts = Scripts(pool.folder, pool.work)
        scripts.warm()
        assert Scripts(common, pool.work).is_served()
        job = b"executable = /bin/true\nhold = true\nqueue 2\n"
        assert scripts.run("condor_submit", "-terse", input=job).stdout == b"1.0 - 1.1\n"
        assert scripts.run("condor_q", "-af", "ProcId", "JobStatus").stdout == b"0 5\n1 5\n"
        served, alone = (scripts.run("condor_rm", "7", env=env) for env in ({}, ALONE))
        assert (served.returncode, served.stderr) == (alone.returncode, alone.stderr) != (0, b"")
        assert scripts.run("condor_release", "1").returncode == 0
        assert pool.finish(1, "ExitCode", jobs=2) == ["0", "0"]
        with scripts.start("condor_submit", "-terse") as command:
            worker = scripts.worker_of(command)
            assert command.communicate(job)[0] == b"2.0 - 2.1\n"
        until(lambda: holds_the_lock(worker))  # Its connections have closed, so it is the spare again.
    until(lambda: not scripts.processes())  # as when the supervisor is killed


def test_down_leaves_none_and_lets_none_start(start_pool):
    pool = start_pool()
    scripts = Scripts(pool.folder, pool.work)
    scripts.warm()
    pool.run("condorlet", "down")
    assert not scripts.processes()
    assert not scripts.is_served() and not scripts.is_served()
    assert not scripts.processes() and not pool.folder.residents.exists()


def test_a_logins_commands_work_through_one_until_logout(head, tmp_path):
    ann = Person(tmp_path / "ann")
    ann.login(head.run("condor_token_create", "-identity", "ann").stdout)
    folder = PoolFolder(ann.login_folder)
    scripts = Scripts(folder, ann.home, HOME=str(ann.home), XDG_STATE_HOME="")
    try:
        scripts.warm()
        job = b"executable = /bin/true\nlog = job.log\nqueue\n"
        assert scripts.run("condor_submit", "-terse", input=job).stdout == b"1.0 - 1.0\n"
        assert scripts.run("condor_q", "-af", "Owner").stdout == b"ann\n"
        assert scripts.run("condor_rm", "1").returncode == 0
        until(lambda: "009 (001.000.000)" in (ann.home / "job.log").read_text())  # by the shadow
        ann.out("condorlet", "logout")
        assert not scripts.processes()
        assert b"logged out" in scripts.run("condor_q").stderr
    finally:
        residents.stop(folder)


def test_the_launcher_imports_next_to_nothing(fresh):
    folder = os.path.dirname(launcher.__file__)
    script = "import sys; before = set(sys.modules); sys.path.append(sys.argv[1]); import launcher\n"
    script += "print(*set(sys.modules) - before)"
    done = fresh.run(sys.executable, "-I", "-S", "-c", script, folder)
    assert set(done.stdout.split()) == {b"launcher", b"_socket"}
