"""Plays one life in a namespace of its own."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from random import Random

from podfinalizer.kube.api import STRATEGIC_MERGE
from podfinalizer.kube.errors import ApiError
from podfinalizer.sandbox import SandboxError
from podfinalizer.sandbox.objects import QUEUE
from tests.campaign import events, shapes
from tests.campaign.judge import Judge
from tests.campaign.lives import LAUNCHED
from tests.campaign.mirror import deleted, held, name, phase, runs, uid

_QUIET = 12  # seconds with no change, after which nothing more is expected
_LONGEST_SETTLING = 45
# Kueue can delete each of a slow launcher's pods as excess, so that another is always on its way.
_LONGEST_LAUNCHING = 200


class Play:
    def __init__(self, arena, life, namespace):
        self.arena, self.life, self.namespace = arena, life, namespace
        self.client, self.mirror = arena.client, arena.mirror
        self.owners = shapes.owners(life)
        self.launcher = shapes.Launcher(self) if life.shape in LAUNCHED else None
        self.judge, self.kubelet = Judge(self), arena.kubelet(self)
        self.deactivated = set()  # the UIDs of the Workloads that were left so
        self.suspicious = set()  # the faults that came after a release
        self.restarts = 0  # by the time that it had settled
        self.removed = self.finishing = self.blocked = False
        self.edit_template = lambda pod: None
        self.story, self._began, self._over = [], time.monotonic(), threading.Event()

    def __enter__(self):
        self.mirror.listeners[self.namespace] = self._saw
        self.do(self.client.create, "namespaces", "", {"metadata": {"name": self.namespace}})
        quota = {
            "namespaceSelector": {},
            "preemption": {"withinClusterQueue": "LowerPriority"},
            "resourceGroups": self.quota(1),
        }
        self.create("ClusterQueue", "", self.namespace, quota)
        self.create("LocalQueue", self.namespace, QUEUE, {"clusterQueue": self.namespace})
        return self

    def __exit__(self, *_):
        self._over.set()
        del self.mirror.listeners[self.namespace]
        self.remove()
        for resource in ("pods", "workloads"):
            for found in self.mirror.items(resource, self.namespace):
                where = (resource, self.namespace, name(found))
                self.do(self.client.delete, *where, 0)
                if found["metadata"].get("finalizers"):
                    self.do(self.client.patch, *where, {"metadata": {"finalizers": None}})
        self.do(self.client.delete, "clusterqueues", "", self.namespace)

    def start(self):
        for resource, owner, replicas, cpu in self.owners:
            found = shapes.owner_object(self.life, resource, owner, replicas, self.template(cpu))
            self.do(self.client.create, resource, self.namespace, found)
        threading.Thread(target=self._act, daemon=True).start()

    def live(self):
        """From its first pods until it has settled. Gives whether it is well."""
        self.start()
        if not self.until(self.judge.runs_whole, 120):
            raise SandboxError(f"{self.namespace} never started: {self.story}")
        self.arena.on_started()
        random = Random(self.life.seed)
        with ThreadPoolExecutor(5) as pool:
            happening = [pool.submit(events.refuse_pods(self))] if self.life.refused_for else []
            for event in self.life.events:
                time.sleep(random.choice((0, 0.3, 1, 4)))
                happening.append(pool.submit(events.happen, event, self, Random(random.random())))
        for each in happening:
            each.result()
        if self.life.ending in ("removed", "namespace-deleted"):
            time.sleep(random.choice((0, 2, 6)))
            self.note(self.life.ending)
            self.removed = True
            if self.life.ending == "removed":
                self.remove()
            else:
                self.do(self.client.delete, "namespaces", "", self.namespace)
        elif not self.settle():
            return False
        elif self.life.ending == "finishes" and not self.deactivated:
            self.finishing = True
        else:
            return True
        return self.settle()

    def settle(self):
        began = well_since = time.monotonic()
        launches_until = began + _LONGEST_LAUNCHING
        while True:
            now = time.monotonic()
            if not self.judge.is_well():
                well_since = now
            if self.judge.loops():
                return False
            launching = self.launcher and self.launcher.busy and now < launches_until
            if self.kubelet.busy or self.arena.restarting or launching:
                began = well_since = now
            quiet = now - max(self.mirror.changed_at[self.namespace], began) > _QUIET
            if now - well_since > 2 or quiet or now - began > _LONGEST_SETTLING:
                return self.judge.is_well()
            time.sleep(0.4)

    def pods(self):
        return [p for p in self.mirror.items("pods", self.namespace) if "rival" not in name(p)]

    def workloads(self):
        return [w for w in self.mirror.items("workloads", self.namespace) if "rival" not in name(w)]

    def wanted(self):
        return sum(found["spec"]["replicas"] for found in self._read_owners()) + (
            self.life.size if self.launcher else 0
        )

    def rolled_out(self):
        return all(
            found["status"].get("updatedReplicas", 0) == found["spec"]["replicas"]
            for found in self._read_owners()
        )

    def quota(self, cpu):
        flavors = [{"name": "any", "resources": [{"name": "cpu", "nominalQuota": cpu}]}]
        return [{"coveredResources": ["cpu"], "flavors": flavors}]

    def template(self, cpu):
        self.edit_template(pod := shapes.template(self.life, cpu))
        return pod

    def set_active(self, active):
        """Gives the UIDs of the Workloads that it has changed."""
        change = {"spec": {"active": active}}
        patched = (
            self.do(self.client.patch, "workloads", self.namespace, name(workload), change)
            for workload in self.workloads()
        )
        return {uid(workload) for workload in patched if workload and not deleted(workload)}

    def create(self, kind, namespace, name, spec):
        body = {"kind": kind, "metadata": {"name": name}, "spec": spec}
        resource = f"{kind.lower()}s".replace("ys", "ies")
        return self.do(self.client.create, resource, namespace, body)

    def change(self, resource, name, patch):
        target = self.client.path(resource, self.namespace, name)
        return self.client.api.request("patch", target, body=patch, content_type=STRATEGIC_MERGE)

    def do(self, request, *args, **options):
        """As a person would: again while a webhook is down, and not at all if it is refused."""
        for _ in range(120):
            try:
                return request(*args, **options)
            except ApiError as error:
                if 400 <= error.code < 500 and error.code != 429:
                    return self.note(f"refused: {error}")
                time.sleep(0.5)
        raise SandboxError(f"{self.namespace}: the server keeps failing")

    def until(self, condition, seconds, every=0.3):
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            time.sleep(every)
        return bool(condition())

    def note(self, text, ago=0.0):
        self.story.append(f"{time.monotonic() - ago - self._began:7.2f} {text}")

    def whole_story(self):
        for release in self.arena.releases(self.namespace):
            ago = time.time() - datetime.fromisoformat(release["timestamp"]).timestamp()
            last = " as the last owner" * release["last_owner"]
            self.note(
                f"{release['rule']} released {release['pod']} {release['uid'][:4]}{last}", ago
            )
        return sorted(self.story, key=lambda line: float(line.split()[0]))

    def blame(self, faults):
        """Until podfinalizer first releases one of its pods, a life is one with Kueue alone."""
        if any("rival" not in each["pod"] for each in self.arena.releases(self.namespace)):
            self.suspicious |= faults
        return faults

    def _read_owners(self):
        found = (
            self.mirror.get(resource, self.namespace, name) for resource, name, *_ in self.owners
        )
        return [each or {"spec": {"replicas": 1}, "status": {}} for each in found]

    def remove(self):
        if self.launcher:
            self.launcher.stopped = True
            time.sleep(0.5)  # for a pod that is on its way
            for pod in self.pods():
                self.do(self.client.delete, "pods", self.namespace, name(pod))
        for resource, owner, *_ in self.owners:
            self.do(self.client.delete, resource, self.namespace, owner)

    def _act(self):
        while not self._over.wait(0.2):
            for pod in self.mirror.items("pods", self.namespace):
                with contextlib.suppress(ApiError):
                    self.kubelet.step(pod)
                    if self.finishing and runs(pod):
                        self.kubelet.end(pod, 0)
            if self.launcher and not self.removed:
                with contextlib.suppress(ApiError):
                    self.launcher.step()

    def _saw(self, resource, old, new):
        if resource not in ("pods", "workloads") or "rival" in name(found := new or old):
            return
        self.judge.saw(resource, old, new)
        if self.launcher:
            self.launcher.saw(resource, old, new)
            asked = (
                resource == "workloads" and old and not deleted(old) and (not new or deleted(new))
            )
            owners = {owner["uid"] for owner in found["metadata"].get("ownerReferences", ())}
            if asked and self.life.in_one_group and owners & set(map(uid, self.pods())):
                self.launcher.start_over()
        if (state := _state(resource, new)) != _state(resource, old):
            self.note(f"{name(found)} {uid(found)[:4]} {state}")


def _state(resource, found):
    if not found:
        return "-"
    meta, status = found["metadata"], found.get("status", {})
    leaving = f"deleted/{meta.get('deletionGracePeriodSeconds')}" if deleted(found) else ""
    if resource == "pods":
        gated = "gated" if found["spec"].get("schedulingGates") else ""
        return f"{phase(found)} {gated} {leaving} {'' if held(found) else 'free'}"
    true = [each["type"] for each in status.get("conditions", ()) if each["status"] == "True"]
    owners = [owner["uid"][:4] for owner in meta.get("ownerReferences", ())]
    reclaimed = [each["count"] for each in status.get("reclaimablePods", ())]
    return f"WORKLOAD {true} {leaving} owners={owners} {reclaimed=} {found['spec'].get('active')}"
