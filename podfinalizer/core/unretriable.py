"""A batch group in which some pod has `retriable-in-group: "false"`.

Kueue ends such a group once all its pods have stopped, and then releases them all.
"""

from podfinalizer.core.state import GroupState, once_per_group
from podfinalizer.objects.pods import Pod


@once_per_group
def is_unretriable(state: GroupState) -> bool:
    return any(not pod.traits.retriable and not pod.traits.serving for pod in state.group.pods)


@once_per_group
def live_pod(state: GroupState) -> Pod | None:
    """Return the oldest live pod that says that the group is not retriable."""
    pods = (pod for pod in state.group.pods if pod.live and not pod.traits.retriable)
    return min(pods, key=lambda pod: (pod.created_at, pod.name), default=None)


def is_needed_to_end_the_group(pod: Pod, state: GroupState) -> bool:
    """Return True if this pod says that the group is not retriable, and no live pod does."""
    return not pod.traits.retriable and not live_pod(state)
