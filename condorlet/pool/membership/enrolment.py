"""What makes a node a member of a shared pool: its key, its certificate and its token, in one folder."""

from pathlib import Path
from typing import NamedTuple

from condorlet.errors import CondorletError, InputError, Place
from condorlet.runtime.files import replace_file
from condorlet.runtime.rpc.security import Certified
from condorlet.runtime.security import certificates
from condorlet.runtime.security.authority import Authority
from condorlet.runtime.security.tokens import Token

_KEY, _CERTIFICATE, _TOKEN = "node.key", "node.crt", "node.token"

GENERATIONS_PER_SECOND = 100
STARTS_PER_GENERATION = 10**7
"""A name that has been freed may go to a new folder, whose incarnations must outgrow the old one's. So a
worker counts its generations on from the head's time at its enrolment."""


class Enrolment(NamedTuple):
    token: Token
    certified: Certified


def generation_at(time: float) -> int:
    return int(time * GENERATIONS_PER_SECOND)


def key_in(folder: Path) -> bytes:
    """The node's key. It is stored before the head hears of it, so a repeated enrolment gets one name."""
    if not (file := folder / _KEY).exists():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        replace_file(file, certificates.new_key(), durable=True)
    try:
        certificates.private_key(key := file.read_bytes())
    except ValueError:
        raise _damaged(folder) from None
    return key


def read_enrolment(folder: Path) -> Enrolment | None:
    if not (folder / _TOKEN).exists():
        return None
    try:
        certificates.key_in(certificate := (folder / _CERTIFICATE).read_bytes())
        certificates.private_key(key := (folder / _KEY).read_bytes())
        return Enrolment(Token.parse((folder / _TOKEN).read_text()), Certified(key, certificate))
    except (OSError, ValueError, CondorletError):
        raise _damaged(folder) from None


def write_enrolment(folder: Path, token: Token, certificate: bytes) -> None:
    replace_file(folder / _CERTIFICATE, certificate, durable=True)
    replace_file(folder / _TOKEN, f"{token.text}\n".encode(), durable=True)


def enrol_own(authority: Authority, name: str, key: bytes) -> Enrolment:
    """Enrol a node that the head itself starts."""
    token, certificate = authority.enroll(name, certificates.signing_request(key), exact=True)
    return Enrolment(token, Certified(key, certificate))


def revoke_node(authority: Authority, name: str) -> None:
    for record in authority.issued():
        if record.key and record.name == name and not record.revoked:
            authority.revoke(record.id)


def _damaged(folder: Path) -> InputError:
    return InputError(
        Place(str(folder)),
        "this node's secrets are damaged.",
        "Delete this folder, and join again with --key.",
    )
