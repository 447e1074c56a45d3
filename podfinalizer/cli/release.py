"""`podfinalizer release`."""

import json
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from podfinalizer.cli import options, page
from podfinalizer.commands import names
from podfinalizer.controller.settings import Settings
from podfinalizer.explain import costs
from podfinalizer.text import counted

if TYPE_CHECKING:
    from podfinalizer.commands.release import Offer


@click.command(short_help="Free pods that no rule frees, after showing the cost.")
@click.argument("arguments", nargs=-1, metavar="[POD]...")
@click.option(
    "--group",
    "groups",
    metavar="NAME",
    multiple=True,
    help="Every pod of this group that is not live. Repeats.",
)
@options.target_flags("The one namespace. Default: the context's.")
@options.lease_flag
@options.flag("--dry-run", is_flag=True, help="Show the costs, and write nothing.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask. Needed without a terminal.")
@click.option("-o", "--output", type=click.Choice(["table", "json"]), default="table")
@options.with_settings
def release(
    settings: Settings, arguments: tuple[str, ...], groups: tuple[str, ...], yes: bool, output: str
) -> int:
    """Remove Kueue's finalizer from pods that no rule frees, after showing what that costs.

    It works in the context's namespace unless -n names one, and never touches a live pod.
    Exits 1 if a pod that was asked for was not released, and 2 if a name is not found.
    """
    if bool(arguments) == bool(groups):
        raise click.UsageError("name either pods or --group NAME")
    if len(settings.namespaces) > 1:
        raise click.UsageError("release works in one namespace at a time")
    if not (yes or settings.dry_run or (sys.stdin and sys.stdin.isatty())):
        raise click.UsageError("there is no terminal to ask on: pass --yes, or --dry-run")
    wanted = tuple(dict.fromkeys(map(names.pod_name, arguments)))
    return _release(settings, wanted, groups, yes, as_json=output == "json")


def _release(
    settings: Settings, wanted: Sequence[str], groups: Sequence[str], yes: bool, as_json: bool
) -> int:
    from podfinalizer.commands import release as manual
    from podfinalizer.kube.errors import ApiError
    from podfinalizer.kube.identity import who_am_i
    from podfinalizer.kueue.cluster import Cluster

    api = options.connect(replace(settings, log_format=None, log_level="info"))
    cluster = Cluster(api, kueue_deployment=settings.kueue_deployment)
    namespace = settings.namespaces[0] if settings.namespaces else api.namespace
    with page.on_stderr(as_json):
        page.verbatim(f"Server: {api.description}")

    try:
        pods = cluster.read_all(cluster.pods(namespace))
        if not pods:
            names.insist_on_namespaces(cluster, [namespace])
        selection = manual.choose(pods, namespace, wanted, groups)
        problems = dict(selection.refused)  # by name, why a pod was not released
        if settings.dry_run:
            problems |= manual.forbidden_among(cluster, namespace, selection.pods)
        offers = manual.offers(cluster, pods, selection.pods)
        user = "" if settings.dry_run else who_am_i(api).username
    except ApiError as error:
        raise click.ClickException(f"nothing was released: {error}; {error.cure}") from None

    offered = {offer.release.pod.name for offer in offers}
    _show(offers, problems, namespace, on_stderr=as_json)
    for unread in dict.fromkeys(offer.unread for offer in offers if offer.unread):
        page.warn(unread)
    if offers and not settings.dry_run:
        options.warn_of_a_leader(api, settings, namespace)
        if yes or click.confirm(f"Release {counted(len(offers), 'pod')}?", err=True):
            for offer, problem in manual.carry_out(cluster, offers, user):
                if problem:
                    problems[offer.release.pod.name] = problem
                    page.warn(f"{offer.release.pod.name} was not released: {problem}")
        else:
            problems |= dict.fromkeys(offered, "the answer was no")

    if as_json:
        page.write(json.dumps(_document(offers, problems, namespace, settings.dry_run), indent=2))
    else:
        done = counted(len(offered - problems.keys()), "pod")
        rest = f"; {len(problems)} not released" if problems else ""
        page.say(f"{'Would release' if settings.dry_run else 'Released'} {done}{rest}.")
    if selection.not_found:
        raise click.UsageError(problems[selection.not_found[0]])
    return 1 if problems else 0


def _show(
    offers: Sequence["Offer"], refused: dict[str, str], namespace: str, on_stderr: bool
) -> None:
    with page.on_stderr(on_stderr):
        for offer in offers:
            pod = offer.release.pod
            state = f"{pod.phase or 'Unknown'}{', deleting' if pod.deleting else ''}"
            group = f", in the group {pod.group}" if pod.group else ""
            page.say(f"{namespace}/{pod.name} ({state}{group})", hang=4, color="bold")
            page.say(f"UID {pod.uid}", indent=2)
            cost = costs.describe_costs(offer.costs)
            page.say(f"Cost: {cost}", indent=2, hang=2, color="yellow" if offer.costs else None)
        for name, why in refused.items():
            sentence = why if why.endswith("?") else f"{why}."
            page.say(f"{namespace}/{name} is refused: {sentence}", hang=4, color="red")


def _document(
    offers: Sequence["Offer"], problems: dict[str, str], namespace: str, dry_run: bool
) -> dict[str, object]:
    by_name = {offer.release.pod.name: offer for offer in offers}

    def entry(name: str) -> dict[str, object]:
        offer = by_name.get(name)
        return {
            "namespace": namespace,
            "name": name,
            "uid": offer.release.pod.uid if offer else None,
            "group": (offer.release.pod.group or None) if offer else None,
            "released": not dry_run and name not in problems,
            "problem": problems.get(name),
            "costs": offer.costs if offer else [],
        }

    return {"dryRun": dry_run, "pods": [entry(name) for name in by_name | problems]}
