"""The controller's way to the one write. It counts each release, and knows what is in flight."""

import time
from collections.abc import Callable

from podfinalizer.core.releases import Release
from podfinalizer.kueue import release as patches
from podfinalizer.kueue.cluster import Cluster
from podfinalizer.monitoring import events, metrics


class ClusterWriter:
    def __init__(
        self,
        cluster: Cluster,
        recorder: events.Recorder,
        acts_until: Callable[[], float],
        dry_run: bool,
    ) -> None:
        self._cluster = cluster
        self._recorder = recorder
        self._acts_until = acts_until
        self._dry_run = dry_run
        self._in_flight: dict[str, Release] = {}  # by UID
        self.landed_at = time.monotonic()  # of the last patch; its Result can come seconds later

    def acts_until(self) -> float:
        return self._acts_until()

    def renew_credentials(self) -> None:
        self._cluster.api.renew_credentials()

    def write(self, release: Release, send_by: float) -> bool:
        """Send the patch. It is logged and counted at once, since other patches may hang."""
        self._in_flight[release.pod.uid] = release
        try:
            found = patches.write(self._cluster, release, send_by, self._dry_run)
        finally:
            self._in_flight.pop(release.pod.uid, None)
        self.landed_at = time.monotonic()
        if found and not self._dry_run:
            metrics.count_release(release, self.landed_at - release.due_since)
            self._recorder.record(events.released(release))
        return found

    def log_unanswered(self) -> bool:
        """Log each patch that still awaits its answer. Return True if there is any."""
        unanswered = list(self._in_flight.values())
        for release in unanswered:
            patches.record_failure(release, None)
        return bool(unanswered)
