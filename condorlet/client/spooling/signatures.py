"""Proof that the paths in a job's ad are those that this account named when it submitted the job.

The ad comes back from the head, which could have written anything in it. So a submit signs the paths with a
key that never leaves this machine, and output is written only to paths that bear the signature.
"""

import contextlib
import hmac
import os
import secrets
from pathlib import Path

from condorlet.classad import ClassAd

ATTRIBUTE = "SpoolSeal"
SIGNED = (
    *("ClusterId", "Iwd", "Out", "Err", "TransferOut", "TransferErr", "UserLog", "DAGManNodesLog"),
    *("OutputDestination", "TransferOutput", "TransferOutputRemaps", "PreserveRelativePaths"),
    *("OutputDirectory", "FailureFiles", "ManifestDir", "ManifestDesired"),
)
"""The attributes that decide where a job's output and events are written."""

_PLAIN = (str, bool, int, float)
_KEY_BYTES = 32


def signed_values(job: ClassAd) -> dict[str, str | float]:
    """The signed attributes' present values, with no expression left that could change."""
    names = (*SIGNED, "ProcId") if "ManifestDesired" in job else SIGNED  # which is in the manifest's name
    return {name: value for name in names if isinstance(value := job.evaluate(name), _PLAIN)}


def sign(key: bytes, job: ClassAd) -> str:
    return hmac.digest(key, ascii(signed_values(job)).encode(), "sha256")[:16].hex()


def is_signed(key: bytes | None, job: ClassAd) -> bool:
    return key is not None and hmac.compare_digest(ascii(sign(key, job)), ascii(job.get(ATTRIBUTE)))


def key_file() -> Path:
    import platformdirs

    return platformdirs.user_state_path("condorlet") / "spool.key"


def read_key() -> bytes | None:
    try:
        key = key_file().read_bytes()
    except OSError:
        return None
    return key if len(key) == _KEY_BYTES else None


def make_key() -> bytes:
    """The account's key, made if it has none. Raises OSError."""
    if key := read_key():
        return key
    file = key_file()
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = file.with_name(f".{file.name}.{secrets.token_hex(8)}")
    try:
        with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as stream:
            stream.write(secrets.token_bytes(_KEY_BYTES))
            stream.flush()
            os.fsync(stream.fileno())
        with contextlib.suppress(FileExistsError):  # Another submit has just made one.
            os.link(draft, file)
    finally:
        draft.unlink(missing_ok=True)
    if key := read_key():
        return key
    raise OSError(0, "it holds no key; delete it")
