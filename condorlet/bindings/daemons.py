"""What `htcondor2` can ask of any daemon: `ping`, `send_command` and `RemoteParam`."""

from collections.abc import Iterator, MutableMapping
from typing import NoReturn

from condorlet.bindings.ads import ClassAd
from condorlet.bindings.enums import DaemonCommand
from condorlet.bindings.errors import HTCondorException, Unsupported, require
from condorlet.bindings.knobs import knob_names, knob_text
from condorlet.bindings.location import Location
from condorlet.client.client import Client
from condorlet.client.environment import user_name
from condorlet.client.nodes import reconfigure
from condorlet.client.remote_knobs import RemoteKnobs
from condorlet.client.version import version_text
from condorlet.proto import services
from condorlet.proto.common_pb2 import Empty
from condorlet.proto.negotiator_pb2 import AccountsRequest
from condorlet.runtime.roles import config_for, is_node
from condorlet.runtime.rpc.callers import Level

_ANYONE = ~Level(0)
_LEVELS = {
    "DC_NOP": (_ANYONE, 60011),
    "ALLOW": (_ANYONE, 60011),
    "READ": (Level.READ, 60020),
    "WRITE": (Level.WRITE, 60021),
    "NEGOTIATOR": (Level.DAEMON, 60022),
    "ADMINISTRATOR": (Level.ADMINISTRATOR, 60023),
    "DAEMON": (Level.DAEMON, 60026),
    "ADVERTISE_STARTD": (Level.DAEMON, 60027),
    "ADVERTISE_SCHEDD": (Level.DAEMON, 60028),
    "ADVERTISE_MASTER": (Level.DAEMON, 60029),
    "QMGMT_READ_CMD": (Level.READ, 1111),
    "QMGMT_WRITE_CMD": (Level.WRITE, 1112),
}
"""For each `authz` of a ping: the level that it needs here, and the number of HTCondor's command."""


def ping(location: str | ClassAd, authz: str | None = None, security: object = None) -> ClassAd:
    """Call a daemon, and say who it takes us for. It raises if we may not do what `authz` names."""
    if security is not None:
        raise Unsupported("htcondor2.ping(security=)")
    if (address := location if isinstance(location, str) else location.get("MyAddress")) is None:
        raise ValueError("location needs MyAddress")
    if (wanted := _LEVELS.get((authz or "DC_NOP").upper())) is None:
        raise HTCondorException(f"authz must be one of {', '.join(_LEVELS)}, not {authz!r}.")
    daemon, (level, command) = Location(str(address)), wanted
    with daemon.calling() as (client, name):
        _call(client, name)
        caller, domain = client.whoami(), daemon.pool.knob("UID_DOMAIN")
        if not caller.has(level):
            raise HTCondorException(f"{caller.name} does not have {authz} access to {client.place}.")
    user = f"{caller.name or user_name()}@{domain}"
    return ClassAd(
        {
            "AuthCommand": command,
            "Authentication": "YES",
            "AuthorizationSucceeded": True,
            "AuthMethods": "IDTOKENS" if client.is_remote else "FS",
            "Encryption": "YES" if client.is_shared else "NO",
            "MyRemoteUserName": user,
            "User": user,
            "RemoteVersion": version_text().splitlines()[0],
        }
    )


def _call(client: Client, name: str) -> None:
    """Make a call that changes nothing. Only its head may call a shared pool's node, so its ads must do."""
    if name == "schedd":
        client.counts(())
    elif name == "negotiator":
        negotiator = client.connect(services.BlockingNegotiator, name)
        list(client.stream(lambda: negotiator.accounts(AccountsRequest())))
    elif name == "collector" or client.is_shared or name not in client.addresses:
        list(client.ads("Collector", projection=["Name"]))
    else:
        client.retry(lambda: client.connect(services.BlockingStartd, name).wake(Empty()))


def send_command(ad: ClassAd, dc: DaemonCommand, target: str | None = None) -> None:
    """Have a daemon read its configuration again."""
    for attribute in ("MyAddress", "MyType"):
        if ad.get(attribute) is None:
            raise ValueError(f"ad needs {attribute}")
    if dc != DaemonCommand.Reconfig:
        raise Unsupported(f"htcondor2.DaemonCommand.{DaemonCommand(dc).name}")
    daemon = Location.of(ad)
    with daemon.calling() as (client, name):
        reconfigure(client, name, daemon.address)


class RemoteParam(MutableMapping[str, str]):
    """A daemon's configuration, as text, when it was last refreshed. Names are matched in their own case."""

    def __init__(self, location: ClassAd) -> None:
        self._location = Location.of(location)
        self.refresh()

    def refresh(self) -> None:
        with self._location.calling() as (client, name):
            if client.is_shared:
                node = name if is_node(name) else None
                knobs = RemoteKnobs(client, "startd" if node else name, node, [])
                values = {knob: knobs.get(knob) for knob in knobs.names()}
            else:
                config = config_for(name, self._location.pool.daemons_config(client))
                values = {knob: knob_text(config, knob) for knob in knob_names(config)}
        self._values = {knob: value for knob, value in values.items() if value is not None}

    def __getitem__(self, key: str) -> str:
        require(key, str, "a knob's name")
        return self._values[key]

    def __setitem__(self, key: str, value: str) -> NoReturn:
        raise Unsupported("changes through htcondor2.RemoteParam")

    def __delitem__(self, key: str) -> NoReturn:
        raise Unsupported("changes through htcondor2.RemoteParam")

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)
