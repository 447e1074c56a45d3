"""`explain -o json`. Its keys are public: docs/commands.md lists them."""

import json
from collections.abc import Sequence

from podfinalizer.cli import page
from podfinalizer.commands.explain import Look
from podfinalizer.core.timers import first_look
from podfinalizer.core.verdicts import Verdict
from podfinalizer.explain.advice import Adviser
from podfinalizer.explain.diagnosis import State
from podfinalizer.explain.report import Report, total_asked_for, total_stuck_quota
from podfinalizer.explain.wording import Advice, Commands
from podfinalizer.objects import quota
from podfinalizer.objects.pods import stuck_for

Entry = dict[str, object]


def show(reports: Sequence[Report], commands: Commands, look: Look, by_name: bool) -> None:
    pods: list[Entry] = []
    groups: list[Entry] = []
    workloads: list[Entry] = []
    diagnoses: list[Entry] = []
    for report in reports:
        job = report.job
        adviser = Adviser(report, commands)
        pods += [_pod(verdict, adviser, report) for verdict in report.verdicts]
        notes = [_note(name, report, commands) for name in report.diagnoses]
        owner = job.owner or None
        about: Entry = {
            "namespace": job.namespace,
            "group": job.group_name or None,
            "pod": job.pod_name or None,
            "owner": owner,
            "state": report.state,
            "workloads": [workload.name for workload in report.workloads],
        }
        diagnoses += [about | note for note in notes]
        is_shown = report.is_notable or (by_name and report.state is State.FAILED)
        if job.group_name and (report.stuck_for is not None or notes or is_shown):
            groups.append(_job(report, job.group_name) | {"notes": notes})
        if job.is_suspendable and (by_name or is_shown):
            name = job.workloads[0].name if job.workloads else None
            workloads.append(_job(report, name) | {"owner": owner, "notes": notes})
    document = {
        "pods": pods,
        "groups": groups,
        "workloads": workloads,
        "diagnoses": diagnoses,
        "quota": quota_entry(total_stuck_quota(reports)),
        "waiting": {
            "groups": sum(report.state is State.WAITING for report in reports),
            "quota": quota_entry(total_asked_for(reports)),
        },
        "complete": look.is_whole,
        "warnings": [warning.text for warning in look.warnings],
        "releases": [
            {"namespace": event.namespace, "time": event.time, "note": event.message}
            for event in look.releases
        ],
    }
    page.write(json.dumps(document, indent=2))


def _note(name: str, report: Report, commands: Commands) -> Entry:
    return {
        "name": name,
        "inTrouble": name in report.troubles,
        "seconds": _whole_seconds(report.lasted(name)),
        **advice_entry(report.advice(name, commands)),
    }


def _job(report: Report, name: str | None) -> Entry:
    return {
        "namespace": report.job.namespace,
        "name": name,
        "state": report.state,
        "inTrouble": bool(report.troubles),
        "place": report.place,
        "flavors": sorted(
            {usage.flavor for found in report.workloads for usage in found.usage} - {""}
        ),
        "failure": report.failure or None,
        "queue": (report.workloads[0].queue or None) if report.workloads else None,
        "clusterQueue": report.cluster_queue or None,
        "quota": quota_entry(report.stuck_quota),
    }


def _pod(verdict: Verdict, adviser: Adviser, report: Report) -> Entry:
    pod = verdict.pod
    timer = first_look(verdict.waits, report.status.now)
    is_known = report.job.group is not None and report.job.group.workload_known
    return {
        "namespace": pod.namespace,
        "name": pod.name,
        "uid": pod.uid,
        "group": pod.group or None,
        "node": pod.node or None,
        "action": "release" if verdict.releases else "hold",
        "reason": verdict.reason,
        "phase": pod.phase or None,
        "deleting": pod.deleting,
        "stuckSeconds": _whole_seconds(stuck_for(pod, report.status.now)),
        "lastOwner": verdict.last_owner if is_known else None,
        "waitsFor": timer.wait.waits_for if timer.wait else None,
        "wait": timer.wait.name if timer.wait else None,
        "awaits": timer.block.awaits if timer.block else None,
        "otherFinalizers": pod.other_finalizers,
        **advice_entry(adviser.on(verdict, [pod.name])),
        "state": report.state,
    }


def advice_entry(advice: Advice) -> Entry:
    return {
        "why": advice.why or None,
        "cure": advice.cure or None,
        "command": advice.command or None,
        "cost": advice.cost or None,
        "otherwise": advice_entry(advice.otherwise) if advice.otherwise else None,
    }


def _whole_seconds(seconds: float | None) -> int | None:
    return None if seconds is None else int(seconds)


def quota_entry(amounts: quota.Quota) -> dict[str, str]:
    return {name: quota.format_quantity(name, amount) for name, amount in amounts.items()}
