"""What a node finds out about its machine: its container's limits, and its GPUs."""

import functools
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from condorlet.classad import ClassAd, parse
from condorlet.lang.config import from_text, host_limits
from condorlet.startd.launch.environment import variables
from condorlet.startd.launch.processes import ProcessLauncher
from condorlet.startd.launch.shared_pool import shared_pool_launcher
from condorlet.startd.machine import detect, gpus
from condorlet.startd.machine.detect import Machine
from condorlet.startd.site.plugins import rules_from
from condorlet.startd.slots import layout, settings
from condorlet.startd.slots.slot import Slot, allocation_for, node_attributes

GIB = 1 << 30
V1 = "4:memory:{0}\n3:cpu,cpuacct:{0}\n1:name=systemd:/other\n0::/\n"

A, B, C = "GPU-aaaa1111", "GPU-bbbb2222", "GPU-bbbb3333"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A host of 16 CPUs and 64 GiB. Call it with our groups and their files, to get the limits."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)))
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": 16 << 20, "SC_PAGE_SIZE": 4096}.get)

    def limited(groups, files):
        named = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
        for name, text in (named | {"proc/self/cgroup": groups}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n" if name in named else text)
        return host_limits.cpus(str(tmp_path)), host_limits.memory_mib(str(tmp_path))

    return limited


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        pytest.param("", {}, (16, 65536), id="no control groups"),
        pytest.param(
            "0::/\n", {"cpu.max": "max 100000", "memory.max": "max"}, (16, 65536), id="v2, no limit"
        ),
        pytest.param("0::/\n", {"cpu.max": "250000 100000", "memory.max": GIB}, (2, 1024), id="v2 container"),
        pytest.param("0::/\n", {"cpu.max": "50000 100000"}, (1, 65536), id="half a CPU"),
        pytest.param(
            "0::/\n",
            {"cpu.max": "9900000 100000", "memory.max": 99 * GIB},
            (16, 65536),
            id="above the host's",
        ),
        pytest.param(
            "0::/a/b:c\n",
            {
                "a/cpu.max": "300000 100000",
                "a/memory.max": 8 * GIB,
                "a/b:c/cpu.max": "max 100000",
                "a/b:c/memory.max": 2 * GIB,
                "a/sibling/memory.max": GIB,
            },
            (3, 2048),
            id="v2 nested",
        ),
        pytest.param(
            V1.format("/"),
            {
                "cpu/cpu.cfs_quota_us": -1,
                "cpu/cpu.cfs_period_us": 100000,
                "memory/memory.limit_in_bytes": 9223372036854771712,
            },
            (16, 65536),
            id="v1, no limit",
        ),
        pytest.param(
            V1.format("/docker/abc/inner"),
            {
                "cpu/cpu.cfs_quota_us": 200000,
                "cpu/cpu.cfs_period_us": 50000,
                "memory/memory.limit_in_bytes": 4 * GIB,
                "memory/inner/memory.limit_in_bytes": 3 * GIB,
            },
            (4, 3072),
            id="v1, the container's group mounted as the top",
        ),
        pytest.param(
            V1.format("/pod/container"),
            {"memory/memory.stat": f"cache 0\nhierarchical_memory_limit {5 * GIB}"},
            (16, 5120),
            id="v1, a limit above what is mounted",
        ),
    ],
)
def test_the_least_limit_of_our_control_groups_is_the_machines_size(machine, groups, files, expected):
    assert machine(groups, files) == expected


def test_a_cpuset_limits_the_node_and_the_detected_macros_alike(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {5})
    found, config = detect.this_machine(tmp_path), from_text("", environ={})
    assert found.cpus == config.integer("DETECTED_CPUS") == config.integer("NUM_CPUS") == 1
    assert found.memory_mib == config.integer("DETECTED_MEMORY")


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    """Gives an environment in which NVIDIA's real binding finds a stand-in for the driver's library."""
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")

    @functools.cache
    def build(kind="CURRENT"):
        library = tmp_path_factory.mktemp(kind) / "libnvidia-ml.so.1"
        source = Path(__file__).with_name("nvml_stand_in.c")
        subprocess.run(["cc", "-shared", "-fPIC", f"-D{kind}", "-o", library, source], check=True)
        return {"LD_LIBRARY_PATH": str(library.parent)}

    return build


def test_a_gpu_is_described_in_htcondors_words(driver):
    first, second, third = gpus.detect(driver())
    assert first == {
        "Id": A,
        "Capability": 8.0,
        "DeviceName": "NVIDIA A100",
        "DevicePciBusId": "0000:3B:00.0",
        "DeviceUuid": "aaaa1111-0000-0000-0000-000000000000",
        "DriverVersion": 13.3,
        "ECCEnabled": True,
        "GlobalMemoryMb": 40360,
        "MaxSupportedVersion": 13030,
        "NvidiaDriver": "610.43.02",
    }
    assert second["ECCEnabled"] is False and "GlobalMemoryMb" not in third


