"""Serves /healthz, /readyz and /metrics."""

import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

import structlog
from prometheus_client import generate_latest

from podfinalizer.controller import metrics
from podfinalizer.controller.gauges import Gauges
from podfinalizer.controller.manager import Controller
from podfinalizer.kube.errors import log_failure

log = structlog.get_logger()


def serve(host: str, port: int, controller: Controller) -> None:
    """Listens in the background for as long as the process lives. Raises OSError if it cannot."""
    scraping = threading.Lock()  # a scrape walks the whole cache: one at a time bounds its memory

    def answer(route: str) -> tuple[int, bytes]:
        if route == "/healthz":
            dead = controller.dead_threads()
            return (500, f"dead: {', '.join(dead)}\n".encode()) if dead else (200, b"ok\n")
        if route == "/readyz":
            return (200, b"ok\n") if controller.cache.synced else (503, b"caches not in sync\n")
        if route == "/metrics":
            with scraping:
                return 200, generate_latest(metrics.REGISTRY)
        return 404, b"try /healthz, /readyz or /metrics\n"

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            code, body = answer(self.path.partition("?")[0])
            self.send_response(code)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            """Probes would drown the log."""

    class Server(ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        allow_reuse_address = True
        daemon_threads = True

        def handle_error(self, request: object, client_address: object) -> None:
            if not isinstance(error := sys.exception(), OSError):  # a client that hung up
                log_failure("cannot answer a request", error)

    server = Server((host, port), Handler)
    metrics.REGISTRY.register(Gauges(controller))
    threading.Thread(target=server.serve_forever, args=[None], name="http", daemon=True).start()
    log.info("listening", host=host, port=server.server_address[1])
