"""`explain clusterqueue/NAME` and `explain localqueue/NAME`."""

import json
from collections.abc import Sequence

from podfinalizer.cli import page
from podfinalizer.cli.explain_json import quota_entry
from podfinalizer.explain.queue_view import QueueView, QuotaRow
from podfinalizer.explain.wording import title
from podfinalizer.objects.quota import format_quantity, format_quota, is_extended, reserved
from podfinalizer.text import age

_MOST_ROWS = 8  # of each table, so that all three fit on one screen
_COLUMNS = ("nominal", "used", "borrowed", "lent", "available")


def show(view: QueueView, now: float) -> None:
    def since(moment: float | None) -> str:
        return age(max(0.0, now - moment)) if moment else "-"

    heading = f"ClusterQueue {view.name}"
    if view.local:
        heading = f"LocalQueue {view.local.namespace}/{view.local.name}, in the {heading}"
    if view.queue:
        heading += f": {view.queue.strategy}"
        heading += f", in the Cohort {view.queue.cohort}" if view.queue.cohort else ""
    page.say(heading, hang=2, color="bold")
    for remark in view.remarks:
        page.say(remark, indent=2)

    quotas = sorted(
        view.quotas, key=lambda row: (not is_extended(row.quota.resource), not row.used)
    )
    _table(
        ("FLAVOR", "RESOURCE", *map(str.upper, _COLUMNS)),
        [(*row.quota, *_amounts(row).values()) for row in quotas],
        "",
    )
    holders = [
        (
            title(workload) + (f" (borrows, in {workload.cluster_queue})" if is_borrower else ""),
            since(moment),
            format_quota(reserved(workload)),
        )
        for workload, moment, is_borrower in view.holders
    ]
    _table(("HELD BY", "FOR", "QUOTA"), holders, "No Workload that was read holds its quota.")
    waiting = [
        (
            str(place),
            title(workload),
            str(workload.priority),
            since(workload.created_at),
            cause,
            format_quota(asked),
        )
        for workload, place, asked, cause in view.waiting
    ]
    _table(
        ("#", "WAITING", "PRIO", "AGE", "WAITS FOR", "ASKS FOR"),
        waiting,
        "No Workload that was read is in line.",
    )


def show_json(views: Sequence[QueueView], now: float, warnings: Sequence[str]) -> None:
    queues = [
        {
            "clusterQueue": view.name,
            "localQueue": view.local.name if view.local else None,
            "namespace": view.local.namespace if view.local else None,
            "quotas": [row.quota._asdict() | _amounts(row) for row in view.quotas],
            "holders": [
                {
                    "namespace": workload.namespace,
                    "workload": workload.name,
                    "owner": workload.made_for or None,
                    "clusterQueue": workload.cluster_queue,
                    "seconds": int(max(0.0, now - since)) if since else None,
                    "quota": quota_entry(reserved(workload)),
                }
                for workload, since, _ in view.holders
            ],
            "waiting": [
                {
                    "namespace": workload.namespace,
                    "workload": workload.name,
                    "owner": workload.made_for or None,
                    "place": place,
                    "waitsFor": cause,
                    "quota": quota_entry(asked),
                }
                for workload, place, asked, cause in view.waiting
            ],
            "remarks": view.remarks,
        }
        for view in views
    ]
    page.write(json.dumps({"queues": queues, "warnings": warnings}, indent=2))


def _amounts(row: QuotaRow) -> dict[str, str]:
    return {name: format_quantity(row.quota.resource, getattr(row, name)) for name in _COLUMNS}


def _table(heading: Sequence[str], rows: Sequence[Sequence[str]], if_empty: str) -> None:
    if not rows and not if_empty:
        return
    page.say()
    if not rows:
        page.say(if_empty)
        return
    page.table([heading, *rows[:_MOST_ROWS]])
    if len(rows) > _MOST_ROWS:
        page.say(f"and {len(rows) - _MOST_ROWS} more, which `-o json` lists")
