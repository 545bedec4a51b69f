"""X.509 proxies for tests."""

from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

_PEM = serialization.Encoding.PEM
_IS_PROXY = x509.UnrecognizedExtension(
    x509.ObjectIdentifier("1.3.6.1.5.5.7.1.14"), bytes.fromhex("300c300a06082b06010505071501")
)
_PERSON = "1.2.840.113549.1.9.1=ann@example.org,CN=Ann Lee,O=Lab,DC=org"


def proxy_text(expires, *, with_key=True):
    """A proxy, its key and its issuer's certificate. The issuer's ends first, at that Unix time."""
    key = ec.generate_private_key(ec.SECP256R1())

    def certificate(subject, extension, end):
        name = x509.Name.from_rfc4514_string
        times = [datetime.fromtimestamp(time, UTC) for time in (0, end)]
        builder = x509.CertificateBuilder(name(_PERSON), name(subject), key.public_key(), 7, *times)
        return builder.add_extension(extension, False).sign(key, hashes.SHA256()).public_bytes(_PEM)

    address = x509.SubjectAlternativeName([x509.RFC822Name("alt@example.org")])
    secret = key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    own = certificate(f"CN=123,{_PERSON}", _IS_PROXY, expires + 1000)
    return (own + secret * with_key + certificate(_PERSON, address, expires)).decode()
