"""Whatever stops a sidecar's controller, the container stays up, says why, and tries again."""

import sys

import pytest

from podfinalizer.sandbox import wait_for
from tests.support.command import MODULE, environment, podfinalizer, tuned
from tests.support.shipped import sidecars_arguments

LISTEN = "--listen=127.0.0.1:0"
BAD = "a setting is bad, so nothing is released"


@pytest.mark.parametrize(
    ("args", "variable", "cause"),
    [
        (sidecars_arguments(), "ABANDONED_AFTER", "not a duration"),
        (["run", "--sidecar"], "DRYRUN", "is unknown"),
        (["--sidecar"], "ONCE", "would exit"),
        (["run", "--sidecar=true"], "DRY_RUN", "does not take a value"),
        (["--sidecar", "--qsp", "5"], "DRY_RUN", "No such"),
    ],
)
def test_a_sidecar_with_a_bad_setting_stays_up_and_says_why(stage, launch, args, variable, cause):
    stage.add_single("a")
    settings = {"KUBECONFIG": stage.plane.kubeconfig, f"PODFINALIZER_{variable}": "true"}
    sidecar = launch([*MODULE, *args, LISTEN], environment(**settings))
    assert cause in sidecar.await_log(BAD)["cause"]
    if "--secure-metrics" in args:
        assert sidecar.get("/metrics")[0] == 401
    sidecar.token = stage.plane.token
    code, text = sidecar.get("/healthz")
    assert (code, cause in text, sidecar.metric("misconfigured")) == (500, True, 1)
    sidecar.process.terminate()
    assert (sidecar.process.wait(10), stage.held()) == (0, {"a"})


@pytest.mark.parametrize(("word", "scheme"), [("n", "http"), ("F", "http"), ("nope", "https")])
def test_while_it_is_stopped_it_reads_a_switch_as_it_does_when_it_runs(launch, word, scheme):
    settings = environment(PODFINALIZER_SECURE_METRICS=word)
    sidecar = launch([*MODULE, "--sidecar", "--qps=many", LISTEN], settings)
    sidecar.scheme = scheme
    assert sidecar.get("/healthz")[0] == 500


def test_it_starts_afresh_and_finds_its_kubeconfig_corrected(stage, launch, tmp_path):
    stage.add_single("a")
    config = stage.plane.write_kubeconfig(tmp_path / "c", {"token": "x"}, "https://127.0.0.1:99999")
    assert podfinalizer("check", KUBECONFIG=config).returncode == 2
    command = [*tuned(cli__recovery__PAUSE=0.5), "--sidecar", "-n", stage.namespace, LISTEN]
    sidecar = launch(command, environment(KUBECONFIG=config))
    assert "the port of its server" in sidecar.await_log(BAD)["cause"]
    config.write_text(stage.plane.kubeconfig.read_text())
    stage.await_released("a")
    assert (sidecar.process.poll(), sidecar.metric("misconfigured")) == (None, 0)


def test_an_error_that_nobody_foresaw_takes_the_same_way(stage, launch):
    broken = (
        "import podfinalizer.controller.manager as m; m.Cache = None; import podfinalizer.__main__"
    )
    command = [sys.executable, "-c", broken, "--sidecar", LISTEN]
    sidecar = launch(command, environment(KUBECONFIG=stage.plane.kubeconfig))
    said = sidecar.await_log("the controller has failed, so nothing is released")
    assert ("TypeError" in said["cause"], sidecar.get("/healthz")[0]) == (True, 500)


def test_the_lists_of_many_namespaces_take_turns(run, proxy):
    in_flight, peaks = set(), []

    def count(exchange):
        with exchange.upstream() as reply:
            in_flight.add(exchange)
            body = reply.read()
            peaks.append(len(in_flight))
            proxy.closing.wait(0.05)  # a slow server, so that any overlap shows
        in_flight.remove(exchange)
        exchange.answer(reply.status, body)

    proxy.inject(count, verb="list", resource="pods", when=lambda it: it.query["limit"] != "1")
    run(*(f"-nteam-{number}" for number in range(8)), kubeconfig=proxy.kubeconfig)
    wait_for(lambda: len(peaks) >= 9, "the lists")
    assert max(peaks) == 1
