"""`skip_if_dataflow`: whether a job's output is newer than all that it is made from."""

import os

from condorlet.classad import ClassAd


def is_up_to_date(job: ClassAd) -> bool:
    """As in HTCondor, remaps are not followed, and a missing file in transfer_input_files is passed over."""
    folder = job.string("Iwd")

    def changed(name: str) -> int | None:
        try:
            return os.stat(os.path.join(folder, name)).st_mtime_ns
        except (OSError, ValueError):
            return None

    def listed(attribute: str) -> list[str]:
        return [name for entry in job.string(attribute).split(",") if (name := entry.strip())]

    needed = [changed(name) for name in (job.string("Cmd"), job.string("In")) if name not in ("", os.devnull)]
    outputs = [changed(name) for name in listed("TransferOutput")]
    if not outputs or None in needed or None in outputs:
        return False
    inputs = [*needed, *map(changed, listed("TransferInput"))]
    return min(filter(None, outputs), default=0) > max(filter(None, inputs), default=0)
