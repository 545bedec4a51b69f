"""The lines that make SPOOL, SCHEDD_LOG, BIN and their kin name the places that a pool really uses."""

import os
from collections.abc import Mapping
from pathlib import Path

from condorlet.client.folder import PoolFolder, local_dir
from condorlet.client.folder.launchers import common_folder
from condorlet.client.folder.manifest import LOCAL, WORKER, Manifest
from condorlet.lang.config import Config
from condorlet.lang.macros import escaped

SOURCE = "<condorlet>"
"""Where `condor_config_val -verbose` says that they are set, if no file has them."""
ROOTS_EXECUTE = "/var/tmp"
"""The default of EXECUTE for root's nodes in a shared pool."""

ADDRESS_FILES = {
    "COLLECTOR": "$(LOG)/.collector_address",
    "SCHEDD": "$(LOG)/.schedd_address",
    "STARTD": "$(LOG)/.startd_address",
}
"""The default of each WORD_ADDRESS_FILE, which a pool of `condor_master` writes."""


def default_knobs(commands: Path, manifest: Manifest | None = None) -> dict[str, str]:
    """Those that a configuration may set for itself, as it may keep programs of its own there."""
    knobs = {"RELEASE_DIR": as_value(commands.parent)}
    knobs |= dict.fromkeys(("BIN", "SBIN", "LIBEXEC"), as_value(commands))
    if manifest and manifest.is_of_master:
        knobs |= {f"{word}_ADDRESS_FILE": value for word, value in ADDRESS_FILES.items()}
    if manifest and _honours_execute(manifest):
        knobs["EXECUTE"] = ROOTS_EXECUTE
    return knobs


def _honours_execute(manifest: Manifest) -> bool:
    """Root's nodes in a shared pool do, since their jobs' accounts cannot enter the pool's folder."""
    return manifest.role != LOCAL and os.geteuid() == 0


def fixed_knobs(folder: PoolFolder, manifest: Manifest) -> dict[str, str]:
    """Those that hold whatever a configuration says."""

    def log_of(daemon: str) -> str:
        return f"$(LOG)/{folder.log_of(daemon).name}"

    daemons = manifest.daemons
    knobs = {"DAEMON_LIST": " ".join(["MASTER", *daemons]), "MASTER_LOG": log_of("supervisor")}
    if not manifest.is_of_master:
        knobs |= {
            "LOCAL_DIR": as_value(folder.path),
            "LOG": "$(LOCAL_DIR)/log",
            "LIBEXEC": as_value(folder.bin),
        }
    if manifest.role != WORKER:
        queue = as_value(folder.state_of("schedd") / "queue.sqlite")
        # No file has the queue as text. A program that read lines from the database would wait for ever.
        knobs |= {"SPOOL": as_value(folder.spool), "HISTORY": queue, "JOB_QUEUE_LOG": ""}
        knobs["SHADOW_LOG"] = log_of("schedd")
    knobs |= {f"{word}_LOG": log_of(name) for word, name in daemons.items()}
    for node in manifest.node_names[:1]:
        knobs["STARTER_LOG"] = log_of(node)
    knobs |= {f"{node}.STARTD_LOG": log_of(node) for node in manifest.node_names[1:]}
    if not (_honours_execute(manifest) or manifest.ray_address):
        for number, node in enumerate(manifest.node_names):
            knobs[f"{node}.EXECUTE" if number else "EXECUTE"] = as_value(folder.state_of(node) / "execute")
    return knobs


def with_true_paths(config: Config) -> Config:
    """A configuration that no pool or login has generated, with the paths of its `condor_master` pool."""
    folder = local_dir.folder_under(config)
    daemons = local_dir.listed_daemons(config)[0] if folder else {}
    manifest = local_dir.manifest_for(daemons) if daemons else None
    commands = folder.bin if folder and folder.bin.exists() else common_folder()
    knobs = {
        name: value
        for name, value in default_knobs(commands, manifest).items()
        if config.place(name) is None and commands.exists()
    }
    if folder and manifest:
        knobs |= fixed_knobs(folder, manifest)
    return config.followed_by(lines(knobs), SOURCE) if knobs else config


def lines(knobs: Mapping[str, str]) -> str:
    return "".join(f"{name} = {value}\n" for name, value in knobs.items())


def as_value(path: str | Path) -> str:
    """A path as a knob's value, in which a last space would be lost and a last backslash join lines."""
    return escaped(str(path)) + "/." * str(path).endswith((" ", "\t", "\\"))
