import json

import pytest

from podfinalizer.kube.errors import ApiError

DENIED = 'admission webhook "guard.example.com" denied the request'


def reply(code, message="", **details):
    return ApiError.from_reply(json.dumps({"message": message, "details": details}).encode(), code)


def test_only_a_status_about_this_object_says_that_it_is_missing():
    assert reply(404, kind="pods", name="a").says_missing("pods", "a")
    assert not reply(404, kind="namespaces", name="a").says_missing("pods", "a")
    assert not reply(403, kind="pods", name="a").says_missing("pods", "a")
    assert not reply(404, DENIED, kind="pods", name="a").says_missing("pods", "a")
    assert not ApiError.from_reply(b"404 page not found", 404).says_missing("pods", "a")


def test_a_webhooks_422_is_not_a_newer_pod():
    assert reply(422, causes=[{"field": "metadata.uid"}]).says_other_uid()
    assert not reply(422, causes=[{"field": "spec"}]).says_other_uid()
    assert not reply(422, DENIED, causes=[{"field": "metadata.uid"}]).says_other_uid()


def test_a_version_from_the_future_is_lost_like_one_from_the_past():
    assert reply(504, causes=[{"reason": "ResourceVersionTooLarge"}]).says_version_lost()
    assert not reply(504).says_version_lost()


@pytest.mark.parametrize(("header", "seconds"), [("3", 3), ("86400", 60), ("tomorrow", 0), ("", 0)])
def test_retry_after_is_honoured_within_reason(header, seconds):
    assert ApiError.from_reply(b"\xff", 429, header).retry_after == seconds
