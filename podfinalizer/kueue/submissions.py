"""Finds the jobs among the objects of a manifest, and how Kueue would queue each."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from podfinalizer.kueue import job_objects
from podfinalizer.kueue.files import FileError
from podfinalizer.kueue.job_objects import QUEUE_NAME
from podfinalizer.kueue.manifests import DryRun, Manifest
from podfinalizer.kueue.pod_sets import Pods, PodSet, as_workload, pods_of, workload_of
from podfinalizer.kueue.wire import KUEUE
from podfinalizer.objects.job_objects import JobObject
from podfinalizer.objects.pods import GroupKey
from podfinalizer.objects.snapshot import ClusterSnapshot
from podfinalizer.objects.submissions import Submission
from podfinalizer.objects.templates import Template
from podfinalizer.objects.workloads import Workload
from podfinalizer.text import counted

_COVERED = {  # the API group, by kind
    "Job": "batch",
    "CronJob": "batch",
    "JobSet": "jobset.x-k8s.io",
    "LeaderWorkerSet": "leaderworkerset.x-k8s.io",
    "Workload": KUEUE,
    "Pod": "",
    "Deployment": "apps",
    "StatefulSet": "apps",
}
_MOST_ROLES = 18  # in a Workload of the newest Kueue
_NOT_ASKED = "The API server could not be asked whether it accepts it."

Check = Callable[[Manifest], DryRun]


class _Member(NamedTuple):
    """An object whose pods are part of a pod group."""

    manifest: Manifest
    pods: Pods
    check: DryRun

    @property
    def pod_set(self) -> PodSet:
        return self.pods.sets[0]._replace(size=self.pods.sets[0].size * self.pods.copies)


def submissions_in(
    manifests: Sequence[Manifest], snapshot: ClusterSnapshot, check: Check
) -> list[Submission]:
    """Return the jobs in the order in which Kueue would get them. Raises FileError."""
    in_order: list[Submission | tuple[str, str]] = []
    groups = defaultdict[tuple[str, str], list[_Member]](list)
    for manifest in manifests:
        try:
            found = _read(manifest, snapshot, check)
        except ValueError as error:
            raise FileError(f"{manifest.place} is not valid: {error}") from None
        if isinstance(found, _Member):
            key = manifest.namespace, found.pod_set.template.setting("pod-group-name")
            if key not in groups:
                in_order.append(key)
            groups[key].append(found)
        elif found:
            in_order.append(found)
    return [
        entry if isinstance(entry, Submission) else _of_group(*entry, groups[entry], snapshot)
        for entry in in_order
    ]


def _read(
    manifest: Manifest, snapshot: ClusterSnapshot, check: Check
) -> Submission | _Member | None:
    namespace = manifest.namespace
    owner = f"{manifest.kind}/{manifest.name}"
    if _COVERED.get(manifest.kind) != manifest.api_group:
        if QUEUE_NAME not in ((manifest.body.get("metadata") or {}).get("labels") or ()):
            return None
        return Submission(namespace, owner, doubt=f"the kind {manifest.kind} is not covered")
    if not manifest.name:
        raise ValueError("it has neither a name nor a generateName")
    if manifest.kind == "Workload":
        checked = check(manifest)
        spec = checked.body.get("spec") or {}
        workload = as_workload(namespace, owner, spec)
        about = JobObject(namespace, "Workload", manifest.name, KUEUE, queue=workload.queue)
        return _with(Submission(namespace, owner, about, workload), checked)

    checks = []
    if manifest.kind == "CronJob":  # Kueue sees only its Jobs
        checks.append(check(manifest))
        manifest = _job_of(manifest)
    pods_of(manifest)  # so that a fault in the file is named with its line, and not by the server
    is_serving = manifest.api_group in ("", "apps")
    if is_serving and not _may_be_queued(manifest, snapshot):
        return None
    checks.append(check(manifest))
    manifest = replace(manifest, body=checks[-1].body)
    pods = pods_of(manifest)
    about = _about(manifest)
    template = pods.sets[0].template if pods.sets else None
    is_own_group = manifest.kind == "StatefulSet" and about.queue
    has_gated_pods = is_serving or (manifest.kind == "Job" and not about.queue)
    if template and template.setting("pod-group-name") and has_gated_pods and not is_own_group:
        return _Member(manifest, pods, checks[-1])

    if template and about.labels_its_pods and not about.queue:
        if not _may_queue_pods(about, snapshot):
            fault = f"Kueue does not queue it: {about.stray_queue_label}."
            return Submission(namespace, owner, fault=fault)
        about, pods = _one_by_one(about, pods, must_all_run=is_serving)
    return _with(_submission(owner, about, pods, snapshot), *checks)


def _may_queue_pods(about: JobObject, snapshot: ClusterSnapshot) -> bool:
    configuration = snapshot.configuration
    return not about.suspended and (configuration is None or configuration.queues_pods)


def _one_by_one(about: JobObject, pods: Pods, must_all_run: bool) -> tuple[JobObject, Pods]:
    """Return what Kueue sees of an owner whose pods it queues singly, by their own labels."""
    [pod_set] = pods.sets
    queue = pod_set.template.setting("queue-name")
    priority = pod_set.template.setting("priority-class")
    a_pod = replace(about, kind="Pod", api_group="", queue=queue, priority_class=priority)
    copies = pods.copies * pod_set.size if must_all_run else 1
    return a_pod, replace(pods, sets=[pod_set._replace(size=1)], copies=copies)


def _job_of(cron_job: Manifest) -> Manifest:
    template = (cron_job.body.get("spec") or {}).get("jobTemplate")
    if not isinstance(template, dict):
        raise ValueError("it has no spec.jobTemplate")
    metadata = (template.get("metadata") or {}) | {"generateName": cron_job.name}
    body = {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": metadata,
        "spec": template.get("spec"),
    }
    return replace(cron_job, kind="Job", body=body)


def _may_be_queued(manifest: Manifest, snapshot: ClusterSnapshot) -> bool:
    """Most Pods, Deployments and StatefulSets in a chart have nothing to do with Kueue."""
    configuration = snapshot.configuration
    about = _about(manifest)
    return bool(
        about.queue
        or about.stray_queue_label
        or pods_of(manifest).sets[0].template.setting("pod-group-name")
        or _default_queue(manifest.namespace, snapshot)
        or (configuration and configuration.manages_unlabelled)
    )


def _default_queue(namespace: str, snapshot: ClusterSnapshot) -> str:
    return "default" if (namespace, "default") in snapshot.queues.local else ""


def _about(manifest: Manifest) -> JobObject:
    kind = job_objects.Kind(manifest.api_group, manifest.kind)
    _, about = job_objects.decode(kind, msgspec.json.encode(manifest.body))
    if about is None:
        raise ValueError("its metadata or its spec has a field of the wrong type")
    return replace(about, namespace=manifest.namespace, own_name=manifest.name, ending=None)


def _submission(owner: str, about: JobObject, pods: Pods, snapshot: ClusterSnapshot) -> Submission:
    specs = [pod_set.template.spec for pod_set in pods.sets]
    priority = next(filter(None, (spec.get("priorityClassName") for spec in specs)), "")
    queue = about.queue or _default_queue(about.namespace, snapshot)
    about = replace(about, queue=queue, pod_priority_class=str(priority))
    warnings = []
    if pods.surges:
        warnings.append(
            "Its rollouts start new pods before they stop old ones, and hang if the queue has no"
            " room for both. maxSurge: 0 avoids that."
        )
    fault = ""
    if len(pods.sets) > _MOST_ROLES:
        fault = f"It has {len(pods.sets)} roles, and a Workload takes at most {_MOST_ROLES}."
    workload = workload_of(about.namespace, owner, queue, pods.sets)
    if about.kind in ("Pod", "Deployment"):
        workload = _from_stored_pods(workload, snapshot)
    return Submission(
        about.namespace, owner, about, workload, pods.copies, fault=fault, warnings=tuple(warnings)
    )


def _from_stored_pods(workload: Workload, snapshot: ClusterSnapshot) -> Workload:
    """Kueue makes these Workloads from pods that exist, and not from a template."""

    def as_stored(role: Template) -> Template:
        if runtime_class := snapshot.runtime_classes.get(role.runtime_class):
            role = runtime_class.with_placement(role)
        return replace(role, resources=role.resources.as_stored()) if role.resources else role

    roles = tuple(map(as_stored, workload.progress.templates))
    return replace(workload, progress=replace(workload.progress, templates=roles))


def _with(submission: Submission, *checks: DryRun) -> Submission:
    """Add what the API server has said."""
    for check in checks:
        if check.refusal:
            return replace(submission, fault=f'The API server refuses it: "{check.refusal}"')
    if all(check.was_asked for check in checks):
        return submission
    return replace(submission, warnings=(*submission.warnings, _NOT_ASKED))


def _of_group(
    namespace: str, name: str, members: Sequence[_Member], snapshot: ClusterSnapshot
) -> Submission:
    first = members[0]
    template = first.pod_set.template
    queue = template.setting("queue-name") or _about(first.manifest).queue
    about = JobObject(
        namespace, "Pod", name, queue=queue, priority_class=template.setting("priority-class")
    )
    roles: dict[object, PodSet] = {}
    has_hashes = all(member.pod_set.template.setting("role-hash") for member in members)
    for member in members:
        pod_set = member.pod_set
        role = pod_set.template.setting("role-hash") if has_hashes else f"role-{len(roles) + 1}"
        key = (
            role
            if has_hashes
            else workload_of("", "", "", [pod_set._replace(size=1)]).progress.templates
        )
        known = roles.get(key, pod_set._replace(name=role, size=0))
        roles[key] = known._replace(size=known.size + pod_set.size)
    in_order = sorted(roles.values(), key=lambda pod_set: pod_set.name)
    submission = _submission(f"Group/{name}", about, Pods(in_order), snapshot)
    submission = replace(
        submission,
        knows_its_order=has_hashes or len(roles) == 1,
        fault=submission.fault or next(_group_faults(members), ""),
        warnings=(*submission.warnings, *_group_warnings(members)),
    )
    has_begun = any(
        found.key == GroupKey(namespace, name) and found.in_use for found in snapshot.workloads
    )
    if has_begun and submission.fault:
        doubt = "the group has a Workload already, so these may be only some of its pods"
        submission = replace(submission, fault="", doubt=doubt)
    return _with(submission, *(member.check for member in members))


def _group_faults(members: Sequence[_Member]) -> Iterator[str]:
    templates = [member.pod_set.template for member in members]
    for setting in ("queue-name", "pod-group-total-count"):
        values = sorted({template.setting(setting) or "none" for template in templates})
        if len(values) > 1:
            yield f"Its pods disagree on their {setting}: {', '.join(values)}."
    total = templates[0].setting("pod-group-total-count")
    pods = sum(member.pod_set.size for member in members)
    if total != str(pods):
        yield f"It has {counted(pods, 'pod')}, and pod-group-total-count is {total or 'missing'}."
    for member in members:
        is_fast = member.pod_set.template.setting("pod-group-fast-admission") == "true"
        if member.pods.starts_in_order and member.pod_set.size > 1 and not is_fast:
            yield (
                f"{member.manifest.name} makes a pod only once the last one is ready, and Kueue"
                " starts none before all exist. It needs podManagementPolicy: Parallel."
            )


def _group_warnings(members: Sequence[_Member]) -> Iterator[str]:
    for member in members:
        if member.manifest.api_group != "apps":
            continue
        name = f"{member.manifest.kind.lower()}/{member.manifest.name}"
        if member.pod_set.template.setting("pod-group-serving") != "true":
            yield (
                f'The pods of {name} lack the annotation {KUEUE}/pod-group-serving: "true", so one'
                " that exits 0 is never replaced."
            )
        if member.pods.surges:
            yield (
                f"The first rollout of {name} will hang, since Kueue deletes each pod beyond the"
                " group's count. Set maxSurge: 0."
            )
        if member.manifest.kind == "StatefulSet" and len(members) == member.pod_set.size == 1:
            yield f"{name} is a pod group of one, which can restart in a loop. Drop the group name."
