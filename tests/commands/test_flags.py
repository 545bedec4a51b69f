import importlib

import pytest

from condorlet.commands.main import COMMANDS
from condorlet.commands.options.flags import Flag, Usage, UsageError

USAGE = Usage(
    "tool",
    "[options]",
    [
        Flag("l|ong", "", "Whole ads", options="<form>"),
        Flag("lim|it m|atch", "<count>", "At most"),
        Flag("auto|format af", "<name>...", "Values", options="jl"),
        Flag("f|ormat", "<format> <name>", "Printf"),
        Flag("at|tributes", "<name,...>", "Only these"),
        Flag("d|ir", "[<folder>]", "Where"),
    ],
    lacking="gr|id",
)


def uses(*argv):
    return [(use.name, *use.values) for use in USAGE.parse(argv).given]


@pytest.mark.parametrize("spelling", ["-lim", "-limi", "-limit", "--limit", "--lim", "-m", "-match"])
def test_a_flag_may_be_abbreviated_and_have_two_dashes(spelling):
    assert uses(spelling, "3") == [("limit", "3")]


def test_a_list_of_values_ends_at_the_next_flag():
    assert uses("-af", "A", "B", "-l") == [("autoformat", "A", "B"), ("long",)]


def test_a_list_with_commas_is_one_value():
    assert USAGE.parse(["-attributes", "A,B", "node2"]).words == ["node2"]


def test_a_fixed_value_may_begin_with_a_dash():
    assert uses("-format", "-%d", "-A") == [("format", "-%d", "-A")]


def test_an_optional_value_is_not_taken_from_the_next_flag():
    assert uses("-dir", "-l", "-dir", "here") == [("dir",), ("long",), ("dir", "here")]


def test_a_value_may_follow_an_equals_sign():
    assert uses("--dir=a:b=c") == [("dir", "a:b=c")]


def test_options_follow_a_colon():
    assert USAGE.parse(["-af:jl", "A"]).last("autoformat").options == "jl"


def test_negative_numbers_a_lone_dash_and_all_after_two_dashes_are_words():
    assert USAGE.parse(["-5", "-", "-l", "--", "-long"]).words == ["-5", "-", "-long"]


@pytest.mark.parametrize(
    ("argv", "complaint"),
    [
        (["-li"], "unknown flag -li"),
        (["-limits"], "unknown flag -limits"),
        (["-gr"], "condorlet does not have HTCondor's -grid"),
        (["-limit"], "-limit needs <count>"),
        (["-af", "-l"], "-autoformat needs <name>"),
        (["-format", "%d"], "-format needs <format> <name>"),
        (["-limit:x", "1"], "-limit takes no options"),
        (["--long=1"], "--long takes no value"),
    ],
)
def test_a_bad_command_line_is_refused_by_name(argv, complaint):
    with pytest.raises(UsageError, match=complaint):
        USAGE.parse(argv)


@pytest.mark.parametrize("text", ["x", "1.5", "0", "9" * 30])
def test_a_count_must_be_a_whole_number_in_range(text):
    with pytest.raises(UsageError, match="-limit"):
        USAGE.parse(["-limit", text]).integer("limit", minimum=1)


def test_help_lists_every_flag(capsys):
    with pytest.raises(SystemExit) as stop:
        USAGE.parse(["-h"])
    assert stop.value.code == 0
    assert "-autoformat, -af[:jl] <name>...  Values" in capsys.readouterr().out


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.name)
def test_no_flag_loses_its_shortest_spelling_to_another(command, capsys):
    usage = importlib.import_module(command.module).USAGE
    for flag in usage.flags[:-1]:
        for spelling in flag.spellings.split():
            values = ["1"] * len(flag.takes.split())
            shortest = spelling.partition("|")[0]
            # In condor_prio, -p is a flag's whole name as well as the start of -pool.
            if flag.name == "version":
                with pytest.raises(SystemExit, match="0"):
                    usage.parse([f"-{shortest}"])
                assert capsys.readouterr().out.startswith("$CondorVersion: ")
            elif "|" not in spelling or not usage.has(shortest):
                assert usage.parse([f"-{shortest}", *values]).given[0].name == flag.name


@pytest.mark.parametrize("argv", [["--nodes", "0"], ["-n", "x"], ["--nodes"], ["--nodesx"]])
def test_condorlets_own_commands_write_their_flags_with_two_dashes(argv):
    usage = Usage("condorlet up", "", [Flag("n|odes", "<count>", "How many")])
    with pytest.raises(UsageError, match=r" --nodes.*\n  `condorlet up --help`"):
        usage.parse(argv).integer("nodes", minimum=1)
    assert "  --nodes <count>" in usage.help()
