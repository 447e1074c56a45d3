"""Names why a group has stopped. docs/troubleshooting.md has a row for each name.

Pure, as the rules are. A diagnosis releases nothing, and `explain` puts it into words.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from enum import Enum, StrEnum, auto

from podfinalizer.core.model import Group, Pod, stuck_for
from podfinalizer.core.verdicts import Hold, Verdict

PATIENCE = 120.0  # for what Kueue, or podfinalizer, does within seconds when all is well
_SILENT_AFTER = 300.0  # past the grace period; a healthy kubelet needs seconds


class Diagnosis(StrEnum):
    WORKLOAD_UNKNOWN = "workload-unknown"
    FOREIGN_WORKLOAD = "foreign-workload"
    NOT_SERVING = "not-serving"
    SURGE = "surge"
    TOO_MANY_PODS = "too-many-pods"
    RECLAIMED_PLACE = "reclaimed-place"
    TOO_FEW_PODS = "too-few-pods"
    NOT_QUEUED = "not-queued"
    KUEUE_STALLED = "kueue-stalled"
    NO_PODS = "no-pods"
    VANISHED_PODS = "vanished-pods"
    NO_REPLACEMENT = "no-replacement"
    UNRELEASED = "unreleased"
    SILENT_NODE = "silent-node"
    OTHER_FINALIZER = "other-finalizer"
    DEACTIVATED = "deactivated"
    EVICTED = "evicted"
    QUEUED = "queued"


class Severity(Enum):
    FINE = auto()  # worth knowing, but meant or passing
    TROUBLE = auto()  # it stays so until someone acts


class Facts:
    """What the diagnoses, and their words, ask about a group."""

    def __init__(self, group: Group, verdicts: Sequence[Verdict], now: float) -> None:
        self.group, self.verdicts, self.now = group, verdicts, now
        self.pods = pods = sorted(group.pods, key=lambda pod: pod.name)
        self.live = [pod for pod in pods if pod.live]
        self.gated = [pod for pod in self.live if pod.gated and not pod.started]
        self.parent = (
            next((pod.traits.parent for pod in pods if pod.traits.parent), "")
            if group.key.group
            else ""
        )
        self.declared = max((pod.traits.total for pod in pods), default=0)
        self.own = own = group.workload
        # The Workload, if it is one that Kueue still works on.
        self.workload = own if own and not (own.finished or own.deleting) else None
        self.sizes = dict(own.roles) if own else {}
        self.size = sum(size or 0 for size in self.sizes.values())
        self.admitted = bool(self.workload and self.workload.usage and not self.workload.evicted)

    def is_old(self, moment: float | None) -> bool:
        return moment is not None and self.now - moment >= PATIENCE

    @property
    def long_admitted(self) -> bool:
        return (
            self.admitted and self.workload is not None and self.is_old(self.workload.admitted_at)
        )

    @property
    def lacks_serving(self) -> bool:
        return bool(self.parent) and not all(pod.traits.serving for pod in self.live or self.pods)

    @property
    def wanted(self) -> int:
        """How many pods the group's controllers want, at the least."""
        return max(sum(self.group.replica_sets), len(self.live)) if self.parent else 0

    @property
    def rolling(self) -> bool:
        controllers = {pod.traits.controller for pod in self.live}
        return len(self.group.replica_sets) > 1 or len(controllers) > 1

    @property
    def waits_without_workload(self) -> bool:
        known_absent = self.group.workload_known and self.group.namesake is None
        newest = max((pod.created_at for pod in self.gated), default=None)
        return bool(self.group.key.group) and known_absent and self.is_old(newest)

    @property
    def incomplete(self) -> bool:
        """Kueue would not make a Workload of these pods."""
        members = sum(not pod.inactive for pod in self.pods)
        return members < self.declared and not any(pod.traits.fast_admission for pod in self.pods)

    def silent(self) -> list[Pod]:
        stopping = (pod for pod in self.pods if not pod.gone)
        return [pod for pod in stopping if (stuck_for(pod, self.now) or 0) > _SILENT_AFTER]

    def kept_by_others(self) -> list[Pod]:
        return [pod for pod in self.pods if pod.other_finalizers and not pod.live]

    def overdue(self) -> list[Verdict]:
        due = (v for v in self.verdicts if v.releases or v.reason is Hold.DISABLED)
        return [v for v in due if self.is_old(v.pod.deleted_at) and v.stopping_until <= self.now]


def diagnose(facts: Facts) -> dict[Diagnosis, Severity]:
    """All that apply, causes before their effects."""
    return {name: severity for name, test in _DIAGNOSES.items() if (severity := test(facts))}


def plainly_well(group: Group) -> bool:
    """A quick test that nearly every group passes, and that spares it `decide` and `diagnose`."""
    count = len(group.pods)
    return sum(group.replica_sets) <= count > 0 and all(
        pod.live
        and not pod.gated
        and (
            not pod.group
            or (pod.traits.total == count and (pod.traits.serving or not pod.traits.parent))
        )
        for pod in group.pods
    )


def _trouble_if(condition: object) -> Severity | None:
    return Severity.TROUBLE if condition else None


def _fine_if(condition: object) -> Severity | None:
    return Severity.FINE if condition else None


def _workload_unknown(facts: Facts) -> Severity | None:
    return _trouble_if(any(v.reason is Hold.WORKLOAD_UNKNOWN for v in facts.verdicts))


