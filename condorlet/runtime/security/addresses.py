"""Addresses as people and HTCondor's configurations write them, and where a head's daemons listen."""

import contextlib
import ipaddress
import re
from typing import NamedTuple, Self

from condorlet.errors import CondorletError
from condorlet.runtime.roles import CENTRAL_DAEMONS

DEFAULT_PORT = 9618
HEAD_PARTS = ("collector", "schedd", "negotiator", "status page")
"""The parts of a head, which listen on consecutive ports, in this order."""

_NAME = re.compile(r"(?!.*\.\.)(?![\d.]*$)\w[\w.-]{0,252}", re.ASCII)
_LONGEST_LABEL = 63
_LONGEST_SHOWN = 100
_AFTER_THE_FIRST = {name: step for step, name in enumerate(HEAD_PARTS) if name in CENTRAL_DAEMONS}


class HeadAddress(NamedTuple):
    host: str
    port: int | None
    """The head's first port; None if it was left out."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """HOST, HOST:PORT, an IPv6 address with or without brackets, or HTCondor's <HOST:PORT?...>."""
        bare = text.strip().removeprefix("<").removesuffix(">").partition("?")[0].lower()
        with contextlib.suppress(CondorletError):
            host, port = split_address(bare)
            if (port or 0) + max(_AFTER_THE_FIRST.values()) < 1 << 16:
                return cls(host, port)
        raise CondorletError(f'"{_shown(text)}" is not the address of a pool.\n  Write HOST or HOST:PORT.')

    def daemons(self) -> dict[str, str]:
        first = self.port or DEFAULT_PORT
        return {name: str(self._replace(port=first + step)) for name, step in _AFTER_THE_FIRST.items()}

    def advice(self) -> str:
        """What to tell a person when the head does not answer."""
        first = self.port or DEFAULT_PORT
        last = first + max(_AFTER_THE_FIRST.values())
        return f"Check that the head is up, and that its ports {first} to {last} are open to this machine."

    def __str__(self) -> str:
        return address_of(self.host, self.port or DEFAULT_PORT)


def address_of(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def split_address(text: str) -> tuple[str, int | None]:
    """HOST, HOST:PORT, an IPv6 address, or [IPV6]:PORT."""
    found = re.fullmatch(r"\[(.*:.*)\](?::(.*))?", text) or re.fullmatch(r"([^:]*):([^:]*)", text)
    host, port = found.groups() if found else (text, None)
    if port is not None and not (re.fullmatch("[0-9]{1,5}", port) and 0 < int(port) < 1 << 16):
        raise CondorletError(f'"{_shown(port)}" is not a port')
    if (number := ip_in(host)) is None:
        if not _NAME.fullmatch(host) or max(map(len, host.split("."))) > _LONGEST_LABEL:
            raise CondorletError(f'"{_shown(host)}" is neither a host name nor an IP address')
    elif number.is_unspecified or "%" in host:
        raise CondorletError(f"{host} is no address that another machine could call")
    return str(number or host), None if port is None else int(port)


def ip_in(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _shown(text: str) -> str:
    """The text, cut short if long: a token pasted in the wrong place must not be repeated into a log."""
    return text if len(text) < _LONGEST_SHOWN else f"{text[:20]}..."
