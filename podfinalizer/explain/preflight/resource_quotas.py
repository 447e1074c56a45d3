"""Says whether the ResourceQuotas of a namespace could ever hold the pods of a new job."""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import NamedTuple

from podfinalizer.objects.quota import format_quantity, total
from podfinalizer.objects.resources import PodResources
from podfinalizer.objects.snapshot import ClusterSnapshot
from podfinalizer.objects.workloads import Workload

_ALIASES = {
    "count/pods": "pods",
    "cpu": "requests.cpu",
    "memory": "requests.memory",
    "ephemeral-storage": "requests.ephemeral-storage",
}
# Under a quota for one of these, the API server refuses a container that does not set it.
_REQUIRED = ("requests.cpu", "requests.memory", "limits.cpu", "limits.memory")


class _Pods(NamedTuple):
    """The pods of one role, as the API server would store them."""

    copies: int
    resources: PodResources
    scopes: Mapping[str, str]  # those that they are in; only PriorityClass has a value


def refusals(workload: Workload, copies: int, snapshot: ClusterSnapshot) -> Iterator[str]:
    """Yield a sentence for each limit that its pods would break, even in an empty namespace."""
    roles = list(_as_stored(workload, copies, snapshot))
    # A LimitRange that was not read may set what the template leaves out.
    knows_defaults = snapshot.knows("limitranges", workload.namespace)
    for quota in snapshot.resource_quotas:
        is_about_defaults = any(scope.key == "BestEffort" for scope in quota.scopes)
        if quota.namespace != workload.namespace or (is_about_defaults and not knows_defaults):
            continue
        counted = [
            pods for pods in roles if all(scope.is_met_by(pods.scopes) for scope in quota.scopes)
        ]
        needed = total(amount for pods in counted for amount in _needed_by(pods))
        unset = {name for pods in counted for name in _left_unset(pods.resources)}
        for key, hard in quota.hard:
            name = _ALIASES.get(key, key)
            _, _, resource = name.partition(".")
            if name in unset and knows_defaults:
                yield f"The ResourceQuota {quota.name} refuses a container with no {name}."
            elif needed.get(name, 0) > hard:
                yield (
                    f"Its pods need {format_quantity(resource, needed[name])} {key}, and the"
                    f" ResourceQuota {quota.name} allows {format_quantity(resource, hard)}."
                )


def _as_stored(workload: Workload, copies: int, snapshot: ClusterSnapshot) -> Iterator[_Pods]:
    default = snapshot.queues.default_priority
    default_class = default.name if default else ""
    for role in map(snapshot.with_overhead, workload.progress.templates):
        if role.resources is None or not role.count:
            continue
        pod = role.resources.as_stored().with_defaults(snapshot.limit_ranges(workload.namespace))
        scopes = {
            "Terminating" if role.has_deadline else "NotTerminating": "",
            "BestEffort" if _is_best_effort(pod) else "NotBestEffort": "",
        }
        if priority_class := role.priority_class or default_class:
            scopes["PriorityClass"] = priority_class
        yield _Pods(role.least * copies, pod, scopes)


def _is_best_effort(pod: PodResources) -> bool:
    own = pod._replace(overhead=())
    return not any(own.requests().get(name) or own.limits().get(name) for name in ("cpu", "memory"))


def _needed_by(pods: _Pods) -> Iterator[tuple[str, Decimal]]:
    yield "pods", Decimal(pods.copies)
    for resource, amount in pods.resources.requests().items():
        yield f"requests.{resource}", amount * pods.copies
    for resource, amount in pods.resources.limits().items():
        yield f"limits.{resource}", amount * pods.copies


def _left_unset(pod: PodResources) -> Iterator[str]:
    for container in () if pod.of_the_pod else pod.containers:
        given = {f"requests.{name}" for name, _ in (*container.requests, *container.limits)}
        given |= {f"limits.{name}" for name, _ in container.limits}
        yield from (name for name in _REQUIRED if name not in given)
