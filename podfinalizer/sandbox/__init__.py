"""A real local control plane, and the stories played on it. The controller never imports this."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class SandboxError(Exception):
    """The sandbox cannot run, or something did not come true on it."""


def wait_for(condition: Callable[[], T | None], what: str, timeout: float = 60.0) -> T:
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise SandboxError(f"waited {timeout:g} s in vain for {what}")
        time.sleep(0.03)
    return result
