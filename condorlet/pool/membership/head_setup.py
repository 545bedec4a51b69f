"""Makes a folder a head's, or keeps it a local pool's, as the flags of `up` ask."""

import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

from condorlet.client.folder import PoolFolder
from condorlet.client.folder.conditions import read_conditions
from condorlet.client.folder.manifest import HEAD, LOCAL, Manifest
from condorlet.errors import CondorletError
from condorlet.pool.membership.names import name_from
from condorlet.pool.membership.own_addresses import is_loopback, own_hosts
from condorlet.runtime.security.addresses import DEFAULT_PORT


class UpOptions(NamedTuple):
    """The options of `condorlet up`. What is None stays as it was."""

    head: bool = False
    nodes: int | None = None
    address: str | None = None
    port: int | None = None
    ray_address: str | None = None
    ray_labels: tuple[str, ...] | None = None
    ray_resources: tuple[str, ...] | None = None


def update_manifest(
    folder: PoolFolder, options: UpOptions, warn: Callable[[str], object], earlier: Manifest
) -> Manifest:
    manifest = earlier
    if options.head and earlier.role == LOCAL:
        if read_conditions(folder).offset:
            raise CondorletError(
                f"The clock of the pool in {folder.path} is ahead, and a shared pool keeps real time.\n"
                "  Choose another folder with --dir."
            )
        manifest = earlier._replace(
            role=HEAD, nodes=0, port=DEFAULT_PORT, name=name_from(os.uname().nodename)
        )
    manifest = manifest._replace(
        **{name: value for name, value in options._asdict().items() if name != "head" and value is not None}
    )
    if manifest.ray_address:
        manifest = manifest._replace(nodes=0)
    else:
        manifest = manifest._replace(ray_labels=(), ray_resources=())
    if manifest.role != HEAD:
        return manifest
    if options.address or manifest.address_is_chosen:
        manifest = manifest._replace(address_is_chosen=True)
    else:
        manifest = manifest._replace(address=_own_host(manifest.address, warn))
    if not is_loopback(manifest.address):
        for warning in _warnings(manifest, earlier):
            warn(warning)
    return manifest


def _warnings(manifest: Manifest, earlier: Manifest) -> Iterator[str]:
    """Warnings about options that have just changed. Each may be meant, so none stops the start."""
    if manifest.address != earlier.address:
        # No name is looked up: a head sends nothing of its own accord.
        name, hosts = os.uname().nodename, own_hosts()
        if manifest.address not in hosts and _first_label(manifest.address) != _first_label(name):
            known = ", ".join([name, *hosts[:3]])
            yield (
                f"This machine knows itself as {known}, and not as {manifest.address}.\n"
                "  Every token will name that address. Unless it leads here, stop the head and correct it."
            )


def _first_label(host: str) -> str:
    return host.partition(".")[0].lower()


def _own_host(earlier: str, warn: Callable[[str], object]) -> str:
    if not (hosts := own_hosts()) and not earlier:
        raise CondorletError(
            "This machine has no address beyond loopback.\n"
            "  Give the one that it will have with --address, or 127.0.0.1 for a head that only it can reach."
        )
    # At boot the network may not be up yet.
    if earlier in hosts or not hosts:
        return earlier
    if earlier:
        warn(
            f"This machine no longer has the address {earlier}, so the head moves to {hosts[0]}.\n"
            "  Workers and people must be given the new one. A name that stays, with --address, avoids that."
        )
    return hosts[0]
