"""Raw requests, with the official client's authentication and TLS but none of its models.

Each request has a timeout, and each failure is an ApiError. Retrying is the caller's job.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

import msgspec
import urllib3
from kubernetes.client.api_client import ApiClient
from kubernetes.client.exceptions import ApiException
from kubernetes.config.config_exception import ConfigException

from podfinalizer import __version__
from podfinalizer.kube.config import ConfigError, Connection
from podfinalizer.kube.errors import ApiError
from podfinalizer.telemetry import metrics

T = TypeVar("T")
Query = Mapping[str, str | int]

JSON = "application/json"
STRATEGIC_MERGE = "application/strategic-merge-patch+json"

_CONNECT_TIMEOUT = 5.0
_READ_TIMEOUT = 15.0  # above a webhook's default of 10 s, so that we hear which one is down
_METHODS = {"create": "POST", "update": "PUT", "patch": "PATCH", "delete": "DELETE"}


def path(root: str, namespace: str, resource: str, name: str = "") -> str:
    """The URL path of a collection or an object. An empty namespace is all of them."""
    parts = ["namespaces", namespace, resource, name] if namespace else [resource, name]
    return "/".join([root, *(quote(part, safe="") for part in parts if part)])


def micro_time() -> str:
    """The present, as Leases and Events spell it."""
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def parse(reply: bytes, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(reply, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ApiError(0, f"the reply is not what an API server sends: {error}") from None


class Api:
    def __init__(self, connect: Callable[[], Connection], connections: int = 4) -> None:
        self._connect = connect
        self._connections = connections
        first = connect()
        self.host = first.configuration.host
        self.namespace = first.namespace
        self._client = self._new_client(first)

    def request(
        self,
        verb: str,
        target: str,
        query: Query | None = None,
        body: object = None,
        content_type: str = JSON,
        timeout: float = _READ_TIMEOUT,
    ) -> bytes:
        """`verb` is Kubernetes' own: get, list, create, update, patch or delete."""
        reply = self._open(verb, target, query, body, content_type, timeout)
        with self._translating():
            return reply.data

    def watch(self, target: str, query: Query, timeout: float) -> Iterator[bytes]:
        """Opens a stream now, and returns its lines. Silence for `timeout` is an error."""
        return self._lines(self._open("watch", target, query, None, JSON, timeout))

    def _lines(self, reply: urllib3.HTTPResponse) -> Iterator[bytes]:
        unfinished = b""
        with self._translating(), contextlib.closing(reply):
            while chunk := reply.read1(1 << 18):
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                yield from lines
        if unfinished:
            raise ApiError(0, "the stream ended in mid-line")

    def _open(
        self, verb: str, target: str, query: Query | None, body: object, kind: str, timeout: float
    ) -> urllib3.HTTPResponse:
        url = f"{self.host}{target}?{urlencode(query)}" if query else self.host + target
        headers = {
            "Accept": JSON,
            "Content-Type": kind,
            "User-Agent": f"podfinalizer/{__version__}",
        }
        client, code, credential = self._client, "error", ""
        try:
            with self._translating():
                if auth := client.configuration.auth_settings().get("BearerToken"):
                    # A token file may end in a newline, which no header can hold.
                    credential = headers["Authorization"] = (auth["value"] or "").strip()
                limits = (min(_CONNECT_TIMEOUT, timeout), timeout)
                method = _METHODS.get(verb, "GET")
                reply: urllib3.HTTPResponse = client.call_api(
                    method, url, headers, body, _request_timeout=limits
                ).response
                code = str(reply.status)
                if reply.status < 300:
                    return reply
                answer = reply.data
        finally:
            metrics.API_REQUESTS.labels(verb, code).inc()
        if reply.status == 401:
            self._renew_credentials()
        if credential:  # a proxy's error page may repeat the request
            answer = answer.replace(credential.split()[-1].encode(), b"[token]")
        raise ApiError.from_reply(answer, reply.status, reply.headers.get("Retry-After", ""))

    @contextlib.contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except urllib3.exceptions.ReadTimeoutError:
            # Idle connections have probably gone silent too, and each would cost a timeout.
            self._client.rest_client.close()
            raise ApiError(0, f"{self.host} did not answer in time") from None
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise ApiError(0, f"cannot reach {self.host}: {error.__cause__ or error}") from None
        except ApiException as error:
            raise ApiError(0, f"TLS with {self.host} failed: {error.reason}") from None
        except (ConfigException, ValueError):  # the message would quote the token
            raise ApiError(
                401, "the token is empty, or holds characters that no token has"
            ) from None

    def _renew_credentials(self) -> None:
        """The client reads a pod's token once a minute, and a kubeconfig's never again."""
        with contextlib.suppress(ConfigError):
            fresh = self._connect()
            # A kubeconfig's current context may have moved to another cluster.
            if fresh.configuration.host == self.host:
                self._client = self._new_client(fresh)

    def _new_client(self, connection: Connection) -> Any:
        configuration = connection.configuration
        configuration.retries = False
        configuration.connection_pool_maxsize = self._connections
        return ApiClient(configuration)
