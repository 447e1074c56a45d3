import pytest

from tests.support.command import MODULE, STOPS_PATIENTLY, environment, podfinalizer, tuned


@pytest.fixture
def flags(stage):
    stage.add_free_lease("l")
    return ("--leader-elect", f"--lease={stage.namespace}/l")


@pytest.fixture
def pair(run, proxy, flags):
    """A leader behind the proxy, and a standby."""
    leader = run(*flags, kubeconfig=proxy.kubeconfig, program=STOPS_PATIENTLY).await_ready()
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


def test_a_leader_cut_off_from_the_lease_stops_first_and_lives_to_lead_again(
    stage, run, proxy, flags
):
    leader = run(*flags, kubeconfig=proxy.kubeconfig).await_ready()
    leader.await_log("leading")
    standby = run(*flags).await_ready()
    proxy.inject(lambda exchange: proxy.closing.wait(), resource="leases")
    standby.await_log("leading")
    assert leader.metric("leader") == 0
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


@pytest.mark.parametrize("once_flags", [(), ("--leader-elect", "--lease={}/own"), ("--dry-run",)])
def test_once_leaves_to_a_controller_the_owners_that_no_live_pod_backs(
    stage, run, flags, once_flags
):
    run(*flags, "--disable-rule=serving-gone").await_log("leading")
    stage.add_free_lease("own")
    stage.add_group("a", "b", group="all-gone")
    stage.exit("a", "b")
    stage.add_stuck("c", group="runs")
    arguments = ["--once", "--head-start=0", "-n", stage.namespace]
    arguments += [flag.format(stage.namespace) for flag in once_flags]
    swept = podfinalizer(*arguments, KUBECONFIG=stage.plane.kubeconfig)
    summary, *named = swept.stdout.splitlines()
    assert swept.returncode == 0
    assert "1 pod (1 serving-gone), held 2 pods (2 left to the controller)" in summary
    assert [line.split()[0] for line in named] == [f"{stage.namespace}/{pod}" for pod in "ab"]
    assert stage.held() - {"c"} == {"a", "b", "runs-live"}
    assert ("c" in stage.held()) == ("--dry-run" in once_flags)


def test_once_does_not_take_a_failed_read_of_leases_for_no_controller(stage, proxy):
    stage.add_group("a", "b")
    stage.exit("a", "b")
    proxy.inject(lambda exchange: exchange.answer(500), when=lambda it: "/leases" in it.path)
    swept = podfinalizer(
        "--once", "--head-start=0", "-n", stage.namespace, KUBECONFIG=proxy.kubeconfig
    )
    assert (swept.returncode, stage.held()) == (1, {"a", "b"})
    assert "cannot tell whether a controller is at work" in swept.stderr


def test_once_minds_neither_its_own_lease_nor_a_leader_of_other_namespaces(stage, launch, flags):
    stage.add_free_lease("elsewhere")
    other = [*MODULE, "-nelsewhere", "--leader-elect", f"--lease={stage.namespace}/elsewhere"]
    launch(other, environment(KUBECONFIG=stage.plane.kubeconfig)).await_log("leading")
    stage.add_group("a", "b")
    stage.exit("a", "b")
    swept = podfinalizer("--once", "-n", stage.namespace, *flags, KUBECONFIG=stage.plane.kubeconfig)
    assert (swept.returncode, stage.held()) == (0, set())
