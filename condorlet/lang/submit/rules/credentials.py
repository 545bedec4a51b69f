"""The rule for a job's X.509 proxy: where it is, and what its certificates say of it."""

import os
from typing import TYPE_CHECKING

from condorlet.lang.submit.ad_builder import AdBuilder
from condorlet.lang.submit.settings import Setting

if TYPE_CHECKING:
    from cryptography import x509

FROM_THE_PROXY = [f"x509userproxy{part}" for part in ("subject", "email", "voname", "firstfqan", "fqan")]
"""The attributes, in lower case, that no submit file may set."""

_PROXY_EXTENSION = "1.3.6.1.5.5.7.1.14"
_SHORT_NAMES = {
    "1.2.840.113549.1.9.1": "emailAddress",
    "2.5.4.4": "SN",
    "2.5.4.5": "serialNumber",
    "2.5.4.9": "street",
    "2.5.4.17": "postalCode",
    "2.5.4.42": "GN",
}
"""OpenSSL's names for the parts of a subject, where RFC 4514 has none or another."""
_LONGEST_PROXY = 1 << 20
_FIX = "Make a new one, as with voms-proxy-init."


def proxy(job: AdBuilder) -> None:
    """A proxy that a command names must be good. As in HTCondor, that of a `+x509userproxy` need not be."""
    setting = job.setting("x509userproxy")
    path = setting.text if setting else ""
    if not setting and job.flag("use_x509userproxy", False):
        setting = job.setting("use_x509userproxy")
        path = job.submission.environ.get("X509_USER_PROXY") or f"/tmp/x509up_u{os.geteuid()}"
    if setting:
        job.set("x509userproxy", path := os.path.join(job.string("Iwd"), path), setting)
    if forced := job.string("x509userproxy"):
        path = os.path.join(job.string("Iwd"), forced)
    if not path:
        return
    chain, cause = _read_chain(path), setting or job.cause("x509userproxy")
    expiry = min((int(each.not_valid_after_utc.timestamp()) for each in chain), default=0)
    submission = job.submission
    if setting and submission.check_files and not (submission.scripted or submission.checked):
        if not chain:
            raise setting.error(
                f"unable to read proxy file {path}", "It must hold a certificate and its key."
            )
        if expiry < submission.now:
            raise setting.error(f"proxy has expired: {path}", _FIX)
        if expiry < submission.now + job.config.integer("CRED_MIN_TIME_LEFT"):
            raise setting.error(f"proxy lifetime too short: {path}", _FIX)
    if chain:
        job.imply("x509UserProxyExpiration", expiry, cause)
        for attribute, value in _identity(chain).items():
            job.imply(attribute, value, cause)


def ignore_forced(job: AdBuilder, setting: Setting) -> None:
    job.warn(setting, f"{setting.name} is ignored, as in HTCondor: only the job's proxy gives it.")


def _read_chain(path: str) -> "list[x509.Certificate]":
    """The file's certificates, the proxy's own first. None at all unless it has a key too."""
    from cryptography import x509

    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            text = file.read(_LONGEST_PROXY) or b""
        return x509.load_pem_x509_certificates(text) if b"PRIVATE KEY-----" in text else []
    except (OSError, ValueError, x509.InvalidVersion):
        return []


def _identity(chain: "list[x509.Certificate]") -> dict[str, str]:
    """Whom the proxy stands for: the first subject that is no proxy's, and an issuer's e-mail address."""
    from cryptography import x509

    found: dict[str, str] = {}
    for index, certificate in enumerate(chain):
        try:
            extensions = {each.oid.dotted_string: each.value for each in certificate.extensions}
            if _PROXY_EXTENSION not in extensions:
                found.setdefault("x509userproxysubject", "".join(map(_spelt, certificate.subject)))
        except (ValueError, x509.DuplicateExtension, x509.UnsupportedGeneralNameType):
            continue
        for value in extensions.values() if index else ():
            if isinstance(value, x509.SubjectAlternativeName):
                for address in value.get_values_for_type(x509.RFC822Name):
                    found.setdefault("x509UserProxyEmail", address)
    return found


def _spelt(part: "x509.NameAttribute[str | bytes]") -> str:
    """One part of a subject, as OpenSSL prints it on one line."""
    data = part.value.encode() if isinstance(part.value, str) else part.value
    text = "".join(chr(byte) if 0x20 <= byte < 0x7F else f"\\x{byte:02X}" for byte in data)
    return f"/{_SHORT_NAMES.get(part.oid.dotted_string, part.rfc4514_attribute_name)}={text}"
