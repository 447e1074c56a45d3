"""TLS and proxies, as kubectl has them, in the official client's connection pools."""

import contextlib
import ipaddress
import os
import selectors
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import urllib3
from kubernetes.client.configuration import Configuration
from kubernetes.client.rest import RESTClientObject, should_bypass_proxies
from msgspec import Struct

from podfinalizer.kube.kubeconfig import Refused

_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)  # which needs no file
_GATHERING = 0.05  # seconds
_BUSY = 3  # a stream that brings so many chunks in twice that time is busy
_CUT_WITHIN = 0.25  # seconds past a deadline
_deadlines: dict[socket.socket, float] = {}
# So that no socket is closed, and its number reused, during a cut. It is reentrant, because
# Python's garbage collector can end a forsaken watch on the thread that holds it.
_cutting = threading.RLock()


class Route(Struct, frozen=True):
    configuration: Configuration
    tls: ssl.SSLContext
    # Connections can be kept for as long as this stays the same.
    fingerprint: tuple[object, ...]


class Pool:
    """The connections to one server."""

    def __init__(self, route: Route, host: str, connections: int) -> None:
        configuration = route.configuration
        configuration.connection_pool_maxsize = connections
        self._host = host
        self._manager: urllib3.PoolManager = RESTClientObject(configuration).pool_manager
        options = self._manager.connection_pool_kw
        options["ssl_context"] = route.tls
        for key, value in options.get("_socks_options", {}).items():
            if value and key in ("username", "password"):  # urllib3 leaves them percent-encoded
                options["_socks_options"][key] = unquote(value)
        self.clear()

    def clear(self) -> None:
        self._manager.clear()
        # Going through the manager each time would be a tenth of the CPU of a release.
        self._pool = self._manager.connection_from_url(self._host)
        self._prefix = urlsplit(self._host).path

    def urlopen(self, method: str, target: str, **options: Any) -> urllib3.BaseHTTPResponse:
        options |= {"retries": False, "redirect": False, "preload_content": False}
        if self._host.startswith("http:"):  # which a proxy wants with its whole URL
            return self._manager.urlopen(method, self._host + target, **options)
        return self._pool.urlopen(method, self._prefix + target, assert_same_host=False, **options)


@contextlib.contextmanager
def cut_off_at(deadline: float, reply: urllib3.BaseHTTPResponse) -> Iterator[None]:
    """Raise TimeoutError if the reply is still being read at the deadline, even if it trickles."""
    # A copy, as urllib3 may close its own, and cannot shut down one that is under a TLS proxy.
    with socket.socket(fileno=socket.dup(reply.fileno())) as ours:
        with _cutting:
            _start_the_cutter()
            _deadlines[ours] = deadline
        try:
            yield
        except Exception:
            if time.monotonic() < deadline:
                raise
        finally:
            with _cutting:
                del _deadlines[ours]
    if time.monotonic() >= deadline:  # the cut can look like any error, or like the end
        raise TimeoutError


@cache
def _start_the_cutter() -> None:
    """Start one thread for all the replies, since hundreds of namespaces can be watched."""

    def cut() -> None:
        while True:
            time.sleep(_CUT_WITHIN)
            with _cutting:
                for connection, deadline in _deadlines.copy().items():
                    if deadline <= time.monotonic():
                        with contextlib.suppress(OSError):
                            connection.shutdown(socket.SHUT_RDWR)

    threading.Thread(target=cut, name="cutter", daemon=True).start()


def in_bursts(
    chunks: Iterator[bytes], reply: urllib3.BaseHTTPResponse, may_lag: Callable[[], bool]
) -> Iterator[bytes]:
    """Let a busy stream gather for a moment. Waking for a chunk costs more than decoding it."""
    began = time.monotonic()
    count = 0
    with _Selector() as socket_has_more:
        socket_has_more.register(reply.fileno(), selectors.EVENT_READ)
        for chunk in chunks:
            yield chunk
            now = time.monotonic()
            if now > began + 2 * _GATHERING:
                began = now
                count = 0
            count += 1
            if count >= _BUSY and may_lag() and not socket_has_more.select(0):
                began = now
                count = 0
                time.sleep(_GATHERING)


def route(configuration: Configuration) -> Route:
    """Check the TLS files and the proxy now, since a bad one would look like an endless outage."""
    files = (configuration.ssl_ca_cert, configuration.cert_file, configuration.key_file)
    contents = [Path(file).read_bytes() for file in files if file]
    tls = _tls(configuration)
    configuration.ssl_ca_cert = configuration.cert_file = configuration.key_file = None
    _set_proxy(configuration, configuration.proxy or proxy_from_environment(configuration.host))
    for whose, url in (("server", configuration.host), ("proxy", configuration.proxy or "")):
        if not _has_a_port_that_exists(url):
            raise Refused(f"the port of its {whose} is not from 1 to 65535")
    configuration.proxy_ssl_context = tls
    names = (configuration.proxy, configuration.tls_server_name, configuration.verify_ssl)
    return Route(configuration, tls, (*contents, *names))


def _has_a_port_that_exists(url: str) -> bool:
    try:
        return urlsplit(url).port != 0
    except ValueError:
        return False


def proxy_from_environment(host: str) -> str:
    """Return the proxy as Go picks it: capitals first, no ALL_PROXY, and none for loopback."""

    def variable(name: str) -> str:
        return os.environ.get(name.upper()) or os.environ.get(name.lower(), "")

    url = urlsplit(host)
    loopback = url.hostname == "localhost"
    with contextlib.suppress(ValueError):
        loopback |= ipaddress.ip_address(url.hostname or "").is_loopback
    if loopback or should_bypass_proxies(host, variable("no_proxy").replace("*.", ".")):
        return ""
    proxy = variable(f"{url.scheme}_proxy")
    return proxy if "://" in proxy or not proxy else f"http://{proxy}"


def _tls(configuration: Configuration) -> ssl.SSLContext:
    # Not urllib3's context, which on Python 3.13 is strict about extensions that the certificates
    # of older EKS and GKE clusters lack. The chain and the name are verified all the same.
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN | ssl.VERIFY_X509_TRUSTED_FIRST
    tls.hostname_checks_common_name = False
    if not configuration.verify_ssl:
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    elif configuration.ssl_ca_cert:
        tls.load_verify_locations(configuration.ssl_ca_cert)
    else:
        tls.load_default_certs()
    if configuration.cert_file:
        # With no password, OpenSSL would ask the terminal for that of an encrypted key.
        tls.load_cert_chain(configuration.cert_file, configuration.key_file, password="")
    return tls


def _set_proxy(configuration: Configuration, proxy: str) -> None:
    url = urlsplit(proxy)
    configuration.proxy = proxy
    configuration.no_proxy = ""
    if url.scheme == "socks5":  # for which Go has the proxy resolve names
        configuration.proxy = url._replace(scheme="socks5h").geturl()
    elif url.scheme in ("http", "https"):
        _, _, address = url.netloc.rpartition("@")
        configuration.proxy = url._replace(netloc=address).geturl()
        if url.username:
            login = f"{unquote(url.username)}:{unquote(url.password or '')}"
            configuration.proxy_headers = urllib3.make_headers(proxy_basic_auth=login)
    elif proxy and url.scheme != "socks5h":
        raise Refused("the scheme of its proxy is not http, https or socks5")
