"""`podfinalizer release`, as a person or a script runs it."""

import contextlib
import json
import os
import pty
import subprocess

import pytest

from podfinalizer.objects.pods import FINALIZER
from tests.support.command import MODULE, environment, podfinalizer
from tests.support.stage import POD_RULE, WORKLOAD_RULE
from tests.support.webhook import refusing, webhook


@pytest.fixture
def group(stage):
    """A batch group that no rule helps."""
    stage.add_group("done", "failed", "live", serving=False)
    stage.exit("done")
    stage.fail_and_delete("failed")


def release(stage, *args, kubeconfig=None):
    kubeconfig = kubeconfig or stage.plane.kubeconfig
    return podfinalizer("release", "-n", stage.namespace, *args, KUBECONFIG=kubeconfig)


def outcomes(result):
    return {
        pod["name"]: (pod["released"], pod["costs"]) for pod in json.loads(result.stdout)["pods"]
    }


@contextlib.contextmanager
def asking(stage, *args):
    """Runs it on a terminal as far as its question. Gives a function that answers."""
    ours, theirs = pty.openpty()
    command = [*MODULE, "release", "-n", stage.namespace, *args]
    variables = environment(KUBECONFIG=stage.plane.kubeconfig)
    with subprocess.Popen(command, env=variables, stdin=theirs, stderr=subprocess.PIPE) as process:
        said = b""
        while b"[y/N]" not in said:
            said += (more := process.stderr.read1())
            assert more, said

        def answer(text):
            os.write(ours, text + b"\n")
            return process.wait(60)

        try:
            yield answer
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


@pytest.mark.usefixtures("group")
def test_a_group_loses_only_kueues_finalizer_and_keeps_its_live_pods(stage):
    pod = stage.add_pod("kept", serving=False, finalizers=["example.com/other", FINALIZER])
    stage.fail_and_delete("kept")
    result = release(stage, "--group=g", "--yes", "-ojson")
    assert (result.returncode, stage.held()) == (0, {"live"})
    assert outcomes(result) == {
        # With four pods for three places, Kueue is about to release one as replaced.
        "done": (True, ["success", "reclaimable", "race"]),
        "failed": (True, ["race"]),
        "kept": (True, ["race"]),
    }
    assert stage.pod("kept")["metadata"]["finalizers"] == ["example.com/other"]
    lines = [json.loads(line) for line in result.stderr.splitlines() if line.startswith("{")]
    about = {"event": "released", "uid": pod["metadata"]["uid"], "rule": "manual"}
    assert about.items() <= lines[-1].items()
    assert ["by rule manual" in event["message"] for event in stage.events()] == [True] * 3


@pytest.mark.usefixtures("group")
def test_a_live_or_unknown_pod_is_refused_and_the_rest_is_done(stage):
    result = release(stage, "live", "pod/failed", "nobody", "--yes")
    assert (result.returncode, stage.held()) == (2, {"done", "live"})
    assert "live is refused: it is live" in result.stdout
    assert "Released 1 pod; 2 not released." in result.stdout
    assert release(stage, "--group=nobody", "--yes").returncode == 2
    assert release(stage, "live", "--yes").returncode == 1


def test_a_dry_run_shows_the_cost_of_a_last_owner_and_writes_nothing(stage, proxy):
    stage.add_group("a", "b")
    stage.client.patch("workloads", stage.namespace, "g", {"spec": {"active": False}})
    stage.exit("a", "b")
    result = release(stage, "--group=g", "--dry-run", "-ojson", kubeconfig=proxy.kubeconfig)
    assert outcomes(result) == {"a": (False, []), "b": (False, ["workload", "deactivation"])}
    assert "its place in the queue" in " ".join(result.stderr.split())
    assert result.returncode == 0
    writes = [seen for seen in proxy.requests if seen["verb"] not in ("get", "list")]
    assert {seen["resource"] for seen in writes} == {"selfsubjectaccessreviews"}  # it only asks
    assert {seen["verb"] for seen in proxy.requests if seen["resource"]} == {
        "get",
        "list",
        "create",
    }


@pytest.mark.usefixtures("group")
@pytest.mark.parametrize(("text", "code"), [(b"y", 0), (b"n", 1), (b"", 1)])
def test_it_asks_and_only_a_yes_releases(stage, text, code):
    with asking(stage, "failed") as answer:
        assert answer(text) == code
    assert ("failed" in stage.held()) == bool(code)


