"""A self-signed certificate for the metrics, new at each start, as Kueue makes for its own."""

import contextlib
import os
import ssl
import subprocess
import sys
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta


def server_context() -> ssl.SSLContext:
    """Make a certificate. Another process does that, so that this one never loads the library."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    pem = subprocess.check_output([sys.executable, "-P", __file__], timeout=60)
    with _as_a_file(pem) as certificate, _as_a_file(pem) as key:
        tls.load_cert_chain(certificate, key)
    return tls


@contextlib.contextmanager
def _as_a_file(content: bytes) -> Iterator[str]:
    """Yield the path of a pipe, since `ssl` takes a key only from a file and we may write none."""
    reading, writing = os.pipe()
    os.write(writing, content)
    os.close(writing)
    try:
        yield f"/dev/fd/{reading}"
    finally:
        os.close(reading)


def _key_and_certificate() -> bytes:
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    key = ec.generate_private_key(ec.SECP256R1())
    now = datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=podfinalizer")
    certificate = (
        x509.CertificateBuilder(issuer_name=name, subject_name=name, public_key=key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=3650))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return secret + certificate.public_bytes(Encoding.PEM)


if __name__ == "__main__":
    sys.stdout.buffer.write(_key_and_certificate())
