"""What the flags say, as one typed value."""

from msgspec import Struct

from podfinalizer.core.policy import Policy
from podfinalizer.objects.versions import KUEUE_DEPLOYMENT

# Workers beyond --workers. While those are busy, each of these serves a namespace that has none.
SPARE_WORKERS = 8


class Settings(Struct, frozen=True, kw_only=True):
    """A command that lacks a flag gets the value here, and does not read it."""

    kubeconfig: str | None
    context: str | None
    namespaces: tuple[str, ...]
    policy: Policy
    kueue_deployment: tuple[str, str] = KUEUE_DEPLOYMENT  # namespace and name
    once: bool = False
    dry_run: bool = False
    head_start: float = 0.0
    workers: int = 1
    qps: float = 0.0
    managed_only: bool = False
    leader_elect: bool = False
    lease: tuple[str, str] = ("", "")  # namespace and name; with no namespace, our own
    listen: tuple[str, int] | None = None
    secure_metrics: bool = False
    log_format: str | None = "console"
    log_level: str = "warning"
