"""The informer on a real API server, by a clock that can be put forward."""

import threading
import time

import pytest

from podfinalizer.kube.api import Api
from podfinalizer.kube.informer import Informer
from podfinalizer.kueue.cache import Cache
from podfinalizer.kueue.cluster import Cluster
from podfinalizer.sandbox import wait_for


@pytest.fixture
def now():
    return [0.0]  # how far ahead it is


@pytest.fixture
def informer(stage, proxy, now):
    api, stop = Api(str(proxy.kubeconfig), None, 2), threading.Event()
    pods = Cluster(api).pods(stage.namespace)
    informer = Informer(api, pods, Cache().scopes[""].pods, clock=lambda: now[0] + time.monotonic())
    threading.Thread(target=informer.run, args=[stop], daemon=True).start()
    proxy.await_requests(1, verb="watch")
    yield informer
    stop.set()


def test_an_event_is_no_proof_that_the_watch_is_up_to_date(informer, stage, now):
    listed_at, now[0] = informer.heard_at, 100
    stage.add_pod("a")
    wait_for(lambda: len(informer.store), "the event")
    assert (informer.store.synced, informer.heard_at) == (True, listed_at)


def test_a_resumed_watch_is_in_sync_only_with_all_that_it_missed(informer, stage, proxy, now):
    seen = []
    informer.store.on_synced_change = lambda: seen.append(len(informer.store))
    proxy.inject(lambda exchange: exchange.answer(503), verb="watch")
    proxy.cut_watches()
    wait_for(lambda: informer.failures >= 2, "the outage")
    stage.add_group("a", "b", "c")
    now[0] = 100
    proxy.heal()
    wait_for(lambda: informer.store.synced, "the catching up")
    assert (seen, len(proxy.seen(verb="list"))) == ([0, 3], 1)
    assert informer.heard_at > time.monotonic()
