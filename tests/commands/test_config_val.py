"""condor_config_val. The layouts are those that HTCondor 25 prints."""

import pytest

from support.pools import run_in_process

CONFIG = """\
A = 1
Sum = $(A) + 5
Empty =
STARTD.A = 2
node2.A = 3
MINUTE = 60
Block @=x
  one
  two
@x
Loop = $(Pool)
Pool = $(Loop)
"""


@pytest.fixture
def config_val(tmp_path):
    (tmp_path / "f").write_text(CONFIG)

    def run(line, **environ):
        argv = ["condor_config_val", *line.split()]
        done = run_in_process(argv, tmp_path, {"CONDOR_CONFIG": "f", **environ})
        return done.returncode, done.stdout, done.stderr

    return run


@pytest.mark.parametrize(
    ("line", "output"),
    [
        ("sum Block", "1 + 5\none\ntwo\n"),
        ("-raw Sum Empty", "$(A) + 5\n\n"),
        ("-sub STARTD Sum", "2 + 5\n"),
        ("-subsystem STARTD -local-name node2 Sum", "3 + 5\n"),
        ("-macro <$(A)>", "<1>\n"),
        ("-default MachineMaxVacateTime", "10 * 60\n"),
        ("-v sum", "SUM = 1 + 5\n # at: f, line 2\n # raw: SUM = $(A) + 5\n\n"),
        ("-v -sub startd A", "STARTD.A = 2\n # at: f, line 4\n # raw: STARTD.A = 2\n\n"),
        ("-v KILL", "KILL = False\n # at: <Default>\n # raw: KILL = False\n\n"),
        ("use role:execute", "use ROLE:Execute is\n\tDAEMON_LIST = $(DAEMON_LIST) STARTD\n"),
        ("use nope", "Not defined: use NOPE\n"),
    ],
)
def test_prints(config_val, line, output):
    assert config_val(line) == (0, output, "")


def test_an_undefined_or_empty_knob_fails_but_the_others_are_printed(config_val):
    assert config_val("nope A empty") == (1, "1\n", "Not defined: NOPE\nNot defined: EMPTY\n")


def test_the_environment_overrides_the_file(config_val):
    assert config_val("-v A", _CONDOR_A="7")[1].startswith("A = 7\n # at: <Environment>\n")


def test_dump_shows_the_knobs_that_match_as_a_config_file(config_val):
    assert config_val("-dump ^(block|sum)$")[1].splitlines()[1:] == [
        "",
        "# Parameters with names that match ^(block|sum)$:",
        "Block @=end",
        "   one",
        "   two",
        "@end",
        "Sum = $(A) + 5",
        "# Contributing configuration file(s):",
        "#\tf",
    ]


def test_an_expanded_dump_goes_on_past_a_knob_that_cannot_be_expanded(config_val):
    _, output, errors = config_val("-dump -expand")
    assert {"Sum = 1 + 5", "START = True", "STARTD.A = 2"} <= set(output.splitlines())
    assert "defined in terms of itself" in errors


def test_summary_leaves_out_what_equals_the_default(config_val):
    output = config_val("-summary")[1]
    assert "# from f\n#\nA = 1\nSum = $(A) + 5\n" in output
    assert "MINUTE" not in output


def test_config_lists_the_sources(config_val):
    assert config_val("-config") == (0, "\tf\n", "Configuration source:\n")


def test_use_lists_a_categorys_templates(config_val):
    assert config_val("use ROLE")[1].startswith("use ROLE accepts\n  CentralManager\n  Execute\n")


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("", "name a knob"),
        ("Loop", "Loop -> Pool -> Loop"),
        ("-dump (", "not a regular expression"),
        ("-set A=2", "does not have HTCondor's -set"),
        ("-root-config absent A", "cannot read absent"),
    ],
)
def test_refuses(config_val, line, error):
    status, _, errors = config_val(line)
    assert status == 1
    assert error in errors


def test_a_running_node_has_its_own_values_and_evaluates_them_in_its_ad(start_pool):
    pool = start_pool("Twice = TotalCpus * 2\nnode2.NUM_CPUS = 3", nodes=2)

    def ask(line, check=True):
        return pool.run("condor_config_val", *line.split(), check=check)

    assert ask("-startd -name node2 NUM_CPUS FULL_HOSTNAME").stdout == "3\nnode2\n"
    assert float(ask("-startd -name slot1@node2 -evaluate Twice").stdout) == 6
    assert ask("-schedd SUBSYSTEM").stdout == "SCHEDD\n"
    assert "The nodes are: node1, node2" in ask("-startd -name node9 START", check=False).stderr
