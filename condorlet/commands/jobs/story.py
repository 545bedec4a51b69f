"""condorlet story: all that has happened to a job, and why."""

import json

from condorlet.client.diagnosis import explanation, match_analysis
from condorlet.commands.options import pool_flags
from condorlet.commands.options.flags import Flag, Usage
from condorlet.commands.options.selection import POOL_FLAG, chosen_pool, one_job
from condorlet.model.story import tell
from condorlet.proto.text import from_field

USAGE = Usage(
    "condorlet story",
    "<cluster>[.<proc>] [--json] [--dir <folder> | --pool <host>]",
    [Flag("j|son", "", "Print JSON, for programs"), pool_flags.DIR, POOL_FLAG],
)


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    job = one_job(USAGE, arguments.words)
    client = chosen_pool(arguments)
    record = client.story(job)
    if "json" in arguments:
        story = tell(record)
        analysis = from_field(match_analysis(client, job).summary) if story.status == "idle" else None
        print(json.dumps({**story.as_json(), "analysis": analysis}, indent=2))
    else:
        print(explanation(client, job, record))
    return 0
