"""A person with a real token, a head and a worker, and a schedd that is killed."""

import glob
import os
import signal
import threading

from condorlet.runtime.rpc.callers import Level
from support.access import Person


def test_a_submit_outlasts_a_schedd_that_dies_while_its_files_arrive(head, tmp_path):
    head.join("alpha", "FILESYSTEM_DOMAIN = elsewhere")
    ann = Person(tmp_path / "ann")
    ann.login(head.authority().issue("ann", Level.READ | Level.WRITE).text)
    with (ann.home / "big").open("wb") as file:
        file.truncate(40 << 20)
    (ann.home / "job.sub").write_text(
        "shell = wc -c < big\ntransfer_input_files = big\nrequest_disk = 100M\noutput = out\nlog = log\nqueue"
    )
    spool, schedd = head.folder.state_of("schedd") / "spool", head.daemons()["schedd"]["pid"]
    submitted = threading.Event()

    def kill_during_the_upload():
        # Not Path.glob, which raises if the schedd moves a folder meanwhile.
        while not glob.glob("unfinished/*/1/*", root_dir=spool) and not submitted.wait(0.001):
            pass
        os.kill(schedd, signal.SIGKILL)

    (killer := threading.Thread(target=kill_during_the_upload)).start()
    try:
        assert ann.out("condor_submit", "-spool", "-terse", "job.sub") == "1.0 - 1.0\n"
    finally:
        submitted.set()
        killer.join()
    ann.out("condor_wait", "log")
    ann.out("condor_transfer_data", "1")
    assert (ann.home / "out").read_text() == f"{40 << 20}\n"
    assert head.finish(1, "Owner NumJobStarts") == ["ann 1"]
    head.until(lambda: not any(spool.glob("*/*")))
