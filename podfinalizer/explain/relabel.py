"""The cure that corrects one of Kueue's labels on a job that has not started."""

from podfinalizer.explain.job import Job
from podfinalizer.explain.wording import Advice, Commands

# The kinds on which Kueue is known to accept a change of its labels.
_RESOURCES = {
    "Job": "job.batch",
    "StatefulSet": "statefulset.apps",
    "JobSet": "jobset.jobset.x-k8s.io",
}


def relabel(job: Job, label: str, value: str, commands: Commands) -> Advice | None:
    """Return None if the label cannot be changed, or something would change it back."""
    if not job.is_submitted:
        return Advice("", f"set its label {label} to {value}, which exists.")
    kind, _, name = job.owner.partition("/")
    if kind not in _RESOURCES:
        return None
    command = commands.kubectl(
        "label", f"{_RESOURCES[kind]}/{name}", f"{label}={value}", "--overwrite"
    )
    if cron_job := job.cron_job:
        if cron_job.controller:
            return None
        template = {"spec": {"jobTemplate": {"metadata": {"labels": {label: value}}}}}
        return Advice(
            "",
            f"name {value} in the template of its CronJob, which fixes the runs to come:",
            commands.patch([cron_job.kubectl_name], template),
            "none. The present run keeps its label, and under concurrencyPolicy: Forbid it holds"
            " up the later ones.",
            Advice("", "fix this run too:", command),
        )
    if job.owner_object and job.owner_object.controller:
        return None
    return Advice("", f"name {value}, which exists:", command)
