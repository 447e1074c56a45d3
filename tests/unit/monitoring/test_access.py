import threading
from concurrent.futures import Future, ThreadPoolExecutor

from podfinalizer.monitoring import access


def test_scrapes_that_bring_the_same_new_token_at_once_share_one_review(monkeypatch):
    reviews, second_waits = [], threading.Event()

    class Noticed(Future):
        def result(self):
            second_waits.set()
            return super().result()

    def review(self, token):
        reviews.append(token)
        assert second_waits.wait(60)
        return access.ALLOWED

    monkeypatch.setattr(access, "Future", Noticed)
    monkeypatch.setattr(access.Access, "_review", review)
    with ThreadPoolExecutor(2) as pool:
        statuses = list(pool.map(access.Access(lambda: None).status, ["Bearer new"] * 2))
    assert (statuses, reviews) == ([200, 200], ["new"])


def test_scrapes_with_different_new_tokens_take_turns(monkeypatch):
    monkeypatch.setattr(access.Access, "_review", lambda self, token: access.ALLOWED)
    with ThreadPoolExecutor(3) as pool:
        statuses = list(
            pool.map(access.Access(lambda: None).status, ["Bearer a", "Bearer b", "Bearer c"])
        )
    assert statuses == [200] * 3
