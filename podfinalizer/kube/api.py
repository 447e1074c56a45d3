"""Raw requests, with the official client's authentication and TLS but none of its models.

Each request has a timeout, and each failure is an ApiError. A command's reads are retried here; the
controller retries through its queue instead, so that no worker sleeps.
"""

import contextlib
import io
import math
import ssl
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

import msgspec
import urllib3

from podfinalizer import __version__
from podfinalizer.kube import config, parsing
from podfinalizer.kube.clock import ServerClock
from podfinalizer.kube.config import ConfigError, Connection, Target
from podfinalizer.kube.errors import ApiError
from podfinalizer.kube.retry_policies import RETRY_BRIEFLY
from podfinalizer.kube.transport import Pool, cut_off_at, in_bursts
from podfinalizer.text import without_token

T = TypeVar("T")
Query = Mapping[str, str | int]
_Headers = dict[str, str] | urllib3.HTTPHeaderDict

JSON = "application/json"
MERGE = "application/merge-patch+json"
STRATEGIC_MERGE = "application/strategic-merge-patch+json"

_CHUNK = 1 << 16
_CONNECT_TIMEOUT = 5.0
_READ_TIMEOUT = 15.0  # above a webhook's default of 10 s, so that we hear which one is down
_BETWEEN_RENEWALS = 0.5  # at the least, since each may run a plugin
_METHODS = {"create": "POST", "update": "PUT", "patch": "PATCH", "delete": "DELETE"}
_HEADERS = (("Accept", JSON), ("User-Agent", f"podfinalizer/{__version__}"))


def path(root: str, namespace: str, resource: str, name: str = "") -> str:
    """Return the URL path of a collection or an object. An empty namespace means all of them."""
    parts = ["namespaces", namespace, resource, name] if namespace else [resource, name]
    return "/".join([root, *(quote(part, safe="") for part in parts if part)])


