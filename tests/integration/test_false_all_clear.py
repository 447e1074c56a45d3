"""Neither a failed request nor a slip of the finger passes for good news."""

import itertools
import json
import shlex
import subprocess
import time
from urllib.parse import urlsplit

import pytest

from podfinalizer.sandbox import objects, wait_for
from tests.support.command import MODULE, environment, podfinalizer, tuned
from tests.support.proxy import Exchange
from tests.support.stage import Stage

HASTY = tuned(kube__backoff__FIRST_BACKOFF=0.01, commands__sweep__RETRY_FOR=3)
# A fault that passes is outlasted, however slow the machine.
PERSISTENT = tuned(kube__backoff__FIRST_BACKOFF=0.01, commands__sweep__RETRY_FOR=3600)
FAULTS = (lambda e: e.answer(503), lambda e: e.answer(429), Exchange.hang_up)
COMMANDS = {
    "explain": ["explain", "failed"],
    "check": ["check"],
    "release": ["release", "failed", "--yes"],
    "once": ["--once", "--head-start=0"],
}


def kind_of(exchange, namespace):
    return exchange.verb, urlsplit(exchange.path).path.replace(namespace, "NAMESPACE")


@pytest.mark.parametrize("lasting", [False, True], ids=["once", "for good"])
@pytest.mark.parametrize("command", COMMANDS)
def test_each_request_fails_in_turn(stage, plane, proxy, command, lasting):
    numbers, kinds = itertools.count(), {}

    def attempt(failing=None, fault=None):
        scene = Stage(plane, f"{stage.namespace}-{next(numbers)}")
        scene.add_group("failed", "live", group="batch", serving=False)
        scene.kubelet.fail(scene.namespace, "failed", seconds_ago=600)
        scene.delete("failed")
        scene.add_stuck("due")

        def fails(exchange):
            return kinds.setdefault(kind := kind_of(exchange, scene.namespace), kind) == failing

        proxy.heal()
        proxy.inject(fault, None if lasting else 1, when=fails)
        flags = (*COMMANDS[command], "-n", scene.namespace)
        program = HASTY if lasting else PERSISTENT
        result = podfinalizer(*flags, program=program, KUBECONFIG=proxy.kubeconfig)
        assert "Traceback" not in result.stderr
        return result, scene.held()

    clean, left = attempt()
    assert (clean.returncode, len(kinds) > 4) == (0, True)
    for (verb, path), fault in zip(list(kinds), itertools.cycle(FAULTS)):
        result, held = attempt((verb, path), fault)
        about, done = (verb, path, result.stdout, result.stderr), held == left
        if command == "release" and verb == "patch":  # a write is not sent twice
            assert (result.returncode, done) == (1, False), about
        elif not lasting:
            assert (result.returncode, done) == (0, True), about
        elif command in ("explain", "check"):
            assert result.returncode == 1, about
            assert not any(text in result.stdout for text in ("No group is in", "can work")), about
        else:  # some requests are not needed for the work, but a failure is always named
            assert result.returncode == 1 or done, about
            assert verb == "watch" or "cannot" in result.stderr or "nothing was" in result.stderr, (
                about
            )


@pytest.mark.parametrize("flag", ["--stuck", "--brief", "-ojson"])
def test_every_form_of_explain_says_what_it_could_not_read(stage, proxy, flag):
    stage.add_group("a", "b", serving=False)
    proxy.inject(lambda exchange: exchange.answer(503), resource="workloads")
    flags = ("explain", flag, "-n", stage.namespace)
    result = podfinalizer(*flags, program=HASTY, KUBECONFIG=proxy.kubeconfig)
    assert (result.returncode, "cannot read Workloads: 503" in result.stderr) == (1, True)
    assert "No group is in trouble" not in result.stdout
    assert flag != "-ojson" or json.loads(result.stdout)["complete"] is False


def test_a_command_waits_as_long_as_the_server_asks(stage, proxy):
    proxy.inject(lambda exchange: exchange.answer(429, Retry_After=2), times=1, resource="pods")
    assert (
        podfinalizer("explain", "-n", stage.namespace, KUBECONFIG=proxy.kubeconfig).returncode == 0
    )
    first, second, *_ = proxy.seen(resource="pods")
    assert second["at"] - first["at"] >= 2


@pytest.mark.parametrize("times", [1, None])
def test_a_sweep_finishes_a_group_whose_read_failed_or_counts_what_it_leaves(stage, proxy, times):
    names = [f"pod-{number}" for number in range(30)]
    stage.add_stuck(*names)
    stage.add_stuck("other", group="h")
    proxy.inject(lambda exchange: exchange.answer(500), times, verb="get", name="g")
    proxy.inject(lambda exchange: proxy.cut_watches() or exchange.forward(), 1, verb="patch")
    flags = ("--once", "--qps=10", "-n", stage.namespace)
    program = PERSISTENT if times else HASTY
    result = podfinalizer(*flags, program=program, KUBECONFIG=proxy.kubeconfig)
    left = 0 if times else 30
    assert (result.returncode, len(stage.held())) == (bool(left), left + 2)
    assert f"Released {31 - left} pod" in result.stdout
    assert f", {left} failed" in result.stdout