@pytest.mark.parametrize(
    ("environ", "expected"),
    [
        ({"CUDA_VISIBLE_DEVICES": "2, 0"}, [C, A]),
        ({"CUDA_VISIBLE_DEVICES": ""}, []),
        ({"CUDA_VISIBLE_DEVICES": "1,-1,0"}, [B]),
        ({"CUDA_VISIBLE_DEVICES": "GPU-aa,GPU-bbbb"}, [A]),
        ({"NVIDIA_VISIBLE_DEVICES": "none"}, []),
        ({"NVIDIA_VISIBLE_DEVICES": "void"}, [A, B, C]),
        ({"NVIDIA_VISIBLE_DEVICES": "4,5,6"}, [A, B, C]),
        ({"NVIDIA_VISIBLE_DEVICES": f"{B}-0000-0000-0000-000000000000"}, [B]),
        ({"NVIDIA_VISIBLE_DEVICES": "1,2", "CUDA_VISIBLE_DEVICES": "2"}, [C]),
    ],
)
def test_only_the_visible_gpus_are_found(driver, environ, expected):
    assert [gpu["Id"] for gpu in gpus.detect(driver() | environ)] == expected


def test_an_old_driver_gives_what_it_knows(driver):
    first, *_ = gpus.detect(driver("OLD"))
    assert "Capability" not in first and first["GlobalMemoryMb"] == 40960


def test_a_lost_gpu_is_left_out_and_the_others_keep_their_numbers(driver, caplog):
    assert [gpu["Id"] for gpu in gpus.detect(driver("LOST") | {"CUDA_VISIBLE_DEVICES": "2,0"})] == [C, A]
    assert "GPU 1 is left out: GPU is lost" in caplog.text


@pytest.mark.parametrize(
    ("kind", "words"), [("MISMATCHED", "version mismatch"), ("CRASHES", "SIGKILL"), ("HANGS", "timed out")]
)
def test_a_broken_driver_is_logged(driver, caplog, monkeypatch, kind, words):
    monkeypatch.setattr(gpus, "_TIMEOUT", 0.3 if kind == "HANGS" else 60)
    assert gpus.detect(driver(kind)) == []
    assert "NVIDIA's driver failed" in caplog.text and words in caplog.text


def test_a_missing_driver_is_not_logged(tmp_path, caplog):
    (tmp_path / "libnvidia-ml.so.1").touch()  # hides a real one, and cannot be loaded
    assert gpus.detect({"LD_LIBRARY_PATH": str(tmp_path)}) == [] and not caplog.text


def test_only_a_shared_pools_node_looks_for_gpus(tmp_path, driver, monkeypatch):
    environ = driver()
    monkeypatch.setenv("LD_LIBRARY_PATH", environ["LD_LIBRARY_PATH"])
    assert len(shared_pool_launcher(tmp_path, from_text(""), environ).machine().gpus) == 3
    assert not ProcessLauncher(tmp_path).machine().gpus


def slot_with_gpus(driver, text=""):
    config = from_text(text)
    found = Machine(4, 4096, 1 << 20, gpus=gpus.detect(driver()))
    planned = layout.plan(config, found)
    slot = Slot("slot1@node", planned.slots[0], 0)
    slot.configure(
        node_attributes(planned.total, found),
        settings.read(config, slot.plan, slot.size, "", rules_from(config, None)),
    )
    return slot


def test_a_job_gets_the_detected_gpu_that_it_requires(driver):
    slot = slot_with_gpus(driver)
    assert (slot.ad.integer("GPUs"), slot.ad.string("DetectedGPUs")) == (3, f"{A}, {B}, {C}")
    assert slot.ad.number("GPUs_DriverVersion") == 13.3 and "GPUs_Capability" not in slot.ad
    job = ClassAd(dict.fromkeys(("RequestCpus", "RequestMemory", "RequestDisk", "RequestGPUs"), 1))
    job["RequireGPUs"] = parse("Capability < 8 && GlobalMemoryMb > 10000")
    carved = slot.carve(allocation_for(job, slot.ad, slot.free, 0), 0)
    assert variables(job, carved.ad, slot.settings.environment, "/", "/")["CUDA_VISIBLE_DEVICES"] == B


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("MACHINE_RESOURCE_GPUs = 0", 0),
        (f"MACHINE_RESOURCE_gpus = {A}, {A}", 2),
        ("MACHINE_RESOURCE_NAMES = Widgets", 0),
    ],
)
def test_the_config_overrules_what_is_detected(driver, text, count):
    assert slot_with_gpus(driver, text).ad.integer("GPUs", 0) == count
