"""Makes keys and certificates. Everything goes in and out as PEM."""

import datetime
import hashlib
import ipaddress
import secrets
from collections.abc import Iterable

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from condorlet.errors import CondorletError
from condorlet.runtime.clock import wall_time
from condorlet.runtime.rpc.security import NODE_NAME

_PEM = serialization.Encoding.PEM
_CLOCK_SLACK = datetime.timedelta(days=2)
_LIFE = datetime.timedelta(days=30 * 365)
"""Access ends by revoking a token. A certificate that ran out would only stop a pool that nobody tends."""


def new_key() -> bytes:
    key = ec.generate_private_key(ec.SECP256R1())
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())


def private_key(pem: bytes) -> ec.EllipticCurvePrivateKey:
    """The private key in this PEM text. Raises ValueError."""
    if not isinstance(key := serialization.load_pem_private_key(pem, None), ec.EllipticCurvePrivateKey):
        raise ValueError("not an elliptic-curve key")
    return key


def key_in(certificate: bytes) -> ec.EllipticCurvePublicKey:
    """The public key in a certificate. Raises ValueError."""
    return _elliptic(x509.load_pem_x509_certificate(certificate).public_key())


def signing_request(key: bytes) -> bytes:
    """What a node sends to be enrolled: its public key, with proof that it has the private one."""
    request = x509.CertificateSigningRequestBuilder().subject_name(_name(NODE_NAME))
    return request.sign(private_key(key), hashes.SHA256()).public_bytes(_PEM)


def proven_key(request: bytes) -> ec.EllipticCurvePublicKey:
    try:
        if (parsed := x509.load_pem_x509_csr(request)).is_signature_valid:
            return _elliptic(parsed.public_key())
    except ValueError:
        pass
    raise CondorletError("That is not a valid signing request.")


def fingerprint(key: ec.EllipticCurvePublicKey) -> str:
    point = key.public_bytes(serialization.Encoding.X962, serialization.PublicFormat.CompressedPoint)
    return hashlib.sha256(point).hexdigest()


def new_authority(key: bytes) -> bytes:
    """A self-signed CA certificate. It is kept small, since every token carries it."""
    signer, name = private_key(key), _name(f"condorlet {secrets.token_hex(4)}")
    signs_only = x509.KeyUsage(True, False, False, False, False, True, False, False, False)
    return (
        _builder(name, name, signer.public_key())
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(signs_only, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(signer.public_key()), critical=False)
        .sign(signer, hashes.SHA256())
        .public_bytes(_PEM)
    )


def certify(
    authority: bytes, signer: ec.EllipticCurvePrivateKey, key: ec.EllipticCurvePublicKey, names: list[str]
) -> bytes:
    """A server's certificate, for these host names and addresses."""
    issuer = x509.load_pem_x509_certificate(authority).subject
    return (
        _builder(_name(names[0]), issuer, key)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.SubjectAlternativeName(_alternatives(names)), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False
        )
        .sign(signer, hashes.SHA256())
        .public_bytes(_PEM)
    )


def _builder(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePublicKey
) -> x509.CertificateBuilder:
    now = datetime.datetime.fromtimestamp(wall_time(), datetime.UTC)
    return x509.CertificateBuilder(
        issuer, subject, key, 1 + secrets.randbits(63), now - _CLOCK_SLACK, now + _LIFE
    )


def _alternatives(names: Iterable[str]) -> Iterable[x509.GeneralName]:
    for name in dict.fromkeys(names):
        try:
            yield x509.IPAddress(ipaddress.ip_address(name))
        except ValueError:
            yield x509.DNSName(name.encode("idna").decode())


def _name(common: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common)])


def _elliptic(key: object) -> ec.EllipticCurvePublicKey:
    if not isinstance(key, ec.EllipticCurvePublicKey):
        raise ValueError("not an elliptic-curve key")
    return key
