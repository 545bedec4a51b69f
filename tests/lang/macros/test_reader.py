"""Statements: continuations, blocks, conditions, includes and templates."""

import pytest

from condorlet.errors import InputError, Place
from condorlet.lang.macros import Line, Macros, Reader, sources


def read(text, folder=None, **options):
    macros = Macros(folder=folder)
    return macros, list(Reader(macros, **options).read(text, "f"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("X = a \\\n   b", "a b"),
        ("X = a\\  \n   b", "ab"),
        ("X = a \\\n# c \\\n b", "a b"),
        ("X = a \\\n# c\nY = b", "a"),
        ("X = a \\\n\nY = b", "a"),
        ("# c \\\nX = 1", "1"),
        ("X = a # c", "a # c"),
        ("\tx\t=\ta = b", "a = b"),
        ("N = X\n$(N) = 4", "4"),
        ("X @=e\n  a \\\n b\n # c\n\n if d  \n@ex\n  @e", "a b\nif d\n@ex"),
        ("X = 1\nif false\nX @=e\nendif\n@e\nendif", "1"),
    ],
)
def test_reads_an_assignment(text, expected):
    macros, rest = read(text)
    assert (macros.value("X"), rest) == (expected, [])


@pytest.mark.parametrize("name", ["error", "include", "use", "if", "else", "iffy", "if.x"])
def test_a_keyword_may_be_a_macros_name(name):
    assert read(f"{name} = a:b")[0].value(name) == "a:b"


def test_other_lines_go_to_the_caller_in_step_with_the_definitions():
    macros = Macros()
    seen = [(line, macros.value("A")) for line in Reader(macros).read("A=1\nqueue $(A)\nA=2\nSET x = y", "f")]
    assert seen == [(Line("queue $(A)", Place("f", 2)), "1"), (Line("SET x = y", Place("f", 4)), "2")]


def test_the_caller_may_take_the_following_lines_as_data():
    macros = Macros()
    reader = Reader(macros)
    lines = reader.read("queue from (\nif a=b\n)\nA = 1", "f")
    next(lines)
    assert [reader.next_line().text, reader.next_line().text] == ["if a=b", ")"]
    assert (list(lines), macros.value("A")) == ([], "1")


def test_plus_defines_a_job_attribute_only_where_asked():
    assert read("+Tier = 2", job_attributes=True)[0].value("my.tier") == "2"
    assert read("+Tier = 2")[1] == [Line("+Tier = 2", Place("f", 1))]


@pytest.mark.parametrize(
    ("condition", "holds"),
    [(text, True) for text in ("TRUE", "yes", "2.5", "!$(U)", "defined B", "defined $(B)", "defined 1")]
    + [(text, True) for text in ("version > 8.1", "version == 25.14", "version != 8.1", "$INT(Test)")]
    + [(text, False) for text in ("no", "0.0", "$(U)", "! true", "defined E", "defined $(U)", "defined U")]
    + [(text, False) for text in ("version > 25.14", "version >= 25.14.99", "defined use ROLE : x")],
)
def test_simple_conditions(condition, holds):
    macros, _ = read(f"E =\nB = b\nTest = 2 > 1\nif {condition}\nX = 1\nelse\nX = 0\nendif")
    assert macros.value("X") == str(int(holds))


def test_only_the_first_true_branch_runs_and_skipped_conditions_are_not_read():
    text = (
        "if 0\nif a > b\nX=$(X)1\nelse\nX=$(X)2\nendif\nelif 1\nX=$(X)3\nelif a > b\nX=$(X)4\nelse\nq\nendif"
    )
    macros, rest = read(text)
    assert (macros.value("X"), rest) == ("3", [])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A = 1\nif $(A) > 0\nendif", 'f:2: "1 > 0" is not a condition'),
        ("if\nendif", "f:1: the condition is missing"),
        ("if version > 8\nendif", 'f:1: "8" is not a version'),
        ("if defined a b\nendif", 'f:1: "defined" takes the name of one macro'),
        ("A = 1\nif true\nB = 2", 'f:2: this "if" has no "endif"'),
        ("endif", 'f:1: this "endif" has no "if"'),
        ("if 1\nelse\nelif 1\nendif", 'f:3: this "elif" comes after the "else"'),
        ("A @=end\nx\n@ned", 'f:1: this block is never closed: no line reads "@end"'),
        ("A = 7\nerror : too few: $(A)", "f:2: too few: 7"),
        ("include : /no/such/file", "f:1: cannot read /no/such/file: No such file"),
        ("include sideways : x", 'f:1: this "include" cannot be understood'),
        ("include command into /no/such/file : false", 'f:1: "false" failed with exit status 1'),
        ("include : /no/such/program |", 'f:1: cannot run "/no/such/program"'),
        ("use A : b(c", 'f:1: the "(" after b is never closed'),
    ],
)
def test_a_fault_names_its_line(text, message):
    with pytest.raises(InputError) as caught:
        read(text)
    assert message in str(caught.value)


