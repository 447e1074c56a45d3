"""The Lease on a real API server, by a clock that is moved by hand."""

import pytest

from podfinalizer.kube import lease
from podfinalizer.kube.api import Api
from podfinalizer.kube.errors import ApiError
from podfinalizer.kube.lease import Election


@pytest.fixture(autouse=True)
def no_timeout(monkeypatch):
    monkeypatch.setattr(lease, "_TIMEOUT", 60.0)


@pytest.fixture
def now():
    return [1000.0]


@pytest.fixture
def changes():
    return []


@pytest.fixture
def replica(stage, now, changes):
    def replica(name):
        election = Election(
            stage.client.api, stage.namespace, "l", lambda: changes.append(name), lambda: now[0]
        )
        election.contend()
        return election

    return replica


@pytest.fixture
def pair(stage, replica):
    stage.add_free_lease("l")
    return replica("first"), replica("second")


def test_a_silent_leader_stops_before_the_standby_starts(pair, now, changes):
    for now[0], leading in {1009: [True, False], 1011: [False, False], 1016: [False, True]}.items():
        pair[1].contend()
        assert [election.leading for election in pair] == leading
    pair[0].contend()
    assert (pair[0].leading, changes) == (False, ["first", "second", "first"])


def test_a_leader_that_renews_is_never_replaced(pair, now):
    for now[0] in range(1008, 1100, 8):
        for election in pair:
            election.contend()
        assert [election.leading for election in pair] == [True, False]


def test_a_lease_that_is_handed_over_is_taken_at_once(pair):
    pair[0].resign()
    pair[1].contend()
    assert [election.leading for election in pair] == [False, True]


@pytest.mark.parametrize("next_up", ["the standby", "a new replica", "the leader"])
def test_a_deleted_lease_never_makes_two_leaders(stage, pair, replica, now, next_up):
    stage.client.delete("leases", stage.namespace, "l")
    taker = pair[next_up == "the standby"] if next_up != "a new replica" else replica("third")
    for now[0] in range(1001, 1014):
        taker.contend()
        assert sum(each.leading for each in {*pair, taker}) <= 1
    assert taker.leading


def test_a_lost_reply_to_a_renewal_does_not_make_the_holder_stand_by(stage, proxy, now, changes):
    def lose_the_reply(exchange):
        with exchange.upstream():
            exchange.hang_up()

    stage.add_free_lease("l")
    api = Api(str(proxy.kubeconfig), None, 1)
    leader = Election(api, stage.namespace, "l", lambda: changes.append("leader"), lambda: now[0])
    leader.contend()
    proxy.inject(lose_the_reply, times=1, verb="update")
    with pytest.raises(ApiError):
        leader.contend()
    for now[0] in range(1004, 1020, 4):
        leader.contend()
        assert (leader.leading, changes) == (True, ["leader"])
