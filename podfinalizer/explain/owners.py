"""The cures that act on a group's Deployments and StatefulSets, where those may be changed."""

from collections.abc import Iterable
from typing import NamedTuple

from podfinalizer.explain.cures import NEEDS_THE_CONTROLLER, workload_of
from podfinalizer.explain.shares import Share
from podfinalizer.explain.status import JobStatus, fills_its_place
from podfinalizer.explain.wording import Advice, Commands, listed
from podfinalizer.objects.owners import Owner
from podfinalizer.objects.pods import Pod

SERVING = "kueue.x-k8s.io/pod-group-serving"
_RESTART_COST = (
    "every pod is deleted, logs and all, and none serves until the group is admitted anew."
)


class Pool(NamedTuple):
    """The places of one role that bare pods do not fill, and the owners that should fill them."""

    places: int
    shares: list[Share]

    @property
    def lacking(self) -> int:
        """How many more pods the owners should want. It is negative if they want too many."""
        return self.places - sum(share.wants or 0 for share in self.shares)


def pools_of(status: JobStatus) -> list[Pool]:
    """Return a pool for each role. The list is empty if the objects do not tell who fills which."""

    def is_bare(pod: Pod) -> bool:
        return not pod.traits.parent and fills_its_place(pod)

    if any(share.wants is None for share in status.shares):
        return []
    if len(status.workload_roles) < 2:
        return [Pool(status.size - sum(map(is_bare, status.pods)), status.shares)]

    pools = {
        name: Pool(role.places - role.count(is_bare), [])
        for name, role in status.workload_roles.items()
    }
    unclaimed = {name for name, pool in pools.items() if pool.places > 0}
    unclaimed -= {role for share in status.shares for role in share.roles}
    for share in status.shares:
        roles = (share.roles & pools.keys()) or unclaimed
        if len(roles) == 1:
            pools[min(roles)].shares.append(share)
        elif share.wants:
            return []
    return list(pools.values())


def scale_to_fit(status: JobStatus, commands: Commands, why: str, cure: str, cost: str) -> Advice:
    """Advise giving each role its count back, through the owner that was scaled."""
    steps = []
    in_doubt: list[str] = []
    for pool in pools_of(status):
        if not pool.lacking:
            continue
        suspects = _suspects(pool)
        # Pods are added to the smallest of those owners, and taken from the largest.
        share = min(suspects, key=lambda share: (share.wants or 0) * pool.lacking, default=None)
        if share is None or not share.editable or (share.wants or 0) + pool.lacking < 0:
            return beyond_reach(status, commands, why, "give the owners their counts back")
        steps.append(_scale(commands, share, (share.wants or 0) + pool.lacking))
        if len(suspects) > 1:
            in_doubt += [suspect.name for suspect in suspects]
    if not steps:
        return beyond_reach(status, commands, why, "give the owners their counts back")
    if not in_doubt:
        return Advice(why, cure, " && ".join(steps), cost)
    return Advice(
        why,
        f"{listed(in_doubt)} share a role, and nothing tells which was scaled. See their counts:",
        commands.kubectl("get", *in_doubt),
        otherwise=Advice("", "any of them can make up the difference:", " && ".join(steps), cost),
    )


def _suspects(pool: Pool) -> list[Share]:
    """Return the owners that may have been scaled."""
    if pool.lacking > 0:
        return pool.shares  # with too few pods, nothing tells which owner it was

    def has_pods_that_do_not_run(share: Share) -> bool:
        return (share.wants or 0) > sum(pod.live and not pod.gated for pod in share.pods)

    return list(filter(has_pods_that_do_not_run, pool.shares)) or pool.shares


def start_afresh(status: JobStatus, commands: Commands, why: str, cure: str) -> Advice:
    """Advise a new Workload. Kueue must make it once no old pod is left to be counted into it."""
    shares = [share for share in status.shares if share.wants != 0]
    has_bare_pods = any(not pod.traits.parent for pod in status.live)
    if has_bare_pods or not shares or not all(share.editable and share.wants for share in shares):
        how = "scale every owner to 0, wait for the pods to go, and scale back"
        return beyond_reach(status, commands, why, f"{cure} To do so, {how}")

    steps = _annotate_the_pods(status, commands)
    steps += [_scale(commands, share, 0) for share in shares]
    if status.lacks_serving:
        steps += [_annotate_the_template(commands, share) for share in shares]
    # Deleting the Workload has Kueue release the pods, whether or not podfinalizer runs.
    delete = commands.kubectl("delete", *workload_of(status), "--ignore-not-found")
    steps.append(delete)
    if bound := [pod for pod in status.pods if pod.node]:
        steps += [_wait_until_gone(commands, bound), delete]
    steps += [_scale(commands, share, share.wants or 0) for share in shares]
    cost = _RESTART_COST
    if status.workload and not status.active:
        cost += " The deactivation is lost."
    return Advice(why, f"{cure} This restarts the whole group:", " && ".join(steps), cost)


