"""The stand-ins have every public name of the wheel's, alike, or say that they lack it."""

import enum
import importlib
import inspect
import os

import pytest

from condorlet.bindings.lacking import LACKING
from condorlet.bindings.shadowing import in_front
from condorlet.client.bindings_path import FOLDER
from support.wheel import real

NOT_MEANT_FOR_USERS = {"Optional", "htcondor2_impl", "classad2_impl", "dags", "htchirp", "personal"}
CLASSES = """
    Collector DAGMan JobEvent JobEventLog Negotiator RemoteParam Schedd Startd Submit SubmitResult
    classad.ClassAd classad.ExprTree
""".split()  # noqa: SIM905


def member(package, path):
    for name in filter(None, path.split(".")):
        package = getattr(package, name)
    return package


def public(thing):
    return {name for name in dir(thing) if name[0] != "_" and hasattr(thing, name)} - NOT_MEANT_FOR_USERS


@pytest.mark.parametrize("path", ["", "classad", *CLASSES])
def test_each_name_is_there_or_listed_as_lacking(ours, path):
    lacking = set(LACKING.get(f"htcondor2.{path}".rstrip("."), "").split())
    assert public(member(ours, path)) == public(member(real("htcondor2"), path)) - lacking
    assert lacking <= public(member(real("htcondor2"), path))


@pytest.mark.parametrize("path", CLASSES)
def test_methods_take_the_same_keywords(ours, path):
    made_by_users = path not in ("JobEvent", "SubmitResult")
    kind, original = member(ours, path), member(real("htcondor2"), path)
    for name in public(kind) | ({"__init__"} if made_by_users else set()):
        if inspect.isfunction(method := getattr(original, name)):
            assert list(inspect.signature(getattr(kind, name)).parameters) == list(
                inspect.signature(method).parameters
            ), name


@pytest.mark.parametrize("path", ["", "classad"])
def test_enums_have_the_same_members_and_values(ours, path):
    theirs = member(real("htcondor2"), path)
    enums = {name: kind for name, kind in vars(theirs).items() if isinstance(kind, enum.EnumType)}
    assert enums
    for name, kind in enums.items():
        assert getattr(member(ours, path), name).__members__ == kind.__members__


def test_my_types_name_the_same_kinds_of_ad(ours):
    for my_type in ("Machine", "Scheduler", "StartD", "Accounting", "CredD", "Defrag", "Job"):
        assert ours.AdType.from_MyType(my_type) == real("htcondor2").AdType.from_MyType(my_type)


def test_a_lacking_name_raises_an_error_that_names_it_and_probes_as_absent(ours):
    for owner, names in LACKING.items():
        package, _, path = owner.partition(".")
        with in_front():
            thing = member(importlib.import_module(package), path)
        for name in names.split():
            assert not hasattr(thing, name)
            with pytest.raises(NotImplementedError, match=rf"lack {owner}\.{name}\.$"):
                getattr(thing, name)
    with pytest.raises(NotImplementedError, match=r"Submit\.jobs"):
        ours.Submit().jobs()
    with pytest.raises(AttributeError, match="has no attribute 'Shedd'"):
        _ = ours.Shedd


def test_the_folder_hides_no_other_module():
    assert sorted(name for name in os.listdir(FOLDER) if name[0] != "_") == [
        "classad",
        "classad2",
        "htcondor",
        "htcondor2",
    ]


@pytest.mark.parametrize("path", ["", "classad"])
def test_classes_and_functions_name_their_package_as_their_module(ours, path):
    package = member(ours, path)
    named = [each for each in map(vars(package).get, package.__all__) if callable(each)]
    assert {each.__module__ for each in named} == {package.__name__}


@pytest.mark.parametrize("path", ["", "classad"])
def test_functions_take_the_same_keywords(ours, path):
    for name, function in vars(member(real("htcondor2"), path)).items():
        if inspect.isfunction(function) and name in member(ours, path).__all__:
            theirs = list(inspect.signature(function).parameters)
            assert list(inspect.signature(member(ours, f"{path}.{name}")).parameters) == theirs, name


def test_the_wheels_dag_writer_works_with_our_submit(tmp_path):
    with in_front():
        htcondor, dags = map(importlib.import_module, ("htcondor2", "htcondor2.dags"))
        dag = dags.DAG()
        dag.layer(name="fit", submit_description=htcondor.Submit({"executable": "fit.sh"}), retries=2)
        assert "RETRY fit:0 2" in dags.write_dag(dag, tmp_path).read_text()
        assert htcondor.__file__.startswith(FOLDER)
    assert (tmp_path / "fit.sub").read_text().startswith("executable = fit.sh\nqueue")
