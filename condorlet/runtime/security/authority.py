"""The head's secrets, and the giving out and checking of tokens.

ca.key, ca.crt      the pool's own certificate authority, which also signs tokens
head.key, head.crt  what the head's daemons show
address             where tokens say that the head is
tokens.json         see `token_records`
login_groups        the Unix groups whose members may log in, one on a line
join.key            a token that enrolls nodes
"""

import base64
import contextlib
import functools
import itertools
import math
import re
import secrets
import socket
import ssl
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import jwt

from condorlet.errors import CondorletError, InputError, Place
from condorlet.runtime.clock import wall_time
from condorlet.runtime.files import replace_file
from condorlet.runtime.roles import is_node
from condorlet.runtime.rpc.callers import Caller, Level
from condorlet.runtime.rpc.errors import Denied
from condorlet.runtime.rpc.security import HEAD_NAME, NODE_NAME, Certified
from condorlet.runtime.security import certificates
from condorlet.runtime.security.token_records import IssuedToken, TokenRecords
from condorlet.runtime.security.tokens import Token, same_identity, scope_of
from condorlet.runtime.security.unix_accounts import NoPerson, Person, person_named

ALGORITHM = "ES256"
JOIN_KEY = "join.key"

_PERSON = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}(@[A-Za-z0-9_.-]{1,100})?")
_NODE = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")
_MEMBERSHIP_LASTS = 5
"""For how many seconds a look-up of someone's groups is believed."""
_LONGEST_LIFE = 100 * 365 * 86400


