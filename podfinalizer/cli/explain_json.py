"""`explain -o json`. Its keys are public: docs/commands.md lists them."""

import json
from collections.abc import Sequence

from podfinalizer.cli import page
from podfinalizer.commands.explain import Look
from podfinalizer.core.timers import first_look
from podfinalizer.core.verdicts import Verdict
from podfinalizer.explain.advice import Adviser
from podfinalizer.explain.diagnosis import State
from podfinalizer.explain.report import Report, total_asked_for, total_booked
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
        adviser, key = Adviser(report, commands), report.group.key
        pods += [
            _pod(v, adviser.on(v, [v.pod.name]), report.census.now)
            | {"state": report.state}
            | ({} if report.group.workload_known else {"lastOwner": None})
            for v in report.verdicts
        ]
        notes = [
            {
                "name": name,
                "inTrouble": name in report.troubles,
                "seconds": _whole(report.lasted(name)),
            }
            | _advice(report.advice(name, commands))
            for name in report.diagnoses
        ]
        about: Entry = {
            "namespace": key.namespace,
            "group": key.group or None,
            "pod": key.single_pod or None,
            "owner": next((each.made_for or None for each in report.workloads), None),
            "state": report.state,
            "workloads": [workload.name for workload in report.workloads],
        }
        diagnoses += [about | note for note in notes]
        if key.group and (report.stuck_for is not None or notes or report.state is not State.FINE):
            groups.append(_group(report, key.group) | {"notes": notes})
        if (other := report.group.other_kind) and (by_name or report.state is not State.FINE):
            workloads.append(_group(report, other.name) | {"owner": about["owner"], "notes": notes})
    document = {
        "pods": pods,
        "groups": groups,
        "workloads": workloads,
        "diagnoses": diagnoses,
        "quota": _quota(total_booked(reports)),
        "waiting": {
            "groups": sum(report.state is State.WAITING for report in reports),
            "quota": _quota(total_asked_for(reports)),
        },
        "complete": look.is_whole,
        "warnings": [gap.text for gap in look.gaps],
        "releases": [
            {"namespace": each.namespace, "time": each.time, "note": each.message}
            for each in look.releases
        ],
    }
    page.write(json.dumps(document, indent=2))


def _group(report: Report, name: str) -> Entry:
    key, workload = report.group.key, report.group.workload or report.group.other_kind
    return {
        "namespace": key.namespace,
        "name": name,
        "state": report.state,
        "inTrouble": bool(report.troubles),
        "queue": (workload and workload.queue) or None,
        "clusterQueue": report.cluster_queue or None,
        "quota": _quota(report.booked),
    }


def _pod(verdict: Verdict, advice: Advice, now: float) -> Entry:
    pod, timer = verdict.pod, first_look(verdict.waits, now)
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
        "stuckSeconds": _whole(stuck_for(pod, now)),
        "lastOwner": verdict.last_owner,
        "waitsFor": timer.wait and timer.wait.waits_for,
        "wait": timer.wait and timer.wait.name,
        "awaits": timer.block and timer.block.awaits,
        "otherFinalizers": pod.other_finalizers,
        **_advice(advice),
    }


def _advice(advice: Advice) -> Entry:
    texts = {key: getattr(advice, key) or None for key in ("why", "cure", "command", "cost")}
    return texts | {"otherwise": advice.otherwise and _advice(advice.otherwise)}


def _whole(seconds: float | None) -> int | None:
    return None if seconds is None else int(seconds)


def _quota(amounts: quota.Quota) -> dict[str, str]:
    return {name: quota.format_quantity(name, amount) for name, amount in amounts.items()}
