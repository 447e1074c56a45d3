import socket

import pytest

from podfinalizer.kube import transport


@pytest.mark.parametrize(
    ("chunks", "may_lag", "backlog", "naps"),
    [(9, True, b"", 3), (2, True, b"", 0), (9, False, b"", 0), (9, True, b"more", 0)],
    ids=["busy", "quiet", "a release is under way", "behind"],
)
def test_only_a_busy_stream_that_has_caught_up_gathers(monkeypatch, chunks, may_lag, backlog, naps):
    slept, (ours, theirs) = [], socket.socketpair()
    monkeypatch.setattr(transport.time, "sleep", slept.append)
    monkeypatch.setattr(transport.time, "monotonic", lambda: 0.0)
    with ours, theirs:
        theirs.sendall(backlog)
        got = list(transport.in_bursts(iter([b"x"] * chunks), ours, lambda: may_lag))
    assert (len(got), len(slept)) == (chunks, naps)