def scale_to_zero_and_back(status: JobStatus, commands: Commands, why: str, owner: Owner) -> Advice:
    """Advise a new Workload for Kueue's own StatefulSet, which must have no pod meanwhile."""
    steps = [
        commands.kubectl("scale", owner.name, "--replicas=0"),
        _wait_until_gone(commands, status.pods),
        # Kueue's webhook refuses to scale it up until its status has caught up.
        commands.kubectl("wait", "--for=jsonpath={.status.replicas}=0", owner.name, "--timeout=1h"),
    ]
    if status.own_workload:
        steps.append(commands.kubectl("delete", *workload_of(status), "--ignore-not-found"))
    steps.append(commands.kubectl("scale", owner.name, f"--replicas={owner.replicas}"))
    cure = "scale it to 0 and back, for a new Workload:"
    return Advice(why, cure, " && ".join(steps), _RESTART_COST)


def mark_as_serving(status: JobStatus, commands: Commands, why: str) -> Advice:
    shares = [share for share in status.shares if share.wants != 0 or share.editable]
    if not all(share.editable for share in shares):
        return beyond_reach(status, commands, why, f"add {SERVING} to the pods' template")
    steps = _annotate_the_pods(status, commands)
    steps += [_annotate_the_template(commands, share) for share in shares]
    cost = "the pods are replaced one by one, as at any change of the template."
    cost += f" {NEEDS_THE_CONTROLLER}"
    return Advice(why, "mark its pods and their template as serving:", " && ".join(steps), cost)


def ask_the_owners(status: JobStatus, commands: Commands, why: str) -> Advice:
    names = [share.name for share in status.shares if share.wants != 0]
    cure = "its owners should make the pods; their Events say why they do not:"
    return Advice(why, cure, commands.kubectl("describe", *names))


def beyond_reach(status: JobStatus, commands: Commands, why: str, cure: str) -> Advice:
    """Say what to do, and why there is no command for it."""
    not_editable = [share.name for share in status.shares if not share.editable]
    not_counted = [share.name for share in status.shares if share.wants is None]
    if not_editable:
        cause = f"Change {listed(not_editable)} through whatever made it:"
        cause += " it is not this group's to edit."
    elif not_counted:
        cause = f"How many pods {listed(not_counted)} should have is not known"
        cause += ", since the dump lacks it." if commands.from_files else "."
    else:
        cause = "The objects do not tell which owner should have how many pods."
    names = [share.name for share in status.shares if share.wants != 0 or share.editable]
    return Advice(why, f"{cure}. {cause}", commands.kubectl("get", *names) if names else "")


def _scale(commands: Commands, share: Share, replicas: int) -> str:
    return commands.kubectl("scale", share.name, f"--replicas={replicas}")


def _wait_until_gone(commands: Commands, pods: Iterable[Pod]) -> str:
    names = (f"pod/{pod.name}" for pod in pods)
    return commands.kubectl("wait", "--for=delete", *names, "--timeout=1h")


def _annotate_the_pods(status: JobStatus, commands: Commands) -> list[str]:
    """Return the step that marks the existing pods as serving, if any pod needs that."""
    # A gated pod may be excess, and gone before the command is typed.
    lasting = (pod for pod in status.pods if pod.has_finalizer and not (pod.gated and pod.live))
    names = [pod.name for pod in lasting if pod.traits.parent and not pod.traits.serving]
    if not names:
        return []
    return [commands.kubectl("annotate", "--overwrite", "pod", *names, f"{SERVING}=true")]


def _annotate_the_template(commands: Commands, share: Share) -> str:
    template = {"spec": {"template": {"metadata": {"annotations": {SERVING: "true"}}}}}
    return commands.patch([share.name], template)
