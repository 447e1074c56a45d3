"""Faults between the controller and a real API server. After each, it must catch up by itself."""

import base64
import itertools
import json

import pytest

from podfinalizer.kube.watch import PAGE_SIZE
from podfinalizer.objects.pods import FINALIZER
from podfinalizer.sandbox import wait_for
from tests.support.command import NEVER_TIMES_OUT
from tests.support.faults import add_bystanders, assert_unharmed
from tests.support.proxy import status
from tests.support.stage import ALL_RULES, EVENT_RULE, POD_RULE, each, token_for
from tests.support.webhook import NAME, refusing, webhook


@pytest.fixture
def start(stage, run, proxy):
    """Starts the controller behind the proxy, beside pods that it must leave alone."""
    bystanders, started = add_bystanders(stage), []

    def start(*flags, **options):
        started.append(run(*flags, kubeconfig=proxy.kubeconfig, **options))
        return started[-1]

    yield start
    assert_unharmed(stage, started[-1], bystanders)


def use_token(stage, proxy, **user):
    stage.plane.write_kubeconfig(proxy.kubeconfig, user, proxy.url)


def warnings(requests):
    return [later["at"] - earlier["at"] for earlier, later in itertools.pairwise(requests)]


def gone_as_status(exchange):
    exchange.answer(410)


def gone_as_event(exchange):
    exchange.begin_stream()
    exchange.send_chunk(json.dumps({"type": "ERROR", "object": status(410)}).encode() + b"\n")
    exchange.send_chunk(b"")


@pytest.mark.parametrize("gone", [gone_as_status, gone_as_event])
def test_after_a_410_it_lists_again_and_sees_what_was_deleted_meanwhile(stage, start, proxy, gone):
    stage.add_group("a", "vanishes", "stays")
    controller = start().await_ready()
    proxy.mute("pods")
    stage.client.patch("pods", stage.namespace, "vanishes", {"metadata": {"finalizers": None}})
    stage.exit("a", "vanishes")
    proxy.inject(gone, times=1, verb="watch", resource="pods")
    proxy.cut_watches()
    stage.await_released("a")
    controller.await_metric("pods_held", 2, reason="live")  # `stays`, and a bystander
    controller.await_metric("watch_restarts_total", 1, resource="pods", recovery="relist")


def test_nothing_is_decided_on_half_a_list_whose_continue_token_expired(stage, start, proxy):
    # The first page alone shows a group that is all withdrawn, and so cancelled.
    stage.add_group("zz-running", serving=False)
    template = {"metadata": {}, "spec": stage.pod("live")["spec"]}
    withdrawn = stage.placed({**template, "metadata": {"name": "a", "labels": {}}})
    withdrawn["metadata"]["labels"]["kueue.x-k8s.io/pod-group-name"] = "g"
    del withdrawn["spec"]["nodeName"]
    stage.client.create("pods", stage.namespace, withdrawn)
    stage.delete("a")
    fillers = ({**template, "metadata": {"name": f"m-{number}"}} for number in range(PAGE_SIZE))
    each(lambda pod: stage.client.create("pods", stage.namespace, pod), fillers)
    stage.add_stuck("zz-stuck", group="zz")
    proxy.inject(gone_as_status, times=2, when=lambda exchange: "continue" in exchange.query)
    start("--head-start=0")
    stage.await_released("zz-stuck")
    assert len(proxy.seen(verb="list", resource="pods")) >= 6
    assert "a" in stage.held()


@pytest.mark.parametrize("cleanly", [True, False])
def test_a_watch_cut_in_mid_line_resumes_without_a_list(stage, start, proxy, cleanly):
    stage.add_group("a", "b")
    start().await_ready()

    def cut(exchange, line):
        if b'"deletionGracePeriodSeconds":0' not in line:
            return exchange.send_chunk(line)
        proxy.heal()
        exchange.send_chunk(line[:200])
        if cleanly:
            exchange.send_chunk(b"")
        raise ConnectionError

    proxy.on_line = cut
    stage.exit("a")
    stage.await_released("a")
    assert len(proxy.seen(verb="watch", resource="pods")) >= 2
    assert len(proxy.seen(verb="list", resource="pods")) == 1


@pytest.mark.parametrize("verb", ["list", "patch"])
def test_retry_after_is_obeyed(stage, start, proxy, verb):
    stage.add_stuck("a")
    proxy.inject(lambda e: e.answer(429, Retry_After=2), times=1, verb=verb, resource="pods")
    start()
    stage.await_released("a")
    assert warnings(proxy.seen(verb=verb, resource="pods"))[0] >= 2


