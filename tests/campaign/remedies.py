"""An administrator who does what `explain` says of a world, and knows nothing else of it."""

import contextlib
import re
from typing import NamedTuple

from podfinalizer.commands.focus import Focus
from podfinalizer.commands.reading import at_cluster
from podfinalizer.controller.settings import Settings
from podfinalizer.core.policy import Policy
from podfinalizer.explain.report import reports_on
from podfinalizer.explain.wording import Commands
from podfinalizer.kube.errors import ApiError
from podfinalizer.kueue.cluster import Cluster
from tests.campaign import variations
from tests.campaign.mirror import name
from tests.campaign.worlds import work_of
from tests.support.shipped import execute, with_kubectl


class Said(NamedTuple):
    name: str
    namespace: str
    why: str
    cure: str
    command: str


def reports(future, later):
    """Return what `explain` would say so many seconds later, without the cost of a process."""
    settings = Settings(
        kubeconfig=None, context=None, namespaces=tuple(future.world.namespaces), policy=Policy()
    )
    nothing = {"pod": None, "owner": None, "groups": (), "nodes": ()}
    focus = Focus(namespaces=settings.namespaces, stuck=True, show_live=False, **nothing)
    look = at_cluster(Cluster(future.client.api), settings, focus, may_narrow=False)
    return reports_on(look.chosen, look.snapshot, look.jobs, settings.policy, look.now + later)


def glance(future):
    """Return what would be trouble an hour later, by the name of the work."""
    found = {}
    for report in reports(future, 3600):
        for each in report.troubles[:1]:
            if not report.workloads:  # its Job has just been made, or is being deleted
                continue
            advice, workload = report.advice(each, Commands()), report.workloads[0]
            found[work_of(workload.name)] = Said(
                each, workload.namespace, advice.why, advice.cure, advice.command
            )
    return found


def end_the_holds(future):
    for resource, _, body in future.world.queues:
        if body.get("spec", {}).get("stopPolicy") == "Hold":
            future.client.patch(resource, "", name(body), {"spec": {"stopPolicy": "None"}})


def follow(future, said):
    """Gives what was done, or None if the advice names nothing to do."""
    if not re.match(r"kubectl (describe|get) ", said.command):
        execute("sh", "-c", said.command, env=with_kubectl(future.arena.kubeconfig))
        return " ".join(re.split("[ ./]", said.command)[:3])
    for pattern, remedy in _REMEDIES.items():
        if found := re.search(pattern, said.why):
            with contextlib.suppress(ApiError):  # another's cure has just done the same
                remedy(future, said.namespace, *found.groups())
            return remedy.__name__.strip("_").replace("_", " ")
    return None


def _raise_the_quota(future, _, queue, needed, resource, flavor):
    groups = future.client.get("clusterqueues", "", queue)["spec"]["resourceGroups"]
    for its in (its for group in groups for its in group["flavors"] if its["name"] == flavor):
        for each in (each for each in its["resources"] if each["name"] == resource):
            each["nominalQuota"] = needed
    future.client.patch("clusterqueues", "", queue, {"spec": {"resourceGroups": groups}})


def _cover_the_resource(future, _, queue, resource):
    groups = future.client.get("clusterqueues", "", queue)["spec"]["resourceGroups"]
    if all(resource not in each["coveredResources"] for each in groups):
        flavor = {"name": "spare", "resources": [{"name": resource, "nominalQuota": 9}]}
        groups.append({"coveredResources": [resource], "flavors": [flavor]})
        future.client.patch("clusterqueues", "", queue, {"spec": {"resourceGroups": groups}})


def _remove_the_taint(future, _, flavor):
    future.client.patch("resourceflavors", "", flavor, {"spec": {"nodeTaints": None}})


def _remove_the_label(future, _, flavor):
    future.client.patch("resourceflavors", "", flavor, {"spec": {"nodeLabels": None}})


def _remove_the_others_labels(future, namespace):
    """An older Kueue asks for the label only while some flavor of the group has it."""
    for group in future.client.get("clusterqueues", "", namespace)["spec"]["resourceGroups"]:
        for flavor in group["flavors"]:
            _remove_the_label(future, namespace, flavor["name"])


def _create_the_flavor(future, _, flavor):
    future.create("resourceflavors", "", {"kind": "ResourceFlavor", "metadata": {"name": flavor}})


def _create_the_local_queue(future, namespace, queue):
    body = {"kind": "LocalQueue", "metadata": {"name": queue}, "spec": {"clusterQueue": namespace}}
    future.create("localqueues", namespace, body)


def _select_all_namespaces(future, namespace):
    every = {"matchLabels": None}
    future.client.patch("clusterqueues", "", namespace, {"spec": {"namespaceSelector": every}})


def _break_the_cycle(future, _, cohort):
    future.client.patch("cohorts", "", cohort, {"spec": {"parentName": None}})


def _add_a_large_node(future, _):
    if not future.client.get("nodes", "", f"{future.world.name}-large"):
        future.create("nodes", "", variations.node(future.world.name, "large", 9, 64))


def _activate_the_check(future, _):
    future.set_check_active(future.world.name, True)


def _scale_back(future, namespace, size):
    future.client.patch("jobs", namespace, "e0", {"spec": {"parallelism": int(size)}})


def _delete_the_jobs_with_no_such_level(future, _):
    for work in future.world.work:
        if "example.com/hall" in str(work.objects):
            future.given_up.add(work.name)
            future.remove(work)


def _delete_the_limit_range(future, namespace):
    future.client.delete("limitranges", namespace, "gpus")


_REMEDIES = {
    r"must not exceed its limits|breaks the LimitRange": _delete_the_limit_range,
    r"It runs with (\d+) pods, and is to grow": _scale_back,
    r"No nodes have room|Every node of its topology": _add_a_large_node,
    r"inactive AdmissionCheck": _activate_the_check,
    r"lacks the requested level": _delete_the_jobs_with_no_such_level,
    r"ClusterQueue (\S+)\..*? needs? (\S+) (\S+) of the flavor (\S+), and the queue can get at": (
        _raise_the_quota
    ),
    r"ClusterQueue (\S+)\. It needs (\S+), for which": _cover_the_resource,
    r"flavor (\S+) has the taint": _remove_the_taint,
    r"flavor (\S+) has the node label": _remove_the_label,
    r"flavor \S+ lacks the node label": _remove_the_others_labels,
    r"missing ResourceFlavor\(s\): \[?([-\w]+)": _create_the_flavor,
    r"LocalQueue (\S+) does not exist": _create_the_local_queue,
    r"namespaceSelector": _select_all_namespaces,
    r"Cohort (\S+) is its own ancestor": _break_the_cycle,
}
