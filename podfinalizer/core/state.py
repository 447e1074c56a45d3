"""What each rule and each wait is given, beside the pod that it judges."""

from collections.abc import Callable, Container
from functools import cached_property, wraps
from typing import Any, TypeVar

from podfinalizer.core.group import Group
from podfinalizer.core.policy import Policy
from podfinalizer.core.roles import Role, roles_of
from podfinalizer.objects.pods import Pod

T = TypeVar("T")


class GroupState:
    """A group under a policy, at one time of the API server's clock."""

    def __init__(self, group: Group, policy: Policy, now: float) -> None:
        self.group = group
        self.policy = policy
        self.now = now
        self.workload = group.workload
        self.answers: dict[object, Any] = {}  # of the functions that are `once_per_group`

    @cached_property
    def roles(self) -> list[Role]:
        return list(roles_of(self.group.pods, self.workload).values())

    @property
    def has_workload_in_use(self) -> bool:
        return self.workload is not None and self.workload.in_use

    @property
    def has_evicted_workload(self) -> bool:
        return self.workload is not None and self.workload.evicted

    def vacant_roles(self, without: Container[Pod] = ()) -> set[str]:
        """Return the roles that have a free place as Kueue counts them, leaving some pods out."""

        def takes_a_place(pod: Pod) -> bool:
            return not self.group.is_inactive_to_kueue(pod) and pod not in without

        return {role.name for role in self.roles if role.count(takes_a_place) < role.places}


def once_per_group(question: Callable[[GroupState], T]) -> Callable[[GroupState], T]:
    """Remember the answer to a question about the whole group, since each pod asks it again."""

    @wraps(question)
    def ask(state: GroupState) -> T:
        if question not in state.answers:
            state.answers[question] = question(state)
        answer: T = state.answers[question]
        return answer

    return ask
