"""What `condorlet replay` and `condorlet tune` print and write."""

import csv
import itertools
import json
import re

import pytest

from condorlet.classad import ClassAd, parse
from condorlet.commands.options import replay_flags

JOBS = "kind,memory,disk,wall_time\n" + "a,1000,10,3600\n" * 3 + "b,4000,500,3600\nb,,,\n"


@pytest.fixture(autouse=True)
def files(write):
    write("jobs.csv", JOBS)
    write("flat.sub", "request_memory = 2GB\n")
    write("bad.conf", "NUM_CPUS = many\n")
    write("<b>.sub", "request_memory = 1GB\nretry_request_memory = 4GB\n")


def test_the_json_has_the_recorded_requests_and_then_the_policies_in_their_order(condorlet):
    done = condorlet("replay", "-", "--policy", "flat.sub", "--policy=<b>.sub", "--json", stdin=JOBS)
    result = json.loads(done.stdout)
    rows = [(p["file"], p["completed"], p["attempts"], p["memory_gb_hours"]) for p in result["policies"]]
    assert rows == [
        (None, 4, 4, pytest.approx(16)),
        ("flat.sub", 3, 4, pytest.approx(8)),
        ("<b>.sub", 4, 5, pytest.approx(8)),
    ]
    assert (result["history"]["jobs"], result["history"]["left_out"]) == (4, 1)


def test_the_table_the_csv_and_the_page_agree(condorlet, tmp_path):
    done = condorlet("replay", "jobs.csv", "--policy", "<b>.sub", "--csv", "t.csv", "--html", "t.html")
    assert "1 left out: 1 no memory use recorded." in done.stdout
    assert "<b>.sub 4 0 0 0 5 8.0 1.2 5.0 1.0 0s 0s 2.0h" in " ".join(done.stdout.split())
    _, row = csv.DictReader((tmp_path / "t.csv").read_text().splitlines())
    assert (row["policy"], row["attempts"], round(float(row["memory_gb_hours"]), 3)) == ("<b>.sub", "5", 8)
    page = (tmp_path / "t.html").read_text()
    assert "&lt;b&gt;.sub" in page and "1 GB: 4" in page and "4 GB: 1" in page
    assert not re.search(r"<b>|<script|<link|src=|https?:", page)


def test_a_config_is_compared_by_user_and_group(condorlet, write, tmp_path):
    write("people.csv", "user,group,memory,wall_time\nann,physics,100,60\nbob,biology,100,7200\n")
    write("site.conf", "SYSTEM_PERIODIC_HOLD = JobStatus == 2 && time() - JobCurrentStartDate > 3600\n")
    printed = condorlet("replay", "people.csv", "--config", "site.conf", "--csv", "t.csv").stdout
    for row in ("bob recorded 1 0", "bob site.conf 0 1", "physics site.conf 1 0", "biology site.conf 0 1"):
        assert row in " ".join(printed.split())
    rows = csv.DictReader((tmp_path / "t.csv").read_text().splitlines())
    held = [(row["config"], row["user"], row["group"]) for row in rows if row["held"] == "1"]
    assert held == [("site.conf", "", ""), ("site.conf", "bob", ""), ("site.conf", "", "biology")]


def test_tune_prints_lines_to_paste_and_their_proof(condorlet):
    printed = condorlet("tune", "jobs.csv").stdout
    assert "\nrequest_memory = 1024MB\nretry_request_memory = 4096MB\n" in printed
    assert "\nrequest_memory = ifThenElse(NumJobStarts == 0, 1024, 4096)\n" in printed
    assert "\nrequest_disk = ifThenElse(NumJobStarts == 0, 10240, 512000)\n" in printed
    assert "best flat request, 4096MB 16.0 50.0%" in " ".join(printed.split())
    assert "A replay agrees: 8.0 GB hours, with 4 of 4 jobs completed in 5 attempts." in printed


def test_a_policy_reads_the_macros_of_the_command_line_and_names_those_that_it_lacks(condorlet, write):
    write("whole.sub", "request_memory = $(size)\n")
    write("part.sub", "request_memory = 1024 * $(size)\n")
    done = condorlet("replay", "jobs.csv", "size=4", "--policy", "part.sub", "--json")
    row = json.loads(done.stdout)["policies"][1]
    assert (row["completed"], row["memory_gb_hours"], row["notes"]) == (4, pytest.approx(16), [])
    hint = "sub:1: $(size) is not defined, so it is taken to be empty. To give it a value, add size=VALUE"
    assert hint in condorlet("replay", "jobs.csv", "--policy", "whole.sub").stdout
    assert hint in condorlet("replay", "jobs.csv", "--policy", "part.sub").stderr


def test_the_table_shows_disk_when_a_policy_sizes_it(condorlet, write):
    write("disk.sub", "request_disk = 2GB\n")
    words = " ".join(condorlet("replay", "jobs.csv", "--policy", "disk.sub").stdout.split())
    assert "disk disk" in words and "disk.sub 4 0 0 0 4 16.0 9.2 4.0 0.00 8.0 7.5 0s" in words
    assert "disk" not in condorlet("replay", "jobs.csv", "--policy", "flat.sub").stdout


def test_tune_s_proof_allows_for_the_jobs_that_no_slot_holds(condorlet, write):
    write("small.conf", "MEMORY = 2048\n")
    printed = condorlet("tune", "jobs.csv", "--config", "small.conf").stdout
    assert "Failing on each step adds 1.0 GB hours.\nA replay agrees: 4.0 GB hours, with 3 of 4" in printed


