"""condor_q, condor_history and condor_status on a pool that the tests leave as it is."""

import json
import time

import pytest

from condorlet.client.environment import user_name
from condorlet.commands.output.slot_tables import VIEWS
from support.pools import RUNNING
from support.threaded import threaded_pool

TOTALS = "Total for {}: {} jobs; 0 completed, 0 removed, {} idle, {} running, {} held, 0 suspended"


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    """Clusters 1 to 3 have ended in that order, 4 runs on node2, 5 has three held jobs, and 6 is idle."""
    with threaded_pool(tmp_path_factory.mktemp("queries"), "MACHINE_RESOURCE_GPUs = A, B", nodes=2) as pool:
        for program in ("true", "false", "true"):
            pool.finish(pool.submit(f"executable = /bin/{program}\nqueue"))
        running = pool.submit(
            'executable = /bin/sleep\narguments = 600\nrequirements = Machine == "node2"\nqueue'
        )
        pool.submit(
            "executable = /bin/true\nhold = true\nbatch_name = sweep\n+Twice = 2 * Half\n+Half = 21\nqueue 3"
        )
        pool.submit("executable = /bin/true\nrequirements = false\nqueue")
        pool.reach(running, RUNNING)
        pool.until(lambda: pool.status("Activity", "DynamicSlot") == ["Busy"])
        pool.until(
            lambda: lines(pool, "status", "-schedd", "-af", "TotalJobAds", "TotalRunningJobs") == ["5 1"]
        )
        yield pool


def lines(pool, *argv):
    done = pool.run("condorlet", *argv)
    assert done.stderr == ""
    return done.stdout.splitlines()


def ids(pool, *argv):
    return [line.split()[0] for line in lines(pool, *argv, "-af:j", "ProcId")]


def test_the_queue_is_shown_in_batches_with_totals(pool):
    _, _, banner, heading, *rows, _, query, everyone, _ = lines(pool, "q")
    assert banner.startswith("-- Schedd: ")
    assert heading.split()[3:] == ["DONE", "RUN", "IDLE", "HOLD", "TOTAL", "JOB_IDS"]
    assert [" ".join(row.split()[-6:]) for row in rows] == [
        "_ 1 _ _ 1 4.0",
        "_ _ _ 3 3 5.0-2",
        "_ _ 1 _ 1 6.0",
    ]
    assert (query, everyone) == (
        TOTALS.format("query", 5, 1, 1, 3) + " ",
        TOTALS.format("all users", 5, 1, 1, 3),
    )


def test_the_totals_for_all_users_ignore_the_query(pool):
    assert lines(pool, "q", "-totals", "5.1")[3:5] == [
        TOTALS.format("query", 1, 0, 0, 1) + " ",
        TOTALS.format("all users", 5, 1, 1, 3),
    ]


@pytest.mark.parametrize(
    ("argv", "last_cell"),
    [
        (["-run"], "@node2"),
        (["-hold"], "user's request"),
        (["-idle"], "undefined"),
        (["-nobatch"], "sleep 600"),
    ],
)
def test_each_table_asks_for_what_it_shows(pool, argv, last_cell):
    assert lines(pool, "q", *argv)[4].endswith(last_cell)


def test_wide_cuts_the_table(pool):
    assert [len(line) for line in lines(pool, "q", "-nobatch", "-wide:30")[3:9]] == [29] * 6


@pytest.mark.parametrize(
    ("argv", "expected"),
    [
        (["6", "5.1", "9.9"], ["5.1", "6.0"]),
        (["5", "-const", "ProcId > 0", "-const", "ProcId < 2"], ["5.1"]),
        (["-run"], ["4.0"]),
        (["-idle", "-global"], ["6.0"]),
        (["-held", "-limit", "2"], ["5.0", "5.1"]),
        (["-idle", user_name()], ["6.0"]),
        (["-idle", "-submitter", f"{user_name()}@anywhere"], ["6.0"]),
        (["nobody else"], []),
        (["-submitter", '" || true || "'], []),
        (["-idle", "-constraint", "false || true"], ["6.0"]),
        (["-idle", "-name", "localhost", "-pool", "127.0.0.1"], ["6.0"]),
    ],
)
def test_arguments_choose_the_jobs(pool, argv, expected):
    assert ids(pool, "q", *argv) == expected


