"""A self-signed certificate for the metrics, new at each start, as Kueue makes for its own."""

import os
import ssl
import subprocess
import sys
from datetime import UTC, datetime, timedelta


def server_context() -> ssl.SSLContext:
    """Another process makes the key, so that this one does not keep the library in memory."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    # The root is read-only, and `ssl` reads a key only from a file.
    with os.fdopen(os.memfd_create("key"), "rb") as pem:
        subprocess.run([sys.executable, "-P", __file__], stdout=pem, check=True, timeout=60)
        tls.load_cert_chain(f"/proc/self/fd/{pem.fileno()}")
    return tls


def _key_and_certificate() -> bytes:
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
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
