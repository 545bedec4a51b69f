"""condor_token_list: the tokens that one holds, without their signatures."""

import json
from pathlib import Path

from condorlet.client.environment import pool_config
from condorlet.commands.options.flags import Flag, Usage, debug_flag
from condorlet.runtime.security import token_files

USAGE = Usage(
    "condor_token_list",
    "[options]",
    [
        Flag("di|r", "<folder>", "Look there, and not in SEC_TOKEN_DIRECTORY"),
        Flag("f|ile", "<file>", "Look in this file alone"),
        debug_flag("de|bug"),
    ],
    lacking="capability pool name type",
)


def main(argv: list[str]) -> int:
    arguments = USAGE.parse_flags(argv)
    if (file := arguments.value("file")) is not None:
        held = token_files.read(Path(file))
    elif (folder := arguments.value("dir")) is not None:
        Path(folder).stat()
        held = token_files.tokens_in_folder(Path(folder))
    else:
        held = token_files.tokens_in_folder(token_files.token_folder(pool_config()))
    for token, path in held:
        header, payload = (
            json.dumps(part, sort_keys=True, separators=(",", ":")) for part in token.header_and_claims()
        )
        print(f"Header: {header} Payload: {payload} File: {path}")
    return 0
