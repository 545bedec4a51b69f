"""Which daemons the flags of condor_off, condor_on and condor_restart select. No supervisor runs."""

import json

import pytest

from condorlet.client import master
from condorlet.client.folder import NoPool, PoolFolder, local_dir
from condorlet.client.folder.manifest import Manifest, write_manifest
from condorlet.commands.master import off, on, restart
from condorlet.pool.folder import layout
from condorlet.runtime.roles import CENTRAL_DAEMONS

TWO_NODES = Manifest(nodes=2)
NO_NEGOTIATOR = local_dir.manifest_for(
    {"COLLECTOR": "collector", "SCHEDD": "schedd", "STARTD": "here", "SECOND": "second"}
)


class Supervisor:
    """Holds a folder's lock, publishes its endpoints, and notes the orders."""

    def __init__(self, folder):
        self.folder, self.orders = folder, []

    def publish(self, manifest, are_off=()):
        write_manifest(self.folder, manifest)
        addresses = dict.fromkeys([*CENTRAL_DAEMONS, *manifest.node_names], "127.0.0.1:1")
        self.folder.endpoints_file.write_text(
            json.dumps({"addresses": addresses, "secret": "", "off": are_off})
        )

    def daemons_of(self, command, flags):
        assert command.main(flags.split()) == 0
        return " ".join(sorted(self.orders.pop().daemons))


@pytest.fixture
def supervisor(tmp_path, monkeypatch):
    made = Supervisor(PoolFolder(tmp_path / "pool"))
    monkeypatch.setenv("CONDOR_CONFIG", str(made.folder.config))
    monkeypatch.setattr(master, "call_supervisor", lambda _folder, _verb, order, _: made.orders.append(order))
    with layout.claimed(made.folder):
        yield made


@pytest.mark.parametrize(
    ("manifest", "are_off", "command", "flags", "daemons"),
    [
        (NO_NEGOTIATOR, ["negotiator", "schedd"], on, "", "collector here schedd second"),
        (NO_NEGOTIATOR, ["negotiator", "schedd"], restart, "", "collector here schedd second"),
        (NO_NEGOTIATOR, ["negotiator"], on, "-negotiator", "negotiator"),
        (NO_NEGOTIATOR, [], off, "", "collector here negotiator schedd second"),
        (NO_NEGOTIATOR, [], off, "-daemon STARTD", "here"),
        (NO_NEGOTIATOR, [], off, "-daemon SECOND", "second"),
        (NO_NEGOTIATOR, [], off, "-name here -schedd", "schedd"),
        (NO_NEGOTIATOR, [], off, "-name here -daemon SECOND", "second"),
        (TWO_NODES, [], off, "-startd", "node1 node2"),
        (TWO_NODES, [], off, "-startd node2", "node2"),
        (TWO_NODES, ["node1"], restart, "-startd", "node2"),
    ],
)
def test_an_order_goes_to_the_daemons_that_it_names(supervisor, manifest, are_off, command, flags, daemons):
    supervisor.publish(manifest, are_off)
    assert supervisor.daemons_of(command, flags) == daemons


def test_an_order_waits_for_a_pool_that_is_starting(supervisor, monkeypatch):
    monkeypatch.setattr(master.time, "sleep", lambda _: supervisor.publish(TWO_NODES))
    assert supervisor.daemons_of(off, "-schedd") == "schedd"


def test_only_env_does_not_select_the_pool_in_the_current_folder(supervisor, monkeypatch):
    supervisor.publish(TWO_NODES)
    monkeypatch.chdir(supervisor.folder.path)
    monkeypatch.setenv("CONDOR_CONFIG", "ONLY_ENV")
    with pytest.raises(NoPool, match="Can't find address for local master"):
        off.main([])
    with pytest.raises(NoPool, match="CONDOR_CONFIG is ONLY_ENV"):
        PoolFolder.locate({"CONDOR_CONFIG": "ONLY_ENV"})
