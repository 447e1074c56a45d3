"""The cures that act on a group's Deployments and StatefulSets, where those may be acted on."""

from collections import defaultdict

from podfinalizer.explain.census import Census, Share, fills_its_place
from podfinalizer.explain.wording import NEEDS_THE_CONTROLLER, Advice, Commands, listed, workload_of
from podfinalizer.objects.owners import Owner

SERVING = "kueue.x-k8s.io/pod-group-serving"


def by_role(census: Census) -> list[tuple[int, list[Share]]]:
    """For each role: the places that its owners have, and those. Empty if that cannot be told."""
    shares, one_role = census.shares, len(census.booked) < 2
    room = {role: size or 0 for role, size in census.booked.items()}
    room = {"": census.size} if one_role else room
    for pod in census.pods:
        role = "" if one_role else pod.traits.role
        if role in room and not pod.traits.parent and fills_its_place(pod):
            room[role] -= 1
    unclaimed = {role for role, size in room.items() if size > 0}
    unclaimed -= {role for share in shares for role in share.roles}
    pools = defaultdict(list)
    for share in shares:
        roles = {""} if one_role else share.roles & room.keys() or unclaimed
        if share.wants is None or (len(roles) != 1 and share.wants):
            return []
        if len(roles) == 1:
            pools[min(roles)].append(share)
    return [(size, pools[role]) for role, size in room.items()]


def scale_to_fit(census: Census, commands: Commands, why: str, cure: str, cost: str) -> Advice:
    """Gives each role its count back, through the owner that has strayed."""
    steps, unsure = [], []
    for room, shares in by_role(census):
        if not (lacking := room - sum(share.wants or 0 for share in shares)):
            continue
        # Of too many, the owner whose pods do not run. Of too few, nothing tells which it was.
        suspects = [s for s in shares if lacking > 0 or (s.wants or 0) > _running(s)] or shares
        share = min(suspects, key=lambda share: (share.wants or 0) * lacking, default=None)
        if not (share and share.editable and (share.wants or 0) + lacking >= 0):
            return beyond_reach(census, commands, why, "give the owners their counts back")
        steps.append(_scale(commands, share, (share.wants or 0) + lacking))
        unsure += [share.name for share in suspects] * (len(suspects) > 1)
    if not steps:
        return beyond_reach(census, commands, why, "give the owners their counts back")
    if not unsure:
        return Advice(why, cure, " && ".join(steps), cost)
    which = f"{listed(unsure)} share a role, and nothing tells which was scaled. See their counts:"
    guess = Advice("", "any of them can make up the difference:", " && ".join(steps), cost)
    return Advice(why, which, commands.kubectl("get", *unsure), otherwise=guess)


def start_afresh(census: Census, commands: Commands, why: str, cure: str) -> Advice:
    """A new Workload, which Kueue makes only once no old pod is left to be counted into it."""
    shares = [share for share in census.shares if share.wants != 0]
    bare = any(not pod.traits.parent for pod in census.live)
    if bare or not (shares and all(share.editable and share.wants for share in shares)):
        how = "scale every owner to 0, wait for the pods to go, and scale back"
        return beyond_reach(census, commands, why, f"{cure} To do so, {how}")
    delete = commands.kubectl("delete", *workload_of(census), "--ignore-not-found")
    bound = [f"pod/{pod.name}" for pod in census.pods if pod.node]
    steps = [
        *_annotate(census, commands),
        *(_scale(commands, share, 0) for share in shares),
        *(_serving_template(commands, share) for share in shares if census.lacks_serving),
        delete,  # so that Kueue lets go of the pods, whether or not podfinalizer runs
        *[commands.kubectl("wait", "--for=delete", *bound, "--timeout=1h"), delete] * bool(bound),
        *(_scale(commands, share, share.wants or 0) for share in shares),
    ]
    cost = "every pod is deleted, logs and all, and none serves until the group is admitted anew."
    cost += " The deactivation is lost." if census.workload and not census.active else ""
    return Advice(why, f"{cure} This restarts the whole group:", " && ".join(steps), cost)


def scale_to_zero_and_back(census: Census, commands: Commands, why: str, owner: Owner) -> Advice:
    """For Kueue's own StatefulSet, whose Workload must go while it has no pod."""
    steps = (
        commands.kubectl("scale", owner.name, "--replicas=0"),
        commands.kubectl(
            "wait", "--for=delete", *(f"pod/{p.name}" for p in census.pods), "--timeout=1h"
        ),
        # Kueue's webhook refuses to scale it up until its status has caught up.
        commands.kubectl("wait", "--for=jsonpath={.status.replicas}=0", owner.name, "--timeout=1h"),
        commands.kubectl("delete", *workload_of(census), "--ignore-not-found"),
        commands.kubectl("scale", owner.name, f"--replicas={owner.replicas}"),
    )
    cost = "every pod is deleted, logs and all, and none serves until the group is admitted anew."
    return Advice(why, "scale it to 0 and back, for a new Workload:", " && ".join(steps), cost)


def mark_as_serving(census: Census, commands: Commands, why: str) -> Advice:
    shares = [share for share in census.shares if share.wants != 0 or share.editable]
    if not all(share.editable for share in shares):
        return beyond_reach(census, commands, why, f"add {SERVING} to the pods' template")
    steps = [*_annotate(census, commands), *(_serving_template(commands, s) for s in shares)]
    cost = "the pods are replaced one by one, as at any change of the template."
    cost += f" {NEEDS_THE_CONTROLLER}"
    return Advice(why, "mark its pods and their template as serving:", " && ".join(steps), cost)


def beyond_reach(census: Census, commands: Commands, why: str, cure: str) -> Advice:
    """Says what to do, and why there is no command for it."""
    names = [share.name for share in census.shares if not share.editable]
    if names:
        cause = f"Change {listed(names)} through whatever made it: it is not this group's to edit."
    elif names := [share.name for share in census.shares if share.wants is None]:
        cause = f"How many pods {listed(names)} should have is not known"
        cause += ", since the dump lacks it." if commands.from_files else "."
    else:
        cause = "The objects do not tell which owner should have how many pods."
    names = [share.name for share in census.shares if share.wants != 0 or share.editable]
    return Advice(why, f"{cure}. {cause}", commands.kubectl("get", *names) if names else "")


def _running(share: Share) -> int:
    return sum(pod.live and not pod.gated for pod in share.pods)


def _scale(commands: Commands, share: Share, replicas: int) -> str:
    return commands.kubectl("scale", share.name, f"--replicas={replicas}")


def _annotate(census: Census, commands: Commands) -> list[str]:
    # A gated pod may be excess, and gone before the command is typed.
    lasting = (pod for pod in census.pods if pod.has_finalizer and not (pod.gated and pod.live))
    names = [pod.name for pod in lasting if pod.traits.parent and not pod.traits.serving]
    return [commands.kubectl("annotate", "--overwrite", "pod", *names, f"{SERVING}=true")] * bool(
        names
    )


def _serving_template(commands: Commands, share: Share) -> str:
    template = {"spec": {"template": {"metadata": {"annotations": {SERVING: "true"}}}}}
    return commands.patch([share.name], template)
