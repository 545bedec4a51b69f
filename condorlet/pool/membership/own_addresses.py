"""Which hosts are this machine's, and where its daemons listen and are called."""

import contextlib
import socket
from pathlib import Path

from condorlet.runtime.security.addresses import ip_in

LOOPBACK = "127.0.0.1"

_BRIDGES = ("docker", "br-", "virbr", "cni", "podman", "lxc")


def is_loopback(host: str) -> bool:
    return number.is_loopback if (number := ip_in(host)) else host.lower() == "localhost"


def listening_host(advertised: str) -> str:
    """The interface to listen on: loopback, or else all, since a host may be a tunnel or published port."""
    if is_loopback(advertised):
        return advertised if ip_in(advertised) else LOOPBACK
    return "::" if socket.has_dualstack_ipv6() else "0.0.0.0"


def nearest_host(advertised: str) -> str:
    """Where this machine itself calls a daemon, whatever has become of its names and interfaces."""
    return listening_host(advertised) if is_loopback(advertised) else LOOPBACK


def own_hosts() -> list[str]:
    """This machine's addresses beyond loopback, the likeliest to be reachable first. No packet is sent."""
    import psutil

    routed, states = _default_interfaces(), psutil.net_if_stats()
    ranked = [
        ((interface not in routed, interface.startswith(_BRIDGES), number.version), str(number))
        for interface, entries in psutil.net_if_addrs().items()
        if interface in states and states[interface].isup
        for entry in entries
        if (number := ip_in(entry.address)) and not (number.is_loopback or number.is_link_local)
    ]
    return [host for _, host in sorted(ranked, key=lambda pair: pair[0])]


def _default_interfaces() -> set[str]:
    found = set()
    with contextlib.suppress(OSError):
        rows = map(str.split, Path("/proc/net/route").read_text().splitlines())
        found |= {row[0] for row in rows if row[1] == row[7] == "00000000"}
    with contextlib.suppress(OSError):
        rows = map(str.split, Path("/proc/net/ipv6_route").read_text().splitlines())
        found |= {row[-1] for row in rows if row[1] == "00"}
    return found
