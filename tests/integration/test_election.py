import pytest

from podfinalizer.sandbox import wait_for
from tests.support.command import podfinalizer, tuned


@pytest.fixture
def flags(stage):
    stage.add_free_lease("l")
    return ("--leader-elect", f"--lease={stage.namespace}/l")


@pytest.fixture
def pair(run, proxy, flags):
    """A leader behind the proxy, and a standby."""
    leader = run(*flags, kubeconfig=proxy.kubeconfig).await_ready()
    leader.await_log("leading")
    return leader, run(*flags).await_ready()


def holder(stage):
    return stage.client.get("leases", stage.namespace, "l")["spec"]["holderIdentity"]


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
    impatient = tuned(commands__sweep__WAIT_FOR_LEASE=1)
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


def test_a_run_that_takes_no_lease_stands_by_for_its_holder(stage, run):
    name = stage.namespace  # found in whichever namespace has it
    stage.add_free_lease(name)
    leader = run("--leader-elect", f"--lease={name}/{name}", "--disable-rule=single-pod")
    identity = leader.await_log("leading")["identity"]
    laptop, rehearsal = run(f"--lease={name}").await_ready(), run(f"--lease={name}", "--dry-run")
    assert identity in laptop.await_log("another controller is at work, standing by")["cause"]
    stage.add_single("swept")
    rehearsal.await_log("would release", pod="swept")
    assert (laptop.metric("leader"), stage.held()) == (0, {"swept"})
    swept = podfinalizer("--once", "-n", name, f"--lease={name}", KUBECONFIG=stage.plane.kubeconfig)
    assert (swept.returncode, stage.held()) == (0, set())
    stage.add_single("later")
    leader.process.terminate()
    laptop.await_log("released", pod="later")
    assert laptop.released() == [("later", "single-pod")]


def test_a_lost_reply_to_a_renewal_does_not_make_the_holder_stand_by(stage, run, proxy, flags):
    def lose_the_reply(exchange):
        with exchange.upstream():
            exchange.hang_up()

    leader = run(*flags, kubeconfig=proxy.kubeconfig)
    leader.await_log("leading")
    proxy.inject(lose_the_reply, times=1, verb="update")
    leader.await_log("cannot take or renew the Lease")
    proxy.await_requests(len(proxy.seen(verb="update")) + 3, verb="update")
    assert (leader.metric("leader"), leader.logged("lost the Lease, standing by")) == (1, [])
