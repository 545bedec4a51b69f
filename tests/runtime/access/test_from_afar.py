"""The commands against a real head and worker, run by people who have only a token."""

import subprocess
import sys

import pytest

from support.access import Person

TALKS = """
executable = /bin/sh
arguments = "-c 'echo hello; exec sleep 600'"
transfer_executable = false
output = out
"""


@pytest.fixture(autouse=True)
def tidy(lab):
    yield
    lab.run("condor_rm", "-all", check=False)
    lab.until(lambda: not lab.queue("ClusterId"))


def submit(person, text):
    (person.home / "job.sub").write_text(text + "\n")
    done = person.run("condor_submit", "-terse", "job.sub")
    assert done.returncode == 0, done.stderr
    return done.stdout.split()[0]


def test_the_pool_flag_works_with_no_login(lab, person, tmp_path):
    job = submit(person("ann"), "executable = /bin/true\nrequest_memory = 900000\nqueue")
    cat = Person(tmp_path / "cat")
    cat.keep("lab", lab.run("condor_token_create", "-identity", "cat").stdout)
    pool = ("-pool", lab.address)
    assert cat.out("condor_status", *pool, "-af", "Name") == "slot1@alpha\n"
    assert cat.out("condor_q", *pool, "-name", lab.host, "-allusers", "-af", "Owner") == "ann\n"
    assert "RequestMemory" in cat.out("condor_q", *pool, "-better-analyze", job)
    assert "Why it is idle" in cat.out("condorlet", "story", job, "--pool", lab.address)
    lab.until(lambda: "ann@" in cat.out("condor_userprio", *pool, "-allusers"))
    assert cat.out("condor_history", *pool, "cat", "-af", "Owner") == ""
    assert f"is not the schedd of the pool at {lab.address}" in cat.refused(
        "condor_q", *pool, "-name", "other"
    )


def test_the_heads_own_account_needs_no_token_even_to_name_its_pool(lab):
    for flags in ([], ["--pool", lab.address], ["--pool", "localhost"]):
        assert lab.run("condorlet", "whoami", *flags).stdout.startswith("The account that runs the pool in")


def test_a_workers_account_is_told_to_log_in(lab):
    assert "condorlet login" in lab.workers[0].run("condor_q", check=False).stderr


def test_people_see_their_own_jobs_unless_they_ask_for_others(lab, person):
    ann, bob = person("ann"), person("bob")
    job = submit(ann, "executable = /bin/true\nhold = true\nqueue")
    submit(bob, "executable = /bin/true\nhold = true\nqueue")

    def owners(who, *flags):
        return who.out("condor_q", *flags, "-af", "Owner").split()

    assert (owners(bob), owners(bob, "-hold"), owners(bob, job), owners(bob, "ann")) == (
        (["bob"], ["bob"], ["ann"], ["ann"])
    )
    everyone = ["ann", "bob"]
    assert owners(bob, "-allusers") == owners(person("guest", "-authz", "READ")) == everyone
    assert owners(person("boss", "-authz", "ADMINISTRATOR")) == lab.queue("Owner") == everyone
    table = bob.out("condor_q")
    assert ("Total for query: 1 job" in table, "Total for all users: 2 jobs" in table) == (True, True)


def test_only_a_jobs_owner_or_an_administrator_reads_its_output(lab, person):
    ann = person("ann")
    job = submit(ann, TALKS + "queue")
    lab.until(lambda: ann.run("condor_tail", "-auto-retry", job).stdout == "hello\n")
    assert person("boss", "-authz", "ADMINISTRATOR").out("condor_tail", job) == "hello\n"
    assert lab.run("condor_tail", job).stdout == "hello\n"
    assert f"job {job} is ann's" in person("bob").refused("condor_tail", job)
    assert "token lacks" in person("guest", "-authz", "READ").refused("condor_tail", job)


def test_only_an_administrator_commands_a_node(lab, person):
    ann, boss = person("ann"), person("boss", "-authz", "ADMINISTRATOR")
    job = submit(ann, TALKS + "queue")

    def starts():
        return ann.out("condor_q", job, "-af", "NumJobStarts").strip()

    lab.until(lambda: starts() == "1")
    for command in ("condor_vacate", "condor_drain", "condor_reconfig"):
        assert "needs ADMINISTRATOR" in ann.refused(command, "alpha")
    boss.out("condor_vacate", "-fast", "alpha")
    lab.until(lambda: starts() == "2")
    boss.out("condor_drain", "-fast", "-reason", "dusting", "alpha")
    lab.until(lambda: lab.status("DrainReason") == ["dusting"])
    lab.run("condor_drain", "-cancel", "alpha")
    lab.until(lambda: starts() == "3")
    assert "The pool's nodes are: alpha" in boss.refused("condor_drain", "beta")
    assert "boss told alpha to drain" in lab.folder.log_of("collector").read_text()


def test_a_reconfig_of_everything_reaches_the_workers(lab, person):
    with lab.workers[0].config.open("a") as config:
        config.write("Shelf = 9\nSTARTD_ATTRS = Shelf\n")
    person("boss", "-authz", "ADMINISTRATOR").out("condor_reconfig")
    lab.until(lambda: set(lab.status("Shelf")) == {"9"})


def test_an_administrator_reads_any_daemons_configuration(lab, person):
    boss = person("boss", "-authz", "ADMINISTRATOR")
    assert boss.out("condor_config_val", "-schedd", "MAX_JOBS_PER_OWNER") == "77\n"
    assert boss.out("condor_config_val", "-pool", lab.address, "MAX_JOBS_PER_OWNER") == "77\n"
    assert lab.run("condor_config_val", "-name", "alpha", "rack").stdout == "row 3\n"
    verbose = boss.out("condor_config_val", "-startd", "-verbose", "rack")
    assert f"at: {lab.workers[0].config}, line" in verbose
    assert "raw: RACK = row $(ROW)" in verbose
    lab.until(lambda: lab.status("Cpus") == ["4"])
    assert boss.out("condor_config_val", "-name", "alpha", "-evaluate", "HALF") == "2\n"
    assert "\nRACK = row 3\n" in boss.out(
        "condor_config_val", "-name", "alpha", "-dump", "-expanded", "^rack"
    )
    assert "Not defined: RACK" in boss.refused("condor_config_val", "-schedd", "rack")
    assert "this machine's files" in boss.refused("condor_config_val", "-schedd", "-macro", "$ENV(HOME)")
    assert "needs ADMINISTRATOR" in person("ann").refused("condor_config_val", "-name", "alpha", "rack")


def test_watch_q_follows_ones_own_jobs_with_no_log(lab, person):
    ann = person("ann")
    submit(person("bob"), "executable = /bin/true\nhold = true\nqueue")
    assert "No jobs found" in ann.run("condor_watch_q").stderr
    cluster = submit(ann, "executable = /bin/true\nhold = true\nleave_in_queue = false\nqueue 3").split(".")[
        0
    ]
    argv = [sys.executable, "-u", "-m", "condorlet", "watch_q", "-exit", "none,active,3"]
    with subprocess.Popen(argv, env=ann.env, stdout=subprocess.PIPE, text=True) as watcher:
        try:
            assert any("3 held" in line for line in watcher.stdout)
            ann.out("condor_rm", f"{cluster}.0")
            ann.out("condor_release", cluster)
            last = [line for line in watcher.stdout if line.startswith("Total")][-1]
            assert (watcher.wait(), last.strip()) == (3, "Total: 3 jobs; 2 completed, 1 removed")
        finally:
            watcher.kill()
