"""Reading DAG files."""

import pytest

from condorlet.errors import InputError
from condorlet.lang.dag import reader
from condorlet.lang.dag.options import Options, options_from, read_arguments
from condorlet.lang.dag.reader import is_dag_file, read_dag
from support.dags import chain, jobs, read, write


def parents(graph):
    return {name: sorted(graph.parents(name)) for name in graph.nodes if graph.incoming[name]}


def test_keywords_ignore_case_and_may_name_a_node_that_comes_later(tmp_path):
    graph = read(
        tmp_path,
        """
        parent A Child b
        Retry A 3 unless-exit 2
        # a comment
        job A a.sub DIR sub NOOP
        Node b "my file.sub" \\
            DONE
        abort_dag_on A 4 return 1
        script defer 9 60 debug out.txt all post A check.sh $RETURN "a b"
        """,
    )
    a, b = graph.nodes.values()
    assert (a.folder, a.noop, a.retries, a.unless_exit, a.abort_on, a.abort_return) == (
        "sub",
        True,
        3,
        2,
        4,
        1,
    )
    assert (b.source, b.done, parents(graph)) == ("my file.sub", True, {"b": ["A"]})
    script = a.scripts["POST"]
    assert script.words == ("check.sh", "$RETURN", '"a', 'b"')
    assert (script.defer, script.debug) == ((9, 60), ("out.txt", "ALL"))


def test_vars_are_unescaped_and_the_last_line_wins(tmp_path):
    lines = ['VARS ALL_NODES x="all"', r'VARS A X = "a \"b\" c\\d\e"  +Y="1"', "FINAL F step.sub"]
    nodes = read(tmp_path, jobs("A", "B") + "\n".join(lines)).nodes
    assert {name: [each[:2] for each in node.variables] for name, node in nodes.items()} == {
        "A": [("X", r'a "b" c\de'), ("My.Y", "1")],
        "B": [("x", "all")],
        "F": [],
    }


def test_vars_need_no_quotes_and_may_have_single_ones(tmp_path):
    line = """// a comment\nVARS A x=1 y='two  words' z = a"b c"d e="" +Plus=3"""
    values = [each.value for each in read(tmp_path, jobs("A") + line).nodes["A"].variables]
    assert values == ["1", "two  words", 'a"b c"d', "", "3"]


def test_descriptions_may_be_inline_or_shared(tmp_path):
    text = "JOB A {\nexecutable = a\n} DIR d\nJOB B shared\nSUBMIT-DESCRIPTION shared @=end\nx = }\n@end"
    a, b = read(tmp_path, text).nodes.values()
    assert (a.source.text, a.folder, b.source.text) == ("executable = a", "d", "x = }")


def described(word):
    return f"SUBMIT-DESCRIPTION d {{\n{word}\n}}\n"


@pytest.mark.parametrize(
    ("outer", "inner", "used"),
    [
        (described("outer") + "SPLICE S i.dag\n", "", "outer"),
        ("SPLICE S i.dag\n" + described("outer"), "", "outer"),
        ("SPLICE S i.dag\n" + described("outer"), described("inner"), "outer"),
        ("SPLICE S i.dag\n", described("inner"), "inner"),
        ("SPLICE T t.dag\nSPLICE S i.dag\n", described("inner"), "inner"),
        (described("first") + described("last") + "SPLICE S i.dag\n", "", "last"),
    ],
)
def test_all_files_share_one_table_of_descriptions(tmp_path, outer, inner, used):
    graph = read(tmp_path, outer + "JOB Y d", {"i.dag": inner + "JOB X d", "t.dag": described("other")})
    assert {name: node.source.text for name, node in graph.nodes.items()} == {"S+X": used, "Y": used}
    has_two = (outer + inner).count("DESCRIPTION") + ("t.dag" in outer) > 1
    assert ['names "d"' in warning for warning in graph.extras.warnings] == [True] * has_two


def test_files_that_multiply_each_other_are_refused_before_long(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "_MOST_FILES", 100)
    files = {f"{n}.dag": f"SPLICE A {n + 1}.dag\nSPLICE B {n + 1}.dag" for n in range(50)} | {"50.dag": ""}
    with pytest.raises(InputError, match="more than 100 times"):
        read(tmp_path, "SPLICE S 0.dag", files)


def test_a_splice_is_joined_by_its_first_and_last_nodes(tmp_path):
    inner = jobs(*"XYZ") + "PARENT X CHILD Y\nCATEGORY X c\nCATEGORY Y +all\nMAXJOBS c 1\nMAXJOBS +all 2"
    others = {"d/mid.dag": "SPLICE I inner.dag", "d/inner.dag": inner, "more": jobs("B")}
    text = "JOB A a\nINCLUDE more\nSPLICE S mid.dag DIR d\nPARENT A CHILD S\nPARENT S CHILD B\nMAXJOBS +all 5"
    graph = read(tmp_path, text + "\nRETRY ALL_NODES 1", others)
    assert parents(graph) == {"S+I+X": ["A"], "S+I+Z": ["A"], "S+I+Y": ["S+I+X"], "B": ["S+I+Y", "S+I+Z"]}
    assert (graph.nodes["S+I+X"].folder, graph.limits) == ("d", {"S+I+c": 1, "+all": 5})
    assert [name for name, node in graph.nodes.items() if node.retries] == ["A", "B"]


