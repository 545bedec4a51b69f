"""-print-format and the views that are made with it. The expected text is what HTCondor 25.14 printed."""

import time

import pytest

from condorlet.classad import parse_ads
from condorlet.commands.main import main
from condorlet.commands.print_format.language import parse_print_format
from condorlet.commands.print_format.printing import records
from support.pools import RUNNING
from support.threaded import threaded_pool

SHARED = 'JobUniverse = 5; ServerTime = 1700001000; Cmd = "/bin/true"; QDate = 1700000500'
HELD = (
    f'{SHARED}; JobStatus = 5; Owner = "bartholomew_the_long"; HoldReasonCode = 34; HoldReasonSubCode = 102'
)
JOBS = f"""
[{HELD}; ClusterId = 2; ProcId = 1; HoldReason = "far too much"; RemoteUserCpu = 0.0; RequestMemory = 128;
 LastRemoteWallClockTime = 61.0]
[{SHARED}; ClusterId = 1; ProcId = 0; Owner = "ann"; JobStatus = 2; Cmd = "/bin/sleep"; Args = "100";
 RemoteUserCpu = 12.5; ShadowBday = 1700000100; ImageSize = 2048; JobPrio = 0; RequestMemory = 2 * 1024;
 TransferringInput = true; NumJobStarts = 1; BytesRecvd = 5000.0; BytesSent = 100.0]
[{HELD}; ClusterId = 2; ProcId = 0; HoldReason = "too much"; EnteredCurrentStatus = 1700000900; JobPrio = -5;
 JobDescription = "sweep"; RemoteUserCpu = 0.0; MemoryUsage = 300; RequestMemory = 128]
[{SHARED}; ClusterId = 10; ProcId = 0; Owner = "cy"; JobStatus = 5; HoldReasonCode = 1; HoldReason = "asked";
 EnteredCurrentStatus = 1700000700; RequestMemory = 3000000]
"""


