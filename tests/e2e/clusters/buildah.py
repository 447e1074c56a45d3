"""Builds images with no daemon and no registry. Their base images are stand-ins, made here."""

import os
import ssl
import tempfile
from pathlib import Path

from podfinalizer.sandbox import binaries
from podfinalizer.sandbox.objects import IMAGE as BUSYBOX
from tests.e2e.clusters import debian
from tests.support.shipped import PYTHON_IMAGE, execute, image_python

_BUSYBOX = """
FROM scratch
COPY --from=shell . /
RUN ["/bin/busybox", "--install", "-s", "/bin"]
RUN mkdir -m 1777 /tmp
ENV PATH=/usr/local/bin:/bin
CMD ["sleep", "inf"]
"""
# The machine's certificates, since pip must trust whatever serves it packages.
_PYTHON = f"""
FROM {BUSYBOX}
COPY --from=libc . /
COPY --from=python . /usr/local
COPY certificates.pem /etc/ssl/certs/ca-certificates.crt
RUN printf '#!/bin/sh\\nexec python -m pip "$@"\\n' > /usr/local/bin/pip \\
 && printf '[global]\\ncert = /etc/ssl/certs/ca-certificates.crt\\n' > /etc/pip.conf
"""


def buildah(*args):
    programs, store = binaries.fetch("buildah"), binaries.CACHE / "images"
    # Namespaces of its own, so that no mount or process outlives an interrupted build.
    alone = ("unshare", "--mount", "--pid", "--kill-child", "--mount-proc")
    storage = ("--root", store, "--runroot", store / "run", "--storage-driver=overlay")
    policy = f"--signature-policy={programs.parent / 'etc/containers/policy.json'}"
    # It insists on a network helper, though these builds make no network.
    helper = debian.unpacked("netavark") / "usr/lib/podman"
    variables = os.environ | {"CONTAINERS_HELPER_BINARY_DIR": str(helper)}
    command = (programs / "buildah", *storage, args[0], policy, *args[1:])
    return execute(*alone, *command, env=variables)


def build(name, context, *flags):
    offline = ("--pull=never", "--isolation=chroot", "--network=host")
    # Its default limits can be above those that this process has.
    limits = ("--ulimit=nofile=1024:1024", "--ulimit=nproc=4096:4096")
    buildah("build", *offline, *limits, "--layers", "--force-rm", f"--tag={name}", *flags, context)


def save(name, archive):
    archive.unlink(missing_ok=True)
    buildah("push", name, f"docker-archive:{archive}:{name}")


def build_bases():
    parts = {
        "shell": debian.unpacked("busybox-static"),
        "libc": debian.unpacked("libc6", "libgcc-s1"),
        "python": image_python().parent,
    }
    flags = [f"--build-context={name}={directory}" for name, directory in parts.items()]
    with tempfile.TemporaryDirectory() as directory:
        context = Path(directory)
        trusted = ssl.create_default_context().get_ca_certs(binary_form=True)
        (context / "certificates.pem").write_text("".join(map(ssl.DER_cert_to_PEM_cert, trusted)))
        for name, recipe in {BUSYBOX: _BUSYBOX, PYTHON_IMAGE: _PYTHON}.items():
            (context / "Dockerfile").write_text(recipe)
            build(name, context, *flags)
