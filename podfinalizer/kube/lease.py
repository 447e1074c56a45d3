"""Leader election on a Lease.

A standby takes over once it has seen the Lease unchanged for its duration, and the leader stops
trusting it well before that. Times in the Lease are by the API server's clock.
"""

import math
import socket
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

import structlog
from msgspec import Struct, convert, field

from podfinalizer.kube.api import Api, micro_time, parse, path
from podfinalizer.kube.backoff import backoff
from podfinalizer.kube.errors import ApiError, log_failure
from podfinalizer.kube.parsing import Identity

ROOT = "/apis/coordination.k8s.io/v1"

_LABEL = ("app.kubernetes.io/name", "podfinalizer")
_COVERS = "podfinalizer/namespaces"  # an annotation: the namespaces in which the holder acts
_DURATION = 15
_TRUSTED_FOR = 10.0
_PERIOD = 2.0
_TIMEOUT = 3.0
_HANDOVER = 5.0  # enough for a standby to take a Lease that was freed

log = structlog.get_logger()


class _Holder(Struct, rename="camel"):
    holder_identity: str | None = None
    renew_time: datetime | None = None
    lease_duration_seconds: int = _DURATION


class _Metadata(Identity):
    annotations: dict[str, str] = field(default_factory=dict)


class _Lease(Struct):
    metadata: _Metadata
    spec: _Holder = field(default_factory=_Holder)


class _Leases(Struct):
    items: list[_Lease] | None = None


class Leader(Struct, frozen=True):
    identity: str
    lease: str  # with its namespace
    covers: frozenset[str]  # empty for all namespaces, and if its Lease does not say

    def __str__(self) -> str:
        return f"{self.identity} holds the Lease {self.lease}"


def holders(api: Api, namespace: str, name: str) -> list[Leader]:
    """Return who holds a Lease of this name. With no namespace, look in all. Raises ApiError."""
    try:
        return _leaders(api, _list(api, namespace, {"fieldSelector": f"metadata.name={name}"}))
    except ApiError as error:
        if error.code != 403:
            raise
    # A controller's own role lets it get just the one.
    lease = _get(api, namespace or api.namespace, name)
    return _leaders(api, [convert(lease, _Lease)] if lease else [])


def every_holder(api: Api, namespace: str, name: str) -> list[Leader]:
    """Return the `holders`, and the holders of podfinalizer's Leases of any other name."""
    leaders = holders(api, namespace, name)
    try:
        leaders += _leaders(api, _list(api, "", {"labelSelector": "=".join(_LABEL)}))
    except ApiError as error:
        if error.code != 403:
            raise
    return list(dict.fromkeys(leaders))


def _list(api: Api, namespace: str, query: dict[str, str]) -> list[_Lease]:
    return parse(api.request("list", path(ROOT, namespace, "leases"), query), _Leases).items or []


def _leaders(api: Api, leases: Sequence[_Lease]) -> list[Leader]:
    leaders = []
    for lease in leases:
        spec = lease.spec
        if not spec.holder_identity or not spec.renew_time:
            continue
        if api.server_time() < spec.renew_time.timestamp() + spec.lease_duration_seconds:
            name = f"{lease.metadata.namespace}/{lease.metadata.name}"
            covers = frozenset(lease.metadata.annotations.get(_COVERS, "").split())
            leaders.append(Leader(spec.holder_identity, name, covers))
    return leaders


def _get(api: Api, namespace: str, name: str) -> dict[str, Any] | None:
    try:
        reply = api.request("get", path(ROOT, namespace, "leases", name), timeout=_TIMEOUT)
    except ApiError as error:
        if error.says_missing("leases", name):
            return None
        raise
    return parse(reply, dict[str, Any])


