"""What a sidecar does in place of exiting over a bad setting: it stays up, and says why.

If it exited, Kueue's pod would turn unready, and Kueue's webhooks would refuse every new pod.
"""

import os
import re
import threading
from collections.abc import Sequence

from podfinalizer.cli import environment, logs, options
from podfinalizer.monitoring import metrics, server
from podfinalizer.monitoring.threads import Threads
from podfinalizer.text import printable

_PORT = "", 9464  # the manifests'
_SAY_AGAIN = 300


def stay_up(problem: str, args: Sequence[str]) -> int:
    """Until SIGTERM or SIGINT."""
    logs.configure(None, "info")
    complaint = printable(f"a setting is bad, so nothing is released: {problem}")
    metrics.MISCONFIGURED.set(1)
    routes = server.Routes(lambda: (False, complaint), ready=lambda: False)
    try:
        server.serve(*_address(args), routes, Threads(threading.Event()))
        while True:
            cure = "mend the container's arguments or variables; Kueue is not affected meanwhile"
            logs.log.error("a setting is bad, so nothing is released", cause=problem, cure=cure)
            for _ in range(4 * _SAY_AGAIN):  # a signal on another thread does not end a wait
                threading.Event().wait(0.25)
    except KeyboardInterrupt:
        return 0


def _address(args: Sequence[str]) -> tuple[str, int]:
    given = re.findall(r"--listen[= ](\S+)", " ".join(args))
    try:
        return options.address(given[-1] if given else os.environ[f"{environment.PREFIX}LISTEN"])
    except (KeyError, ValueError):
        return _PORT