def test_a_value_is_evaluated_with_what_it_refers_to_at_the_pools_time(pool):
    twice, now, server_time = map(
        int, lines(pool, "q", "5.0", "-af", "Twice", "time()", "ServerTime")[0].split()
    )
    assert (twice, server_time) == (42, now)
    assert lines(pool, "q", "5.0", "-af", f"QDate <= {now} && {now} <= {time.time()}") == ["true"]


def test_the_analysis_is_of_the_jobs_named(pool):
    text = "\n".join(lines(pool, "q", "-better-analyze", "6"))
    assert "6.0" in text
    assert "5.0" not in text


def test_json_has_only_the_attributes_asked_for(pool):
    text = "".join(lines(pool, "q", "5.0", "-json", "-attributes", "Twice"))
    assert json.loads(text) == [{"Twice": "/Expr(2 * Half)/"}]


@pytest.mark.parametrize(
    ("argv", "complaint"),
    [
        (["q", "-name", "elsewhere"], '"elsewhere" is not the schedd'),
        (["status", "-pool", "else where"], '"else where" is not the address of a pool'),
        (["q", "-constraint", "true) || (true"], "cannot parse"),
        (["q", "-hold", "-run"], "do not go together"),
        (["status", "-direct", "node9"], "Failed to locate node9"),
        (["status", "-schedd", "-avail"], "different types of ad"),
    ],
)
def test_a_senseless_query_is_refused(pool, argv, complaint):
    done = pool.run("condorlet", *argv, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert complaint in done.stderr


@pytest.mark.parametrize(
    ("argv", "expected"),
    [
        ([], ["3.0", "2.0", "1.0"]),
        (["-forwards"], ["1.0", "2.0", "3.0"]),
        (["-match", "2"], ["3.0", "2.0"]),
        (["-constraint", "ExitCode == 1"], ["2.0"]),
        (["1.0", "3"], ["3.0", "1.0"]),
        (["-since", "1.0"], ["3.0", "2.0"]),
        (["-since", "2"], ["3.0"]),
        (["-since", "ExitCode != 0"], ["3.0"]),
        (["-completedsince", "time() - 3600"], ["3.0", "2.0", "1.0"]),
        (["-completedsince", "time() + 1"], []),
    ],
)
def test_arguments_choose_the_history(pool, argv, expected):
    assert ids(pool, "history", *argv) == expected


def test_the_history_table_and_an_empty_json_history(pool):
    row = lines(pool, "history", "2")[1].split()
    assert (row[0], row[5], row[-1]) == ("2.0", "C", "false")
    assert lines(pool, "history", "99", "-json") == ["[", "]"]


@pytest.mark.parametrize(
    ("argv", "expected"),
    [
        ([], ["node1 4", "node2 3", "node2 1"]),
        (["node2"], ["node2 3", "node2 1"]),
        (["slot1@node2", "node1"], ["node1 4", "node2 3"]),
        (["-avail"], ["node1 4", "node2 3"]),
        (["-compact"], ["node1 4", "node2 3"]),
        (["-claimed"], ["node2 1"]),
        (["-sort", "Memory", "-limit", "2"], ["node2 1", "node2 3"]),
        (['" || true || "'], []),
    ],
)
def test_arguments_choose_the_slots(pool, argv, expected):
    assert lines(pool, "status", *argv, "-af", "Machine", "Cpus") == expected


@pytest.mark.parametrize("name", VIEWS)
def test_each_view_asks_for_all_that_it_shows(pool, name, monkeypatch):
    def shown():
        # Times and loads move on between two looks.
        return [
            [w for w in line.split() if not set(w) & set(":.")] for line in lines(pool, "status", f"-{name}")
        ]

    projected = shown()
    monkeypatch.setattr(type(VIEWS[name]), "projection", [])
    assert len(projected) > 2
    assert projected == shown()


def test_status_direct_shows_one_daemons_ads(pool):
    (address,) = set(lines(pool, "status", "node2", "-af", "MyAddress"))
    for daemon in ("node2", "slot1@node2", address):
        assert lines(pool, "status", "-direct", daemon, "-af", "Name") == sorted(
            lines(pool, "status", "node2", "-af", "Name"), key=len
        )
    assert lines(pool, "status", "-direct", "node2", "-constraint", "false", "-af", "Name") == []


def test_status_totals_leave_out_the_table(pool):
    assert lines(pool, "status", "-total")[-1].split()[:5] == ["Total", "3", "0", "1", "2"]
    assert lines(pool, "status", "-total")[0] == ""
