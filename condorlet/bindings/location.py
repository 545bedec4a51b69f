"""Finds the daemon that a location ad, or an address, stands for."""

import contextlib
from collections.abc import Iterator

from condorlet import classad as own
from condorlet.bindings import backend
from condorlet.bindings.ads import ClassAd
from condorlet.bindings.errors import HTCondorException, reported_as, require
from condorlet.client.client import Client
from condorlet.proto.text import to_field

_CENTRAL = {"Collector": "collector", "Negotiator": "negotiator", "Scheduler": "schedd"}
_OF_A_NODE = ("Machine", "StartD")


class Location:
    """A daemon of the pool whose Collector gave out the address, or else of the selected pool.

    Only that pool is ever called, so an address that is not one of its daemons' is an error.
    """

    def __init__(self, address: str) -> None:
        self.address = f"<{address.strip('<>')}>"
        self._made_for = backend.current()
        self._target = self._made_for.target_of.get(self.address) or self._made_for.target()

    @classmethod
    def of(cls, location: ClassAd) -> "Location":
        require(location, ClassAd, "location")
        return cls(str(location["MyAddress"]))

    @property
    def pool(self) -> backend.Backend:
        return backend.current(self._made_for)

    @contextlib.contextmanager
    def calling(self, kind: str = "") -> Iterator[tuple[Client, str]]:
        """A client for the pool, and the daemon's name: `schedd`, or a node's. `kind` is what it must be."""
        with reported_as(HTCondorException):
            client = self.pool.client(self._target)
            name = self._name(client)
            if not name or kind not in ("", name if name in _CENTRAL.values() else "startd"):
                raise HTCondorException(f"{self.address} is no {kind or 'daemon'} of {client.place}.")
            yield client, name
            self.pool.settle()

    def _name(self, client: Client) -> str:
        names = [name for name, address in client.addresses.items() if f"<{address}>" == self.address]
        if len(names) == 1 and not client.is_remote:
            return names[0]
        for ad in client.ads("", to_field(at_address(self.address)), ["MyType", "Machine"]):
            if (
                name := ad.string("Machine")
                if ad.string("MyType") in _OF_A_NODE
                else _CENTRAL.get(ad.string("MyType"))
            ):
                return name
        return ""


def at_address(address: str) -> str:
    """The constraint for the ads of the daemon at an address."""
    return f"MyAddress == {own.unparse(address)}"
