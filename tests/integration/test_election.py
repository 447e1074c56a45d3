import pytest

from podfinalizer.sandbox import wait_for
from tests.support.command import podfinalizer, tuned


@pytest.fixture
def flags(stage):
    return ("--leader-elect", f"--lease={stage.namespace}/podfinalizer")


@pytest.fixture
def pair(run, proxy, flags):
    """A leader behind the proxy, and a standby."""
    leader = run(*flags, kubeconfig=proxy.kubeconfig).await_ready()
    leader.await_log("leading")
    return leader, run(*flags).await_ready()


def holder(stage):
    return stage.client.get("leases", stage.namespace, "podfinalizer")["spec"]["holderIdentity"]


def test_only_the_leader_writes_and_sigterm_hands_the_lease_over(stage, pair):
    leader, standby = pair
    stage.add_stuck("a")
    leader.await_log("released", pod="a")
    standby.await_metric("pods_held", 1, reason="live")  # its cache is warm
    assert (standby.released(), standby.metric("leader"), leader.metric("leader")) == ([], 0, 1)
    leader.process.terminate()
    assert leader.process.wait(10) == 0
    assert holder(stage) != leader.await_log("leading")["identity"]
    stage.add_stuck("b", group="later")
    standby.await_log("released", pod="b")


def test_a_leader_cut_off_from_the_lease_stops_first_and_lives_to_lead_again(stage, pair, proxy):
    leader, standby = pair
    proxy.inject(lambda exchange: proxy.closing.wait(), resource="leases")
    wait_for(lambda: leader.metric("leader") == 0, "the leader to step down")
    assert not standby.logged("leading")
    stage.add_stuck("a")
    standby.await_log("released", pod="a")
    assert proxy.seen(verb="patch") == []
    proxy.heal()
    standby.process.terminate()
    standby.process.wait(10)
    stage.add_stuck("b", group="later")
    leader.await_log("released", pod="b")


def test_once_does_not_wait_for_ever_behind_a_leader(stage, run, flags):
    run(*flags).await_log("leading")
    impatient = tuned(controller__sweep__WAIT_FOR_LEASE=1)
    result = podfinalizer(
        "--once",
        "-n",
        stage.namespace,
        *flags,
        program=impatient,
        KUBECONFIG=stage.plane.kubeconfig,
    )
    assert result.returncode == 1
    assert "cannot take the Lease" in result.stderr
