"""`Submit` and `param`: each test that takes `htcondor` runs on HTCondor's wheel and on our stand-in."""

import copy
import pickle
from pathlib import Path

import pytest


def test_text_is_read_into_a_mapping_up_to_its_queue_statement(htcondor):
    submit = htcondor.Submit("""
        # a comment
        executable = a.sh
        +Label = "x"
        if false
          never = 1
        endif
        arguments = one \\
          two
        arguments = $(arguments) $(Process)
        queue 3 x in (a, b)
        late = 1
    """)
    assert dict(submit) == {"executable": "a.sh", "MY.Label": '"x"', "arguments": "one two $(Process)"}
    assert (submit["EXECUTABLE"], submit.getQArgs(), len(submit)) == ("a.sh", "3 x in (a, b)", 3)
    assert "Cluster" not in submit


def test_a_dict_and_keywords_keep_their_order_and_print_as_a_submit_file(htcondor):
    ad = htcondor.classad.ClassAd({"x": 1})
    submit = htcondor.Submit({"z": Path("/a"), "hold": True, "+N": 2, "MY.Ad": ad, "b": " x"}, last="1")
    submit["Z"] = "$(z)/b"
    assert str(submit) == "z = /a/b\nhold = True\nMY.N = 2\nMY.Ad = [ x = 1 ]\nb = x\nlast = 1\nqueue\n"
    assert repr(submit) == f"Submit({submit})"
    assert dict(htcondor.Submit(str(submit))) == dict(submit)


def test_expand_gives_a_value_as_it_stands_before_any_job(htcondor):
    submit = htcondor.Submit(
        {"name": "fit", "log": "$(name).$(Cluster).$(Process)$(x).$Fx(file)", "file": "a.b"}
    )
    assert (submit.expand("log"), submit["log"][:7]) == ("fit.1.0..b", "$(name)")
    submit["blank"] = "$(absent)"
    for name in ("absent", "blank"):
        with pytest.raises(KeyError):
            submit.expand(name)


def test_the_built_in_macros_can_be_read_and_are_no_commands(htcondor):
    submit = htcondor.Submit("if $(IsLinux)\n  name = $(OPSYS).$(JobId)\nendif")
    assert (list(submit), submit.expand("name"), "OPSYS" in submit) == (["name"], "LINUX.1.0", False)


def test_a_dict_is_read_as_lines_of_text(htcondor):
    submit = htcondor.Submit({"n": "x\nm = 1", "#off": "1", "$(n)y": "2"})
    assert dict(submit) == {"n": "x", "m": "1", "xy": "2"}


def test_what_wraps_a_cpp_object_in_htcondor_can_be_copied_only_shallowly(htcondor):
    for thing in (htcondor.Submit(a="1"), htcondor.classad.ExprTree("a"), htcondor.Collector()):
        assert vars(copy.copy(thing)) == vars(thing)
        for duplicate in (pickle.dumps, copy.deepcopy):
            with pytest.raises(TypeError, match="pickle"):
                duplicate(thing)


def test_the_queue_statement_can_be_given_and_replaced(htcondor):
    submit = htcondor.Submit(queue="queue 5")
    assert (submit.getQArgs(), htcondor.Submit().getQArgs()) == ("5", "")
    submit.setQArgs("x in (1 2)")
    assert str(submit) == "queue x in (1 2)\n"


@pytest.mark.parametrize(
    ("statement", "items"),
    [
        ("a, b from (\n1 2\n3, 4 5\n)", [{"a": "1", "b": "2"}, {"a": "3", "b": "4 5"}]),
        ("a in (\n1 2\n3\n)", [{"a": "1"}, {"a": "2"}, {"a": "3"}]),
        ("2 in (x, y)", [{"Item": "x"}, {"Item": "y"}]),
        ("file matching *.in", [{"file": "a.in"}]),
        ("line from a.in", [{"line": "one two"}]),
    ],
)
def test_itemdata_gives_the_queue_statements_items(htcondor, tmp_path, statement, items):
    (tmp_path / "a.in").write_text("one two\n")
    assert list(htcondor.Submit(f"executable = x\nqueue {statement}").itemdata()) == items


def test_itemdata_can_be_asked_of_another_statement(htcondor):
    submit = htcondor.Submit("queue 2")
    assert (submit.itemdata(), list(submit.itemdata("x in 1 2"))) == (None, [{"x": "1"}, {"x": "2"}])
    assert submit.getQArgs() == "2"


def test_the_submit_method_is_the_bindings_unless_set(htcondor):
    submit = htcondor.Submit()
    assert (submit.getSubmitMethod(), submit.issue_credentials()) == (2, None)
    submit.setSubmitMethod(101)
    assert submit.getSubmitMethod() == 101
    with pytest.raises(ValueError):
        submit.setSubmitMethod(htcondor.SubmitMethod.DAGMan)


@pytest.mark.parametrize(
    ("misuse", "error"),
    [
        (lambda Submit: Submit(5), TypeError),
        (lambda Submit: Submit({"a": None}), TypeError),
        (lambda Submit: Submit({1: "a"}), TypeError),
        (lambda Submit: Submit(a=1), TypeError),
        (lambda Submit: Submit({"Queue": "1"}), ValueError),
        (lambda Submit: Submit("no command"), ValueError),
        (lambda Submit: Submit({"two words": "1"}), ValueError),
        (lambda Submit: Submit({"a": "one\ntwo"}), ValueError),
        (lambda Submit: Path("a.dag").touch() or Submit.from_dag(Path("a.dag")), TypeError),
        (lambda Submit: Submit().itemdata("junk here"), ValueError),
        (lambda Submit: Submit(a="1").pop("a"), NotImplementedError),
        (lambda Submit: Submit().jobs(), NotImplementedError),
    ],
)
def test_misuse_raises(htcondor, misuse, error):
    with pytest.raises(error):
        misuse(htcondor.Submit)


def test_param_gives_typed_values_and_takes_changes_until_a_reload(htcondor):
    param = htcondor.param
    names = (
        "negotiator_interval",
        "NEGOTIATOR_CONSIDER_PREEMPTION",
        "PRIORITY_HALFLIFE",
        "JOB_DEFAULT_REQUESTCPUS",
    )
    assert [repr(param[name]) for name in names] == ["60", "True", "86400.0", "'1'"]
    try:
        param["MEMORY"] = "12"
        param["Mine"] = "$(MEMORY)3"
        assert (param["memory"], param["MINE"], "mine" in map(str.lower, param)) == ("12", "123", True)
        del param["MEMORY"]
        assert (param.get("MEMORY"), param["mine"]) == (None, "3")
        with pytest.raises(TypeError):
            param["MEMORY"] = 12
    finally:
        htcondor.reload_config()
    assert "mine" not in param


def test_the_versions_are_those_that_we_follow(htcondor):
    from condorlet import HTCONDOR_VERSION

    release = HTCONDOR_VERSION.rpartition(".")[0]
    assert htcondor.version().startswith(f"$CondorVersion: {release}.")
    assert htcondor.classad.version().startswith(release)
    assert htcondor.platform().startswith("$CondorPlatform: ")


def test_itemdata_ignores_a_slice_and_refuses_a_blank_item(htcondor):
    assert list(htcondor.Submit("queue x in [1:] (a b)").itemdata()) == [{"x": "a"}, {"x": "b"}]
    assert htcondor.Submit("queue x in ()").itemdata() is None
    with pytest.raises(ValueError):
        htcondor.Submit("queue x from (\na\n\nb\n)").itemdata()
