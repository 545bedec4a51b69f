"""`condorlet tune`: the ladder of requests that would have allocated least for a history's jobs."""

import json

from condorlet.analysis.replay.reports import data, text
from condorlet.analysis.replay.tuning import DEFAULT_STEPS, tune
from condorlet.commands.options import pool_flags, replay_flags
from condorlet.commands.options.flags import Flag, Usage

USAGE = Usage(
    "condorlet tune",
    "<history> [--steps <count>] [--by <attribute>] [options]",
    [
        Flag("s|teps", "<count>", f"The most sizes that a ladder may have; by default {DEFAULT_STEPS}"),
        Flag("b|y", "<attribute>", "Fit a ladder for each value of this attribute or column"),
        pool_flags.CONFIG,
        *replay_flags.POOL,
        Flag("no-r|eplay", "", "Give the ladder at once, with no replay to prove it"),
        replay_flags.JSON,
    ],
)


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    with pool_flags.unwinding_on_signals(), replay_flags.progress() as progress:
        result = tune(
            replay_flags.history_of(arguments),
            steps=arguments.integer("steps", minimum=1) or DEFAULT_STEPS,
            by=arguments.value("by"),
            config=pool_flags.chosen_config(arguments),
            nodes=arguments.integer("nodes", minimum=1),
            machines=arguments.value("machines"),
            fail_at=replay_flags.fail_at(arguments),
            prove="no-replay" not in arguments,
            progress=progress,
        )
    print(json.dumps(data.tuning_json(result), indent=2) if "json" in arguments else text.tuning_text(result))
    return 0
