"""Reads the statements that say something of a node, or of ALL_NODES. Each is handed those nodes."""

import os
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from condorlet.lang.dag.graph import Extras, Tolerance, Variable
from condorlet.lang.dag.statements import Statement

Spec = dict[str, Any]
"""The fields of a Node that is still being read."""

ORDINARY = ("JOB", "SUBDAG")
ANY_KIND = (*ORDINARY, "FINAL", "SERVICE", "PROVISIONER")

_MACRO_NAME = re.compile(r"\+?[\w.]+", re.ASCII)


def set_all(specs: list[Spec], **fields: object) -> None:
    for spec in specs:
        spec.update(fields)


def override(
    statement: Statement, specs: list[Spec], extras: Extras, field: str, value: object, strictness: int
) -> None:
    """Set a field whose change is a warning, and an error from that DAGMAN_USE_STRICT up."""
    if other := next((spec for spec in specs if spec.get(field) and spec[field] != value), None):
        extras.doubt(strictness, statement.place, f"this changes the {statement.keyword} of {other['name']}")
    set_all(specs, **{field: value})


def _variables(statement: Statement, specs: list[Spec], extras: Extras) -> None:
    where = statement.option("PREPEND", "APPEND")
    while True:
        name, value = statement.assignment()
        if not _MACRO_NAME.fullmatch(name) or name.lower().startswith("queue"):
            raise statement.error(
                f'"{name}" cannot be the name of a macro',
                'Use letters, digits and underscores, and do not start with "queue".',
            )
        name = re.sub(r"^\+", "My.", name)
        variable = Variable(name, value, statement.place, where == "APPEND" if where else None)
        for spec in specs:
            earlier = spec["variables"].get(name.lower())
            spec["variables"][name.lower()] = variable
            if earlier and earlier.name == name:
                extras.doubt(3, statement.place, f"{spec['name']} already has the macro {name}")
                # As in HTCondor, the macro stays where it was first put.
                spec["variables"][name.lower()] = variable._replace(append=earlier.append)
        if not statement:
            return


def _retry(statement: Statement, specs: list[Spec], _: Extras) -> None:
    set_all(specs, retries=statement.integer("the number of retries", 0))
    # As in HTCondor, a line without one leaves an earlier line's in force.
    if statement.option("UNLESS_EXIT") and (code := statement.integer("UNLESS-EXIT's code")):
        set_all(specs, unless_exit=code)


def _abort(statement: Statement, specs: list[Spec], _: Extras) -> None:
    code = statement.integer("the node's exit code")
    result = statement.integer("the DAG's exit code", 0, 255) if statement.option("RETURN") else None
    set_all(specs, abort_on=code, abort_return=result, abort_place=statement.place)


def _pre_skip(statement: Statement, specs: list[Spec], extras: Extras) -> None:
    override(statement, specs, extras, "pre_skip", statement.integer("the exit code", 1, 255), 3)


def _priority(statement: Statement, specs: list[Spec], extras: Extras) -> None:
    override(statement, specs, extras, "priority", statement.integer("the priority"), 2)


def _done(_statement: Statement, specs: list[Spec], _: Extras) -> None:
    set_all(specs, done=True)


def _tolerance(statement: Statement, specs: list[Spec], _: Extras) -> None:
    word = statement.word("a number of jobs, or a percentage")
    if not (found := re.fullmatch(r"\+?([0-9]{1,9})(%?)", word)):
        raise statement.error(f'the tolerance must be a whole number or percentage, 0 or more, not "{word}"')
    is_percent = bool(found[2] or statement.option("%"))
    mode = statement.option("FAIL_FAST", "WAIT")
    set_all(specs, tolerance=Tolerance(int(found[1]), is_percent, mode == "FAIL_FAST" if mode else None))


def _save_point(statement: Statement, specs: list[Spec], _: Extras) -> None:
    usual = f"{statement.node}-{os.path.basename(statement.place.source)}.save"
    set_all(specs, save_file=statement.path("a file") if statement else usual)


class NodeKeyword(NamedTuple):
    read: Callable[[Statement, list[Spec], Extras], None]
    usage: str
    kinds: tuple[str, ...] = ANY_KIND
    """The kinds of node that it may name."""
    takes_all_nodes: bool = True


NODE_KEYWORDS = {
    "VARS": NodeKeyword(_variables, 'VARS <node> [PREPEND | APPEND] <name>="<value>"...'),
    "RETRY": NodeKeyword(_retry, "RETRY <node> <count> [UNLESS-EXIT <code>]", ORDINARY),
    "ABORT_DAG_ON": NodeKeyword(
        _abort, "ABORT-DAG-ON <node> <code> [RETURN <code>]", (*ORDINARY, "SERVICE", "PROVISIONER")
    ),
    "PRE_SKIP": NodeKeyword(_pre_skip, "PRE_SKIP <node> <code>"),
    "PRIORITY": NodeKeyword(_priority, "PRIORITY <node> <number>", ORDINARY),
    "DONE": NodeKeyword(_done, "DONE <node>", ORDINARY, takes_all_nodes=False),
    "TOLERANCE": NodeKeyword(_tolerance, "TOLERANCE <node> <count>[%] [FAIL-FAST | WAIT]"),
    "SAVE_POINT_FILE": NodeKeyword(
        _save_point, "SAVE_POINT_FILE <node> [<file>]", ORDINARY, takes_all_nodes=False
    ),
}