@pytest.fixture(autouse=True)
def in_utc(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


@pytest.fixture
def q(tmp_path, monkeypatch, capsys):
    """Runs condor_q on JOBS, with a print format if one is given."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "jobs").write_text(JOBS)

    def run(text, *flags, status=0):
        (tmp_path / "f.cpf").write_text(text)
        assert main(["q", "-jobads", "jobs", *["-pr", "f.cpf"] * bool(text), *flags]) == status
        out, err = capsys.readouterr()
        return err if status else [line.rstrip() for line in out.splitlines()]

    return run


def test_a_table_has_its_title_headings_and_summary(q):
    table = """
        # Like -nobatch.
        SELECT
          ClusterId     AS '    ID' NOSUFFIX WIDTH AUTO
          ProcId        AS ' ' NOPREFIX PRINTF '.%-3d'
          Owner         AS OWNER WIDTH -14 PRINTAS OWNER
          QDate         AS '  SUBMITTED' WIDTH 11 PRINTAS QDATE
          RemoteUserCpu AS '    RUN_TIME' WIDTH 12 \\
                        PRINTAS CPU_TIME
          JobStatus     AS ST PRINTAS JOB_STATUS
          ImageSize     AS SIZE WIDTH 6 PRINTAS MEMORY_USAGE
          Cmd           AS CMD PRINTAS JOB_DESCRIPTION
        SUMMARY STANDARD
    """
    assert q(table)[2:] == [
        "-- Jobads: jobs @ 11/14/23 22:30:00",
        "    ID     OWNER            SUBMITTED     RUN_TIME ST SIZE   CMD",
        "1     .0   ann            11/14 22:21   0+00:15:00 <     2.0 sleep 100",
        "2     .0   bartholomew_th 11/14 22:21   0+00:00:00 H   300.0 (sweep)",
        "2     .1   bartholomew_th 11/14 22:21   0+00:01:01 H         true",
        "10    .0   cy             11/14 22:21              H         true",
        "",
        "Total for query: 4 jobs; 0 completed, 0 removed, 0 idle, 1 running, 3 held, 0 suspended",
        "",
    ]


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("Owner WIDTH 6", "   ann|bartho|bartho|    cy"),
        ("Owner WIDTH 6 FIT", "   ann|bartholomew_the_long|bartholomew_the_long|    cy"),
        ("JobPrio WIDTH 5 OR ??", "    0|   -5|undef|undef"),
        ("JobPrio WIDTH 5 PRINTF %d OR ??", "    0|   -5|[???]|[???]"),
        ('JobPrio AS e PRINTF "%3d%%" OR -', "  0%| -5%|-   |-   "),
        ("JobPrio WIDTH -4 PRINTF %x OR **", "   0|ffff|****|****"),
        ("RequestMemory AS r PRINTF %r", "2 * 1024|128     |128     |3000000 "),
        ("RequestMemory * 2 AS twice", "4096   |256    |256    |6000000"),
        ("RemoteUserCpu AS t PRINTF %T", "  0+00:00:12|  0+00:00:00|  0+00:00:00|            "),
        ("Dummy AS m PRINTF [%6.2f] RENDERAS MEMORY_USAGE", "[  2.00]|[300.00]|        |        "),
    ],
)
def test_widths_formats_and_missing_values(q, column, cells):
    assert q(f'SELECT BARE RECORDSUFFIX "|"\n{column}') == [f"{cells}|"]


@pytest.mark.parametrize(
    ("function", "ad", "shown"),
    [
        ("ACTIVITY_CODE", 'X = "Idle"; State = "Unclaimed"', "Ui"),
        ("ACTIVITY_TIME", "X = 1000; LastHeardFrom = 2000", "0+00:16:40"),
        ("BATCH_NAME", 'DAGManJobId = 9; DAGNodeName = "A"', "NODE: A"),
        ("BUFFER_IO_MISC", "TransferringInput = true", "transfer=in"),
        ("CONDOR_PLATFORM", 'X = "$CondorPlatform: X86_64-Debian_14 $"', "x86_64_Debian_14"),
        ("CONDOR_VERSION", 'X = "$CondorVersion: 25.14.1 2026-01-02 BuildID: 1234 $"', "25.14.1.1234"),
        ("DUE_DATE", "X = 900; LastHeardFrom = 1700001000", "11/14 22:45"),
        ("ELAPSED_TIME", "X = 1000; LastHeardFrom = 2000", "0+00:16:40"),
        ("GRID_JOB_ID", 'GridJobId = "arc host https://ce.example.org:443/jobs/77"', "/jobs/77"),
        ("GRID_RESOURCE", 'GridResource = "condor ap.org cm.org"', "condor->cm.org ap.org"),
        ("GRID_STATUS", "GridJobStatus = 2", "RUNNING"),
        ("JOB_COMMAND", 'Cmd = "/bin/sleep"; Args = "100"', "/bin/sleep 100"),
        ("JOB_STATUS_RAW", "X = 5", "Held"),
        ("JOB_UNIVERSE", "X = 12", "Local"),
        ("LOAD_AVG", "X = 1.5", "1.500"),
        ("MEMBER_COUNT", 'X = "x, y x"', "3"),
        ("PLATFORM", 'Arch = "X86_64"; OpSysAndVer = "Debian14"', "x64/Debian14"),
        ("READABLE_MB", "X = 3000000", "2.9 TB"),
        ("STRINGS_FROM_LIST", 'X = {"b", "a", "b", 3}', "b, a, b"),
        ("UNIQUE", 'X = {"b", "a", "b", 3}', "3, a, b"),
        ("TIME", 'X = "no number"', "?"),
    ],
)
def test_functions(function, ad, shown):
    form = parse_print_format(f"SELECT BARE\nX PRINTAS {function} OR ?", "", None)
    assert "".join(records(form, parse_ads(f"[{ad}]"), 0, None)).strip() == shown


def test_labels_separators_and_where(q):
    text = 'SELECT BARE LABEL SEPARATOR ": " FIELDSUFFIX "\\n" FIELDPREFIX ""\nClusterId AS Id\nOwner\n'
    assert q(f"{text}WHERE ClusterId == 1") == ["Id: 1", "Owner: ann"]
    assert q(f"{text}WHERE ClusterId == 10", "-af", "Owner") == ["cy"]


def test_group_by_sorts_and_unique_counts(q):
    ids = "SELECT BARE\nClusterId PRINTAS JOB_ID\nGROUP BY\nJobStatus DESCENDING\nClusterId"
    assert q(ids) == ["2.0", "2.1", "10.0", "1.0"]
    rows = q("SELECT UNIQUE BARE\nJobStatus\nJobCount\nJobIds")
    assert [row.split() for row in rows] == [["2", "1", "1.0"], ["5", "3", "2.0", "...", "10.0"]]


def test_a_job_cannot_steer_the_terminal():
    form = parse_print_format("SELECT BARE\nX", "", None)
    assert list(records(form, parse_ads(r'[X = "a\033[2J\nb"]'), 0, None)) == ["a?[2J?b\n"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Owner", "f.cpf:1: a print format begins with SELECT"),
        ("SELECT\n\nOwner as who", 'f.cpf:3: "Owner as who" is not an expression'),
        ("SELECT\nOwner PRINTAS CPU_UTIL", 'f.cpf:2: PRINTAS has no function "CPU_UTIL"'),
        ("SELECT\nOwner WIDTH wide", "f.cpf:2: WIDTH takes AUTO or a number"),
        ("SELECT\nOwner AS", "f.cpf:2: AS needs a word"),
        ("SELECT\nOwner OR x", "f.cpf:2: OR takes one of"),
        ("SELECT\nOwner\nWHERE (", "f.cpf:3: "),
        ("SELECT\nOwner\nJOIN Machine", "f.cpf:3: condorlet does not have JOIN"),
        ("SELECT\nOwner\nSUMMARY\nJobs", "f.cpf:4: condorlet does not have columns in a SUMMARY"),
    ],
)
def test_a_mistake_is_refused_with_its_line(q, text, message):
    assert q(text, status=1).startswith(message)


def test_hold_codes_has_a_line_for_each_code(q):
    heading = "OWNER          CODE/SUB    COUNT  OLDEST_JOB_ID HELD_SINCE  HOLD_REASON"
    memory = "bartholomew_th   34/102         2 2.0           11/14 22:28 too much"
    assert q("", "-hold-codes")[3:] == [
        heading,
        "cy                1             1 10.0          11/14 22:25 asked",
        memory,
    ]
    assert q("", "-hold-codes:34/102,7")[3:] == [heading, memory]
    assert q("", "-hold:1", "-af", "Owner") == ["cy"]
    assert "not a hold code" in q("", "-hold:memory", status=1)


def test_io_shows_the_jobs_that_transfer(q):
    assert [line.split() for line in q("", "-io")[3:6]] == [
        ["ID", "OWNER", "RUNS", "ST", "INPUT", "OUTPUT", "RATE", "MISC"],
        ["1.0", "ann", "1", "<", "5000.0", "100.0", "5100.0", "5"],
        [],
    ]


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    """Cluster 1 has ended, 2 runs, 3 has two jobs that match nothing, and 4 is a factory with 2 of 5 jobs."""
    with threaded_pool(tmp_path_factory.mktemp("formats")) as pool:
        pool.finish(pool.submit("executable = /bin/true\nqueue"))
        running = pool.submit("executable = /bin/sleep\narguments = 600\nqueue")
        never = "executable = /bin/true\nrequirements = false\n"
        pool.submit(f"{never}queue 2")
        pool.submit(f"{never}request_memory = 77\nmax_materialize = 2\nqueue 5")
        pool.reach(running, RUNNING)
        pool.until(lambda: "undefined" not in pool.queue("AutoClusterId"))
        yield pool


def words(pool, *argv, form=""):
    pool.write("f.cpf", form)
    done = pool.run("condorlet", *argv, *["-pr", "f.cpf"] * bool(form))
    assert done.stderr == ""
    return [line.split() for line in done.stdout.splitlines()]


def test_each_command_asks_its_pool_for_what_the_format_reads(pool):
    jobs = "SELECT NOTITLE\nDummy AS ID PRINTAS JOB_ID\nX AS CMD PRINTAS JOB_DESCRIPTION\nWHERE ClusterId < 3"
    assert words(pool, "history", form=jobs) == [["ID", "CMD"], ["1.0", "true"]]
    *table, _, query, everyone, _ = words(pool, "q", form=f"{jobs}\nSUMMARY STANDARD")
    assert table == [["ID", "CMD"], ["2.0", "sleep", "600"]]
    assert (query[3], everyone[4]) == ("1", "5")
    slots = "SELECT\nMachine WIDTH 2\nActivity AS A PRINTAS ACTIVITY_CODE\nWHERE PartitionableSlot"
    assert words(pool, "status", form=slots) == [["Machine", "A"], ["node1", "Ui"]]


def test_autoclusters_are_counted(pool):
    form = (
        "SELECT FROM AUTOCLUSTER BARE\nRequestMemory\nJobCount\nJobIds\nWHERE JobStatus == 1\nGROUP BY JobIds"
    )
    assert words(pool, "q", form=form) == [["128", "2", "3.0", "3.1"], ["77", "2", "4.0", "4.1"]]


def test_factory_shows_clusters(pool):
    heading, row = words(pool, "q", "-factory")[3:]
    assert " ".join(heading[3:]) == "LIMIT PRESNT RUN IDLE HOLD NEXTID MODE DIGEST"
    assert (row[0], row[4:11]) == ("4.", ["2", "2", "0", "2", "0", "2", "Norm"])
    shown = ["-af", "ClusterId", "ProcId", "JobsPresent", "RequestMemory"]
    assert words(pool, "q", "-factory", "-const", "JobsIdle > 1", *shown) == [["4", "undefined", "2", "77"]]
    assert words(pool, "q", "-factory", "3", *shown) == []


def test_the_summary_of_an_analysis_has_a_line_for_each_autocluster(pool):
    lines = words(pool, "q", "-analyze:summary")
    assert lines[3] == ["Analyzing", "matches", "for", "1", "slots"]
    assert sorted(" ".join(line[:-1]) for line in lines[7:]) == [
        "2.0 1/0 1 0 1/0 0 1",
        "3.0 2/2 0 0 0 0 0",
        "4.0 2/2 0 0 0 0 0",
    ]