def micro_time(moment: float) -> str:
    """Format a time as Leases and Events have it."""
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def parse(reply: bytes, shape: type[T]) -> T:
    try:
        return parsing.decode(reply, shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ApiError(0, f"the reply is not what an API server sends: {error}") from None


class TooLarge(Exception):
    """A reply was given up for its size."""


class Api:
    def __init__(
        self,
        kubeconfig: str | None,
        context: str | None,
        connections: int,
        target: Target | None = None,
    ) -> None:
        """Connect, and with a `target` only to that server as that user. Raises ConfigError."""
        self.on_request: Callable[[str, str], None] = lambda verb, code: None
        self.retries_reads = False
        self.may_lag: Callable[[], bool] = lambda: (
            False
        )  # whether a watch may be read a little late
        self._kubeconfig = kubeconfig
        self._connections = connections
        self._renewing = threading.Lock()
        if target:
            first = config.load_again(kubeconfig, target)
        else:
            first = config.load(kubeconfig, context)
        self.target = target or first.target
        self.host = self.target.host
        self.context = self.target.context
        self.namespace = self.target.namespace
        self._pool = Pool(first.route, self.host, connections)
        self._headers: dict[str, _Headers] = {}  # by content type
        self._expires_at = 0.0
        self.clock = ServerClock()
        self.server_time = self.clock.now
        self._use(first)

    @property
    def description(self) -> str:
        how = f"context {self.context}" if self.context else "the pod's service account"
        return f"{self.host} ({how})"

    def request(
        self,
        verb: str,
        target: str,
        query: Query | None = None,
        body: object = None,
        content_type: str = JSON,
        timeout: float | None = None,
        limit: float = math.inf,
        send_by: float | None = None,
        changes_nothing: bool = False,
    ) -> bytes:
        """Send a request, and return the reply's body.

        `verb` is Kubernetes' own: get, list, create, update, patch or delete. The whole reply must
        come within `timeout`, and one of more than `limit` bytes raises TooLarge. `send_by` is a
        monotonic time after which no body is sent. With it, the credentials are not renewed first.
        """
        timeout = timeout or _READ_TIMEOUT
        once = partial(self._once, verb, target, query, body, content_type, timeout, limit, send_by)
        reads = changes_nothing or verb in ("get", "list")
        return RETRY_BRIEFLY(once) if self.retries_reads and reads else once()

    def _once(
        self,
        verb: str,
        target: str,
        query: Query | None,
        body: object,
        content_type: str,
        timeout: float,
        limit: float,
        send_by: float | None,
    ) -> bytes:
        if send_by is None:
            self.renew_credentials()
        deadline = time.monotonic() + timeout
        whole = io.BytesIO()
        reply = self._open(verb, target, query, body, content_type, timeout, send_by)
        with self._translating(), contextlib.closing(reply):
            socket = getattr(reply.connection, "sock", None)
            # The body is read as it arrives. A timeout for each read would let a trickle go on.
            while True:
                left = deadline - time.monotonic()
                if left <= 0:
                    raise TimeoutError
                # Once the connection is back in the pool, the socket is another request's.
                if socket and reply.connection and socket.gettimeout() > left + 1:
                    socket.settimeout(left)
                if not whole.write(reply.read1(_CHUNK, decode_content=False)):
                    return whole.getvalue()
                if whole.tell() > limit:
                    raise TooLarge

    def watch(self, target: str, query: Query, timeout: float) -> Iterator[bytes]:
        """Yield the lines of a stream, which must end within `timeout`."""
        self.renew_credentials()
        deadline = time.monotonic() + timeout
        unfinished = b""
        reply = self._open("watch", target, query, None, JSON, timeout)
        with self._translating(), contextlib.closing(reply), cut_off_at(deadline, reply):
            # A chunk is an event. Reading it in pieces, as they arrive, costs a fifth more CPU.
            chunks = reply.read_chunked() if reply.chunked else iter(reply.read1, b"")
            for chunk in in_bursts(chunks, reply, self.may_lag):
                if time.monotonic() > deadline:  # the rest was buffered, and is too old
                    raise TimeoutError
                text = unfinished + chunk
                start = 0
                while end := text.find(b"\n", start) + 1:  # several times faster than split
                    yield text[start:end]
                    start = end
                unfinished = text[start:]
        if unfinished:
            raise ApiError(0, "the stream ended in mid-line")

    def _open(
        self,
        verb: str,
        target: str,
        query: Query | None,
        body: object,
        kind: str,
        timeout: float,
        send_by: float | None = None,
    ) -> urllib3.BaseHTTPResponse:
        code = "error"
        headers = self._headers[kind]
        data: Any = None if body is None else msgspec.json.encode(body)
        if send_by is not None:
            headers = headers.copy()
            headers["Content-Length"] = str(len(data))
            data = _unless_late(data, send_by)
        try:
            with self._translating():
                reply = self._pool.urlopen(
                    _METHODS.get(verb, "GET"),
                    f"{target}?{urlencode(query)}" if query else target,
                    body=data,
                    headers=headers,
                    timeout=urllib3.Timeout(connect=min(_CONNECT_TIMEOUT, timeout), read=timeout),
                )
                code = str(reply.status)
                if reply.status < 300:  # an error page may be a proxy's, with its own clock
                    self.clock.heard(reply.headers.get("Date", ""))
                    return reply
                answer = reply.data
        finally:
            self.on_request(verb, code)
        if reply.status == 401:
            self._expires_at = min(self._expires_at, self._renewed_at + _BETWEEN_RENEWALS)
        answer = _without_credentials(answer.decode(errors="replace"), headers).encode()
        raise ApiError.from_reply(answer, reply.status, reply.headers.get("Retry-After", ""))

    @contextlib.contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except (urllib3.exceptions.ReadTimeoutError, TimeoutError):
            self._pool.clear()  # idle connections have probably gone silent too
            raise ApiError(0, f"{self.host} did not answer in time") from None
        except (urllib3.exceptions.HTTPError, OSError) as error:
            cause = _without_credentials(str(error.__cause__ or error), self._headers[JSON])
            failure = ApiError(0, f"cannot reach {self.host}: {cause}")
            failure.is_permanent = any(
                isinstance(arg, ssl.SSLCertVerificationError) for arg in error.args
            )
            raise failure from None

    def renew_credentials(self) -> None:
        """Renew the credentials if they have expired. An exec plugin can take any time."""
        if time.time() < self._expires_at and not self._unusable:
            return
        with self._renewing:
            if time.time() >= self._expires_at:
                self._renew()
            if self._unusable:
                raise ApiError(401, self._unusable)

    def _renew(self) -> None:
        try:
            fresh = config.load_again(self._kubeconfig, self.target)
        except ConfigError as error:
            self._unusable = str(error)
            self._expires_at = time.time() + _BETWEEN_RENEWALS
            return
        if fresh.route.fingerprint != self._connection.route.fingerprint:
            self._pool = Pool(fresh.route, self.host, self._connections)
        self._use(fresh)

    def _use(self, connection: Connection) -> None:
        self._connection = connection
        self._unusable = ""
        self._renewed_at = time.time()
        self._expires_at = max(connection.expires_at, self._renewed_at + _BETWEEN_RENEWALS)
        self._headers = {
            kind: _headers([*_HEADERS, *connection.headers, ("Content-Type", kind)])
            for kind in (JSON, MERGE, STRATEGIC_MERGE)
        }


def _without_credentials(text: str, headers: _Headers) -> str:
    """Hide the token. A proxy's error page or a garbled reply may repeat the request."""
    authorization = headers.get("Authorization")
    return without_token(text, authorization.split()[-1]) if authorization else text


def _unless_late(body: bytes, send_by: float) -> Iterator[bytes]:
    """Yield the body if it is not too late. urllib3 asks just before it writes to the socket."""
    if time.monotonic() >= send_by:
        raise ApiError(0, "the decision expired before its request could be sent")
    yield body


def _headers(pairs: list[tuple[str, str]]) -> _Headers:
    # A plain dict is quicker to send, but cannot hold a header twice.
    plain = dict(pairs)
    return plain if len(plain) == len(pairs) else urllib3.HTTPHeaderDict(pairs)