def test_several_files_keep_their_nodes_apart(tmp_path):
    write(tmp_path, {"a/x.dag": jobs("A"), "b/x.dag": jobs("A")})
    nodes = read_dag(["a/x.dag", "b/x.dag"], tmp_path, use_dag_dir=True).nodes
    assert {name: node.folder for name, node in nodes.items()} == {"0.A": "a", "1.A": "b"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("PARENT A CHILD Z", 'there is no node "Z"'),
        ("RETRY a 1", 'Did you mean "A"?'),
        ("PARENT A CHILD A", "closes a cycle: A -> A"),
        ("PARENT A B", "needs the word CHILD"),
        ("PARENT CHILD A", "names no parent"),
        ("JOB A again.sub", "already defined, at flow.dag:1"),
        ("JOB C", "needs a submit file"),
        ("JOB C+ c.sub", "cannot be a name"),
        ("JOB C\\ c.sub", "a backslash at its end"),
        ("JOB $$(C) c.sub", "cannot be a name"),
        ("JOB Child c.sub", "is a keyword"),
        ("JOB C c.sub # note", "A comment needs a line of its own"),
        ("JOB C {", "never ends"),
        ("RETRY A many", "must be a whole number"),
        ("RETRY A -1", "at least 0"),
        ('VARS A x="1', "a quote is never closed"),
        ("VARS A x=1 2", 'needs name="value", at: 2'),
        ("VARS A x=", 'needs name="value"'),
        ("TOLERANCE A -1", "0 or more"),
        ("TOLERANCE A 1 SOON", "does not belong"),
        ("WEAK A CHILD B", "needs PARENT"),
        ("RETRY S 1\nSERVICE S s.sub", "a SERVICE node cannot have RETRY"),
        ("JOB S inner.dag.condor.sub", "SUBDAG EXTERNAL S inner.dag"),
        ("VARS A x=\u201c1\u201d", "LEFT DOUBLE QUOTATION MARK"),
        ('VARS A queue_size="1"', "cannot be the name of a macro"),
        ("SCRIPT BEFORE A x", 'needs PRE or POST or HOLD, not "BEFORE"'),
        ("PARENT A CHILD F\nFINAL F f.sub", "no parents or children"),
        ("RETRY F 1\nFINAL F f.sub", "a FINAL node cannot have RETRY"),
        ("INCLUDE flow.dag", "includes or splices itself"),
        ("SPLICE S missing.dag", "cannot read missing.dag"),
        ("RETYR A 1", "Did you mean RETRY?"),
        ("executable = x", "looks like a submit file"),
        ("PARENT P CHILD A\nPROVISIONER P p.sub", "no parents or children"),
        ("JOBSTATE_LOG j", "condorlet does not have JOBSTATE_LOG"),
        ("SAVE_POINT_FILE ALL_NODES", "cannot take ALL_NODES"),
        ("NODE_STATUS_FILE s JSON", "does not have NODE_STATUS_FILE's JSON"),
        ("REJECT", "must not run"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, line, message):
    with pytest.raises(InputError) as raised:
        read(tmp_path, jobs("A", "B") + line)
    assert str(raised.value).startswith("flow.dag:3: ")
    assert message in str(raised.value)


def test_a_cycle_is_shown_from_the_line_that_closes_it(tmp_path):
    text = jobs(*"ZABC") + "PARENT C CHILD Z\nPARENT A CHILD B\nPARENT B CHILD C\nPARENT C CHILD A"
    with pytest.raises(InputError, match=r"flow\.dag:8: this line closes a cycle: A -> B -> C -> A"):
        read(tmp_path, text)


def test_a_line_of_nothing_but_pasted_spaces_is_blank(tmp_path):
    assert list(read(tmp_path, "\u00a0\n\u200b \u00a0\n" + jobs("A")).nodes) == ["A"]


def test_a_very_long_cycle_is_abridged(tmp_path):
    with pytest.raises(InputError, match=r"n0 -> n1 .* \(2,990 more\) .* n2999 -> n0"):
        read(tmp_path, chain(3000) + "PARENT n2999 CHILD n0")


@pytest.mark.parametrize("line", ["MAXJOBS typo 1", r'VARS A x="C:\data"', "RETRY\u00a0A 1"])
def test_what_has_no_effect_is_warned_of(tmp_path, line):
    (warning,) = read(tmp_path, jobs("A") + line).extras.warnings
    assert warning.startswith("flow.dag:2: ")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_the_same(tmp_path, encoding):
    text = 'JOB A {\nexecutable = a\n}\nVARS\tA x="caf\u00e9"  \n'
    (tmp_path / "flow.dag").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    (node,) = read_dag(["flow.dag"], tmp_path).nodes.values()
    assert (node.source.text, node.variables[0].value) == ("executable = a", "caf\u00e9")


@pytest.mark.parametrize(
    ("text", "is_dag"),
    [("# x\nJOB A a.sub", True), ("priority = 1", False), ("include : x", False), ("queue 1", False)],
)
def test_a_dag_is_known_by_its_first_statement(tmp_path, text, is_dag):
    write(tmp_path, {"made.submit": text})
    assert is_dag_file(tmp_path / "made.submit") == is_dag


def test_options_reach_the_manager_through_its_arguments():
    given = {"MaxJobs": "3", "priority": -2, "autorescue": False, "DontAlwaysRunPost": True, "use-dag-dir": 1}
    options = options_from(["a b.dag", "c.dag"], given | {"maxidle": 0, "force": True, "outfile_dir": "o"})
    assert read_arguments(options.arguments("v")) == options


def test_the_arguments_that_htcondor_writes_are_understood():
    words = "-p 0 -f -l . -Lockfile f.lock -Dag f -MaxIdle 9 -CsdVersion v -dagman /d -update_submit"
    wanted = Options(("f",), max_idle=9, update_submit=True, dagman="/d")
    assert read_arguments(words.split()) == wanted
