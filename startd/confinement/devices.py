"""The device files that a confined job may open."""

import contextlib
import re
from pathlib import Path

_ALWAYS = ("null", "zero", "full", "random", "urandom", "tty")
_IF_PRESENT = ("fuse", "infiniband")
_WITH_ANY_NVIDIA = ("nvidiactl", "nvidia-uvm", "nvidia-uvm-tools", "nvidia-modeset")
_OTHER_GPUS = ("nvidia-caps", "kfd", "dri", "dxg")


class Devices:
    """A machine's devices. NVIDIA's driver says which file is which GPU."""

    def __init__(self, root: Path = Path("/")) -> None:
        self._dev = root / "dev"
        self.common = [*(f"/dev/{name}" for name in _ALWAYS), *self._present(_IF_PRESENT)]
        self._cards: dict[str, str] = {}
        """Each NVIDIA GPU's file by its UUID, in the order of the bus."""
        for path in sorted(root.glob("proc/driver/nvidia/gpus/*/information")):
            with contextlib.suppress(OSError):
                said = dict(re.findall(r"(?m)^(GPU UUID|Device Minor):\s*(\S+)", path.read_text()))
                if self._present((name := f"nvidia{said.get('Device Minor')}",)):
                    self._cards[said.get("GPU UUID", name)] = name

    def of_gpus(self, ids: list[str]) -> list[str]:
        """The files for a slot's GPUs. If one's name tells nothing of its file, those of all GPUs."""
        if not ids:
            return []
        names = [self._file_of(each) for each in self.by_uuid(ids)]
        if not all(names):
            names = [*(path.name for path in self._dev.glob("nvidia[0-9]*")), *_OTHER_GPUS]
        return self._present((*names, *_WITH_ANY_NVIDIA))

    def by_uuid(self, ids: list[str]) -> list[str]:
        """The names, with a UUID for each that is a place on the bus, such as CUDA1.

        To a job, a place would be one among the GPUs that it sees.
        """
        places = {f"{word}{n}": uuid for n, uuid in enumerate(self._cards) for word in ("", "CUDA")}
        uuids = [places.get(each, each) for each in ids]
        return uuids if all(map(self._file_of, uuids)) else ids

    def _file_of(self, gpu: str) -> str:
        found = [
            name for uuid, name in self._cards.items() if gpu.startswith("GPU-") and uuid.startswith(gpu)
        ]
        return found[0] if len(found) == 1 else ""

    def _present(self, names: tuple[str, ...]) -> list[str]:
        return [f"/dev/{name}" for name in names if (self._dev / name).exists()]
