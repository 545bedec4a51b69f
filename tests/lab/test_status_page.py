"""The status page in headless Chromium, which is kept in the lab because it calls home when it can."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from support.lab import PRIVATE, until

pytestmark = pytest.mark.timeout(900)

MARKUP = "<img src=x onerror=alert(1)><script>document.body.remove()</script>"
FILES = {
    "pool.conf": "NUM_CPUS = 4\nnode1.MEMORY = 4096\nnode2.MEMORY = 16384\nnode2.MACHINE_RESOURCE_GPUs = 2\n",
    "fit.sh": "#!/bin/sh\nsleep 1\ngrep -q '^Memory = 8192' $_CONDOR_MACHINE_AD\n",
    "good.sub": "executable = /bin/true\nqueue\n",
    "bad.sub": "executable = /bin/false\nqueue\n",
    "flow.dag": """
        JOB a good.sub
        JOB bad bad.sub
        JOB <img> good.sub
        PARENT a CHILD bad
        PARENT bad CHILD <img>
    """,
    "jobs.sub": f"""
        executable = fit.sh
        request_memory = ifThenElse(NumJobStarts == 0, 2048, 8192)
        on_exit_hold = ExitCode != 0
        periodic_release = time() - EnteredCurrentStatus > 1
        queue

        executable = /bin/sleep
        arguments = 600
        request_memory = 4G
        requirements = Machine == "node2"
        queue 2

        executable = /bin/echo
        arguments = {MARKUP} {"long" * 100}
        batch_name = {MARKUP}
        requirements = true
        request_cpus = 64
        queue

        executable = /bin/true
        arguments =
        batch_name =
        request_cpus = 1
        request_memory = 64G
        queue
    """,
}


@pytest.mark.skipif(not shutil.which("chromedriver"), reason="needs Chromium: run tests/lab/install.sh")
def test_a_person_signs_in_and_follows_a_job_to_its_story(lab):
    head, desk = lab.host("head"), lab.host("desk")
    for name, text in FILES.items():
        head.path(f"{PRIVATE}/home/{name}").write_text(text)
    head.run("condorlet", "up", "--head", "--address", "head", "--nodes", 2, "--config", "pool.conf")
    head.run("condorlet", "submit", "jobs.sub")
    head.run("condorlet", "hold", 3, "-reason", MARKUP)
    head.run("condorlet", "submit_dag", "flow.dag")
    until(lambda: head.run("condorlet", "history", 5, "-af", "ExitCode").stdout, "the DAG")
    until(lambda: head.run("condorlet", "history", 1, "-af", "ExitCode").stdout, "the retried job")
    slots = ("condorlet", "status", "-constraint", 'Machine == "node2"', "-af", "Activity")
    until(lambda: sorted(head.run(*slots).stdout.split()) == ["Busy", "Busy", "Idle"], "its slot to go")
    token = head.run("condorlet", "token_create", "-identity", "ann", "-authz", "READ").stdout
    (certificate,) = head.folder.rglob("head.crt")
    shutil.copy(certificate, desk.path(f"{PRIVATE}/home"))

    walk = (sys.executable, "-P", Path(__file__).parent / "support/browser.py")
    seen = json.loads(desk.run(*walk, "https://head:9621/", "head.crt", ".", input=token, timeout=400).stdout)
    check(seen)
    assert head.strays() == []


def check(seen):
    pages = seen["pages"]
    text = {name: " ".join(page["text"].split()) for name, page in pages.items()}

    assert [name for name in text if "Your token" in text[name]][::2] == ["sign-in", "signed-out"]
    assert "node2 busy 2 2 of 4 8 GB of 16 GB" in text["overview"]
    assert text["node"].count("Claimed/Busy") == 2
    assert "Why it cannot run" in text["idle"]
    assert {"2.0", "3.0"} & set(text["filtered"].split()) == {"3.0"}
    assert "PeriodicRelease = " in text["retried"]

    bars = [bar for bar in pages["retried"]["bars"] if bar["kind"] != "idle"]
    failed, held, succeeded = bars
    assert [bar["kind"] for bar in bars] == ["failed", "held", "succeeded"]
    assert failed["left"] < held["left"] < succeeded["left"]
    assert failed["top"] < held["top"] == succeeded["top"]
    assert len({bar["fill"] for bar in bars}) == 3

    for boxes in (pages["dag"]["boxes"], pages["dag on a phone"]["boxes"]):
        assert [label for label, _ in boxes] == ["a: done", "bad: failed", "<img>: futile"]
        assert boxes[0][1] < boxes[1][1] < boxes[2][1]
    assert "never ran: it depends on bad, which failed" in text["dag"]
    assert "Node bad failed" in text["dag-node"]
    assert "flow.dag+5, node bad" in text["dag-job"]

    rows = [f"queue-{job}" for job in ("2.0", "2.1", "3.0", "4.0")]
    typing, following = seen["refreshes"]
    assert (typing["focus"], following["focus"]) == ("q", "3.0")
    assert typing["typed"] == following["typed"] == "half a wo"
    assert typing["rows"] == following["rows"] == rows
    assert typing["scroll"] == following["scroll"] == 200

    assert text["held"].count(MARKUP) == 4
    assert [
        name for name, page in pages.items() if page["planted"] or page["overflows"] or page["cookies"]
    ] == []
    assert [line for line in seen["console"] if "401" not in line] == []
