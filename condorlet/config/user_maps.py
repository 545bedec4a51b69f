"""The maps that the ClassAd function userMap() reads."""

from pathlib import Path

from condorlet.config import Config
from condorlet.errors import InputError


def user_maps(config: Config) -> dict[str, str]:
    """The text of each map that <SUBSYSTEM>_CLASSAD_USER_MAP_NAMES names."""
    maps = {}
    for name in config.words(f"{config.get('SUBSYSTEM')}_CLASSAD_USER_MAP_NAMES"):
        knob = f"CLASSAD_USER_MAPFILE_{name}"
        if (file := config.get(knob)) is None:
            maps[name] = config.get(f"CLASSAD_USER_MAPDATA_{name}") or ""
            continue
        try:
            maps[name] = Path(file).read_text(errors="surrogateescape")
        except OSError as error:
            raise InputError(config.place(knob), f"cannot read the map {file}: {error.strerror}.") from None
    return maps
