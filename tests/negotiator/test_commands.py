"""condor_userprio and condor_q's analysis, on one pool that the tests share."""

import re
import shlex

import pytest

from condorlet.classad import ClassAd
from condorlet.commands.output.userprio_table import Arrangement, account_table
from support.pools import RUNNING
from support.threaded import threaded_pool

CONFIG = """
UID_DOMAIN = test
GROUP_NAMES = physics, physics.hep, chemistry
GROUP_QUOTA_DYNAMIC_physics = 0.75
GROUP_QUOTA_DYNAMIC_physics.hep = 0.5
GROUP_QUOTA_chemistry = 2
GROUP_PRIO_FACTOR_chemistry = 10
node1.MEMORY = 2048
node2.START = TARGET.Project =!= "no"
"""
SLEEP = "executable = /bin/sleep\narguments = 600\n"


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    with threaded_pool(tmp_path_factory.mktemp("commands"), CONFIG, nodes=2) as pool:
        pool.submit(SLEEP + '+AccountingGroup = "chemistry.bob"\nqueue 3')
        pool.submit(SLEEP + '+AccountingGroup = "physics.hep.ann"\nqueue')
        pool.submit(SLEEP + 'request_memory = 4096\n+Project = "no"\nrequirements = OpSys == "LINUX"\nqueue')
        pool.until(lambda: pool.count(RUNNING) == 3 and len(pool.status("Name")) == 5)
        yield pool


def userprio(pool, *argv):
    return pool.run("condor_userprio", *argv).stdout.splitlines()


def test_users_are_listed_under_their_groups_in_htcondors_columns(pool):
    _, top, bottom, _, *rows, _, total = userprio(pool)
    assert top.split()[:5] == ["Group", "Config", "Use", "Effective", "Priority"]
    assert bottom.startswith(
        "  User Name            Quota   Surplus   Priority    Factor   In Use (wghted-hrs)"
    )
    assert [row.split()[0] for row in rows] == ["physics", "physics.hep", "ann@test", "chemistry", "bob@test"]
    assert rows[3].split()[:5] == ["chemistry", "2.00", "no", "10.00", "2"]
    assert total.split()[:5] == ["Number", "of", "users:", "2", "3"]


def test_quotas_show_what_each_group_has_and_asks_for(pool):
    rows = {row.split()[0]: row.split()[1:] for row in userprio(pool, "-quotas")[4:-2]}
    assert rows["physics.hep"] == ["2.25", "0.50", "no", "2.25", "1"]
    assert rows["chemistry"] == ["2.00", "2.00", "no", "2.00", "3"]


def test_a_subgroup_is_not_parted_from_its_parent_by_another_group():
    keys = {"a": 3, "a.x": 0, "b": 1, "b.y": 5}
    ads = [ClassAd({"Name": n, "IsAccountingGroup": True, "GroupSortKey": key}) for n, key in keys.items()]
    rows = list(account_table(ads, {"quotas"}, Arrangement.HIERARCHICAL, 0, 0))[3:-2]
    assert [row.split()[0] for row in rows] == ["b", "b.y", "a", "a.x"]


def test_a_groups_usage_can_include_its_subgroups(pool):
    asked = ("-af", "WeightedResourcesUsed", "-constraint", 'Name == "physics"')
    assert (userprio(pool, *asked), userprio(pool, "-grouprollup", *asked)) == (["0.0"], ["1.0"])


def test_a_record_can_be_edited_shown_and_deleted(pool):
    assert userprio(pool, "-setfactor", "x@test", "5") == [
        "The priority factor of x@test was set to 5.000000"
    ]
    for flag, value in (("-setprio", 7), ("-setaccum", 7200), ("-setfloor", 1), ("-setceiling", 3)):
        userprio(pool, flag, "x@test", value)
    assert not any("x@test" in line for line in userprio(pool))
    _, _, headings, _, row, *_ = userprio(pool, "-flat", "x")
    assert headings.split()[-2:] == ["Floor", "Ceiling"]
    assert row.split() == ["x@test", "35.00", "5.00", "0", "2.00", "1.00", "3.00"]
    userprio(pool, "-resetusage", "x@test")
    assert userprio(pool, "x", "-af", "WeightedAccumulatedUsage") == ["0.0"]
    userprio(pool, "-delete", "x@test")
    assert not userprio(pool, "x", "-af", "Name")


def test_a_lease_is_shown_until_it_is_cancelled(pool):
    assert userprio(pool, "-setceiling", "y@test", "3", "-duration", "600") == [
        "Set ceiling lease on y@test to 3 for 600 seconds"
    ]
    assert userprio(pool, "-duration", "600", "-setfactor", "y@test", "5") == [
        "Set priority-factor lease on y@test to 5.000000 for 600 seconds"
    ]
    assert userprio(pool, "y", "-af", "Ceiling", "PriorityFactor") == ["3 5.0"]
    assert userprio(pool, "-cancelfactorlease", "y@test") == ["Cancelled priority-factor lease for y@test"]
    assert userprio(pool, "y", "-af", "Ceiling", "PriorityFactor") == ["3 1000.0"]
    userprio(pool, "-delete", "y@test")
    assert (
        "no ceiling lease" in pool.run("condor_userprio", "-cancelceilinglease", "y@test", check=False).stderr
    )


