"""`explain -o json`. Its keys are public: docs/commands.md lists them."""

import json

import click
from msgspec.structs import asdict

from podfinalizer.core import quota
from podfinalizer.core.report import Report, stuck_for, total_booked
from podfinalizer.core.rules import Verdict
from podfinalizer.explain.advice import Advice, Adviser, Context


def show(reports: list[Report], context: Context, warnings: list[str]) -> None:
    pods, groups = [], []
    for report in reports:
        adviser, key = Adviser(report, context), report.group.key
        pods += [_pod(verdict, adviser.on(verdict), report.now) for verdict in report.verdicts]
        notes = adviser.beyond_reach()
        if key.group and (report.stuck_for is not None or report.booked or notes):
            workload = report.group.workload
            groups.append(
                {
                    "namespace": key.namespace,
                    "name": key.group,
                    "queue": (workload and workload.queue) or None,
                    "clusterQueue": report.cluster_queue or None,
                    "quota": _quota(report.booked),
                    "notes": [_advice(note) for note in notes],
                }
            )
    total = _quota(total_booked(reports))
    document = {"pods": pods, "groups": groups, "quota": total, "warnings": warnings}
    click.echo(json.dumps(document, indent=2))


def _pod(verdict: Verdict, advice: Advice, now: float) -> dict[str, object]:
    pod = verdict.pod
    age = stuck_for(pod, now)
    return {
        "namespace": pod.namespace,
        "name": pod.name,
        "uid": pod.uid,
        "group": pod.group or None,
        "action": "release" if verdict.releases else "hold",
        "reason": verdict.reason,
        "phase": pod.phase or None,
        "deleting": pod.deleting,
        "stuckSeconds": None if age is None else int(age),
        "lastOwner": verdict.last_owner,
        "waitsFor": verdict.waits_for,
        "otherFinalizers": pod.other_finalizers,
        **_advice(advice),
    }


def _advice(advice: Advice) -> dict[str, str | None]:
    return {key: text or None for key, text in asdict(advice).items()}


def _quota(amounts: quota.Quota) -> dict[str, str]:
    return {name: quota.quantity(name, amount) for name, amount in amounts.items()}
