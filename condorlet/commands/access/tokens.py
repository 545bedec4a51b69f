"""condorlet tokens: the tokens that a shared pool has given out."""

import json

from condorlet.commands.access.administration import issued
from condorlet.commands.options import pool_flags
from condorlet.commands.options.flags import Flag, Usage
from condorlet.commands.options.selection import POOL_FLAG, chosen_pool
from condorlet.commands.output.tables import Layout, fitted, moment, print_lines
from condorlet.proto.access_pb2 import TokenRecord
from condorlet.runtime.clock import wall_time

USAGE = Usage(
    "condorlet tokens",
    "[--all] [--json] [--dir <folder> | --pool <host>]",
    [
        Flag("a|ll", "", "Also those that have expired or been revoked"),
        Flag("j|son", "", "Print JSON, for programs"),
        pool_flags.DIR,
        POOL_FLAG,
    ],
)

_LAYOUTS = [Layout(heading, "<") for heading in ("ID", "IDENTITY", "ALLOWS", "MADE", "EXPIRES", "STATE")]


def main(argv: list[str]) -> int:
    arguments = USAGE.parse_flags(argv)
    records = [
        each for each in issued(chosen_pool(arguments)) if "all" in arguments or _state(each) == "good"
    ]
    if "json" in arguments:
        print(json.dumps({"tokens": [_as_json(record) for record in records]}, indent=2))
    else:
        print_lines(line.rstrip() for line in fitted(_LAYOUTS, [_row(record) for record in records]))
    return 0


def _state(record: TokenRecord) -> str:
    return "revoked" if record.revoked else "expired" if 0 < record.expires <= wall_time() else "good"


def _row(record: TokenRecord) -> list[str]:
    times = moment(record.issued), moment(record.expires)
    return [record.id, record.name, ",".join(record.levels), *times, _state(record)]


def _as_json(record: TokenRecord) -> dict[str, object]:
    return {
        "id": record.id,
        "identity": record.name,
        "levels": list(record.levels),
        "issued": record.issued,
        "expires": record.expires or None,
        "state": _state(record),
    }
