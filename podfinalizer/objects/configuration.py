"""The settings of Kueue's that decide whether a job is queued, and what it is counted for."""

from collections import defaultdict
from collections.abc import Mapping
from decimal import Decimal

from msgspec import Struct


class Transformation(Struct, frozen=True):
    """Turns a request for one resource into requests for others."""

    outputs: Mapping[str, Decimal]  # for each unit of the input
    keeps_the_input: bool = True
    multiply_by: str = ""  # another resource, whose request multiplies the input


class Configuration(Struct, frozen=True):
    integrations: tuple[str, ...] = ()  # such as "batch/job"
    manages_unlabelled: bool = False  # manageJobsWithoutQueueName
    excluded_prefixes: tuple[str, ...] = ()
    transformations: Mapping[str, Transformation] = {}  # by the input
    ignores_undeclared: bool = False  # a resource with no quota in the queue does not count
    blocks_admission: bool = False
    fair_sharing: bool = False

    @property
    def queues_pods(self) -> bool:
        """Some integrations switch that of pods on, since they work through it."""
        through_pods = ("pod", "deployment", "statefulset", "/leaderworkerset")
        return any(name.endswith(through_pods) for name in self.integrations)

    def counted(self, requests: Mapping[str, Decimal]) -> dict[str, Decimal]:
        """Return what Kueue counts for a pod that asks for this."""
        kept, generated = self._transformed(requests)
        for name, amount in generated.items():
            kept[name] = kept.get(name, 0) + max(Decimal(), amount)
        return kept

    def requested_and_generated(self, requests: Mapping[str, Decimal]) -> dict[str, Decimal]:
        """Return the pod's own requests for the resources that a transformation also puts out."""
        kept, generated = self._transformed(requests)
        return {name: amount for name, amount in kept.items() if generated.get(name)}

    def _transformed(
        self, requests: Mapping[str, Decimal]
    ) -> tuple[dict[str, Decimal], dict[str, Decimal]]:
        """Return the requests that are kept as they are, and the transformations' outputs."""
        included = {
            name: amount
            for name, amount in requests.items()
            if not name.startswith(self.excluded_prefixes)
        }
        kept = {}
        generated = defaultdict[str, Decimal](Decimal)
        for name, amount in included.items():
            transformation = self.transformations.get(name, Transformation({}))
            if transformation.keeps_the_input:
                kept[name] = amount
            multiplier = included.get(transformation.multiply_by, 1)
            for output, factor in transformation.outputs.items():
                generated[output] += amount * multiplier * factor
        return kept, generated
