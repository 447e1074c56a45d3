"""The floor: a bare client that already knows which pods to patch."""

import contextlib
import http.client
import json
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor

from podfinalizer.core.model import Pod
from podfinalizer.kube.api import STRATEGIC_MERGE
from podfinalizer.kueue.cluster import release_patch

CONNECTIONS = 8  # as many as podfinalizer has workers by default


class Floor:
    def __init__(self, plane):
        self.reads = None  # a path to get before each patch, as the safety read does
        self._plane = plane
        self._tls = ssl.create_default_context(cafile=plane.certificate)
        self._local = threading.local()

    def release(self, namespace, name, uid):
        if self.reads:
            self._send("GET", self.reads).read()
        body = json.dumps(release_patch(Pod(namespace, name, uid))).encode()
        self._send("PATCH", f"/api/v1/namespaces/{namespace}/pods/{name}", body).read()

    def release_all(self, namespace, uids):
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            list(pool.map(lambda name: self.release(namespace, name, uids[name]), uids))

    @contextlib.contextmanager
    def watching(self, namespace):
        """Holds a watch open and throws its bytes away, which no controller can do with less."""
        pods = f"/api/v1/namespaces/{namespace}/pods"
        version = json.load(self._send("GET", f"{pods}?limit=1"))["metadata"]["resourceVersion"]
        reply = self._send("GET", f"{pods}?watch=true&resourceVersion={version}")

        def discard():
            with contextlib.suppress(OSError, http.client.HTTPException):
                while reply.read1(1 << 18):
                    pass

        threading.Thread(target=discard, daemon=True).start()
        yield
        socket.socket.shutdown(self._local.connection.sock, socket.SHUT_RDWR)

    def _send(self, method, path, body=None):
        if not hasattr(self._local, "connection"):
            address = ("127.0.0.1", self._plane.port)
            self._local.connection = http.client.HTTPSConnection(*address, context=self._tls)
        headers = {"Authorization": f"Bearer {self._plane.token}", "Content-Type": STRATEGIC_MERGE}
        self._local.connection.request(method, path, body, headers)
        reply = self._local.connection.getresponse()
        assert reply.status == 200, reply.read()
        return reply
