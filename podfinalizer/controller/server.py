"""Serves /healthz, /readyz and /metrics, at a bounded cost whatever its clients do."""

import contextlib
import socket
import sys
import threading
import time
from http import HTTPStatus
from socketserver import BaseRequestHandler, ThreadingTCPServer
from typing import Any

import structlog
from prometheus_client import generate_latest

from podfinalizer.controller import metrics
from podfinalizer.controller.gauges import Gauges
from podfinalizer.controller.manager import Controller
from podfinalizer.kube.errors import log_failure
from podfinalizer.kube.workqueue import backoff

DEADLINE = 10.0  # for a request and its answer; Prometheus gives up then too
_MOST_CONNECTIONS = 16
_MOST_SCRAPES = 4
_LONGEST_REQUEST = 16 << 10

log = structlog.get_logger()


def serve(host: str, port: int, controller: Controller) -> None:
    """Listens in the background. A port that is taken is tried again, and stops no release."""
    metrics.REGISTRY.register(Gauges(controller))

    def listen() -> None:
        failures = 0
        while True:
            try:
                server = _Server(host, port, controller)
            except OSError as error:
                cure = "free the port or change --listen; releases go on meanwhile"
                log.warning("cannot listen", host=host, port=port, cause=str(error), cure=cure)
                time.sleep(backoff(failures := failures + 1))
                continue
            with server:
                log.info("listening", host=host, port=server.socket.getsockname()[1])
                server.serve_forever(poll_interval=1)

    controller.threads.spawn("http", listen)


class _Handler(BaseRequestHandler):
    """Not http.server's, which buffers megabytes of headers for each client."""

    server: "_Server"

    def handle(self) -> None:
        head = b""
        while b"\n\n" not in head.replace(b"\r", b"") and len(head) < _LONGEST_REQUEST:
            if not (more := self.request.recv(4096)):
                return
            head += more
        method, target, *_ = [*head.split(maxsplit=2), b"", b""]
        code, body = 405, b"only GET is served\n"
        if method == b"GET":
            code, body = self.server.answer(target.partition(b"?")[0])
        lines = (
            f"HTTP/1.0 {code} {HTTPStatus(code).phrase}",
            "Content-Type: text/plain; version=0.0.4; charset=utf-8",
            f"Content-Length: {len(body)}",
        )
        self.request.sendall("\r\n".join([*lines, "", ""]).encode() + body)


class _Server(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, host: str, port: int, controller: Controller) -> None:
        both = not host and socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, dualstack_ipv6=both)
        super().__init__((host, port), _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket = listener
        self._controller = controller
        self._deadlines: dict[socket.socket, float] = {}  # the oldest first
        self._scrapes = threading.BoundedSemaphore(_MOST_SCRAPES)
        self._scraping = threading.Lock()  # each walks the whole cache, which takes memory

    def answer(self, route: bytes) -> tuple[int, bytes]:
        match route:
            case b"/healthz":
                return (500, b"stalled\n") if self._controller.stalled else (200, b"ok\n")
            case b"/readyz":
                synced = self._controller.cache.synced
                return (200, b"ok\n") if synced else (503, b"caches not in sync\n")
            case b"/metrics":
                return self._scrape()
        return 404, b"try /healthz, /readyz or /metrics\n"

    def process_request(self, request: Any, client_address: Any) -> None:
        self._deadlines[request] = time.monotonic() + DEADLINE
        super().process_request(request, client_address)

    def shutdown_request(self, request: Any) -> None:
        self._deadlines.pop(request, None)
        super().shutdown_request(request)

    def service_actions(self) -> None:
        """After each accept. The oldest client makes room, so that a probe always gets in."""
        clients = list(self._deadlines.copy().items())
        for place, (client, deadline) in enumerate(reversed(clients)):
            if place >= _MOST_CONNECTIONS or deadline < time.monotonic():
                with contextlib.suppress(OSError):
                    client.shutdown(socket.SHUT_RDWR)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(error := sys.exception(), OSError):  # a client that hung up
            log_failure("cannot answer a request", error)

    def _scrape(self) -> tuple[int, bytes]:
        if not self._scrapes.acquire(blocking=False):
            return 503, b"too many scrapes at once\n"
        try:
            with self._scraping:
                return 200, generate_latest(metrics.REGISTRY)
        finally:
            self._scrapes.release()
