from podfinalizer.core.preconditions import NO_PRECONDITIONS
from podfinalizer.core.releases import Release
from podfinalizer.monitoring import events, metrics
from tests.support.builders import exited


def test_a_storm_of_events_is_bounded_and_never_blocks():
    def dropped():
        return metrics.REGISTRY.get_sample_value("podfinalizer_events_dropped_total")

    recorder, before = events.Recorder(api=None, qps=0, releasing=lambda: True), dropped()
    for _ in range(events.BACKLOG + 7):
        recorder.record(events.released(Release(exited("a"), "evicted", NO_PRECONDITIONS)))
    assert dropped() - before == 7
