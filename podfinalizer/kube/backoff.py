"""How long to wait after a failure. Every retry in the program goes by this."""

import random

FIRST_BACKOFF = 0.25
LONGEST_BACKOFF = 15.0


def backoff(failures: int, retry_after: float = 0.0) -> float:
    """Return the pause after so many failures in a row, or the longer one that the server asked."""
    longest = min(FIRST_BACKOFF * 2.0 ** min(failures - 1, 16), LONGEST_BACKOFF)
    return max(longest * random.uniform(0.75, 1.0), retry_after)
