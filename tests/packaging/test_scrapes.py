"""With --secure-metrics, only a token that may get /metrics reads them."""

import http.client
import json

import pytest

from podfinalizer.sandbox import wait_for
from tests.support import shipped
from tests.support.command import tuned
from tests.support.stage import token_for


@pytest.fixture
def scraper(stage):
    """A token of the account that is shipped for Prometheus."""
    objects = shipped.render(shipped.MANIFESTS / "monitoring")
    text = json.dumps([each for each in objects if "coreos" not in each["apiVersion"]])
    shipped.apply(stage.plane.kubeconfig, json.loads(text.replace("kueue-system", stage.namespace)))
    asked = ("auth", "can-i", "get", "/metrics")
    user = f"--as=system:serviceaccount:{stage.namespace}:podfinalizer-sidecar-scraper"
    assert "yes" in shipped.kubectl(stage.plane.kubeconfig, *asked, user)
    return token_for(stage.client, stage.namespace, "podfinalizer-sidecar-scraper")


def answer(controller, token):
    """Once it is this token's turn to be reviewed."""
    return wait_for(
        lambda: (code := controller.get("/metrics", token)[0]) != 429 and code, "a turn"
    )


def test_who_may_scrape(stage, run, proxy, scraper, image):
    program = [image / "podfinalizer"]
    controller = run("--secure-metrics", kubeconfig=proxy.kubeconfig, program=program).await_ready()
    tokens = [None, "made-up", stage.add_account(), scraper]
    assert [answer(controller, each) for each in tokens] == [401, 401, 403, 200]
    reviews = len(proxy.seen(verb="create"))
    assert [answer(controller, each) for each in tokens] == [401, 401, 403, 200]
    assert (len(proxy.seen(verb="create")), controller.get("/healthz")[0]) == (reviews, 200)
    assert not any(each in "".join(controller.lines) for each in tokens[1:])

    plain = http.client.HTTPConnection("127.0.0.1", controller.await_log("listening")["port"])
    plain.request("GET", "/metrics")
    with pytest.raises((OSError, http.client.HTTPException)):
        plain.getresponse()
    plain.close()


def test_a_flood_of_strangers_and_an_outage_do_not_shut_a_scraper_out(run, proxy, scraper):
    forgetful = tuned(monitoring__access__KEPT_FOR=0, monitoring__access__BETWEEN_STRANGERS=999)
    controller = run("--secure-metrics", kubeconfig=proxy.kubeconfig, program=forgetful)
    assert controller.get("/metrics", scraper)[0] == 200
    assert {controller.get("/metrics", f"made-up-{n}")[0] for n in range(5)} == {429}
    assert controller.get("/metrics", scraper)[0] == 200
    proxy.inject(lambda exchange: exchange.answer(500), verb="create")
    assert controller.get("/metrics", scraper)[0] == 200


@pytest.mark.parametrize("keeps", [None, 200], ids=["whole", "cut short"])
def test_a_review_that_a_proxy_echoes_puts_no_part_of_a_token_in_the_log(
    run, proxy, scraper, keeps
):
    controller = run("--secure-metrics", kubeconfig=proxy.kubeconfig).await_ready()
    proxy.inject(lambda exchange: exchange.answer(502, exchange.body[:keeps]), verb="create")
    assert controller.get("/metrics", scraper)[0] == 503
    assert controller.await_log("cannot review a scraper's token")["code"] == 502
    log = "".join(controller.lines)
    assert not any(scraper[start : start + 8] in log for start in range(len(scraper) - 7))