@pytest.mark.parametrize(
    "fault",
    [
        lambda exchange: exchange.answer(503),
        lambda exchange: exchange.answer(404, b"404 page not found"),
        lambda exchange: exchange.answer(200, b"<html>Sign in</html>"),
        lambda exchange: exchange.answer(502, exchange.headers["Authorization"].encode()),
        lambda exchange: exchange.answer(502, exchange.headers["Authorization"][:-3].encode()),
    ],
    ids=["503", "404", "not json", "echoes the token", "echoes part of the token"],
)
def test_an_outage_is_met_with_backoff_and_never_taken_for_absence(stage, start, proxy, fault):
    stage.add_stuck("a")
    proxy.inject(fault, when=lambda exchange: exchange.path.startswith("/apis"))
    controller = start()
    assert min(warnings(proxy.await_requests(4, path="/apis"))) >= 0.15
    controller.await_metric("pods_held", 3, reason="workload-unknown")
    assert (controller.get("/readyz")[0], controller.get("/healthz")[0]) == (503, 200)
    proxy.heal()
    stage.await_released("a")
    assert stage.plane.token[:8] not in "".join(controller.lines)


@pytest.mark.parametrize("fault", [(500,), (404, b"404 page not found")], ids=["500", "404"])
def test_a_direct_read_that_fails_is_no_proof_of_absence(stage, start, proxy, fault):
    stage.add_pod("a", serving=False)
    stage.fail_and_delete("a")
    proxy.inject(lambda exchange: exchange.answer(*fault), verb="get", resource="workloads")
    start()
    proxy.await_requests(4, verb="get", resource="workloads")
    assert "a" in stage.held()
    proxy.heal()
    stage.await_released("a")


def test_a_patch_whose_reply_is_lost_does_not_cost_a_deactivated_workload(stage, start, proxy):
    def lose_reply(exchange):
        with exchange.upstream():
            exchange.hang_up()

    stage.add_group("a", "z")
    stage.client.patch("workloads", stage.namespace, "g", {"spec": {"active": False}})
    stage.exit("z")
    proxy.inject(lose_reply, verb="patch", name="z")
    start("--head-start=0")
    stage.await_released("z")
    stage.exit("a")
    stage.outwait()
    assert "a" in stage.held()
    assert stage.workload()


@pytest.mark.parametrize(
    ("code", "is_applied", "event"),
    [(502, True, "sent, but the outcome is not known"), (403, False, "not released")],
)
def test_the_log_names_every_pod_that_was_sent_a_patch(
    stage, start, proxy, code, is_applied, event
):
    def fail(exchange):
        if is_applied:
            with exchange.upstream() as reply:
                reply.read()
        exchange.answer(code)

    names = {f"pod-{number}" for number in range(24)}
    stage.add_stuck(*names)
    proxy.inject(fail, verb="patch")
    controller = start()

    def named():
        return {line["pod"] for line in controller.logged(event, code=code, rule="serving-gone")}

    wait_for(lambda: named() == names, "a line for each pod")
    assert names.isdisjoint(stage.held()) == is_applied
    assert controller.released() == []


def test_while_a_webhook_is_down_the_log_names_it(stage, start, proxy):
    names = [f"pod-{number}" for number in range(30)]
    stage.add_stuck(*names)
    with webhook(stage, "pod-0"):
        controller = start("--qps=0", "--workers=2")
        proxy.await_requests(len(names) + 1, verb="patch")
        assert NAME in controller.await_log("cannot release a pod")["cure"]
    stage.await_released(*names)


@pytest.mark.parametrize("code", [403, 404, 422])
def test_a_pod_that_a_webhook_refuses_for_ever_holds_up_no_other(stage, start, proxy, code):
    stage.add_stuck("a", "b")
    with webhook(stage, "a", refusing("a", code)):
        controller = start()
        proxy.await_requests(3, verb="patch", name="a")
        stage.add_stuck("c", group="later")
        stage.await_released("b", "c")
        assert not controller.logged("released", pod="a")
    stage.await_released("a")