class Election:
    def __init__(
        self,
        api: Api,
        namespace: str,
        name: str,
        on_change: Callable[[], None],
        clock: Callable[[], float] = time.monotonic,
        covers: Sequence[str] = (),
    ) -> None:
        """With no namespace, the Lease is in our own. `on_change` is called at a gain or a loss."""
        self.leads_until = 0.0
        self._clock = clock
        self._api = api
        self._namespace = namespace or api.namespace
        self._name = name
        self._covers = " ".join(covers)
        self._on_change = on_change
        self.identity = f"{socket.gethostname()}_{uuid.uuid4().hex[:8]}"
        self._lease: dict[str, Any] | None = None  # as last read or written
        self._unchanged_since = 0.0
        self._may_act_from = 0.0

    @property
    def leading(self) -> bool:
        return self._clock() < self.leads_until

    def run(self, stop: threading.Event, fit: Callable[[], bool]) -> None:
        """Keep contending. While not `fit`, let the Lease run out, since patches may yet land."""
        failures = 0
        while not stop.is_set():
            try:
                if fit():
                    self.contend()
                else:
                    self._lose()
                failures = 0
            except Exception as error:
                failures += 1
                log_failure("cannot take or renew the Lease", error, resource="leases")
            if not self.leading:
                self._lose()
            stop.wait(_PERIOD if self.leading else max(_PERIOD, backoff(failures)))

    def resign(self) -> None:
        """Free the Lease for the next replica."""
        self.leads_until = 0.0
        try:
            # Until we may act, an earlier leader still can, and the next one must wait too.
            if self._holder() == self.identity and self._clock() >= self._may_act_from:
                self._write(holderIdentity="")
        except ApiError as error:
            log_failure("cannot hand the Lease over", error, resource="leases")

    def contend(self) -> None:
        """Try once to take or renew the Lease. Raises ApiError."""
        started = self._clock()
        is_renewed = self._holder() == self.identity and self._claim()
        if not is_renewed:
            # A renewal also conflicts with our own last renewal, if the reply to that was lost.
            self._read()
            may_claim = self._holder() == self.identity or self._vacant()
            if not (may_claim and self._claim()):
                self._lose()
                return
        if started >= self._may_act_from:
            elected = not self.leading
            self.leads_until = started + _TRUSTED_FOR
            if elected:
                log.info("leading", lease=self._name, identity=self.identity)
                self._on_change()

    def _claim(self) -> bool:
        """Write the Lease. Return False if it was changed or deleted since it was last seen."""
        now = micro_time(self._api.server_time())
        try:
            if self._holder() == self.identity:
                self._write(renewTime=now)
            else:
                self._take(now)
        except ApiError as error:
            if error.code != 409 and not error.says_missing("leases", self._name):
                raise
            return False
        return True

    def _lose(self) -> None:
        if self.leads_until:
            self.leads_until = 0.0
            self._on_change()
            log.warning("lost the Lease, standing by", lease=self._name)

    def _spec(self) -> dict[str, Any]:
        return (self._lease or {}).get("spec") or {}

    def _holder(self) -> str:
        return self._spec().get("holderIdentity") or ""

    def _vacant(self) -> bool:
        duration = self._spec().get("leaseDurationSeconds") or _DURATION
        return not self._holder() or self._clock() - self._unchanged_since > duration

    def _read(self) -> None:
        lease = _get(self._api, self._namespace, self._name)
        if lease != self._lease:
            self._lease = lease
            self._unchanged_since = self._clock()

    def _take(self, now: str) -> None:
        if "acquireTime" not in self._spec() and not self.leading:
            # It may stand in for one that was deleted, whose holder has yet to notice.
            self._may_act_from = self._clock() + _TRUSTED_FOR
            log.info("the Lease is new, so waiting for any earlier leader", seconds=_TRUSTED_FOR)
        self._write(
            holderIdentity=self.identity,
            leaseDurationSeconds=_DURATION,
            leaseTransitions=self._spec().get("leaseTransitions", -1) + 1,
            acquireTime=now,
            renewTime=now,
        )

    def _write(self, **changes: object) -> None:
        # An update carries the version last seen, so of two writers only one succeeds.
        body = {"metadata": {"name": self._name}, **(self._lease or {})}
        meta = body["metadata"] = dict(body["metadata"])
        # So that `check` can find two leaders under different Leases, and tell if they overlap.
        meta["labels"] = meta.get("labels", {}) | dict([_LABEL])
        meta["annotations"] = meta.get("annotations", {}) | {_COVERS: self._covers}
        body["spec"] = self._spec() | changes
        verb, name = ("update", self._name) if self._lease else ("create", "")
        target = path(ROOT, self._namespace, "leases", name)
        reply = self._api.request(verb, target, body=body, timeout=_TIMEOUT)
        self._lease = parse(reply, dict[str, Any])


class LeaseObserver:
    """Lets a controller that takes no Lease act only while nobody else holds the Lease."""

    def __init__(self, api: Api, namespace: str, name: str, on_change: Callable[[], None]) -> None:
        self.leads_until = 0.0
        self._api = api
        self._lease = (namespace, name)
        self._on_change = on_change
        self._held_at = -math.inf

    def run(self, stop: threading.Event, fit: Callable[[], bool]) -> None:
        while not stop.is_set():
            pause = _PERIOD
            try:
                self._look()
            except ApiError as error:
                log_failure("cannot tell whether another controller is at work", error)
                pause = max(pause, error.retry_after)
            stop.wait(pause)

    def resign(self) -> None:
        self.leads_until = 0.0

    def _look(self) -> None:
        started = time.monotonic()
        acted = time.monotonic() < self.leads_until
        try:
            held = holders(self._api, *self._lease)
        except ApiError as error:
            if error.code != 403:  # few may read Leases, and `check` says what that costs
                raise
            held = []
        if held:
            if acted or self._held_at == -math.inf:
                cure = "none; `--once` and `--dry-run` still work, and `--lease` names another"
                log.warning(
                    "another controller is at work, standing by", cause=str(held[0]), cure=cure
                )
            self._held_at = started
            self.leads_until = 0.0
        elif started > self._held_at + _HANDOVER:
            self.leads_until = time.monotonic() + _TRUSTED_FOR
            if not acted and self._held_at > -math.inf:
                log.info("no other controller is at work any more, acting")
        if acted != (time.monotonic() < self.leads_until):
            self._on_change()
