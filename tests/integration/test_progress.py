"""A due pod is released, however slow the server or the credentials, and at a bounded cost."""

import json
import sys
import time

from podfinalizer.cli.run import MOST_NAMESPACES
from podfinalizer.sandbox import objects, wait_for
from tests.support.command import MODULE, environment, podfinalizer, tuned
from tests.support.stage import each

SHORT_PLANS = tuned(kueue__freshness__LIFETIME=2)


def add_cancelled(stage, count):
    def add(group):
        template = stage.kueue.submitted(objects.pod_template(group, 1))
        pod = stage.client.create("pods", stage.namespace, objects.named(group, template))
        stage.kueue.enqueue(stage.namespace, group, [pod])
        stage.delete(group)

    each(add, names := [f"g{n}" for n in range(count)])
    return names


def test_a_list_that_outlasts_a_plan_still_lets_its_groups_be_released(stage, run, proxy):
    names = add_cancelled(stage, 8)
    proxy.inject(lambda it: (time.sleep(2.2), it.forward()), verb="list", resource="pods")
    run("--head-start=0", kubeconfig=proxy.kubeconfig, program=SHORT_PLANS)
    stage.await_released(*names)


def test_a_rate_so_low_that_a_plan_expires_between_turns_still_releases(stage, run):
    stage.add_stuck("a", "b")
    run("--qps=0.3", program=SHORT_PLANS)
    stage.await_released("a", "b")


def test_no_patch_waits_for_credentials_and_is_then_sent_on_an_old_read(
    stage, run, proxy, tmp_path
):
    status = {"token": stage.plane.token, "expirationTimestamp": objects.timestamp()}
    version = "client.authentication.k8s.io/v1"
    answer = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status})
    slow = tmp_path / "slow"
    script = f"import os, time; time.sleep(2.5 * os.path.exists({str(slow)!r})); print({answer!r})"
    plugin = {"apiVersion": version, "command": sys.executable, "args": ["-c", script]}
    config = stage.plane.write_kubeconfig(tmp_path / "config", {"exec": plugin}, proxy.url)
    run(kubeconfig=config, program=SHORT_PLANS).await_ready()

    def read_then_expire(exchange):
        slow.touch()
        time.sleep(0.6)  # longer than credentials are kept at the least
        exchange.forward()

    proxy.inject(read_then_expire, times=1, verb="get", resource="workloads")
    stage.add_stuck("a")
    wait_for(lambda: len(proxy.seen(verb="get", resource="workloads")) > 1, "a second read")
    slow.unlink()
    stage.await_released("a")
    asked = [it["verb"] for it in proxy.requests if it["name"] in ("g", "a")]
    assert asked[:2] == ["get", "get"]


def test_release_lists_once_before_the_question_and_once_after(stage, proxy):
    names = add_cancelled(stage, 6)
    result = podfinalizer(
        "release", *names, "-y", "-n", stage.namespace, KUBECONFIG=proxy.kubeconfig
    )
    assert (result.returncode, stage.held()) == (0, set())
    assert len(proxy.seen(verb="list", resource="pods")) == 2


def test_it_works_up_to_its_limit_of_namespaces_and_refuses_one_more(stage, launch):
    others = [f"--namespace=empty-{n}" for n in range(MOST_NAMESPACES - 1)]
    flags = [*others, "-n", stage.namespace, "--listen=127.0.0.1:0"]
    refused = podfinalizer(*flags, "-n", "one-more", KUBECONFIG=stage.plane.kubeconfig)
    assert (refused.returncode, f"the limit is {MOST_NAMESPACES}" in refused.stderr) == (2, True)
    usual = ["sh", "-c", 'ulimit -n 1024; exec "$@"', "-", *MODULE, *flags]
    controller = launch(usual, environment(KUBECONFIG=stage.plane.kubeconfig)).await_ready()
    stage.add_stuck("a")
    stage.await_released("a")
    assert "open files" not in "".join(controller.lines)


def test_a_pod_that_no_kubelet_has_started_waits_for_no_kubelet(stage, run):
    pods = [stage.add_pod(name, size=2) for name in "ab"]
    stage.kueue.admit(stage.namespace, "g", pods)
    run(program=tuned(core__waits__wait__LONGEST_BLOCK=3600)).await_ready()
    stage.kueue.evict(stage.namespace, "g", ["a"])
    stage.kubelet.set_status(stage.namespace, "a", {"phase": "Succeeded"})
    stage.await_released("a")
