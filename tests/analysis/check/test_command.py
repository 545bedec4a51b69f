"""What `condorlet check` prints and returns, and what it leaves alone."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from condorlet.commands.main import main
from support.checking import check, located

DOUBLING = """\
executable = fit
request_memory = 2048 * pow(2, NumJobStarts)
periodic_release = HoldReasonCode == 34 && NumJobStarts < 3 && time() - EnteredCurrentStatus >= 3600
queue
"""


def written(text, name="job.sub"):
    Path(name).write_text(text)
    return name


def fates(result, policy=0):
    return {fate["fate"]: fate for fate in result["policies"][policy]["fates"]}


def test_a_plain_job_ends_as_it_does_in_a_pool():
    status, result = check(written("executable = fit\nqueue"))
    assert (status, result["findings"], result["notes"]) == (0, [], [])
    assert {name: (fate["ending"], len(fate["attempts"])) for name, fate in fates(result).items()} == {
        "success": ("done", 1),
        "failure": ("done", 1),
        "signal": ("done", 1),
        "out-of-memory": ("held-for-ever", 1),
        "failed-transfer": ("held-for-ever", 1),
        "eviction": ("done", 2),
    }


def test_the_json_has_the_promised_shape():
    _, result = check(written(DOUBLING))
    assert list(result) == ["findings", "notes", "policies"]
    assert list(result["notes"][0]) == ["code", "file", "line", "message", "fix"]
    assert located(result["notes"]) == {("job.sub", 3, "held-for-ever")}
    assert result["policies"][0] | {"fates": []} == {"file": "job.sub", "line": 4, "fates": []}
    assert fates(result)["out-of-memory"] == {
        "fate": "out-of-memory",
        "ending": "held-for-ever",
        "attempts": [
            {"number": number, "wait": wait, "cpus": 1, "memory": memory, "disk": 1 << 20}
            for number, wait, memory in ((1, 0, 2048), (2, 3600, 4096), (3, 3600, 8192))
        ],
    }


def test_the_table_shows_the_request_that_no_slot_of_the_site_fits(capsys):
    assert main(["check", written(DOUBLING), "--config", written("MEMORY = 4096", "site.conf")]) == 1
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    start = lines.index("out of memory 1 0s 1 2 GB 1 GB held 34/102")
    assert lines[start + 1 : start + 3] == [
        "2 1h 1 4 GB 1 GB held 34/102",
        "3 for ever 1 8 GB 1 GB never starts unmatchable",
    ]
    assert any(line.startswith("job.sub:2: no-ceiling: ") for line in lines)
    assert lines[-1] == "job.sub: 1 finding"


def test_a_long_run_of_retries_is_followed_to_its_true_end():
    _, result = check(written("executable = fit\nmax_retries = 500\nqueue"))
    failure = fates(result)["failure"]
    assert (failure["ending"], failure["attempts"][-1]["number"]) == ("done", 501)
    assert len(failure["attempts"]) < 10


def test_many_jobs_are_played_once_for_each_policy():
    written("".join(f"{1000 + row} sample{row}\n" for row in range(3000)), "items.txt")
    text = "executable = fit\nrequest_memory = $(m)\narguments = $(s)\nqueue m, s from items.txt\n"
    _, result = check(written(text + "request_memory = 1GB\nmax_retries = 1\nqueue 50000"))
    assert [policy["line"] for policy in result["policies"]] == [4, 7]
    assert fates(result)["success"]["attempts"][0]["memory"] == 3999


def test_a_mistake_in_one_item_of_many_is_found():
    text = "executable = fit\nrequest_memory = $(m)\nqueue m in (2048, 8, 4096)"
    assert located(check(written(text))[1]["findings"]) == {("job.sub", 2, "memory-units")}


def test_macros_can_be_given_on_the_command_line():
    written("executable = fit\nrequest_memory = 1024 * ($(attempt) + 1)\nqueue")
    assert located(check("job.sub")[1]["notes"]) == {("job.sub", 2, "assumed")}
    _, result = check("job.sub", "attempt=3")
    assert (result["notes"], fates(result)["success"]["attempts"][0]["memory"]) == ([], 4096)


def test_with_a_count_of_nodes_a_job_can_run_out_of_machines_to_avoid():
    written(
        "executable = fit\nmax_retries = 2\njob_machine_attrs = Machine\n"
        "job_machine_attrs_history_length = 3\n"
        "requirements = Machine =!= MachineAttrMachine1 && Machine =!= MachineAttrMachine2\nqueue"
    )
    assert located(check("job.sub", "--nodes", 2)[1]["findings"]) == {("job.sub", 5, "unmatchable")}
    assert check("job.sub", "--nodes", 3)[0] == 0


def test_no_command_is_run_and_no_file_is_written():
    written(
        "executable = fit\nlog = job.log\noutput = job.out\ndagman_log = dag.log\n"
        "include command into kept.inc : touch included\nrequest_memory = $(size)GB\n"
        "queue size from touch queued |\nqueue size from absent.txt\n"
    )
    written(
        "include command : touch configured\nJOB_TRANSFORM_NAMES = Log\n"
        f'JOB_TRANSFORM_Log = SET UserLog "{os.getcwd()}/site.log"',
        "site.conf",
    )
    status, result = check("job.sub", "--config", "site.conf")
    assert (status, sorted(os.listdir())) == (0, ["job.sub", "site.conf"])
    assumed = {(file, line) for file, line, code in located(result["notes"]) if code == "assumed"}
    assert assumed == {("site.conf", 1), *(("job.sub", line) for line in (5, 6, 7, 8))}


@pytest.mark.parametrize(
    ("arguments", "place"),
    [
        (["absent.sub"], ("absent.sub", 0)),
        (["bad.sub"], ("bad.sub", 2)),
        (["job.sub", "--config", "bad.conf"], ("bad.conf", 1)),
    ],
)
def test_what_cannot_be_read_gives_status_2_and_the_same_json(arguments, place, capsys):
    written("executable = fit\nqueue")
    written("executable = fit\nrequest_memory = 2GB * 2\nqueue", "bad.sub")
    written("MEMORY = plenty", "bad.conf")
    status, result = check(*arguments)
    assert (status, located(result["findings"]), result["policies"]) == (2, {(*place, "unreadable")}, [])
    assert place[0] in capsys.readouterr().err


def test_a_wrong_command_line_is_not_mistaken_for_a_finding():
    assert [main(["check", *words]) for words in ([], ["a", "b"], ["a", "--nope"])] == [2, 2, 2]


def test_it_imports_no_ray_and_other_commands_do_not_import_it():
    program = (
        "import sys; from condorlet.commands.main import main; import condorlet.commands.jobs.submit\n"
        "assert 'condorlet.analysis.check' not in sys.modules\n"
        "assert main(['check', 'job.sub']) == 0 and 'ray' not in sys.modules"
    )
    written("executable = fit\nqueue")
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)


@pytest.mark.parametrize(("has_map", "status", "assumed"), [(True, 0, False), (False, 1, True)])
def test_the_site_s_user_maps_count_and_a_missing_one_is_empty(tmp_path, has_map, status, assumed):
    if has_map:
        (tmp_path / "groups").write_text("* ann physics\n")
    (config := tmp_path / "site.conf").write_text(
        f"SCHEDD_CLASSAD_USER_MAP_NAMES = Groups\nCLASSAD_USER_MAPFILE_Groups = {tmp_path}/groups\n"
        'SUBMIT_REQUIREMENT_NAMES = Known\nSUBMIT_REQUIREMENT_Known = userMap("Groups", Who) =?= "physics"\n'
    )
    (file := tmp_path / "job.sub").write_text('executable = fit\n+Who = "ann"\nqueue\n')
    found, result = check(file, "--config", config)
    assert (found, any("taken to be empty" in note["message"] for note in result["notes"])) == (
        status,
        assumed,
    )


def test_a_second_queue_statement_is_noted_with_the_release_that_refuses_it(capsys):
    assert main(["check", written("executable = fit\nqueue\nqueue\n")]) == 0
    assert "job.sub:3: note (warning): HTCondor 25.14 refuses a second queue" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("lines", "code", "said"),
    [
        ("cron_hour = 2\ncron_minute = 30\non_exit_remove = false", "start-time", " 02:30:00, and so on."),
        ("cron_hour = 2", "start-time", "To repeat it, write: on_exit_remove = false"),
        ("deferral_time = QDate + 9000", "start-time", "The job is due at "),
        ("next_job_start_delay = 90", "start-time", "no other job does for 1m30s"),
        ("noop_job = true", "warning", "ignored, as in HTCondor 25.14"),
        ("request_memory = 50", "memory-units", "asks for 50 MiB"),
        ("transfer_input_files = osdf:///a/b", "not-transferred", "ignores each URL"),
        ("hold = true\nmax_idle = 5", "warning", "queues no job of a held cluster"),
        ("cron_day_of_week = 1", "warning", "on the wrong day"),
        ("disk_usage = 100000", "warning", "default request_disk"),
        ("should_transfer_files = YES\ntransfer_input_files = file:///a", "warning", "on the node"),
        ("skip_if_dataflow = true\ntransfer_output_files = a", "skipped", "older than a"),
        ("allowed_execute_duration = 7200\nperiodic_release = NumHolds < 3", "warning", "2 to 4 to NumHolds"),
    ],
)
def test_a_note_explains_what_the_table_does_not_show(lines, code, said):
    _, result = check(written(f"executable = fit\n{lines}\nqueue"))
    assert [note["code"] for note in result["notes"] if said in note["message"]] == [code]
    assert fates(result)["out-of-memory"]["attempts"]


@pytest.mark.parametrize(
    ("config", "codes"),
    [
        ("SYSTEM_PERIODIC_VACATE = JobStatus == 2", ["warning"]),
        ("SYSTEM_PERIODIC_HOLD = BytesSent > 1e12", ["held-for-ever"]),
        ("SYSTEM_PERIODIC_HOLD = BytesSent > 1e12\nSYSTEM_PERIODIC_REMOVE = HoldReasonCode == 26", []),
    ],
)
def test_a_site_s_rule_that_no_fate_meets_gets_a_note(config, codes):
    Path("site.conf").write_text(config)
    status, result = check(written("executable = fit\nqueue"), "--config", "site.conf")
    assert (status, [note["code"] for note in result["notes"]]) == (0, codes)


def test_a_healthy_job_is_in_the_table_only_if_it_is_stopped():
    lines = "executable = fit\nrequest_memory = 1000\nperiodic_remove = MemoryUsage > {}\nqueue"
    assert fates(check(written(lines.format(400)))[1])["healthy"]["ending"] == "removed"
    assert "healthy" not in fates(check(written(lines.format(900)))[1])


def test_a_dag_with_no_node_to_check_has_no_worst_case(capsys):
    Path("flow.dag").write_text("JOB a absent.sub\n")
    main(["check", "flow.dag"])
    printed = capsys.readouterr().out
    assert "absent.sub" in printed and "At worst" not in printed


@pytest.mark.parametrize(
    ("limit", "config", "end"),
    [
        ("NumJobStarts < 3", "", "NumJobStarts >= 3"),
        ("NumHolds < 3", "", "NumHolds >= 3"),
        ("NumHolds < 9 && NumJobStarts <= 2", "", "NumJobStarts >= 3"),
        ("NumJobStarts < 9", "SYSTEM_MAX_RELEASES = 2", "NumHolds >= "),
        ("RemoteWallClockTime < 150", "", "time() - EnteredCurrentStatus > 7 * 86400"),
    ],
)
def test_the_end_that_is_suggested_for_a_held_job_follows_what_stopped_its_releases(limit, config, end):
    def held_for_ever(more=""):
        rules = f"on_exit_hold = ExitCode =!= 0\nperiodic_release = HoldReasonCode == 3 && {limit}\n{more}"
        _, result = check(written(f"executable = fit\n{rules}\nqueue"), "--config", written(config, "site"))
        return [
            each["fix"] for each in result["findings"] + result["notes"] if each["code"] == "held-for-ever"
        ]

    remedy = held_for_ever()[0].partition("such as: ")[2]
    assert remedy.startswith(f"periodic_remove = JobStatus == 5 && {end}")
    assert held_for_ever(remedy) == []
