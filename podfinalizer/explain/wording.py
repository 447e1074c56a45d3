"""The form of a piece of advice, and the commands and cures that several pieces share."""

import json
import shlex
from collections.abc import Sequence

from msgspec import Struct

from podfinalizer.core.diagnoses import Facts
from podfinalizer.core.report import Report
from podfinalizer.text import counted

# From Kubernetes 1.35 the short name can mean another resource.
WORKLOADS = "workloads.kueue.x-k8s.io"


class Advice(Struct, frozen=True):
    why: str
    cure: str = ""  # the cheapest
    command: str = ""
    cost: str = ""
    otherwise: "Advice | None" = None  # a dearer cure, with no `why` of its own


class Context(Struct, frozen=True):
    """Where the objects came from."""

    flags: tuple[str, ...] = ()  # so that a command reaches the cluster that was explained
    from_files: bool = False

    def command(self, *words: str, namespace: str = "") -> str:
        return shlex.join([*words, *(("-n", namespace) if namespace else ()), *self.flags])


class Speaker:
    """Speaks of one group, with that group's own names and numbers."""

    def __init__(self, report: Report, context: Context) -> None:
        self.facts = Facts(report.group, report.verdicts, report.now)
        self.policy = report.policy
        self.context = context
        self.key = report.group.key

    def kubectl(self, *words: str) -> str:
        return self.context.command("kubectl", *words, namespace=self.key.namespace)

    def podfinalizer(self, *words: str) -> str:
        return self.context.command("podfinalizer", *words, namespace=self.key.namespace)

    def patch(self, target: Sequence[str], body: object, kind: str = "merge") -> str:
        text = json.dumps(body, separators=(",", ":"))
        return self.kubectl("patch", *target, f"--type={kind}", "-p", text)

    def end_the_group(self, why: str = "") -> Advice:
        # `own` is never a foreign Workload, which no cure may delete.
        assert self.facts.own
        live = len(self.facts.live)
        stopped = f", Kueue deletes its {counted(live, 'live pod')}" if live else ""
        return Advice(
            why,
            "end the group:",
            self.kubectl("delete", WORKLOADS, self.key.group, "--wait=false"),
            f"the group ends{stopped}, and its quota and its place in the queue are lost.",
        )


def listed(names: Sequence[str], most: int = 5) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
