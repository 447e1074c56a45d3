"""The diagnoses, in the order in which Kueue's reconciler meets them.

Each diagnosis is a test, its advice and its record, which stand together in a module here.
"""

from typing import Any

from podfinalizer.explain.diagnosis import Diagnosis
from podfinalizer.explain.stages import (
    checks,
    leaving,
    not_queued,
    pod_counts,
    pod_places,
    quota,
    stalled,
    start,
    workload,
    workload_end,
)

STAGES: dict[str, tuple[Diagnosis[Any], ...]] = {
    "leaving": (
        leaving.UNRELEASED,
        leaving.SILENT_NODE,
        leaving.WILL_NOT_STOP,
        leaving.OTHER_FINALIZER,
    ),
    "pods": (
        pod_counts.NOT_SERVING,
        pod_counts.GROUP_OF_ONE,
        pod_counts.SURGE,
        pod_counts.TOO_MANY_PODS,
        pod_counts.TOO_FEW_PODS,
        pod_counts.CANNOT_CREATE,
        pod_places.ROLE_MISMATCH,
        pod_places.RECLAIMED_PLACE,
        pod_places.NO_REPLACEMENT,
    ),
    "Workload": (
        workload.WORKLOAD_UNKNOWN,
        workload.FOREIGN_WORKLOAD,
        workload.NO_PODS,
        workload.VANISHED_PODS,
        not_queued.NOT_QUEUED,
        workload_end.FINISHED_WORKLOAD,
        workload_end.LEFTOVER_WORKLOAD,
        workload_end.DEACTIVATED,
    ),
    "quota": (
        quota.INADMISSIBLE,
        quota.BLOCKED,
        quota.WAITS_ON_ITSELF,
        quota.QUEUED,
        quota.EVICTED,
        checks.ADMISSION_CHECK,
    ),
    "start": (
        stalled.KUEUE_STALLED,
        start.OTHER_GATE,
        start.NOT_STARTING,
        start.NOT_READY,
        start.UNEXPLAINED,
    ),
}
DIAGNOSES = {diagnosis.name: diagnosis for stage in STAGES.values() for diagnosis in stage}
