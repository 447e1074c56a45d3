"""Decodes a Job, a CronJob, a JobSet or any other object that Kueue may queue."""

import difflib
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec import Raw, Struct, field

from podfinalizer.kube import parsing
from podfinalizer.kube.parsing import Identity
from podfinalizer.kueue import conditions, wire
from podfinalizer.kueue.decode.fields import namespace_of, short_text
from podfinalizer.objects.conditions import Condition
from podfinalizer.objects.job_objects import JobObject, reference

QUEUE_NAME = f"{wire.KUEUE}/queue-name"
PRIORITY_CLASS = f"{wire.KUEUE}/priority-class"
_ENDINGS = ("Failed", "Complete", "Completed", "Succeeded")
_NEAR_MISS = 0.85  # of difflib's ratio; Kueue's other labels stay below that


class Kind(NamedTuple):
    api_group: str
    name: str

    @property
    def resource(self) -> str:
        return f"{self.name.lower()}s"


# What Kueue has an integration for, and CronJob.
KINDS = (
    Kind("batch", "Job"),
    Kind("batch", "CronJob"),
    Kind("jobset.x-k8s.io", "JobSet"),
    Kind("leaderworkerset.x-k8s.io", "LeaderWorkerSet"),
    Kind("trainer.kubeflow.org", "TrainJob"),
    *(
        Kind("kubeflow.org", f"{name}Job")
        for name in ("MPI", "PyTorch", "TF", "JAX", "Paddle", "XGBoost")
    ),
    *(Kind("ray.io", name) for name in ("RayJob", "RayCluster", "RayService")),
    Kind("workload.codeflare.dev", "AppWrapper"),
    Kind("sparkoperator.k8s.io", "SparkApplication"),
)


class _Metadata(Identity, rename="camel"):
    labels: dict[str, str] | None = None
    annotations: wire.Annotations | None = None
    owner_references: tuple[wire.Owner, ...] | None = None
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None


class _PodSpec(Struct, rename="camel"):
    priority_class_name: str = ""


class _Template(Struct):
    metadata: _Metadata | None = None
    spec: _PodSpec | None = None


class _RunPolicy(Struct):
    suspend: bool | None = None


class _Spec(Struct, rename="camel"):
    suspend: bool | None = None
    run_policy: _RunPolicy | None = None  # Kubeflow's kinds keep `suspend` here
    replicas: Any = None
    template: _Template | None = None


class _Status(Struct, rename="camel"):
    conditions: tuple[wire.Condition, ...] | None = None
    replicas: Any = None
    job_deployment_status: Any = None  # a RayJob has no conditions for its end
    phase: Any = None  # and nor has an AppWrapper


class _Object(Struct):
    metadata: _Metadata
    spec: _Spec = field(default_factory=_Spec)
    status: _Status | None = None


def decode(kind: Kind, source: Raw | bytes) -> tuple[Identity, JobObject | None]:
    """Return None for an object of another shape. Its Workload can still be judged."""
    try:
        raw = parsing.decode(source, _Object)
    except (ValueError, OverflowError):
        return parsing.identity_of(source), None
    meta = raw.metadata
    labels = meta.labels or {}
    status = raw.status or _Status()
    template = raw.spec.template or _Template()
    above = next((found for found in meta.owner_references or () if found.controller), None)
    replicas = wire.count(raw.spec.replicas)
    is_updating = conditions.find(status.conditions, "UpdateInProgress", "True") is not None
    return meta, JobObject(
        namespace_of(meta),
        kind.name,
        meta.name,
        kind.api_group,
        controller=short_text(reference(f"{above.kind}/{above.name}")) if above else "",
        queue=short_text(labels.get(QUEUE_NAME)),
        stray_queue_label=next(_stray_queue_labels(meta, template), ""),
        labels_its_pods=_names_a_queue(template),
        priority_class=short_text(labels.get(PRIORITY_CLASS)),
        pod_priority_class=short_text((template.spec or _PodSpec()).priority_class_name),
        suspended=bool(raw.spec.suspend or (raw.spec.run_policy or _RunPolicy()).suspend),
        created_at=meta.creation_timestamp.timestamp() if meta.creation_timestamp else None,
        deleting=meta.deletion_timestamp is not None,
        ending=_ending(status),
        replicas=replicas,
        is_surging=is_updating and (wire.count(status.replicas) or 0) > (replicas or 0),
    )


def _stray_queue_labels(meta: _Metadata, template: _Template) -> Iterator[str]:
    labels: Mapping[str, str] = meta.labels or {}
    if QUEUE_NAME in labels:
        return
    for key in filter(_is_a_near_miss, labels):
        yield f"its label {short_text(key)} is misspelt"
    if meta.annotations and meta.annotations.queue:
        yield f"it has {QUEUE_NAME} as an annotation, and not as a label"
    if _names_a_queue(template):
        yield f"the label {QUEUE_NAME} is on its pod template, and not in its own metadata"


def _names_a_queue(template: _Template) -> bool:
    return template.metadata is not None and QUEUE_NAME in (template.metadata.labels or ())


@lru_cache(maxsize=256)
def _is_a_near_miss(key: str) -> bool:
    return bool(difflib.get_close_matches(key.lower(), [QUEUE_NAME], cutoff=_NEAR_MISS))


def _ending(status: _Status) -> Condition | None:
    for kind in _ENDINGS:
        if found := conditions.find(status.conditions, kind, "True"):
            return conditions.kept(found)
        if kind in (status.job_deployment_status, status.phase):
            return Condition(kind, is_true=True)
    return None
