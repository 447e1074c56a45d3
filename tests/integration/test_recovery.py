"""Whatever stops a sidecar's controller, the container stays up, says why, and tries again."""

import sys

import pytest

from podfinalizer.sandbox import wait_for
from tests.support.command import MODULE, environment, podfinalizer, tuned
from tests.support.shipped import kubectl, sidecars_arguments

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


@pytest.mark.parametrize(
    ("word", "scheme"), [("n", "http"), ("F", "http"), ("nope", "https"), (" ", "https")]
)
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


RUNS_OUT_OF_MEMORY_ONCE = """
import os, pathlib, time
from podfinalizer.cli import recovery
from podfinalizer.controller import memory
def guard(cgroup, stopping, on_short):
    while not pathlib.Path(os.environ["SHORT"]).exists():
        time.sleep(0.05)
    on_short(1 << 28)
recovery.PAUSE = 0.1
memory.guard = (lambda *_: None) if recovery.last_stop() else guard
import podfinalizer.__main__
"""


@pytest.fixture
def stopped_after(stage, run, proxy, tmp_path):
    """Changes the kubeconfig of a running controller, and then has the memory guard stop it."""

    def stopped_after(*commands):
        config = stage.plane.write_kubeconfig(tmp_path / "config", {"token": stage.plane.token})
        for setup in (
            f"set-cluster other --server={proxy.url} --insecure-skip-tls-verify",
            f"set-credentials other --token={stage.plane.token}",
            "set-context other --cluster=other --user=other",
        ):
            kubectl(config, "config", *setup.split())
        program = (sys.executable, "-c", RUNS_OUT_OF_MEMORY_ONCE)
        controller = run(kubeconfig=config, program=program, SHORT=tmp_path / "short")
        controller.await_ready()
        for command in commands:
            kubectl(config, "config", *command.split())
        (tmp_path / "short").touch()
        controller.await_log("out of memory, so nothing is released")
        return controller

    return stopped_after


def test_it_starts_afresh_on_the_cluster_that_it_began_with(stage, proxy, stopped_after):
    controller = stopped_after("use-context other")
    stage.add_single("a")
    stage.await_released("a")
    first, second = controller.logged("starting")
    assert first | {"timestamp": ""} == second | {"timestamp": ""}
    assert proxy.requests == []


@pytest.mark.parametrize("changed", ["cluster", "user"])
def test_it_does_not_start_afresh_if_its_context_now_leads_elsewhere(stopped_after, proxy, changed):
    controller = stopped_after(f"set-context --current --{changed}=other")
    assert controller.process.wait(60) == 2
    assert "names another" in controller.lines[-1]
    assert proxy.requests == []


@pytest.mark.parametrize("flags", [["--qps=many"], ["--listen=nowhere"], ["--qps=many", LISTEN]])
def test_a_stopped_sidecar_listens_only_where_it_was_told_to(launch, flags):
    command = [*tuned(cli__recovery__PAUSE=0.5), "--sidecar", *flags]
    sidecar = launch(command, environment())
    if LISTEN in flags:
        assert sidecar.await_log("listening")["host"] == "127.0.0.1"
        return
    wait_for(lambda: len(sidecar.logged(BAD)) >= 3, "two whole pauses")
    assert {entry["event"] for entry in sidecar.entries()} == {BAD}
