"""Serves /healthz, /readyz and /metrics, at a bounded cost whatever its clients do."""

import contextlib
import io
import socket
import sys
import threading
import time
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, NamedTuple

import structlog
from msgspec import Struct
from prometheus_client import generate_latest
from tenacity import RetryCallState

from podfinalizer.kube.errors import log_failure
from podfinalizer.kube.retry_policies import until_set
from podfinalizer.monitoring import certificate, metrics
from podfinalizer.monitoring.access import ALLOWED, Access
from podfinalizer.monitoring.threads import Threads

DEADLINE = 10.0  # for a request and its answer; Prometheus gives up then too
_MOST_CONNECTIONS = 16
_MOST_SCRAPES = 4
_LONGEST_REQUEST = 16 << 10

log = structlog.get_logger()


class Health(NamedTuple):
    is_healthy: bool
    text: str


class Routes(Struct, frozen=True):
    health: Callable[[], Health]
    ready: Callable[[], bool]
    access: Access | None = None  # with it, all routes are over TLS, and /metrics needs a token


def serve(host: str, port: int, routes: Routes, threads: Threads) -> None:
    """Listen in the background. A port that is taken is tried again, and stops no release."""

    def report(state: RetryCallState) -> None:
        cause = str(state.outcome and state.outcome.exception())
        cure = "free the port or change --listen; releases go on meanwhile"
        log.warning("cannot listen", host=host, port=port, cause=cause, cure=cure)

    def listen() -> None:
        retrying = until_set(threads.stopping).copy(before_sleep=report)
        if server := retrying(_Server, host, port, routes):
            with server:
                _, bound_port, *_ = server.socket.getsockname()
                log.info("listening", host=host, port=bound_port)
                server.serve_forever(poll_interval=1)

    threads.spawn("http", listen)


class _Limited(io.BufferedReader):
    """Bounds a request. http.server would take megabytes of headers from each client."""

    left = _LONGEST_REQUEST

    def readline(self, size: int | None = -1) -> bytes:
        line = super().readline(self.left)
        self.left -= len(line)
        return line


class _Handler(BaseHTTPRequestHandler):
    server: "_Server"
    rbufsize = 0

    def handle(self) -> None:
        self.rfile = _Limited(self.rfile)
        super().handle()

    def do_GET(self) -> None:
        route, _, _ = self.path.partition("?")
        code, body = self.server.answer(route, self.headers.get("Authorization", ""))
        self.send_response_only(code)
        self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


class _Server(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, host: str, port: int, routes: Routes) -> None:
        both = not host and socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, dualstack_ipv6=both)
        if routes.access:  # each client's own thread shakes hands, under its deadline
            tls = certificate.server_context()
            listener = tls.wrap_socket(listener, server_side=True, do_handshake_on_connect=False)
        super().__init__((host, port), _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket = listener
        self._routes = routes
        self._deadlines: dict[socket.socket, float] = {}  # the oldest first
        self._scrapes = threading.BoundedSemaphore(_MOST_SCRAPES)

    def answer(self, route: str, authorization: str) -> tuple[int, bytes]:
        match route:
            case "/healthz":
                health = self._routes.health()
                return 200 if health.is_healthy else 500, f"{health.text}\n".encode()
            case "/readyz":
                synced = self._routes.ready()
                return (200, b"ok\n") if synced else (503, b"caches not in sync\n")
            case "/metrics":
                access = self._routes.access
                code = access.status(authorization) if access else ALLOWED
                if code != ALLOWED:
                    how = "a scrape needs a bearer token that may get the URL /metrics"
                    return code, f"{HTTPStatus(code).phrase}: {how}\n".encode()
                return self._scrape()
        return 404, b"try /healthz, /readyz or /metrics\n"

    def process_request(self, request: Any, client_address: Any) -> None:
        self._deadlines[request] = time.monotonic() + DEADLINE
        super().process_request(request, client_address)

    def shutdown_request(self, request: Any) -> None:
        self._deadlines.pop(request, None)
        super().shutdown_request(request)

    def service_actions(self) -> None:
        """Cut off late clients after each accept, and the oldest ones so that a probe gets in."""
        clients = list(self._deadlines.copy().items())
        for place, (client, deadline) in enumerate(reversed(clients)):
            if place >= _MOST_CONNECTIONS or deadline < time.monotonic():
                with contextlib.suppress(OSError):
                    socket.socket.shutdown(client, socket.SHUT_RDWR)  # beneath TLS

    def handle_error(self, request: Any, client_address: Any) -> None:
        error = sys.exception()
        if not isinstance(error, OSError):  # which is a client that hung up
            log_failure("cannot answer a request", error)

    def _scrape(self) -> tuple[int, bytes]:
        if not self._scrapes.acquire(blocking=False):
            return 503, b"too many scrapes at once\n"
        try:
            return 200, generate_latest(metrics.REGISTRY)
        finally:
            self._scrapes.release()
