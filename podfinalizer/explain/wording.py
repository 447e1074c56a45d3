"""The form of a piece of advice, and the commands and cures that several pieces share."""

import json
import shlex
from collections.abc import Collection, Iterable

from msgspec import Struct
from msgspec.structs import replace

from podfinalizer.explain.census import Census
from podfinalizer.kueue.refusals import POD_SET
from podfinalizer.objects.versions import KUEUE_DEPLOYMENT
from podfinalizer.objects.workloads import Workload
from podfinalizer.text import counted

# From Kubernetes 1.35 the short name can mean another resource.
WORKLOADS = "workloads.kueue.x-k8s.io"
NO_SURGE = {
    "spec": {
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}
    }
}
NEEDS_THE_CONTROLLER = (
    "This needs podfinalizer to be running, which `podfinalizer check` tells. Without it, Kueue"
    " up to 0.19.2 lets an old pod that exits 0 keep its place, and the rollout can leave no"
    " replica serving."
)
HOLD_THE_LAUNCHER = (
    "Let no new pod be made until the old ones have vanished: Kueue would count one that exits 0"
    " into the next Workload, and can then stall on the group or never fill that place."
)


class Advice(Struct, frozen=True):
    why: str
    cure: str = ""  # the cheapest
    command: str = ""
    cost: str = ""
    otherwise: "Advice | None" = None  # a dearer cure, with no `why` of its own


class Commands(Struct, frozen=True):
    """Spells commands that reach the cluster that was explained."""

    flags: tuple[str, ...] = ()
    from_files: bool = False
    namespace: str = ""
    kueue_deployment: tuple[str, str] = KUEUE_DEPLOYMENT

    def within(self, namespace: str) -> "Commands":
        return replace(self, namespace=namespace)

    def spell(self, *words: str, namespace: str = "") -> str:
        return shlex.join([*words, *(("-n", namespace) if namespace else ()), *self.flags])

    def kubectl(self, *words: str) -> str:
        return self.spell("kubectl", *words, namespace=self.namespace)

    def podfinalizer(self, *words: str) -> str:
        if self.kueue_deployment != KUEUE_DEPLOYMENT:
            words += (f"--kueue-deployment={'/'.join(self.kueue_deployment)}",)
        return self.spell("podfinalizer", *words, namespace=self.namespace)

    def patch(self, target: Iterable[str], body: object, kind: str = "merge") -> str:
        text = json.dumps(body, separators=(",", ":"))
        return self.kubectl("patch", *target, f"--type={kind}", "-p", text)


def workload_of(census: Census) -> tuple[str, str]:
    """As kubectl names it. It is never a foreign one, which no cure may touch."""
    assert census.own_workload
    return WORKLOADS, census.own_workload.name


def describe(census: Census, commands: Commands, target: tuple[str, ...] = ()) -> str:
    """A kind of queue, or one queue; by default the group's Workload."""
    if not target:
        return commands.kubectl("describe", *workload_of(census))
    kind, *name = target
    words = ("describe" if name else "get", f"{kind.removesuffix('s')}s.kueue.x-k8s.io", *name)
    is_namespaced = kind.startswith("localqueue")
    return commands.kubectl(*words) if is_namespaced else commands.spell("kubectl", *words)


def owner_of(workload: Workload) -> str:
    """As kubectl names it; or the Workload itself, if nothing owns it."""
    kind, _, name = workload.made_for.partition("/")
    resource = ".".join(filter(None, (kind.lower(), workload.owners_api)))
    return f"{resource}/{name}" if name else f"{WORKLOADS}/{workload.name}"


def kueue_says(census: Census, condition: str = "QuotaReserved") -> str:
    return quoted("Kueue", POD_SET.sub("", census.progress.condition(condition).message))


def end_the_group(census: Census, commands: Commands, cure: str = "end the group:") -> Advice:
    finished = sum(pod.terminated for pod in census.pods)
    lost = [counted(len(census.live), "live pod")] * bool(census.live)
    lost += [f"{counted(finished, 'finished pod')}, logs and all"] * bool(finished)
    pods = f", Kueue deletes its {' and its '.join(lost)}" if lost else ""
    cost = f"the group ends{pods}, and its quota and its place in the queue are lost."
    may_linger = (pod for pod in census.pods if pod.node and (pod.live or pod.in_grace_period))
    if census.group.key.group and not all(pod.failed for pod in may_linger):
        cost += f" {HOLD_THE_LAUNCHER}"
    return Advice("", cure, commands.kubectl("delete", *workload_of(census), "--wait=false"), cost)


def ask_kueue(census: Census, commands: Commands, why: str, cure: str) -> Advice:
    """Its log, then a restart. Kueue can wait for good on a pod that has vanished, and its search
    for the flavors of several roles can go round in a circle. Both are only in its memory.
    """
    home, name = commands.kueue_deployment
    log = commands.spell("kubectl", "logs", f"deployment/{name}", "--tail=20000", namespace=home)
    restart = Advice(
        "",
        "if it names no such cause, restart Kueue:",
        commands.spell("kubectl", "rollout", "restart", f"deployment/{name}", namespace=home),
        "admissions pause for some seconds. Running pods are not touched.",
    )
    namespace = shlex.quote(census.group.key.namespace)
    return Advice(why, cure, f"{log} | grep -F -- {namespace} | tail", otherwise=restart)


def listed(names: Iterable[str], most: int = 5) -> str:
    names = list(dict.fromkeys(names))
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def is_or_are(names: Collection[object]) -> str:
    return "is" if len(names) == 1 else "are"


def quoted(who: str, *words: str) -> str:
    text = ": ".join(filter(None, words))
    return f' {who} says: "{text.removesuffix(".")}".' if text else ""
