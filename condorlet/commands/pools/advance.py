"""condorlet advance: move a running pool's clock ahead."""

import contextlib
import time

from condorlet.commands.options import pool_flags
from condorlet.commands.options.flags import Usage
from condorlet.lang.durations import format_duration, parse_duration
from condorlet.pool.control.controls import Controls
from condorlet.pool.control.ray_engine import RayEngine

USAGE = Usage("condorlet advance", "<duration, such as 90s, 1h30m or 2d> [--dir <folder>]", [pool_flags.DIR])


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    if not arguments.words:
        raise USAGE.error("say how far, such as 90s, 1h30m or 2d")
    seconds = parse_duration(" ".join(arguments.words))
    engine = RayEngine(pool_flags.chosen_folder(arguments))
    with contextlib.closing(engine), pool_flags.unwinding_on_signals():
        Controls(engine, engine.exclusive).advance(seconds)
        stamp = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(engine.now()))
        print(f"The pool's time is {stamp}, {format_duration(engine.conditions().offset)} ahead.")
    return 0
