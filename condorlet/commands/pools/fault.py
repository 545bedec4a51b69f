"""condorlet fault: make something go wrong in a running pool."""

import contextlib

from condorlet.commands.options import pool_flags
from condorlet.commands.options.flags import Flag, Usage
from condorlet.commands.options.selection import one_job
from condorlet.pool.control.controls import Controls
from condorlet.pool.control.ray_engine import RayEngine

USAGE = Usage(
    "condorlet fault",
    """<fault> [--dir <folder>]

  kill <daemon>            End collector, negotiator, schedd or a node's startd; it is restarted
  add [<knob>=<value>...]  Start another node with these settings, and print its name
  drain <node> [--cancel]  Evict its jobs and keep new ones off it
  lose <node>              End a node with no warning; its jobs run again elsewhere
  evict <job>              Push a running job out of its slot
  cut <node>               Cut a node off from the other daemons
  heal <node>              Connect it again""",
    [Flag("c|ancel", "", "With drain: let the node take jobs again"), pool_flags.DIR],
)

_FAULTS = ("kill", "add", "drain", "lose", "evict", "cut", "heal")


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    fault, *words = arguments.words or [""]
    if fault not in _FAULTS:
        raise USAGE.error(f"name one of the faults {', '.join(_FAULTS)}")
    if "cancel" in arguments and fault != "drain":
        raise USAGE.error("--cancel goes with drain")
    if fault == "add":
        if stray := [word for word in words if "=" not in word]:
            raise USAGE.error(f'add takes settings such as MEMORY=4096, not "{stray[0]}"')
    elif len(words) != 1:
        raise USAGE.error(f"{fault} takes one {({'kill': 'daemon', 'evict': 'job'}).get(fault, 'node')}")
    with contextlib.closing(RayEngine(pool_flags.chosen_folder(arguments))) as engine:
        print(_inject(Controls(engine, engine.exclusive), fault, words, "cancel" in arguments))
    return 0


def _inject(controls: Controls, fault: str, words: list[str], cancel: bool) -> str:
    if fault == "add":
        return controls.add_node("\n".join(words))
    if fault == "evict":
        job = one_job(USAGE, words)
        controls.act("evict", job)
        return f"Job {job.cluster}.{job.proc} has been told to leave its slot."
    action, result = {
        "kill": (controls.kill, "was killed, and is back"),
        "drain": (controls.cancel_drain, "takes jobs again") if cancel else (controls.drain, "is draining"),
        "lose": (controls.lose_node, "is gone"),
        "cut": (controls.cut_off, "is cut off"),
        "heal": (controls.heal, "is connected"),
    }[fault]
    action(words[0])
    return f"{words[0]} {result}."
