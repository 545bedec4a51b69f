"""How the config divides a node. The expected sizes are those that HTCondor 25.14 gives."""

import pytest

from condorlet.errors import InputError
from condorlet.lang.config import from_text
from condorlet.startd.slots.layout import plan
from support.startd import MACHINE, Rig, node_config

CUSTOM = "MEMORY = 16384\nMACHINE_RESOURCE_lic = 5\nMACHINE_RESOURCE_ids = a b c\n"


def sizes(text, *names):
    return [
        tuple(slot.allocation.amounts[name] for name in names)
        for slot in plan(node_config(text), MACHINE).slots
    ]


def test_by_default_one_partitionable_slot_has_everything():
    [slot] = plan(node_config(), MACHINE).slots
    assert slot.partitionable
    assert slot.allocation.amounts == {
        "Cpus": 4,
        "Memory": 4096,
        "Disk": MACHINE.disk_kib,
        "Swap": MACHINE.swap_kib,
    }


def test_unset_memory_is_the_hosts_less_what_is_reserved():
    assert plan(from_text("RESERVED_MEMORY = 48"), MACHINE).total.amounts["Memory"] == MACHINE.memory_mib - 48


def test_a_node_may_be_larger_than_its_host():
    text = "NUM_CPUS = 64 * 2\nMEMORY = 1024 * 1024\nDISK = 9000000000"
    assert sizes(text, "Cpus", "Memory", "Disk") == [(128, 1 << 20, 9_000_000_000)]


def test_num_slots_makes_equal_partitionable_slots_and_hands_out_odd_units():
    slots = plan(node_config(CUSTOM + "NUM_SLOTS = 2"), MACHINE).slots
    assert [(s.partitionable, s.allocation.amounts["Cpus"], s.allocation.amounts["lic"]) for s in slots] == [
        (True, 2, 3),
        (True, 2, 2),
    ]
    assert [slot.allocation.ids["ids"] for slot in slots] == [["a", "b"], ["c"]]


def test_counts_fractions_and_auto_share_one_node():
    text = CUSTOM + "NUM_CPUS = 7\nSLOT_TYPE_1 = cpus=1\nNUM_SLOTS_TYPE_1 = 2\n"
    text += "SLOT_TYPE_2 = 1/4\nNUM_SLOTS_TYPE_2 = 1\nNUM_SLOTS_TYPE_3 = 1"
    expected = [(1, 4096, 2, 1), (1, 4096, 1, 1), (1, 4096, 1, 0), (3, 4096, 1, 1)]
    assert sizes(text, "Cpus", "Memory", "lic", "ids") == expected
    assert not any(slot.partitionable for slot in plan(node_config(text), MACHINE).slots)


def test_a_block_may_hold_comments_and_percentages():
    text = """
        MEMORY = 16384
        MACHINE_RESOURCE_affinity = 1,2,3,4
        NUM_SLOTS_TYPE_1 = 1
        SLOT_TYPE_1 @=slot
            cpus = 3
            # most of them, cpus=9
            Affinity=75%
            ram=90%
        @slot
        NUM_SLOTS_TYPE_2 = 1
        SLOT_TYPE_2 = c=auto, mem=10%, affinity=25%
    """
    assert sizes(text, "Cpus", "Memory", "affinity") == [(3, 14745, 3), (1, 1638, 1)]


@pytest.mark.parametrize(
    ("slot_type", "expected"),
    [("1/3", (1, 1000)), ("cpus=1, 10%", (1, 300)), ("memory=512 MB, auto", (1, 512)), ("1%", (1, 30))],
)
def test_ways_to_write_a_share(slot_type, expected):
    text = f"NUM_CPUS = 3\nMEMORY = 3000\nNUM_SLOTS_TYPE_1 = 3\nSLOT_TYPE_1 = {slot_type}"
    assert sizes(text, "Cpus", "Memory") == [expected] * 3


@pytest.mark.parametrize(("amount", "mib"), [("2 GB", 2048), ("1.5G", 1024), ("0.5 GB", 1), ("600K", 600)])
def test_a_number_with_a_unit_loses_its_fraction(amount, mib):
    assert sizes(f"NUM_SLOTS_TYPE_1 = 1\nSLOT_TYPE_1 = memory={amount}", "Memory") == [(mib,)]


def test_machine_resource_names_picks_the_custom_resources():
    total = plan(node_config(CUSTOM + "MACHINE_RESOURCE_NAMES = lic"), MACHINE).total
    assert list(total.amounts) == ["Cpus", "Memory", "Disk", "Swap", "lic"]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("SLOT_TYPE_1 = cpus=3\nNUM_SLOTS_TYPE_1 = 2", "more Cpus than the 4"),
        ("SLOT_TYPE_1 = memory=60%\nNUM_SLOTS_TYPE_1 = 2", "more Memory than the 4096"),
        ("NUM_SLOTS_TYPE_1 = 5", "more Cpus"),
        ("SLOT_TYPE_1 = gpus=1\nNUM_SLOTS_TYPE_1 = 1", "MACHINE_RESOURCE_gpus"),
        ("SLOT_TYPE_1 = cpus=lots\nNUM_SLOTS_TYPE_1 = 1", '"lots"'),
        ("SLOT_TYPE_1 = cpus=1/0\nNUM_SLOTS_TYPE_1 = 1", '"1/0"'),
        ("SLOT_TYPE_1 = 2\nNUM_SLOTS_TYPE_1 = 1", "no share"),
        ("NUM_SLOTS_TYPE_1 = -1", "from 0 to"),
        ("NUM_CPUS = -2", "no Cpus"),
        ("RESERVED_MEMORY = 5000", "no Memory"),
        ("MACHINE_RESOURCE_memory = 3", "redefines"),
        ("MACHINE_RESOURCE_lic = -3", "count or a list"),
        ("MACHINE_RESOURCE_SlotID = 3", "redefines"),
        ("START = (", "START"),
        ("ENVIRONMENT_FOR_AssignedX = A=/(/b/\nMACHINE_RESOURCE_X = a", "names no variable"),
    ],
)
def test_the_service_refuses_a_config_that_cannot_work_and_names_the_line(text, complaint):
    with pytest.raises(InputError, match=complaint) as refusal:
        Rig(text)
    assert str(refusal.value.place) == "pool.conf:1"


def test_making_the_service_touches_no_file(tmp_path):
    Rig(folder=tmp_path / "node")
    assert not list(tmp_path.iterdir())