class Authority:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._records_file = TokenRecords(folder / "tokens.json")
        try:
            self.certificate = (folder / "ca.crt").read_bytes()
            self._signer = certificates.private_key((folder / "ca.key").read_bytes())
            self._public = certificates.key_in(self.certificate)
        except (OSError, ValueError) as error:
            raise InputError(
                Place(str(folder)),
                f"the pool's certificate authority cannot be read: {error}",
                "Restore this folder, or delete it, give out new tokens and join the workers again.",
            ) from None
        self._id_in = functools.lru_cache(4096)(self._signed_id)
        self._is_member = functools.lru_cache(4096)(self._look_up_member)

    @classmethod
    def create(cls, folder: Path, address: str) -> Self:
        """Make whatever is missing, for a head at that host:port. Call it before the daemons start."""
        folder.mkdir(mode=0o700, exist_ok=True)
        if not (folder / "ca.crt").exists():
            replace_file(folder / "ca.key", key := certificates.new_key(), durable=True)
            replace_file(folder / "ca.crt", certificates.new_authority(key), durable=True)
        authority = cls(folder)
        replace_file(folder / "address", address.encode(), durable=True)
        authority._certify_head(address.rpartition(":")[0].strip("[]"))
        authority._keep_join_key(address)
        return authority

    def head(self) -> Certified:
        return Certified((self._folder / "head.key").read_bytes(), (self._folder / "head.crt").read_bytes())

    def issue(self, name: str, levels: Level, lifetime: float | None = None) -> Token:
        _check_identity(name)
        if lifetime is not None and not 0 < lifetime <= _LONGEST_LIFE:
            raise CondorletError("A token's lifetime must be more than 0 seconds, and at most 100 years.")
        now = wall_time()
        expires = None if lifetime is None else math.ceil(now + lifetime)
        record = IssuedToken(secrets.token_hex(8), name, levels, int(now), expires)
        with self._records_file.changing() as records:
            _check_distinct(name, records.values())
            records[record.id] = record
        return self._token(record)

    def set_login_groups(self, groups: list[str]) -> None:
        if groups != self._login_groups():
            replace_file(self._folder / "login_groups", "\n".join(groups).encode(), durable=True)

    def issue_to_member(self, person: Person, domain: str) -> Token:
        """The token of someone who has logged in by their Unix account. `domain` is the head's UID_DOMAIN."""
        if not person.is_in(groups := self._login_groups()):
            raise CondorletError(
                f"{person.name} is not in the Unix group {' or '.join(groups)}.\n"
                "  Ask the pool's administrator to add you, or for a token."
            )
        _check_identity(person.name)
        with self._records_file.changing() as records:
            issued = (each for each in records.values() if not (each.uid and each.name == person.name))
            _check_distinct(f"{person.name}@{domain}", issued)
            own = (each for each in records.values() if (each.name, each.uid) == (person.name, person.uid))
            if (record := next((each for each in own if not each.revoked), None)) is None:
                levels, now = Level.READ | Level.WRITE, int(wall_time())
                record = IssuedToken(secrets.token_hex(8), person.name, levels, now, None, uid=person.uid)
                records[record.id] = record
        return self._token(record)

    def enroll(self, name: str, signing_request: bytes, *, exact: bool) -> tuple[Token, bytes]:
        """A node's token and certificate. Its name is its key's until the token is revoked."""
        if not _NODE.fullmatch(name) or not is_node(name.lower()):
            raise CondorletError(f'{name!r} cannot be a node\'s name: use letters, digits, "_", "." and "-".')
        key = certificates.proven_key(signing_request)
        mark = certificates.fingerprint(key)
        with self._records_file.changing() as records:
            nodes = [each for each in records.values() if each.key and not each.revoked]
            record = next((each for each in nodes if each.key == mark), None)
            if record is None:
                granted = _free_name(name, (each.name for each in nodes), exact)
                record = IssuedToken(
                    secrets.token_hex(8), granted, Level.NODE, int(wall_time()), None, key=mark
                )
                records[record.id] = record
        return self._token(record), certificates.certify(self.certificate, self._signer, key, [NODE_NAME])

    def revoke(self, id: str) -> None:
        with self._records_file.changing() as records:
            if id not in records:
                raise CondorletError(f"The pool has given out no token with the id {id!r}.")
            records[id] = records[id]._replace(revoked=True)

    def issued(self) -> list[IssuedToken]:
        return list(self._records_file.records().values())

    def verify(self, text: str) -> Caller:
        """Whose token this is. Raises Denied."""
        if not text:
            raise Denied("this call needs a token")
        if (record := self._records_file.records().get(self._id_in(text))) is None:
            raise Denied("this pool has no record of that token")
        if record.revoked:
            raise Denied(f"the token of {record.name} has been revoked")
        if record.expires is not None and wall_time() >= record.expires:
            raise Denied(f"the token of {record.name} has expired")
        if record.uid and not self._is_member(record.name, record.uid, wall_time() // _MEMBERSHIP_LASTS):
            raise Denied(f"{record.name} is no longer in a Unix group whose members may log in")
        name, _, domain = record.name.partition("@")
        return Caller(name, record.levels, domain)

    def token_for_node(self, address: str) -> str:
        """The token that the head shows to the node at an address. It is good nowhere else."""
        return jwt.encode({"aud": address}, self._signer, ALGORITHM)

    def _login_groups(self) -> list[str]:
        try:
            return (self._folder / "login_groups").read_text().split()
        except FileNotFoundError:
            return []

    def _look_up_member(self, name: str, uid: int, _period: float) -> bool:
        try:
            person = person_named(name)
        except NoPerson:
            return False
        return person.uid == uid and person.is_in(self._login_groups())

    def _signed_id(self, text: str) -> str:
        """The id of a token that we signed. Its record, not the token, says what it allows and how long."""
        try:
            options: Any = {"verify_exp": False, "verify_iat": False, "require": ["jti"]}
            return str(jwt.decode(text, self._public, [ALGORITHM], options)["jti"])
        except (jwt.InvalidTokenError, UnicodeError):
            raise Denied("that is not a token of this pool") from None

    def _token(self, record: IssuedToken) -> Token:
        claims: dict[str, object] = {
            "iss": (self._folder / "address").read_text(),
            "sub": record.name,
            "scope": scope_of(record.levels),
            "jti": record.id,
            "iat": record.issued,
        }
        if record.expires is not None:
            claims["exp"] = record.expires
        chain = [base64.b64encode(ssl.PEM_cert_to_DER_cert(self.certificate.decode())).decode()]
        return Token.parse(jwt.encode(claims, self._signer, ALGORITHM, {"x5c": chain}))

    def _certify_head(self, host: str) -> None:
        """Make the head's certificate. Its names after the first are for browsers and Prometheus."""
        names = [HEAD_NAME, host, "localhost", "127.0.0.1", "::1"]
        with contextlib.suppress(UnicodeError):
            names.append(socket.gethostname().encode("idna").decode() or host)
        key = certificates.new_key()
        public = certificates.private_key(key).public_key()
        replace_file(self._folder / "head.key", key)
        replace_file(
            self._folder / "head.crt", certificates.certify(self.certificate, self._signer, public, names)
        )

    def _keep_join_key(self, address: str) -> None:
        """Write the join key, anew if the last was revoked or deleted. Copies of a good one stay good."""
        file = self._folder / JOIN_KEY
        try:
            present = Token.parse(file.read_text())
            self.verify(present.text)
        except (OSError, UnicodeError, CondorletError):
            token = self.issue("join", Level.JOIN)
        else:
            token = (
                present if present.head == address else self._token(self._records_file.records()[present.id])
            )
        replace_file(file, f"{token.text}\n".encode(), durable=True)


def _check_identity(name: str) -> None:
    if not _PERSON.fullmatch(name):
        raise CondorletError(f'{name!r} cannot be an identity: use letters, digits, "_", "." and "-".')


def _check_distinct(name: str, records: Iterable[IssuedToken]) -> None:
    """Refuse a name that would share another person's Owner, which has no domain and no case."""
    user = name.partition("@")[0].lower()
    for each in records:
        is_alike = not (each.revoked or each.key) and each.name.partition("@")[0].lower() == user
        # Nobody chose a member's name, so it does not stand for that name in every domain.
        if is_alike and not (name == each.name if each.uid else same_identity(name, each.name)):
            raise CondorletError(
                f"{name} could not be told from {each.name}, who has a token: a job's Owner has no domain, "
                "and names are compared without case.\n"
                f"  If they are one person, write {each.name}. Otherwise choose another name."
            )


def _free_name(wanted: str, taken: Iterable[str], exact: bool) -> str:
    """A node name that is not taken. ClassAds and the config compare names without case."""
    used = {name.lower() for name in taken}
    if exact and wanted.lower() in used:
        raise CondorletError(
            f"Another machine has joined as {wanted}.\n"
            "  Choose another name, or have the pool's administrator revoke that node's token."
        )
    names = itertools.chain([wanted], (f"{wanted}-{number}" for number in itertools.count(2)))
    return next(name for name in names if name.lower() not in used)
