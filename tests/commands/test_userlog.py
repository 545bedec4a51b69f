"""condor_userlog. The expected text is HTCondor 25.14's, but for the jobs' sums, which it prints as zeros."""

import pytest

from support.pools import clean_environment, run_in_process

LOG = """\
000 (012.000.000) 2026-03-02 03:00:00 Job submitted from host: <127.0.0.1:1>
...
001 (012.000.000) 2026-03-02 03:04:05 Job executing on host: <10.0.0.7:9618?alias=n7.example&noUDP>
...
004 (012.000.000) 2026-03-02 04:04:05 Job was evicted.
\t(0) CPU times
\t\tUsr 0 00:20:00, Sys 0 00:01:00  -  Run Remote Usage
\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  Run Local Usage
\t0  -  Run Bytes Sent By Job
\t0  -  Run Bytes Received By Job
...
001 (012.000.000) 2026-03-02 05:00:00 Job executing on host: <10.0.0.10:9618>
...
001 (003.001.000) 2026-03-02 05:00:00 Job executing on host: <10.0.0.10:9618>
...
007 (003.001.000) 2026-03-02 05:30:00 Shadow exception!
\tError
\t0  -  Run Bytes Sent By Job
\t0  -  Run Bytes Received By Job
...
005 (012.000.000) 2026-03-03 07:00:59 Job terminated.
\t(1) Normal termination (return value 0)
\t\tUsr 0 12:00:00, Sys 0 01:00:00  -  Run Remote Usage
\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  Run Local Usage
\t\tUsr 0 12:20:00, Sys 0 01:01:00  -  Total Remote Usage
\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  Total Local Usage
\t0  -  Run Bytes Sent By Job
\t0  -  Run Bytes Received By Job
\t0  -  Total Bytes Sent By Job
\t0  -  Total Bytes Received By Job
...
"""
EVICTED = "12.0     10.0.0.7         3/2  03:04  3/2  04:04   0+01:00   0+00:00   0+00:00\n"
FAILED = "3.1      10.0.0.10        3/2  05:00  3/2  05:30   0+00:30   0+00:00   0+00:00\n"
ENDED = "12.0     10.0.0.10        3/2  05:00  3/3  07:00   1+02:00   1+02:00   0+13:00\n"
HEADING = "\nJob      Host            Start Time  Evict Time  Wall Time Good Time CPU Usage\n"
SUMS = """
Host/Job        Wall Time Good Time CPU Usage Avg Alloc  Avg Lost Goodput  Util.

10.0.0.10         1+02:30   1+02:00   0+13:00   0+13:15   0+00:30   98.1%  50.0%
10.0.0.7          0+01:00   0+00:00   0+00:00   0+01:00   0+01:00    0.0%   0.0%

3.1               0+00:30   0+00:00   0+00:00   0+00:30   0+00:30    0.0%   0.0%
12.0              1+03:00   1+02:00   0+13:00   0+13:30   0+01:00   96.3%  50.0%

Total             1+03:30   1+02:00   0+13:00   0+09:10   0+00:45   94.5%  50.0%
"""


@pytest.fixture
def userlog(tmp_path):
    def run(line, log=LOG):
        (tmp_path / "u.log").write_bytes(log.encode())
        return run_in_process(["condor_userlog", *line.split()], tmp_path, clean_environment())

    return run


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("u.log", HEADING + EVICTED + FAILED + ENDED + SUMS),
        ("-total -debug u.log", SUMS),
        ("-raw -evict u.log", EVICTED),
        ("-raw -j 3 u.log", FAILED),
        ("-raw -j 12.1 u.log", ""),
        ("-raw -evict u.log -all -j 12.0 u.log", EVICTED + EVICTED + ENDED),
        ("-raw -evict -hostname u.log", EVICTED.replace("10.0.0.7  ", "n7.example")),
    ],
)
def test_runs_and_sums(userlog, line, expected):
    done = userlog(line)
    assert (done.returncode, done.stdout, done.stderr) == (0, expected, "")


def test_the_last_event_counts_without_its_newline_but_not_without_its_dots(userlog):
    assert userlog("-raw u.log", LOG.removesuffix("\n")).stdout == EVICTED + FAILED + ENDED
    assert userlog("-raw u.log", LOG.removesuffix("...\n")).stdout == EVICTED + FAILED


def test_a_choice_after_the_last_log_has_no_effect_and_gets_a_warning(userlog):
    done = userlog("-raw u.log -j 3")
    assert done.stdout == EVICTED + FAILED + ENDED
    assert "only for logs that follow it" in done.stderr


def test_a_log_that_cannot_be_read_fails_the_command_and_spares_the_others(userlog):
    done = userlog("-total no.log u.log")
    assert (done.returncode, done.stdout) == (1, SUMS)
    assert "no.log" in done.stderr


def test_another_kind_of_file_is_not_taken_for_a_log_with_no_runs(userlog):
    done = userlog("u.log", "executable = /bin/true\nqueue\n")
    assert (done.returncode, done.stdout) == (1, "")
    assert "u.log is not a user log" in done.stderr