def test_the_slots_of_one_submitter_are_listed(pool):
    assert userprio(pool, "-getreslist", "chemistry.bob@test")[-1] == "Number of Resources Used: 2"


@pytest.mark.parametrize(
    ("argv", "complaint"),
    [
        ("-setfactor x 5", "full name"),
        ("-setfactor x@test 0.5", "at least 1"),
        ("-setprio x@test high", "needs a number"),
        ("-setprio x@test 1e300", "out of range"),
        ("-setprio x@test 5 -duration 60", "-duration goes with"),
        ("-setfloor x@test 5 -duration 0", "at least 1"),
        ("-resetall -delete x@test", "one edit"),
        ("-activefrom 13 1 2024", "needs a date"),
    ],
)
def test_a_bad_command_line_is_refused(pool, argv, complaint):
    done = pool.run("condor_userprio", *argv.split(), check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert complaint in done.stderr


def test_better_analyze_has_htcondors_table_and_summary_and_ends_with_a_command(pool):
    lines = pool.run("condor_q", "-better-analyze", "3.0").stdout.splitlines()
    step = next(n for n, line in enumerate(lines) if line.endswith(" 1  TARGET.Memory >= RequestMemory"))
    assert [line.strip() for line in lines[step + 1 : step + 4]] == [
        "added by submit because of request_memory (job.sub:3)",
        "job: RequestMemory = 4096",
        "slots: Memory = 2048 or 16384",
    ]
    assert "      1 slots are rejected by your job's requirements" in lines
    assert "      1 slots reject your job because of their own requirements" in lines
    assert shlex.split(lines[-1]) == ["condor_qedit", "3.0", "RequestMemory", "2048"]


def test_analyze_tells_running_jobs_from_those_held_back_by_a_quota(pool):
    text = pool.run("condor_q", "-analyze", "1").stdout
    assert text.count("The job is running.") == 2
    assert "The group chemistry uses 2 of its quota of 2" in text


def test_reverse_shows_the_slots_side(pool):
    rows = [row.split() for row in pool.run("condor_q", "-analyze", "-reverse", "3.0").stdout.splitlines()]
    assert ["slot1@node2", "Part", "0", "1", "0.00"] in rows
    text = pool.run("condor_q", "-better-analyze", "-reverse", "-machine", "slot1@node2", "3.0").stdout
    assert '[0]           0  TARGET.Project =!= "no"' in text
    assert text.count("-- Slot:") == 1


def test_an_unknown_machine_is_an_error(pool):
    done = pool.run("condor_q", "-analyze", "-machine", "nowhere", "3.0", check=False)
    assert (done.returncode, '"nowhere"' in done.stderr) == (1, True)


def test_a_slot_won_by_regrouping_shows_no_negotiating_group(tmp_path):
    with threaded_pool(tmp_path, "GROUP_NAMES = a\nGROUP_QUOTA_a = 1\nGROUP_AUTOREGROUP = true") as pool:
        pool.submit(SLEEP + "accounting_group = a\nqueue 2")
        pool.until(lambda: len(pool.status("Name", "DynamicSlot")) == 2)
        shown = pool.status("RemoteGroup RemoteNegotiatingGroup RemoteAutoregroup", "DynamicSlot")
        assert sorted(shown) == ["a <none> false", "a a false"]


def test_analyzing_no_job_prints_only_the_schedds_banner(pool):
    (line,) = pool.run("condor_q", "-analyze", "999").stdout.strip().splitlines()
    assert line.startswith("-- Schedd: ")


def test_deleting_a_record_that_never_was_succeeds_as_in_htcondor(pool):
    assert userprio(pool, "-delete", "never@test") == ["The accountant record named never@test was deleted"]


def test_a_matched_job_is_told_whose_retirement_it_waits_for(tmp_path):
    config = "NUM_CPUS = 1\nRANK = TARGET.Tier\nMAXJOBRETIREMENTTIME = 1000\n"
    with threaded_pool(tmp_path, config + "NEGOTIATOR_CONSIDER_EARLY_PREEMPTION = true") as pool:
        pool.submit(SLEEP + "+Tier = 1\nqueue")
        pool.until(lambda: pool.status("Name", 'Activity == "Busy"'))
        pool.submit(SLEEP + "+Tier = 2\nqueue 2")
        pool.until(lambda: pool.status("Name", 'Activity == "Retiring"'))
        first, second = (pool.run("condor_q", "-analyze", job).stdout for job in ("2.0", "2.1"))
    assert "matched with slot1@node1" in first
    assert re.search(r"waits for job 1\.0 in slot1_1@node1, which has \d+ s of retirement time left", first)
    assert "is busy now: 1 with your jobs" in second
