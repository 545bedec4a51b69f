"""What condor_transfer_data leaves alone, and names that are not UTF-8 on their way through the spool."""

import os
import shutil

from support.pools import COMPLETED, HELD


def test_a_fetch_keeps_a_read_only_file_and_does_not_make_a_deleted_folder_again(ann):
    ann.write("run/a", "old\n")
    (ann.work / "run/a").chmod(0o444)
    script = "echo new > a; echo new > b; chmod 444 b"
    cluster = ann.submit(f"shell = {script}\ninitialdir = run\nleave_in_queue = true\nqueue")
    ann.reach(cluster, COMPLETED)
    done = ann.run("condor_transfer_data", cluster, check=False)
    assert (done.returncode, "run/a: (errno 13)" in done.stderr) == (1, True)
    assert (ann.read("run/a"), ann.read("run/b")) == (["old"], ["new"])
    (ann.work / "run/a").unlink()
    ann.run("condor_transfer_data", cluster)

    shutil.rmtree(ann.work / "run")
    done = ann.run("condor_transfer_data", cluster, check=False)
    assert (done.returncode, "is gone" in done.stderr, (ann.work / "run").exists()) == (1, True, False)


def test_bytes_that_are_not_utf8_reach_the_files_the_hold_reason_and_the_log(ann):
    work = os.fsencode(ann.work)
    (ann.work / "d\udce9").mkdir()
    (ann.work / "d\udce9/in\udcfc").write_text("1")
    (ann.work / "job.sub").write_bytes(
        b"shell = cp in\xfc out\xfc\ninitialdir = d\xe9\ntransfer_input_files = in\xfc\nlog = l\xe9\n"
        b'transfer_output_files = out\xfc, no\xfc\n+SubmitEventNotes = "n\xe9 \\udce9"\nqueue\n'
    )
    cluster = int(ann.run("condor_submit", "-spool", "-terse", "job.sub").stdout.split(".")[0])
    ann.reach(cluster, HELD)
    assert ann.queue("ProcId", "-constraint", 'regexp("/no\udcfc: ", HoldReason)') == ["0"]
    ann.run("condor_transfer_data", cluster)
    assert sorted(os.listdir(work + b"/d\xe9")) == [b"in\xfc", b"l\xe9", b"out\xfc"]
    log = (ann.work / "d\udce9/l\udce9").read_bytes()
    assert b"    n\xe9 \\udce9\n" in log and b"/no\xfc: (errno 2)" in log
