"""`condorlet check`: plays a submit file or a DAG through a simulated pool, and reports its mistakes."""

import json
import os
import sys
from pathlib import Path

from condorlet.analysis.check import Result, SiteConfig, Submitter, check_dag, check_file, report
from condorlet.analysis.check.findings import Code, Finding
from condorlet.analysis.check.site import MOST_NODES
from condorlet.client.environment import user_name
from condorlet.commands.options import pool_flags
from condorlet.commands.options.file_words import NO_DEFINITIONS_FOR_A_DAG, file_and_definitions
from condorlet.commands.options.flags import Arguments, Flag, Usage, UsageError
from condorlet.errors import CondorletError, InputError, Place
from condorlet.lang.dag.reader import is_dag_file
from condorlet.runtime.clock import wall_time

USAGE = Usage(
    "condorlet check",
    "<submit-file | dag-file> [<name>=<value>...] [--config <file>] [--nodes <count>] [--json]",
    [
        pool_flags.CONFIG,
        Flag("n|odes", "<count>", "How many nodes the pool has; by default, those that the config names"),
        Flag("j|son", "", "Print JSON"),
    ],
)

_CLEAN, _FOUND, _UNREADABLE = 0, 1, 2


def main(argv: list[str]) -> int:
    try:
        return _check(USAGE.parse(argv))
    except UsageError as error:
        print(error, file=sys.stderr)
        return _UNREADABLE


def _check(arguments: Arguments) -> int:
    file, definitions = file_and_definitions(arguments)
    if ((nodes := arguments.integer("nodes", minimum=1)) or 0) > MOST_NODES:
        raise USAGE.error(f"it simulates at most {MOST_NODES} nodes")
    try:
        site = SiteConfig(pool_flags.chosen_config(arguments), os.environ, nodes)
        submitter = Submitter(Path.cwd(), os.environ, user_name(), wall_time())
        if not is_dag_file(file):
            result = check_file(file, definitions, site, submitter)
        elif definitions:
            raise USAGE.error(NO_DEFINITIONS_FOR_A_DAG)
        else:
            result = check_dag(file, site, submitter)
    except CondorletError as error:
        print(error, file=sys.stderr)
        if "json" in arguments:
            _print_json(Result([_unreadable(error, str(file))], [], []))
        return _UNREADABLE
    if "json" in arguments:
        _print_json(result)
    else:
        print(report.as_text(str(file), result))
    return _FOUND if result.findings else _CLEAN


def _unreadable(error: CondorletError, file: str) -> Finding:
    if isinstance(error, InputError):
        return Finding(Code.UNREADABLE, error.place or Place(file), error.cause, error.fix)
    return Finding(Code.UNREADABLE, Place(file), str(error))


def _print_json(result: Result) -> None:
    print(json.dumps(report.as_json(result), indent=2))
