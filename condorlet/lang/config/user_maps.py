"""The maps that the ClassAd function userMap() reads."""

from collections.abc import Callable
from pathlib import Path

from condorlet.errors import InputError
from condorlet.lang.config import Config
from condorlet.lang.macros import read_text


def user_maps(config: Config, warn: Callable[[InputError], object] = lambda _: None) -> dict[str, str]:
    """The text of each map that <SUBSYSTEM>_CLASSAD_USER_MAP_NAMES names, less those that cannot be read."""
    maps = {}
    for name in config.words(f"{config.get('SUBSYSTEM')}_CLASSAD_USER_MAP_NAMES"):
        knob = f"CLASSAD_USER_MAPFILE_{name}"
        if (file := config.get(knob)) is None:
            maps[name] = config.get(f"CLASSAD_USER_MAPDATA_{name}") or ""
            continue
        try:
            maps[name] = read_text(Path(file), config.place(knob), f"the map {file}")
        except InputError as error:
            warn(InputError(error.place, error.cause, f'userMap("{name}", ...) finds nobody.'))
    return maps
