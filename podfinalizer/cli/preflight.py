"""`podfinalizer preflight`: its flags and its output. docs/commands.md lists the JSON's keys."""

import json
import time
from typing import TYPE_CHECKING

import click

from podfinalizer.cli import options, page
from podfinalizer.controller.settings import Settings

if TYPE_CHECKING:
    from podfinalizer.explain.preflight.answer import Answer
    from podfinalizer.objects.submissions import Submission

NEVER_STARTS = 3


@click.command(short_help="Say whether a job would start, before it is submitted.")
@click.option(
    "-f",
    "--filename",
    "files",
    multiple=True,
    required=True,
    metavar="MANIFEST",
    help="The jobs to ask about. Repeats; - is stdin.",
)
@click.option(
    "--dump",
    "dumps",
    multiple=True,
    metavar="FILE",
    help="Saved queues and Workloads, in place of a cluster. Repeats.",
)
@options.target_flags("For the objects that name none. Default: the context's.")
@click.option("-o", "--output", type=click.Choice(["table", "json"]), default="table")
@options.with_settings
def preflight(
    settings: Settings, files: tuple[str, ...], dumps: tuple[str, ...], output: str
) -> int:
    """Say what Kueue would do with each job in a manifest. It creates nothing.

    The answer is starts, preempts, waits, never or unknown. It exits 3 if some job would never
    start.
    """
    from podfinalizer.cli import explain_json
    from podfinalizer.commands import preflight as work
    from podfinalizer.commands.explain import read_dumps
    from podfinalizer.explain.preflight import judge
    from podfinalizer.explain.preflight.answer import Outcome

    if len(settings.namespaces) > 1:
        raise click.UsageError("-n names the one namespace of the objects that name none")
    if "-" in files and "-" in dumps:
        raise click.UsageError("only one of the manifest and the dump can be standard input")
    if dumps:
        snapshot = read_dumps(dumps, settings, no_workloads=True, needs_jobs=False)
        given = work.read_manifests(files, work.namespace_in(snapshot, settings.namespaces))
        snapshot = work.with_its_own_queues(snapshot, given)
        submissions = work.jobs_in(given, snapshot)
        warnings = []
        commands = options.commands_for(settings)
        now = time.time()
    else:
        from podfinalizer.commands import reading

        cluster = options.cluster_of(settings)
        given = work.read_manifests(files, next(iter(settings.namespaces), cluster.api.namespace))
        snapshot = work.with_its_own_queues(work.read_cluster(cluster, given), given)
        submissions = work.jobs_in(given, snapshot, work.asking(cluster, given))
        found = reading.in_one_line(snapshot.warnings)
        warnings = [warning.text for warning in found]
        commands = options.commands_for(settings, reading.permitted_to(cluster, found))
        now = cluster.api.server_time()

    for warning in warnings:
        page.warn(warning)
    answers = list(judge.answers(submissions, snapshot, now, commands))
    if output == "json":
        entries = [
            _entry(job, answer) | explain_json.advice_entry(answer.advice)
            for job, answer in answers
        ]
        page.write(json.dumps({"answers": entries, "warnings": warnings}, indent=2))
    else:
        for job, answer in answers:
            _show(job, answer)
    return NEVER_STARTS if any(answer.outcome is Outcome.NEVER for _, answer in answers) else 0


def _entry(submission: "Submission", answer: "Answer") -> dict[str, object]:
    victims = [victim for admission in answer.admissions for victim in admission.victims]
    return {
        "namespace": submission.namespace,
        "owner": submission.owner,
        "answer": answer.outcome,
        "queue": (submission.about.queue or None) if submission.about else None,
        "flavors": answer.admissions[0].flavors if answer.admissions else {},
        "flavorsByReplica": [admission.flavors for admission in answer.admissions],
        "preempts": [{"namespace": found.namespace, "workload": found.name} for found in victims],
        "otherQueues": answer.other_queues,
        "warnings": submission.warnings,
    }


def _show(submission: "Submission", answer: "Answer") -> None:
    from podfinalizer.cli.explain_table import show_cure
    from podfinalizer.explain.wording import listed, quota_by_flavor

    kind, _, name = submission.owner.partition("/")
    page.say(f"{kind} {submission.namespace}/{name}: {answer.outcome}", color="bold")
    page.say(answer.advice.why, indent=2)
    if usage := quota_by_flavor(admission.usage for admission in answer.admissions):
        page.say(f"It gets {usage}.", indent=2)
    show_cure(answer.advice, "Cure", set())
    if answer.other_queues:
        page.say(f"It would start now in the LocalQueue {listed(answer.other_queues)}.", indent=2)
    for warning in submission.warnings:
        page.say(f"Warning: {warning}", indent=2, hang=2, color="yellow")
    page.say()