@pytest.mark.usefixtures("group")
def test_a_pod_that_took_the_name_during_the_question_is_left_alone(stage):
    with asking(stage, "failed") as answer:
        stage.client.patch("pods", stage.namespace, "failed", {"metadata": {"finalizers": None}})
        stage.add_pod("failed", serving=False)
        stage.fail_and_delete("failed")
        assert answer(b"y") == 1
    assert "failed" in stage.held()


def test_a_release_that_has_grown_dearer_during_the_question_is_not_made(stage):
    stage.add_group("a", "b", serving=False)
    stage.fail_and_delete("a")
    with asking(stage, "a") as answer:
        stage.client.patch("pods", stage.namespace, "b", {"metadata": {"finalizers": None}})
        assert answer(b"y") == 1
    assert stage.held() == {"a"}


@pytest.mark.usefixtures("group")
def test_a_refused_patch_is_exit_1_and_holds_up_no_other(stage):
    with webhook(stage, "done", refusing("done")):
        result = release(stage, "--group=g", "--yes")
    assert (result.returncode, stage.held()) == (1, {"done", "live"})


@pytest.mark.usefixtures("group")
def test_a_workload_that_cannot_be_read_makes_the_cost_unknown(stage, tmp_path):
    kubeconfig = stage.kubeconfig_with([POD_RULE], tmp_path)
    result = release(stage, "done", "--yes", "-ojson", kubeconfig=kubeconfig)
    assert (result.returncode, outcomes(result)) == (0, {"done": (True, ["unknown"])})
    assert '"last_owner": null' in result.stderr


@pytest.mark.usefixtures("group")
def test_check_names_the_leader_and_what_acts_beside_it_warns(stage, run):
    def said(*args):
        lease = f"--lease={stage.namespace}"  # found in whichever namespace has it
        result = podfinalizer(
            *args, lease, "-n", stage.namespace, KUBECONFIG=stage.plane.kubeconfig
        )
        return " ".join((result.stdout + result.stderr).split())

    assert "no controller holds" in said("check")
    assert "at work" not in said("--once")
    stage.add_free_lease(stage.namespace)
    controller = run("--leader-elect", f"--lease={stage.namespace}/{stage.namespace}")
    identity = controller.await_log("leading")["identity"]
    for command in (["check"], ["--once"], ["release", "failed", "--yes"]):
        assert f"{identity} holds the Lease" in said(*command)


@pytest.mark.usefixtures("group")
def test_it_warns_of_a_leader_under_another_lease(stage, run):
    stage.add_free_lease(stage.namespace)
    controller = run("--leader-elect", f"--lease={stage.namespace}/{stage.namespace}")
    identity = controller.await_log("leading")["identity"]
    assert f"{identity} holds the Lease" in release(stage, "failed", "--yes").stderr


@pytest.mark.usefixtures("group")
@pytest.mark.parametrize("code", [None, 408, 499, 502])
def test_after_a_lost_reply_it_looks_whether_the_pod_has_gone(stage, proxy, code):
    def lose_the_reply(exchange):
        with exchange.upstream():
            exchange.answer(code) if code else exchange.hang_up()

    proxy.inject(lose_the_reply, verb="patch", name="failed")
    proxy.inject(lambda exchange: exchange.hang_up(), verb="patch", name="done")
    result = release(stage, "--group=g", "--yes", "-ojson", kubeconfig=proxy.kubeconfig)
    assert {name: went for name, (went, _) in outcomes(result).items()} == {
        "done": False,
        "failed": True,
    }
    assert [event["involvedObject"]["name"] for event in stage.events()] == ["failed"]


@pytest.mark.usefixtures("group")
def test_a_dry_run_tells_one_who_may_not_patch(stage, tmp_path):
    kubeconfig = stage.kubeconfig_with([POD_RULE | {"verbs": ["list"]}, WORKLOAD_RULE], tmp_path)
    result = release(stage, "failed", "--dry-run", kubeconfig=kubeconfig)
    assert (result.returncode, "may not patch pods" in result.stdout) == (1, True)
    assert "Would release 0 pods" in result.stdout
