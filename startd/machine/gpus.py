"""Finds the NVIDIA GPUs that this node may use, and describes them as condor_gpu_discovery does."""

import json
import logging
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

log = logging.getLogger(__name__)

Device = Mapping[str, str | int | float | bool]
"""One GPU's properties, its `Id` among them."""

_TIMEOUT = 30.0
_QUERY = Path(__file__).with_name("nvml_query.py")
_SHORT_ID = len("GPU-") + 8


class _Card(NamedTuple):
    """One GPU, with the number and the UUID by which a variable can name it."""

    number: str
    uuid: str
    properties: Device


def detect(environ: Mapping[str, str]) -> list[Device]:
    """The GPUs that this node may use: none, with no warning, if NVIDIA's driver is not installed."""
    try:
        cards = _cards(environ)
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        said = (error.stderr.strip() if isinstance(error, subprocess.CalledProcessError) else "") or error
        log.warning("this node advertises no GPUs, because NVIDIA's driver failed: %s", said)
        return []
    cards = _given_to_container(cards, environ.get("NVIDIA_VISIBLE_DEVICES", "all"))
    if (listed := environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        cards = _listed(cards, listed)
    return [card.properties for card in cards]


def _cards(environ: Mapping[str, str]) -> list[_Card]:
    paths = {"PYTHONPATH": os.pathsep.join(sys.path), "LD_LIBRARY_PATH": environ.get("LD_LIBRARY_PATH")}
    answer = subprocess.run(
        [sys.executable, "-P", "-S", _QUERY],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        env={name: path for name, path in paths.items() if path},
        timeout=_TIMEOUT,
        check=True,
        encoding="utf-8",
        errors="replace",
    )
    for complaint in answer.stderr.splitlines():
        log.warning("%s", complaint)
    return [_card(number, properties) for number, properties in json.loads(answer.stdout).items()]


def _card(number: str, properties: Device) -> _Card:
    uuid = f"GPU-{properties['DeviceUuid']}"
    return _Card(number, uuid, {"Id": uuid[:_SHORT_ID], **properties})


def _given_to_container(cards: list[_Card], listed: str) -> list[_Card]:
    """The cards that NVIDIA_VISIBLE_DEVICES gives to the container that the node is in.

    The container's engine has usually hidden the others and numbered these afresh, but a privileged
    container sees all. The engine writes `void` where it hands over devices by other means.
    """
    if listed == "none":
        return []
    if listed in ("all", "void", "") or len(cards) <= len(listed.split(",")):
        return cards
    return _listed(cards, listed)


def _listed(cards: list[_Card], listed: str) -> list[_Card]:
    """The cards listed by number or by the start of a UUID. As in CUDA, a bad entry ends the list."""
    chosen: list[_Card] = []
    for entry in map(str.strip, listed.split(",")):
        named = [c for c in cards if entry == c.number or (entry[:4] == "GPU-" and c.uuid.startswith(entry))]
        if len(named) != 1 or named[0] in chosen:
            break
        chosen += named
    return chosen