def test_a_finalizer_that_a_webhook_puts_back_is_no_release(stage, start):
    restore = [{"op": "add", "path": "/metadata/finalizers", "value": [FINALIZER]}]
    mutation = {
        "patchType": "JSONPatch",
        "patch": base64.b64encode(json.dumps(restore).encode()).decode(),
    }
    stage.add_stuck("a")
    with webhook(stage, "live", lambda pod: {**refusing("live")(pod), **mutation}):
        controller = start()
        assert "put the finalizer back" in controller.await_log("cannot release a pod")["cause"]
    stage.await_released("a")


def test_a_token_that_is_no_longer_valid_is_read_again(stage, start, proxy, tmp_path):
    token = tmp_path / "token"
    token.write_text(stage.add_account() + "\n")
    use_token(stage, proxy, tokenFile=str(token))
    controller = start().await_ready()
    stage.client.delete("serviceaccounts", stage.namespace, "tester")
    wait_for(
        lambda: proxy.cut_watches() or controller.logged("cannot list or watch", code=401), "a 401"
    )
    stage.add_stuck("a")
    stage.client.create("serviceaccounts", stage.namespace, {"metadata": {"name": "tester"}})
    token.write_text(token_for(stage.client, stage.namespace, "tester"))
    stage.await_released("a")
    assert "eyJ" not in "".join(controller.lines)


@pytest.mark.parametrize("left", [[], [POD_RULE, EVENT_RULE]], ids=["all", "workloads"])
def test_permissions_are_withdrawn_and_restored(stage, start, proxy, left):
    use_token(stage, proxy, token=stage.add_account())
    controller = start().await_ready()
    stage.grant(left)
    proxy.cut_watches()
    assert (
        "grant"
        in controller.await_log("cannot list or watch", code=403, resource="workloads")["cure"]
    )
    stage.add_stuck("a")
    stage.add_pod("single", group="")
    stage.exit("single")
    if left:
        stage.await_released("single")
    assert "a" in stage.held()
    stage.grant(ALL_RULES)
    stage.await_released("a", "single")


def test_events_that_hang_or_fail_delay_no_release(stage, start, proxy):
    proxy.inject(lambda exchange: exchange.answer(500), times=1, resource="events")
    proxy.inject(lambda exchange: proxy.closing.wait(), resource="events")
    stage.add_stuck("a", "b")
    controller = start("--workers=1", program=NEVER_TIMES_OUT)
    proxy.await_requests(2, resource="events")
    stage.add_stuck("c", group="later")
    stage.await_released("c")
    controller.await_metric("events_dropped_total", 1)


def test_a_namespace_that_is_being_deleted_gets_to_finish(stage, run):
    stage.add_group("a", "b")
    stage.exit("a", "b")
    stage.client.delete("namespaces", "", stage.namespace)
    wait_for(
        lambda: stage.client.get("namespaces", "", stage.namespace)["status"].get("conditions"),
        "the namespace controller",
    )
    controller = run("--head-start=0")
    wait_for(lambda: not stage.client.get("namespaces", "", stage.namespace), "the namespace to go")
    controller.await_metric("events_dropped_total", 2)
    assert {entry["level"] for entry in controller.entries()} == {"info"}


def test_another_controllers_finalizers_survive_a_race(stage, start, proxy):
    def meddle(exchange):
        change = {
            "finalizers": ["a.example/new"],
            "$deleteFromPrimitiveList/finalizers": ["a.example/old"],
        }
        stage.client.patch("pods", stage.namespace, "a", {"metadata": change})
        exchange.forward()

    stage.add_pod("a", finalizers=["a.example/old", FINALIZER])
    stage.kubelet.fail(stage.namespace, "a")
    proxy.inject(meddle, verb="patch")
    start("--head-start=0")
    stage.await_released("a")
    assert stage.pod("a")["metadata"]["finalizers"] == ["a.example/new"]


def test_after_sigkill_in_mid_sweep_the_next_run_finishes_and_keeps_the_last_owner(
    stage, start, proxy
):
    names = [f"pod-{number:02}" for number in range(30)]
    stage.add_group(*names)
    stage.client.patch("workloads", stage.namespace, "g", {"spec": {"active": False}})
    stage.exit(*names)
    proxy.inject(
        lambda exchange: proxy.closing.wait(), verb="patch", when=lambda e: e.name >= "pod-10"
    )
    first = start("--head-start=0")
    proxy.await_requests(12, verb="patch")
    first.end()
    proxy.heal()
    start("--head-start=0")
    stage.await_released(*names[:-1])
    stage.outwait()
    assert names[-1] in stage.held()
