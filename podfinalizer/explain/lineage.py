"""Follows ownerReferences in both directions, so that all the objects of a job lead to it.

An object is named as kubectl does, such as "job/train", within one namespace.
"""

from collections import defaultdict
from collections.abc import Iterable

from podfinalizer.objects.job_objects import reference
from podfinalizer.objects.pods import Pod
from podfinalizer.objects.snapshot import ClusterSnapshot


class Lineage:
    def __init__(self, snapshot: ClusterSnapshot) -> None:
        self._controller: dict[tuple[str, str], str] = {}
        for pod in snapshot.pods:
            self._note_pod(pod)
        # What was read of an owner replaces what its pods suggest.
        for key, owner in snapshot.owners.items():
            if owner.controller:
                self._controller[key] = owner.controller
        for key, found in snapshot.job_objects.items():
            self._controller[key] = found.controller

        self._children = defaultdict[tuple[str, str], list[str]](list)
        for (namespace, name), controller in self._controller.items():
            if controller and not name.startswith("pod/"):
                self._children[namespace, controller].append(name)

    def upwards(self, namespace: str, name: str) -> list[str]:
        """Return the object's name, its controller's, and so on up to the topmost owner's."""
        names: list[str] = []
        while name and name not in names:  # tenants can write a circle of owners
            names.append(name)
            name = self._controller.get((namespace, name), "")
        return names

    def above(self, pod: Pod) -> list[str]:
        return self.upwards(pod.namespace, f"pod/{pod.name}")[1:]

    def below(self, namespace: str, owners: Iterable[str]) -> set[str]:
        """Return what these objects control, directly or not. It goes no further than a pod."""
        found = set[str]()
        unvisited = list(owners)
        while unvisited:
            children = set(self._children.get((namespace, unvisited.pop()), ())) - found
            found |= children
            unvisited += children
        return found

    def _note_pod(self, pod: Pod) -> None:
        traits = pod.traits
        if not traits.owner:
            return
        owner = reference(traits.owner)
        self._controller[pod.namespace, f"pod/{pod.name}"] = owner
        if traits.parent != traits.controller:
            self._controller[pod.namespace, owner] = traits.parent
        elif traits.jobset and owner.startswith("job/"):
            self._controller[pod.namespace, owner] = f"jobset/{traits.jobset}"
