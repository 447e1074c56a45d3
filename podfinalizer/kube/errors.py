"""What went wrong with a request, and what an operator can do about it."""

import re

import msgspec
import structlog
from msgspec import Struct

RECOVERED = "recovered"  # the log's word for the end of a failure

_LONGEST_RETRY_AFTER = 60.0
_LONGEST_MESSAGE = 1000
_GAVE_UP = (408, 499)  # a proxy can answer so after it has passed the request on

log = structlog.get_logger()


class _Cause(Struct):
    field: str = ""
    reason: str = ""


class _Details(Struct, rename="camel"):
    name: str = ""
    kind: str = ""
    causes: list[_Cause] = []
    retry_after_seconds: int = 0


class _Status(Struct):
    code: int = 0
    message: str = ""
    details: _Details | None = None


class ApiError(Exception):
    """A request that failed. `code` is its HTTP status, or 0 if no usable answer came."""

    def __init__(
        self, code: int, message: str, details: _Details | None = None, retry_after: float = 0.0
    ) -> None:
        message = message.strip()[:_LONGEST_MESSAGE]
        super().__init__(f"{code}: {message}" if code else message)
        self.code = code
        self.message = message
        self.is_permanent = False  # trying again cannot help, as with a certificate that is refused
        self._details = details or _Details()
        asked = max(retry_after, self._details.retry_after_seconds)
        self.retry_after = min(asked, _LONGEST_RETRY_AFTER)

    @classmethod
    def from_reply(cls, body: bytes, code: int = 0, retry_after: str = "") -> "ApiError":
        try:
            status = msgspec.json.decode(body, type=_Status)
        except (msgspec.DecodeError, UnicodeDecodeError):
            status = _Status(message=body.decode(errors="replace"))
        seconds = float(retry_after) if retry_after.isdecimal() else 0.0
        return cls(code or status.code, status.message, status.details, seconds)

    @property
    def webhook(self) -> str | None:
        """The name of the admission webhook or policy that stopped the request."""
        match = re.search(r"""(?:webhook|AdmissionPolicy) ["'](?P<name>[^"']+)["']""", self.message)
        return match["name"] if match else None

    @property
    def is_transient(self) -> bool:
        """True if the server is busy or restarting, or the connection was dropped."""
        return (self.code in (0, 429) or self.code >= 500) and not self.is_permanent

    @property
    def was_not_applied(self) -> bool:
        """True if the write was refused. After any other failure, it may have been applied."""
        return bool(self.webhook) or (400 <= self.code < 500 and self.code not in _GAVE_UP)

    def says_missing(self, resource: str, name: str) -> bool:
        """Return True if this very object is missing, and not its namespace or its API version."""
        about = (self._details.kind, self._details.name)
        return self.code == 404 and about == (resource, name) and not self.webhook

    def says_denied(self) -> bool:
        """Return True if a permission, a policy or a webhook has denied the request."""
        return self.code == 403 or bool(self.webhook and "failed calling" not in self.message)

    def says_other_uid(self) -> bool:
        fields = [cause.field for cause in self._details.causes]
        return self.code == 422 and "metadata.uid" in fields and not self.webhook

    def says_namespace_ending(self) -> bool:
        reasons = [cause.reason for cause in self._details.causes]
        return "NamespaceTerminating" in reasons or self._details.kind == "namespaces"

    def says_version_lost(self) -> bool:
        """Return True if a watch can no longer go on from its resource version."""
        reasons = [cause.reason for cause in self._details.causes]
        return self.code in (404, 410) or "ResourceVersionTooLarge" in reasons

    @property
    def cure(self) -> str:
        if self.webhook and "failed calling webhook" in self.message:
            return (
                f"bring the service behind the webhook {self.webhook} back up; "
                "if it was uninstalled, delete its webhook configuration"
            )
        if self.webhook:
            return f"have {self.webhook} allow the removal of Kueue's finalizer"
        if "conversion webhook" in self.message:
            return "bring Kueue back up: it converts Workloads between API versions"
        return _CURES.get(self.code, "check the API server's health and its log")


_CURES = {
    0: "check that the API server is up, and that its address and certificate are the right ones",
    401: "renew the credentials: the API server does not accept them",
    403: "grant the permission (manifests/rbac); `podfinalizer check` lists all that are missing",
    404: "none if the API is being upgraded or removed; else check the API server's address",
    410: "the server has forgotten that point in its history, so the list must start afresh",
    429: "the API server is shedding load; if it lasts, lower --qps",
}


def log_failure(event: str, error: BaseException | None, **context: str) -> None:
    if isinstance(error, ApiError):
        log.warning(event, **context, code=error.code, cause=error.message, cure=error.cure)
    else:
        log.error(event, **context, exc_info=error, cure="report this bug; the work is retried")
