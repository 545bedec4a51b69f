"""Which of a config's MACHINE_RESOURCE_INVENTORY_* scripts count."""

import re

from condorlet.lang.config.config import Config

_GPU_DISCOVERY = "condor_gpu_discovery"
"""HTCondor's own script. A worker finds its GPUs without it."""


def is_gpu_discovery(config: Config, knob: str) -> bool:
    """Whether the knob asks for HTCondor's script, and the config lists no GPUs in its place."""
    is_asked = knob.upper() == "MACHINE_RESOURCE_INVENTORY_GPUS" and _GPU_DISCOVERY in (
        config.get(knob) or ""
    )
    return is_asked and config.get("MACHINE_RESOURCE_GPUs") is None


def inventory_commands(config: Config) -> dict[str, str]:
    """The command line for each resource that the config does not count itself."""
    chosen = {name.lower() for name in config.words("MACHINE_RESOURCE_NAMES")}
    knobs = map(re.compile(r"(?ia)MACHINE_RESOURCE_INVENTORY_([a-z_]\w*)").fullmatch, config.names())
    return {
        knob[1]: command
        for knob in knobs
        if knob and (command := config.get(knob[0])) and _GPU_DISCOVERY not in command
        if config.get(f"MACHINE_RESOURCE_{knob[1]}") is None and (not chosen or knob[1].lower() in chosen)
    }
