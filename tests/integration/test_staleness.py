"""Nothing is sent on old knowledge, and old knowledge is never reported as fresh."""

import contextlib
import threading

import pytest

from tests.support.command import STOPS_PATIENTLY, tuned

SHORT_WATCHES = tuned(kube__watch__WATCH_SECONDS=2)


def test_a_resumed_watch_releases_nothing_until_it_has_caught_up(stage, run, proxy):
    stage.add_group("done", "other", serving=False)
    controller = run("--abandoned-after=0", "--head-start=0", kubeconfig=proxy.kubeconfig)
    controller.await_ready()
    rest = threading.Event()

    def replay_slowly(exchange, line):
        if b'"name":"new"' in line and exchange.resource == "pods":
            rest.wait(60)
        exchange.send_chunk(line)

    proxy.inject(lambda exchange: exchange.answer(503), verb="watch", resource="pods")
    proxy.cut_watches()
    controller.await_ready(False)
    stage.exit("done")
    stage.fail_and_delete("other")
    stage.add_single("marker")
    stage.add_pod("new", serving=False)
    proxy.heal()
    proxy.on_line = replay_slowly
    controller.await_metric("pods_held", 0, reason="live")  # the replay has come half way
    assert controller.get("/readyz")[0] == 503
    rest.set()
    stage.await_released("marker")
    assert "done" in stage.held()


def test_a_group_is_not_given_up_on_the_word_of_a_lagging_watch(stage, run, proxy):
    stage.add_group("done", "other", serving=False)
    run("--abandoned-after=0", "--head-start=0", kubeconfig=proxy.kubeconfig).await_ready()
    proxy.on_line = lambda exchange, line: b'"name":"new"' in line or exchange.send_chunk(line)
    stage.add_pod("new", serving=False)
    stage.exit("done")
    stage.fail_and_delete("other")
    stage.outwait()
    assert "done" in stage.held()


def test_opening_a_watch_is_not_hearing_from_it(stage, run, proxy):
    def silent(exchange):
        exchange.begin_stream()
        proxy.closing.wait()

    proxy.inject(silent, verb="watch", resource="pods")
    controller = run(kubeconfig=proxy.kubeconfig, program=SHORT_WATCHES)
    first, second, *_ = proxy.await_requests(2, verb="watch", resource="pods")
    assert controller.metric("watch_age_seconds", resource="pods") >= second["at"] - first["at"]
    assert controller.get("/readyz")[0] == 503
    assert controller.metric("watch_restarts_total", resource="workloads") == 0
    proxy.heal()
    stage.add_stuck("a")
    stage.await_released("a")
    assert len(proxy.seen(verb="list", resource="pods")) == 1


def begin_without_chunks(exchange):
    """As an HTTP/1.0 proxy answers: the body ends when the connection does."""
    exchange.send_response(200)
    exchange.send_header("Connection", "close")
    exchange.end_headers()


def test_a_watch_that_is_not_chunked_is_read_as_it_arrives(stage, run, proxy):
    def forward(exchange):
        with exchange.upstream() as reply:
            begin_without_chunks(exchange)
            for line in reply:
                exchange.wfile.write(line)

    stage.add_group("a", "b")
    proxy.inject(forward, times=1, verb="watch", resource="pods")
    run(kubeconfig=proxy.kubeconfig, program=tuned(kube__watch__WATCH_SECONDS=600)).await_ready()
    stage.exit("a")
    stage.await_released("a")
    assert len(proxy.seen(verb="watch", resource="pods")) == 1


@pytest.mark.parametrize(("verb", "chunked"), [("watch", True), ("watch", False), ("list", True)])
def test_a_reply_that_trickles_is_given_up(stage, run, proxy, verb, chunked):
    def trickle(exchange):
        if chunked:
            exchange.begin_stream()
            exchange.wfile.write(b"ffff\r\n")
        else:
            begin_without_chunks(exchange)
        with contextlib.suppress(OSError):
            while not proxy.closing.wait(0.1):
                exchange.wfile.write(b" ")

    stage.add_group("a", "b")
    proxy.inject(trickle, times=1, verb=verb, resource="pods")
    impatient = tuned(kube__watch__WATCH_SECONDS=2, kube__watch___PAGE_TIMEOUT=3)
    controller = run(kubeconfig=proxy.kubeconfig, program=impatient).await_ready()
    stage.exit("a")
    stage.await_released("a")
    assert "in time" in controller.await_log("cannot list or watch")["cause"]


def test_after_sigterm_no_patch_starts_and_each_is_logged_before_the_lease_goes(stage, run, proxy):
    names = [f"pod-{number}" for number in range(60)]
    stage.add_single(*names)
    signalled, logged_at_handover = threading.Event(), []

    def handover(exchange):
        logged_at_handover.extend(controller.released())
        exchange.forward()

    proxy.inject(lambda exchange: signalled.wait(60) and exchange.forward(), verb="patch")
    proxy.inject(handover, verb="update", when=lambda e: b'"holderIdentity":""' in e.body)
    lease = ("--leader-elect", f"--lease={stage.namespace}/l")
    flags = ("--workers=256", "--qps=0.001", *lease)
    controller = run(*flags, kubeconfig=proxy.kubeconfig, program=STOPS_PATIENTLY)
    proxy.await_requests(1, verb="patch")
    controller.process.terminate()
    signalled.set()
    assert controller.process.wait(10) == 0
    assert (len(proxy.seen(verb="patch")), len(logged_at_handover)) == (1, 1)
    assert len(stage.held()) == len(names) - 1


def test_refused_pods_keep_no_new_work_waiting_and_go_once_they_may(stage, run, proxy):
    refused = [f"refused-{number}" for number in range(100)]
    stage.add_single(*refused)
    proxy.inject(lambda e: e.answer(403), verb="patch", when=lambda e: e.name in refused)
    run("--qps=100", kubeconfig=proxy.kubeconfig)
    proxy.await_requests(len(refused) + 1, verb="patch")
    stage.add_single("good")
    stage.await_released("good")
    proxy.heal()
    stage.await_released(*refused)
