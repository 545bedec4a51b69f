"""Finds whether a login's jobs can use their files where they are."""

from __future__ import annotations

from typing import TYPE_CHECKING

from condorlet.lang.submit.ad_builder import InPlace
from condorlet.model.owner_accounts import RUNS_AS_OWNER
from condorlet.proto.text import from_field

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from condorlet.classad import ClassAd
    from condorlet.lang.config import Config
    from condorlet.proto.schedd_pb2 import SharedDisk


def in_place(
    ads: Callable[[str, str, list[str]], Iterable[ClassAd]], disk: SharedDisk, config: Config
) -> InPlace | None:
    """None unless this machine has the disk: it is the head, or its configuration names the head's domain.

    `ads` is `Client.ads`.
    """
    domains = from_field(disk.uid_domain), from_field(disk.filesystem_domain)
    ours = (config.get("FILESYSTEM_DOMAIN") or "").lower()
    if ours not in (domains[1].lower(), from_field(disk.head).lower()):
        return None
    wanted = [True, *map(str.lower, domains)]
    inside = [
        [node.get(RUNS_AS_OWNER), node.string("UidDomain").lower(), node.string("FileSystemDomain").lower()]
        == wanted
        for node in ads("Machine", "DynamicSlot =!= true", [RUNS_AS_OWNER, "UidDomain", "FileSystemDomain"])
    ]
    return InPlace(*domains, on_every_node=bool(inside) and all(inside), umask=_umask())


def _umask() -> int:
    """Unlike `os.umask`, this changes nothing under another thread."""
    with open("/proc/self/status", "rb") as status:
        return next((int(line.split()[1], 8) for line in status if line.startswith(b"Umask:")), 0o022)
