"""A loopback proxy in front of the real API server, which records requests and injects faults."""

import contextlib
import http.client
import json
import re
import socket
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from podfinalizer.sandbox import wait_for

_VERBS = {"POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}


def status(code, message="injected"):
    return {"kind": "Status", "status": "Failure", "code": code, "message": message}


_TARGET = re.compile(r"/(?:api|apis/[^/]+)/[^/]+(?:/namespaces/[^/]+)?/([^/]+)(?:/([^/]+))?")


def _target_of(path):
    """Return the resource and the object's name, in a namespace or not. Either can be empty."""
    match = _TARGET.match(path)
    return match.groups("") if match else ("", "")


class Exchange(BaseHTTPRequestHandler):
    """One request. A fault is a function that takes it and deals with it in some wrong way."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError, http.client.HTTPException):
            super().handle()

    def do_GET(self):
        url = urlsplit(self.path)
        self.query = dict(parse_qsl(url.query))
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.resource, self.name = _target_of(url.path)
        reading = (
            "watch"
            if "watch" in self.query
            else "list"
            if self.resource and not self.name
            else "get"
        )
        self.verb = _VERBS.get(self.command, reading)
        self.server.dispatch(self)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def answer(self, code, body=None, **headers):
        data = body if isinstance(body, bytes) else json.dumps(body or status(code)).encode()
        self.send_response(code)
        for name, value in {"Content-Length": len(data), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(data)

    def hang_up(self):
        self.close_connection = True

    @contextlib.contextmanager
    def upstream(self):
        with contextlib.closing(self.server.connect()) as connection:
            connection.putrequest(
                self.command, self.path, skip_host=True, skip_accept_encoding=True
            )
            for header in self.headers.items():  # some come more than once
                connection.putheader(*header)
            connection.endheaders(self.body)
            yield connection.getresponse()

    def forward(self):
        with self.upstream() as reply:
            if self.verb != "watch" or reply.status != 200:
                self.answer(reply.status, reply.read())
                return
            self.begin_stream()
            with self.server.tracking(self.connection):
                for line in reply:
                    self.server.on_line(self, line)
                self.send_chunk(b"")

    def begin_stream(self):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()

    def send_chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, *_):
        pass


class Proxy(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, plane, kubeconfig, certificate=None):
        super().__init__(("127.0.0.1", 0), Exchange)
        certificate, tls = certificate or plane.certificate, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, certificate.with_suffix(".key"))
        self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"https://127.0.0.1:{self.server_port}"
        self.kubeconfig = plane.write_kubeconfig(kubeconfig, {"token": plane.token}, self.url)
        self.requests = []
        self.on_line = Exchange.send_chunk
        self.closing = threading.Event()
        self._tls = ssl.create_default_context(cafile=plane.certificate)
        self._port = plane.port
        self._faults = []
        self._lock = threading.Lock()
        self._watches = set()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def connect(self):
        return http.client.HTTPSConnection("127.0.0.1", self._port, context=self._tls, timeout=90)

    def inject(self, fault, times=None, when=lambda exchange: True, **fields):
        """Hands the matching requests to `fault`, so many times or until `heal`."""
        self._faults.append({"fault": fault, "times": times, "when": when, "fields": fields})

    @property
    def faulty(self):
        return bool(self._faults)

    def heal(self):
        self._faults = []
        self.on_line = Exchange.send_chunk

    def dispatch(self, exchange):
        fields = ("verb", "resource", "name", "query", "path")
        seen = {key: getattr(exchange, key) for key in fields}
        handler = Exchange.forward
        with self._lock:
            self.requests.append({**seen, "at": time.monotonic()})
            for rule in self._faults:
                matches = rule["fields"].items() <= seen.items() and rule["when"](exchange)
                if matches and rule["times"] != 0:
                    rule["times"] = rule["times"] and rule["times"] - 1
                    handler = rule["fault"]
                    break
        handler(exchange)

    def seen(self, **fields):
        return [request for request in self.requests[:] if fields.items() <= request.items()]

    def await_requests(self, count, **fields):
        wait_for(lambda: len(self.seen(**fields)) >= count, f"{count} requests like {fields}")
        return self.seen(**fields)

    def mute(self, resource):
        """The resource's watches stay open, and drop every event."""
        self.on_line = lambda exchange, line: (
            exchange.resource == resource or exchange.send_chunk(line)
        )

    @contextlib.contextmanager
    def tracking(self, connection):
        self._watches.add(connection)
        try:
            yield
        finally:
            self._watches.discard(connection)

    def cut_watches(self):
        for connection in list(self._watches):
            with contextlib.suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)  # beneath TLS

    def close(self):
        self.closing.set()
        self.cut_watches()
        self.shutdown()
        self.server_close()
