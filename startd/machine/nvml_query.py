"""Asks NVIDIA's management library about each GPU, and prints the answers as JSON.

`gpus` runs this file as a program, so that a driver that hangs or crashes cannot take the startd with it.
The properties have the names and forms that condor_gpu_discovery gives them.
"""

import contextlib
import json
import sys

import pynvml  # type: ignore[import-untyped]

Properties = dict[str, str | int | float | bool]


def main() -> None:
    try:
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError_LibraryNotFound:
        count = 0
    except pynvml.NVMLError as error:
        sys.exit(str(error))
    found = {}
    for number in range(count):
        try:
            found[number] = _device(pynvml.nvmlDeviceGetHandleByIndex(number)) | _driver()
        except pynvml.NVMLError as error:
            print(f"GPU {number} is left out: {error}", file=sys.stderr)
    print(json.dumps(found))


def _if_supported() -> contextlib.suppress:
    return contextlib.suppress(pynvml.NVMLError)


def _driver() -> Properties:
    """The driver's properties. HTCondor's DriverVersion is the newest CUDA that the driver supports."""
    found: Properties = {}
    with _if_supported():
        found["NvidiaDriver"] = pynvml.nvmlSystemGetDriverVersion()
    with _if_supported():
        found["MaxSupportedVersion"] = cuda = pynvml.nvmlSystemGetCudaDriverVersion()
        found["DriverVersion"] = float(f"{cuda // 1000}.{cuda % 100}")
    return found


def _device(handle: object) -> Properties:
    uuid = pynvml.nvmlDeviceGetUUID(handle)
    found: Properties = {"DeviceUuid": uuid.removeprefix("GPU-"), "ECCEnabled": False}
    with _if_supported():
        found["DeviceName"] = pynvml.nvmlDeviceGetName(handle)
    with _if_supported():
        pci = pynvml.nvmlDeviceGetPciInfo(handle)
        found["DevicePciBusId"] = f"{pci.domain:04X}:{pci.bus:02X}:{pci.device:02X}.0"
    with _if_supported():
        found["Capability"] = float("{}.{}".format(*pynvml.nvmlDeviceGetCudaComputeCapability(handle)))
    with _if_supported():
        found["ECCEnabled"] = pynvml.nvmlDeviceGetCurrentEccMode(handle) == pynvml.NVML_FEATURE_ENABLED
    with _if_supported():
        found["GlobalMemoryMb"] = round(_usable_bytes(handle) / 2**20)
    return found


def _usable_bytes(handle: object) -> int:
    """A GPU's memory less what the driver reserves, as HTCondor has it. Old drivers tell only the total."""
    with _if_supported():
        memory = pynvml.nvmlDeviceGetMemoryInfo(handle, pynvml.nvmlMemory_v2)
        return int(memory.total - memory.reserved)
    return int(pynvml.nvmlDeviceGetMemoryInfo(handle).total)


if __name__ == "__main__":
    main()
