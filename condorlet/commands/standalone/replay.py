"""`condorlet replay`: what other policies would have cost on a history's jobs."""

import json
import os
from pathlib import Path

from condorlet.analysis.replay import replay
from condorlet.analysis.replay.reports import data, text
from condorlet.commands.options import pool_flags, replay_flags
from condorlet.commands.options.flags import Arguments, Flag, Usage
from condorlet.errors import CondorletError

USAGE = Usage(
    "condorlet replay",
    "<history> [NAME=VALUE]... [--policy <file>]... [--config <file>]... [options]",
    [
        Flag("p|olicy", "<file>", "A submit file, or some of its lines, to lay over each job"),
        Flag("c|onfig", "<file>", "The site's configuration; give several to compare them"),
        *replay_flags.POOL,
        replay_flags.JSON,
        Flag("csv", "<file>", "Write the table to this file too"),
        Flag("ht|ml", "<file>", "Write a page with the table and charts to this file"),
    ],
)


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    history = replay_flags.history_of(arguments, takes_policies=True)
    csv_file, html_file = _output(arguments, "csv"), _output(arguments, "html")
    with pool_flags.unwinding_on_signals(), replay_flags.progress() as progress:
        result = replay(
            history,
            *map(Path, arguments.values("policy")),
            macros=dict(word.split("=", 1) for word in arguments.words[1:]),
            config=list(map(Path, arguments.values("config"))),
            nodes=arguments.integer("nodes", minimum=1),
            machines=arguments.value("machines"),
            fail_at=replay_flags.fail_at(arguments),
            progress=progress,
        )
    print(json.dumps(data.replay_json(result), indent=2) if "json" in arguments else text.replay_text(result))
    if csv_file:
        csv_file.write_text(data.replay_csv(result), "utf-8", "surrogateescape")
    if html_file:
        from condorlet.analysis.replay.reports.page import replay_html

        html_file.write_text(replay_html(result), "utf-8", "backslashreplace")
    return 0


def _output(arguments: Arguments, flag: str) -> Path | None:
    """The file that a flag names, checked before a replay that may take minutes."""
    if (name := arguments.value(flag)) is None:
        return None
    if name in ("", "-"):
        raise USAGE.error(f"--{flag} takes the name of a file")
    path = Path(name)
    if path.is_dir():
        raise CondorletError(f"Cannot write {name}: it is a folder.")
    if not path.parent.is_dir():
        raise CondorletError(f"Cannot write {name}: there is no folder {path.parent}.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise CondorletError(f"Cannot write {name}: permission denied.")
    inputs = [
        *arguments.words,
        *(file for each in ("policy", "config", "machines") for file in arguments.values(each)),
    ]
    if path.is_file() and any(os.path.exists(each) and path.samefile(each) for each in inputs):
        raise USAGE.error(f"--{flag} would write over {name}, which is one of the inputs")
    return path
