"""The three stories that podfinalizer exists for. The demo and the end-to-end tests play them.

A story does what a user would do, and leaves the rest to Kueue and the kubelet. It returns a
scene, which knows what must follow once podfinalizer runs.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from podfinalizer.sandbox import objects
from podfinalizer.sandbox.objects import EXITS_WHEN_ASKED, KUEUE, LINGERS, pod_template
from podfinalizer.sandbox.tenant import Tenant


@dataclass(frozen=True)
class Scene:
    tenant: Tenant
    uids: dict[str, str]  # by name, as at the start
    freed: dict[str, str]  # the rule, by name
    epilogue: Callable[[], str]  # plays the story to its end, and says what was seen
    held: dict[str, str] = field(default_factory=dict)  # by name, why a deleted pod must stay
    finale: Callable[[], str] = lambda: ""  # the same for what only the stand-ins can play

    def insist_on_stuck(self) -> None:
        for name, uid in self.uids.items():
            self.tenant.insist_on_finalizer(name, uid)

    def await_freed(self) -> None:
        for name, rule in self.freed.items():
            self.tenant.await_release(name, self.uids[name], rule)
        for name in self.uids.keys() - self.freed.keys():
            self.tenant.insist_on_finalizer(name, self.uids[name])


def eviction(tenant: Tenant) -> Scene:
    """Kueue evicts two groups: the service web, and the batch job train. web-0 and web-1 exit,
    but Kueue leaves its finalizer on them, so they hang in Terminating and block their
    replacements. The other three pods must stay for now, and podfinalizer holds them on purpose."""
    uids: dict[str, str] = {}
    groups = {"web": ["web-0", "web-1", "web-2"], "train": ["train-0", "train-1"]}
    for group, names in groups.items():
        for name in names:
            on_term = LINGERS if name == names[-1] else EXITS_WHEN_ASKED
            tenant.submit(name, pod_template(group, len(names), on_term, serving=group == "web"))
        uids |= tenant.await_running(group, len(names))
    for group, names in groups.items():
        tenant.set_active(group, False)
        tenant.kueue.evict(tenant.namespace, group, names)
        tenant.set_active(group, True)
        tenant.kueue.readmit(tenant.namespace, group, len(names))
        for name in names[:-1]:
            tenant.kubelet.stop(tenant.namespace, name)

    def epilogue() -> str:
        scene.await_freed()
        return "web-0 and web-1 are gone, and the other three pods were left alone."

    def finale() -> str:
        for name in ("web-3", "web-4"):
            tenant.submit(name, pod_template("web", 3, serving=True))
        tenant.await_running("web", 2)
        for name in ("web-2", "train-1"):
            tenant.kubelet.stop(tenant.namespace, name)
        tenant.kueue.finish(tenant.namespace, "train")
        for name in held:
            tenant.await_gone("pods", name, uids[name])
        tenant.submit("web-5", pod_template("web", 3, serving=True))
        tenant.await_running("web", 3)
        return "Once those have stopped, they go too. train has finished, and web is running again."

    held = dict.fromkeys(["web-2", "train-1"], "held on purpose: it is still shutting down")
    held["train-0"] = "held on purpose: Kueue still counts its success"
    freed = dict.fromkeys(["web-0", "web-1"], "evicted")
    scene = Scene(tenant, uids, freed, epilogue, held, finale)
    return scene


def statefulset(tenant: Tenant) -> Scene:
    """db-0 is deleted and exits. While it hangs in Terminating, its StatefulSet cannot make a
    new pod of that name."""
    template = tenant.kueue.submitted(pod_template("db", 2, serving=True))
    tenant.client.create("statefulsets", tenant.namespace, objects.statefulset("db", template, 2))
    uids = tenant.await_running("db", 2)
    tenant.delete("db-0")
    tenant.kubelet.stop(tenant.namespace, "db-0")

    def epilogue() -> str:
        tenant.await_running("db", 2)
        return "The StatefulSet has made a new db-0, and the group is running again."

    return Scene(tenant, uids, {"db-0": "statefulset"}, epilogue)


def replacement(tenant: Tenant) -> Scene:
    """Two of a group's three pods fail and are deleted, and one replacement arrives. job-b failed
    first, so it may go. job-a must keep its place until it is replaced too."""
    workload = tenant.client.create("workloads", tenant.namespace, objects.workload("job", 3))
    template = pod_template("job", 3)
    template["metadata"]["labels"][KUEUE + "prebuilt-workload-name"] = "job"
    for name in ("job-a", "job-b", "job-c"):
        tenant.submit(name, template)
    uids = tenant.await_running("job", 3)
    tenant.kubelet.fail(tenant.namespace, "job-b", seconds_ago=40)
    tenant.kubelet.fail(tenant.namespace, "job-a", seconds_ago=20)
    for name in ("job-a", "job-b"):
        tenant.delete(name)
    tenant.submit("job-d", template)
    uids |= tenant.await_running("job", 2)

    def epilogue() -> str:
        tenant.submit("job-e", template)
        tenant.await_running("job", 3)
        tenant.await_release("job-a", uids["job-a"], "replaced")
        tenant.insist_on_workload("job", workload["metadata"]["uid"])
        return "A second replacement arrives, and job-a goes too. The group has kept its quota."

    held = {"job-a": "held on purpose: it keeps a place for its replacement"}
    return Scene(tenant, uids, {"job-b": "replaced"}, epilogue, held)


STORIES = {story.__name__: story for story in (eviction, statefulset, replacement)}
