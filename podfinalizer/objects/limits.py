"""What the API server applies to a new pod, beside the LimitRanges of its namespace."""

from msgspec import Struct
from msgspec.structs import replace

from podfinalizer.objects.resources import Amounts
from podfinalizer.objects.templates import Requirement, Template, Toleration


class ResourceQuota(Struct, frozen=True):
    namespace: str
    name: str
    hard: Amounts = ()
    scopes: tuple[Requirement, ...] = ()  # it counts only the pods that meet all of these


class RuntimeClass(Struct, frozen=True):
    name: str
    overhead: Amounts = ()
    selector: tuple[Requirement, ...] = ()
    tolerations: tuple[Toleration, ...] = ()

    def with_overhead(self, template: Template) -> Template:
        """Return the role as Kueue counts it."""
        if template.resources is None or template.resources.overhead:
            return template
        return replace(template, resources=template.resources._replace(overhead=self.overhead))

    def with_placement(self, template: Template) -> Template:
        """Return the role as its pods are stored. Kueue does not add this to a template."""
        return replace(
            template,
            selector=(*template.selector, *self.selector),
            tolerations=(*template.tolerations, *self.tolerations),
        )
