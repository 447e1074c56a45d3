"""Says whether the ResourceQuotas of a namespace could ever hold the pods of a new job."""

from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal

from podfinalizer.objects.quota import format_quantity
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


def refusals(workload: Workload, copies: int, snapshot: ClusterSnapshot) -> Iterator[str]:
    """Yield a sentence for each limit that its pods would break, even in an empty namespace."""
    needed = defaultdict[str, Decimal](Decimal)
    unset = set[str]()
    for role in workload.progress.templates:
        if role.resources is None or not role.count:
            continue
        pod = role.resources.as_stored().with_defaults(snapshot.limit_ranges(workload.namespace))
        pods = role.least * copies
        needed["pods"] += pods
        for prefix, amounts in (("requests", pod.requests()), ("limits", pod.limits())):
            for resource, amount in amounts.items():
                needed[f"{prefix}.{resource}"] += amount * pods
        for container in () if pod.of_the_pod else pod.containers:
            given = {f"requests.{name}" for name, _ in (*container.requests, *container.limits)}
            given |= {f"limits.{name}" for name, _ in container.limits}
            unset |= set(_REQUIRED) - given

    # A LimitRange that was not read may set what the template leaves out.
    knows_defaults = snapshot.knows("limitranges", workload.namespace)
    for quota in snapshot.resource_quotas:
        for key, hard in quota.hard if quota.namespace == workload.namespace else ():
            name = _ALIASES.get(key, key)
            _, _, resource = name.partition(".")
            if name in unset and knows_defaults:
                yield f"The ResourceQuota {quota.name} refuses a container with no {name}."
            elif needed[name] > hard:
                yield (
                    f"Its pods need {format_quantity(resource, needed[name])} {key}, and the"
                    f" ResourceQuota {quota.name} allows {format_quantity(resource, hard)}."
                )