def test_the_caller_decides_a_complex_condition_with_sight_of_its_branches():
    seen = []

    def decide(condition):
        seen.extend((test, [line.text for line in lines]) for test, lines in condition.branches())
        return False

    macros, _ = read("if N == 0\nif 1\nM = 1\nendif\nelse\nM = 2\nendif\nZ = 3", decide=decide)
    assert seen == [("N == 0", ["if 1", "M = 1", "endif"]), ("", ["M = 2"])]
    assert macros.expand("$(M)$(Z)") == "23"


def test_warning_is_noted_and_reading_goes_on():
    macros, _ = read("warning : mind $(A:this)\nA = 1")
    assert (macros.warnings, macros.value("A")) == (["f:1: mind this"], "1")


def test_an_included_file_keeps_its_own_places(tmp_path):
    (tmp_path / "more").write_text("\nB = $(A)\nqueue")
    macros, rest = read("A = more\ninclude ifexist : absent\ninclude : $(A)", tmp_path)
    assert macros.find("B").place == Place("more", 2)
    assert rest == [Line("queue", Place("more", 3))]


def test_a_commands_output_is_included(tmp_path):
    macros, _ = read("include command : echo A = 1\ninclude : echo 'B = 2' |", tmp_path)
    assert macros.expand("$(A)$(B)") == "12"


def test_a_failing_commands_output_is_read_with_a_warning():
    macros, _ = read("include command : sh -c 'echo A = 5; exit 3'")
    assert macros.value("A") == "5"
    assert "failed with exit status 3" in macros.warnings[0]


def test_ifexist_passes_over_a_command_that_fails_and_keeps_nothing(tmp_path):
    text = "include ifexist command : /no/such/program\ninclude ifexist command into kept : false"
    macros, rest = read(text, tmp_path)
    assert (macros.warnings, rest, list(tmp_path.iterdir())) == ([], [], [])


def test_else_if_is_a_plain_else_as_in_htcondor_and_warns():
    macros, _ = read("if false\nelse if false\nA = 1\nendif")
    assert macros.value("A") == "1"
    assert macros.warnings == ['f:2: "if false" after "else" is ignored. For "else if", write "elif".']


def test_a_command_is_not_run_again_once_its_output_is_kept(tmp_path):
    read("include command into kept : echo A = 1", tmp_path)
    assert read("include ifexist command into kept : echo A = 2", tmp_path)[0].value("A") == "1"


def test_a_command_that_never_ends_is_stopped(monkeypatch):
    monkeypatch.setattr(sources, "MAX_COMMAND_SECONDS", 0.05)
    with pytest.raises(InputError, match="was killed"):
        read("include command : sleep 1000")


def test_a_command_that_never_stops_writing_is_refused():
    with pytest.raises(InputError, match='f:1: cannot use what "yes" prints: this is larger than the limit'):
        read("include command : yes")


def test_an_include_cycle_is_named(tmp_path):
    (tmp_path / "a").write_text("include : b")
    (tmp_path / "b").write_text("include : a")
    with pytest.raises(InputError, match="a includes itself: a -> b -> a"):
        read("include : a", tmp_path)


def test_files_that_each_include_the_next_twice_are_refused(tmp_path):
    for number in range(18):
        (tmp_path / str(number)).write_text(f"include ifexist : {number + 1}\n" * 2)
    with pytest.raises(InputError, match="more than 2,000 files"):
        read("include : 0", tmp_path)


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        ("t", "0||none|0|"),
        ("t(a)", "1|a|none|0|"),
        ('t(a, max({1,2}), "x,y")', '3|a|max({1,2})|1|max({1,2}), "x,y"'),
    ],
)
def test_a_template_gets_its_arguments_and_the_place_of_its_use(use, expected):
    macros, _ = read(f"\nuse C : {use}", templates=lambda *_: "X = $(0#)|$(1)|$(2:none)|$(3?)|$(2+)")
    assert macros.find("X") == ("X", expected, Place("f", 2))


def test_an_unknown_template_goes_to_the_caller():
    assert [line.text for line in read("use C : a, b(1)")[1]] == ["use C : a", "use C : b"]
