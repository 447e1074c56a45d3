import json

import pytest

from podfinalizer.core.policy import duration
from tests.support import cases
from tests.support.command import ROOT, podfinalizer


@pytest.mark.parametrize(
    ("args", "variables", "cause"),
    [
        (["--nonsense"], {}, "--nonsense"),
        (["explian"], {}, "explian"),
        (["--disable-rule", "live"], {}, "serving-gone"),
        (["--abandoned-after", "10"], {}, "10m"),
        (["--head-start=-1s"], {}, "--head-start"),
        (["--workers", "0"], {}, "--workers"),
        (["--qps", "nan"], {}, "--qps"),
        (["-n", ""], {}, "namespace"),
        (["-n", "a/../b"], {}, "namespace"),
        (["--listen", "8080"], {}, "HOST:PORT"),
        (["--kubeconfig", "/none"], {}, "/none"),
        ([], {}, "--kubeconfig"),
        ([], {"PODFINALIZER_DRY_RUN": "maybe"}, "--dry-run"),
        ([], {"PODFINALIZER_DRY_RUN": " "}, "PODFINALIZER_DRY_RUN"),
        ([], {"PODFINALIZER_NAMESPACE": ","}, "PODFINALIZER_NAMESPACE"),
        ([], {"PODFINALIZER_DISABLE_RULE": " , "}, "PODFINALIZER_DISABLE_RULE"),
        ([], {"PODFINALIZER_CONTEXT": "\t"}, "PODFINALIZER_CONTEXT"),
        ([], {"PODFINALIZER_NAMESPACE": "", "PODFINALIZER_DRY_RUN": ""}, "--kubeconfig"),
        (["release"], {}, "--group"),
        (["release", "a", "--group=g"], {}, "--group"),
        (["release", "a"], {"PODFINALIZER_YES": "true"}, "--yes"),
        (["release", "a", "-y", "-n", "one", "-n", "two"], {}, "one namespace"),
        (["release", "a", "-y", "--disable-rule=drained"], {}, "No such option"),
        (["release", "a", "-y", "--abandoned-after=1h"], {}, "No such option"),
        (["release", "a", "-y"], {"PODFINALIZER_DISABLE_RULE": "nonsense"}, "--kubeconfig"),
        (["release", "a", "-y"], {"PODFINALIZER_ABANDONED_AFTER": "10"}, "--kubeconfig"),
        (["release", "-y", "ml/web"], {}, "-n ml --group web"),
        (["explain", "saved/dump.json"], {}, "explain -f saved/dump.json"),
        (["explain", "-f", "/none"], {}, "/none: No such file"),
    ],
)
def test_a_usage_error_is_one_line_and_exit_2(args, variables, cause):
    result = podfinalizer(*args, **variables)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("text", "seconds"), [("0", 0), ("1h30m", 5400), ("250ms", 0.25), ("1.5s", 1.5)]
)
def test_durations(text, seconds):
    assert duration(text) == seconds


def test_flags_may_come_first_or_from_the_environment_and_a_dump_from_a_pipe():
    path = cases.case("rule-disabled")
    result = podfinalizer(
        *("-n", "rule-disabled", "explain", "-f", "-", "-o", "json"),
        stdin=path.read_text(),
        PODFINALIZER_DISABLE_RULE="evicted,statefulset",
    )
    assert cases.given(json.loads(result.stdout)) == cases.answers(path)


@pytest.mark.parametrize("command", ["run", "check", "explain", "release -y a"])
def test_an_unknown_variable_is_refused_with_the_nearest_but_not_one_of_a_service(command):
    of_services = "PORT PORT_9464_TCP_ADDR SERVICE_HOST SERVICE_PORT_HTTP METRICS_SERVICE_PORT"
    variables = {f"PODFINALIZER_{name}": "x" for name in of_services.split()}
    assert "PODFINALIZER" not in podfinalizer(*command.split(), **variables).stderr
    result = podfinalizer(*command.split(), PODFINALIZER_DRYRUN="true")
    assert result.returncode == 2
    assert "PODFINALIZER_DRYRUN is unknown; try PODFINALIZER_DRY_RUN" in result.stderr


def test_a_target_that_is_given_twice_counts_twice_or_is_warned_of(explain):
    files = ("-f", cases.case("drained"), "-f", ROOT / "tests/dumps/name-is-taken.yaml")
    result = explain(*files, "--group=g", "--group=finetune", "--context=a", "--context=b c")
    assert ("drained/g" in result.stdout, "lab/finetune" in result.stdout) == (True, True)
    assert "--context is given 2 times" in result.stderr
    assert "'--context=b c'" in result.stdout
    assert "'--context=d e'" in explain(*files, env={"PODFINALIZER_CONTEXT": "d e"}).stdout


def test_the_help_of_release_offers_only_what_it_heeds():
    text = " ".join(podfinalizer("release", "--help").stdout.split())
    assert "The one namespace" in text
    assert not any(word in text for word in ("all namespaces", "--disable-rule", "--abandoned"))
