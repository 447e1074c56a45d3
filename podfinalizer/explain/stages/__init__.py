"""The diagnoses, in the order in which Kueue's reconciler meets them."""

from podfinalizer.explain.stages import leaving, pods, quota, start, workload

STAGES = {
    "leaving": leaving.DIAGNOSES,
    "pods": pods.DIAGNOSES,
    "Workload": workload.DIAGNOSES,
    "quota": quota.DIAGNOSES,
    "start": start.DIAGNOSES,
}
DIAGNOSES = {each.name: each for stage in STAGES.values() for each in stage}
