"""A forward proxy on loopback that speaks HTTP CONNECT and SOCKS5. It leads to loopback only."""

import base64
import contextlib
import http.client
import select
import socket
import threading
from socketserver import StreamRequestHandler, ThreadingTCPServer

LOGIN = ("me", "p@ss")


class _Handler(StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        with contextlib.suppress(OSError):
            if port := self._socks() if self.rfile.read(1) == b"\x05" else self._connect():
                self.server.used = True
                with socket.create_connection(("127.0.0.1", port)) as far:
                    self._relay({self.connection: far, far: self.connection})

    def _connect(self):
        port = int(self.rfile.readline().split()[1].rpartition(b":")[2])
        login = http.client.parse_headers(self.rfile)["Proxy-Authorization"]
        known = login == f"Basic {base64.b64encode(':'.join(LOGIN).encode()).decode()}"
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n" if known else b"HTTP/1.1 407 Who\r\n\r\n")
        return known and port

    def _socks(self):
        def counted():
            return self.rfile.read(self.rfile.read(1)[0])

        counted()
        self.wfile.write(b"\x05\x02")
        self.rfile.read(1)
        known = (counted().decode(), counted().decode()) == LOGIN
        self.wfile.write(b"\x01\x00" if known else b"\x01\x01")
        if not known:
            return None
        counted() if self.rfile.read(4)[3] == 3 else self.rfile.read(4)
        port = int.from_bytes(self.rfile.read(2))
        self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        return port

    def _relay(self, other_end):
        while True:
            for end in select.select(list(other_end), [], [])[0]:
                if not (data := end.recv(1 << 16)):
                    return
                other_end[end].sendall(data)


class Tunnel(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.used = False
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def url(self, scheme, password="p%40ss"):
        return f"{scheme}://me:{password}@127.0.0.1:{self.server_address[1]}"

    def close(self):
        self.shutdown()
        self.server_close()
