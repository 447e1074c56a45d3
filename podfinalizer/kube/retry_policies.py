"""Every loop that tries, sleeps and tries again. The work queue's retries never sleep."""

import threading

import tenacity
from tenacity import RetryCallState, Retrying

from podfinalizer.kube.backoff import backoff
from podfinalizer.kube.errors import ApiError


def _backoff(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    return backoff(state.attempt_number, getattr(error, "retry_after", 0.0))


def _is_transient(error: BaseException) -> bool:
    return isinstance(error, ApiError) and error.is_transient


def _is_expired(error: BaseException) -> bool:
    return isinstance(error, ApiError) and error.code == 410


# A command's read, while a person waits: about four seconds, or as long as the server asks.
RETRY_BRIEFLY = Retrying(
    retry=tenacity.retry_if_exception(_is_transient),
    stop=tenacity.stop_after_attempt(5) | tenacity.stop_after_delay(6),
    wait=_backoff,
    reraise=True,
)

# A command's whole list, when the server has forgotten the point that its pages go on from.
RETRY_EXPIRED_LIST = Retrying(
    retry=tenacity.retry_if_exception(_is_expired),
    stop=tenacity.stop_after_attempt(3),
    reraise=True,
)

# A condition that the sandbox waits for. Its caller adds the time limit.
POLLING = Retrying(
    retry=tenacity.retry_if_result(lambda found: not found), wait=tenacity.wait_fixed(0.03)
)


def until_set(stopping: threading.Event) -> Retrying:
    """Return a policy that retries whatever is raised, and gives up silently once stopping."""

    def sleep(seconds: float) -> None:
        stopping.wait(seconds)

    return Retrying(
        retry=tenacity.retry_if_exception_type(BaseException),
        stop=tenacity.stop_when_event_set(stopping),
        wait=_backoff,
        sleep=sleep,
        retry_error_callback=lambda state: None,
    )
