"""Raw requests, with the official client's authentication and TLS but none of its models.

Each request has a timeout, and each failure is an ApiError. Retrying is the caller's job.
"""

import contextlib
import math
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from datetime import UTC, datetime
from typing import TypeVar
from urllib.parse import quote, urlencode

import msgspec
import urllib3
from kubernetes.client.rest import RESTClientObject
from kubernetes.config.config_exception import ConfigException

from podfinalizer import __version__
from podfinalizer.kube import parsing
from podfinalizer.kube.config import ConfigError, Connection
from podfinalizer.kube.errors import ApiError

T = TypeVar("T")
Query = Mapping[str, str | int]

JSON = "application/json"
STRATEGIC_MERGE = "application/strategic-merge-patch+json"

_CHUNK = 1 << 18
_CONNECT_TIMEOUT = 5.0
_READ_TIMEOUT = 15.0  # above a webhook's default of 10 s, so that we hear which one is down
_TOKEN_KEPT_FOR = 5.0  # asking the client for it costs a twentieth of a release
_METHODS = {"create": "POST", "update": "PUT", "patch": "PATCH", "delete": "DELETE"}
_HEADERS = {"Accept": JSON, "User-Agent": f"podfinalizer/{__version__}"}
_NO_CREDENTIAL_YET: tuple[dict[str, str], float] = {}, -math.inf


def path(root: str, namespace: str, resource: str, name: str = "") -> str:
    """The URL path of a collection or an object. An empty namespace is all of them."""
    parts = ["namespaces", namespace, resource, name] if namespace else [resource, name]
    return "/".join([root, *(quote(part, safe="") for part in parts if part)])


def micro_time() -> str:
    """The present, as Leases and Events spell it."""
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def parse(reply: bytes, shape: type[T]) -> T:
    try:
        return parsing.decode(reply, shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ApiError(0, f"the reply is not what an API server sends: {error}") from None


class TooLarge(Exception):
    """A reply was given up for its size."""


class Api:
    def __init__(self, connect: Callable[[], Connection], connections: int) -> None:
        self.on_request: Callable[[str, str], None] = lambda verb, code: None
        self._connect = connect
        self._connections = connections
        first = connect()
        self.host = first.configuration.host
        self.namespace = first.namespace
        self._credential = _NO_CREDENTIAL_YET  # the header, and when the client gave it
        self._use(first)

    def request(
        self,
        verb: str,
        target: str,
        query: Query | None = None,
        body: object = None,
        content_type: str = JSON,
        timeout: float = _READ_TIMEOUT,
        limit: float = math.inf,
    ) -> bytes:
        """`verb` is Kubernetes' own: get, list, create, update, patch or delete.

        The whole reply must come within `timeout`. Past `limit` bytes it is TooLarge.
        """
        deadline, chunks = time.monotonic() + timeout, []
        reply = self._open(verb, target, query, body, content_type, timeout)
        with contextlib.closing(self._chunks(reply, deadline)) as arriving:
            for chunk in arriving:
                chunks.append(chunk)
                if (limit := limit - len(chunk)) < 0:
                    raise TooLarge
        return b"".join(chunks)

    def watch(self, target: str, query: Query, timeout: float) -> Iterator[bytes]:
        """A stream's lines. The whole of it must come within `timeout`."""
        deadline, unfinished = time.monotonic() + timeout, b""
        reply = self._open("watch", target, query, None, JSON, timeout)
        for chunk in self._chunks(reply, deadline):
            text, start = unfinished + chunk, 0
            while end := text.find(b"\n", start) + 1:  # several times faster than split
                yield text[start:end]
                start = end
            unfinished = text[start:]
        if unfinished:
            raise ApiError(0, "the stream ended in mid-line")

    def _chunks(
        self, reply: urllib3.BaseHTTPResponse, deadline: float
    ) -> Generator[bytes, None, None]:
        """What arrives, as it arrives. A timeout for each read would let a trickle go on."""
        with self._translating(), contextlib.closing(reply):
            while (left := deadline - time.monotonic()) > 0:
                if socket := getattr(reply.connection, "sock", None):
                    socket.settimeout(left)
                if not (chunk := reply.read1(_CHUNK, decode_content=False)):
                    return
                yield chunk
            raise ApiError(0, f"{self.host} did not answer in time")

    def _open(
        self, verb: str, target: str, query: Query | None, body: object, kind: str, timeout: float
    ) -> urllib3.BaseHTTPResponse:
        code = "error"
        try:
            with self._translating():
                credential = self._authorization()
                reply = self._pools.urlopen(
                    _METHODS.get(verb, "GET"),
                    f"{self.host}{target}?{urlencode(query)}" if query else self.host + target,
                    body=None if body is None else msgspec.json.encode(body),
                    headers={**_HEADERS, **credential, "Content-Type": kind},
                    timeout=urllib3.Timeout(connect=min(_CONNECT_TIMEOUT, timeout), read=timeout),
                    retries=False,
                    redirect=False,
                    preload_content=False,
                )
                code = str(reply.status)
                if reply.status < 300:
                    return reply
                answer = reply.data
        finally:
            self.on_request(verb, code)
        if reply.status == 401:
            self._renew_credentials()
        for value in credential.values():  # a proxy's error page may repeat the request
            answer = answer.replace(value.split()[-1].encode(), b"[token]")
        raise ApiError.from_reply(answer, reply.status, reply.headers.get("Retry-After", ""))

    @contextlib.contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except urllib3.exceptions.ReadTimeoutError:
            self._pools.clear()  # idle connections have probably gone silent too
            raise ApiError(0, f"{self.host} did not answer in time") from None
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise ApiError(0, f"cannot reach {self.host}: {error.__cause__ or error}") from None

    def _authorization(self) -> dict[str, str]:
        header, asked_at = self._credential
        if time.monotonic() > asked_at + _TOKEN_KEPT_FOR:
            try:
                # A token file may end in a newline, which no header can hold.
                value = (self._configuration.get_api_key_with_prefix("BearerToken") or "").strip()
            except (ConfigException, OSError):
                raise ApiError(401, "the token file is empty or unreadable") from None
            if not (value.isascii() and value.isprintable()):  # http.client would quote it
                self._renew_credentials()
                raise ApiError(401, "the token holds characters that no token has")
            header = {"Authorization": value} if value else {}
            self._credential = header, time.monotonic()
        return header

    def _renew_credentials(self) -> None:
        """The client reads a pod's token once a minute, and a kubeconfig's never again."""
        with contextlib.suppress(ConfigError):
            fresh = self._connect()
            # A kubeconfig's current context may have moved to another cluster.
            if fresh.configuration.host == self.host:
                self._use(fresh)

    def _use(self, connection: Connection) -> None:
        self._configuration = connection.configuration
        self._configuration.connection_pool_maxsize = self._connections
        self._pools = RESTClientObject(self._configuration).pool_manager
        self._credential = _NO_CREDENTIAL_YET
