"""A real local control plane, and the stories played on it. The controller never imports this."""

from collections.abc import Callable
from typing import TypeVar, cast

from tenacity import RetryError, stop_after_delay

from podfinalizer.kube.retry_policies import POLLING

T = TypeVar("T")


class SandboxError(Exception):
    """The sandbox cannot run, or something did not come true on it."""


def wait_for(condition: Callable[[], T | None], what: str, timeout: float = 60.0) -> T:
    """Poll until the condition returns something true, and return that."""
    try:
        return cast(T, POLLING.copy(stop=stop_after_delay(timeout))(condition))
    except RetryError:
        raise SandboxError(f"waited {timeout:g} s in vain for {what}") from None
