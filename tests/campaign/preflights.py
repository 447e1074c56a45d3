"""Asks `preflight` about a new job in a world that is at rest, and then submits the job."""

import json
from collections import Counter
from random import Random

from podfinalizer.kube.errors import ApiError
from podfinalizer.sandbox import SandboxError
from podfinalizer.sandbox.objects import KUEUE
from tests.campaign import remedies, submissions, variations
from tests.campaign.futures import Future, play_all
from tests.campaign.mirror import deleted, holds, name, uid
from tests.campaign.worlds import PRIORITIES, pod_spec
from tests.support.command import podfinalizer

_NAME = "new"
_QUIET = 2


def _new_job(seed, world, version):
    """Return its namespace, its objects, and the number of Workloads that Kueue makes for it."""
    dice = Random(f"preflight {seed}")
    kind = dice.choice(submissions.KINDS)
    labels = {KUEUE + "queue-name": "team" if dice.random() < 0.95 else "teams"}
    if dice.random() < 0.6:
        labels[KUEUE + "priority-class"] = dice.choice(
            [*PRIORITIES, "urgent", "urgent"] * 3 + ["hihg"]
        )
    size = dice.choice([1, 1, 2, 2, 3])
    spec = pod_spec(dice, flavors=1)
    objects = submissions.manifest(kind, _NAME, labels, spec, size, version)
    if kind == "group" and size > 1 and dice.random() < 0.5:
        objects[0]["spec"] = pod_spec(dice, flavors=1, cpu=2)
    if kind == "job" and size > 1 and dice.random() < 0.3:
        objects[0]["metadata"]["annotations"] = {KUEUE + "job-min-parallelism": "1"}
    # An elastic Job keeps its quota while it waits to grow, so there nothing comes to an end.
    namespaces = [found for found in world.namespaces if not found.endswith("-e")]
    return dice.choice(namespaces), objects, size if kind == "deployment" else 1


def _ask(future, namespace, objects):
    manifest = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    flags = ("preflight", "-f", "-", "-ojson", "-n", namespace)
    result = podfinalizer(*flags, stdin=manifest, KUBECONFIG=future.arena.kubeconfig)
    assert result.returncode in (0, 3), result.stderr
    [answer] = json.loads(result.stdout)["answers"]
    assert (result.returncode == 3) == (answer["answer"] == "never")
    return answer


def _submit(future, namespace, objects):
    for body in objects:
        if body["kind"] == "CronJob":  # as `kubectl create job --from` does, in place of a wait
            job = body["spec"]["jobTemplate"]
            body = {
                "kind": "Job",
                "metadata": job["metadata"] | {"name": _NAME},
                "spec": job["spec"],
            }
        resource = submissions.resource_of(body)
        future.client.create(resource, namespace, body)
        future.extra.append((resource, namespace, name(body)))


def _what_happens(future, namespace, objects, copies):
    """Submit it, and return the outcome with the flavors of each Workload that started at once."""
    preemptors = set()
    future.on_workload = lambda workload: preemptors.update(_preemptors_of(workload))

    def its_workloads():
        found = future.mirror.items("workloads", namespace)
        return [w for w in found if _NAME in name(w).split("-") and not deleted(w)]

    def with_quota():
        return [workload for workload in its_workloads() if holds(workload, "QuotaReserved")]

    try:
        _submit(future, namespace, objects)
    except ApiError as error:
        if error.code not in (400, 403, 422):
            raise
        return "never", []
    future.until(lambda: len(its_workloads()) == copies, 12)
    future.rest(quiet=_QUIET + 1)
    if len(with_quota()) == copies:
        has_preempted = any(uid(w) in message for w in with_quota() for message in preemptors)
        assignments = (w["status"]["admission"]["podSetAssignments"] for w in with_quota())
        flavors = [
            {role["name"]: role["flavors"] for role in roles if role.get("flavors")}
            for roles in assignments
        ]
        return "preempts" if has_preempted else "starts", flavors
    remedies.end_the_holds(future)
    future.rest(succeeding=True, quiet=_QUIET + 1, until=lambda: len(with_quota()) == copies)
    return "waits" if len(with_quota()) == copies else "never", []


def _preemptors_of(workload):
    conditions = workload.get("status", {}).get("conditions", ())
    return [found["message"] for found in conditions if found["reason"] == "Preempted"]


def _in_any_order(flavors_by_replica):
    """Kueue may name a role otherwise, so only the flavors of the roles are compared."""
    return sorted(
        sorted(sorted(role.items()) for role in roles.values()) for roles in flavors_by_replica
    )


def _play(arena, seed, _restarts):
    world = variations.wide_world_of(seed, arena.kueue.settings)
    namespace, objects, copies = _new_job(seed, world, arena.kueue.version)
    said, fault = {"answer": "not asked"}, ""
    with Future(arena, world) as future:
        try:
            future.submit()
            future.rest(quiet=_QUIET)
            before = future.dump()
            said = _ask(future, namespace, objects)
            if said["answer"] != "unknown":
                outcome, flavors = _what_happens(future, namespace, objects, copies)
                if outcome != said["answer"]:
                    fault = f"said {said['answer']}, and Kueue shows {outcome}"
                elif flavors and _in_any_order(flavors) != _in_any_order(said["flavorsByReplica"]):
                    fault = f"said {said['flavorsByReplica']}, and Kueue gave {flavors}"
        except (SandboxError, AssertionError, ApiError) as error:
            before, fault = [], f"not played: {error!r}"
        if fault:
            report = {
                "kind": "List",
                "items": before,
                "said": said,
                "new": objects,
                "later": future.dump(),
            }
            (arena.directory.parent / f"preflight-{seed}.json").write_text(json.dumps(report))
    why = f" ({said['why']})" if said["answer"] == "unknown" else ""
    print(f"world {seed}, {objects[0]['kind']}: {said['answer']}{why}: {fault or 'holds'}")
    return said["answer"], fault


def tell(arenas, seeds, at_once):
    played = play_all(arenas, seeds, at_once, _play, with_sets=True)
    print(f"said: {dict(Counter(answer for answer, _ in played).most_common())}")
    wrong = sum(bool(fault) for _, fault in played)
    print(f"{len(played) - wrong} of {len(played)} answers hold.")
    return not wrong