def _foreign_workload(facts: Facts) -> Severity | None:
    group = facts.group
    return _trouble_if(group.workload_known and group.namesake and not facts.own and facts.live)


def _not_serving(facts: Facts) -> Severity | None:
    if not facts.lacks_serving:
        return None
    return Severity.TROUBLE if len(facts.live) < len(facts.pods) else Severity.FINE


def _surge(facts: Facts) -> Severity | None:
    return _trouble_if(facts.wanted > facts.declared > 0 and facts.rolling)


def _too_many_pods(facts: Facts) -> Severity | None:
    return _trouble_if(facts.wanted > facts.declared > 0 and not facts.rolling)


def _reclaimed_place(facts: Facts) -> Severity | None:
    # Kueue's webhook refuses to lower reclaimablePods, and Kueue counts them from the pods.
    if not (facts.workload and facts.admitted):
        return None
    if facts.lacks_serving and facts.workload.reclaimed:  # whose cure would lower them
        return Severity.TROUBLE
    staying = {verdict.pod.uid for verdict in facts.verdicts if not verdict.releases}
    counted = Counter(pod.traits.role for pod in facts.pods if pod.succeeded and pod.uid in staying)
    return _trouble_if(
        facts.pods and any(n > counted[role] for role, n in facts.workload.reclaimed)
    )


def _too_few_pods(facts: Facts) -> Severity | None:
    if facts.waits_without_workload:
        return _trouble_if(facts.incomplete)
    short = facts.long_admitted and 0 < len(facts.pods) < facts.size
    # While all that are left are leaving, the group is ending and not waiting.
    stays = any(not verdict.releases for verdict in facts.verdicts)
    return _trouble_if(short and stays and not _reclaimed_place(facts))


def _not_queued(facts: Facts) -> Severity | None:
    return _trouble_if(facts.waits_without_workload and not facts.incomplete)


def _kueue_stalled(facts: Facts) -> Severity | None:
    # MultiKueue's pods stay gated here for good.
    if not (facts.workload and facts.long_admitted) or facts.workload.remote:
        return None
    batch = not any(pod.traits.serving for pod in facts.pods)
    done = batch and sum(pod.succeeded for pod in facts.pods) >= facts.size > 0
    # To Kueue a deleted pod that has succeeded still fills its place, even in a serving group.
    fits = sum(not (pod.failed or pod.withdrawn) for pod in facts.pods) <= facts.size
    gated = fits and any(facts.is_old(pod.created_at) for pod in facts.gated)
    return _trouble_if((done and not facts.parent) or (gated and not _reclaimed_place(facts)))


def _no_pods(facts: Facts) -> Severity | None:
    return _trouble_if(not facts.pods and facts.own and facts.own.usage and not facts.own.finished)


def _vanished_pods(facts: Facts) -> Severity | None:
    return _trouble_if(not facts.pods and facts.group.single_workloads)


def _no_replacement(facts: Facts) -> Severity | None:
    if facts.lacks_serving or (
        facts.workload and (facts.workload.evicted or not facts.workload.active)
    ):
        return None
    waiting = (Hold.AWAITING_REPLACEMENT, Hold.LAST_OWNER)
    return _trouble_if(
        any(
            v.reason in waiting or (v.reason is Hold.UNDELETED and v.pod.traits.serving)
            for v in facts.verdicts
        )
    )


def _unreleased(facts: Facts) -> Severity | None:
    return _trouble_if(facts.overdue())


def _silent_node(facts: Facts) -> Severity | None:
    return _trouble_if(facts.silent())


def _other_finalizer(facts: Facts) -> Severity | None:
    kept = facts.kept_by_others()
    return _trouble_if(any(facts.is_old(pod.deleted_at) for pod in kept)) or _fine_if(kept)


def _deactivated(facts: Facts) -> Severity | None:
    return _fine_if(facts.workload and not facts.workload.active)


def _evicted(facts: Facts) -> Severity | None:
    return _fine_if(facts.workload and facts.workload.active and facts.workload.evicted)


def _queued(facts: Facts) -> Severity | None:
    waits = facts.workload and facts.workload.active and not facts.workload.evicted
    return _fine_if(waits and not facts.admitted and facts.gated)


_DIAGNOSES: dict[Diagnosis, Callable[[Facts], Severity | None]] = {
    Diagnosis.WORKLOAD_UNKNOWN: _workload_unknown,
    Diagnosis.FOREIGN_WORKLOAD: _foreign_workload,
    Diagnosis.NOT_SERVING: _not_serving,
    Diagnosis.SURGE: _surge,
    Diagnosis.TOO_MANY_PODS: _too_many_pods,
    Diagnosis.RECLAIMED_PLACE: _reclaimed_place,
    Diagnosis.TOO_FEW_PODS: _too_few_pods,
    Diagnosis.NOT_QUEUED: _not_queued,
    Diagnosis.KUEUE_STALLED: _kueue_stalled,
    Diagnosis.NO_PODS: _no_pods,
    Diagnosis.VANISHED_PODS: _vanished_pods,
    Diagnosis.NO_REPLACEMENT: _no_replacement,
    Diagnosis.UNRELEASED: _unreleased,
    Diagnosis.SILENT_NODE: _silent_node,
    Diagnosis.OTHER_FINALIZER: _other_finalizer,
    Diagnosis.DEACTIVATED: _deactivated,
    Diagnosis.EVICTED: _evicted,
    Diagnosis.QUEUED: _queued,
}
