"""The lab itself: if these fail, the other tests here prove nothing."""

import subprocess
import sys
from pathlib import Path

import psutil

from support.lab import PRIVATE, until

LISTEN = "import socket, time; s = socket.create_server(('', 7000)); time.sleep(600)"
CALL = "import socket, sys; socket.create_connection((sys.argv[1], 7000), int(sys.argv[2]))"
ABANDON = """
import sys, time
from support.lab import Lab
with Lab(sys.argv[1]) as lab:
    print(lab.host("one").spawn("sleep", "600").command().pid, flush=True)
    time.sleep(600)
"""


def reaches(host, other, within=60):
    return host.run(sys.executable, "-c", CALL, other, within, check=False).returncode == 0


def test_hosts_reach_each_other_by_name_unless_partitioned(lab):
    one, two = lab.host("one"), lab.host("two")
    two.spawn(sys.executable, "-c", LISTEN)
    until(two.listeners)
    assert two.listeners() == [("tcp", "0.0.0.0", 7000)]
    assert reaches(one, "two")
    with lab.partitioned(two):
        assert not reaches(one, "two", within=1)
    assert reaches(one, "two")


def test_what_is_sent_beyond_the_bridge_is_refused_and_noted(lab):
    one = lab.host("one")
    assert one.strays() == []
    assert not reaches(one, "192.0.2.1", within=1)  # an address that is reserved for examples
    assert one.strays() == ["192.0.2.1"]


def test_a_host_has_its_own_name_processes_and_files_and_keeps_the_files_when_killed(lab):
    one, two = lab.host("one"), lab.host("two")
    sleeper = one.spawn("sleep", "600")
    one.run("touch", f"{PRIVATE}/mine")
    assert two.run("uname", "-n").stdout == "two\n"
    assert two.run("ls", f"{PRIVATE}/mine", one.folder / "mine", check=False).stdout == ""
    assert sleeper.command() in one.processes() and sleeper.command() not in two.processes()
    one.kill()
    assert sleeper.wait(60) != 0
    one.start()
    assert one.path(f"{PRIVATE}/mine").exists()


def test_a_lab_ends_with_the_process_that_made_it(lab, tmp_path):
    command = [sys.executable, "-c", ABANDON, tmp_path / "other"]
    with subprocess.Popen(command, cwd=Path(__file__).parent, stdout=subprocess.PIPE) as maker:
        sleeper = psutil.Process(int(maker.stdout.readline()))
        maker.kill()
    until(lambda: not sleeper.is_running(), "the lab's processes to end")
