"""condorlet story: all that has happened to a job, and why."""

import json

from condorlet.commands import pool_flags
from condorlet.commands.flags import Flag, Usage
from condorlet.commands.selection import one_job
from condorlet.story import tell

USAGE = Usage(
    "condorlet story",
    "<cluster>[.<proc>] [--json] [--dir <folder>]",
    [Flag("j|son", "", "Print JSON, for programs"), pool_flags.DIR],
)


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    job = one_job(USAGE, arguments.words)
    folder = pool_flags.chosen_folder(arguments)
    folder.endpoints()
    from condorlet.client import Client
    from condorlet.inquiry import Inquiry

    inquiry = Inquiry(Client(folder))
    record = inquiry.record(job)
    if "json" in arguments:
        story = tell(record)
        analysis = inquiry.analysis(job).summary if story.status == "idle" else None
        print(json.dumps({**story.as_json(), "analysis": analysis}, indent=2))
    else:
        print(inquiry.explanation(job, record))
    return 0
