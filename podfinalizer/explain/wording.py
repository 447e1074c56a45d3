"""The form of a piece of advice, and the words and commands that it is made of."""

import json
import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from podfinalizer.kueue.refusals import POD_SET
from podfinalizer.objects.pods import Pod
from podfinalizer.objects.queues import FlavorResource
from podfinalizer.objects.quota import format_quota, total
from podfinalizer.objects.versions import KUEUE_DEPLOYMENT
from podfinalizer.objects.workloads import Progress, Workload
from podfinalizer.scheduling.obstacles import LookAt

# From Kubernetes 1.35 the short name can mean another resource.
WORKLOADS = "workloads.kueue.x-k8s.io"


class Advice(Struct, frozen=True):
    why: str
    cure: str = ""  # the least disruptive
    command: str = ""
    cost: str = ""
    otherwise: "Advice | None" = None  # a more disruptive cure, which has no `why` of its own


class Commands(Struct, frozen=True):
    """Formats commands so that they reach the cluster that was explained."""

    flags: tuple[str, ...] = ()
    from_files: bool = False
    namespace: str = ""
    kueue_deployment: tuple[str, str] = KUEUE_DEPLOYMENT
    permitted: Callable[[Advice], Advice] = lambda advice: advice  # without what is forbidden

    def within(self, namespace: str) -> "Commands":
        return replace(self, namespace=namespace)

    def kubectl(self, *words: str) -> str:
        return self._format("kubectl", *words)

    def cluster_wide(self, *words: str) -> str:
        """Format a kubectl command for objects that are in no namespace."""
        return self.within("").kubectl(*words)

    def podfinalizer(self, *words: str) -> str:
        if self.kueue_deployment != KUEUE_DEPLOYMENT:
            words += (f"--kueue-deployment={'/'.join(self.kueue_deployment)}",)
        return self._format("podfinalizer", *words)

    def patch(self, target: Iterable[str], body: object, kind: str = "merge") -> str:
        text = json.dumps(body, separators=(",", ":"))
        return self.kubectl("patch", *target, f"--type={kind}", "-p", text)

    def show(self, what: LookAt) -> str:
        """Format a command that describes one of Kueue's objects, or lists those of a kind."""
        resource = f"{what.kind}s.kueue.x-k8s.io"
        words = ("describe", resource, what.name) if what.name else ("get", resource)
        return self.kubectl(*words) if what.kind == "localqueue" else self.cluster_wide(*words)

    def _format(self, *words: str) -> str:
        namespace = ("-n", self.namespace) if self.namespace else ()
        return shlex.join([*words, *namespace, *self.flags])


def title(workload: Workload) -> str:
    """Return the name by which its user knows a Workload, such as "Job ml/train"."""
    if not workload.made_for:
        kind = "group" if workload.made_for_group else "Workload"
        return f"{kind} {workload.namespace}/{workload.name}"
    kind, _, name = workload.made_for.partition("/")
    return f"{'pod' if kind == 'Pod' else kind} {workload.namespace}/{name}"


def owner_of(workload: Workload) -> str:
    """Return kubectl's name for the Workload's owner, or for the Workload if it has no owner."""
    kind, _, name = workload.made_for.partition("/")
    if not name:
        return f"{WORKLOADS}/{workload.name}"
    resource = f"{kind.lower()}.{workload.owners_api}" if workload.owners_api else kind.lower()
    return f"{resource}/{name}"


def asked_as(workload: Workload) -> str:
    """Return the argument with which `explain` is asked about the Workload's job."""
    kind, _, name = workload.made_for.partition("/")
    if workload.of_another_kind:
        return f"{kind.lower()}/{name}" if name else f"workload/{workload.name}"
    return name if kind == "Pod" else f"--group={workload.name}"


def listed(names: Iterable[str], most: int = 5) -> str:
    names = list(dict.fromkeys(names))
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def pod_names(pods: Iterable[Pod]) -> str:
    return listed(pod.name for pod in pods)


def is_or_are(subjects: Collection[object]) -> str:
    return "is" if len(subjects) == 1 else "are"


def quoted(who: str, *words: str) -> str:
    """Return a sentence, after a space, that quotes someone. It is empty if there are no words."""
    text = ": ".join(filter(None, words))
    return f' {who} says: "{text.removesuffix(".")}".' if text else ""


def kueue_says(progress: Progress, condition: str = "QuotaReserved") -> str:
    # A role's hash tells a reader nothing.
    return quoted("Kueue", POD_SET.sub("", progress.condition(condition).message))


def quota_by_flavor(usages: Iterable[Mapping[FlavorResource, Decimal]]) -> str:
    """Return text such as "8 nvidia.com/gpu, 4 cpu of the flavor a100"."""
    by_flavor = defaultdict(list)
    for usage in usages:
        for key, amount in usage.items():
            by_flavor[key.flavor].append((key.resource, amount))
    parts = (
        f"{format_quota(total(amounts))} of the flavor {flavor}"
        for flavor, amounts in by_flavor.items()
        if flavor and total(amounts)
    )
    return " and ".join(parts)
