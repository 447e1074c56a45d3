"""The three stories that podfinalizer exists for. The demo and the end-to-end tests play them.

A story does what a user would do, and leaves the rest to a cast: the sandbox's stand-in, or a real
Kueue and kubelet. It returns a scene, which knows what must follow once podfinalizer runs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from podfinalizer.model import FINALIZER
from podfinalizer.rules import Rule
from podfinalizer.sandbox import SandboxError, objects, wait_for
from podfinalizer.sandbox.client import Client, Object
from podfinalizer.sandbox.objects import KUEUE, LINGERS, named, pod_template


class Cast(Protocol):
    """Each method returns once the thing has happened, whoever made it happen."""

    client: Client

    def open_namespace(self, namespace: str) -> None: ...
    def submitted(self, template: Object) -> Object: ...
    def admit(self, namespace: str, group: str, names: list[str]) -> None: ...
    def evict(self, namespace: str, group: str, names: list[str]) -> None: ...
    def readmit(self, namespace: str, group: str, size: int) -> None: ...
    def fail(self, namespace: str, name: str, seconds_ago: int) -> None: ...
    def stop(self, namespace: str, name: str) -> None: ...


@dataclass(frozen=True)
class Scene:
    client: Client
    namespace: str
    uids: dict[str, str]  # by name, as at the start
    freed: dict[str, Rule]
    staying: list[str]
    epilogue: Callable[[], str]  # plays the story to its end, and says what was seen

    def confirm_stuck(self) -> None:
        self._confirm_held([*self.freed, *self.staying])

    def confirm_freed(self) -> None:
        for name, rule in self.freed.items():
            await_release(self.client, self.namespace, name, self.uids[name], rule)
        self._confirm_held(self.staying)

    def _confirm_held(self, names: list[str]) -> None:
        for name in names:
            meta = _metadata(self.client, "pods", self.namespace, name)
            if meta.get("uid") != self.uids[name] or FINALIZER not in meta.get("finalizers", []):
                raise SandboxError(f"{self.namespace}/{name} should still have its finalizer")


def await_release(client: Client, namespace: str, name: str, uid: str, rule: Rule) -> None:
    """Waits for the pod to vanish, and for the Event that shows it was podfinalizer's doing."""

    def recorded() -> bool:
        return any(
            event["involvedObject"].get("uid") == uid
            and event.get("reportingComponent") == "podfinalizer"
            and event["message"].endswith(f" {rule}")
            for event in client.items("events", namespace)
        )

    wait_for(lambda: _metadata(client, "pods", namespace, name).get("uid") != uid, f"{name} to go")
    wait_for(recorded, f"podfinalizer's Event that {name} was released as {rule}")


def eviction(cast: Cast, namespace: str) -> Scene:
    """The serving group web and the batch group train are evicted, then readmitted. web-0 and
    web-1 have exited, yet hang in Terminating. web-2 and train-1 are still shutting down, and
    train-0 succeeded on its way out: those three must stay."""
    client, uids = cast.client, {}
    groups = {"web": ["web-0", "web-1", "web-2"], "train": ["train-0", "train-1"]}
    for group, names in groups.items():
        for name in names:
            script = LINGERS if name == names[-1] else objects.EXITS_WHEN_ASKED
            template = pod_template(group, len(names), script, serving=group == "web")
            uids[name] = _submit(cast, namespace, name, template)
        cast.admit(namespace, group, names)
    for group, names in groups.items():
        client.patch("workloads", namespace, group, {"spec": {"active": False}})
        cast.evict(namespace, group, names)
        client.patch("workloads", namespace, group, {"spec": {"active": True}})
        cast.readmit(namespace, group, len(names))
        for name in names[:-1]:
            cast.stop(namespace, name)

    def epilogue() -> str:
        scene.confirm_freed()
        return "Eviction: web-0 and web-1 are gone. web-2, train-0 and train-1 are still held."

    freed = dict.fromkeys(["web-0", "web-1"], Rule.EVICTED)
    scene = Scene(client, namespace, uids, freed, ["web-2", "train-0", "train-1"], epilogue)
    return scene


def statefulset(cast: Cast, namespace: str) -> Scene:
    """db-0 is deleted and exits. While it hangs in Terminating, its StatefulSet cannot make a
    new pod of that name."""
    client, names = cast.client, ["db-0", "db-1"]
    template = cast.submitted(pod_template("db", 2, serving=True))
    client.create("statefulsets", namespace, objects.statefulset("db", template, replicas=2))
    cast.admit(namespace, "db", names)
    uids = {name: _metadata(client, "pods", namespace, name)["uid"] for name in names}
    client.delete("pods", namespace, "db-0")
    cast.stop(namespace, "db-0")

    def epilogue() -> str:
        def recreated() -> bool:
            return _metadata(client, "pods", namespace, "db-0").get("uid") not in (
                None,
                uids["db-0"],
            )

        wait_for(recreated, "the StatefulSet controller to recreate db-0")
        return "StatefulSet: the StatefulSet controller has made a new db-0."

    return Scene(client, namespace, uids, {"db-0": Rule.STATEFULSET}, ["db-1"], epilogue)


def replacement(cast: Cast, namespace: str) -> Scene:
    """Two of a group's three pods fail and are deleted, and one replacement arrives. job-b failed
    first, so it may go. job-a must keep its place until it is replaced too."""
    client = cast.client
    workload = client.create("workloads", namespace, objects.workload("job", 3))["metadata"]

    def submit(name: str, script: str = objects.EXITS_WHEN_ASKED) -> str:
        template = pod_template("job", 3, script)
        template["metadata"]["labels"][KUEUE + "prebuilt-workload-name"] = "job"
        return _submit(cast, namespace, name, template)

    uids = {
        "job-a": submit("job-a", objects.FAILS_LATER),
        "job-b": submit("job-b", objects.FAILS),
        "job-c": submit("job-c"),
    }
    cast.admit(namespace, "job", list(uids))
    cast.fail(namespace, "job-b", seconds_ago=40)
    cast.fail(namespace, "job-a", seconds_ago=20)
    for name in ("job-a", "job-b"):
        client.delete("pods", namespace, name)
    uids["job-d"] = submit("job-d")
    cast.admit(namespace, "job", ["job-d"])

    def epilogue() -> str:
        submit("job-e")
        cast.admit(namespace, "job", ["job-e"])
        await_release(client, namespace, "job-a", uids["job-a"], Rule.REPLACED)
        now = _metadata(client, "workloads", namespace, "job")
        if now.get("uid") != workload["uid"] or "deletionTimestamp" in now:
            raise SandboxError("the group job has lost its Workload")
        return "Replacement: a second replacement has freed job-a, and the Workload has survived."

    staying = ["job-a", "job-c", "job-d"]
    return Scene(client, namespace, uids, {"job-b": Rule.REPLACED}, staying, epilogue)


STORIES = {story.__name__: story for story in (eviction, statefulset, replacement)}


def _submit(cast: Cast, namespace: str, name: str, template: Object) -> str:
    pod = cast.client.create("pods", namespace, named(name, cast.submitted(template)))
    return str(pod["metadata"]["uid"])


def _metadata(client: Client, resource: str, namespace: str, name: str) -> Object:
    return dict((client.get(resource, namespace, name) or {}).get("metadata", {}))