@pytest.mark.parametrize("resource", ["memory", "disk"])
@pytest.mark.parametrize("form", ["lines", "lines_for_older_pools"])
def test_check_finds_no_mistake_in_the_lines_that_tune_gives(condorlet, write, resource, form):
    write("large.csv", "memory,disk,wall_time\n" + "1000,1000,3600\n" * 3 + "4000,5000,3600\n")
    lines = json.loads(condorlet("tune", "large.csv", "--json", "--no-replay").stdout)[f"{resource}_{form}"]
    write("job.sub", f"executable = fit\n{lines}\nqueue\n")
    assert json.loads(condorlet("check", "job.sub", "--json").stdout)["findings"] == []


@pytest.mark.parametrize(
    ("resource", "released"), [("memory", [(34, 0), (34, 102), (21, 102)]), ("disk", [(34, 104), (21, 104)])]
)
def test_the_lines_for_older_pools_release_only_their_own_resource_s_holds(condorlet, resource, released):
    result = json.loads(condorlet("tune", "jobs.csv", "--json", "--no-replay").stdout)
    rule = parse(result[f"{resource}_lines_for_older_pools"].partition("periodic_release = ")[2])

    def releases(hold):
        return rule.evaluate(
            ClassAd({"NumJobStarts": 1, "HoldReasonCode": hold[0], "HoldReasonSubCode": hold[1]})
        )

    assert list(filter(releases, itertools.product((34, 21), (0, 102, 104)))) == released


def test_tune_by_an_attribute_points_once_to_the_lines_for_older_pools(condorlet, write):
    write("two.csv", "kind,memory,wall_time\n" + "".join(f"{k},{m},60\n" for k in "ab" for m in (9, 9, 4000)))
    printed = condorlet("tune", "two.csv", "--by", "kind", "--no-replay").stdout
    assert [printed.count(each) for each in ("\nretry_request_memory", "too old", "ifThenElse")] == [2, 1, 0]


def test_tune_names_the_site_s_transforms_that_change_a_request(condorlet, write):
    floors = "".join(
        f"JOB_TRANSFORM_{name} = EVALSET RequestMemory max({{RequestMemory, {least}}})\n"
        for name, least in (("Low", 512), ("High", 2048))
    )
    write("site.conf", f"JOB_TRANSFORM_NAMES = Low High\n{floors}")
    result = json.loads(condorlet("tune", "jobs.csv", "--config", "site.conf", "--json", "--no-r").stdout)
    assert (result["memory_transforms"], result["disk_transforms"]) == (["High"], [])
    words = " ".join(condorlet("tune", "jobs.csv", "--config", "site.conf").stdout.split())
    assert "JOB_TRANSFORM_High changes the memory" in words and "A replay differs: 12.0 GB hours" in words


def test_tune_s_json_has_the_steps_in_megabytes(condorlet):
    result = json.loads(condorlet("tune", "jobs.csv", "--by", "kind", "--json", "--no-replay").stdout)
    assert (result["memory_steps"], result["disk_steps"]) == ([1024, 4096], [10, 500])
    assert {name: group["memory_steps"] for name, group in result["groups"].items()} == {
        "a": [1024],
        "b": [4096],
    }
    assert (result["memory_gb_hours"], result["memory_grouped_gb_hours"]) == (8, 7)
    assert json.loads(condorlet("tune", "jobs.csv", "--steps", "1", "-j", "--no-r").stdout)[
        "memory_steps"
    ] == [4096]


def test_a_long_run_shows_its_progress_beside_its_results(condorlet, monkeypatch):
    monkeypatch.setattr(replay_flags, "_QUIET_AT_FIRST", 0)
    done = condorlet("replay", "jobs.csv", "--json")
    assert (done.stderr, len(json.loads(done.stdout)["policies"])) == ("Replaying: 100%, 4 of 4 jobs\n", 1)


@pytest.mark.parametrize(
    ("argv", "error"),
    [
        ("replay", "name a history"),
        ("replay jobs.csv flat.sub", "put --policy before each policy"),
        ("replay absent", "cannot read absent: No such file"),
        ("replay jobs.csv --policy absent", "cannot read absent: No such file"),
        ("replay jobs.csv --fail-at 50", "from 0 to 1, not 50"),
        ("replay jobs.csv --nodes 100000", "from 1 to 5,000 nodes"),
        ("replay jobs.csv --csv jobs.csv", "--csv would write over jobs.csv"),
        (
            "replay jobs.csv --html absent/page.html",
            "Cannot write absent/page.html: there is no folder absent",
        ),
        ("replay jobs.csv --csv -", "--csv takes the name of a file"),
        ("replay jobs.csv size=3", "no policy to read size=3"),
        ("replay jobs.csv request_memory=3GB --policy flat.sub", "Put that line in a policy's file"),
        ("tune jobs.csv jobs.csv", "name one history (join several with cat)."),
        ("replay jobs.csv --config bad.conf", "bad.conf:1: NUM_CPUS"),
        ("tune jobs.csv --steps 0", "--steps must be at least 1"),
        ("tune jobs.csv --steps 99", "from 1 to 20 steps"),
    ],
)
def test_a_mistake_gets_a_message_and_no_result(condorlet, argv, error):
    done = condorlet(*argv.split())
    assert (done.returncode, done.stdout) == (1, "")
    assert error in done.stderr
