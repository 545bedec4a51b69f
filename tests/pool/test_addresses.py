"""Hosts, ports and names, and the choice of nodes on a Ray cluster."""

import pytest

from condorlet.errors import CondorletError
from condorlet.lang.config import from_text
from condorlet.pool.membership.names import checked_name, name_from
from condorlet.pool.membership.own_addresses import listening_host, nearest_host
from condorlet.pool.ray.cluster_nodes import ClusterNode, chosen, health_check_warning, sized, visible_gpus
from condorlet.runtime.roles import config_for
from condorlet.runtime.security.addresses import address_of, split_address


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("lab.example.org", ("lab.example.org", None)),
        ("pool_head_1:9700", ("pool_head_1", 9700)),
        ("10.0.0.5:1", ("10.0.0.5", 1)),
        ("fd00:0::5", ("fd00::5", None)),
        ("[fd00::5]", ("fd00::5", None)),
        ("[::1]:9618", ("::1", 9618)),
    ],
)
def test_an_address_is_split_and_put_together_again(text, parts):
    assert split_address(text) == parts
    assert split_address(address_of(parts[0], 7)) == (parts[0], 7)


@pytest.mark.parametrize(
    "text",
    ["", ":1", "a:", "a:0", "a:65536", "a..b", "1.2.3", "::", "[a]:1", "fe80::1%eth0", "a/b", "é", "a" * 64],
)
def test_what_is_no_address_is_refused(text):
    with pytest.raises(CondorletError):
        split_address(text)


def test_only_an_address_beyond_loopback_listens_beyond_it():
    assert list(map(listening_host, ["127.0.0.9", "::1", "LocalHost"])) == ["127.0.0.9", "::1", "127.0.0.1"]
    assert {listening_host("lab"), listening_host("10.0.0.5")} <= {"::", "0.0.0.0"}
    assert (nearest_host("lab"), nearest_host("::1")) == ("127.0.0.1", "::1")


@pytest.mark.parametrize(
    ("host", "name"),
    [
        ("GPU-3.lab.example.org", "gpu-3"),
        ("Ann's Laptop", "ann-s-laptop"),
        ("10.0.0.5", "10-0-0-5"),
        ("schedd", "schedd-node"),
        ("startd.lab", "startd-node"),
        ("supervisor", "supervisor-node"),
        ("ü", "node"),
        ("x" * 99, "x" * 63),
    ],
)
def test_any_host_name_gives_a_name_that_is_safe(host, name):
    assert checked_name(name_from(host)) == name


def node(id, alive=True, labels=None, **resources):
    return ClusterNode(id, "10.0.0.1", "lab", {"CPU": 2, **resources}, labels or {}, alive)


def ids(nodes, labels=(), resources=()):
    return [each.id for each in chosen(nodes, "head", labels, resources)]


def test_the_node_with_the_folder_runs_jobs_only_while_it_is_alone():
    assert ids([node("head"), node("a"), node("b", CPU=0), node("c", alive=False)]) == ["a"]
    assert ids([node("head"), node("c", alive=False)]) == ["head"]
    assert ids([node("head", CPU=0)]) == []


def test_a_chosen_node_has_every_label_and_resource():
    nodes = [node("head", labels={"use": "a=b"}), node("a", labels={"use": "a=b"}, GPU=1), node("b", GPU=1)]
    assert ids(nodes, ["use=a=b"]) == ["head", "a"]
    assert ids(nodes, resources=["GPU"]) == ["a", "b"]
    assert ids(nodes, ["use=a=b"], ["GPU"]) == ["a"]


def test_two_ray_nodes_on_one_machine_never_share_a_name():
    assert (node("0123456789").name, node("abcdef0123").name) == ("lab-01234567", "lab-abcdef01")


@pytest.mark.parametrize(
    ("text", "size"), [("", (2, 3072)), ("NUM_CPUS = 7", (7, 3072)), ("STARTD.MEMORY = 100", (2, 100))]
)
def test_a_node_is_as_large_as_it_declares_unless_the_config_says(text, size):
    declaring = node("a", CPU=1.5, memory=3 << 30)
    config = config_for(declaring.name, sized(from_text(text), declaring))
    assert (config.integer("NUM_CPUS"), config.integer("MEMORY")) == size


def test_a_node_offers_only_the_gpus_that_it_declares():
    listed = {"CUDA_VISIBLE_DEVICES": "4,6,7"}
    assert [visible_gpus(0, {}), visible_gpus(2, {}), visible_gpus(2, listed)] == ["", "0,1", "4,6"]


def test_the_advice_on_health_checks_ends_the_warning():
    warning = health_check_warning({}, 2400)
    advised = dict(word.removeprefix("RAY_").split("=") for word in warning.split() if "=" in word)
    assert ("after 15 s" in warning, health_check_warning(advised, 2400)) == (True, None)
    assert "after 60 s" in health_check_warning(advised | {"gcs_rpc_server_reconnect_timeout_s": 60}, 2400)
