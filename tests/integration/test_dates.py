"""A proxy whose `Date` is wrong."""

import time
from email.utils import formatdate

from tests.support.proxy import Exchange


def dated(lead):
    def forward(exchange):
        exchange.date_time_string = lambda: formatdate(time.time() + lead, usegmt=True)
        Exchange.forward(exchange)
        del exchange.date_time_string  # the same handler takes the connection's next request

    return forward


def add_abandoned(stage, after):
    stage.add_group("a", group="given-up", serving=False)
    notes = {"metadata": {"annotations": {"podfinalizer/abandoned-after": after}}}
    stage.client.patch("pods", stage.namespace, "a", notes)
    stage.fail_and_delete("a")


def test_a_few_replies_that_are_hours_ahead_release_nothing(stage, run, proxy):
    controller = run("--head-start=0", kubeconfig=proxy.kubeconfig).await_ready()
    proxy.inject(dated(7200), times=3)
    for number in range(3):  # each of these makes requests, and has the group decided again
        stage.add_single(f"other-{number}")
        stage.await_released(f"other-{number}")
        if not number:
            add_abandoned(stage, "1h")
    stage.outwait()
    assert (stage.held(), controller.metric("oldest_stuck_pod_age_seconds") < 600) == ({"a"}, True)


def test_once_the_date_is_right_again_a_due_pod_goes(stage, run, proxy):
    add_abandoned(stage, "1s")
    proxy.inject(dated(-7200))
    controller = run("--head-start=0", kubeconfig=proxy.kubeconfig).await_ready()
    stage.outwait()
    assert stage.held() == {"a"}
    proxy.heal()
    stage.await_released("a")
    controller.await_metric("pods_held", 0)
