"""Builds a job of each kind from a pod's spec, as a person would write its manifest."""

from podfinalizer.sandbox.objects import KUEUE

KINDS = ("job", "cronjob", "pod", "group", "deployment", "statefulset", "jobset", "lws", "workload")


def resource_of(body):
    return f"{body['kind'].lower()}s"


def manifest(kind, name, labels, spec, size, kueue_version="v1beta2", annotations=None):
    """Return the objects of a job of so many pods. Each pod has the label `app` with its name."""
    metadata = {"name": name, "labels": dict(labels)}
    about_pods = {"labels": {"app": name}, "annotations": dict(annotations or {})}
    batch = {"metadata": about_pods, "spec": spec | {"restartPolicy": "Never"}}
    serving = {"metadata": about_pods, "spec": spec | {"restartPolicy": "Always"}}
    job = {"parallelism": size, "completions": size, "template": batch}
    replicated = {"replicas": size, "selector": {"matchLabels": {"app": name}}, "template": serving}

    def of(api, its_kind, its_spec, its_metadata=metadata):
        return {"apiVersion": api, "kind": its_kind, "metadata": its_metadata, "spec": its_spec}

    def pod(its_name, more_labels=(), more_annotations=()):
        about = {
            "name": its_name,
            "labels": {**labels, "app": name, **dict(more_labels)},
            "annotations": about_pods["annotations"] | dict(more_annotations),
        }
        return of("v1", "Pod", batch["spec"], about)

    match kind:
        case "job":
            return [of("batch/v1", "Job", job)]
        case "cronjob":
            template = {"metadata": {"labels": dict(labels)}, "spec": job}
            cron = {"schedule": "* * * * *", "concurrencyPolicy": "Forbid", "jobTemplate": template}
            return [of("batch/v1", "CronJob", cron, {"name": name})]
        case "pod":
            return [pod(name)]
        case "group":
            group = {KUEUE + "pod-group-name": name}
            count = {KUEUE + "pod-group-total-count": str(size)}
            return [pod(f"{name}-{number}", group, count) for number in range(size)]
        case "deployment":
            return [of("apps/v1", "Deployment", replicated)]
        case "statefulset":
            return [of("apps/v1", "StatefulSet", replicated | {"podManagementPolicy": "Parallel"})]
        case "jobset":
            one = job | {"parallelism": 1, "completions": 1}
            replicas = {"driver": 1, "workers": size - 1}
            jobs = [
                {"name": role, "replicas": count, "template": {"spec": one}}
                for role, count in replicas.items()
                if count
            ]
            return [of("jobset.x-k8s.io/v1alpha2", "JobSet", {"replicatedJobs": jobs})]
        case "lws":
            group = {"size": size, "leaderTemplate": serving, "workerTemplate": serving}
            sets = {"replicas": 1, "leaderWorkerTemplate": group}
            return [of("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", sets)]
    role = {"name": "main", "count": size, "template": {"spec": batch["spec"]}}
    workload = {"queueName": labels[KUEUE + "queue-name"], "podSets": [role]}
    return [of(f"kueue.x-k8s.io/{kueue_version}", "Workload", workload, {"name": name})]