@pytest.mark.parametrize("command", ["explain", "check", "--once", "release --yes a"])
def test_a_misspelt_namespace_is_exit_2_once_the_others_are_done(stage, command):
    stage.add_stuck("a")
    others = () if "release" in command else ("-n", stage.namespace)
    flags = (*command.split(), "-n", "reserach", *others)
    result = podfinalizer(*flags, KUBECONFIG=stage.plane.kubeconfig)
    assert (result.returncode, "no namespace 'reserach'" in result.stderr) == (2, True)
    assert not any(text in result.stdout for text in ("No group is in", "can work"))
    assert ("a" in stage.held()) == (command != "--once")


def test_a_lasting_run_warns_of_a_misspelt_namespace_and_goes_on(stage, run):
    run("-n", "reserach").await_log("the namespace does not exist", resource="reserach")
    stage.add_single("a")
    stage.await_released("a")


@pytest.mark.parametrize("command", ["explain", "release --yes"])
@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("--group=ml/web", "`-n ml --group web`"),
        ("web", "`--group web`"),
        ("--group=server-0", "a pod of that name"),
        ("sever-0", "'server-0'"),
    ],
)
def test_a_name_that_is_not_found_is_exit_2_with_what_was_meant(stage, command, typed, meant):
    stage.add_stuck("server-0", group="web")
    flags = (*command.split(), typed, "-n", stage.namespace)
    result = podfinalizer(*flags, KUBECONFIG=stage.plane.kubeconfig)
    assert (result.returncode, meant in result.stderr) == (2, True), result.stderr


def test_a_node_that_does_not_exist_is_exit_2(stage):
    result = podfinalizer("explain", "--node=gpu-77", KUBECONFIG=stage.plane.kubeconfig)
    assert (result.returncode, "no node 'gpu-77'" in result.stderr) == (2, True)


@pytest.mark.parametrize("command", ["explain", "check", "--once", "release -y a", "run --help"])
def test_a_closed_pipe_ends_every_command_quietly(stage, command):
    stage.add_stuck("a")
    script = f"exec 3> >(:); wait $!; {shlex.join(MODULE)} {command} -n {stage.namespace} >&3"
    variables = environment(KUBECONFIG=stage.plane.kubeconfig)
    result = subprocess.run(["bash", "-c", script], env=variables, capture_output=True, text=True)
    assert (result.returncode, "pipe" in result.stderr.lower()) == (141, False)


def test_check_points_one_with_rights_in_one_namespace_to_the_flag(stage, tmp_path):
    kubeconfig = stage.kubeconfig_with([], tmp_path)
    result = podfinalizer("check", KUBECONFIG=kubeconfig)
    assert (result.returncode, "check -n" in " ".join(result.stdout.split())) == (1, True)
    assert len(result.stdout.splitlines()) < 12


@pytest.mark.parametrize("slowest", ["namespaces", "workloads"])
def test_a_sweep_counts_no_verdict_from_before_its_slowest_list(stage, proxy, slowest):
    stage.add_group("a", serving=False)
    stage.fail_and_delete("a")
    proxy.inject(lambda it: (time.sleep(2), it.forward()), 1, verb="list", resource=slowest)
    proxy.inject(lambda it: (time.sleep(1), it.forward()), verb="get", resource="workloads")
    flags = ("--once", "--abandoned-after=0", "--head-start=0", "-n", stage.namespace)
    result = podfinalizer(*flags, KUBECONFIG=proxy.kubeconfig)
    assert (result.returncode, stage.held()) == (0, set()), result.stdout


def test_a_queued_deployment_that_can_make_no_pod_is_in_trouble(stage):
    for name, labels in {"queued": {objects.KUEUE + "queue-name": "team"}, "other": {}}.items():
        template = objects.pod_template("", 1) | {"metadata": {"labels": labels}}
        template["spec"]["priorityClassName"] = "missing"
        stage.client.create("deployments", stage.namespace, objects.deployment(name, template, 2))

    def has_failed(name):
        return "ReplicaFailure" in str(stage.client.get("deployments", stage.namespace, name))

    def explain(*flags):
        flags, impatient = ("-n", stage.namespace, *flags), tuned(explain__status__PATIENCE=0)
        said = podfinalizer("explain", *flags, program=impatient, KUBECONFIG=stage.plane.kubeconfig)
        assert said.returncode == 0, said.stderr
        return " ".join(said.stdout.split())

    wait_for(lambda: has_failed("queued") and has_failed("other"), "the refusals")
    for text in (explain(), explain("deployment/queued")):
        assert f"Pods of deployment/queued, in {stage.namespace}: in trouble" in text
        assert "no PriorityClass with name missing" in text
        assert "1 group in trouble" in text
    assert f"{stage.namespace} deployment/queued trouble cannot-create" in explain("--brief")
    [found] = json.loads(explain("-ojson"))["diagnoses"]
    assert (found["name"], found["group"], found["command"]) == ("cannot-create", None, None)
